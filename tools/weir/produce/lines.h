/* SPDX-License-Identifier: GPL-2.0 */
/* Input cut into lines, in memory bounded by the longest line allowed. */
#ifndef WEIR_PRODUCE_LINES_H
#define WEIR_PRODUCE_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set the first three and zero the rest. Free @buffer when done. */
struct lines {
	int fd;
	char separator;
	size_t limit;

	/* The number of the line that lines_next() last returned or refused. */
	uint64_t number;
	uint64_t bytes_read;
	bool at_end;
	char *buffer;
	size_t size;
	/* Places in @buffer, in rising order. */
	size_t start, searched, filled;
};

struct line {
	const char *bytes;
	size_t length;
	bool unterminated;
};

/* 1 and a line, 0 if none has been read yet, or -EMSGSIZE. Never waits. */
int lines_next(struct lines *lines, struct line *line);
/* Calls read() once, which invalidates the lines returned so far. 0 or a negative errno. */
int lines_fill(struct lines *lines);

#endif /* WEIR_PRODUCE_LINES_H */
