// SPDX-License-Identifier: GPL-2.0
/* What a store holds after a crash, as a consumer sees it. */
#include <stdio.h>

#include "common/check.h"
#include "common/records.h"
#include "crash.h"
#include "history.h"

/* An upper bound on the budget that a record uses, even alone in a batch in a short segment. */
#define BUDGET_PER_RECORD (2 * KIB)

static void survey_partition(const struct topic *topic, uint32_t number, uint32_t index,
			     uint64_t budget)
{
	struct weir_partition_status status = partition_status(topic, index);
	struct weir_consumer *consumer =
		OPEN_CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END,
			      .partition = index, .whence = WEIR_SEEK_OFFSET, .from = status.start);
	struct run run = { .word = "found" };
	int count;

	CHECK_EQ(0, status.bad_end);
	history_say("partition %u %u %llu %llu %u %llu", number, index,
		    (unsigned long long)status.start, (unsigned long long)status.end, status.epoch,
		    (unsigned long long)(budget / BUDGET_PER_RECORD));
	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) > 0)
		for (int i = 0; i < count; i++)
			run_add(&run, number, weir_consumer_record(consumer, i));
	run_end(&run);
	if (count != -ENODATA)
		FAIL("%s partition %u: %s", topic->name, index, weir_strerror(count));
	weir_consumer_close(consumer);
}

static void survey_topic(uint32_t number, uint32_t version)
{
	struct weir_settings settings = history_settings(number, version);
	struct topic topic = {};

	snprintf(topic.name, sizeof(topic.name), "%s", history_topic_name(number));
	history_say("topic %u %u", number, version);
	for (uint32_t i = 0; i < settings.partitions; i++)
		survey_partition(&topic, number, i, settings.budget / settings.partitions);
}

void crash_recover(const char *path)
{
	const struct weir_store_status *store;
	struct weir_admin *session = admin();

	history_say("recovering");
	if (weir_admin_attach(session, path))
		FAIL("cannot attach %s: %s", path, weir_admin_error(session));
	history_say("recovered");
	MUST(weir_admin_store(session, &store));
	CHECK_EQ(0, store->broken_topics);
}

void crash_survey(const char *path)
{
	crash_recover(path);
	history_each_topic(survey_topic);
	history_say("surveyed");
}
