// SPDX-License-Identifier: MIT
/* Lent records. Headers and senders are parsed only for those who ask, and checked again. */
#include <weir/sender.h>

#include "consumer.h"

/* What the caller has come to decides what a close commits, and what a crash costs. */
static __attribute__((noinline)) const struct weir_record *reach(struct weir_consumer *consumer,
								 unsigned int index)
{
	struct weir_slot *slot = &consumer->loan.slots[index];

	slot->reached = consumer->cursors.poll;
	if (consumer->role == WEIR_WORKER)
		weir_worker_reach(consumer, index);
	return &slot->record;
}

const struct weir_record *weir_consumer_record(struct weir_consumer *consumer, unsigned int index)
{
	if (unlikely(weir_consumer_enter(consumer) || index >= consumer->loan.count))
		return NULL;
	if (consumer->role != WEIR_ALONE)
		return reach(consumer, index);
	return &consumer->loan.slots[index].record;
}

int weir_record_header(const struct weir_record *record, size_t *place, struct weir_header *header)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;
	struct weir_header_view view;
	struct weir_span rest;

	if (!record || !place || !header)
		return -EINVAL;
	if (*place >= slot->headers_length)
		return 0;
	rest = (struct weir_span){ slot->headers + *place, slot->headers_length - *place };
	if (!weir_header_next(&rest, &view))
		return -EBADMSG;
	*place = slot->headers_length - rest.left;
	*header = (struct weir_header){
		.name = (const char *)view.name,
		.name_length = view.name_length,
		.value = view.value,
		.value_length = view.value_length,
	};
	return 1;
}

void weir_slot_sender(const struct weir_slot *slot, bool direct, struct weir_sender *sender)
{
	weir_batch_sender(slot->batch, slot->batch_length, direct, sender);
}

const struct weir_sender *weir_record_sender(const struct weir_record *record)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;

	if (!record)
		return NULL;
	weir_slot_sender(slot, weir_slot_is_direct(slot), &slot->consumer->sender);
	return &slot->consumer->sender;
}
