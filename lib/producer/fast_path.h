/* SPDX-License-Identifier: MIT */
/*
 * The whole of a send, for a bare value and when nothing is in the way. Each of these returns
 * false with the log as it was, and the caller then takes the long way in send.c.
 */
#ifndef WEIR_SHORTCUT_H
#define WEIR_SHORTCUT_H

#include "producer.h"

/* Of a direct batch with one such record. */
static __always_inline uint32_t weir_lone_length(const struct weir_producer *producer,
						 uint32_t length, bool checksummed)
{
	return weir_direct_prefix(&producer->direct, checksummed) +
	       sizeof(struct weir_record_header) + weir_pad(length);
}

static __always_inline bool weir_shortcut_direct(struct weir_producer *producer, const void *value,
						 uint32_t length, bool checksummed)
{
	struct weir_outlet *outlet = producer->outlets;
	struct weir_lane *lane = &outlet->lanes[outlet->turn];
	uint32_t total = weir_lone_length(producer, length, checksummed);
	/* Early, to keep the claim short. That fails if another appends first, so times rise. */
	uint64_t time = weir_direct_time(checksummed);
	uint64_t claim;
	uint8_t *record;

	if (unlikely(!weir_lane_try_claim(lane, total, 1, &claim)))
		return false;
	record = weir_lane_batch(lane, claim) + weir_direct_prefix(&producer->direct, checksummed);
	weir_lane_stamp(&producer->direct, lane, claim, total, 1, time, checksummed);
	weir_encode_header(record, length, 0);
	weir_encode_value(record + sizeof(struct weir_record_header), value, length);
	if (checksummed)
		weir_lane_checksum(lane, claim, total);
	if (unlikely(weir_lane_publish(&producer->direct, lane, claim, total, 1)))
		return false;
	weir_outlet_pass_turn(outlet);
	return true;
}

static __always_inline bool weir_shortcut_staged(struct weir_producer *producer, const void *value,
						 uint32_t length)
{
	struct weir_staging *staging = &producer->staging;
	const struct weir_draft draft = {
		.value = value,
		.value_length = length,
		.partition = producer->outlets->turn,
	};

	if (unlikely(!weir_staging_fits(staging, weir_staged_length(&draft))))
		return false;
	weir_encode_header(weir_staging_record(staging), length, 0);
	weir_encode_value(weir_staging_record(staging) + weir_draft_value_at(&draft), value,
			  length);
	weir_staging_add(staging, &draft);
	weir_outlet_pass_turn(producer->outlets);
	weir_staging_publish(staging);
	return true;
}

static __always_inline bool weir_shortcut_reserve(struct weir_producer *producer, uint32_t length,
						  void **value)
{
	struct weir_reservation *reservation = &producer->reservation;
	const struct weir_outlet *outlet = producer->outlets;
	struct weir_lane *lane = &outlet->lanes[outlet->turn];
	uint32_t total = weir_lone_length(producer, length, outlet->checksummed);

	if (unlikely(!weir_lane_try_claim(lane, total, 1, &reservation->claim)))
		return false;
	reservation->draft = (struct weir_draft){
		.value_length = length,
		.partition = outlet->turn,
		.takes_turn = true,
	};
	reservation->record = weir_lane_batch(lane, reservation->claim) +
			      weir_direct_prefix(&producer->direct, outlet->checksummed);
	reservation->state = WEIR_RESERVED_CLAIMED;
	*value = reservation->record + sizeof(struct weir_record_header);
	return true;
}

#endif /* WEIR_SHORTCUT_H */
