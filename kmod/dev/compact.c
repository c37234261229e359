// SPDX-License-Identifier: GPL-2.0
/* WEIR_IOC_COMPACT: asking every partition's cleaner for a thorough round, and waiting for them. */

#include <linux/slab.h>

#include "dev/ioctl.h"
#include "dev/stream.h"

static int await_round(struct weir_partition *part, u64 ticket, u64 deadline)
{
	int err = weir_partition_await(part, weir_compaction_verdict, 0, ticket,
				       weir_deadline_timeout(deadline), TASK_INTERRUPTIBLE);

	return err == -ETIMEDOUT ? weir_deadline_missed(deadline) : err;
}

int weir_compact_now(struct weir_topic *topic, const struct weir_compact *args)
{
	u32 partitions = weir_topic_partitions(topic);
	int err = 0, left = 0;
	u64 *tickets;

	if (args->flags || args->reserved)
		return -EINVAL;
	if (!weir_topic_has(topic, WEIR_TOPIC_COMPACT))
		return -EOPNOTSUPP;
	tickets = kvcalloc(partitions, sizeof(*tickets), GFP_KERNEL_ACCOUNT);
	if (!tickets)
		return -ENOMEM;
	for (u32 i = 0; i < partitions; i++)
		tickets[i] = weir_compaction_ask(weir_topic_partition(topic, i));
	for (u32 i = 0; i < partitions && !err; i++) {
		err = await_round(weir_topic_partition(topic, i), tickets[i], args->deadline);
		/* What one partition had to leave is no reason not to wait for the others. */
		if (err == -EBUSY || err == -EBADMSG) {
			left = err;
			err = 0;
		}
	}
	kvfree(tickets);
	return err ?: left;
}
