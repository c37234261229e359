// SPDX-License-Identifier: GPL-2.0
/*
 * Records that are written while the store is stopped, by a caller that must not wait. They stay
 * with the stopped partition until store/restart.c has the one that takes its place.
 */

#include <linux/module.h>

#include "log/partition.h"

/* Add @fill to the last chunk, if that is @sender's and has room. Otherwise suggest a new *@room. */
static bool extend_last(struct weir_partition *part, struct weir_sender *sender,
			const struct weir_fill *fill, u32 *room)
{
	struct weir_chunk *last;

	lockdep_assert_held(&part->lock);
	if (list_empty(&part->carryover.chunks))
		return false;
	last = list_last_entry(&part->carryover.chunks, struct weir_chunk, link);
	if (last->sender != sender)
		return false;
	if (fill->length > last->capacity - last->length) {
		*room = max(*room, min(2 * last->capacity, weir_pending_batch_limit(part)));
		return false;
	}
	weir_chunk_encode(last, fill);
	return true;
}

static int admit(const struct weir_partition *part, size_t limit)
{
	lockdep_assert_held(&part->lock);
	if (!READ_ONCE(part->topic->awaits_start))
		return -ESHUTDOWN;
	return part->carryover.memory < limit ? 0 : -EAGAIN;
}

int weir_carryover_write(struct weir_partition *part, struct weir_sender *sender,
			 const struct weir_fill *fill, size_t limit)
{
	struct weir_chunk *chunk;
	u32 room = fill->length;
	bool added;
	int err;

	spin_lock(&part->lock);
	err = admit(part, limit);
	added = !err && extend_last(part, sender, fill, &room);
	spin_unlock(&part->lock);
	if (err || added)
		return err;

	chunk = weir_chunk_alloc(sender, room);
	if (!chunk)
		return -ENOMEM;
	weir_chunk_encode(chunk, fill);
	spin_lock(&part->lock);
	err = admit(part, limit);
	if (!err) {
		/* The writer may close its node, and an unload would then lose the records. */
		if (list_empty(&part->carryover.chunks))
			__module_get(THIS_MODULE);
		list_add_tail(&chunk->link, &part->carryover.chunks);
		part->carryover.memory += weir_chunk_memory(chunk);
	}
	spin_unlock(&part->lock);
	if (err)
		weir_chunk_free(chunk);
	return err;
}

u64 weir_carryover_move(struct weir_partition *part, struct weir_partition *successor)
{
	struct weir_chunk *chunk, *next;
	LIST_HEAD(chunks);
	u64 count = 0;

	spin_lock(&part->lock);
	list_splice_init(&part->carryover.chunks, &chunks);
	part->carryover.memory = 0;
	spin_unlock(&part->lock);

	list_for_each_entry_safe(chunk, next, &chunks, link) {
		count += chunk->count;
		list_del(&chunk->link);
		if (successor)
			weir_pending_submit(successor, chunk);
		else
			weir_chunk_free(chunk);
		cond_resched();
	}
	if (count && successor && READ_ONCE(successor->dead))
		pr_warn_ratelimited(
			"%s: partition %u has failed, so %llu records written since the stop are lost\n",
			part->topic->name, part->index, count);
	if (count)
		module_put(THIS_MODULE);
	return count;
}
