// SPDX-License-Identifier: GPL-2.0
/* Users and partitions that are close to their limits on producer ids. */
#include "../../common/report.h"
#include "../admin/snapshot.h"
#include "doctor.h"

#define LIMIT_FILE "/sys/module/weir/parameters/user_producer_ids"
#define FEWER_IDS "have programs keep one id, since each is remembered for a day after its last use"

static bool is_near(uint64_t used, uint64_t limit)
{
	return used && used >= limit - limit / 5;
}

static void examine_user(struct doctor *doctor, const struct weir_store_status *store)
{
	char *text = tree_read(doctor, LIMIT_FILE);
	uint64_t limit = strtoull(text, NULL, 10);

	if (*text && is_near(store->most_producer_ids, limit))
		diagnose(doctor, LEVEL_WARNING, "producer-ids",
			 format_text("uid %u has %" PRIu64
				     " producer ids, and its limit is %" PRIu64,
				     store->most_producer_ids_uid, store->most_producer_ids, limit),
			 format_text(FEWER_IDS "; or raise " LIMIT_FILE));
	free(text);
}

static void examine_partitions(struct doctor *doctor, const struct topic_snapshot *topic)
{
	for (size_t i = 0; i < topic->partition_count; i++) {
		const struct weir_partition_status *status = &topic->partitions[i];

		if (is_near(status->producer_ids, WEIR_PRODUCER_IDS_CROWDED))
			diagnose(doctor, LEVEL_WARNING, "producer-ids",
				 format_text("'%s' partition %u has %u producer ids, %s %u",
					     topic->topic.name, status->index, status->producer_ids,
					     "and begins to refuse new ones at",
					     WEIR_PRODUCER_IDS_CROWDED),
				 format_text(FEWER_IDS));
	}
}

void examine_producer_ids(struct doctor *doctor, const struct snapshot *snapshot)
{
	examine_user(doctor, &snapshot->store);
	for (size_t i = 0; i < snapshot->count; i++)
		examine_partitions(doctor, &snapshot->topics[i]);
}
