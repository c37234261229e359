// SPDX-License-Identifier: GPL-2.0
#include "members.h"

#include <string.h>

#include "records.h"

struct search {
	const char *topic;
	const char *group;
	uint32_t partition;
	struct weir_group_status found;
};

static int keep_place(const struct weir_group_status *status, void *context)
{
	struct search *search = context;

	if (status->uid || status->partition != search->partition ||
	    strcmp(status->topic, search->topic) || strcmp(status->name, search->group))
		return 0;
	search->found = *status;
	search->found.name = search->group;
	search->found.topic = search->topic;
	return 0;
}

struct weir_group_status group_place(const struct topic *topic, const char *group,
				     uint32_t partition)
{
	struct search search = { topic->name, group, partition, { .offset = WEIR_NO_OFFSET } };

	MUST(weir_admin_groups(admin(), keep_place, &search));
	return search.found;
}

void add_numbers(const struct topic *topic, uint32_t partition, uint64_t count)
{
	struct weir_producer *producer = PRODUCER(topic);

	send_numbers(producer, partition, topic_end(topic, partition), count, 64);
	CHECK_EQ(0, weir_producer_close(producer));
}

struct weir_record next_record(struct weir_consumer *consumer)
{
	CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	return *weir_consumer_record(consumer, 0);
}

void expect_gap(struct weir_consumer *consumer, int error, uint64_t first, uint64_t count)
{
	CHECK_EQ(error, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(first, weir_consumer_loss(consumer)->first);
	CHECK_EQ(count, weir_consumer_loss(consumer)->count);
}
