// SPDX-License-Identifier: GPL-2.0
/* The array of a partition's segments: searching it, changing it, and counting its bytes. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "log/partition.h"

bool weir_ring_file_missing(const struct weir_partition *part, const struct weir_segment *segment)
{
	const struct weir_topic *topic = part->topic;

	lockdep_assert_held(&part->lock);
	if (!segment->on_disk || segment->retired)
		return false;
	/* Compression removes the file before its successor is in the ring. */
	if (segment->finalized && segment == part->cleaner.busy)
		return false;
	if (!weir_link_holds(&topic->dir_link, topic->dir.dentry) ||
	    !weir_link_holds(&segment->link, segment->file->f_path.dentry))
		return true;
	if (segment->compressed)
		return segment->size < segment->length;
	return i_size_read(file_inode(segment->file)) <
	       (segment->sealed ? segment->length : segment->size);
}

u64 weir_ring_base(const struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	return part->ring.nr ? part->ring.segments[0]->base : part->tail.end;
}

u64 weir_ring_trimmed(const struct weir_partition *part, u64 first, u64 end)
{
	lockdep_assert_held(&part->lock);
	first = max(first, part->ring.trim.first);
	end = min(end, part->ring.trim.end);
	return end - min(first, end);
}

int weir_ring_find(const struct weir_partition *part, u64 offset)
{
	u32 low = 0, high = part->ring.nr;

	lockdep_assert_held(&part->lock);
	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (part->ring.segments[middle]->base <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return (int)low - 1;
}

u64 weir_ring_records(const struct weir_partition *part, u64 first, u64 end)
{
	const struct weir_records_below *trimmed = &part->ring.trimmed_records;
	u64 records = end - first;

	lockdep_assert_held(&part->lock);
	if (first >= end)
		return 0;
	for (u32 i = 0; i < part->ring.nr; i++) {
		const struct weir_segment *segment = part->ring.segments[i];
		u64 span = clamp(weir_segment_end(segment), first, end) -
			   clamp(segment->base, first, end);
		u32 held = weir_segment_records(segment);

		if (segment->id == trimmed->segment_id && first >= trimmed->offset)
			held -= min(held, trimmed->count);
		records -= span - min_t(u64, span, held);
	}
	return records;
}

struct weir_segment *weir_ring_find_time(const struct weir_partition *part, u64 time)
{
	u32 low = 0, high = part->ring.nr;

	lockdep_assert_held(&part->lock);
	while (low < high) {
		u32 middle = low + (high - low) / 2;
		const struct weir_segment *segment = part->ring.segments[middle];

		if (segment->sealed && segment->time_ceiling < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low < part->ring.nr ? part->ring.segments[low] : NULL;
}

/* The wall clock can go back, so times are searched by their running maximum. */
void weir_ring_update_times(struct weir_partition *part, u32 from)
{
	lockdep_assert_held(&part->lock);
	for (u32 i = from; i < part->ring.nr; i++) {
		struct weir_segment *segment = part->ring.segments[i];
		u64 ceiling = max(segment->max_time,
				  i ? part->ring.segments[i - 1]->time_ceiling : 0);

		if (ceiling == segment->time_ceiling)
			break;
		segment->time_ceiling = ceiling;
	}
}

u64 weir_ring_cost(const struct weir_partition *part, u64 bytes)
{
	/* A minimum cost for each segment bounds how many there can be. */
	return max_t(u64, round_up(bytes, SZ_4K), READ_ONCE(part->topic->segment_size) / 64);
}

void weir_ring_charge(struct weir_partition *part, struct weir_segment *segment, u32 bytes)
{
	lockdep_assert_held(&part->lock);
	bytes = weir_ring_cost(part, bytes);
	part->ring.bytes += (s64)bytes - segment->charge;
	segment->charge = bytes;
}

void weir_ring_replace(struct weir_partition *part, const struct weir_segment *first, u32 nr,
		       struct weir_segment *segment, u32 bytes)
{
	u32 at = 0;

	lockdep_assert_held(&part->lock);
	while (part->ring.segments[at] != first)
		at++;
	segment->time_ceiling = part->ring.segments[at + nr - 1]->time_ceiling;
	for (u32 i = at; i < at + nr; i++) {
		part->ring.bytes -= part->ring.segments[i]->charge;
		part->ring.segments[i]->retired = true;
	}
	part->ring.segments[at] = segment;
	part->ring.nr -= nr - 1;
	memmove(part->ring.segments + at + 1, part->ring.segments + at + nr,
		(part->ring.nr - at - 1) * sizeof(*part->ring.segments));
	weir_ring_charge(part, segment, bytes);
}

int weir_ring_reserve(struct weir_partition *part)
{
	u32 capacity = max(8U, 2 * part->ring.capacity);
	struct weir_segment **ring;

	/* A spare that is there now may take a slot at any moment. */
	if (weir_locked(&part->lock, part->ring.nr + 2 <= part->ring.capacity))
		return 0;
	ring = kvmalloc_array(capacity, sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (!ring)
		return -ENOMEM;
	spin_lock(&part->lock);
	if (part->ring.nr)
		memcpy(ring, part->ring.segments, part->ring.nr * sizeof(*ring));
	swap(ring, part->ring.segments);
	part->ring.capacity = capacity;
	spin_unlock(&part->lock);
	kvfree(ring);
	return 0;
}

struct weir_segment *weir_ring_take_spare(struct weir_partition *part)
{
	struct weir_segment *spare = part->ring.spare;

	lockdep_assert_held(&part->lock);
	part->ring.spare = NULL;
	if (spare)
		part->ring.bytes -= spare->charge;
	return spare;
}

void weir_ring_set_spare(struct weir_partition *part, struct weir_segment *segment, u32 size)
{
	segment->charge = 0;
	weir_ring_charge(part, segment, size);
	part->ring.spare = segment;
}

void weir_ring_add_spare(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	part->ring.segments[part->ring.nr++] = part->ring.spare;
	part->ring.spare = NULL;
}

void weir_ring_remove_oldest(struct weir_partition *part)
{
	part->ring.bytes -= part->ring.segments[0]->charge;
	part->ring.segments[0]->retired = true;
	memmove(part->ring.segments, part->ring.segments + 1,
		--part->ring.nr * sizeof(*part->ring.segments));
	part->ring.floor = weir_ring_base(part);
	weir_ring_update_times(part, 0);
}

struct weir_segment *weir_ring_remove_empty(struct weir_partition *part)
{
	struct weir_segment *newest = weir_ring_newest(&part->ring);

	lockdep_assert_held(&part->lock);
	if (!newest || !newest->sealed || newest->count)
		return NULL;
	part->ring.nr--;
	part->ring.bytes -= newest->charge;
	newest->retired = true;
	return newest;
}

u32 weir_ring_clear(struct weir_partition *part)
{
	u32 nr = part->ring.nr;

	lockdep_assert_held(&part->lock);
	part->ring.floor = weir_topic_on_disk(part->topic) ? weir_ring_base(part) : part->tail.end;
	part->ring.nr = 0;
	part->ring.bytes = 0;
	return nr;
}

bool weir_ring_raise_floor_stamp(struct weir_partition *part, u64 stamp)
{
	lockdep_assert_held(&part->lock);
	if (stamp <= part->ring.floor_stamp)
		return false;
	part->ring.floor_stamp = stamp;
	return true;
}

u64 weir_ring_epoch_end(const struct weir_partition *part, u32 epoch)
{
	u64 end = part->unread ? U64_MAX : part->tail.end;

	lockdep_assert_held(&part->lock);
	for (u32 i = 0; i < part->ring.nr_epochs; i++)
		if (part->ring.epochs[i].epoch > epoch)
			end = min(end, part->ring.epochs[i].start);
	return end;
}
