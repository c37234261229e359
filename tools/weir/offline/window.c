// SPDX-License-Identifier: GPL-2.0
/*
 * Reading part of a segment. A window holds whole slices, so that a .log and a .pack fill it in the
 * same steps.
 */
#include <zstd.h>

#include "window.h"

#define PACK_HEAD_MAX                                                      \
	(sizeof(struct weir_meta_header) + sizeof(struct weir_disk_pack) + \
	 WEIR_PACK_SLICES_MAX * sizeof(__le32))

static int open_pack(struct window *window, uint64_t id)
{
	struct weir_meta_header header = {};
	ssize_t got = read_at(window->fd, &header, sizeof(header), 0);
	/*
	 * Read only up to the end of the frame table, so that a bad block in one frame spares the
	 * others.
	 */
	size_t size = MIN(sizeof(header) + (uint64_t)weir_le32(header.length), PACK_HEAD_MAX);
	uint8_t *head = blob_add(&window->pack_head, NULL, size);
	int error;

	if (got >= 0)
		got = read_at(window->fd, head, size, 0);
	error = got < 0 ? got : weir_pack_parse(head, got, id, &window->pack);
	window->size = error ? 0 : weir_le32(window->pack->length);
	return error;
}

int window_open(struct window *window, int dir, const char *file, bool compressed, uint64_t id)
{
	*window = (struct window){};
	window->fd = open_regular(dir, file, &window->file_size);
	if (window->fd < 0)
		return window->fd;
	window->size = MIN(window->file_size, WEIR_SEGMENT_MAX);
	return compressed ? open_pack(window, id) : 0;
}

void window_close(struct window *window)
{
	if (window->fd >= 0)
		close(window->fd);
	blob_free(&window->bytes);
	blob_free(&window->pack_head);
	blob_free(&window->frame);
}

static ssize_t read_part(struct window *window, void *to, uint32_t length, uint32_t position)
{
	ssize_t got = read_at(window->fd, to, length, position);

	if (got < 0)
		window->io_error = got;
	return got;
}

static void read_slice(struct window *window, uint8_t *to, uint32_t length, uint32_t position)
{
	window->io_error = read_around_errors(window->fd, to, length, position) ?: window->io_error;
}

static void decompress_slice(struct window *window, uint8_t *to, uint32_t length, uint32_t position)
{
	static uint8_t slice[WEIR_PACK_SLICE];
	__u32 start, compressed;
	size_t decompressed;
	uint8_t *frame;

	weir_pack_frame(window->pack, position / WEIR_PACK_SLICE, &start, &compressed);
	window->frame.size = 0;
	frame = blob_add(&window->frame, NULL, compressed);
	if (read_part(window, frame, compressed, start) != (ssize_t)compressed)
		return;
	decompressed = ZSTD_decompress(slice, sizeof(slice), frame, compressed);
	if (!ZSTD_isError(decompressed))
		memcpy(to, slice, MIN(decompressed, length));
}

static void fill(struct window *window, uint32_t position, uint32_t end)
{
	/* As in the module, all that a frame holds counts, whatever length its pack states. */
	uint32_t stored = window->pack ? roundup(window->size, WEIR_PACK_SLICE) : window->size;
	uint32_t stored_end = MIN(roundup(end, WEIR_PACK_SLICE), stored);
	uint8_t *bytes;

	window->at = position - position % WEIR_PACK_SLICE;
	window->bytes.size = 0;
	bytes = blob_add(&window->bytes, NULL, MAX(end, stored_end) - window->at);
	for (uint32_t at = window->at; at < stored_end; at += WEIR_PACK_SLICE) {
		uint32_t length = MIN(WEIR_PACK_SLICE, stored_end - at);

		if (window->pack)
			decompress_slice(window, bytes + (at - window->at), length, at);
		else
			read_slice(window, bytes + (at - window->at), length, at);
	}
}

const uint8_t *window_look(struct window *window, uint32_t position, uint32_t length)
{
	if (position < window->at || position + length > window->at + window->bytes.size)
		fill(window, position, position + length);
	return window->bytes.bytes + (position - window->at);
}

uint32_t window_skip_zeros(struct window *window, uint32_t position, uint32_t limit)
{
	while (position < MIN(limit, window->size)) {
		const uint8_t *bytes = window_look(window, position, 8);
		size_t left = window->at + window->bytes.size - position;

		if (!all_zeros(bytes, 8))
			return position;
		position += left >= 512 && all_zeros(bytes, 512) ? 512 : 8;
	}
	return limit;
}
