/* SPDX-License-Identifier: MIT */
/* From a message to a record's bytes. */
#ifndef WEIR_ENCODE_H
#define WEIR_ENCODE_H

#include <weir/short_batch.h>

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

/* Check the size of a caller's message. That of the first release ended before @delay_ms. */
static __always_inline int weir_message_check(const struct weir_message *message)
{
	if (likely(message->size == sizeof(*message)) ||
	    message->size == offsetof(struct weir_message, delay_ms))
		return 0;
	return weir_check_size(message, sizeof(*message));
}

/* Copy a message that has been checked, and give the copy this version's size. */
static inline void weir_message_copy(struct weir_message *copy, const struct weir_message *message)
{
	struct weir_message whole = { 0 };

	if (likely(message->size >= sizeof(whole)))
		whole = *message;
	else
		memcpy(&whole, message, offsetof(struct weir_message, delay_ms));
	whole.size = sizeof(whole);
	*copy = whole;
}

/*
 * Check and measure @message, and fill all of @prepared but its topic and partition. Returns 1 for
 * a delayed job, which not every topic takes.
 */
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

static __always_inline void weir_encode_short_header(uint8_t *batch, size_t value_length,
						     size_t distance, uint32_t info)
{
	__le64 header = weir_to_le64(weir_short_header_word(value_length, distance, info));

	memcpy(batch, &header, sizeof(header));
}

#define WEIR_WORD 8
/* For a value up to this long, calling memcpy() takes longer than the copy. */
#define WEIR_SMALL_MAX 256

static __always_inline bool weir_value_is_small(size_t length)
{
	return length - WEIR_WORD <= WEIR_SMALL_MAX - WEIR_WORD;
}

/* Copy all but the first word of a value that has from @half to twice @half bytes after that. */
static __always_inline void weir_copy_halves(uint8_t *to, const uint8_t *from, size_t length,
					     size_t half)
{
	/* A copy of one register compiles to a bare load and store. */
	const size_t step = half < 16 ? half : 16;

#pragma GCC unroll 8
	for (size_t at = WEIR_WORD; at < WEIR_WORD + half; at += step)
		memcpy(to + at, from + at, step);
	/* Or the compiler works out every size's addresses in advance, and runs out of registers. */
	weir_hide(length);
#pragma GCC unroll 8
	for (size_t left = half; left; left -= step)
		memcpy(to + length - left, from + length - left, step);
}

/*
 * Write a small value and its padding, with stores that may overlap. The first word goes alone:
 * callers have often just stored a number there, and a wider load would have to wait for that.
 */
static __always_inline void weir_encode_small(uint8_t *to, const uint8_t *from, size_t length)
{
	memset(to + weir_pad(WEIR_WORD + length) - 2 * WEIR_WORD, 0, WEIR_WORD);
	memcpy(to, from, WEIR_WORD);
	if (length > WEIR_WORD + 64) {
		if (likely(length <= WEIR_WORD + 128))
			weir_copy_halves(to, from, length, 64);
		else
			weir_copy_halves(to, from, length, 128);
	} else if (length <= 2 * WEIR_WORD) {
		memcpy(to + length - WEIR_WORD, from + length - WEIR_WORD, WEIR_WORD);
	} else if (length > WEIR_WORD + 32) {
		weir_copy_halves(to, from, length, 32);
	} else if (length > WEIR_WORD + 16) {
		weir_copy_halves(to, from, length, 16);
	} else {
		weir_copy_halves(to, from, length, WEIR_WORD);
	}
}

/* Write a value and its padding. */
static __always_inline void weir_encode_value(uint8_t *at, const void *value, uint32_t length)
{
	if (likely(weir_value_is_small(length))) {
		weir_encode_small(at, value, length);
		return;
	}
	if (length % WEIR_WORD)
		memset(at + weir_pad(length) - WEIR_WORD, 0, WEIR_WORD);
	memcpy(at, value, length);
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

/* @sender as the kernel takes it from a relay, with no record yet. It points to the cgroup. */
static inline struct weir_relay weir_relay_of(const struct weir_sender *sender)
{
	struct weir_relay relay = { .pid = sender->pid, .uid = sender->uid, .gid = sender->gid };

	if (sender->cgroup) {
		relay.cgroup = (uintptr_t)sender->cgroup;
		relay.cgroup_length = weir_min(sender->cgroup_length, WEIR_CGROUP_MAX);
	}
	if (sender->comm)
		memcpy(relay.comm, sender->comm, weir_min(sender->comm_length, sizeof(relay.comm)));
	return relay;
}

#endif /* WEIR_ENCODE_H */
