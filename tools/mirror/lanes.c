// SPDX-License-Identifier: GPL-2.0
/* Records from when they are read until they are committed. */
#include "headers.h"
#include "push.h"

/* In memory: the entry, two copies of its headers, and librdkafka's own message. */
#define ENTRY_OVERHEAD 2048
/* In a batch: the lengths of its fields. */
#define WIRE_OVERHEAD 48

static struct target *target_named(struct push *push, const char *name)
{
	struct target *target;

	for (target = push->targets; target; target = target->next)
		if (!strcmp(target->name, name))
			return target;
	target = must(calloc(1, sizeof(*target)));
	target->name = must(strdup(name));
	target->next = push->targets;
	push->targets = target;
	return target;
}

struct lane *lane_open(struct push *push, uint32_t topic, uint32_t partition)
{
	struct lane *lane = must(calloc(1, sizeof(*lane)));
	struct feed *feed = push->feeds[topic];

	if (!feed) {
		feed = must(calloc(1, sizeof(*feed)));
		feed->info = *weir_consumer_topic(push->sources.consumer, topic);
		feed->target = target_named(push, options.to ?: feed->info.name);
		push->feeds[topic] = feed;
	}
	*lane = (struct lane){
		.next = push->lanes,
		.feed = feed,
		.topic = topic,
		.partition = partition,
	};
	push->lanes = lane;
	return lane;
}

struct lane *lane_find(struct push *push, uint32_t topic, uint32_t partition)
{
	struct lane *lane = push->lanes;

	while (lane && (lane->topic != topic || lane->partition != partition))
		lane = lane->next;
	return lane;
}

static void drop_first(struct push *push, struct lane *lane)
{
	struct entry *entry = lane->first;

	lane->first = entry->next;
	if (lane->unsent == entry)
		lane->unsent = entry->next;
	push->held -= entry->size + ENTRY_OVERHEAD;
	lane->feed->held -= entry->size + ENTRY_OVERHEAD;
	if (entry->headers)
		rd_kafka_headers_destroy(entry->headers);
	free(entry);
}

void lane_close(struct push *push, struct lane *lane)
{
	struct lane **link = &push->lanes;

	while (lane->first)
		drop_first(push, lane);
	while (*link != lane)
		link = &(*link)->next;
	*link = lane->next;
	free(lane);
}

static struct entry *copy_record(const struct weir_record *record, const struct feed *feed)
{
	size_t length = record->key_length + record->value_length;
	struct entry *entry = must(malloc(sizeof(*entry) + length));

	*entry = (struct entry){ .record = *record };
	if (was_pulled_into(record, &feed->info)) {
		entry->state = ENTRY_SKIPPED;
	} else {
		entry->headers = headers_for_kafka(record, &feed->info);
		entry->size = headers_size(entry->headers);
	}
	entry->size += length + WIRE_OVERHEAD;
	if (record->key)
		entry->record.key = memcpy(entry->bytes, record->key, record->key_length);
	if (record->value)
		entry->record.value = memcpy(entry->bytes + record->key_length, record->value,
					     record->value_length);
	return entry;
}

void lane_add(struct push *push, struct lane *lane, const struct weir_record *record)
{
	struct entry *entry = copy_record(record, lane->feed);

	entry->lane = lane;
	entry->round = push->round;
	if (lane->first)
		lane->last->next = entry;
	else
		lane->first = entry;
	lane->last = entry;
	if (!lane->unsent)
		lane->unsent = entry;
	if (!push->held)
		push->last_progress = steady_time();
	push->held += entry->size + ENTRY_OVERHEAD;
	lane->feed->held += entry->size + ENTRY_OVERHEAD;
	push->skipped += entry->state == ENTRY_SKIPPED;
}

static void lane_commit(struct push *push, struct lane *lane)
{
	struct weir_record last;
	bool any = false;

	while (lane->first && lane->first != lane->unsent &&
	       lane->first->state >= ENTRY_DELIVERED) {
		last = lane->first->record;
		any = true;
		push->pushed += lane->first->state == ENTRY_DELIVERED;
		drop_first(push, lane);
	}
	if (!any)
		return;
	push->last_progress = steady_time();
	/* This fails only for a partition that is no longer ours, which the next poll tells. */
	weir_consumer_commit_record(push->sources.consumer, &last);
}

void lanes_commit(struct push *push)
{
	for (struct lane *lane = push->lanes; lane; lane = lane->next)
		lane_commit(push, lane);
}

void lanes_rewind(struct push *push)
{
	for (struct lane *lane = push->lanes; lane; lane = lane->next) {
		for (struct entry *entry = lane->first; entry; entry = entry->next)
			if (entry->state == ENTRY_SENT ||
			    (entry->state == ENTRY_DELIVERED && options.exactly_once))
				entry->state = ENTRY_WAITING;
		lane->unsent = lane->first;
		/* A commit that seemed to fail may have happened. */
		lane->has_position = false;
	}
}
