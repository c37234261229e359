// SPDX-License-Identifier: GPL-2.0
#include <error.h>
#include <inttypes.h>
#include <time.h>

#include "end.h"

/* Every peer takes a line of this length whole. */
#define LINE_BYTES 8000
#define CACHE_LINE 64

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static struct card *make_card(size_t length, unsigned int sender, const char *prefix)
{
	size_t before = (strlen(prefix) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	size_t size = (before + length) / CACHE_LINE * CACHE_LINE + CACHE_LINE;
	struct card *card = need(malloc(sizeof(*card)));

	card->record = (char *)need(aligned_alloc(CACHE_LINE, size)) + before;
	card->length = length;
	card->next = card;
	memcpy(card->record - strlen(prefix), prefix, strlen(prefix));
	card->record[SENDER_AT] = (char)(FIRST_SENDER + sender);
	card->record[length] = '\n';
	return card;
}

static const struct card *deal_lines(const char *path, unsigned int sender, const char *prefix)
{
	struct card *first = NULL, *last = NULL;
	FILE *file = fopen(path, "re");
	char line[LINE_BYTES];

	if (!file)
		error(EXIT_FAILURE, errno, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		size_t length = strcspn(line, "\r\n");
		struct card *card = make_card(TEXT_AT + length, sender, prefix);

		memcpy(card->record + TEXT_AT, line, length);
		if (last)
			last->next = card;
		else
			first = card;
		last = card;
		last->next = first;
	}
	fclose(file);
	if (!first)
		error(EXIT_FAILURE, 0, "%s has no lines", path);
	return first;
}

const struct card *deal(size_t size, const char *lines, unsigned int sender, const char *prefix)
{
	struct card *card;

	if (*lines)
		return deal_lines(lines, sender, prefix);
	if (size < TEXT_AT)
		error(EXIT_FAILURE, 0, "a record needs at least %d bytes", TEXT_AT);
	card = make_card(size, sender, prefix);
	for (size_t i = TEXT_AT; i < size; i++)
		card->record[i] = (char)('a' + i % 26);
	return card;
}

void wrong_record(const struct sink *sink, const char *record, size_t length)
{
	uint64_t sequence = 0;

	memcpy(&sequence, record, length < sizeof(sequence) ? length : sizeof(sequence));
	error(0, 0, "a wrong record of %zu bytes, numbered %" PRIx64 ", with %" PRIu64 " to come",
	      length, sequence, sink->owed);
	exit(EXIT_FAILURE);
}
