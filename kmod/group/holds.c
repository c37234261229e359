// SPDX-License-Identifier: GPL-2.0
/*
 * Which groups hold a topic's ring: those that it declares, or else those that hold by default.
 *
 * Only the owner's groups and root's hold by default. Any reader can make a group, and
 * must not be able to stop the producers with it.
 */

#include "base/user.h"
#include "group/holds.h"

enum weir_default_hold weir_default_hold(const struct weir_config *config)
{
	unsigned int duties = 0;

	for (u32 i = 0; config->holds && i < config->holds->nr; i++)
		duties |= config->holds->groups[i].duty;
	if (config->when_full == WEIR_FULL_OVERWRITE || (duties & WEIR_DUTY_HOLD))
		return WEIR_HOLD_FOR_NONE;
	/* These have every key, or every record, for a group that comes later, with no hold. */
	if (config->flags & (WEIR_TOPIC_COMPACT | WEIR_TOPIC_KEEP))
		return WEIR_HOLD_FOR_NONE;
	/*
	 * A topic that frees finished jobs is held only by queues, since a follower or a reader may
	 * have a copy of a job without having done it.
	 */
	if (config->flags & WEIR_TOPIC_FREE_FINISHED)
		return WEIR_HOLD_FOR_QUEUES;
	if (duties || (config->flags & WEIR_TOPIC_HOLD_READERS))
		return WEIR_HOLD_FOR_NONE;
	return WEIR_HOLD_FOR_GROUPS;
}

static bool is_holding_kind(enum weir_default_hold hold, enum weir_sharing sharing)
{
	switch (hold) {
	case WEIR_HOLD_FOR_QUEUES:
		return sharing == WEIR_SHARE_QUEUE;
	case WEIR_HOLD_FOR_GROUPS:
		return sharing != WEIR_SHARE_DEFAULT;
	default:
		return false;
	}
}

static u32 uid_of(const struct weir_group_offsets *offsets)
{
	return from_kuid(&init_user_ns, weir_user_uid(offsets->user));
}

static bool is_trusted(const struct weir_group_offsets *offsets, const struct weir_config *config)
{
	return !uid_of(offsets) || uid_of(offsets) == READ_ONCE(config->uid);
}

bool weir_holds_under(const struct weir_group_offsets *offsets, const struct weir_config *config)
{
	return weir_holds_duties(config->holds, uid_of(offsets), offsets->name) ||
	       (is_holding_kind(weir_default_hold(config), READ_ONCE(offsets->sharing)) &&
		is_trusted(offsets, config));
}

static bool holds_by_default(const struct weir_group_offsets *offsets)
{
	const struct weir_topic *topic = offsets->topic;

	return is_holding_kind(READ_ONCE(topic->default_hold), READ_ONCE(offsets->sharing)) &&
	       is_trusted(offsets, &topic->config);
}

bool weir_holds_exclude(const struct weir_group_offsets *offsets, enum weir_sharing sharing)
{
	const struct weir_topic *topic = offsets->topic;

	lockdep_assert_held(&offsets->topic->offsets_lock);
	return is_holding_kind(READ_ONCE(topic->default_hold), sharing) &&
	       !is_trusted(offsets, &topic->config) && !offsets->duties;
}

int weir_holds_lock_rewrites(struct weir_group_offsets *offsets, enum weir_sharing sharing)
{
	struct weir_topic *topic = offsets->topic;

	if (!READ_ONCE(offsets->duties) &&
	    !(is_holding_kind(READ_ONCE(topic->default_hold), sharing) &&
	      is_trusted(offsets, &topic->config)))
		return 0;
	return down_write_killable(&topic->rewrite_lock) ?: 1;
}

/*
 * Set a new group's first offset. A group that inherits the partition's unclaimed records starts at
 * them. Any other starts at the oldest record if @now, or else where its member chooses. A
 * coordinator's consumers cannot be told of a loss, so its group does not inherit.
 */
static void begin_gpart(struct weir_group_partition *gpart, bool now)
{
	struct weir_partition *part = gpart->part;
	bool inherits;

	spin_lock(&part->lock);
	inherits = gpart->pin.consumes && !gpart->offsets->coordinated &&
		   part->retention.unclaimed != WEIR_NO_OFFSET;
	if (gpart->committed == WEIR_NO_OFFSET && !part->dead) {
		if (inherits)
			weir_gpart_commit(gpart, min(part->retention.unclaimed,
						     weir_partition_start(part)));
		else if (now)
			weir_gpart_commit(gpart, weir_partition_start(part));
		/*
		 * A holding group loses nothing by earlier rewrites, which removed jobs that were
		 * done. But a group with a filter also finishes jobs that it never ran. If only such
		 * groups held the ring by default, the gaps are reported to this one.
		 */
		if (!list_empty(&gpart->pin.link) &&
		    (!gpart->offsets->holds_by_default ||
		     weir_retention_has_consumer(part, true, &gpart->pin)))
			gpart->pin.reset_end = part->tail.end;
	}
	if (inherits)
		weir_retention_inherited(part);
	spin_unlock(&part->lock);
}

void weir_holds_begin(struct weir_group_offsets *offsets)
{
	bool by_default = holds_by_default(offsets);
	struct weir_group_partition *gpart;

	lockdep_assert_held(&offsets->topic->offsets_lock);
	if (by_default != offsets->holds_by_default) {
		offsets->holds_by_default = by_default;
		weir_offsets_apply_duties(offsets);
	}
	if (!offsets->sharing && !offsets->duties)
		return;
	offsets->partitions = offsets->partitions ?: offsets->nr_gparts;
	weir_for_each(gpart, &offsets->gparts)
		begin_gpart(gpart, offsets->duties || offsets->sharing == WEIR_SHARE_QUEUE);
}

int weir_holds_declare(struct weir_topic *topic, const struct weir_config *config)
{
	for (u32 i = 0; config->holds && i < config->holds->nr; i++) {
		const struct weir_hold *hold = &config->holds->groups[i];
		struct weir_group_offsets *offsets = weir_offsets_open(
			topic, make_kuid(&init_user_ns, hold->uid), hold->name, config->partitions);

		if (IS_ERR(offsets))
			return PTR_ERR(offsets);
		mutex_lock(&topic->offsets_lock);
		WRITE_ONCE(offsets->duties, offsets->duties | hold->duty);
		weir_offsets_apply_duties(offsets);
		mutex_unlock(&topic->offsets_lock);
		weir_offsets_put(offsets);
	}
	return 0;
}

/* A group that was only ever declared goes with its declaration. */
static void forget_declared(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	offsets->partitions = 0;
	weir_for_each(gpart, &offsets->gparts)
		weir_queue_reset(gpart, WEIR_NO_OFFSET);
}

static void review(struct weir_group_offsets *offsets)
{
	struct weir_topic *topic = offsets->topic;
	unsigned int duties = weir_holds_duties(&topic->holds, uid_of(offsets), offsets->name);
	unsigned int old_duties = offsets->duties;

	/* If this fails, the new partitions keep all their records until it has a member. */
	if (holds_by_default(offsets))
		weir_offsets_grow(offsets, weir_topic_partitions(topic));
	mutex_lock(&topic->offsets_lock);
	WRITE_ONCE(offsets->duties, duties);
	weir_holds_begin(offsets);
	weir_offsets_apply_duties(offsets);
	if (old_duties && !duties && !offsets->sharing)
		forget_declared(offsets);
	mutex_unlock(&topic->offsets_lock);
}

void weir_holds_review(struct weir_topic *topic)
{
	struct weir_group_offsets *offsets;
	unsigned long serial = 0;

	WRITE_ONCE(topic->default_hold, weir_default_hold(&topic->config));
	while ((offsets = weir_offsets_get_next(topic, serial))) {
		review(offsets);
		serial = offsets->serial + 1;
		weir_offsets_put(offsets);
	}
}

struct weir_group_partition *weir_holds_slowest(struct weir_partition *part)
{
	struct weir_group_partition *gpart, *slowest = NULL;

	lockdep_assert_held(&part->lock);
	list_for_each_entry(gpart, &part->retention.groups, pin.link) {
		weir_gpart_collect(gpart);
		if (!slowest || weir_gpart_next(gpart) < weir_gpart_next(slowest))
			slowest = gpart;
	}
	return slowest;
}
