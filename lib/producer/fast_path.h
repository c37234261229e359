/* SPDX-License-Identifier: MIT */
/*
 * The fast paths: a whole send of a value with no key or header, to the first topic, when there is
 * room. If one returns false, the log is unchanged, and the caller takes the general path in
 * send.c.
 */
#ifndef WEIR_FAST_PATH_H
#define WEIR_FAST_PATH_H

#include "producer.h"

static __always_inline bool weir_has_fast_path(const struct weir_producer *producer, size_t length)
{
	return producer && producer->handle.owner->owned && !producer->in_callback &&
	       !weir_handle_changed(&producer->handle) && !producer->reservation.state &&
	       length < producer->topics->fast_limit;
}

static __always_inline struct weir_direct_partition *weir_fast_partition(
	const struct weir_producer *producer)
{
	return &producer->topics->parts[producer->topics->turn];
}

static __always_inline bool weir_fast_send_direct(struct weir_producer *producer, const void *value,
						  uint32_t length, bool checksummed)
{
	uint32_t size = sizeof(struct weir_record_header) + weir_pad(length);
	struct weir_direct_partition *part = weir_fast_partition(producer);
	struct weir_direct *direct = &producer->direct;
	bool is_short = weir_direct_may_be_short(direct, part, size, checksummed);
	struct weir_moment moment = { 0 };
	uint8_t *record;
	uint64_t claim;
	uint32_t extra;
	int error;

	/*
	 * Read the clock before the claim, to keep the claim short. Times still rise, since the
	 * claim fails if another producer appends first.
	 */
	if (checksummed || !is_short)
		moment = weir_direct_read_clock(direct);
	is_short = is_short && (!checksummed || weir_direct_delay_fits(part, moment.time));
	extra = is_short ? weir_short_trailer_length(checksummed) :
			   weir_direct_prefix(direct, checksummed);
	if (unlikely(!weir_direct_try_claim(part, size + extra, 1, &claim)))
		return false;
	record = weir_direct_batch(part, claim) + (is_short ? 0 : extra);
	weir_encode_value(record + sizeof(struct weir_record_header), value, length);
	if (is_short) {
		error = weir_direct_publish_short(direct, part, claim, length, 0, moment.time,
						  checksummed);
	} else {
		weir_encode_header(record, length, 0);
		error = weir_direct_publish_full(direct, part, claim, size, 1, moment, checksummed);
	}
	if (unlikely(error))
		return false;
	weir_pass_turn(producer->topics);
	if (!checksummed && producer->topics->partitions == 1 &&
	    producer->topics->max_record >= WEIR_SMALL_MAX)
		producer->handle.owner->stream = part;
	return true;
}

static __always_inline bool weir_fast_reserve(struct weir_producer *producer, uint32_t length,
					      void **value)
{
	struct weir_reservation *reservation = &producer->reservation;
	const struct weir_producer_topic *topic = producer->topics;
	struct weir_direct_partition *part = weir_fast_partition(producer);
	uint32_t size = sizeof(struct weir_record_header) + weir_pad(length);
	uint32_t prefix = weir_direct_prefix(&producer->direct, topic->checksummed);

	if (unlikely(!weir_direct_try_claim(part, prefix + size, 1, &reservation->claim)))
		return false;
	reservation->prepared = (struct weir_prepared){
		.value_length = length,
		.partition = topic->turn,
		.takes_turn = true,
	};
	reservation->record = weir_direct_place(&producer->direct, part, reservation->claim, size,
						1, topic->checksummed);
	reservation->state = WEIR_RESERVED_CLAIMED;
	producer->handle.owner->stream = NULL;
	*value = reservation->record + sizeof(struct weir_record_header);
	return true;
}

#endif /* WEIR_FAST_PATH_H */
