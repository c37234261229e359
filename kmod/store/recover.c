// SPDX-License-Identifier: GPL-2.0
/* Loading a topic's segments, after a clean stop or a power cut. */

#include <linux/delay.h>
#include <linux/list_sort.h>
#include <linux/slab.h>
#include <weir/rewrite.h>

#include "base/event.h"
#include "log/partition.h"
#include "segment/walk.h"
#include "store/lifecycle.h"

#define UNKNOWN U64_MAX
/* The start of 2025. Seconds from there fit Kafka's signed epochs for 68 years. */
#define CLOCK_EPOCH_ZERO 1735689600

struct found {
	struct list_head link;
	struct weir_segment_name name;
	struct weir_segment *segment;
	bool indexed;
	bool index_unreadable;
	bool has_gaps; /* its first batch says that it was rewritten */
	bool lost; /* some of it cannot be read, and that loss was accepted */
	u64 first; /* the offset that it starts with, if that can be told */
	u64 limit; /* where a later segment starts */
	bool all_synced; /* so what is invalid in it is damage, not a torn write */
	bool after_torn; /* an earlier one was torn at its very start */
	bool unwanted;
};

/* The last epoch that this attach took from the clock. The control worker's own. */
static u32 clock_epoch;

static int note_file(const char *text, void *names)
{
	struct weir_segment_name name;
	struct found *found;

	if (!weir_segment_name_parse(text, &name))
		return 0;
	found = kzalloc(sizeof(*found), GFP_KERNEL);
	if (!found)
		return -ENOMEM;
	found->name = name;
	found->name.suffix = NULL;
	list_add_tail(&found->link, names);
	return 0;
}

static int compare_names(void *unused, const struct list_head *left, const struct list_head *right)
{
	const struct weir_segment_name *a = &list_entry(left, struct found, link)->name;
	const struct weir_segment_name *b = &list_entry(right, struct found, link)->name;

	if (a->partition != b->partition)
		return a->partition > b->partition;
	if (a->sequence != b->sequence)
		return a->sequence > b->sequence;
	return a->id > b->id;
}

static void forget(struct found *found)
{
	list_del(&found->link);
	weir_segment_put_now(found->segment);
	kfree(found);
}

static void forget_all(struct list_head *list)
{
	struct found *found, *next;

	list_for_each_entry_safe(found, next, list, link)
		forget(found);
}

static void begin_whole_file(struct weir_walk *walk, struct weir_segment *segment)
{
	u32 count = segment->rewrite.generation ? WEIR_REWRITTEN_COUNT_MAX : WEIR_TAIL_COUNT_MAX;
	u32 length = max(round_down(segment->size, 8), segment->length);

	weir_walk_begin(walk, segment, (struct weir_mark){ length, count });
}

/* What cannot be read is not known to be invalid, so only the administrator can give it up. */
static int unless_accepted(struct weir_partition *part, struct found *found, int err)
{
	if (err != -EIO || !part->topic->accept_loss)
		return err;
	pr_err("%s: partition %u: what cannot be read of segment %016llx is given up for lost\n",
	       part->topic->name, part->index, found->name.id);
	found->lost = true;
	found->all_synced = true;
	return 0;
}

static int open_found(struct weir_partition *part, struct found *found)
{
	const struct path *dir = &part->topic->dir;
	struct weir_segment *segment = weir_segment_open(dir, &found->name, false);
	struct weir_walk walk;
	int err;

	/* A .pack that lies beside its .log is from a compression that did not finish. */
	if (segment == ERR_PTR(-ENOENT) || segment == ERR_PTR(-EBADMSG))
		segment = weir_segment_open(dir, &found->name, true);
	else if (!IS_ERR(segment))
		weir_segment_remove_file(dir, &found->name, "pack");
	if (IS_ERR(segment))
		return PTR_ERR(segment);
	found->segment = segment;
	err = weir_segment_load_index(segment);
	found->indexed = !err;
	found->first = segment->base;
	/*
	 * Its flush may have failed, and the index's too. Then only the disk knows what is there.
	 */
	if (!segment->sealed && !weir_file_drop_cache(segment->file))
		segment->bad = true;
	found->index_unreadable = err == -EIO;
	if (err != -EBADMSG && err != -EIO)
		return err;

	found->first = UNKNOWN;
	if (segment->compressed && !segment->pack &&
	    weir_decompress_table(segment) != ERR_PTR(-EBADMSG))
		return unless_accepted(part, found, -EIO);
	begin_whole_file(&walk, segment);
	err = weir_walk_peek(&walk, true);
	found->first = err ? UNKNOWN : walk.batch.offset;
	found->has_gaps = !err && (walk.batch.flags & WEIR_BATCH_AFTER_GAP);
	err = err == -EBADMSG ? walk.io_error : err;
	weir_walk_end(&walk);
	return unless_accepted(part, found, err);
}

/* Take in the batches past what the index file covers. */
static int scan_tail(struct weir_partition *part, struct found *found)
{
	struct weir_segment *segment = found->segment;
	struct weir_mark good = weir_segment_mark(segment);
	bool index_whole = segment->index.length == good.position;
	struct weir_walk walk;
	int err = 0;

	begin_whole_file(&walk, segment);
	/* A fenced producer may have left a whole batch that was never published. */
	walk.end = clamp(found->limit, weir_segment_end(segment), walk.end);
	weir_walk_jump(&walk, good);
	while (!err && !weir_walk_done(&walk) && walk.offset < walk.end) {
		err = weir_walk_check(&walk, true);
		if (err == -EBADMSG &&
		    (found->all_synced || (walk.io_error && part->topic->accept_loss))) {
			err = weir_walk_resync(&walk);
		} else if (!err) {
			segment->max_time = max(segment->max_time, walk.batch.time);
			segment->last_grew = ktime_get_boottime();
			segment->delayed |= !!(walk.batch.flags & WEIR_BATCH_DELAYED);
			segment->has_open_batches |= walk.uncommitted;
			if (segment->rewrite.generation)
				segment->rewrite.records += walk.batch.count;
			if (index_whole)
				weir_walk_note(&walk);
			else
				weir_walk_advance(&walk);
			segment->has_producer_ids |= weir_batch_has_producer(&walk.batch) &&
						     !segment->rewrite.generation;
			/* An atomic append counts only once its last batch is there. */
			if (!(walk.batch.flags & WEIR_BATCH_CONTINUES) ||
			    segment->rewrite.generation)
				good = weir_walk_mark(&walk);
		}
	}
	if (!err || err == -EBADMSG)
		err = unless_accepted(part, found, walk.io_error);
	weir_walk_end(&walk);
	segment->length = good.position;
	segment->count = good.count;
	segment->sealed = true;
	return err;
}

static u32 epoch_at(const struct weir_partition *part, u64 offset)
{
	u32 i = part->ring.nr_epochs - 1;

	while (i && part->ring.epochs[i].start > offset)
		i--;
	return part->ring.epochs[i].epoch;
}

static int add_to_ring(struct weir_partition *part, struct found *found)
{
	struct weir_segment *segment = found->segment;
	int err = weir_ring_reserve(part);

	if (err)
		return err;
	spin_lock(&part->lock);
	/* The flusher takes it that every segment before a finalized one is finalized too. */
	if (part->ring.nr && !weir_ring_newest(&part->ring)->finalized)
		segment->finalized = false;
	part->ring.segments[part->ring.nr++] = segment;
	part->tail.end = weir_segment_end(segment);
	if (segment->delayed)
		part->appender.delays.end = part->tail.end;
	if (segment->has_open_batches)
		part->stable.aborted_end = part->tail.end;
	weir_ring_charge(part, segment,
			 min_t(loff_t, i_size_read(file_inode(segment->file)), WEIR_SEGMENT_MAX));
	weir_ring_update_times(part, part->ring.nr - 1);
	if (segment->bad && segment->synced_count < segment->count) {
		if (!part->flusher.bad_end)
			part->flusher.bad_start = segment->base + segment->synced_count;
		part->flusher.bad_end = part->tail.end;
	}
	spin_unlock(&part->lock);
	found->segment = NULL;
	return 0;
}

/* -ENOENT if the segment holds nothing of the log, and should go. */
static int take_segment(struct weir_partition *part, struct found *found)
{
	struct weir_segment *segment = found->segment;
	u64 due = part->ring.nr ? part->tail.end : part->ring.floor;
	bool known_synced;
	int err = 0;

	/* Only its index could tell damage to synced records from a torn write. */
	if (found->index_unreadable && !found->all_synced)
		err = unless_accepted(part, found, -EIO);
	if (err)
		return err;
	known_synced = found->all_synced || found->indexed;
	if (found->first == UNKNOWN && !found->all_synced)
		return -ENOENT;
	/*
	 * Retirement removes the oldest segment's index last. Anywhere else, a lone one is a loss.
	 */
	if (!part->ring.nr && part->topic->disk_state != WEIR_DISK_CLOSED &&
	    !i_size_read(file_inode(segment->file)))
		return -ENOENT;
	/* Nothing after a hole that the power cut left was ever reported as synced, so it goes. */
	if ((part->ring.nr || found->after_torn) && !known_synced && found->first != due)
		return -ENOENT;
	if (!found->indexed) {
		segment->base = found->first == UNKNOWN ? due : found->first;
		segment->epoch = epoch_at(part, segment->base);
	}
	if (found->has_gaps && !part->topic->direct)
		segment->rewrite = (struct weir_rewrite_info){
			.generation = 1,
			.needed = U32_MAX,
			.serial = 1,
			.compacted = weir_topic_has(part->topic, WEIR_TOPIC_COMPACT)
		};
	err = segment->sealed ? 0 : scan_tail(part, found);
	if (err)
		return err;
	if (!segment->count || weir_segment_end(segment) <= part->ring.floor)
		return -ENOENT;
	if (part->ring.nr && segment->base < part->tail.end) {
		pr_err("%s: partition %u: segment %016llx overlaps another, and is left out\n",
		       part->topic->name, part->index, segment->id);
		return 0;
	}
	if (found->index_unreadable)
		err = weir_file_replace(&part->topic->dir, &segment->index_file);
	return err ?: add_to_ring(part, found);
}

static struct weir_lineage lineage_of(const struct found *found)
{
	const struct weir_segment *segment = found->segment;

	return (struct weir_lineage){
		.sequence = segment->sequence,
		.last_sequence = segment->rewrite.last_sequence,
		.generation = segment->rewrite.generation,
		.indexed = found->indexed,
		.has_file = i_size_read(file_inode(segment->file)),
	};
}

/* Finish the rewrites that a power cut interrupted, one way or the other. */
static int remove_replaced(struct weir_partition *part, struct list_head *list)
{
	struct found *found, *other, *next, *same_sequence = NULL;
	bool any = false;
	int err = 0;

	list_for_each_entry(found, list, link) {
		const struct weir_lineage own = lineage_of(found);

		/*
		 * Segments with the same sequence number may come earlier in the list, so compare
		 * from the first of them.
		 */
		if (!same_sequence || same_sequence->name.sequence != found->name.sequence)
			same_sequence = found;
		other = same_sequence;
		list_for_each_entry_from(other, list, link) {
			const struct weir_lineage others = lineage_of(other);

			if (others.sequence > weir_lineage_reach(&own))
				break;
			/*
			 * Only the unreadable index could say which of the two segments replaced
			 * the other.
			 */
			if (other->index_unreadable && other != found &&
			    other->name.sequence == found->name.sequence)
				err = err ?: unless_accepted(part, other, -EIO);
			other->unwanted |= weir_lineage_replaces(&own, &others);
		}
		cond_resched();
	}
	list_for_each_entry_safe(found, next, list, link) {
		if (err || !found->unwanted)
			continue;
		err = weir_segment_unlink(&part->topic->dir, &found->name);
		forget(found);
		any = true;
	}
	return err ?: (any ? weir_dir_sync(&part->topic->dir) : 0);
}

static int open_all(struct weir_partition *part, struct list_head *list)
{
	struct found *found, *next;

	list_for_each_entry_safe(found, next, list, link) {
		int err;

		/*
		 * A segment is in the list once for each of its files, so keep only the last entry.
		 */
		if (&next->link != list && next->name.sequence == found->name.sequence &&
		    next->name.id == found->name.id) {
			forget(found);
			continue;
		}
		err = open_found(part, found);
		if (err)
			return err;
		part->space.next_sequence = max3(part->space.next_sequence,
						 found->name.sequence + 1,
						 found->segment->rewrite.last_sequence + 1);
	}
	return 0;
}

/* Sets @lost if records were given up. */
static int load_ring(struct weir_partition *part, struct list_head *list, bool clean, bool *lost)
{
	bool later_synced = clean, torn = false;
	u64 limit = UNKNOWN;
	struct found *found;
	int err = open_all(part, list) ?: remove_replaced(part, list);

	if (err)
		return err;
	list_for_each_entry_reverse(found, list, link) {
		found->limit = limit;
		found->all_synced |= later_synced || found->segment->compressed;
		later_synced |= found->indexed;
		if (found->first != UNKNOWN)
			limit = found->first;
	}
	list_for_each_entry(found, list, link) {
		/* A hole that a bad block left is no reason to cut what follows it. */
		found->all_synced |= *lost;
		found->after_torn = torn;
		torn |= found->first == UNKNOWN && !found->all_synced && found->segment->size;
		err = take_segment(part, found);
		*lost |= found->lost;
		found->unwanted = err == -ENOENT;
		if (err && !found->unwanted)
			return err;
	}
	/*
	 * Only its index knew where a rewritten segment ended, so offsets may be given out again.
	 */
	*lost |= part->ring.nr && weir_ring_newest(&part->ring)->rewrite.generation &&
		 !weir_ring_newest(&part->ring)->finalized;
	/*
	 * Remove the newest first. After another power cut, a segment that is left must still have
	 * the hole before it, which is what shows that it is unwanted.
	 */
	list_for_each_entry_reverse(found, list, link) {
		err = found->unwanted ? weir_segment_unlink(&part->topic->dir, &found->name) : 0;
		if (err)
			return err;
	}
	return 0;
}

/*
 * A copy cannot know which epochs the original went on to use, or an earlier restore of the
 * same copy. Crashes raise an epoch more slowly than seconds pass, so the clock is above them.
 */
static u32 epoch_from_clock(void)
{
	return clamp_t(s64, ktime_get_real_seconds() - CLOCK_EPOCH_ZERO, 0, S32_MAX);
}

void weir_recover_finish(void)
{
	for (int tries = 0; tries < 12 && clock_epoch && epoch_from_clock() == clock_epoch; tries++)
		msleep(100);
	clock_epoch = 0;
}

static void raise_epoch(struct weir_partition *part)
{
	struct weir_epoch next = { part->tail.end, weir_partition_epoch(part) + 1 };

	if (part->topic->restored) {
		clock_epoch = epoch_from_clock();
		next.epoch = max(next.epoch, clock_epoch);
	}
	if (part->ring.nr_epochs == WEIR_EPOCHS_MAX)
		memmove(part->ring.epochs, part->ring.epochs + 1,
			--part->ring.nr_epochs * sizeof(next));
	part->ring.epochs[part->ring.nr_epochs++] = next;
	weir_event(RECOVERED, WEIR_EVENT_AT(part), .offset = part->tail.end);
}

/* If the records up to the trim point are lost, the log goes on from there all the same. */
static bool advance_to_trim(struct weir_partition *part)
{
	if (part->tail.end >= part->ring.trim.end)
		return false;
	weir_space_release(part, true);
	part->ring.floor = part->ring.trim.end;
	part->tail.end = part->ring.floor;
	part->flusher.flushed = part->ring.floor;
	return true;
}

void weir_recover_set_aside(struct weir_partition *part)
{
	pr_err("%s: partition %u cannot be read, and is left out\n", part->topic->name,
	       part->index);
	spin_lock(&part->lock);
	part->tail.end = max(part->ring.floor, part->ring.trim.end);
	part->dead = -EIO;
	part->appender.state = WEIR_APPEND_FAILED;
	part->appender.error = -EIO;
	part->unread = true;
	spin_unlock(&part->lock);
}

int weir_recover(struct weir_topic *topic, bool clean)
{
	bool all_read = true, any_lost = false;
	struct weir_partition *part;
	struct found *found, *next;
	unsigned long index;
	LIST_HEAD(all);
	int err = 0;

	if (weir_topic_on_disk(topic))
		err = weir_dir_each(&topic->dir, note_file, &all);
	if (err) {
		forget_all(&all);
		return err;
	}
	list_sort(NULL, &all, compare_names);

	xa_for_each(&topic->partitions, index, part) {
		bool lost = false;
		LIST_HEAD(own);

		list_for_each_entry_safe(found, next, &all, link) {
			if (found->name.partition != index)
				break;
			list_move_tail(&found->link, &own);
		}
		part->stable.loading = true;
		weir_partition_pause(part, true);
		part->tail.end = part->ring.floor;
		part->flusher.flushed = part->ring.floor;
		err = load_ring(part, &own, clean, &lost) ?: weir_recover_producer_ids(part);
		forget_all(&own);
		if (err == -EIO) {
			weir_space_release(part, false);
			weir_recover_set_aside(part);
			all_read = false;
			err = 0;
			continue;
		}
		if (err)
			break;
		lost |= advance_to_trim(part);
		if (weir_topic_on_disk(topic))
			weir_flush_run(part);
		if (!clean || lost || topic->restored)
			raise_epoch(part);
		any_lost |= lost;
	}
	forget_all(&all);
	/* A partition that was left out has yet to get its new epoch. */
	topic->restored &= err || !all_read;
	/* A segment that was cut off must not come back under the new epoch's offsets. */
	return err ?: (clean && !any_lost ? 0 : weir_dir_sync(&topic->dir));
}
