// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' members, and the hand-over of partitions among them.
 *
 * Membership is an open handle. A partition goes to its next owner only once the
 * last has let go, died or been expelled, and each ownership has a cursor of its
 * own: a former owner's commits land where nobody looks.
 */

#include <linux/slab.h>

#include "books.h"
#include "event.h"
#include "group.h"
#include "handle.h"
#include "holds.h"
#include "trace.h"
#include "user.h"
#include "work.h"

#define DEFAULT_POLL_INTERVAL_MS (300 * MSEC_PER_SEC)
#define SHORTEST_WATCH (HZ / 20UL)

static LIST_HEAD(groups);
static DEFINE_MUTEX(groups_lock);
static atomic64_t last_member_id;

static bool is_queue(const struct weir_group *group)
{
	return group->sharing == WEIR_SHARE_QUEUE;
}

static void note_news(struct weir_subscription *subscription)
{
	if (subscription)
		subscription->handle->membership.has_news = true;
}

static void rebalance(struct weir_group *group)
{
	struct weir_subscription *subscription;
	struct weir_membership *member;
	struct weir_ledger *ledger;
	u32 members = 0;

	if (is_queue(group))
		return;
	list_for_each_entry(ledger, &group->ledgers, group_link)
		list_for_each_entry(subscription, &ledger->subscriptions, link)
			subscription->active &= !READ_ONCE(ledger->topic->dead);
	weir_group_assign(group);

	/* Only those whose partitions move hear of it. */
	list_for_each_entry(ledger, &group->ledgers, group_link) {
		for (u32 i = 0; i < ledger->nr_assigned; i++) {
			struct weir_share *share = xa_load(&ledger->shares, i);

			if (share->holder != share->target && !share->revoked)
				note_news(share->holder ?: share->target);
		}
	}
	list_for_each_entry(member, &group->members, link) {
		if (member->has_news)
			weir_handle_changed(container_of(member, struct weir_handle, membership));
		member->has_news = false;
		members += !member->expelled;
	}
	trace_weir_rebalance(group, members);
	weir_event(REBALANCED, .group = group->name, .uid = group->uid, .count = members);
}

/* Take a partition from @cursor, with its last commit. False if it had none. */
static bool release(struct weir_cursor *cursor)
{
	struct weir_share *share = cursor->share;

	if (!share)
		return false;
	spin_lock(&cursor->part->lock);
	/* A commit that comes too late for this look must ring, and so learn that it failed. */
	weir_share_watch(share, 0);
	share->owner = NULL;
	cursor->share = NULL;
	cursor->lost = true;
	if (cursor->part->held)
		weir_job_kick(&cursor->part->keeper);
	spin_unlock(&cursor->part->lock);
	share->holder = NULL;
	share->revoked = false;
	return true;
}

static void set_active(struct weir_handle *handle, bool active)
{
	struct weir_member *member;
	unsigned long index;

	handle->membership.expelled = !active;
	xa_for_each(&handle->members, index, member)
		member->subscription.active = active;
}

static void expel(struct weir_handle *handle)
{
	struct weir_group *group = handle->membership.group;
	struct weir_cursor *cursor;
	unsigned long number;

	mutex_lock(&handle->map_lock);
	xa_for_each(&handle->cursors, number, cursor)
		release(cursor);
	mutex_unlock(&handle->map_lock);
	set_active(handle, false);
	handle->membership.has_news = true;
	weir_event(EXPELLED, .group = group->name, .uid = group->uid, .pid = pid_nr(handle->owner));
	rebalance(group);
}

/* A member that sleeps because there is nothing to read has not stalled. */
static bool shows_life(struct weir_handle *handle)
{
	struct weir_membership *member = &handle->membership;
	u32 polls = READ_ONCE(handle->control->polls);
	bool alive = polls != member->polls;

	member->polls = polls;
	if (!alive && READ_ONCE(handle->control->idle)) {
		mutex_lock(&handle->map_lock);
		alive = !handle->role->poll(handle);
		mutex_unlock(&handle->map_lock);
	}
	return alive;
}

static void watch(struct weir_membership *member)
{
	queue_delayed_work(weir_memory_wq, &member->watchdog,
			   max(member->interval / 4, SHORTEST_WATCH));
}

static void inspect(struct weir_handle *handle)
{
	struct weir_membership *member = &handle->membership;

	/* Waiting would use up its user's workers, when all of a large group's come due. */
	if (!mutex_trylock(&member->group->lock)) {
		watch(member);
		return;
	}
	/* Count from the first look that found it stuck: work may only just have come. */
	if (shows_life(handle)) {
		member->stuck = false;
	} else if (!member->stuck) {
		member->stuck = true;
		member->stuck_since = jiffies;
	}
	if (member->stuck && time_after_eq(jiffies, member->stuck_since + member->interval))
		expel(handle);
	else
		watch(member);
	mutex_unlock(&member->group->lock);
}

static void watchdog(struct work_struct *work)
{
	struct weir_handle *handle = container_of(work, struct weir_handle,
						  membership.watchdog.work);

	/* A throttled member can hold its locks for long, and every user shares these workers. */
	if (weir_user_hire(handle->user)) {
		inspect(handle);
		weir_user_dismiss(handle->user);
	} else {
		watch(&handle->membership);
	}
}

static struct weir_group *get_group(kuid_t uid, const struct weir_consumer_args *args)
{
	struct weir_group *group;

	list_for_each_entry(group, &groups, link) {
		if (!uid_eq(group->uid, uid) || strcmp(group->name, args->group))
			continue;
		if (args->sharing ? args->sharing != group->sharing : is_queue(group))
			return ERR_PTR(-EPROTOTYPE);
		group->refs++;
		return group;
	}
	/* Not charged to a cgroup, which could hold us up here under everybody's lock. */
	group = kzalloc(sizeof(*group), GFP_KERNEL);
	if (!group)
		return ERR_PTR(-ENOMEM);
	group->uid = uid;
	strscpy(group->name, args->group, sizeof(group->name));
	group->sharing = args->sharing ?: WEIR_SHARE_STICKY;
	group->refs = 1;
	mutex_init(&group->lock);
	INIT_LIST_HEAD(&group->members);
	INIT_LIST_HEAD(&group->ledgers);
	list_add(&group->link, &groups);
	return group;
}

static void put_group(struct weir_group *group)
{
	mutex_lock(&groups_lock);
	if (!--group->refs) {
		list_del(&group->link);
		kfree(group);
	}
	mutex_unlock(&groups_lock);
}

int weir_group_join(struct weir_handle *handle, const struct weir_consumer_args *args)
{
	struct weir_membership *member = &handle->membership;
	struct weir_group *group;

	if (args->sharing > WEIR_SHARE_QUEUE || !weir_name_valid(args->group, sizeof(args->group)))
		return -EINVAL;
	mutex_lock(&groups_lock);
	group = get_group(weir_user_uid(handle->user), args);
	mutex_unlock(&groups_lock);
	if (IS_ERR(group))
		return PTR_ERR(group);

	member->group = group;
	member->may_change = args->flags & WEIR_READ_CHANGE_GROUP;
	member->has_filter = args->format >= 2;
	strscpy(member->filter, args->filter, sizeof(member->filter));
	member->interval = msecs_to_jiffies(
		min_t(u32, args->poll_interval_ms ?: DEFAULT_POLL_INTERVAL_MS, INT_MAX));
	INIT_DELAYED_WORK(&member->watchdog, watchdog);
	mutex_lock(&group->lock);
	member->id = atomic64_inc_return(&last_member_id);
	list_add_tail(&member->link, &group->members);
	/* A worker's leases run out by themselves. */
	if (!is_queue(group))
		watch(member);
	mutex_unlock(&group->lock);
	return 0;
}

static bool has_failed_jobs(struct weir_ledger *ledger)
{
	struct weir_share *share;
	unsigned long index;

	xa_for_each(&ledger->shares, index, share)
		if (READ_ONCE(share->tasks.table.count[WEIR_TASK_FAILED]))
			return true;
	return false;
}

/*
 * A member of another kind would redo a queue's finished jobs, and one with another filter would
 * finish records that the rest of the group wants. Needs both locks, as does the next.
 */
static int check_member(const struct weir_membership *member, struct weir_ledger *ledger)
{
	if (weir_holds_exclude(ledger, member->group->sharing))
		return -ECONNREFUSED;
	if (list_empty(&ledger->subscriptions) &&
	    (member->may_change || !ledger->sharing || weir_ledger_is_blank(ledger)))
		return !is_queue(member->group) && has_failed_jobs(ledger) ? -ENOTEMPTY : 0;
	if (is_queue(member->group) != (ledger->sharing == WEIR_SHARE_QUEUE))
		return -EPROTOTYPE;
	if (member->has_filter && ledger->has_filter && strcmp(member->filter, ledger->filter))
		return -ENOMSG;
	return 0;
}

/* The group's first member on this topic has come. */
static void adopt_ledger(struct weir_group *group, struct weir_ledger *ledger)
{
	bool was_queue = ledger->sharing == WEIR_SHARE_QUEUE;
	struct weir_ledger *later;
	struct weir_share *share;
	unsigned long index;

	list_for_each_entry(later, &group->ledgers, group_link)
		if (strcmp(later->topic->name, ledger->topic->name) > 0)
			break;
	list_add_tail(&ledger->group_link, &later->group_link);
	if (ledger->sharing != group->sharing)
		weir_books_changed(ledger);
	WRITE_ONCE(ledger->sharing, group->sharing);
	if (was_queue && !is_queue(group))
		xa_for_each(&ledger->shares, index, share)
			weir_tasks_clear(share);
	weir_holds_begin(ledger);
}

static void adopt_filter(const struct weir_membership *member, struct weir_ledger *ledger)
{
	if (!member->has_filter || (ledger->has_filter && !strcmp(member->filter, ledger->filter)))
		return;
	ledger->has_filter = true;
	memcpy(ledger->filter, member->filter, sizeof(ledger->filter));
	weir_books_changed(ledger);
}

static int subscribe(struct weir_handle *handle, struct weir_member *member,
		     struct weir_ledger *ledger, u32 partitions)
{
	struct weir_subscription *subscription = &member->subscription, *earlier;
	struct weir_group *group = handle->membership.group;
	struct weir_topic *topic = ledger->topic;
	int err;

	mutex_lock(&group->lock);
	mutex_lock(&topic->ledgers_lock);
	err = check_member(&handle->membership, ledger);
	if (err) {
		mutex_unlock(&topic->ledgers_lock);
		mutex_unlock(&group->lock);
		return err;
	}
	subscription->handle = handle;
	subscription->ledger = ledger;
	subscription->topic = member->index;
	subscription->active = !handle->membership.expelled;
	adopt_filter(&handle->membership, ledger);
	if (list_empty(&ledger->subscriptions))
		adopt_ledger(group, ledger);
	list_for_each_entry_reverse(earlier, &ledger->subscriptions, link)
		if (earlier->handle->membership.id < handle->membership.id)
			break;
	list_add(&subscription->link, &earlier->link);
	mutex_unlock(&topic->ledgers_lock);
	ledger->nr_assigned = max(ledger->nr_assigned, partitions);
	/* The watchdog walks the handle's topics, so this one must be among them by now. */
	weir_handle_add_member(handle, member);
	rebalance(group);
	mutex_unlock(&group->lock);
	return 0;
}

int weir_group_subscribe(struct weir_handle *handle, struct weir_member *member)
{
	struct weir_group *group = handle->membership.group;
	struct weir_topic *topic = member->client.topic;
	u32 partitions = weir_topic_partitions(topic);
	struct weir_ledger *ledger = weir_ledger_pin(topic, group->uid, group->name, partitions);
	int err, locked = 0;

	if (IS_ERR(ledger))
		return PTR_ERR(ledger);
	if (READ_ONCE(ledger->sharing) != group->sharing)
		locked = weir_holds_lock_rewrites(ledger, group->sharing);
	err = locked < 0 ? locked : subscribe(handle, member, ledger, partitions);
	if (locked > 0)
		up_write(&topic->rewrite_lock);
	if (err)
		weir_ledger_unpin(ledger);
	return err;
}

static void unsubscribe(struct weir_subscription *subscription)
{
	struct weir_ledger *ledger = subscription->ledger;

	mutex_lock(&ledger->topic->ledgers_lock);
	list_del(&subscription->link);
	if (list_empty(&ledger->subscriptions))
		list_del(&ledger->group_link);
	mutex_unlock(&ledger->topic->ledgers_lock);
}

void weir_group_leave(struct weir_handle *handle)
{
	struct weir_group *group = handle->membership.group;
	struct weir_member *member;
	unsigned long index;

	cancel_delayed_work_sync(&handle->membership.watchdog);
	mutex_lock(&group->lock);
	set_active(handle, false);
	rebalance(group);
	xa_for_each(&handle->members, index, member)
		unsubscribe(&member->subscription);
	list_del(&handle->membership.link);
	mutex_unlock(&group->lock);
	put_group(group);
}

void weir_group_detach(struct weir_handle *handle, struct weir_cursor *cursor)
{
	struct weir_group *group = handle->membership.group;
	struct weir_share *share;

	if (is_queue(group)) {
		if (cursor->share)
			weir_tasks_abandon(cursor);
		return;
	}
	mutex_lock(&group->lock);
	share = cursor->share;
	if (release(cursor) && share->target)
		weir_handle_changed(share->target->handle);
	mutex_unlock(&group->lock);
}

int weir_group_attach(struct weir_member *member, struct weir_cursor *cursor)
{
	struct weir_ledger *ledger = member->subscription.ledger;
	int err = weir_ledger_grow(ledger, cursor->part->index + 1);

	if (err)
		return err;
	spin_lock(&cursor->part->lock);
	cursor->share = xa_load(&ledger->shares, cursor->part->index);
	cursor->worker = true;
	cursor->control = member->handle->control;
	spin_unlock(&cursor->part->lock);
	return 0;
}

static int gain(struct weir_subscription *subscription, struct weir_share *share,
		struct weir_assignment *assignment)
{
	struct weir_handle *handle = subscription->handle;
	struct weir_cursor *cursor = weir_cursor_open(share->part, handle->user, &handle->wait,
						      false);
	int err = weir_handle_add_cursor(handle, cursor, &assignment->cursor);

	if (err)
		return err;
	share->holder = subscription;
	spin_lock(&share->part->lock);
	share->owner = cursor;
	share->owner_id = handle->membership.id;
	cursor->share = share;
	weir_cursor_move(cursor, weir_share_next(share));
	WRITE_ONCE(cursor->position->next, cursor->next);
	assignment->offset = share->committed;
	assignment->start = weir_partition_start(share->part);
	weir_share_tell_rewind(share, &assignment->gap);
	spin_unlock(&share->part->lock);
	assignment->type = WEIR_GAINED;
	return 0;
}

/* Its last owner's transaction may yet move the offset. If so, the members will hear when. */
static bool is_claimed(struct weir_share *share)
{
	bool claimed;

	spin_lock(&share->part->lock);
	claimed = share->claims;
	share->awaited = claimed;
	spin_unlock(&share->part->lock);
	return claimed;
}

/* Tell of one partition to let go of, or with @gains one to take. */
static int next_move(struct weir_subscription *subscription, bool gains,
		     struct weir_assignment *assignment)
{
	struct weir_ledger *ledger = subscription->ledger;
	struct weir_share *share;
	unsigned long index;

	if (READ_ONCE(ledger->topic->dead))
		return -EAGAIN;
	xa_for_each(&ledger->shares, index, share) {
		bool mine = share->target == subscription;

		if (gains ? !mine || share->holder || is_claimed(share) :
			    mine || share->holder != subscription || share->revoked)
			continue;
		assignment->topic = subscription->topic;
		assignment->partition = index;
		if (gains)
			return gain(subscription, share, assignment);
		share->revoked = true;
		assignment->type = WEIR_REVOKED;
		assignment->cursor = share->owner->number;
		return 0;
	}
	return -EAGAIN;
}

static int next_loss(struct weir_handle *handle, struct weir_assignment *assignment)
{
	struct weir_cursor *cursor;
	struct weir_member *member;
	unsigned long index;

	xa_for_each(&handle->cursors, index, cursor)
		if (cursor->lost && !cursor->told)
			break;
	if (!cursor)
		return -EAGAIN;
	xa_for_each(&handle->members, index, member)
		if (member->client.topic == cursor->part->topic)
			break;
	cursor->told = true;
	assignment->type = WEIR_LOST;
	assignment->cursor = cursor->number;
	assignment->topic = index;
	assignment->partition = cursor->part->index;
	return 0;
}

/* Rejoin if it was expelled, and take in the partitions that its topics have gained. */
static int catch_up(struct weir_handle *handle)
{
	struct weir_membership *membership = &handle->membership;
	bool changed = membership->expelled;
	struct weir_member *member;
	unsigned long index;
	int err = 0;

	if (membership->expelled) {
		set_active(handle, true);
		membership->stuck = false;
		watch(membership);
	}
	xa_for_each(&handle->members, index, member) {
		struct weir_ledger *ledger = member->subscription.ledger;
		u32 partitions = weir_topic_partitions(ledger->topic);

		changed |= member->subscription.active && READ_ONCE(ledger->topic->dead);
		if (err || ledger->nr_assigned == partitions)
			continue;
		err = weir_ledger_grow(ledger, partitions);
		if (err)
			continue;
		ledger->nr_assigned = partitions;
		changed = true;
	}
	if (changed)
		rebalance(membership->group);
	return err;
}

int weir_group_next_assignment(struct weir_handle *handle, struct weir_assignment *assignment)
{
	struct weir_group *group = handle->membership.group;
	struct weir_member *member;
	unsigned long index;
	int err, behind = 0;

	mutex_lock(&group->lock);
	err = next_loss(handle, assignment);
	if (err == -EAGAIN)
		behind = catch_up(handle);
	/* Others wait on what it gives up, so that comes first. */
	for (int gains = 0; gains < 2; gains++)
		xa_for_each(&handle->members, index, member)
			if (err == -EAGAIN)
				err = next_move(&member->subscription, gains, assignment);
	mutex_unlock(&group->lock);
	return err == -EAGAIN && behind ? behind : err;
}

int weir_group_collect(struct weir_handle *handle)
{
	struct weir_cursor *cursor;
	unsigned long number;
	int result = 0;

	xa_for_each(&handle->cursors, number, cursor) {
		struct weir_partition *part = cursor->part;
		int err = 0;

		spin_lock(&part->lock);
		if (cursor->lost) {
			err = -ESTALE;
		} else if (!cursor->worker) {
			err = weir_share_collect(cursor->share);
			/* The bookkeeper is coming, so only a waiting producer needs a ring. */
			weir_books_soon(part->topic);
			cursor->ring_at = cursor->share->follows ? 0 : WEIR_FOREVER;
			WRITE_ONCE(cursor->position->ring_at, cursor->ring_at);
			if (part->held && part->nr)
				weir_holds_passed(part, weir_segment_end(part->ring[0]));
		}
		spin_unlock(&part->lock);
		result = result ?: err;
	}
	return result;
}
