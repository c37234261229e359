// SPDX-License-Identifier: GPL-2.0
/* An .idx file. What the validator lets pass must be safe to search by halves. */
#include "fuzz/fuzz.h"

SEALS_ITS_INPUT;

static bool parse(const char *name, struct weir_span file)
{
	const struct weir_index_entry *entries;
	const struct weir_disk_segment *disk;
	struct weir_segment_name segment;
	int64_t position = -1, count = -1;

	if (!weir_segment_name_parse(name, &segment) ||
	    weir_index_parse(file.at, file.left, segment.id, &disk, &entries))
		return false;
	CHECK(lies_in(file, disk, sizeof(*disk)));
	CHECK(weir_le64(disk->id) == segment.id && weir_le64(disk->base_offset) < WEIR_OFFSET_MAX);
	CHECK(weir_le32(disk->length) <= WEIR_SEGMENT_MAX && weir_le32(disk->length) % 8 == 0);
	CHECK(weir_le32(disk->count) <=
	      (weir_index_rewrite(disk) ? WEIR_REWRITTEN_COUNT_MAX : WEIR_TAIL_COUNT_MAX));
	CHECK(weir_le32(disk->entries) <= WEIR_INDEX_MAX);
	if (!entries)
		return false;

	CHECK(lies_in(file, entries, weir_le32(disk->entries) * sizeof(*entries)));
	for (uint32_t i = 0; i < weir_le32(disk->entries); i++) {
		CHECK(weir_le32(entries[i].position) > position);
		CHECK(weir_le32(entries[i].count) > count);
		position = weir_le32(entries[i].position);
		count = weir_le32(entries[i].count);
		CHECK_EQ(0, position % 8);
	}
	CHECK(position < weir_le32(disk->length) && count < weir_le32(disk->count));
	return true;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return parse_each_file(data, size, parse);
}
