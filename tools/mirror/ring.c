// SPDX-License-Identifier: GPL-2.0
/* A warning while there is still time: half of a ring is waiting to be read. */
#include "push.h"

#define CHECK_INTERVAL_NS NS_PER_SECOND
#define WARN_PERCENT 50
#define CALM_PERCENT 25

struct survey {
	struct push *push;
	uint32_t topic;
	uint64_t partition_budget;
	const char *consequence;
};

static int take_budget(const struct weir_topic_status *status, void *context)
{
	struct survey *survey = context;

	survey->partition_budget = status->settings->budget / status->settings->partitions;
	survey->consequence = "producers may be held up";
	if (status->settings->when_full == WEIR_FULL_OVERWRITE)
		survey->consequence = "records will be lost";
	return 0;
}

static int check_partition(const struct weir_partition_status *status, void *context)
{
	const struct survey *survey = context;
	struct lane *lane = lane_find(survey->push, survey->topic, status->index);
	double percent = 0;
	uint64_t next;

	if (!lane || weir_consumer_position(survey->push->sources.consumer, lane->topic,
					    lane->partition, &next))
		return 0;
	if (next < status->start)
		next = status->start;
	if (next < status->end)
		percent = 100.0 * status->bytes / survey->partition_budget * (status->end - next) /
			  (status->end - status->start);
	if (percent >= WARN_PERCENT && !lane->warned)
		note("'%s' partition %u: %.0f%% of the ring is waiting for Kafka; when it is full, %s",
		     lane->feed->info.name, lane->partition, percent, survey->consequence);
	lane->warned = percent >= (lane->warned ? CALM_PERCENT : WARN_PERCENT);
	return 0;
}

void warn_of_overtaking(struct push *push)
{
	static struct weir_admin *admin;
	static int64_t due;

	if (steady_time() < due)
		return;
	due = steady_time() + CHECK_INTERVAL_NS;
	if (!admin && weir_admin_open(&admin)) {
		note("there will be no warning of a full ring outside the host's network namespace");
		due = INT64_MAX;
		return;
	}
	for (uint32_t i = 0; i < ARRAY_SIZE(push->feeds); i++) {
		const struct feed *feed = push->feeds[i];
		struct survey survey = { .push = push, .topic = i };

		if (feed && feed->held &&
		    !weir_admin_topics(admin, feed->info.name, take_budget, &survey))
			weir_admin_partitions(admin, feed->info.name, check_partition, &survey);
	}
}
