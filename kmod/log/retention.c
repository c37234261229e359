// SPDX-License-Identifier: GPL-2.0
/* What the retention pins of readers, groups and followers allow a ring to let go of. */

#include "log/partition.h"

void weir_retention_unpin(struct weir_partition *part, struct weir_retention_pin *pin)
{
	lockdep_assert_held(&part->lock);
	list_del_init(&pin->link);
	if (part->space.blocked)
		weir_work_kick(&part->appender.work);
}

void weir_retention_reader_left(struct weir_partition *part, u64 next)
{
	lockdep_assert_held(&part->lock);
	part->retention.last_read = max(part->retention.last_read, next);
}

bool weir_retention_by_readers(const struct weir_partition *part)
{
	const struct weir_config *config = &part->topic->config;

	return READ_ONCE(config->when_full) != WEIR_FULL_OVERWRITE &&
	       (READ_ONCE(config->flags) & WEIR_TOPIC_HOLD_READERS);
}

bool weir_retention_has_consumer(const struct weir_partition *part, bool all,
				 const struct weir_retention_pin *other_than)
{
	const struct weir_retention_pin *pin;

	lockdep_assert_held(&part->lock);
	list_for_each_entry(pin, &part->retention.groups, link)
		if (pin != other_than && pin->consumes && !(all && pin->filtered))
			return true;
	return false;
}

bool weir_retention_awaited(const struct weir_partition *part)
{
	return READ_ONCE(part->topic->default_hold) &&
	       !weir_retention_has_consumer(part, false, NULL);
}

bool weir_retention_complete(const struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	return READ_ONCE(part->topic->default_hold) ?
		       weir_retention_has_consumer(part, true, NULL) :
		       !list_empty(&part->retention.groups);
}

bool weir_retention_groups_passed(struct weir_partition *part, u64 end)
{
	bool passed = !weir_retention_awaited(part);
	struct weir_retention_pin *pin;

	lockdep_assert_held(&part->lock);
	/* Ask every pin, so that each that is behind will run the appender. */
	list_for_each_entry(pin, &part->retention.groups, link)
		passed &= pin->ops->next(pin, end) >= end;
	return passed;
}

static bool readers_passed(struct weir_partition *part, u64 end)
{
	struct weir_retention_pin *pin;

	/* Like a pipe, an anonymous topic waits for a reader that has yet to come. */
	if (list_empty(&part->retention.readers))
		return !weir_topic_is_anonymous(part->topic) || part->retention.last_read >= end;
	list_for_each_entry(pin, &part->retention.readers, link)
		if (pin->ops->next(pin, end) < end)
			return false;
	return true;
}

bool weir_retention_passed(struct weir_partition *part, u64 end)
{
	lockdep_assert_held(&part->lock);
	if (end <= part->ring.trim.end)
		return true;
	return (!weir_retention_by_readers(part) || readers_passed(part, end)) &&
	       weir_retention_groups_passed(part, end);
}

bool weir_retention_saved(struct weir_partition *part, u64 end)
{
	struct weir_retention_pin *pin;

	lockdep_assert_held(&part->lock);
	if (end <= part->ring.trim.end)
		return true;
	list_for_each_entry(pin, &part->retention.groups, link)
		if (weir_topic_on_disk(part->topic) && !pin->ops->saved(pin, end))
			return false;
	return true;
}

static bool any_has_jobs(struct list_head *pins)
{
	struct weir_retention_pin *pin;

	list_for_each_entry(pin, pins, link)
		if (pin->ops->has_jobs(pin))
			return true;
	return false;
}

bool weir_retention_has_jobs(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	return any_has_jobs(&part->retention.groups) ||
	       (weir_retention_by_readers(part) && any_has_jobs(&part->retention.readers));
}

void weir_retention_delayed(struct weir_partition *part)
{
	struct weir_retention_pin *pin;

	lockdep_assert_held(&part->lock);
	list_for_each_entry(pin, &part->retention.groups, link)
		pin->ops->delayed(pin);
}

bool weir_retention_retire(struct weir_partition *part, u64 first)
{
	lockdep_assert_held(&part->lock);
	if (!READ_ONCE(part->topic->default_hold) || weir_retention_complete(part) ||
	    part->retention.unclaimed != WEIR_NO_OFFSET)
		return false;
	part->retention.unclaimed = first;
	return true;
}

void weir_retention_inherited(struct weir_partition *part)
{
	lockdep_assert_held(&part->lock);
	if (weir_retention_complete(part))
		part->retention.unclaimed = WEIR_NO_OFFSET;
}
