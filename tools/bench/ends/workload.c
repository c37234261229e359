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

static struct sample *make_sample(size_t length, unsigned int sender, const char *prefix)
{
	size_t before = (strlen(prefix) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	size_t size = (before + length) / CACHE_LINE * CACHE_LINE + CACHE_LINE;
	struct sample *sample = need(malloc(sizeof(*sample)));

	sample->record = (char *)need(aligned_alloc(CACHE_LINE, size)) + before;
	sample->length = length;
	sample->next = sample;
	memcpy(sample->record - strlen(prefix), prefix, strlen(prefix));
	sample->record[SENDER_AT] = (char)(FIRST_SENDER + sender);
	sample->record[length] = '\n';
	return sample;
}

static const struct sample *read_samples(const char *path, unsigned int sender, const char *prefix)
{
	struct sample *first = NULL, *last = NULL;
	FILE *file = fopen(path, "re");
	char line[LINE_BYTES];

	if (!file)
		error(EXIT_FAILURE, errno, "%s", path);
	while (fgets(line, sizeof(line), file)) {
		size_t length = strcspn(line, "\r\n");
		struct sample *sample = make_sample(TEXT_AT + length, sender, prefix);

		memcpy(sample->record + TEXT_AT, line, length);
		if (last)
			last->next = sample;
		else
			first = sample;
		last = sample;
		last->next = first;
	}
	fclose(file);
	if (!first)
		error(EXIT_FAILURE, 0, "%s has no lines", path);
	return first;
}

const struct sample *make_samples(size_t size, const char *lines, unsigned int sender,
				  const char *prefix)
{
	struct sample *sample;

	if (*lines)
		return read_samples(lines, sender, prefix);
	if (size < TEXT_AT)
		error(EXIT_FAILURE, 0, "a record needs at least %d bytes", TEXT_AT);
	sample = make_sample(size, sender, prefix);
	for (size_t i = TEXT_AT; i < size; i++)
		sample->record[i] = (char)('a' + i % 26);
	return sample;
}

void wrong_record(const struct sink *sink, const char *record, size_t length)
{
	uint64_t sequence = 0;

	memcpy(&sequence, record, length < sizeof(sequence) ? length : sizeof(sequence));
	error(0, 0, "a wrong record of %zu bytes, numbered %" PRIx64 ", with %" PRIu64 " to come",
	      length, sequence, sink->owed);
	exit(EXIT_FAILURE);
}
