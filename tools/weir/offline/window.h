/* SPDX-License-Identifier: GPL-2.0 */
/* A segment's bytes, from its .log or its .pack, a part at a time. */
#ifndef WEIR_OFFLINE_WINDOW_H
#define WEIR_OFFLINE_WINDOW_H

#include "files.h"

struct window {
	int fd;
	uint32_t size; /* of the segment, once decompressed */
	uint64_t file_size;
	int io_error; /* of the last read that failed */
	uint32_t at; /* where @bytes lie in the segment */
	struct blob bytes;

	struct blob pack_head; /* empty for a .log */
	const struct weir_disk_pack *pack;
	struct blob frame;
};

/* Close @window even after an error. */
int window_open(struct window *window, int dir, const char *file, bool compressed, uint64_t id);
void window_close(struct window *window);
/* What is missing or cannot be read is zeros. It lasts until the next call. */
const uint8_t *window_look(struct window *window, uint32_t position, uint32_t length);
/* The first 8 bytes from @position on that are not all zeros, or else @limit. */
uint32_t window_skip_zeros(struct window *window, uint32_t position, uint32_t limit);

#endif /* WEIR_OFFLINE_WINDOW_H */
