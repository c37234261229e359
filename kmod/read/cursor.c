// SPDX-License-Identifier: GPL-2.0
/* Who is attached to a partition: their leases, their sleep, and their hold on the ring. */

#include <linux/poll.h>
#include <linux/slab.h>

#include "cursor.h"
#include "event.h"
#include "followers.h"
#include "ledger.h"
#include "pack.h"
#include "queue.h"
#include "tail.h"
#include "topic.h"
#include "user.h"
#include "wait.h"

/* Distinct segments of one partition that a user can keep alive. */
#define READ_LEASES 8
#define WRITE_LEASES 32
/* A user's cursors in one partition. Their list is walked under its lock. */
#define PARTITION_CURSORS 2048

u64 weir_cursor_next(const struct weir_cursor *cursor)
{
	return cursor->worker ? weir_share_next(cursor->share) : cursor->next;
}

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
	cursor->rewrites = part->rewrites;
	list_add_tail(&cursor->link, &part->cursors);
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
		err = ida_alloc_range(&part->holders, 1, WEIR_TAIL_HOLDER_MAX, GFP_KERNEL);
	if (err < 0) {
		kfree(cursor);
		weir_user_uncharge(user, WEIR_CURSORS, 1);
		return ERR_PTR(err == -ENOSPC ? -EDQUOT : err);
	}
	cursor->holder = err;
	cursor->part = part;
	cursor->user = user;
	cursor->pins = (struct weir_pins){ .user = user, .topic = part->topic };
	cursor->process = get_pid(task_tgid(current));
	cursor->sleeper.wait = wait;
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
	if (!cursor->holder)
		part->last_read = max(part->last_read, weir_cursor_next(cursor));
	list_del(&cursor->sleeper.link);
	if (part->held)
		weir_job_kick(&part->keeper);
	spin_unlock(&part->lock);

	weir_pins_release(&cursor->pins);
	if (cursor->holder)
		ida_free(&part->holders, cursor->holder);
	weir_user_uncharge(cursor->user, WEIR_CURSORS, 1);
	put_pid(cursor->process);
	kfree(cursor);
}

static bool has_news(const struct weir_cursor *cursor, u64 next)
{
	if (next < weir_cursor_end(cursor))
		return true;
	/* At the end it should let go of a sealed segment, but not while it waits in one. */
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
			/* A keeper that waits for another would only wake us, to ask again. */
			if (!part->streaming && part->error != -EINPROGRESS &&
			    weir_queue_moving(part))
				weir_job_kick(&part->keeper);
		}
	}
	spin_unlock(&part->lock);
	return events;
}

static bool within_cap(const struct weir_cursor *cursor, const struct weir_segment *segment)
{
	const struct weir_segment *seen[WRITE_LEASES];
	u32 cap = cursor->holder ? WRITE_LEASES : READ_LEASES;
	const struct weir_cursor *other;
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
		if (i == nr && nr < cap)
			seen[nr++] = other->lease;
	}
	return nr < cap;
}

bool weir_cursor_lease(struct weir_cursor *cursor, struct weir_segment *segment)
{
	struct weir_segment *old = cursor->lease;

	/* Whatever a holder has written by now, it may write more after it has gone. */
	if (cursor->holder && weir_tail_holder(old) == cursor->holder)
		weir_tail_fence(cursor->part, cursor->process);
	if (segment != old) {
		cursor->lease = segment && within_cap(cursor, segment) ? weir_segment_get(segment) :
									 NULL;
		if (old && old->sealed)
			weir_pack_soon(cursor->part);
		weir_segment_put(old);
	}
	return cursor->lease;
}

void weir_cursor_move(struct weir_cursor *cursor, u64 next)
{
	struct weir_partition *part = cursor->part;

	if (part->held && part->nr && cursor->next < weir_segment_end(part->ring[0]) &&
	    next >= weir_segment_end(part->ring[0]))
		weir_job_kick(&part->keeper);
	cursor->next = next;
}

void weir_cursor_describe(const struct weir_cursor *cursor, const struct weir_segment *segment,
			  struct weir_extent *extent)
{
	*extent = (struct weir_extent){
		.epoch = segment->epoch,
		.segment_id = segment->id,
		.file_id = segment->file_id,
		.base_offset = segment->base,
		.size = segment->size,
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
	if (cursor->share && offset < cursor->share->reset_end)
		return false;
	return cursor->worker || segment->rewrite.serial > cursor->rewrites;
}

bool weir_cursors_hold(const struct weir_partition *part)
{
	const struct weir_config *config = &part->topic->config;

	return READ_ONCE(config->when_full) != WEIR_FULL_OVERWRITE &&
	       (READ_ONCE(config->flags) & WEIR_TOPIC_HOLD_READERS);
}

struct weir_cursor *weir_cursors_slowest(struct weir_partition *part)
{
	struct weir_cursor *cursor, *slowest = NULL;

	if (!weir_cursors_hold(part))
		return NULL;
	list_for_each_entry(cursor, &part->cursors, link)
		if (!cursor->holder && !cursor->lost &&
		    (!slowest || weir_cursor_next(cursor) < weir_cursor_next(slowest)))
			slowest = cursor;
	return slowest;
}

bool weir_cursors_passed(struct weir_partition *part, u64 end)
{
	const struct weir_cursor *slowest = weir_cursors_slowest(part);

	if (slowest)
		return weir_cursor_next(slowest) >= end;
	/* Like a pipe, it waits for a reader that has yet to come. */
	return !weir_topic_is_anonymous(part->topic) || !weir_cursors_hold(part) ||
	       part->last_read >= end;
}

bool weir_cursors_lease(struct weir_partition *part, const struct weir_segment *segment,
			bool writer)
{
	const struct weir_cursor *cursor;

	list_for_each_entry(cursor, &part->cursors, link)
		if (cursor->lease == segment && (cursor->holder || !writer))
			return true;
	return false;
}

struct pid *weir_cursor_holder_pid(struct weir_partition *part, u32 holder)
{
	const struct weir_cursor *cursor;

	list_for_each_entry(cursor, &part->cursors, link)
		if (holder && cursor->holder == holder)
			return cursor->process;
	return NULL;
}

void weir_gap_reported(struct weir_cursor *cursor, const struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	struct weir_event event = {
		.type = gap->cause == WEIR_LOSS_OVERRUN ? WEIR_EVENT_OVERRUN : WEIR_EVENT_DAMAGE,
		.part = part,
		.offset = gap->first,
		.count = gap->count,
		.pid = task_tgid_nr(current),
	};

	spin_lock(&part->lock);
	if (gap->cause == WEIR_LOSS_OVERRUN)
		part->overrun += gap->count;
	if (gap->cause == WEIR_LOSS_DAMAGE)
		part->damaged += gap->count;
	if (cursor->share) {
		event.group = cursor->share->ledger->name;
		event.uid = weir_user_uid(cursor->user);
		if (cursor->share->follows)
			weir_followers_skip(part, gap->first, gap->first + gap->count);
		/* A worker's losses are counted by the task. */
		if (!cursor->worker)
			weir_share_count_loss(cursor->share, gap);
	}
	weir_event_send(&event);
	spin_unlock(&part->lock);
}
