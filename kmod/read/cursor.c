// SPDX-License-Identifier: GPL-2.0
/* Who is attached to a partition: their leases, their sleep, and their hold on the ring. */

#include <linux/poll.h>
#include <linux/slab.h>

#include "base/user.h"
#include "read/cursor.h"

/* Distinct segments of one partition that a user can keep alive. */
#define READ_LEASES 8
#define WRITE_LEASES 32
/* A user's cursors in one partition. Their list is walked under its lock. */
#define PARTITION_CURSORS 2048

u64 weir_cursor_next(const struct weir_cursor *cursor)
{
	lockdep_assert_held(&cursor->part->lock);
	return cursor->worker ? cursor->group_pin->ops->next(cursor->group_pin, 0) : cursor->next;
}

/* weir_cursor_move() runs the appender, so there is nothing to arrange for @wanted. */
static u64 pin_next(struct weir_retention_pin *pin, u64 wanted)
{
	return weir_cursor_next(container_of(pin, struct weir_cursor, pin));
}

/* On a topic that its readers hold, a queue holds it for as long as the queue has a worker. */
static bool pin_has_jobs(struct weir_retention_pin *pin)
{
	struct weir_cursor *cursor = container_of(pin, struct weir_cursor, pin);

	return cursor->worker && cursor->group_pin->ops->has_jobs(cursor->group_pin);
}

static const struct weir_retention_ops pin_ops = { .next = pin_next, .has_jobs = pin_has_jobs };

static bool add_cursor(struct weir_cursor *cursor)
{
	struct weir_partition *part = cursor->part;
	const struct weir_cursor *other;
	u32 own = 0;

	spin_lock(&part->lock);
	list_for_each_entry(other, &part->cursors, link)
		own += other->user == cursor->user;
	cursor->next = weir_partition_start(part);
	cursor->first_visible = cursor->next;
	cursor->rewrites = part->cleaner.rewrites;
	list_add_tail(&cursor->link, &part->cursors);
	if (!cursor->holder) {
		list_add_tail(&cursor->pin.link, &part->retention.readers);
		part->readers++;
	}
	spin_unlock(&part->lock);
	return own < PARTITION_CURSORS;
}

struct weir_cursor *weir_cursor_open(struct weir_partition *part, struct weir_user *user,
				     wait_queue_head_t *wait, bool writer)
{
	struct weir_cursor *cursor;
	int err = weir_user_charge(user, WEIR_CURSORS, 1);

	if (err)
		return ERR_PTR(err);
	cursor = kzalloc(sizeof(*cursor), GFP_KERNEL_ACCOUNT);
	err = cursor ? 0 : -ENOMEM;
	if (cursor && writer)
		err = weir_tail_add_holder(part, &cursor->holder);
	if (err) {
		kfree(cursor);
		weir_user_uncharge(user, WEIR_CURSORS, 1);
		return ERR_PTR(err);
	}
	cursor->part = part;
	cursor->user = user;
	cursor->pins = (struct weir_page_pins){ .user = user, .topic = part->topic };
	cursor->process = get_pid(task_tgid(current));
	cursor->sleeper.wait = wait;
	cursor->sleeper.armed = &cursor->armed;
	cursor->pin.ops = &pin_ops;
	INIT_LIST_HEAD(&cursor->pin.link);
	INIT_LIST_HEAD(&cursor->limit.link);
	INIT_LIST_HEAD(&cursor->sleeper.link);

	if (add_cursor(cursor))
		return cursor;
	weir_cursor_close(cursor);
	return ERR_PTR(-EDQUOT);
}

void weir_cursor_close(struct weir_cursor *cursor)
{
	struct weir_partition *part = cursor->part;

	spin_lock(&part->lock);
	weir_cursor_lease(cursor, NULL);
	list_del(&cursor->link);
	if (cursor->holder) {
		weir_tail_remove_holder(part, cursor->holder);
	} else {
		weir_retention_reader_left(part, weir_cursor_next(cursor));
		part->readers--;
	}
	list_del(&cursor->sleeper.link);
	list_del(&cursor->limit.link);
	weir_retention_unpin(part, &cursor->pin);
	spin_unlock(&part->lock);

	weir_page_pins_release(&cursor->pins);
	weir_user_uncharge(cursor->user, WEIR_CURSORS, 1);
	put_pid(cursor->process);
	kfree(cursor);
}

void weir_cursor_share(struct weir_cursor *cursor, struct weir_position *position)
{
	*position = (struct weir_position){ cursor->next, WEIR_NO_OFFSET, .limit = WEIR_FOREVER };
	cursor->position = position;
	cursor->sleeper.armed = &position->armed;
}

void weir_cursor_limit(struct weir_cursor *cursor)
{
	struct weir_partition *part = cursor->part;

	spin_lock(&part->lock);
	weir_replication_review(part);
	cursor->replicated = true;
	/* A worker needs no limit in its page, since the kernel hands it each job. */
	if (!cursor->worker) {
		cursor->limit.shown = &cursor->position->limit;
		list_add_tail(&cursor->limit.link, &part->replication.limits);
	}
	weir_replication_fetched(part, &cursor->limit);
	spin_unlock(&part->lock);
}

/* Set &weir_position.armed, and bring the count of readers beside it up to date. */
static void show_armed(struct weir_cursor *cursor, u64 armed)
{
	WRITE_ONCE(*cursor->sleeper.armed, armed);
	if (cursor->position)
		WRITE_ONCE(cursor->position->readers, cursor->part->readers);
}

static bool has_news(const struct weir_cursor *cursor, u64 next)
{
	if (weir_past_aborted(&cursor->aborted, next) < weir_cursor_end(cursor))
		return true;
	/*
	 * A reader at the end of a sealed segment should fetch, to drop its lease, unless followers
	 * limit it.
	 */
	return !cursor->replicated && cursor->lease && cursor->lease->sealed;
}

__poll_t weir_cursor_poll(struct weir_cursor *cursor, u64 next)
{
	struct weir_partition *part = cursor->part;
	__poll_t events = EPOLLIN | EPOLLRDNORM;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	if (part->dead || READ_ONCE(part->topic->ended)) {
		events |= EPOLLHUP;
	} else if (!has_news(cursor, next)) {
		weir_tail_watch(part);
		if (!has_news(cursor, next)) {
			events = 0;
			weir_partition_arm(part, &cursor->sleeper);
			/* A replicated cursor is never marked: the watermark rises before its wake-up. */
			show_armed(cursor, cursor->replicated ? 0 : next + 1);
			/*
			 * Hurry the pending writes. An appender that is itself waiting would only
			 * wake us for nothing.
			 */
			if (!part->pending.batching &&
			    part->appender.state != WEIR_APPEND_WAITING &&
			    weir_pending_moving(part))
				weir_work_kick(&part->appender.work);
		}
	}
	spin_unlock(&part->lock);
	return events;
}

static bool within_cap(const struct weir_cursor *cursor, const struct weir_segment *segment)
{
	const struct weir_segment *seen[WRITE_LEASES];
	u32 cap = cursor->holder ? WRITE_LEASES : READ_LEASES;
	const struct weir_topic *topic = cursor->part->topic;
	const struct weir_cursor *other;
	u64 bytes = 0;
	u32 nr = 0;

	list_for_each_entry(other, &cursor->part->cursors, link) {
		u32 i = 0;

		if (other == cursor || !other->lease || other->user != cursor->user ||
		    !other->holder != !cursor->holder)
			continue;
		if (other->lease == segment)
			return true;
		while (i < nr && seen[i] != other->lease)
			i++;
		if (i == nr && nr < cap) {
			seen[nr++] = other->lease;
			bytes += other->lease->max_size;
		}
	}
	/* A user can choose large segments, and so would keep many times its quota with leases. */
	return nr < cap && (!topic->config.creator || bytes < READ_ONCE(topic->budget));
}

static void count_lease(const struct weir_cursor *cursor, struct weir_segment *segment, int change)
{
	if (!segment)
		return;
	segment->leases += change;
	segment->writer_leases += cursor->holder ? change : 0;
}

bool weir_cursor_lease(struct weir_cursor *cursor, struct weir_segment *segment)
{
	struct weir_segment *old = cursor->lease;

	lockdep_assert_held(&cursor->part->lock);
	/* A producer that leaves in the middle of a claim could still write, so it is fenced. */
	if (cursor->holder && weir_tail_holder(old) == cursor->holder)
		weir_tail_fence(cursor->part, cursor->process);
	if (segment != old) {
		cursor->lease = segment && within_cap(cursor, segment) ? weir_segment_get(segment) :
									 NULL;
		count_lease(cursor, cursor->lease, 1);
		count_lease(cursor, old, -1);
		if (old && old->sealed)
			weir_compress_soon(cursor->part);
		weir_segment_put(old);
	}
	return cursor->lease;
}

void weir_cursor_move(struct weir_cursor *cursor, u64 next)
{
	struct weir_partition *part = cursor->part;

	lockdep_assert_held(&cursor->part->lock);
	if (part->space.blocked && part->ring.nr &&
	    cursor->next < weir_segment_end(part->ring.segments[0]) &&
	    next >= weir_segment_end(part->ring.segments[0]))
		weir_work_kick(&part->appender.work);
	cursor->next = next;
	/* Clear the mark: the reader may now lease a sealed segment, whose end poll() must report. */
	show_armed(cursor, 0);
}

void weir_cursor_describe(const struct weir_cursor *cursor, const struct weir_segment *segment,
			  struct weir_extent *extent)
{
	lockdep_assert_held(&cursor->part->lock);
	*extent = (struct weir_extent){
		.epoch = segment->epoch,
		.segment_id = segment->id,
		.file_id = segment->file_id,
		.base_offset = segment->base,
		/* A reader follows the tail word, so it maps all that the file may come to hold. */
		.size = cursor->holder ? segment->size : segment->max_size,
		.length = segment->length,
		.position = segment->length,
		.holder = cursor->holder,
		.batch_offset = weir_segment_end(segment),
	};
	if (cursor->lease == segment)
		extent->flags = WEIR_EXTENT_LEASED | (segment->sealed ? 0 : WEIR_EXTENT_OPEN);
}

bool weir_cursor_misses(const struct weir_cursor *cursor, const struct weir_segment *segment,
			u64 offset)
{
	lockdep_assert_held(&cursor->part->lock);
	if (segment->rewrite.compacted ||
	    (cursor->group_pin && offset < cursor->group_pin->reset_end))
		return false;
	return cursor->worker || segment->rewrite.serial > cursor->rewrites;
}

struct weir_cursor *weir_cursors_slowest(struct weir_partition *part)
{
	struct weir_cursor *cursor, *slowest = NULL;

	lockdep_assert_held(&part->lock);
	if (!weir_retention_by_readers(part))
		return NULL;
	list_for_each_entry(cursor, &part->retention.readers, pin.link)
		if (!slowest || weir_cursor_next(cursor) < weir_cursor_next(slowest))
			slowest = cursor;
	return slowest;
}
