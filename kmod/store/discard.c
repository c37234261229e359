// SPDX-License-Identifier: GPL-2.0
/*
 * Counting the records that a change of settings would cost. It predicts what log/space.c will do.
 */

#include <linux/sizes.h>

#include "group/holds.h"
#include "store/lifecycle.h"

/* A record that a shorter retention removes within this time counts as removed by the change. */
#define SOON_MS (60 * MSEC_PER_SEC)

struct cost {
	u64 at_once;
	u64 soon; /* including those that go at once */
	u64 unheld; /* that somebody has not finished, and would no longer hold */
	u64 all;
	bool has_delayed; /* some record may be a delayed job */
};

static bool waits_when_full(const struct weir_config *config)
{
	return config->when_full != WEIR_FULL_OVERWRITE;
}

static bool readers_hold(const struct weir_config *config)
{
	return waits_when_full(config) && (config->flags & WEIR_TOPIC_HOLD_READERS);
}

/* Would it keep every record under @config, for a group that has yet to come? */
static bool awaits_group(const struct weir_partition *part, const struct weir_config *config)
{
	const struct weir_group_partition *gpart;

	list_for_each_entry(gpart, &part->retention.groups, pin.link)
		if (gpart->pin.consumes && weir_holds_under(gpart->offsets, config))
			return false;
	return weir_default_hold(config);
}

/* The oldest offset that anybody would hold under @config, or U64_MAX. */
static u64 held_from(struct weir_partition *part, const struct weir_config *config)
{
	const struct weir_cursor *reader = readers_hold(config) ? weir_cursors_slowest(part) : NULL;
	u64 offset = reader ? weir_cursor_next(reader) : U64_MAX;
	struct weir_group_partition *gpart;

	if (awaits_group(part, config))
		return weir_partition_start(part);
	list_for_each_entry(gpart, &part->retention.groups, pin.link)
		if (weir_holds_under(gpart->offsets, config))
			offset = min(offset, weir_gpart_next(gpart));
	return offset;
}

/* The oldest offset of anybody whose hold @config ends, or the partition's end. */
static u64 unheld_from(struct weir_partition *part, const struct weir_config *config)
{
	const struct weir_config *old = &part->topic->config;
	const struct weir_cursor *reader = readers_hold(config) ? NULL : weir_cursors_slowest(part);
	bool ends_all = waits_when_full(old) && !waits_when_full(config);
	u64 offset = reader ? weir_cursor_next(reader) : part->tail.end;
	struct weir_group_partition *gpart;

	if (!waits_when_full(old) && !(old->flags & config->flags & WEIR_TOPIC_FREE_FINISHED))
		return part->tail.end;
	if ((config->flags & WEIR_TOPIC_KEEP) || awaits_group(part, config))
		return part->tail.end;
	if (awaits_group(part, old) &&
	    (ends_all || held_from(part, config) > weir_partition_start(part)))
		return weir_partition_start(part);
	list_for_each_entry(gpart, &part->retention.groups, pin.link)
		if (weir_holds_under(gpart->offsets, old) &&
		    (ends_all || !weir_holds_under(gpart->offsets, config)))
			offset = min(offset, weir_gpart_next(gpart));
	return clamp(offset, weir_partition_start(part), part->tail.end);
}

/* What counts against the budget at once, or by the time that the next segment is made. */
static u64 bytes_needed(struct weir_partition *part, const struct weir_config *config, bool soon)
{
	u32 size = weir_config_segment_size(config), old_size = part->topic->segment_size;
	const struct weir_segment *last = weir_ring_newest(&part->ring);
	u64 bytes = part->ring.bytes;

	if (part->ring.spare && (soon || part->ring.spare->max_size > size))
		bytes -= part->ring.spare->charge;
	if (!soon && (!part->ring.spare || part->ring.spare->max_size > size) && !last->sealed &&
	    weir_space_wants_spare(last, weir_config_budget(config), size))
		bytes += size;
	if (soon && !last->sealed)
		bytes -= last->charge - min_t(u32, last->charge, round_up(last->length, SZ_4K));
	return soon && size > old_size ? bytes + size - old_size : bytes;
}

static u64 kept_by_size(struct weir_partition *part, const struct weir_config *config, bool soon)
{
	u64 limit = waits_when_full(config) ? held_from(part, config) : U64_MAX;
	u64 bytes = bytes_needed(part, config, soon);
	u32 i;

	if (config->flags & (WEIR_TOPIC_COMPACT | WEIR_TOPIC_KEEP))
		return 0;
	for (i = 0; i < part->ring.nr && bytes > weir_config_budget(config); i++) {
		const struct weir_segment *segment = part->ring.segments[i];

		if ((!segment->sealed && !soon) || weir_segment_end(segment) > limit)
			break;
		bytes -= min_t(u64, bytes, segment->charge);
	}
	return i < part->ring.nr ? part->ring.segments[i]->base : part->tail.end;
}

static u64 kept_by_age(struct weir_partition *part, const struct weir_config *config, ktime_t when)
{
	for (u32 i = 0; i < part->ring.nr; i++)
		if (!config->retain_ms ||
		    ktime_before(when, ktime_add_ms(part->ring.segments[i]->last_grew,
						    config->retain_ms)))
			return part->ring.segments[i]->base;
	return part->tail.end;
}

static u64 kept_unfinished(struct weir_partition *part, const struct weir_config *config, bool soon)
{
	u64 finished = config->flags & WEIR_TOPIC_FREE_FINISHED ? held_from(part, config) : U64_MAX;

	/*
	 * Finished records are freed only if a group holds the ring. They go when their whole
	 * segment does, so they count as removed soon, and never at once.
	 */
	return soon && finished != U64_MAX ? min(finished, part->tail.end) : 0;
}

/* The oldest offset that would be left under @config, at once or soon. */
static u64 first_kept(struct weir_partition *part, const struct weir_config *config, ktime_t now,
		      bool soon)
{
	return max3(kept_by_size(part, config, soon), kept_unfinished(part, config, soon),
		    kept_by_age(part, config, ktime_add_ms(now, soon ? SOON_MS : 0)));
}

/* 0 if the present settings are about to remove as many anyway. */
static u64 count_removed(struct weir_partition *part, const struct weir_config *config, bool soon)
{
	ktime_t now = ktime_get_boottime();
	u64 first = first_kept(part, config, now, soon);

	if (first <= first_kept(part, &part->topic->config, now, soon))
		return 0;
	return weir_ring_records(part, weir_partition_start(part), first);
}

static void add_cost(struct cost *cost, struct weir_partition *part,
		     const struct weir_config *config)
{
	struct weir_group_partition *gpart;
	u64 at_once;

	spin_lock(&part->lock);
	weir_tail_observe(part);
	list_for_each_entry(gpart, &part->retention.groups, pin.link)
		weir_gpart_collect(gpart);
	if (part->ring.nr) {
		at_once = count_removed(part, config, false);
		cost->all += weir_ring_records(part, weir_partition_start(part), part->tail.end);
		cost->has_delayed |= part->appender.delays.end > weir_partition_start(part);
		cost->at_once += at_once;
		cost->soon += max(at_once, count_removed(part, config, true));
		cost->unheld += weir_ring_records(part, unheld_from(part, config), part->tail.end);
	}
	spin_unlock(&part->lock);
}

/* For a topic that has records. */
static int check_compaction(const struct weir_config *old, const struct weir_config *config,
			    struct weir_reason *why)
{
	bool was = old->flags & WEIR_TOPIC_COMPACT, is = config->flags & WEIR_TOPIC_COMPACT;

	if (is && !was)
		return weir_refuse(
			why, -ENOTEMPTY,
			"compaction would discard all but the latest record of each key");
	if (was && !is)
		return weir_refuse(why, -ENOTEMPTY,
				   "without compaction, its keys would go with their segments");
	if (is && config->partitions > old->partitions)
		return weir_refuse(
			why, -ENOTEMPTY,
			"keys would move to partitions where they cannot replace or delete their old values");
	return 0;
}

/*
 * A compacted partition gives up no key to fit. Far over its budget it would refuse even the
 * tombstones that could bring it down.
 */
static int check_keys_fit(struct weir_topic *topic, const struct weir_config *config,
			  struct weir_reason *why)
{
	u64 budget = weir_config_budget(config);

	if (!(config->flags & WEIR_TOPIC_COMPACT) || budget >= weir_config_budget(&topic->config))
		return 0;
	for (u32 i = 0; i < topic->config.partitions; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);
		u64 used = weir_locked(&part->lock, weir_compaction_used(part));

		if (used > budget)
			return weir_refuse(
				why, -ERANGE,
				"partition %u holds %llu bytes and would get %llu; first delete keys, and compact it",
				i, used, budget);
	}
	return 0;
}

int weir_discard_check(struct weir_topic *topic, const struct weir_config *config, bool allowed,
		       struct weir_reason *why)
{
	int err = check_keys_fit(topic, config, why);
	struct cost cost = {};

	if (err || allowed)
		return err;
	for (u32 i = 0; i < topic->config.partitions; i++) {
		add_cost(&cost, weir_topic_partition(topic, i), config);
		cond_resched();
	}
	if (cost.all && check_compaction(&topic->config, config, why))
		return -ENOTEMPTY;
	if (cost.all && (topic->config.flags & WEIR_TOPIC_KEEP) &&
	    !(config->flags & (WEIR_TOPIC_KEEP | WEIR_TOPIC_COMPACT)))
		return weir_refuse(why, -ENOTEMPTY,
				   "without keep, its records could be removed to make room");
	if (cost.at_once && cost.soon > cost.at_once)
		return weir_refuse(why, -ENOTEMPTY,
				   "that would discard %llu of its records, and soon %llu more",
				   cost.at_once, cost.soon - cost.at_once);
	if (cost.soon)
		return weir_refuse(why, -ENOTEMPTY, "that would %sdiscard %llu of its records",
				   cost.at_once ? "" : "soon ", cost.soon);
	/* Each was checked against the age limit that the topic had then. */
	if (cost.has_delayed && config->retain_ms &&
	    config->retain_ms < (topic->config.retain_ms ?: U64_MAX))
		return weir_refuse(why, -ENOTEMPTY,
				   "that could discard its delayed jobs before they are due");
	if (cost.unheld)
		return weir_refuse(
			why, -ENOTEMPTY,
			"that would end the hold on %llu of its records, which are unfinished",
			cost.unheld);
	return 0;
}
