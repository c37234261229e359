// SPDX-License-Identifier: GPL-2.0
/* Warning that half of a partition's budget is waiting to be pushed, before it fills up. */
#include "../../common/system.h"
#include "push.h"

#define CHECK_INTERVAL_NS NS_PER_SECOND
#define WARN_PERCENT 50
#define CALM_PERCENT 25

struct backlog_check {
	struct push *push;
	uint32_t topic;
	uint64_t partition_budget;
	const char *consequence;
};

static int take_budget(const struct weir_topic_status *status, void *context)
{
	struct backlog_check *check = context;

	check->partition_budget = status->settings->budget / status->settings->partitions;
	check->consequence = "producers may be held up";
	if (status->settings->when_full == WEIR_FULL_OVERWRITE)
		check->consequence = "records will be lost";
	return 0;
}

static int check_partition(const struct weir_partition_status *status, void *context)
{
	const struct backlog_check *check = context;
	struct local_partition *part = partition_find(check->push, check->topic, status->index);
	double percent = 0;
	uint64_t next;

	if (!part || weir_consumer_position(check->push->sources.consumer, part->topic,
					    part->partition, &next))
		return 0;
	if (next < status->start)
		next = status->start;
	if (next < status->end)
		percent = 100.0 * status->bytes / check->partition_budget * (status->end - next) /
			  (status->end - status->start);
	if (percent >= WARN_PERCENT && !part->warned)
		note("'%s' partition %u: %.0f%% of the ring is waiting for Kafka; when it is full, %s",
		     part->local->info.name, part->partition, percent, check->consequence);
	part->warned = percent >= (part->warned ? CALM_PERCENT : WARN_PERCENT);
	return 0;
}

void warn_of_backlog(struct push *push)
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
	for (uint32_t i = 0; i < ARRAY_SIZE(push->locals); i++) {
		const struct local_topic *local = push->locals[i];
		struct backlog_check check = { .push = push, .topic = i };

		if (local && local->held &&
		    !weir_admin_topics(admin, local->info.name, take_budget, &check))
			weir_admin_partitions(admin, local->info.name, check_partition, &check);
	}
}
