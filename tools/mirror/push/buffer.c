// SPDX-License-Identifier: GPL-2.0
/* The buffer: each local partition's records, from when they are read until they are committed. */
#include "../../common/system.h"
#include "../headers.h"
#include "push.h"

/*
 * What a buffered record costs in memory beyond its bytes: the entry, two copies of its headers,
 * and librdkafka's own message.
 */
#define ENTRY_OVERHEAD 2048
/* What a record costs in one of Kafka's batches beyond its bytes: the lengths of its fields. */
#define WIRE_OVERHEAD 48

static struct target_topic *target_named(struct push *push, const char *name)
{
	struct target_topic *target;

	for (target = push->targets; target; target = target->next)
		if (!strcmp(target->name, name))
			return target;
	target = must(calloc(1, sizeof(*target)));
	target->name = must(strdup(name));
	target->next = push->targets;
	push->targets = target;
	return target;
}

struct local_partition *partition_open(struct push *push, uint32_t topic, uint32_t partition)
{
	struct local_partition *part = must(calloc(1, sizeof(*part)));
	struct local_topic *local = push->locals[topic];

	if (!local) {
		local = must(calloc(1, sizeof(*local)));
		local->info = *weir_consumer_topic(push->sources.consumer, topic);
		local->target = target_named(push, options.to ?: local->info.name);
		push->locals[topic] = local;
	}
	*part = (struct local_partition){
		.next = push->parts,
		.local = local,
		.topic = topic,
		.partition = partition,
	};
	push->parts = part;
	return part;
}

struct local_partition *partition_find(struct push *push, uint32_t topic, uint32_t partition)
{
	struct local_partition *part = push->parts;

	while (part && (part->topic != topic || part->partition != partition))
		part = part->next;
	return part;
}

static void drop_first(struct push *push, struct local_partition *part)
{
	struct entry *entry = part->first;

	part->first = entry->next;
	if (part->unsent == entry)
		part->unsent = entry->next;
	push->held -= entry->size + ENTRY_OVERHEAD;
	part->local->held -= entry->size + ENTRY_OVERHEAD;
	if (entry->headers)
		rd_kafka_headers_destroy(entry->headers);
	free(entry);
}

void partition_close(struct push *push, struct local_partition *part)
{
	struct local_partition **link = &push->parts;

	while (part->first)
		drop_first(push, part);
	while (*link != part)
		link = &(*link)->next;
	*link = part->next;
	free(part);
}

static struct entry *copy_record(const struct weir_record *record, const struct local_topic *local)
{
	size_t length = record->key_length + record->value_length;
	struct entry *entry = must(malloc(sizeof(*entry) + length));

	*entry = (struct entry){ .record = *record };
	if (was_pulled_into(record, &local->info)) {
		entry->state = ENTRY_SKIPPED;
	} else {
		entry->headers = headers_for_kafka(record, &local->info);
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

void buffer_add(struct push *push, struct local_partition *part, const struct weir_record *record)
{
	struct entry *entry = copy_record(record, part->local);

	entry->part = part;
	entry->round = push->round;
	if (part->first)
		part->last->next = entry;
	else
		part->first = entry;
	part->last = entry;
	if (!part->unsent)
		part->unsent = entry;
	if (!push->held)
		push->last_progress = steady_time();
	push->held += entry->size + ENTRY_OVERHEAD;
	part->local->held += entry->size + ENTRY_OVERHEAD;
	push->skipped += entry->state == ENTRY_SKIPPED;
}

static void partition_commit(struct push *push, struct local_partition *part)
{
	struct weir_record last;
	bool any = false;

	while (part->first && part->first != part->unsent &&
	       part->first->state >= ENTRY_DELIVERED) {
		last = part->first->record;
		any = true;
		push->pushed += part->first->state == ENTRY_DELIVERED;
		drop_first(push, part);
	}
	if (!any)
		return;
	push->last_progress = steady_time();
	/* This fails only for a partition that is no longer ours, which the next poll tells. */
	weir_consumer_commit_record(push->sources.consumer, &last);
}

void buffer_commit(struct push *push)
{
	for (struct local_partition *part = push->parts; part; part = part->next)
		partition_commit(push, part);
}

void buffer_rewind(struct push *push)
{
	for (struct local_partition *part = push->parts; part; part = part->next) {
		for (struct entry *entry = part->first; entry; entry = entry->next)
			if (entry->state == ENTRY_SENT ||
			    (entry->state == ENTRY_DELIVERED && options.exactly_once))
				entry->state = ENTRY_WAITING;
		part->unsent = part->first;
		/* A commit that seemed to fail may have happened. */
		part->has_position = false;
	}
}
