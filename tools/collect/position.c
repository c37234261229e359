// SPDX-License-Identifier: GPL-2.0
/* Comparing a position with a file, and storing it. */
#include <endian.h>
#include <sys/param.h>

#include "../common/report.h"
#include "position.h"

#define MID_LINE 1U
#define COMPRESSED 2U

/* Little-endian. The head follows, as far as the offset, and then two paths, each with its NUL. */
struct stored_position {
	uint64_t inode;
	uint64_t birth;
	uint64_t modified;
	uint64_t missing_since;
	uint64_t offset;
	uint32_t tail_crc;
	uint32_t flags;
};

static size_t head_length(const struct position *position)
{
	return MIN(position->offset, HEAD_MAX);
}

size_t position_tail_length(const struct position *position)
{
	return MIN(position->offset, TAIL_MAX);
}

void position_advance(struct position *position, const char *bytes, size_t length)
{
	if (position->offset < HEAD_MAX)
		memcpy(position->head + position->offset, bytes,
		       MIN(length, HEAD_MAX - position->offset));
	position->offset += length;
	position->compressed = false;
	position->tail_crc = weir_checksum(0, bytes + length - position_tail_length(position),
					   position_tail_length(position));
}

static bool read_exactly(int fd, void *to, size_t length, uint64_t offset)
{
	return pread(fd, to, length, (off_t)offset) == (ssize_t)length;
}

bool position_has_head(const struct position *position, int fd, uint64_t size)
{
	size_t length = MIN(head_length(position), size);
	uint8_t head[HEAD_MAX];

	return read_exactly(fd, head, length, 0) && !memcmp(head, position->head, length);
}

bool position_take(struct position *position, int fd, uint64_t offset)
{
	char tail[TAIL_MAX];
	size_t length;

	position->offset = offset;
	length = position_tail_length(position);
	if (!read_exactly(fd, position->head, head_length(position), 0) ||
	    !read_exactly(fd, tail, length, offset - length))
		return false;
	position->tail_crc = weir_checksum(0, tail, length);
	return true;
}

bool position_fits(const struct position *position, int fd)
{
	struct position now;

	return position_take(&now, fd, position->offset) && now.tail_crc == position->tail_crc &&
	       !memcmp(now.head, position->head, head_length(position));
}

char *position_encode(const struct position *position, const char *origin, const char *path,
		      size_t *length)
{
	const struct stored_position stored = {
		.inode = htole64(position->inode),
		.birth = htole64(position->birth),
		.modified = htole64(position->modified),
		.missing_since = htole64(position->missing_since),
		.offset = htole64(position->offset),
		.tail_crc = htole32(position->tail_crc),
		.flags = htole32((position->mid_line ? MID_LINE : 0) |
				 (position->compressed ? COMPRESSED : 0)),
	};
	char *bytes, *to;

	*length = sizeof(stored) + head_length(position) + strlen(origin) + strlen(path) + 2;
	bytes = must(malloc(*length));
	to = mempcpy(bytes, &stored, sizeof(stored));
	to = mempcpy(to, position->head, head_length(position));
	stpcpy(stpcpy(to, origin) + 1, path);
	return bytes;
}

bool position_decode(struct position *position, const char *bytes, size_t length,
		     const char **origin, const char **path)
{
	const char *end = bytes + length;
	struct stored_position stored;

	if (length < sizeof(stored) || end[-1])
		return false;
	memcpy(&stored, bytes, sizeof(stored));
	*position = (struct position){
		.inode = le64toh(stored.inode),
		.birth = (int64_t)le64toh(stored.birth),
		.modified = (int64_t)le64toh(stored.modified),
		.missing_since = (int64_t)le64toh(stored.missing_since),
		.offset = le64toh(stored.offset),
		.tail_crc = le32toh(stored.tail_crc),
		.mid_line = le32toh(stored.flags) & MID_LINE,
		.compressed = le32toh(stored.flags) & COMPRESSED,
	};
	if (length <= sizeof(stored) + head_length(position))
		return false;
	memcpy(position->head, bytes + sizeof(stored), head_length(position));
	*origin = bytes + sizeof(stored) + head_length(position);
	*path = *origin + strlen(*origin) + 1;
	return *path < end && **origin == '/' && **path == '/';
}
