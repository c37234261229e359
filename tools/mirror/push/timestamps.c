// SPDX-License-Identifier: GPL-2.0
/*
 * The timestamp that a record gets in Kafka, which refuses those that are too far from its own
 * clock. The headers always have the true times, so no record need be left out for that.
 */
#include <sys/param.h>

#include "../../common/system.h"
#include "push.h"

/* Kafka 4 allows an hour by default, and the two clocks may differ a little. */
#define USUAL_AHEAD_MS (55 * 60 * 1000LL)
/* How long a refusal is remembered. The topic's settings or this host's clock may be corrected. */
#define LIMITS_LAST_NS (600 * NS_PER_SECOND)
/* Kafka's own value for a record that has none. It is never refused. */
#define NO_TIMESTAMP (-1)

static struct time_limits *limits_of(const struct entry *entry)
{
	struct time_limits *limits = &entry->part->local->target->time_limits;

	if (steady_time() >= limits->until)
		*limits = (struct time_limits){ .ahead = USUAL_AHEAD_MS, .behind = INT64_MAX };
	return limits;
}

/* Kafka has no time before 1970, and librdkafka takes 0 for the present. */
static bool is_within(const struct time_limits *limits, int64_t time, int64_t now)
{
	return time > 0 && time - now <= limits->ahead && now - time <= limits->behind;
}

int64_t timestamp_choose(struct entry *entry)
{
	const struct time_limits *limits = limits_of(entry);
	const struct weir_record *record = &entry->record;
	int64_t now = wall_time() / NS_PER_MS, time = record->time / NS_PER_MS;

	if (entry->timestamp_source == TIMESTAMP_NONE || limits->clock_refused) {
		entry->timestamp_source = TIMESTAMP_NONE;
		return NO_TIMESTAMP;
	}
	if ((record->flags & WEIR_HAS_EVENT_TIME) &&
	    is_within(limits, record->event_time / NS_PER_MS, now))
		time = record->event_time / NS_PER_MS;
	if (entry->timestamp_source == TIMESTAMP_NOW || !is_within(limits, time, now)) {
		entry->timestamp_source = TIMESTAMP_NOW;
		return now;
	}
	entry->ahead = time - now;
	return time;
}

/* Each refusal costs a new producer, so the records that follow must not all meet the same one. */
bool timestamp_refused(struct entry *entry)
{
	struct time_limits *limits = limits_of(entry);
	const char *topic = entry->part->local->target->name;

	if (entry->timestamp_source == TIMESTAMP_NONE)
		return false;
	limits->until = steady_time() + LIMITS_LAST_NS;
	if (entry->timestamp_source == TIMESTAMP_NOW) {
		note("Kafka's '%s' refuses this host's present time, so records go with no timestamp; %s",
		     topic, "check both clocks");
		limits->clock_refused = true;
		entry->timestamp_source = TIMESTAMP_NONE;
		return true;
	}
	note("Kafka's '%s' refuses the timestamp of '%s' partition %u offset %" PRIu64
	     ", so such records get the present time",
	     topic, entry->part->local->info.name, entry->record.partition, entry->record.offset);
	if (entry->ahead > 0)
		limits->ahead = MIN(limits->ahead, entry->ahead / 2);
	else
		limits->behind = MIN(limits->behind, -entry->ahead / 2);
	entry->timestamp_source = TIMESTAMP_NOW;
	return true;
}
