// SPDX-License-Identifier: GPL-2.0
/* A .pack file: its table of frames, and the slices that the offline tools get out of it. */
#include <fcntl.h>
#include <zstd.h>

#include "../../../tools/weir/offline/window.h"
#include "fuzz/fuzz.h"

/* Read only the first slices: later ones take the same code, and each costs as much. */
#define SLICES_READ 3

SEALS_ITS_INPUT;

/* Whether the frame is whole. If not, its slice must read as zeros. */
static bool check_slice(struct window *window, struct weir_span file, uint32_t number)
{
	static uint8_t expected[WEIR_PACK_SLICE];
	const uint8_t *slice = window_look(window, number * WEIR_PACK_SLICE, WEIR_PACK_SLICE);
	__u32 start, length;
	size_t unpacked = 0;

	weir_pack_frame(window->pack, number, &start, &length);
	if ((uint64_t)start + length <= file.left)
		unpacked = ZSTD_decompress(expected, sizeof(expected), file.at + start, length);
	if (ZSTD_isError(unpacked))
		unpacked = 0;
	CHECK(!memcmp(slice, expected, unpacked));
	CHECK(all_zeros(slice + unpacked, WEIR_PACK_SLICE - unpacked));
	return unpacked;
}

static void check_table(const struct weir_disk_pack *pack, struct weir_span file)
{
	uint64_t slices = weir_le32(pack->slices);
	uint64_t end = weir_pad((const uint8_t *)(pack + 1) - file.at + slices * sizeof(__le32));

	CHECK(lies_in(file, pack, sizeof(*pack) + slices * sizeof(__le32)));
	CHECK(slices <= WEIR_PACK_SLICES_MAX &&
	      slices * WEIR_PACK_SLICE >= weir_le32(pack->length));
	for (uint32_t i = 0; i < slices; i++) {
		__u32 start, length;

		weir_pack_frame(pack, i, &start, &length);
		CHECK(start == end && length && length <= WEIR_PACK_FRAME_MAX);
		end += length;
	}
}

static bool parse(const char *name, struct weir_span file)
{
	const struct weir_disk_pack *pack;
	struct weir_segment_name segment;
	struct window window;
	bool whole = true;

	if (!weir_segment_name_parse(name, &segment) ||
	    weir_pack_parse(file.at, file.left, segment.id, &pack))
		return false;
	check_table(pack, file);
	CHECK_EQ(0, window_open(&window, AT_FDCWD, scratch_file(file.at, file.left), true,
				segment.id));
	for (uint32_t i = 0; i < MIN(weir_le32(pack->slices), SLICES_READ); i++)
		whole &= check_slice(&window, file, i);
	window_close(&window);
	return whole;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return parse_each_file(data, size, parse);
}
