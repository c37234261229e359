/* SPDX-License-Identifier: MIT */
/*
 * The fast paths: a whole send of a value with no key or header, to the first topic, when there is
 * room. If one returns false, the log is unchanged, and the caller takes the general path in
 * send.c.
 */
#ifndef WEIR_FAST_PATH_H
#define WEIR_FAST_PATH_H

#include "producer.h"

/* The length of a direct batch that holds one value of @length bytes and nothing else. */
static __always_inline uint32_t weir_fast_batch_length(const struct weir_producer *producer,
						       uint32_t length, bool checksummed)
{
	return weir_direct_prefix(&producer->direct, checksummed) +
	       sizeof(struct weir_record_header) + weir_pad(length);
}

static __always_inline bool weir_fast_send_direct(struct weir_producer *producer, const void *value,
						  uint32_t length, bool checksummed)
{
	struct weir_producer_topic *topic = producer->topics;
	struct weir_direct_partition *part = &topic->parts[topic->turn];
	uint32_t total = weir_fast_batch_length(producer, length, checksummed);
	/*
	 * Read the clock before the claim, to keep the claim short. Times still rise, since the
	 * claim fails if another producer appends first.
	 */
	uint64_t time = weir_direct_time(checksummed);
	uint64_t claim;
	uint8_t *record;

	if (unlikely(!weir_direct_try_claim(part, total, 1, &claim)))
		return false;
	record = weir_direct_batch(part, claim) +
		 weir_direct_prefix(&producer->direct, checksummed);
	weir_direct_stamp(&producer->direct, part, claim, total, 1, time, checksummed);
	weir_encode_header(record, length, 0);
	weir_encode_value(record + sizeof(struct weir_record_header), value, length);
	if (checksummed)
		weir_direct_checksum(part, claim, total);
	if (unlikely(weir_direct_publish_batch(&producer->direct, part, claim, total, 1)))
		return false;
	weir_pass_turn(topic);
	return true;
}

static __always_inline bool weir_fast_reserve(struct weir_producer *producer, uint32_t length,
					      void **value)
{
	struct weir_reservation *reservation = &producer->reservation;
	const struct weir_producer_topic *topic = producer->topics;
	struct weir_direct_partition *part = &topic->parts[topic->turn];
	uint32_t total = weir_fast_batch_length(producer, length, topic->checksummed);

	if (unlikely(!weir_direct_try_claim(part, total, 1, &reservation->claim)))
		return false;
	reservation->prepared = (struct weir_prepared){
		.value_length = length,
		.partition = topic->turn,
		.takes_turn = true,
	};
	reservation->record = weir_direct_batch(part, reservation->claim) +
			      weir_direct_prefix(&producer->direct, topic->checksummed);
	reservation->state = WEIR_RESERVED_CLAIMED;
	*value = reservation->record + sizeof(struct weir_record_header);
	return true;
}

#endif /* WEIR_FAST_PATH_H */
