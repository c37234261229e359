/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for short batches, which struct weir_short_header describes. */
#ifndef WEIR_SHORT_BATCH_H
#define WEIR_SHORT_BATCH_H

#include <weir/format.h>

/* No reference is smaller than this. */
#define WEIR_FULL_BATCH_MIN (sizeof(struct weir_batch_header) + sizeof(struct weir_record_header))

struct weir_short_view {
	__u32 length;
	__u32 distance;
	__u32 value_length;
	__u32 info; /* without WEIR_SHORT_BATCH */
};

/* What short batches take from their reference. */
struct weir_reference {
	__u64 time;
	__u32 position;
	__u32 length; /* 0 if there is no reference */
	__u32 prefix_length; /* of all before its records */
	__u32 seed; /* the running CRC before a short batch's own bytes */
};

static inline bool weir_topic_allows_short(__u32 flags)
{
	return (flags & WEIR_TOPIC_DIRECT) && (flags & WEIR_TOPIC_MEMORY);
}

static inline __u32 weir_short_trailer_length(bool checksummed)
{
	return checksummed ? sizeof(struct weir_short_trailer) : 0;
}

#define WEIR_SHORT_DISTANCE_SHIFT 16

/* A short header as weir_header_word() would give it. */
static inline __u64 weir_short_header_word(__u64 value_length, __u64 distance, __u32 info)
{
	return value_length | distance << WEIR_SHORT_DISTANCE_SHIFT |
	       (__u64)(info | WEIR_SHORT_BATCH) << 32;
}

/* Decode the header at @at, of a short batch at @position that may be up to @room bytes long. */
static inline bool weir_short_parse(const void *at, size_t room, __u32 position, bool checksummed,
				    struct weir_short_view *batch)
{
	const struct weir_short_header *header = at;

	if (room < sizeof(*header))
		return false;
	batch->value_length = weir_le16(weir_once(header->value_length));
	batch->distance = weir_le16(weir_once(header->distance));
	batch->info = weir_le32(weir_once(header->info)) ^ WEIR_SHORT_BATCH;
	batch->length = sizeof(*header) + (batch->info >> WEIR_RECORD_EXTRAS_SHIFT) * 8 +
			weir_pad(batch->value_length) + weir_short_trailer_length(checksummed);
	return !(batch->info & WEIR_SHORT_BATCH) && batch->length <= room &&
	       batch->distance % 8 == 0 && batch->distance <= position &&
	       batch->distance >= WEIR_FULL_BATCH_MIN &&
	       batch->distance + batch->length <= WEIR_SHORT_REACH;
}

static inline __u32 weir_reference_seed(const void *at, __u32 prefix_length, __u64 segment_id,
					__u32 position)
{
	return weir_crc32c(weir_batch_seed(segment_id, position), at, prefix_length);
}

/*
 * Decode the full batch at @at, which lies at @position and @distance bytes before a short one.
 * This leaves the seed to the caller, and reads at most WEIR_BATCH_OVERHEAD bytes.
 */
static inline bool weir_reference_parse(const void *at, __u32 position, __u32 distance,
					struct weir_reference *reference)
{
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	*reference = (struct weir_reference){ .position = position };
	if (!weir_batch_parse(at, distance, &batch) || !weir_batch_open(at, &batch, &parts))
		return false;
	reference->time = batch.time;
	reference->length = batch.length;
	reference->prefix_length = batch.length - parts.records.left;
	return true;
}

/* Is @reference the one that the short @batch at @position names? */
static inline bool weir_reference_matches(const struct weir_reference *reference,
					  const struct weir_short_view *batch, __u32 position)
{
	return reference->length && reference->length <= batch->distance &&
	       reference->position == position - batch->distance;
}

/* The batch does not hold its @offset, so only this keeps a reader from miscounting after damage. */
static inline __u32 weir_short_crc(const void *at, __u32 length, __u32 seed, __u64 offset)
{
	return ~weir_crc32c(seed ^ (__u32)offset, at, length - sizeof(__le32));
}

#endif /* WEIR_SHORT_BATCH_H */
