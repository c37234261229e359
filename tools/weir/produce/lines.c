// SPDX-License-Identifier: GPL-2.0
/*
 * Splitting input into lines. getline() would accept a line of any length, and cannot say when it
 * is about to block.
 */
#include <poll.h>

#include "../../common/report.h"
#include "lines.h"

#define FIRST_SIZE (256 << 10)

int lines_next(struct lines *lines, struct line *line)
{
	const char *end = NULL;

	if (lines->searched < lines->filled)
		end = memchr(lines->buffer + lines->searched, lines->separator,
			     lines->filled - lines->searched);
	lines->searched = end ? (size_t)(end - lines->buffer) : lines->filled;
	line->length = lines->searched - lines->start;
	if (line->length > lines->limit) {
		lines->number++;
		return -EMSGSIZE;
	}
	if (!end && !(lines->at_end && line->length))
		return 0;

	line->bytes = lines->buffer + lines->start;
	line->unterminated = !end;
	lines->searched += !!end;
	lines->start = lines->searched;
	lines->number++;
	return 1;
}

static void make_room(struct lines *lines)
{
	if (lines->start) {
		memmove(lines->buffer, lines->buffer + lines->start, lines->filled - lines->start);
		lines->searched -= lines->start;
		lines->filled -= lines->start;
		lines->start = 0;
	}
	if (lines->filled == lines->size) {
		lines->size = lines->size ? 2 * lines->size : FIRST_SIZE;
		lines->buffer = must(realloc(lines->buffer, lines->size));
	}
}

int lines_fill(struct lines *lines)
{
	struct pollfd input = { .fd = lines->fd, .events = POLLIN };
	ssize_t got;

	make_room(lines);
	for (;;) {
		got = read(lines->fd, lines->buffer + lines->filled, lines->size - lines->filled);
		if (got >= 0)
			break;
		if (errno != EINTR && errno != EAGAIN)
			return -errno;
		/* Whoever shares the descriptor may have made it non-blocking. */
		poll(&input, 1, -1);
	}
	lines->filled += got;
	lines->bytes_read += got;
	lines->at_end = !got;
	return 0;
}
