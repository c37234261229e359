/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How far a file has been collected, and enough of its bytes to know it again. Names and inodes
 * change and are reused, so only the contents can say that a position still applies.
 */
#ifndef WEIR_COLLECT_POSITION_H
#define WEIR_COLLECT_POSITION_H

#include "../common/util.h"

#define HEAD_MAX 256
#define TAIL_MAX 1024

struct position {
	uint64_t inode;
	int64_t birth; /* in nanoseconds since 1970; 0 if the file system does not say */
	int64_t modified; /* the file's time, when it was found or last read to its end */
	int64_t missing_since; /* or 0 */
	uint64_t offset;
	uint32_t tail_crc; /* of up to TAIL_MAX bytes before @offset */
	bool mid_line; /* the line at @offset has had a piece stored */
	bool compressed; /* so it has no lines to lose */
	uint8_t head[HEAD_MAX]; /* the file's first bytes, as far as @offset */
};

size_t position_tail_length(const struct position *position);
/* Move on by @length bytes. They are at @bytes, and position_tail_length() more lie before that. */
void position_advance(struct position *position, const char *bytes, size_t length);
/* Does @fd start as the position's file did, as far as both go? */
bool position_has_head(const struct position *position, int fd, uint64_t size);
/* Does @fd have the same bytes as the position's file had, at its start and before the offset? */
bool position_fits(const struct position *position, int fd);
/* The position at @offset of @fd, but for the file's identity. False if it is shorter. */
bool position_take(struct position *position, int fd, uint64_t offset);

/* The stored form, which docs/reference/format.md lays out. The caller frees it. */
char *position_encode(const struct position *position, const char *origin, const char *path,
		      size_t *length);
/* *@origin and *@path point into @bytes. */
bool position_decode(struct position *position, const char *bytes, size_t length,
		     const char **origin, const char **path);

#endif /* WEIR_COLLECT_POSITION_H */
