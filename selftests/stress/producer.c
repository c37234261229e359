// SPDX-License-Identifier: GPL-2.0
/* Moves of a producer: staging, writing directly, transactions and atomic appends. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weir/format.h>

#include "actor.h"

#define PARCELS_MAX 3

void move_new_producer(struct actor *actor)
{
	struct weir_producer_args args = {
		.acks = rarely(actor, 2) ? below(actor, 4) : WEIR_ACKS_APPENDED,
		.linger_us = below(actor, 1U << below(actor, 20)),
	};
	struct kit *kit = actor->kit;

	if (!adopt(kit, PRODUCER, call(actor, NODE, OP_PRODUCER, &args)))
		return;
	kit->named = false;
	kit->mapped[PRODUCER_CONTROL] = 0;
	kit->mapped[PRODUCER_STAGING] = 0;
}

static void make_ring(struct actor *actor)
{
	struct weir_stage args = { .size = getpagesize() * (1 + below(actor, 8)) };

	if (!call(actor, PRODUCER, OP_STAGE, &args))
		map_region(actor, PRODUCER_STAGING, 0, 2UL * args.size);
}

/* Returns the new head. */
static uint64_t stage_entries(struct actor *actor, const struct weir_control *control,
			      uint32_t size)
{
	char *ring = window(actor->kit, PRODUCER_STAGING);
	uint64_t head = control->head;

	for (int left = 1 + below(actor, 16); left; left--) {
		struct weir_staged entry = { .topic = rarely(actor, 8),
					     .partition = some_partition(actor) };
		char *at = ring + head % size;

		if (head - control->done + sizeof(entry) + RECORD_ROOM > size)
			break;
		entry.length = sizeof(entry) + some_record(actor, at + sizeof(entry));
		head += entry.length;
		if (rarely(actor, 128))
			garble(actor, &entry, offsetof(struct weir_staged, cookie));
		memcpy(at, &entry, sizeof(entry));
	}
	return head;
}

void move_stage(struct actor *actor)
{
	struct kit *kit = actor->kit;
	struct weir_control *control = window(kit, PRODUCER_CONTROL);
	struct weir_drain drain = { .flags = rarely(actor, 3), .deadline = some_deadline(actor) };
	uint32_t size;

	if (!kit->mapped[PRODUCER_CONTROL] &&
	    !map_region(actor, PRODUCER_CONTROL, 0, getpagesize()))
		return;
	if (!kit->mapped[PRODUCER_STAGING] || rarely(actor, 16))
		make_ring(actor);
	size = kit->mapped[PRODUCER_STAGING] / 2;
	if (size) {
		uint64_t head = stage_entries(actor, control, size);

		__atomic_store_n(&control->head, head, __ATOMIC_RELEASE);
		drain.position = rarely(actor, 2) ? head : 0;
	}
	if (!rarely(actor, 8))
		call(actor, PRODUCER, OP_DRAIN, &drain);
}

/* Returns the length. */
static uint32_t make_records(struct actor *actor, char *at, uint32_t count)
{
	uint32_t length = 0;

	while (count--)
		length += some_record(actor, at + length);
	return length;
}

static void write_batch(struct actor *actor, const struct weir_roll *roll, uint64_t word)
{
	struct weir_batch_header *header = (void *)actor->buffer;
	uint32_t position = WEIR_TAIL_LENGTH(word);

	*header = (struct weir_batch_header){
		.length = weir_to_le32(roll->length),
		.offset = weir_to_le64(roll->extent.base_offset + WEIR_TAIL_COUNT(word)),
		.time = random_next(&actor->random),
		.count = weir_to_le16(roll->count),
	};
	/* Garble the header before computing the CRC, which would otherwise catch every change. */
	if (rarely(actor, 8))
		garble(actor, header, sizeof(*header));
	header->crc = weir_to_le32(
		weir_batch_crc(header, roll->length, roll->extent.segment_id, position));
	memcpy((char *)window(actor->kit, PRODUCER_SEGMENT) + position, header, roll->length);
}

static void claim_and_publish(struct actor *actor, const struct weir_roll *roll)
{
	struct weir_publish publish = { roll->cursor, roll->length, roll->count, 0 };
	atomic_ullong *tail = window(actor->kit, PRODUCER_TAIL);
	uint64_t word = *tail;

	if (roll->length > BUFFER_SIZE || WEIR_TAIL_LENGTH(word) + roll->length > MAPPING_MAX)
		return;
	*tail = word | WEIR_TAIL(0, 0, roll->extent.holder);
	write_batch(actor, roll, word);
	/* Sometimes the claim is just kept, for the kernel to fence. */
	if (rarely(actor, 3))
		*tail = word + WEIR_TAIL(roll->length, roll->count, 0);
	else if (!rarely(actor, 8))
		call(actor, PRODUCER, OP_PUBLISH, &publish);
}

void move_direct(struct actor *actor)
{
	struct weir_roll roll = { .count = 1 + below(actor, 4), .deadline = some_deadline(actor) };
	const size_t header = sizeof(struct weir_batch_header);

	if ((!actor->kit->cursors[PRODUCER] || rarely(actor, 16)) &&
	    !attach_cursor(actor, PRODUCER))
		return;
	roll.cursor = some_cursor(actor, PRODUCER);
	roll.length = header + make_records(actor, actor->buffer + header, roll.count);
	if (!call(actor, PRODUCER, OP_ROLL, &roll) &&
	    map_region(actor, PRODUCER_TAIL, roll.cursor, getpagesize()) &&
	    map_region(actor, PRODUCER_SEGMENT, roll.cursor, roll.extent.size))
		claim_and_publish(actor, &roll);
}

void move_sync(struct actor *actor)
{
	struct weir_sync args = { .partition = some_partition(actor),
				  .first = below(actor, 100),
				  .deadline = some_deadline(actor) };

	call(actor, PRODUCER, OP_SYNC, &args);
}

static void number_transaction(struct actor *actor, struct weir_transact *transact)
{
	struct weir_name_args args = { .flags = rarely(actor, 16) ? WEIR_NAME_FORGET : 0 };

	/* The name depends only on the kit, so that the clients of one user compete for names. */
	sprintf(args.name, "name-%td", actor->kit - kits);
	if (call(actor, PRODUCER, OP_NAME, &args))
		return;
	actor->kit->named = true;
	transact->number = args.transactions + 1;
	transact->sequence = args.sequence + below(actor, 4);
}

/* With @open, it commits that open transaction too. */
static void transact(struct actor *actor, const struct weir_open_args *open)
{
	/*
	 * Each array ends with an entry that is refused, so that a garbled count stays within it.
	 */
	struct weir_parcel parcels[PARCELS_MAX + 1] = {};
	struct weir_claim claims[2] = { [1].fd = -1 };
	struct weir_transact args = {
		.nr_parcels = below(actor, PARCELS_MAX + 1),
		.nr_claims = rarely(actor, 2) && find_input(actor, claims),
		.parcels = some_address(actor, parcels),
		.claims = some_address(actor, claims),
	};
	char *at = actor->buffer;
	int result;

	for (uint32_t i = 0; i < args.nr_parcels; i++) {
		parcels[i] = (struct weir_parcel){
			.topic = i / 2,
			.partition = i % 2,
			.length = make_records(actor, at, 1 + below(actor, 8)),
			.records = some_address(actor, at),
		};
		at += parcels[i].length;
		if (rarely(actor, 24))
			garble(actor, &parcels[i], offsetof(struct weir_parcel, records));
	}
	if (rarely(actor, 16))
		garble(actor, claims, sizeof(*claims));
	if (actor->kit->named || rarely(actor, 6))
		number_transaction(actor, &args);
	if (open) {
		args.producer_id = open->producer_id;
		args.epoch = open->epoch;
	}
	/* These lie past what call() garbles. */
	if (rarely(actor, 24))
		garble(actor, &args.producer_id,
		       sizeof(args) - offsetof(struct weir_transact, producer_id));
	args.deadline = some_deadline(actor);
	result = call(actor, PRODUCER, OP_TRANSACT, &args);
	if (args.nr_claims)
		tally(OP_CLAIM_INPUT, result);
	if (open)
		tally(OP_OPEN_COMMIT, result);
}

void move_transact(struct actor *actor)
{
	transact(actor, NULL);
}

/* With @open, the records are that transaction's. */
static void append(struct actor *actor, const struct weir_open_args *open)
{
	struct weir_append_args args = {
		.flags = rarely(actor, 2) ? WEIR_APPEND_WAIT : 0,
		.acks = rarely(actor, 2) ? below(actor, 4) : WEIR_ACKS_APPENDED,
		.partition = some_partition(actor),
		.records = some_address(actor, actor->buffer),
		.count = 1 + below(actor, rarely(actor, 8) ? BUFFER_SIZE / RECORD_ROOM : 2),
		.deadline = some_deadline(actor),
	};
	/* The buffer ends in a hole, so a garbled count can do no harm. */
	struct weir_append_results results = { .results = some_address(actor, actor->buffer),
					       .count = 1 + below(actor, 4),
					       .deadline = some_deadline(actor) };
	int result;

	args.length = make_records(actor, actor->buffer, args.count);
	/* So few numbers that appends often follow, repeat and fence one another. */
	if (!rarely(actor, 4)) {
		args.producer_id = 1 + below(actor, 1U << below(actor, 10));
		args.epoch = rarely(actor, 8) ? below(actor, 4) : 0;
		args.sequence = (below(actor, 4) - rarely(actor, 8)) & WEIR_SEQUENCE_MAX;
		args.flags |= rarely(actor, 4) ? WEIR_APPEND_ANY_START : 0;
	}
	if (open) {
		args.flags |= WEIR_APPEND_IN_TRANSACTION | WEIR_APPEND_ANY_START;
		args.producer_id = open->producer_id;
		args.epoch = open->epoch;
	}
	result = call(actor, PRODUCER, OP_APPEND, &args);
	if (open)
		tally(OP_OPEN_APPEND, result);
	if (rarely(actor, 2))
		call(actor, PRODUCER, OP_APPEND_RESULTS, &results);
}

void move_append(struct actor *actor)
{
	append(actor, NULL);
}

/* Actors often pick the same id, and so append to, commit and abort each other's. */
void move_open_transaction(struct actor *actor)
{
	struct weir_open_args open = {
		.action = WEIR_OPEN_BEGIN,
		.epoch = rarely(actor, 8),
		.producer_id = 1 + below(actor, rarely(actor, 2) ? 2 : 4096),
		.timeout_ms = 1 + below(actor, 1U << below(actor, 14)),
		.label = "hostile",
	};

	call(actor, PRODUCER, OP_OPEN_TRANSACTION, &open);
	for (int left = below(actor, 4); left; left--)
		append(actor, &open);
	if (rarely(actor, 2)) {
		transact(actor, &open);
		return;
	}
	/* After a query it is left to time out. */
	open.action = rarely(actor, 3) ? WEIR_OPEN_QUERY : WEIR_OPEN_ABORT;
	call(actor, PRODUCER, OP_OPEN_TRANSACTION, &open);
}
