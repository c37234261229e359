// SPDX-License-Identifier: GPL-2.0
/* A partition's ring of segments, kept within its budget and its age limit. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "cursor.h"
#include "dir.h"
#include "followers.h"
#include "holds.h"
#include "pack.h"
#include "reclaim.h"
#include "ring.h"
#include "tail.h"
#include "topic_file.h"

/* Timers stand still in a suspend, and grow coarse with distance. */
#define LONGEST_SLEEP_MS (30 * MSEC_PER_SEC)
/* A queue that keeps up must not start a segment for every record. */
#define FINISHED_IDLE_MS (2 * MSEC_PER_SEC)

bool weir_ring_file_missing(const struct weir_partition *part, const struct weir_segment *segment)
{
	const struct weir_topic *topic = part->topic;

	if (!segment->on_disk || segment->retired || segment == part->packing)
		return false;
	if (!weir_link_holds(&topic->dir_link, topic->dir.dentry) ||
	    !weir_link_holds(&segment->link, segment->file->f_path.dentry))
		return true;
	if (segment->packed)
		return segment->size < segment->length;
	return i_size_read(file_inode(segment->file)) <
	       (segment->sealed ? segment->length : segment->size);
}

int weir_ring_find(const struct weir_partition *part, u64 offset)
{
	u32 low = 0, high = part->nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (part->ring[middle]->base <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return (int)low - 1;
}

u64 weir_ring_records(const struct weir_partition *part, u64 first, u64 end)
{
	u64 records = end - first;

	for (u32 i = 0; i < part->nr; i++) {
		const struct weir_segment *segment = part->ring[i];
		u64 span = clamp(weir_segment_end(segment), first, end) -
			   clamp(segment->base, first, end);

		records -= span - min_t(u64, span, weir_segment_records(segment));
	}
	return records;
}

struct weir_segment *weir_ring_find_time(const struct weir_partition *part, u64 time)
{
	u32 low = 0, high = part->nr;

	while (low < high) {
		u32 middle = low + (high - low) / 2;
		const struct weir_segment *segment = part->ring[middle];

		if (segment->sealed && segment->time_ceiling < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low < part->nr ? part->ring[low] : NULL;
}

/* The wall clock can go back, so times are searched by their running maximum. */
void weir_ring_restate_times(struct weir_partition *part, u32 from)
{
	for (u32 i = from; i < part->nr; i++) {
		struct weir_segment *segment = part->ring[i];
		u64 ceiling = max(segment->max_time, i ? part->ring[i - 1]->time_ceiling : 0);

		if (ceiling == segment->time_ceiling)
			break;
		segment->time_ceiling = ceiling;
	}
}

u64 weir_ring_cost(const struct weir_partition *part, u64 bytes)
{
	/* The least cost bounds the number of segments. */
	return max_t(u64, round_up(bytes, SZ_4K), READ_ONCE(part->topic->segment_size) / 64);
}

void weir_ring_charge(struct weir_partition *part, struct weir_segment *segment, u32 bytes)
{
	bytes = weir_ring_cost(part, bytes);
	part->bytes += (s64)bytes - segment->charge;
	segment->charge = bytes;
}

void weir_ring_replace(struct weir_partition *part, const struct weir_segment *first, u32 nr,
		       struct weir_segment *segment, u32 bytes)
{
	u32 at = 0;

	while (part->ring[at] != first)
		at++;
	segment->time_ceiling = part->ring[at + nr - 1]->time_ceiling;
	for (u32 i = at; i < at + nr; i++) {
		part->bytes -= part->ring[i]->charge;
		part->ring[i]->retired = true;
	}
	part->ring[at] = segment;
	part->nr -= nr - 1;
	memmove(part->ring + at + 1, part->ring + at + nr,
		(part->nr - at - 1) * sizeof(*part->ring));
	weir_ring_charge(part, segment, bytes);
}

int weir_ring_reserve(struct weir_partition *part)
{
	u32 capacity = max(8U, 2 * part->capacity);
	struct weir_segment **ring;
	bool enough;

	spin_lock(&part->lock);
	/* A spare that is there now may take a slot at any moment. */
	enough = part->nr + 2 <= part->capacity;
	spin_unlock(&part->lock);
	if (enough)
		return 0;
	ring = kvmalloc_array(capacity, sizeof(*ring), GFP_KERNEL_ACCOUNT);
	if (!ring)
		return -ENOMEM;
	spin_lock(&part->lock);
	if (part->nr)
		memcpy(ring, part->ring, part->nr * sizeof(*ring));
	swap(ring, part->ring);
	part->capacity = capacity;
	spin_unlock(&part->lock);
	kvfree(ring);
	return 0;
}

static void discard_segment(struct weir_partition *part, struct weir_segment *segment)
{
	struct weir_segment_name name;
	int err;

	if (!segment)
		return;
	name = weir_segment_name(segment);
	err = segment->on_disk ? weir_segment_unlink(&part->topic->dir, &name) : 0;
	if (err)
		pr_warn_ratelimited("%s: cannot remove a segment: %d\n", part->topic->name, err);
	part->littered |= !!err;
	segment->retired = true;
	weir_segment_put_now(segment);
}

static struct weir_segment *take_spare(struct weir_partition *part)
{
	struct weir_segment *spare = part->spare;

	part->spare = NULL;
	if (spare)
		part->bytes -= spare->charge;
	return spare;
}

void weir_ring_drop_empty(struct weir_partition *part)
{
	struct weir_segment *empty = NULL;

	spin_lock(&part->lock);
	if (part->nr && part->ring[part->nr - 1]->sealed && !part->ring[part->nr - 1]->count) {
		empty = part->ring[--part->nr];
		part->bytes -= empty->charge;
		empty->retired = true;
	}
	spin_unlock(&part->lock);
	discard_segment(part, empty);
}

static void release_segment(struct weir_partition *part, struct weir_segment *segment, bool discard)
{
	if (discard || !segment->on_disk) {
		discard_segment(part, segment);
	} else {
		weir_segment_linger(segment);
		weir_segment_put_now(segment);
	}
}

static void release_kept(struct weir_partition *part, bool discard)
{
	struct weir_segment *segment, *next;

	list_for_each_entry_safe(segment, next, &part->kept, kept) {
		list_del(&segment->kept);
		release_segment(part, segment, discard);
	}
}

/* Takes the oldest segment out of the ring, and drops the lock. NULL if its files must stay. */
static struct weir_segment *retire_oldest(struct weir_partition *part) __releases(&part->lock)
{
	struct weir_segment *oldest = part->ring[0];
	bool last_witness;

	weir_followers_skip(part, oldest->base, weir_segment_end(oldest));
	part->nr--;
	memmove(part->ring, part->ring + 1, part->nr * sizeof(*part->ring));
	part->bytes -= oldest->charge;
	part->floor = weir_partition_start(part);
	oldest->retired = true;
	weir_ring_restate_times(part, 0);
	/* Offsets that were synced must not be given out again after a power cut. */
	last_witness = oldest->on_disk && oldest->base < part->flushed &&
		       part->flushed <= part->floor;
	/* Nor may a replay take its transactions for lost, and append them again. */
	last_witness |= oldest->stamp > part->floor_stamp;
	part->floor_stamp = max(part->floor_stamp, oldest->stamp);
	last_witness |= weir_holds_retire(part, oldest->base);
	spin_unlock(&part->lock);

	/* Recovery would take a hole after a leftover segment for a torn write. */
	if (!last_witness && list_empty(&part->kept) && !part->littered)
		return oldest;
	if (!weir_topic_save(part->topic)) {
		release_kept(part, true);
		return oldest;
	}
	pr_warn_ratelimited("%s: cannot record its oldest offset; a segment is left in the store\n",
			    part->topic->name);
	list_add_tail(&oldest->kept, &part->kept);
	return NULL;
}

bool weir_ring_all_passed(struct weir_partition *part, const struct weir_segment *segment)
{
	return weir_cursors_passed(part, weir_segment_end(segment)) &&
	       weir_holds_passed(part, weir_segment_end(segment));
}

bool weir_ring_has_way(struct weir_partition *part, u64 length)
{
	u64 bytes = part->bytes + length - (part->spare ? part->spare->charge : 0);

	if (READ_ONCE(part->topic->config.when_full) == WEIR_FULL_OVERWRITE)
		return true;
	for (u32 i = 0; bytes > READ_ONCE(part->topic->budget); i++) {
		if (i == part->nr || !weir_ring_all_passed(part, part->ring[i])) {
			part->held = true;
			weir_reclaim_urge(part);
			return false;
		}
		bytes -= part->ring[i]->charge;
	}
	return true;
}

/* Packing makes room without loss, but not at the price of a logger's new records. */
static bool better_wait(struct weir_partition *part)
{
	bool pressed = (READ_ONCE(part->topic->config.flags) & WEIR_TOPIC_DROP) &&
		       max(part->queue_memory, part->queued) > SZ_2M;

	return part->packing == part->ring[0] || (!pressed && weir_pack_soon(part));
}

/* May @oldest retire to make room? If not, the error is as for weir_ring_prepare(). */
static int check_holders(struct weir_partition *part, const struct weir_segment *oldest)
{
	u32 when_full = READ_ONCE(part->topic->config.when_full);

	if (when_full == WEIR_FULL_OVERWRITE)
		return 0;
	if (weir_ring_all_passed(part, oldest))
		return weir_holds_saved(part, weir_segment_end(oldest)) ? 0 : -EINPROGRESS;
	if (weir_reclaim_urge(part))
		return -EINPROGRESS;
	return when_full == WEIR_FULL_REJECT ? -ENOBUFS : -EAGAIN;
}

/* Retire until @size more bytes fit. A memory segment that can be used again goes to @reuse. */
static int make_way(struct weir_partition *part, u32 size, bool needed, struct weir_segment **reuse)
{
	for (;;) {
		struct weir_segment *oldest;
		int err;

		spin_lock(&part->lock);
		part->held = false;
		part->reclaim.urgent = false;
		if (!part->nr || part->bytes + size <= READ_ONCE(part->topic->budget))
			break;
		oldest = part->ring[0];
		if (!oldest->sealed && !needed) {
			spin_unlock(&part->lock);
			return -EAGAIN;
		}
		if (!oldest->sealed)
			weir_tail_seal(part);
		if (better_wait(part)) {
			spin_unlock(&part->lock);
			return -EINPROGRESS;
		}
		err = check_holders(part, oldest);
		/* Go over the budget rather than lose records, or hold up half a commit. */
		if (err && (part->dead || (needed && part->owed)))
			break;
		if (err) {
			part->held = err != -EINPROGRESS;
			spin_unlock(&part->lock);
			return err;
		}
		oldest = retire_oldest(part);
		/* Out of the ring it can gain no lease, so one reference means none. */
		if (oldest && reuse && !*reuse && !oldest->on_disk && oldest->size == size &&
		    !oldest->rewrite.generation && refcount_read(&oldest->refs) == 1) {
			/* Pairs with the last lease's put: its reads are over. */
			smp_acquire__after_ctrl_dep();
			*reuse = oldest;
		} else {
			discard_segment(part, oldest);
		}
	}
	spin_unlock(&part->lock);
	return 0;
}

static struct weir_segment *create_segment(struct weir_partition *part, u32 size)
{
	struct weir_topic *topic = part->topic;
	struct weir_segment *segment;

	segment = weir_segment_create(weir_topic_on_disk(topic) ? &topic->dir : NULL,
				      READ_ONCE(topic->config.flags), part->index,
				      part->next_sequence++, size);
	part->littered |= IS_ERR(segment) && weir_topic_on_disk(topic);
	return segment;
}

/*
 * A failed write or flush seals its segment. If every retry then got a new one, they would push
 * the good segments out of the ring. So after a failure, the next is made and tried before any
 * retires for it, and goes to @tried.
 */
static int check_disk(struct weir_partition *part, u32 size, struct weir_segment **tried)
{
	struct weir_topic *topic = part->topic;
	struct weir_segment *segment;
	const u64 zeros = 0;
	bool failed;
	int err;

	if (!weir_topic_on_disk(topic))
		return 0;
	if (!weir_link_holds(&topic->dir_link, topic->dir.dentry)) {
		pr_err_ratelimited("%s: its directory in the store has gone\n", topic->name);
		return -EIO;
	}
	spin_lock(&part->lock);
	failed = part->write_failing || (part->nr && part->ring[part->nr - 1]->bad);
	spin_unlock(&part->lock);
	if (!failed)
		return 0;

	segment = create_segment(part, size);
	err = PTR_ERR_OR_ZERO(segment) ?: weir_file_save(segment->file, &zeros, sizeof(zeros));
	if (!err)
		*tried = segment;
	else if (!IS_ERR(segment))
		discard_segment(part, segment);
	/* On a full disk, retiring is what makes room. */
	return err == -ENOSPC || err == -EDQUOT ? 0 : err;
}

static int prepare(struct weir_partition *part, u32 length, bool needed)
{
	struct weir_topic *topic = part->topic;
	u32 size = max_t(u32, READ_ONCE(topic->segment_size), round_up(length, SZ_4K));
	struct weir_segment *segment = NULL;
	int err;

	spin_lock(&part->lock);
	if (part->spare && part->spare->size >= length &&
	    !weir_ring_file_missing(part, part->spare)) {
		spin_unlock(&part->lock);
		return 0;
	}
	segment = take_spare(part);
	spin_unlock(&part->lock);
	discard_segment(part, segment);

	segment = NULL;
	err = check_disk(part, size, &segment) ?: weir_ring_reserve(part);
	err = err ?: make_way(part, size, needed, &segment);
	if (err) {
		discard_segment(part, segment);
		return err;
	}
	if (!segment)
		segment = create_segment(part, size);
	else if (!segment->on_disk)
		weir_segment_recycle(segment, part->next_sequence++);
	if (IS_ERR(segment))
		return PTR_ERR(segment);

	spin_lock(&part->lock);
	segment->charge = 0;
	weir_ring_charge(part, segment, size);
	part->spare = segment;
	spin_unlock(&part->lock);
	return 0;
}

int weir_ring_prepare(struct weir_partition *part, u32 length)
{
	return prepare(part, length, true);
}

bool weir_ring_wants_spare(const struct weir_segment *open, u64 budget, u32 segment_size)
{
	/* In a short ring, a spare would cost too much of the history. */
	if (budget < 4ULL * segment_size)
		return false;
	/* The kernel does not see a direct segment fill. */
	return open->writer_file || open->length >= open->size / 2;
}

void weir_ring_prepare_ahead(struct weir_partition *part)
{
	struct weir_topic *topic = part->topic;
	struct weir_segment *open;
	bool due;

	spin_lock(&part->lock);
	open = weir_tail_observe(part);
	due = !part->dead && !part->spare && open &&
	      weir_ring_wants_spare(open, READ_ONCE(topic->budget), READ_ONCE(topic->segment_size));
	spin_unlock(&part->lock);
	if (due)
		prepare(part, 0, false);
}

/* True if @moment has come. If not, the keeper will run again by then. */
static bool reached(struct weir_partition *part, ktime_t moment)
{
	ktime_t now = ktime_get_boottime();
	s64 left_ms = ktime_ms_delta(moment, now) + 1;

	if (!ktime_before(now, moment))
		return true;
	weir_job_kick_in(&part->keeper, msecs_to_jiffies(min_t(s64, left_ms, LONGEST_SLEEP_MS)));
	return false;
}

static void free_finished(struct weir_partition *part)
{
	spin_lock(&part->lock);
	weir_tail_observe(part);
	while (part->nr && weir_holds_complete(part) && part->ring[0] != part->packing &&
	       (part->ring[0]->sealed || part->ring[0]->count) &&
	       weir_ring_all_passed(part, part->ring[0])) {
		if (part->ring[0]->sealed) {
			if (!weir_holds_saved(part, weir_segment_end(part->ring[0])))
				break;
			discard_segment(part, retire_oldest(part));
			spin_lock(&part->lock);
		} else if (list_empty(&part->queue) && !weir_tail_holder(part->ring[0]) &&
			   reached(part,
				   ktime_add_ms(part->ring[0]->last_grew, FINISHED_IDLE_MS))) {
			weir_tail_seal(part);
		} else {
			break;
		}
	}
	spin_unlock(&part->lock);
}

void weir_ring_expire(struct weir_partition *part)
{
	u64 retain_ms = READ_ONCE(part->topic->config.retain_ms);
	struct weir_segment *open, *stale = NULL;

	/* An alter may have shrunk the budget or the segments. */
	spin_lock(&part->lock);
	if (part->spare && part->bytes > READ_ONCE(part->topic->budget) && !part->wanted &&
	    list_empty(&part->queue) && part->spare->size > READ_ONCE(part->topic->segment_size))
		stale = take_spare(part);
	spin_unlock(&part->lock);
	discard_segment(part, stale);
	if (READ_ONCE(part->bytes) > READ_ONCE(part->topic->budget))
		make_way(part, 0, false, NULL);
	if (READ_ONCE(part->topic->config.flags) & WEIR_TOPIC_FREE_FINISHED)
		free_finished(part);
	if (!retain_ms)
		return;

	spin_lock(&part->lock);
	/* Whole segments retire, so a slow one is cut short to let its records go in time. */
	open = weir_tail_observe(part);
	if (open && !open->count)
		open = weir_tail_watch(part);
	if (open && open->count && reached(part, ktime_add_ms(open->first_grew, retain_ms / 4)))
		weir_tail_seal(part);
	while (part->nr && part->ring[0]->sealed && part->ring[0] != part->packing &&
	       reached(part, ktime_add_ms(part->ring[0]->last_grew, retain_ms))) {
		discard_segment(part, retire_oldest(part));
		spin_lock(&part->lock);
	}
	spin_unlock(&part->lock);
}

void weir_ring_release(struct weir_partition *part, bool discard)
{
	struct weir_segment *spare;
	u32 nr;

	spin_lock(&part->lock);
	if (part->nr && !weir_topic_on_disk(part->topic))
		weir_holds_retire(part, weir_partition_start(part));
	part->floor = weir_topic_on_disk(part->topic) ? weir_partition_start(part) : part->end;
	spare = take_spare(part);
	nr = part->nr;
	part->nr = 0;
	part->bytes = 0;
	spin_unlock(&part->lock);

	discard_segment(part, spare);
	release_kept(part, discard);
	for (u32 i = 0; i < nr; i++)
		release_segment(part, part->ring[i], discard);
}

u64 weir_ring_epoch_end(const struct weir_partition *part, u32 epoch)
{
	u64 end = part->unread ? U64_MAX : part->end;

	for (u32 i = 0; i < part->nr_epochs; i++)
		if (part->epochs[i].epoch > epoch)
			end = min(end, part->epochs[i].start);
	return end;
}
