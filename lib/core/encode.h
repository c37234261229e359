/* SPDX-License-Identifier: MIT */
/* From a message to a record's bytes. */
#ifndef WEIR_ENCODE_H
#define WEIR_ENCODE_H

#include "base.h"

/* A prepared record: a message that has been checked, measured and given its partition. */
struct weir_prepared {
	const struct weir_message *message; /* supplies the extras: event time, key and headers */
	const void *extras; /* if not NULL, the extras are encoded here already */
	const void *value;
	void *cookie;
	uint64_t sequence;
	uint32_t value_length;
	uint32_t info; /* as in struct weir_record_header */
	uint32_t topic;
	uint32_t partition;
	bool takes_turn; /* it was placed round-robin */
};

/* Check and measure @message, and fill all of @prepared but its topic and partition. */
int weir_prepare_record(struct weir_prepared *prepared, const struct weir_message *message,
			uint32_t limit);
void weir_encode_extras(uint8_t *at, const struct weir_prepared *prepared);

static __always_inline uint32_t weir_prepared_extras_length(const struct weir_prepared *prepared)
{
	return (prepared->info >> WEIR_RECORD_EXTRAS_SHIFT) * 8;
}

/* Where the value starts in the record. */
static __always_inline uint32_t weir_prepared_value_at(const struct weir_prepared *prepared)
{
	return sizeof(struct weir_record_header) + weir_prepared_extras_length(prepared);
}

static __always_inline uint32_t weir_prepared_length(const struct weir_prepared *prepared)
{
	return weir_prepared_value_at(prepared) + weir_pad(prepared->value_length);
}

static __always_inline void weir_encode_header(uint8_t *record, uint32_t value_length,
					       uint32_t info)
{
	struct weir_record_header *header = (void *)record;

	header->value_length = weir_to_le32(value_length);
	header->info = weir_to_le32(info);
}

#define WEIR_COPY_STEP 32
#define WEIR_COPY_SHORT 256

/* For a short value, calling memcpy() and saving registers for it take longer than the copy. */
static __always_inline void weir_copy(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t last = length - WEIR_COPY_STEP;

	if (last > WEIR_COPY_SHORT - WEIR_COPY_STEP) {
		memcpy(to, from, length);
		return;
	}
	for (size_t done = 0; done < last; done += WEIR_COPY_STEP)
		memcpy(to + done, from + done, WEIR_COPY_STEP);
	memcpy(to + last, from + last, WEIR_COPY_STEP);
}

/* Write a value and its padding. The padding is one 8-byte store, which the value overlaps. */
static __always_inline void weir_encode_value(uint8_t *at, const void *value, uint32_t length)
{
	if (length % 8)
		memset(at + (length & ~7U), 0, 8);
	weir_copy(at, value, length);
}

/* Write a record, but for its value if @prepared has none. Returns the record's end. */
static __always_inline uint8_t *weir_encode(uint8_t *record, const struct weir_prepared *prepared)
{
	weir_encode_header(record, prepared->value_length, prepared->info);
	if (weir_prepared_extras_length(prepared))
		weir_encode_extras(record + sizeof(struct weir_record_header), prepared);
	if (prepared->value)
		weir_encode_value(record + weir_prepared_value_at(prepared), prepared->value,
				  prepared->value_length);
	return record + weir_prepared_length(prepared);
}

#endif /* WEIR_ENCODE_H */
