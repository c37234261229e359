// SPDX-License-Identifier: GPL-2.0
/* Moving or forgetting the offsets of a group that has no member. */

#include <linux/slab.h>

#include "group/checkpoint.h"
#include "group/holds.h"
#include "read/locate.h"

static void reset_gpart(struct weir_group_partition *gpart, u64 offset)
{
	struct weir_partition *part = gpart->part;
	bool forget = offset == WEIR_NO_OFFSET;
	u64 start, unread;

	spin_lock(&part->lock);
	start = weir_partition_start(part);
	unread = weir_gpart_overrun(gpart);
	if (gpart->follows && !forget)
		weir_replication_skip(part, weir_gpart_next(gpart), offset);
	/* A queue counts its losses job by job. */
	if (gpart->offsets->sharing != WEIR_SHARE_QUEUE)
		weir_gpart_lose(gpart, start - unread, start, unread);
	if (forget) {
		gpart->lost = 0;
		gpart->trimmed = 0;
	}
	gpart->saved = forget ? 0 : min(gpart->saved, offset);
	gpart->tag = 0;
	gpart->rewound = 0;
	gpart->lost_end = 0;
	gpart->pin.reset_end = list_empty(&gpart->pin.link) ? 0 : part->tail.end;
	spin_unlock(&part->lock);
	weir_queue_reset(gpart, offset);
}

/* A group begins with its first reset, if it has had no member. */
static void reset_offsets(struct weir_group_offsets *offsets, bool forget)
{
	if (!forget) {
		offsets->partitions = offsets->partitions ?: offsets->nr_gparts;
		return;
	}
	offsets->partitions = 0;
	WRITE_ONCE(offsets->coordinated, false);
	offsets->has_filter = false;
	offsets->filter[0] = '\0';
	offsets->holds_by_default = false;
	WRITE_ONCE(offsets->sharing, WEIR_SHARE_DEFAULT);
	weir_offsets_apply_duties(offsets);
}

static bool is_in_use(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	weir_for_each(gpart, &offsets->gparts)
		if (READ_ONCE(gpart->commits_in_flight))
			return true;
	return !list_empty(&offsets->subscriptions);
}

/*
 * A queue counts lost jobs only when it looks at them, so look now, before the reset forgets them.
 */
static void count_expired(struct weir_group_partition *gpart)
{
	mutex_lock(&gpart->queue.lock);
	if (READ_ONCE(gpart->offsets->sharing) == WEIR_SHARE_QUEUE)
		weir_queue_expire(gpart);
	mutex_unlock(&gpart->queue.lock);
}

void weir_queues_expire(struct weir_topic *topic, u32 first, u32 count)
{
	struct weir_group_offsets *offsets;
	unsigned long serial = 0;

	while ((offsets = weir_offsets_get_next(topic, serial))) {
		for (u32 i = first; i < first + count; i++) {
			struct weir_group_partition *gpart = xa_load(&offsets->gparts, i);

			if (gpart)
				count_expired(gpart);
		}
		serial = offsets->serial + 1;
		weir_offsets_put(offsets);
		cond_resched();
	}
}

/* With no @targets, forget them. */
static int reset_gparts(struct weir_group_offsets *offsets, u32 first, u32 count,
			const u64 *targets)
{
	int err = 0, locked = weir_holds_lock_rewrites(offsets, READ_ONCE(offsets->sharing));

	if (locked < 0)
		return locked;
	for (u32 i = 0; i < count; i++)
		count_expired(xa_load(&offsets->gparts, first + i));
	mutex_lock(&offsets->topic->offsets_lock);
	if (is_in_use(offsets) || (!targets && offsets->duties))
		err = -EBUSY;
	else if (!targets && weir_offsets_is_blank(offsets))
		err = -ENOENT;
	if (!err)
		reset_offsets(offsets, !targets);
	for (u32 i = 0; i < count && !err; i++)
		reset_gpart(xa_load(&offsets->gparts, first + i),
			    targets ? targets[i] : WEIR_NO_OFFSET);
	mutex_unlock(&offsets->topic->offsets_lock);
	if (locked)
		up_write(&offsets->topic->rewrite_lock);
	if (err)
		return err;
	weir_offsets_changed(offsets);
	return weir_offsets_sync(offsets, MAX_SCHEDULE_TIMEOUT);
}

static u64 *resolve_offsets(struct weir_topic *topic, const struct weir_reset *reset, u32 first,
			    u32 count)
{
	u64 *targets = kvmalloc_array(count, sizeof(*targets), GFP_KERNEL_ACCOUNT);
	int err = targets ? 0 : -ENOMEM;

	for (u32 i = 0; i < count && !err; i++) {
		struct weir_seek seek = { .whence = reset->whence, .value = reset->value };

		err = weir_seek_check(&seek);
		if (!err)
			err = weir_seek_resolve(weir_topic_partition(topic, first + i), &seek);
		/* Records that were gone before the reset are no loss of the group's. */
		targets[i] = max(seek.offset, seek.start);
	}
	if (!err)
		return targets;
	kvfree(targets);
	return ERR_PTR(err);
}

int weir_reset(struct weir_topic *topic, const struct weir_reset *reset)
{
	bool forget = reset->flags & WEIR_RESET_DELETE;
	bool all = reset->partition == WEIR_ALL_PARTITIONS;
	u32 partitions = weir_topic_partitions(topic);
	u32 first = all ? 0 : reset->partition, count = all ? partitions : 1;
	struct weir_group_offsets *offsets;
	u64 *targets = NULL;
	kuid_t uid;
	int err;

	if ((reset->flags & ~WEIR_RESET_DELETE) ||
	    !weir_name_valid(reset->group, sizeof(reset->group)))
		return -EINVAL;
	if (forget && (!all || reset->whence || reset->value))
		return -EINVAL;
	err = weir_offsets_user(reset->uid, &uid);
	if (err)
		return err;
	if (first >= partitions)
		return -ENXIO;
	if (!forget)
		targets = resolve_offsets(topic, reset, first, count);
	if (IS_ERR(targets))
		return PTR_ERR(targets);
	offsets = weir_offsets_open(topic, uid, reset->group, partitions);
	err = IS_ERR(offsets) ? PTR_ERR(offsets) : reset_gparts(offsets, first, count, targets);
	if (!IS_ERR(offsets))
		weir_offsets_put(offsets);
	kvfree(targets);
	return err;
}
