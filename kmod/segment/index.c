// SPDX-License-Identifier: GPL-2.0
/* The sparse index, which bounds the cost of a seek and the reach of damage. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "segment/index.h"

int weir_index_init(struct weir_index *index, u32 segment_size)
{
	mutex_init(&index->scan_lock);
	index->stride = max_t(u32, SZ_4K, DIV_ROUND_UP(segment_size, WEIR_INDEX_MAX));
	index->capacity = min_t(u32, WEIR_INDEX_MAX, segment_size / SZ_4K);
	index->entries = kcalloc(index->capacity, sizeof(*index->entries), GFP_KERNEL_ACCOUNT);
	return index->entries ? 0 : -ENOMEM;
}

void weir_index_reset(struct weir_index *index)
{
	index->nr = 0;
	index->length = 0;
	index->count = 0;
	index->max_time = 0;
}

void weir_index_free(struct weir_index *index)
{
	kfree(index->entries);
}

static struct weir_mark mark_of(const struct weir_index_entry *entry)
{
	return (struct weir_mark){ le32_to_cpu(entry->position), le32_to_cpu(entry->count) };
}

/* The start of the segment needs no entry. */
static struct weir_mark last_of(const struct weir_index *index, u32 nr)
{
	return nr ? mark_of(&index->entries[nr - 1]) : (struct weir_mark){};
}

void weir_index_note(struct weir_index *index, struct weir_mark at, struct weir_mark next, u64 time)
{
	if (index->nr < index->capacity &&
	    at.position >= last_of(index, index->nr).position + index->stride) {
		index->entries[index->nr] = (struct weir_index_entry){
			.position = cpu_to_le32(at.position),
			.count = cpu_to_le32(at.count),
			.max_time = cpu_to_le64(index->max_time),
		};
		/* Pairs with the acquire in count_up_to(): an entry in range is complete. */
		smp_store_release(&index->nr, index->nr + 1);
	}
	index->count = next.count;
	index->max_time = max(index->max_time, time);
	WRITE_ONCE(index->length, next.position);
}

enum column {
	BY_POSITION,
	BY_COUNT,
	BY_TIME
};

/* How many entries have @key at most @value. Every key rises along the index. */
static u32 count_up_to(const struct weir_index *index, enum column key, u64 value, u32 *nr)
{
	/* Pairs with the release in weir_index_note(). */
	u32 low = 0, high = smp_load_acquire(&index->nr);

	*nr = high;
	while (low < high) {
		u32 middle = low + (high - low) / 2;
		const struct weir_index_entry *entry = &index->entries[middle];
		u64 found = le64_to_cpu(entry->max_time);

		if (key != BY_TIME)
			found = le32_to_cpu(key == BY_COUNT ? entry->count : entry->position);
		if (found <= value)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct weir_mark weir_index_by_count(const struct weir_index *index, u32 count)
{
	u32 nr;

	return last_of(index, count_up_to(index, BY_COUNT, count, &nr));
}

struct weir_mark weir_index_by_time(const struct weir_index *index, u64 time)
{
	u32 nr;

	return last_of(index, time ? count_up_to(index, BY_TIME, time - 1, &nr) : 0);
}

bool weir_index_after(const struct weir_index *index, u32 position, struct weir_mark *mark)
{
	u32 nr, before = count_up_to(index, BY_POSITION, position, &nr);

	if (before == nr)
		return false;
	*mark = mark_of(&index->entries[before]);
	return true;
}
