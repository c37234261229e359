// SPDX-License-Identifier: GPL-2.0
/*
 * Making room in a ring: preparing the spare segment, and retiring the oldest ones when the
 * budget, the age limit or the end of their use calls for it. This runs in the appender.
 *
 * A quiet topic's segment on disk starts with little space, which is doubled as it fills. The budget
 * is charged for all of it from the start, so extending it never has to retire anything.
 */

#include <linux/sizes.h>

#include "base/clock.h"
#include "log/partition.h"
#include "log/topic_file.h"

/* Long waits are taken in steps, since timers stop in a suspend and grow coarse with distance. */
#define LONGEST_SLEEP_MS (30 * MSEC_PER_SEC)
/* A finished open segment is sealed only after this long, or each job would start a new one. */
#define FINISHED_IDLE_MS (2 * MSEC_PER_SEC)
/* Space on disk is allocated in multiples of this, which are whole pages on any machine. */
#define ALLOCATION_UNIT SZ_64K

static void discard_segment(struct weir_partition *part, struct weir_segment *segment)
{
	struct weir_segment_name name;
	int err;

	if (!segment)
		return;
	name = weir_segment_name(segment);
	err = segment->on_disk ? weir_segment_unlink(&part->topic->dir, &name) : 0;
	if (err) {
		pr_warn_ratelimited("%s: cannot remove a segment: %d\n", part->topic->name, err);
		weir_space_note_orphans(part);
	}
	segment->retired = true;
	weir_segment_put_now(segment);
}

void weir_space_note_orphans(struct weir_partition *part)
{
	WRITE_ONCE(part->space.has_orphan_files, true);
}

void weir_space_drop_empty(struct weir_partition *part)
{
	discard_segment(part, weir_locked(&part->lock, weir_ring_remove_empty(part)));
}

static void release_segment(struct weir_partition *part, struct weir_segment *segment, bool discard)
{
	if (discard || !segment->on_disk) {
		discard_segment(part, segment);
	} else {
		weir_segment_detach(segment);
		weir_segment_put_now(segment);
	}
}

static void release_undeleted(struct weir_partition *part, bool discard)
{
	struct weir_segment *segment, *next;

	list_for_each_entry_safe(segment, next, &part->space.undeleted, undeleted) {
		list_del(&segment->undeleted);
		release_segment(part, segment, discard);
	}
}

/*
 * Take the oldest segment out of the ring, and drop the lock. Returns it, or NULL if its files must
 * stay for now.
 */
static struct weir_segment *retire_oldest(struct weir_partition *part) __releases(&part->lock)
{
	struct weir_segment *oldest = part->ring.segments[0];
	bool must_save;

	weir_replication_skip(part, oldest->base, weir_segment_end(oldest));
	weir_ring_remove_oldest(part);
	/*
	 * If this is the last segment to show synced offsets, save the floor, or a power cut could
	 * reuse them.
	 */
	must_save = oldest->on_disk && oldest->base < part->flusher.flushed &&
		    part->flusher.flushed <= part->ring.floor;
	/*
	 * Save it too if a replay would take the segment's transactions for lost, and append them
	 * again.
	 */
	must_save |= weir_ring_raise_floor_stamp(part, oldest->stamp);
	/* What was trimmed is no loss to a group that has yet to come. */
	if (weir_segment_end(oldest) > part->ring.trim.end)
		must_save |= weir_retention_retire(part, max(oldest->base, part->ring.trim.end));
	spin_unlock(&part->lock);

	/* Recovery would take a hole after a leftover segment for a torn write. */
	if (!must_save && list_empty(&part->space.undeleted) && !part->space.has_orphan_files)
		return oldest;
	if (!weir_topic_save(part->topic)) {
		release_undeleted(part, true);
		return oldest;
	}
	pr_warn_ratelimited("%s: cannot record its oldest offset; a segment is left in the store\n",
			    part->topic->name);
	list_add_tail(&oldest->undeleted, &part->space.undeleted);
	return NULL;
}

/* In a topic that blocks or rejects: may @segment retire to make room? */
static bool may_make_room(struct weir_partition *part, const struct weir_segment *segment)
{
	u32 flags = READ_ONCE(part->topic->config.flags);

	/* A compacted topic makes its room in another way. */
	if ((flags & (WEIR_TOPIC_KEEP | WEIR_TOPIC_COMPACT)) == WEIR_TOPIC_KEEP)
		return weir_segment_end(segment) <= part->ring.trim.end;
	return weir_retention_passed(part, weir_segment_end(segment));
}

bool weir_space_can_fit(struct weir_partition *part, u64 length)
{
	u64 bytes = part->ring.bytes + length - (part->ring.spare ? part->ring.spare->charge : 0);

	lockdep_assert_held(&part->lock);
	if (READ_ONCE(part->topic->config.when_full) == WEIR_FULL_OVERWRITE)
		return true;
	for (u32 i = 0; bytes > READ_ONCE(part->topic->budget); i++) {
		if (i == part->ring.nr || !may_make_room(part, part->ring.segments[i])) {
			part->space.blocked = true;
			weir_reclaim_urge(part);
			return false;
		}
		bytes -= part->ring.segments[i]->charge;
	}
	return true;
}

/* Compression makes room without loss, so wait for it, unless new records would then be dropped. */
static bool wait_for_cleaner(struct weir_partition *part)
{
	bool pressed = weir_topic_has(part->topic, WEIR_TOPIC_DROP) &&
		       max(part->pending.memory, part->pending.bytes) > SZ_2M;

	return part->cleaner.busy == part->ring.segments[0] ||
	       (!pressed && weir_compress_soon(part));
}

/* May @oldest retire to make room? If not, the error is as for weir_space_prepare(). */
static int check_pins(struct weir_partition *part, const struct weir_segment *oldest)
{
	u32 when_full = READ_ONCE(part->topic->config.when_full);

	if (when_full == WEIR_FULL_OVERWRITE)
		return 0;
	if (may_make_room(part, oldest))
		return weir_retention_saved(part, weir_segment_end(oldest)) ? 0 : -EINPROGRESS;
	if (weir_reclaim_urge(part))
		return -EINPROGRESS;
	return when_full == WEIR_FULL_REJECT ? -ENOBUFS : -EAGAIN;
}

/* Retire until @size more bytes fit. A memory segment that can be used again goes to @reuse. */
static int make_room_for(struct weir_partition *part, u32 size, bool needed,
			 struct weir_segment **reuse)
{
	for (;;) {
		bool compacted = weir_topic_has(part->topic, WEIR_TOPIC_COMPACT);
		struct weir_segment *oldest;
		int err;

		spin_lock(&part->lock);
		part->space.blocked = false;
		weir_reclaim_relax(part);
		if (!part->ring.nr || part->ring.bytes + size <= READ_ONCE(part->topic->budget))
			break;
		/* No key may be overwritten. weir_compaction_admit() keeps such a ring in bounds. */
		if (compacted && needed)
			break;
		oldest = part->ring.segments[0];
		if ((compacted || !oldest->sealed) && !needed) {
			spin_unlock(&part->lock);
			return -EAGAIN;
		}
		if (!oldest->sealed)
			weir_tail_seal(part);
		if (wait_for_cleaner(part)) {
			spin_unlock(&part->lock);
			return -EINPROGRESS;
		}
		err = check_pins(part, oldest) ?:
						 weir_flush_cover_ids(part, weir_segment_end(oldest));
		/*
		 * Go over the budget rather than lose records at a stop, or hold up half of a
		 * transaction.
		 */
		if (err && (part->dead || (needed && part->pending.reserved_chunks)))
			break;
		if (err) {
			part->space.blocked = err != -EINPROGRESS;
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

/* How much of @max_size to allocate for @bytes, so that as many again will fit. */
static u32 twice(u64 bytes, u32 max_size)
{
	return min_t(u64, round_up(max(2 * bytes, 1ULL), ALLOCATION_UNIT), max_size);
}

/* How many bytes are known to be coming, if somebody has asked for @length. */
static u64 expected(const struct weir_partition *part, u32 length)
{
	lockdep_assert_held(&part->lock);
	return max_t(u64, length, part->pending.bytes + part->pending.reserved);
}

/* How much of a new segment of @max_size to allocate at once. */
static u32 first_size(struct weir_partition *part, u32 length, u32 max_size)
{
	const struct weir_segment *last = weir_ring_newest(&part->ring);
	u32 before = 0;

	lockdep_assert_held(&part->lock);
	/* A ring that has filled its budget keeps the space that it frees, or a rival might take it. */
	if (!weir_topic_on_disk(part->topic) ||
	    part->ring.bytes + max_size > READ_ONCE(part->topic->budget))
		return max_size;
	/* It will probably be used as much as the last, so a busy topic gets all of it at once. */
	if (last)
		before = last->sealed ? last->length : last->size;
	return twice(max_t(u64, before, expected(part, length)), max_size);
}

struct weir_segment *weir_space_extendable(struct weir_partition *part, u32 length)
{
	struct weir_segment *open = weir_tail_observe(part);

	if (!open || open->size == open->max_size || length > open->max_size - open->length ||
	    open->count > WEIR_TAIL_COUNT_MAX - WEIR_BATCH_COUNT_MAX)
		return NULL;
	return weir_ring_file_missing(part, open) ? NULL : open;
}

/* Double the space of @segment, which is open or the spare. Drops the lock for a while. */
static int extend(struct weir_partition *part, struct weir_segment *segment, u32 length)
	__must_hold(&part->lock)
{
	u32 from = segment->size;
	u32 to = twice(max_t(u64, from, segment->length + expected(part, length)),
		       segment->max_size);
	bool kept;
	int err;

	weir_segment_get(segment);
	spin_unlock(&part->lock);
	err = weir_segment_extend(segment, from, to);
	spin_lock(&part->lock);
	kept = !err && !segment->sealed;
	if (kept)
		segment->size = to;
	spin_unlock(&part->lock);
	/* A failed fallocate() may have taken all that the disk had left. */
	if (!kept)
		weir_segment_truncate(segment, from);
	weir_segment_put_now(segment);
	spin_lock(&part->lock);
	return err;
}

/* Find room for @length bytes in a segment that is there already. -ENOENT if it takes a new one. */
static int use_existing(struct weir_partition *part, u32 length) __must_hold(&part->lock)
{
	struct weir_segment *segment = part->ring.spare;
	int err;

	if (!segment)
		segment = length ? weir_space_extendable(part, length) : NULL;
	else if (length > segment->max_size || weir_ring_file_missing(part, segment))
		segment = NULL;
	if (!segment)
		return -ENOENT;
	if (segment->size == segment->max_size ||
	    length + part->pending.bytes <= segment->size - segment->length)
		return 0;
	err = extend(part, segment, length);
	/* Direct producers wait behind pending writes until the segment is sealed: see claim(). */
	if (err && part->topic->direct && !list_empty(&part->pending.chunks))
		weir_tail_seal(part);
	/* Any other error may be this file's alone. */
	return !err || err == -ENOSPC || err == -EDQUOT || err == -ENOMEM ? err : -ENOENT;
}

u64 weir_space_used(struct weir_partition *part)
{
	const struct weir_segment *segments[] = { weir_ring_newest(&part->ring), part->ring.spare };
	u64 bytes = part->ring.bytes;

	lockdep_assert_held(&part->lock);
	for (int i = 0; i < ARRAY_SIZE(segments); i++)
		if (segments[i] && !segments[i]->sealed)
			bytes -= segments[i]->max_size - segments[i]->size;
	return bytes;
}

/*
 * A segment keeps memory that cannot be reclaimed, so it is made in the creator's cgroup. But a user
 * must hold up neither a stop with that, nor the journal, which waits for committed records.
 */
static struct weir_segment *create_segment(struct weir_partition *part, u32 size, u32 max_size)
{
	struct weir_topic *topic = part->topic;
	bool awaited = READ_ONCE(topic->dead) ||
		       (weir_topic_on_disk(topic) &&
			weir_locked(&part->lock, part->pending.reserved_chunks ||
							 !list_empty(&part->stable.committed)));
	struct weir_scope scope = awaited ? weir_topic_enter_unthrottled(topic) :
					    weir_topic_enter(topic);
	struct weir_segment *segment;

	segment = weir_segment_create_partial(weir_topic_on_disk(topic) ? &topic->dir : NULL,
					      READ_ONCE(topic->config.flags), part->index,
					      part->space.next_sequence++, size, max_size,
					      awaited ? NULL : &topic->dead);
	weir_topic_leave(scope);
	if (IS_ERR(segment) && weir_topic_on_disk(topic))
		weir_space_note_orphans(part);
	return segment;
}

/*
 * A failed write or flush seals its segment. If every retry then got a new one, they would push
 * the good segments out of the ring. So after a failure, the next is made and tried before any
 * retires for it, and goes to @tried.
 */
static int check_disk(struct weir_partition *part, u32 size, u32 max_size,
		      struct weir_segment **tried)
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
	failed = weir_locked(&part->lock,
			     part->appender.write_failing ||
				     (part->ring.nr && weir_ring_newest(&part->ring)->bad));
	if (!failed)
		return 0;

	segment = create_segment(part, size, max_size);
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
	u32 max_size = max_t(u32, READ_ONCE(topic->segment_size), round_up(length, SZ_4K));
	struct weir_segment *segment = NULL;
	u32 size;
	int err;

	spin_lock(&part->lock);
	err = use_existing(part, length);
	if (err != -ENOENT) {
		spin_unlock(&part->lock);
		return err;
	}
	segment = weir_ring_take_spare(part);
	size = first_size(part, length, max_size);
	spin_unlock(&part->lock);
	discard_segment(part, segment);

	segment = NULL;
	err = check_disk(part, size, max_size, &segment) ?: weir_ring_reserve(part);
	err = err ?: make_room_for(part, max_size, needed, &segment);
	if (err) {
		discard_segment(part, segment);
		return err;
	}
	if (!segment)
		segment = create_segment(part, size, max_size);
	else if (!segment->on_disk)
		weir_segment_recycle(segment, part->space.next_sequence++);
	if (IS_ERR(segment))
		return PTR_ERR(segment);

	weir_with_lock(&part->lock, weir_ring_set_spare(part, segment, max_size));
	return 0;
}

int weir_space_prepare(struct weir_partition *part, u32 length)
{
	return prepare(part, length, true);
}

bool weir_space_wants_spare(const struct weir_segment *open, u64 budget, u32 segment_size)
{
	/* In a short ring, a spare would cost too much of the history. */
	if (budget < 4ULL * segment_size)
		return false;
	/* The kernel does not see a direct segment fill. */
	return open->writer_file ? open->size == open->max_size :
				   open->length >= open->max_size / 2;
}

void weir_space_prepare_ahead(struct weir_partition *part)
{
	struct weir_topic *topic = part->topic;
	struct weir_segment *open;
	bool due;

	spin_lock(&part->lock);
	open = part->dead || part->ring.spare ? NULL : weir_space_extendable(part, 0);
	if (open && open->length >= open->size / 2)
		extend(part, open, 0);
	open = weir_tail_observe(part);
	due = !part->dead && !part->ring.spare && open &&
	      weir_space_wants_spare(open, READ_ONCE(topic->budget),
				     READ_ONCE(topic->segment_size));
	spin_unlock(&part->lock);
	if (due)
		prepare(part, 0, false);
}

/* True if @moment has come. If not, the appender will run again by then. */
static bool reached(struct weir_partition *part, ktime_t moment)
{
	ktime_t now = ktime_get_boottime();
	s64 left_ms = ktime_ms_delta(moment, now) + 1;

	if (!ktime_before(now, moment))
		return true;
	weir_work_kick_in(&part->appender.work,
			  msecs_to_jiffies(min_t(s64, left_ms, LONGEST_SLEEP_MS)));
	return false;
}

static void free_finished(struct weir_partition *part)
{
	spin_lock(&part->lock);
	weir_tail_observe(part);
	while (part->ring.nr && weir_retention_complete(part) &&
	       part->ring.segments[0] != part->cleaner.busy &&
	       (part->ring.segments[0]->sealed || part->ring.segments[0]->count) &&
	       weir_retention_passed(part, weir_segment_end(part->ring.segments[0]))) {
		if (part->ring.segments[0]->sealed) {
			if (!weir_retention_saved(part, weir_segment_end(part->ring.segments[0])) ||
			    weir_flush_cover_ids(part, weir_segment_end(part->ring.segments[0])))
				break;
			discard_segment(part, retire_oldest(part));
			spin_lock(&part->lock);
		} else if (list_empty(&part->pending.chunks) &&
			   !weir_tail_holder(part->ring.segments[0]) &&
			   reached(part, ktime_add_ms(part->ring.segments[0]->last_grew,
						      FINISHED_IDLE_MS))) {
			weir_tail_seal(part);
		} else {
			break;
		}
	}
	spin_unlock(&part->lock);
}

static void free_trimmed(struct weir_partition *part)
{
	spin_lock(&part->lock);
	while (part->ring.nr && part->ring.segments[0] != part->cleaner.busy &&
	       weir_ring_is_trimmed(&part->ring, part->ring.segments[0]) &&
	       weir_segment_end(part->ring.segments[0]) <= part->ring.trim.end &&
	       !weir_flush_cover_ids(part, weir_segment_end(part->ring.segments[0]))) {
		discard_segment(part, retire_oldest(part));
		spin_lock(&part->lock);
	}
	spin_unlock(&part->lock);
}

/* When @segment passes the age limit, by CLOCK_BOOTTIME. */
static ktime_t expiry_of(const struct weir_segment *segment, u64 retain_ms)
{
	ktime_t appended = segment->last_grew;

	/* A job may wait for a time of day. If the clock was set back, it must still live to see it. */
	if (segment->delayed)
		appended = max_t(s64, appended, segment->max_time - weir_wall_offset());
	return ktime_add_ms(appended, retain_ms);
}

void weir_space_expire(struct weir_partition *part)
{
	u64 retain_ms = READ_ONCE(part->topic->config.retain_ms);
	struct weir_segment *open, *stale = NULL;

	if (READ_ONCE(part->ring.trim.end))
		free_trimmed(part);
	/* An alter may have shrunk the budget or the segments. */
	spin_lock(&part->lock);
	if (part->ring.spare && part->ring.bytes > READ_ONCE(part->topic->budget) &&
	    !part->appender.wanted && list_empty(&part->pending.chunks) &&
	    part->ring.spare->max_size > READ_ONCE(part->topic->segment_size))
		stale = weir_ring_take_spare(part);
	spin_unlock(&part->lock);
	discard_segment(part, stale);
	if (READ_ONCE(part->ring.bytes) > READ_ONCE(part->topic->budget))
		make_room_for(part, 0, false, NULL);
	if (weir_topic_has(part->topic, WEIR_TOPIC_FREE_FINISHED))
		free_finished(part);
	if (!retain_ms)
		return;

	spin_lock(&part->lock);
	/*
	 * Only whole segments retire, so one that fills slowly is sealed early, to let its records
	 * go in time.
	 */
	open = weir_tail_observe(part);
	if (open && !open->count)
		open = weir_tail_watch(part);
	if (open && open->count && reached(part, ktime_add_ms(open->first_grew, retain_ms / 4)))
		weir_tail_seal(part);
	while (part->ring.nr && part->ring.segments[0]->sealed &&
	       part->ring.segments[0] != part->cleaner.busy &&
	       reached(part, expiry_of(part->ring.segments[0], retain_ms)) &&
	       !weir_flush_cover_ids(part, weir_segment_end(part->ring.segments[0]))) {
		discard_segment(part, retire_oldest(part));
		spin_lock(&part->lock);
	}
	spin_unlock(&part->lock);
}

void weir_space_release(struct weir_partition *part, bool discard)
{
	struct weir_segment *spare;
	u32 nr;

	spin_lock(&part->lock);
	if (part->ring.nr && !weir_topic_on_disk(part->topic))
		weir_retention_retire(part, weir_partition_start(part));
	spare = weir_ring_take_spare(part);
	nr = weir_ring_clear(part);
	spin_unlock(&part->lock);

	discard_segment(part, spare);
	release_undeleted(part, discard);
	for (u32 i = 0; i < nr; i++)
		release_segment(part, part->ring.segments[i], discard);
}
