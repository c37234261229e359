// SPDX-License-Identifier: GPL-2.0
/*
 * A memory segment with short batches, read by the validator alone and by the library's loops for
 * runs, which must agree. Each byte of the input adds to the segment:
 *
 *	F		a full batch
 *	a to z		a short batch with a value of 0 to 75 bytes, which refers to the last full one
 *	any other	flips bits in the last batch; the byte after it says where
 */
#include "core/encode.h"
#include "fuzz/poll_batch.h"

#define SEGMENT_ID 7
#define STEPS_MAX 1200
#define BATCH_MAX 96
#define SLOTS 50

struct builder {
	uint8_t *bytes;
	uint32_t length;
	uint32_t last; /* the position of the last batch */
	uint32_t full; /* and of the last full one */
	uint32_t count;
	bool checksummed;
};

static void add_full(struct builder *builder)
{
	struct weir_batch_header *header = (void *)(builder->bytes + builder->length);

	*header = (struct weir_batch_header){
		.length = weir_to_le32(WEIR_FULL_BATCH_MIN),
		.offset = weir_to_le64(builder->count),
		.time = weir_to_le64(builder->length),
		.count = weir_to_le16(1),
	};
	header->crc = weir_to_le32(
		weir_batch_crc(header, WEIR_FULL_BATCH_MIN, SEGMENT_ID, builder->length));
	builder->full = builder->length;
	builder->length += WEIR_FULL_BATCH_MIN;
}

static void add_short(struct builder *builder, uint32_t value_length)
{
	uint32_t length = sizeof(struct weir_short_header) + weir_pad(value_length);
	uint8_t *batch = builder->bytes + builder->length;
	struct weir_short_trailer *trailer = (void *)(batch + length);

	weir_encode_short_header(batch, value_length, (uint16_t)(builder->length - builder->full),
				 0);
	if (builder->checksummed) {
		uint32_t seed = weir_reference_seed(builder->bytes + builder->full,
						    sizeof(struct weir_batch_header), SEGMENT_ID,
						    builder->full);

		length += sizeof(*trailer);
		trailer->delay = weir_to_le32(builder->count);
		trailer->crc = weir_to_le32(weir_short_crc(batch, length, seed, builder->count));
	}
	builder->length += length;
}

static void build(struct builder *builder, const uint8_t *steps, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (steps[i] == 'F' || (steps[i] >= 'a' && steps[i] <= 'z')) {
			builder->last = builder->length;
			if (steps[i] == 'F')
				add_full(builder);
			else
				add_short(builder, 3 * (steps[i] - 'a'));
			builder->count++;
		} else if (builder->length && i + 1 < size) {
			builder->bytes[builder->last + steps[i + 1] % (builder->length -
								       builder->last)] ^= steps[i];
			i++;
		}
	}
}

/* If @record is in a short batch at *@position, check that the validator agrees, and move on. */
static bool check_short(struct weir_span segment, uint32_t *position, bool checksummed,
			const struct weir_record *record)
{
	const uint8_t *at = segment.at + *position;
	struct weir_short_trailer trailer = { 0 };
	struct weir_reference reference;
	struct weir_record_view view;
	struct weir_short_view batch;
	struct weir_span body;

	if (!weir_short_parse(at, segment.left - *position, *position, checksummed, &batch))
		return false;
	CHECK(weir_reference_parse(at - batch.distance, *position - batch.distance, batch.distance,
				   &reference));
	body.at = at + sizeof(struct weir_short_header);
	body.left = at + batch.length - weir_short_trailer_length(checksummed) - body.at;
	if (checksummed) {
		memcpy(&trailer, body.at + body.left, sizeof(trailer));
		CHECK_EQ(weir_le32(trailer.crc),
			 weir_short_crc(at, batch.length,
					weir_reference_seed(at - batch.distance,
							    reference.prefix_length, SEGMENT_ID,
							    reference.position),
					record->offset));
	}
	CHECK(weir_record_body(&body, batch.value_length, batch.info, &view));
	CHECK(record->value == view.value && record->value_length == view.value_length);
	CHECK(record->key == view.key && record->header_count == view.header_count);
	CHECK_EQ(reference.time + weir_le32(trailer.delay), record->time);
	*position += batch.length;
	return true;
}

/*
 * Move past the batch at *@position, and return how many offsets it has. Its first @unlent records
 * must be removed records' placeholders.
 */
static uint32_t pass_batch(struct weir_span segment, uint32_t *position, bool checksummed,
			   uint64_t unlent)
{
	const uint8_t *at = segment.at + *position;
	const size_t left = segment.left - *position;
	struct weir_short_view short_batch;
	struct weir_batch_parts parts;
	struct weir_record_view view;
	struct weir_batch_view batch;
	struct weir_span body;

	if (!weir_short_parse(at, left, *position, checksummed, &short_batch)) {
		CHECK(weir_batch_parse(at, left, &batch) && weir_batch_open(at, &batch, &parts));
		for (uint32_t i = 0; i < MIN(batch.count, unlent); i++)
			CHECK(weir_record_next(&parts.records, &view) &&
			      weir_record_removed(&view));
		*position += batch.length;
		return batch.count;
	}
	body.at = at + sizeof(struct weir_short_header);
	body.left = short_batch.length - sizeof(struct weir_short_header);
	CHECK(weir_record_body(&body, short_batch.value_length, short_batch.info, &view));
	CHECK(weir_record_removed(&view));
	*position += short_batch.length;
	return 1;
}

/* Returns the offset after the last record that the library lends before the first damage. */
static uint64_t lend_all(struct weir_span segment, bool checksummed)
{
	struct weir_slot slots[SLOTS] = { 0 };
	struct weir_cursor *cursor;
	struct poll_batch polled;
	uint32_t position = 0, count;
	uint64_t due = 0; /* the offset of the batch at @position */
	uint64_t lent = 0;

	poll_batch_begin(&polled, segment, SEGMENT_ID, 0);
	cursor = &polled.cursor;
	cursor->checksummed = checksummed;
	cursor->allows_short = true;
	do {
		count = weir_cursor_lend(&polled.cursors, cursor, slots, SLOTS, INT64_MAX);
		for (uint32_t i = 0; i < count; i++) {
			const struct weir_record *record = &slots[i].record;

			CHECK(record->offset >= lent);
			lent = record->offset + 1;
			CHECK(lies_in(segment, record->value, record->value_length));
			CHECK(lies_in(segment, slots[i].batch, slots[i].batch_length));
			while (due < lent) {
				if (due == record->offset &&
				    check_short(segment, &position, checksummed, record))
					due++;
				else
					due += pass_batch(segment, &position, checksummed,
							  record->offset - due);
			}
		}
	} while (count && !cursor->gap.cause);
	return lent;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	bool whole = true;

	size = MIN(size, STEPS_MAX);
	for (int checksummed = 0; checksummed < 2; checksummed++) {
		struct builder builder = { .bytes = must(calloc(size + 1, BATCH_MAX)),
					   .checksummed = checksummed };

		build(&builder, data, size);
		/* So that a read past the end is noticed. */
		builder.bytes = must(realloc(builder.bytes, builder.length ?: 1));
		whole &= lend_all((struct weir_span){ builder.bytes, builder.length },
				  checksummed) == builder.count;
		free(builder.bytes);
	}
	return whole;
}
