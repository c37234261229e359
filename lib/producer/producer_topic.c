// SPDX-License-Identifier: MIT
/* What a producer keeps for each of its topics, and the path that a send to it takes. */
#include <stdlib.h>

#include "core/sys.h"
#include "producer.h"

/* A drain makes a batch for each partition, which costs much the same for one record as for ten. */
#define DEFAULT_BATCH_BYTES_A_PARTITION 512

static void choose_path(struct weir_producer *producer, uint32_t index)
{
	struct weir_producer_topic *topic = &producer->topics[index];
	bool fast = !producer->handle.topics[index].error && !producer->options.on_receipt &&
		    (!topic->direct || producer->options.acks <= WEIR_ACKS_APPENDED) &&
		    !producer->hooks.divert && !producer->hooks.rewrite &&
		    !(producer->handle.topics[index].info.flags & WEIR_TOPIC_COMPACT);

	topic->fast_limit = fast ? topic->max_record + 1 : 0;
}

void weir_producer_choose_paths(struct weir_producer *producer)
{
	for (uint32_t i = 0; i < producer->handle.topic_count; i++)
		choose_path(producer, i);
}

static int update_topic(struct weir_producer *producer, uint32_t index)
{
	const struct weir_topic_info *info = &producer->handle.topics[index].info;
	struct weir_producer_topic *topic = &producer->topics[index];
	uint32_t partitions = info->partitions;

	if (topic->direct && partitions > topic->partitions) {
		struct weir_direct_partition *parts = reallocarray(topic->parts, partitions,
								   sizeof(*parts));

		if (!parts)
			return -ENOMEM;
		memset(parts + topic->partitions, 0,
		       (partitions - topic->partitions) * sizeof(*parts));
		topic->parts = parts;
		topic->part_count = partitions;
	}
	if (!producer->options.batch_bytes)
		weir_staging_raise_batch(&producer->staging,
					 partitions * DEFAULT_BATCH_BYTES_A_PARTITION);
	topic->partitions = partitions;
	topic->max_record = info->max_record;
	topic->drops = (info->flags & WEIR_TOPIC_DROP) && producer->options.acks == WEIR_ACKS_NONE;
	choose_path(producer, index);
	return 0;
}

int weir_producer_refresh(struct weir_producer *producer)
{
	uint32_t before = producer->handle.changes;
	int error = weir_handle_refresh(&producer->handle);

	for (uint32_t i = 0; !error && i < producer->handle.topic_count; i++)
		error = update_topic(producer, i);
	if (error)
		producer->handle.changes = before;
	return error;
}

/* Stage the topic's messages from now on. A later direct message could overtake a staged one. */
void weir_producer_stop_direct(struct weir_producer *producer, uint32_t index)
{
	struct weir_producer_topic *topic = &producer->topics[index];

	for (uint32_t i = 0; i < topic->part_count; i++)
		weir_direct_detach(&producer->direct, &topic->parts[i]);
	topic->direct = false;
	choose_path(producer, index);
}

int weir_producer_alloc_topic(struct weir_producer *producer)
{
	return weir_array_extend(&producer->topics, producer->handle.topic_count,
				 sizeof(*producer->topics));
}

void weir_producer_start_topic(struct weir_producer *producer, int node)
{
	uint32_t index = producer->handle.topic_count - 1;
	const struct weir_topic_info *info = &producer->handle.topics[index].info;
	struct weir_producer_topic *topic = &producer->topics[index];
	struct weir_receipts *receipts = &producer->receipts;

	/* Short-lived producers must not all start at the same partition. */
	topic->turn = ((weir_now(CLOCK_MONOTONIC) * 0x9e3779b97f4a7c15ULL) >> 32) %
		      info->partitions;
	topic->checksummed = !(info->flags & WEIR_TOPIC_NO_CHECKSUM);
	topic->direct = (info->flags & WEIR_TOPIC_DIRECT) &&
			!(producer->options.flags & WEIR_PRODUCER_STAGED) &&
			weir_sys_is_read_write(node);
	if (topic->direct && topic->checksummed && !producer->direct.origin_length)
		producer->direct.origin_length = weir_origin_read(&producer->direct.origin);
	if (topic->direct && producer->options.on_receipt && !receipts->held) {
		receipts->held = calloc(WEIR_RECEIPTS_HELD, sizeof(*receipts->held));
		topic->direct = receipts->held;
	}
	/* The join cannot be undone, so if memory is short, fall back to staging. */
	if (update_topic(producer, index)) {
		topic->direct = false;
		update_topic(producer, index);
	}
}
