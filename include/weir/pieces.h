/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The pieces of a line that is too long for one record: where to cut, and which belong together. */
#ifndef WEIR_PIECES_H
#define WEIR_PIECES_H

#include <weir/format.h>

#define WEIR_UTF8_TAIL_MAX 3

/* How many bytes at the end of @text begin a UTF-8 character that goes on after it. */
static inline size_t weir_utf8_unfinished(const __u8 *text, size_t length)
{
	for (size_t back = 1; back <= WEIR_UTF8_TAIL_MAX && back <= length; back++) {
		__u8 byte = text[length - back];

		if ((byte & 0xc0) == 0x80)
			continue;
		if (byte < 0xc2 || byte > 0xf4)
			return 0;
		return back < 2U + (byte >= 0xe0) + (byte >= 0xf0) ? back : 0;
	}
	return 0;
}

static inline bool weir_header_starts_with(const void *name, size_t length, const char *prefix)
{
	return length >= strlen(prefix) && !memcmp(name, prefix, strlen(prefix));
}

static inline bool weir_header_is_dropped(const void *name, size_t length)
{
	return length == strlen(WEIR_HEADER_DROPPED) && !memcmp(name, WEIR_HEADER_DROPPED, length);
}

/*
 * A line's pieces have one sender and the same headers, which tells a process's output from its
 * errors. Of those that the mirror adds to each record, only the original sender's count.
 */
static inline bool weir_header_marks_line(const void *name, size_t length)
{
	return !weir_header_starts_with(name, length, "weir.") ||
	       weir_header_starts_with(name, length, "weir.sender.") ||
	       weir_header_is_dropped(name, length);
}

#endif /* WEIR_PIECES_H */
