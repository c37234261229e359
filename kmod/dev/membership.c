// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' members, and the hand-over of partitions among them.
 *
 * Membership is an open handle. A partition goes to its next owner only once the
 * last has let go, died or been expelled, and each ownership has a cursor of its
 * own: a former owner's commits land where nobody looks.
 */

#include <linux/slab.h>

#include "base/event.h"
#include "base/user.h"
#include "base/workqueue.h"
#include "dev/handle.h"
#include "group/checkpoint.h"
#include "group/holds.h"
#include "log/trace.h"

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
	struct weir_group_offsets *offsets;
	u32 members = 0;

	if (is_queue(group) || group->coordinator)
		return;
	list_for_each_entry(offsets, &group->offsets_list, group_link)
		list_for_each_entry(subscription, &offsets->subscriptions, link)
			subscription->active &= !READ_ONCE(offsets->topic->dead);
	weir_group_assign(group);

	/* Only those whose partitions move hear of it. */
	list_for_each_entry(offsets, &group->offsets_list, group_link) {
		for (u32 i = 0; i < offsets->nr_assigned; i++) {
			struct weir_group_partition *gpart = xa_load(&offsets->gparts, i);

			if (gpart->holder != gpart->target && !gpart->revoked)
				note_news(gpart->holder ?: gpart->target);
		}
	}
	list_for_each_entry(member, &group->members, link) {
		if (member->has_news)
			weir_handle_changed(container_of(member, struct weir_handle, membership));
		member->has_news = false;
		members += !member->expelled;
	}
	trace_weir_rebalance(group->name, group->uid, members);
	weir_event(REBALANCED, .group = group->name, .uid = group->uid, .count = members);
}

/* Take a partition from @cursor, with its last commit. False if it had none. */
static bool release(struct weir_cursor *cursor)
{
	struct weir_group_partition *gpart = weir_gpart_of(cursor);

	if (!gpart)
		return false;
	spin_lock(&cursor->part->lock);
	/*
	 * A commit that comes too late for this look must notify the kernel, and so learn that it
	 * failed.
	 */
	weir_gpart_watch(gpart, 0);
	gpart->owner = NULL;
	cursor->group_pin = NULL;
	cursor->lost = true;
	weir_retention_unpin(cursor->part, &cursor->pin);
	spin_unlock(&cursor->part->lock);
	gpart->holder = NULL;
	gpart->revoked = false;
	return true;
}

static void set_active(struct weir_handle *handle, bool active)
{
	struct weir_handle_topic *htopic;

	handle->membership.expelled = !active;
	weir_for_each(htopic, &handle->topics)
		htopic->subscription.active = active;
}

static void expel(struct weir_handle *handle)
{
	struct weir_group *group = handle->membership.group;
	struct weir_cursor *cursor;

	mutex_lock(&handle->map_lock);
	weir_for_each(cursor, &handle->cursors)
		release(cursor);
	mutex_unlock(&handle->map_lock);
	set_active(handle, false);
	handle->membership.has_news = true;
	weir_event(EXPELLED, .group = group->name, .uid = group->uid, .pid = pid_nr(handle->owner));
	rebalance(group);
}

/* A member that sleeps because there is nothing to read has not stalled. */
static bool is_alive(struct weir_handle *handle)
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

	/*
	 * Do not wait: when all of a large group's watchdogs come due, they would fill the user's
	 * worker slots.
	 */
	if (!mutex_trylock(&member->group->lock)) {
		watch(member);
		return;
	}
	/* Count from the first look that found it stuck: work may only just have come. */
	if (is_alive(handle)) {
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
	if (weir_worker_slot_get(handle->user)) {
		inspect(handle);
		weir_worker_slot_put(handle->user);
	} else {
		watch(&handle->membership);
	}
}

static struct weir_group *get_group(const struct weir_handle *handle,
				    const struct weir_consumer_args *args)
{
	const struct pid *coordinator = args->flags & WEIR_READ_COORDINATE ? handle->owner : NULL;
	kuid_t uid = weir_user_uid(handle->user);
	struct weir_group *group;

	list_for_each_entry(group, &groups, link) {
		if (!uid_eq(group->uid, uid) || strcmp(group->name, args->group))
			continue;
		if (group->coordinator != coordinator)
			return ERR_PTR(group->coordinator ? -EBUSY : -EPROTOTYPE);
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
	group->coordinator = coordinator;
	group->refs = 1;
	mutex_init(&group->lock);
	INIT_LIST_HEAD(&group->members);
	INIT_LIST_HEAD(&group->offsets_list);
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
	group = get_group(handle, args);
	mutex_unlock(&groups_lock);
	if (IS_ERR(group))
		return PTR_ERR(group);

	member->group = group;
	member->may_change = args->flags & WEIR_READ_CHANGE_GROUP;
	member->has_filter = args->format >= 2 || group->coordinator;
	strscpy(member->filter, args->filter, sizeof(member->filter));
	member->interval = msecs_to_jiffies(
		min_t(u32, args->poll_interval_ms ?: DEFAULT_POLL_INTERVAL_MS, INT_MAX));
	INIT_DELAYED_WORK(&member->watchdog, watchdog);
	mutex_lock(&group->lock);
	member->id = atomic64_inc_return(&last_member_id);
	list_add_tail(&member->link, &group->members);
	/* A worker's leases run out by themselves, and a coordinator has no partitions to lose. */
	if (!is_queue(group) && !group->coordinator)
		watch(member);
	mutex_unlock(&group->lock);
	return 0;
}

static bool has_failed_jobs(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	weir_for_each(gpart, &offsets->gparts)
		if (READ_ONCE(gpart->queue.table.count[JOB_FAILED]))
			return true;
	return false;
}

/*
 * May @member join? One of another kind would redo a queue's finished jobs, and one with another
 * filter would finish records that the rest of the group wants.
 */
static int check_member(const struct weir_membership *member, struct weir_group_offsets *offsets)
{
	lockdep_assert_held(&member->group->lock);
	lockdep_assert_held(&offsets->topic->offsets_lock);
	if (weir_holds_exclude(offsets, member->group->sharing))
		return -ECONNREFUSED;
	if (list_empty(&offsets->subscriptions) &&
	    (member->may_change || !offsets->sharing || weir_offsets_is_blank(offsets)))
		return !is_queue(member->group) && has_failed_jobs(offsets) ? -ENOTEMPTY : 0;
	if (is_queue(member->group) != (offsets->sharing == WEIR_SHARE_QUEUE))
		return -EPROTOTYPE;
	if (member->has_filter && offsets->has_filter && strcmp(member->filter, offsets->filter))
		return -ENOMSG;
	return 0;
}

/* The group's first member on this topic has come. */
static void adopt_offsets(struct weir_group *group, struct weir_group_offsets *offsets)
{
	bool coordinated = group->coordinator &&
			   (offsets->coordinated || weir_offsets_is_blank(offsets));
	bool was_queue = offsets->sharing == WEIR_SHARE_QUEUE;
	struct weir_group_offsets *later;
	struct weir_group_partition *gpart;

	lockdep_assert_held(&group->lock);
	lockdep_assert_held(&offsets->topic->offsets_lock);
	list_for_each_entry(later, &group->offsets_list, group_link)
		if (strcmp(later->topic->name, offsets->topic->name) > 0)
			break;
	list_add_tail(&offsets->group_link, &later->group_link);
	if (offsets->sharing != group->sharing || offsets->coordinated != coordinated)
		weir_offsets_changed(offsets);
	WRITE_ONCE(offsets->coordinated, coordinated);
	WRITE_ONCE(offsets->sharing, group->sharing);
	if (was_queue && !is_queue(group))
		weir_for_each(gpart, &offsets->gparts)
			weir_queue_clear(gpart);
	weir_holds_begin(offsets);
}

static void adopt_filter(const struct weir_membership *member, struct weir_group_offsets *offsets)
{
	if (!member->has_filter ||
	    (offsets->has_filter && !strcmp(member->filter, offsets->filter)))
		return;
	offsets->has_filter = true;
	memcpy(offsets->filter, member->filter, sizeof(offsets->filter));
	weir_offsets_apply_duties(offsets);
	weir_offsets_changed(offsets);
}

static int subscribe(struct weir_handle *handle, struct weir_handle_topic *htopic,
		     struct weir_group_offsets *offsets, u32 partitions)
{
	struct weir_subscription *subscription = &htopic->subscription, *earlier;
	struct weir_group *group = handle->membership.group;
	struct weir_topic *topic = offsets->topic;
	int err;

	mutex_lock(&group->lock);
	mutex_lock(&topic->offsets_lock);
	err = check_member(&handle->membership, offsets);
	if (err) {
		mutex_unlock(&topic->offsets_lock);
		mutex_unlock(&group->lock);
		return err;
	}
	subscription->handle = handle;
	subscription->client = &htopic->client;
	subscription->offsets = offsets;
	subscription->topic = htopic->index;
	subscription->active = !handle->membership.expelled;
	adopt_filter(&handle->membership, offsets);
	if (list_empty(&offsets->subscriptions))
		adopt_offsets(group, offsets);
	list_for_each_entry_reverse(earlier, &offsets->subscriptions, link)
		if (earlier->handle->membership.id < handle->membership.id)
			break;
	list_add(&subscription->link, &earlier->link);
	mutex_unlock(&topic->offsets_lock);
	offsets->nr_assigned = max(offsets->nr_assigned, partitions);
	/* The watchdog walks the handle's topics, so this one must be among them by now. */
	weir_handle_add_topic(handle, htopic);
	rebalance(group);
	mutex_unlock(&group->lock);
	return 0;
}

int weir_group_subscribe(struct weir_handle *handle, struct weir_handle_topic *htopic)
{
	struct weir_group *group = handle->membership.group;
	struct weir_topic *topic = htopic->client.topic;
	u32 partitions = weir_topic_partitions(topic);
	struct weir_group_offsets *offsets = weir_offsets_open(topic, group->uid, group->name,
							       partitions);
	int err, locked = 0;

	if (IS_ERR(offsets))
		return PTR_ERR(offsets);
	if (READ_ONCE(offsets->sharing) != group->sharing)
		locked = weir_holds_lock_rewrites(offsets, group->sharing);
	err = locked < 0 ? locked : subscribe(handle, htopic, offsets, partitions);
	if (locked > 0)
		up_write(&topic->rewrite_lock);
	if (err)
		weir_offsets_put(offsets);
	return err;
}

static void unsubscribe(struct weir_subscription *subscription)
{
	struct weir_group_offsets *offsets = subscription->offsets;

	mutex_lock(&offsets->topic->offsets_lock);
	list_del(&subscription->link);
	if (list_empty(&offsets->subscriptions))
		list_del(&offsets->group_link);
	mutex_unlock(&offsets->topic->offsets_lock);
}

void weir_group_leave(struct weir_handle *handle)
{
	struct weir_group *group = handle->membership.group;
	struct weir_handle_topic *htopic;

	lockdep_assert_held(&handle->lock);
	cancel_delayed_work_sync(&handle->membership.watchdog);
	mutex_lock(&group->lock);
	set_active(handle, false);
	rebalance(group);
	weir_for_each(htopic, &handle->topics)
		unsubscribe(&htopic->subscription);
	list_del(&handle->membership.link);
	mutex_unlock(&group->lock);
	put_group(group);
}

void weir_group_detach(struct weir_handle *handle, struct weir_cursor *cursor)
{
	struct weir_group *group = handle->membership.group;
	struct weir_group_partition *gpart;

	lockdep_assert_held(&handle->lock);
	if (is_queue(group)) {
		if (cursor->group_pin)
			weir_queue_abandon(cursor);
		return;
	}
	mutex_lock(&group->lock);
	gpart = weir_gpart_of(cursor);
	if (release(cursor) && gpart->target)
		weir_handle_changed(gpart->target->handle);
	mutex_unlock(&group->lock);
}

int weir_group_attach(struct weir_handle_topic *htopic, struct weir_cursor *cursor)
{
	struct weir_group_offsets *offsets = htopic->subscription.offsets;
	int err = weir_offsets_grow(offsets, cursor->part->index + 1);
	struct weir_group_partition *gpart = xa_load(&offsets->gparts, cursor->part->index);

	lockdep_assert_held(&htopic->handle->lock);
	if (err)
		return err;
	spin_lock(&cursor->part->lock);
	cursor->group_pin = &gpart->pin;
	cursor->worker = true;
	cursor->control = htopic->handle->control;
	spin_unlock(&cursor->part->lock);
	return 0;
}

static int gain(struct weir_subscription *subscription, struct weir_group_partition *gpart,
		struct weir_assignment *assignment)
{
	struct weir_handle *handle = subscription->handle;
	struct weir_cursor *cursor = weir_cursor_open(gpart->part, handle->user, &handle->wait,
						      false);
	int err = weir_handle_add_cursor(handle, cursor, &assignment->cursor);

	if (err)
		return err;
	gpart->holder = subscription;
	spin_lock(&gpart->part->lock);
	gpart->owner = cursor;
	gpart->owner_id = handle->membership.id;
	cursor->group_pin = &gpart->pin;
	weir_cursor_move(cursor, weir_gpart_next(gpart));
	WRITE_ONCE(cursor->position->next, cursor->next);
	assignment->offset = gpart->committed;
	assignment->start = weir_partition_start(gpart->part);
	weir_gpart_report_rewind(gpart, &assignment->gap);
	spin_unlock(&gpart->part->lock);
	assignment->type = WEIR_GAINED;
	return 0;
}

/* Its last owner's transaction may yet move the offset. If so, the members will hear when. */
static bool has_commit_in_flight(struct weir_group_partition *gpart)
{
	bool in_flight;

	spin_lock(&gpart->part->lock);
	in_flight = gpart->commits_in_flight;
	gpart->awaited = in_flight;
	spin_unlock(&gpart->part->lock);
	return in_flight;
}

/* Tell of one partition to let go of, or with @gains one to take. */
static int next_move(struct weir_subscription *subscription, bool gains,
		     struct weir_assignment *assignment)
{
	struct weir_group_offsets *offsets = subscription->offsets;
	struct weir_group_partition *gpart;
	unsigned long index;

	if (READ_ONCE(offsets->topic->dead))
		return -EAGAIN;
	xa_for_each(&offsets->gparts, index, gpart) {
		bool mine = gpart->target == subscription;

		if (gains ? !mine || gpart->holder || has_commit_in_flight(gpart) :
			    mine || gpart->holder != subscription || gpart->revoked)
			continue;
		assignment->topic = subscription->topic;
		assignment->partition = index;
		if (gains)
			return gain(subscription, gpart, assignment);
		gpart->revoked = true;
		assignment->type = WEIR_REVOKED;
		assignment->cursor = gpart->owner->number;
		return 0;
	}
	return -EAGAIN;
}

static int next_loss(struct weir_handle *handle, struct weir_assignment *assignment)
{
	struct weir_cursor *cursor;
	struct weir_handle_topic *htopic;
	unsigned long index;

	xa_for_each(&handle->cursors, index, cursor)
		if (cursor->lost && !cursor->told)
			break;
	if (!cursor)
		return -EAGAIN;
	xa_for_each(&handle->topics, index, htopic)
		if (htopic->client.topic == cursor->part->topic)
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
	struct weir_handle_topic *htopic;
	int err = 0;

	if (membership->expelled) {
		set_active(handle, true);
		membership->stuck = false;
		watch(membership);
	}
	weir_for_each(htopic, &handle->topics) {
		struct weir_group_offsets *offsets = htopic->subscription.offsets;
		u32 partitions = weir_topic_partitions(offsets->topic);

		changed |= htopic->subscription.active && READ_ONCE(offsets->topic->dead);
		if (err || offsets->nr_assigned == partitions)
			continue;
		err = weir_offsets_grow(offsets, partitions);
		if (err)
			continue;
		offsets->nr_assigned = partitions;
		changed = true;
	}
	if (changed)
		rebalance(membership->group);
	return err;
}

int weir_group_next_assignment(struct weir_handle *handle, struct weir_assignment *assignment)
{
	struct weir_group *group = handle->membership.group;
	struct weir_handle_topic *htopic;
	int err, behind = 0;

	lockdep_assert_held(&handle->lock);
	mutex_lock(&group->lock);
	err = next_loss(handle, assignment);
	if (err == -EAGAIN)
		behind = catch_up(handle);
	/* Other members wait for the partitions that this one gives up, so report those first. */
	for (int gains = 0; gains < 2; gains++)
		weir_for_each(htopic, &handle->topics)
			if (err == -EAGAIN)
				err = next_move(&htopic->subscription, gains, assignment);
	mutex_unlock(&group->lock);
	return err == -EAGAIN && behind ? behind : err;
}

int weir_group_collect(struct weir_handle *handle)
{
	struct weir_cursor *cursor;
	int result = 0;

	lockdep_assert_held(&handle->lock);
	weir_for_each(cursor, &handle->cursors) {
		struct weir_partition *part = cursor->part;
		int err = 0;

		spin_lock(&part->lock);
		if (cursor->lost) {
			err = -ESTALE;
		} else if (!cursor->worker) {
			err = weir_gpart_collect(weir_gpart_of(cursor));
			/*
			 * A checkpoint will collect later commits, so only a follower or a blocked
			 * producer needs notifying.
			 */
			weir_checkpoint_soon(part->topic);
			cursor->notify_at = weir_gpart_of(cursor)->follows ? 0 : WEIR_FOREVER;
			WRITE_ONCE(cursor->position->ring_at, cursor->notify_at);
			if (part->space.blocked && part->ring.nr)
				weir_retention_groups_passed(part, weir_segment_end(
									   part->ring.segments[0]));
		}
		spin_unlock(&part->lock);
		result = result ?: err;
	}
	return result;
}

struct weir_group_partition *weir_group_coordinated(struct weir_handle *handle, u32 topic,
						    u32 partition)
{
	struct weir_partition *part = weir_handle_partition(handle, topic, partition);
	struct weir_handle_topic *htopic = xa_load(&handle->topics, topic);
	int err;

	lockdep_assert_held(&handle->lock);
	if (!weir_group_is_coordinator(&handle->membership))
		return ERR_PTR(-EINVAL);
	if (IS_ERR(part))
		return ERR_CAST(part);
	/* A later replay of the journal could apply transaction inputs over its offset. */
	if (part->unread)
		return ERR_PTR(-EIO);
	err = weir_offsets_grow(htopic->subscription.offsets, part->index + 1);
	return err ? ERR_PTR(err) : xa_load(&htopic->subscription.offsets->gparts, part->index);
}

int weir_group_set_offset(struct weir_handle *handle, const struct weir_set_offset *set)
{
	struct weir_group_partition *gpart;

	if (set->offset == WEIR_NO_OFFSET && set->tag)
		return -EINVAL;
	gpart = weir_group_coordinated(handle, set->topic, set->partition);
	if (IS_ERR(gpart))
		return PTR_ERR(gpart);
	if (set->offset == WEIR_NO_OFFSET && READ_ONCE(gpart->offsets->duties))
		return -EBUSY;
	return weir_gpart_set(gpart, set->offset, set->tag);
}
