/* SPDX-License-Identifier: MIT */
/* From a message to a record's bytes. */
#ifndef WEIR_ENCODE_H
#define WEIR_ENCODE_H

#include "base.h"

/* A message that was checked, measured and given its partition. */
struct weir_draft {
	const struct weir_message *message; /* the source of the extras, unless... */
	const void *extras; /* ...they are encoded already */
	const void *value;
	void *cookie;
	uint64_t sequence;
	uint32_t value_length;
	uint32_t info; /* as in struct weir_record_header */
	uint32_t topic;
	uint32_t partition;
	bool takes_turn; /* it was placed round-robin */
};

/* Fills all of @draft but its place. @limit is the topic's. */
int weir_draft_measure(struct weir_draft *draft, const struct weir_message *message,
		       uint32_t limit);
void weir_encode_extras(uint8_t *at, const struct weir_draft *draft);

static __always_inline uint32_t weir_draft_extras_length(const struct weir_draft *draft)
{
	return (draft->info >> WEIR_RECORD_EXTRAS_SHIFT) * 8;
}

/* Where the value starts in the record. */
static __always_inline uint32_t weir_draft_value_at(const struct weir_draft *draft)
{
	return sizeof(struct weir_record_header) + weir_draft_extras_length(draft);
}

static __always_inline uint32_t weir_draft_length(const struct weir_draft *draft)
{
	return weir_draft_value_at(draft) + weir_pad(draft->value_length);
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

/* Pads first, with one store that the value then partly covers. */
static __always_inline void weir_encode_value(uint8_t *at, const void *value, uint32_t length)
{
	if (length % 8)
		memset(at + (length & ~7U), 0, 8);
	weir_copy(at, value, length);
}

/* Leaves the value's bytes alone if the draft has none. Returns the record's end. */
static __always_inline uint8_t *weir_encode(uint8_t *record, const struct weir_draft *draft)
{
	weir_encode_header(record, draft->value_length, draft->info);
	if (weir_draft_extras_length(draft))
		weir_encode_extras(record + sizeof(struct weir_record_header), draft);
	if (draft->value)
		weir_encode_value(record + weir_draft_value_at(draft), draft->value,
				  draft->value_length);
	return record + weir_draft_length(draft);
}

#endif /* WEIR_ENCODE_H */
