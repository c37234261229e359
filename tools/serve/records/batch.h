/* SPDX-License-Identifier: MIT */
/*
 * Kafka's record batch, in format 2: this header, and then the records, which may be compressed.
 * A record is a run of varints and the bytes that they measure:
 *
 *	length, attributes (a byte), timestamp delta, offset delta, key length, key,
 *	value length, value, header count, and for each: name length, name, value length, value
 *
 * A varint is zigzag-coded, with its lowest seven bits first. A length of -1 stands for null.
 */
#ifndef WEIR_SERVE_RECORDS_BATCH_H
#define WEIR_SERVE_RECORDS_BATCH_H

#include <stddef.h>
#include <stdint.h>

#include <weir.h>

/* Each field is big-endian. */
struct batch_header {
	uint64_t base_offset;
	uint32_t length; /* of all that follows this field */
	uint32_t leader_epoch;
	uint8_t magic;
	uint32_t crc; /* of all that follows this field */
	uint16_t attributes;
	uint32_t last_offset_delta;
	uint64_t base_timestamp;
	uint64_t max_timestamp;
	uint64_t producer_id;
	uint16_t producer_epoch;
	uint32_t base_sequence;
	uint32_t count;
} __attribute__((packed, may_alias));

#define BATCH_MAGIC 2
/* The bytes that a header's length leaves out. */
#define BATCH_PREFIX offsetof(struct batch_header, leader_epoch)

/* A header's attributes. */
#define BATCH_CODEC 0x07
#define BATCH_LOG_APPEND_TIME 0x08
#define BATCH_TRANSACTIONAL 0x10
#define BATCH_CONTROL 0x20

/*
 * Timestamps are in milliseconds. Produce stores each as the record's event time, this one too, so
 * that a consumer gets it back. On a topic with LogAppendTime it stores none.
 */
#define NO_TIMESTAMP (-1)

/* Enough of a batch's unpacked records to guess which they are in the log. */
struct batch_digest {
	size_t length;
	uint32_t first_value_crc;
};

/* For a whole batch of @size bytes, which is at least a header. In the host's byte order. */
static inline uint32_t batch_crc(const void *batch, size_t size)
{
	const size_t skipped = offsetof(struct batch_header, attributes);

	return weir_checksum(0, (const char *)batch + skipped, size - skipped);
}

#endif /* WEIR_SERVE_RECORDS_BATCH_H */
