// SPDX-License-Identifier: MIT
/* Lent records. Headers and senders are parsed only for those who ask, and checked again. */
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
	const struct weir_batch_header *header = (const void *)slot->batch;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	/* Nobody, should a direct producer have spoilt the batch since it was lent. */
	*sender = (struct weir_sender){ .uid = UINT32_MAX, .gid = UINT32_MAX };
	if (!weir_batch_parse(slot->batch, slot->batch_length, &batch) ||
	    !weir_batch_open(slot->batch, &batch, &parts))
		return;

	sender->pid = weir_le32(weir_once(header->pid));
	sender->uid = weir_le32(weir_once(header->uid));
	sender->gid = weir_le32(weir_once(header->gid));
	sender->attested = (batch.flags & WEIR_BATCH_ATTESTED) && !direct;
	sender->relayed = (batch.flags & WEIR_BATCH_RELAYED) && !direct;
	if (parts.origin) {
		sender->comm = parts.origin->comm;
		sender->comm_length = strnlen(parts.origin->comm, sizeof(parts.origin->comm));
		sender->cgroup = parts.cgroup;
		sender->cgroup_length = parts.cgroup_length;
		sender->boot_id = parts.origin->boot_id;
	}
}

const struct weir_sender *weir_record_sender(const struct weir_record *record)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;

	if (!record)
		return NULL;
	weir_slot_sender(slot, weir_slot_is_direct(slot), &slot->consumer->sender);
	return &slot->consumer->sender;
}
