// SPDX-License-Identifier: MIT
/*
 * A lent record's headers and sender. They are parsed only on request, and checked again then,
 * because a direct producer may have changed them since the poll.
 */
#include <weir/delay.h>
#include <weir/sender.h>

#include "cursor.h"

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

int weir_record_due(const struct weir_record *record, int64_t *due)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;
	struct weir_delay delay;

	if (!record || !due)
		return -EINVAL;
	if (weir_delay_find((struct weir_span){ slot->headers, slot->headers_length }, &delay) <= 0)
		return 0;
	if (__builtin_add_overflow(delay.is_time ? 0 : record->time, delay.ms * NSEC_PER_MSEC, due))
		*due = INT64_MAX;
	return 1;
}

uint32_t weir_slot_topic_flags(const struct weir_slot *slot)
{
	/* A record from weir_get() has no handle, and its topic is not direct. */
	const struct weir_handle *handle = slot->cursors->handle;

	return handle ? handle->topics[slot->record.topic].info.flags : 0;
}

void weir_slot_sender(const struct weir_slot *slot, struct weir_sender *sender)
{
	weir_batch_sender(slot->batch, slot->batch_length,
			  weir_slot_topic_flags(slot) & WEIR_TOPIC_DIRECT, sender);
}

const struct weir_sender *weir_record_sender(const struct weir_record *record)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;

	if (!record)
		return NULL;
	weir_slot_sender(slot, &slot->cursors->sender);
	return &slot->cursors->sender;
}
