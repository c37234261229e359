// SPDX-License-Identifier: GPL-2.0
/* A group's offset in one partition: commits, losses, and what the log sees of the group. */

#include <linux/slab.h>

#include "base/event.h"
#include "base/user.h"
#include "group/checkpoint.h"
#include "group/offsets.h"

void weir_gpart_commit(struct weir_group_partition *gpart, u64 offset)
{
	struct weir_partition *part = gpart->part;

	lockdep_assert_held(&gpart->part->lock);
	if (offset == gpart->committed)
		return;
	gpart->committed = offset;
	gpart->tag = 0;
	weir_offsets_changed(gpart->offsets);
	weir_reclaim_progress(part);
	if (gpart->follows || (part->space.blocked && part->ring.nr &&
			       offset >= weir_segment_end(part->ring.segments[0])))
		weir_work_kick(&part->appender.work);
}

/*
 * A member commits the offset after a record that it was given. If only aborted ones follow, it has
 * no reason to commit again, and its group would lag and hold the ring for ever. So such a commit
 * counts for their end, and still does once the member has met a later run.
 */
static u64 commit_past_aborted(struct weir_cursor *owner, u64 commit)
{
	if (weir_past_aborted(&owner->aborted, commit) != commit)
		owner->committed_in = owner->aborted;
	return weir_past_aborted(&owner->committed_in, commit);
}

int weir_gpart_collect(struct weir_group_partition *gpart)
{
	u64 commit;

	lockdep_assert_held(&gpart->part->lock);
	if (!gpart->owner)
		return 0;
	commit = READ_ONCE(gpart->owner->position->commit);
	if (commit == WEIR_NO_OFFSET) {
		weir_gpart_commit(gpart, commit_past_aborted(gpart->owner, gpart->committed));
		return 0;
	}
	commit = commit_past_aborted(gpart->owner, commit);
	if (commit > gpart->part->tail.end)
		weir_tail_observe(gpart->part);
	if (commit > gpart->part->tail.end)
		return -ERANGE;
	weir_gpart_commit(gpart, commit);
	return 0;
}

int weir_gpart_watch(struct weir_group_partition *gpart, u64 offset)
{
	lockdep_assert_held(&gpart->part->lock);
	if (!gpart->owner)
		return 0;
	/* A commit at the start of an aborted run reaches its end. */
	if (offset <= gpart->owner->aborted.end)
		offset = min(offset, gpart->owner->aborted.first);
	gpart->owner->notify_at = min(gpart->owner->notify_at, offset);
	WRITE_ONCE(gpart->owner->position->ring_at, gpart->owner->notify_at);
	/* Pairs with the consumer's barrier: it sees the mark, or we see its commit. */
	smp_mb();
	return weir_gpart_collect(gpart);
}

u64 weir_gpart_lose(struct weir_group_partition *gpart, u64 first, u64 end, u64 count)
{
	u64 trimmed = min(count, weir_ring_trimmed(gpart->part, first, end));

	gpart->lost += count;
	gpart->trimmed += trimmed;
	return trimmed;
}

static void count_loss(struct weir_group_partition *gpart, const struct weir_gap *gap)
{
	u64 first = max(gap->first, gpart->lost_end), end = gap->first + gap->count;

	if (first >= end)
		return;
	weir_gpart_lose(gpart, first, end, end - first);
	gpart->lost_end = end;
	weir_offsets_changed(gpart->offsets);
}

void weir_gpart_commit_tagged(struct weir_group_partition *gpart, u64 offset, u64 tag)
{
	struct weir_partition *part = gpart->part;
	u64 next = weir_gpart_next(gpart), passed = min(offset, weir_partition_start(part));

	/* No cursor tells what was read, so what went before it was committed is lost. */
	if (next < passed) {
		count_loss(gpart, &(struct weir_gap){ .first = next, .count = passed - next });
		if (gpart->follows)
			weir_replication_skip(part, next, passed);
	}
	weir_gpart_commit(gpart, offset);
	if (gpart->tag != tag || gpart->rewound)
		weir_offsets_changed(gpart->offsets);
	gpart->tag = tag;
	gpart->rewound = 0;
}

int weir_gpart_set(struct weir_group_partition *gpart, u64 offset, u64 tag)
{
	struct weir_partition *part = gpart->part;
	int err = 0;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	if (gpart->commits_in_flight)
		err = -EAGAIN;
	else if (offset > part->tail.end && offset != WEIR_NO_OFFSET)
		err = -ERANGE;
	else
		weir_gpart_commit_tagged(gpart, offset, tag);
	spin_unlock(&part->lock);
	return err;
}

void weir_gap_reported(struct weir_cursor *cursor, const struct weir_gap *gap)
{
	struct weir_partition *part = cursor->part;
	struct weir_group_partition *gpart;
	struct weir_event event = {
		.type = gap->cause == WEIR_LOSS_OVERRUN ? WEIR_EVENT_OVERRUN : WEIR_EVENT_DAMAGE,
		WEIR_EVENT_AT(part),
		.offset = gap->first,
		.count = gap->count,
		.pid = task_tgid_nr(current),
	};

	spin_lock(&part->lock);
	gpart = weir_gpart_of(cursor);
	if (gap->cause == WEIR_LOSS_OVERRUN)
		part->counters.overrun += gap->count;
	if (gap->cause == WEIR_LOSS_DAMAGE)
		part->counters.damaged += gap->count;
	if (gpart) {
		event.group = gpart->offsets->name;
		event.uid = weir_user_uid(cursor->user);
		if (gpart->follows)
			weir_replication_skip(part, gap->first, gap->first + gap->count);
		/* A queue counts its losses job by job, in queue.c. */
		if (!cursor->worker)
			count_loss(gpart, gap);
	}
	/* A trim has had its own event. */
	if (gap->cause != WEIR_LOSS_TRIMMED)
		weir_event_send(&event);
	spin_unlock(&part->lock);
}

void weir_gpart_report_rewind(struct weir_group_partition *gpart, struct weir_gap *gap)
{
	lockdep_assert_held(&gpart->part->lock);
	*gap = (struct weir_gap){ .partition = gpart->part->index };
	if (!gpart->rewound)
		return;
	gap->cause = WEIR_LOSS_REWOUND;
	gap->first = gpart->rewound_to;
	gap->count = gpart->rewound;
	gpart->rewound = 0;
	weir_offsets_changed(gpart->offsets);
}

u64 weir_gpart_overrun(const struct weir_group_partition *gpart)
{
	const struct weir_cursor *owner = gpart->owner;
	u64 reached = owner ? READ_ONCE(owner->position->next) : 0;
	u64 start = weir_partition_start(gpart->part);
	u64 next = max(weir_gpart_next(gpart), gpart->lost_end);

	lockdep_assert_held(&gpart->part->lock);
	/* A member can read on to the end of a leased segment that has retired, unless it is trimmed. */
	if (owner && reached < gpart->part->ring.trim.end)
		next = max(next, reached);
	else if (owner)
		next = max(next, owner->lease ? weir_segment_end(owner->lease) : owner->next);
	return gpart->part->dead ? 0 : start - min(next, start);
}

int weir_gpart_skip(struct weir_cursor *cursor, u64 first, u64 count)
{
	struct weir_skipped *range = kmalloc(sizeof(*range), GFP_KERNEL_ACCOUNT);
	struct weir_partition *part = cursor->part;
	u64 end = first + count;
	int err = 0;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	if (part->dead) {
		err = part->dead;
	} else if (!cursor->group_pin) {
		err = -ESTALE;
	} else if (end < first || end > part->tail.end) {
		err = -ERANGE;
	} else if (weir_gpart_of(cursor)->follows) {
		weir_replication_add_skip(part, first, end, range);
		range = NULL;
	}
	spin_unlock(&part->lock);
	kfree(range);
	return err;
}

static u64 pin_next(struct weir_retention_pin *pin, u64 wanted)
{
	struct weir_group_partition *gpart = container_of(pin, struct weir_group_partition, pin);

	weir_gpart_collect(gpart);
	if (weir_gpart_next(gpart) < wanted)
		weir_gpart_watch(gpart, wanted);
	return weir_gpart_next(gpart);
}

static bool pin_has_jobs(struct weir_retention_pin *pin)
{
	return READ_ONCE(container_of(pin, struct weir_group_partition, pin)->queue.table.live);
}

static bool pin_saved(struct weir_retention_pin *pin, u64 end)
{
	struct weir_group_partition *gpart = container_of(pin, struct weir_group_partition, pin);

	/* After a failed save, do not wait: a full disk may need this very segment's space. */
	if (gpart->saved >= end || gpart->committed == WEIR_NO_OFFSET ||
	    READ_ONCE(gpart->offsets->error))
		return true;
	weir_checkpoint_now(gpart->part->topic);
	return false;
}

/* The checkpoint scans for it, so that no worker has a great many to pass when it starts. */
static void pin_delayed(struct weir_retention_pin *pin)
{
	struct weir_group_partition *gpart = container_of(pin, struct weir_group_partition, pin);

	if (READ_ONCE(gpart->offsets->sharing) == WEIR_SHARE_QUEUE)
		weir_checkpoint_soon(gpart->part->topic);
}

static const struct weir_retention_ops pin_ops = { pin_next, pin_has_jobs, pin_saved, pin_delayed };

static u64 poll_follower(struct weir_follower *follower)
{
	struct weir_group_partition *gpart = container_of(follower, struct weir_group_partition,
							  follower);

	weir_gpart_watch(gpart, 0);
	/* Trimmed records count as skipped, so a follower is not behind for lack of them. */
	return max(gpart->committed == WEIR_NO_OFFSET ? 0 : gpart->committed,
		   gpart->part->ring.trim.end);
}

void weir_gpart_init(struct weir_group_partition *gpart, struct weir_group_offsets *offsets,
		     struct weir_partition *part)
{
	gpart->offsets = offsets;
	gpart->part = part;
	/* A partition that was added after the group began is read from its first record. */
	gpart->committed = weir_offsets_read_added(offsets) ? 0 : WEIR_NO_OFFSET;
	gpart->pin.ops = &pin_ops;
	INIT_LIST_HEAD(&gpart->pin.link);
	gpart->follower.poll = poll_follower;
	gpart->follower.name = offsets->name;
	gpart->follower.uid = weir_user_uid(offsets->user);
	INIT_LIST_HEAD(&gpart->follower.link);
	mutex_init(&gpart->queue.lock);
	weir_job_alarm_init(&gpart->queue.alarm, part);
	gpart->queue.table.account = &offsets->job_account;
}

void weir_gpart_apply_duties(struct weir_group_partition *gpart)
{
	const struct weir_group_offsets *offsets = gpart->offsets;
	struct weir_partition *part = gpart->part;

	spin_lock(&part->lock);
	gpart->pin.consumes = (offsets->duties & WEIR_DUTY_HOLD) || offsets->holds_by_default;
	gpart->pin.filtered = offsets->filter[0];
	gpart->follows = offsets->duties & WEIR_DUTY_FOLLOW;
	weir_retention_unpin(part, &gpart->pin);
	if (gpart->pin.consumes || gpart->follows)
		list_add_tail(&gpart->pin.link, &part->retention.groups);
	else
		gpart->pin.reset_end = 0;
	weir_replication_set_follower(part, &gpart->follower, gpart->follows);
	spin_unlock(&part->lock);
}
