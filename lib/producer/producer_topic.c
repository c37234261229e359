// SPDX-License-Identifier: MIT
/* A producer's view of each of its topics, and the path that a send to it takes. */
#include <stdlib.h>

#include "producer.h"
#include "sys.h"

static void choose_path(struct weir_producer *producer, uint32_t index)
{
	struct weir_outlet *outlet = &producer->outlets[index];

	outlet->bare = !producer->handle.topics[index].error && !producer->options.on_receipt &&
		       (!outlet->direct || producer->options.acks <= WEIR_ACKS_APPENDED) &&
		       !producer->transacting && !producer->hooks.steer;
}

void weir_producer_choose_paths(struct weir_producer *producer)
{
	producer->transacting = producer->named || producer->transaction.open;
	for (uint32_t i = 0; i < producer->handle.topic_count; i++)
		choose_path(producer, i);
}

static int update_outlet(struct weir_producer *producer, uint32_t index)
{
	const struct weir_topic *topic = &producer->handle.topics[index];
	struct weir_outlet *outlet = &producer->outlets[index];
	uint32_t partitions = topic->info.partitions;

	if (outlet->direct && partitions > outlet->partitions) {
		struct weir_lane *lanes = reallocarray(outlet->lanes, partitions, sizeof(*lanes));

		if (!lanes)
			return -ENOMEM;
		memset(lanes + outlet->partitions, 0,
		       (partitions - outlet->partitions) * sizeof(*lanes));
		outlet->lanes = lanes;
		outlet->lane_count = partitions;
	}
	outlet->partitions = partitions;
	outlet->max_record = topic->info.max_record;
	outlet->drops = (topic->info.flags & WEIR_TOPIC_DROP) &&
			producer->options.acks == WEIR_ACKS_NONE;
	choose_path(producer, index);
	return 0;
}

int weir_producer_refresh(struct weir_producer *producer)
{
	uint32_t before = producer->handle.changes;
	int error = weir_handle_refresh(&producer->handle);

	for (uint32_t i = 0; !error && i < producer->handle.topic_count; i++)
		error = update_outlet(producer, i);
	if (error)
		producer->handle.changes = before;
	return error;
}

/* For good: a later direct message could overtake a staged one. */
void weir_producer_stop_direct(struct weir_producer *producer, uint32_t topic)
{
	struct weir_outlet *outlet = &producer->outlets[topic];

	for (uint32_t i = 0; i < outlet->lane_count; i++)
		weir_lane_detach(&producer->direct, &outlet->lanes[i]);
	outlet->direct = false;
	choose_path(producer, topic);
}

int weir_producer_make_outlet(struct weir_producer *producer)
{
	uint32_t count = producer->handle.topic_count;
	struct weir_outlet *outlets = reallocarray(producer->outlets, count + 1, sizeof(*outlets));

	if (!outlets)
		return -ENOMEM;
	outlets[count] = (struct weir_outlet){ 0 };
	producer->outlets = outlets;
	return 0;
}

void weir_producer_start_outlet(struct weir_producer *producer, int node)
{
	uint32_t index = producer->handle.topic_count - 1;
	const struct weir_topic_info *info = &producer->handle.topics[index].info;
	struct weir_outlet *outlet = &producer->outlets[index];
	struct weir_receipts *receipts = &producer->receipts;

	/* Short-lived producers must not all start at the same partition. */
	outlet->turn = ((weir_now(CLOCK_MONOTONIC) * 0x9e3779b97f4a7c15ULL) >> 32) %
		       info->partitions;
	outlet->checksummed = !(info->flags & WEIR_TOPIC_NO_CHECKSUM);
	outlet->direct = (info->flags & WEIR_TOPIC_DIRECT) &&
			 !(producer->options.flags & WEIR_PRODUCER_STAGED) &&
			 weir_sys_is_read_write(node);
	if (outlet->direct && outlet->checksummed && !producer->direct.origin_length)
		producer->direct.origin_length = weir_origin_read(&producer->direct.origin);
	if (outlet->direct && producer->options.on_receipt && !receipts->held) {
		receipts->held = calloc(WEIR_RECEIPTS_HELD, sizeof(*receipts->held));
		outlet->direct = receipts->held;
	}
	/* The topic has joined and cannot leave, so if memory is short, it stages. */
	if (update_outlet(producer, index)) {
		outlet->direct = false;
		update_outlet(producer, index);
	}
}
