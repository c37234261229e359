/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test atomic appends. */
#ifndef STORAGE_APPENDS_H
#define STORAGE_APPENDS_H

#include "common/check.h"
#include "common/client.h"

#define ID 0x1234567890abcdefULL

/* An append whose values hold their sequence numbers: one of 8 bytes, unless it says otherwise. */
struct numbered_append {
	uint64_t id;
	uint32_t epoch;
	uint32_t sequence;
	uint32_t count;
	uint32_t length; /* of each value */
	uint32_t partition;
	uint32_t acks;
	uint32_t flags;
	uint64_t cookie;
};

#define NUMBERED(...) (&(struct numbered_append){ __VA_ARGS__ })
/* The result of an append that is waited for, and the error of one that is only started. */
#define APPENDED(producer, ...) append_numbered(producer, NUMBERED(__VA_ARGS__))
#define START(producer, ...) start_numbered(producer, NUMBERED(__VA_ARGS__))
/* It must be stored now, at @offset. */
#define STORES(offset, producer, ...) expect_stored(offset, APPENDED(producer, __VA_ARGS__))
/* It must get the answer @first again. */
#define REPEATS(first, producer, ...) expect_repeat(first, APPENDED(producer, __VA_ARGS__))
#define FAILS(errno, producer, ...) CHECK_EQ(-(errno), APPENDED(producer, __VA_ARGS__).error)

struct weir_append_result append_numbered(struct weir_producer *producer,
					  const struct numbered_append *append);
int start_numbered(struct weir_producer *producer, const struct numbered_append *append);
struct weir_append_result next_result(struct weir_producer *producer);
/* Returns @result. */
struct weir_append_result expect_stored(uint64_t offset, struct weir_append_result result);
void expect_repeat(struct weir_append_result first, struct weir_append_result result);
/* Partition 0 has exactly @count records, and each holds its offset. */
void expect_sequences(const struct topic *topic, uint64_t count);

#endif /* STORAGE_APPENDS_H */
