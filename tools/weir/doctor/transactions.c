// SPDX-License-Identifier: GPL-2.0
/* Open transactions that hold a partition's readers. */
#include "../../common/system.h"
#include "../../common/text.h"
#include "../admin/snapshot.h"
#include "doctor.h"

/* Healthy clients commit many times a second, and should raise no warning. */
#define LONG_OPEN_MS 5000

void examine_transactions(struct doctor *doctor, const struct topic_snapshot *topic)
{
	for (size_t i = 0; i < topic->partition_count; i++) {
		const struct weir_partition_status *status = &topic->partitions[i];

		if (!status->transaction)
			continue;
		diagnose(doctor,
			 status->transaction_age_ms < LONG_OPEN_MS ? LEVEL_OK : LEVEL_WARNING,
			 "transactions",
			 format_text("'%s' partition %u: readers wait at offset %" PRIu64
				     " for %s's transaction '%s', open for %s",
				     topic->topic.name, status->index, status->stable,
				     user_name(status->transaction_uid), status->transaction,
				     seconds_words(status->transaction_age_ms).text),
			 format_text("it is aborted in %s, or once a producer starts with that id; "
				     "a lower --open-transactions ends it sooner",
				     seconds_words(status->transaction_left_ms).text));
	}
}
