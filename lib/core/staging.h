/* SPDX-License-Identifier: MIT */
/* The staging ring: the producer fills it and the kernel drains it. */
#ifndef WEIR_STAGING_H
#define WEIR_STAGING_H

#include "encode.h"
#include "handle.h"

struct weir_staging {
	struct weir_handle *handle;
	uint8_t *ring; /* mapped twice in a row, so that an entry can wrap; NULL until needed */
	uint32_t size;
	uint32_t at; /* @head's place in the ring */
	uint64_t head;
	uint64_t reusable; /* nobody needs the entries below this */
	uint64_t handed; /* the kernel was told to drain up to here */
	uint32_t batch_bytes;
	uint32_t first_size;
};

/* Replace the ring, all of which must be reusable, with one that holds @length bytes. */
int weir_staging_grow(struct weir_staging *staging, uint32_t length);
void weir_staging_unmap(struct weir_staging *staging);
/* Hand over all that is staged, and wait until the entries below @position are done. */
int weir_staging_drain(struct weir_staging *staging, uint64_t position, uint64_t deadline);
/* Notify the kernel if it has asked for that, so that it starts the linger timer. */
void weir_staging_notify(struct weir_staging *staging);
/* Have the kernel count @prepared, which found no room, in its partition. */
void weir_staging_count_drop(struct weir_staging *staging, const struct weir_prepared *prepared);
/* Show the added entries to the kernel, and see that it will drain them. */
void weir_staging_publish(struct weir_staging *staging);

static inline uint32_t weir_staged_length(const struct weir_prepared *prepared)
{
	return sizeof(struct weir_staged) + weir_prepared_length(prepared);
}

static inline bool weir_staging_fits(const struct weir_staging *staging, uint32_t length)
{
	return staging->head + length - staging->reusable <= staging->size;
}

/* Acquire, paired with the kernel's release: the results below it are written. */
static inline uint64_t weir_staging_done(const struct weir_staging *staging)
{
	return __atomic_load_n(&staging->handle->control->done, __ATOMIC_ACQUIRE);
}

static inline const struct weir_staged *weir_staging_entry(const struct weir_staging *staging,
							   uint64_t position)
{
	return (const void *)(staging->ring + position % staging->size);
}

/* Where the next entry's record goes. */
static inline uint8_t *weir_staging_record(const struct weir_staging *staging)
{
	return staging->ring + staging->at + sizeof(struct weir_staged);
}

/* Write the entry's header before the record at weir_staging_record(), and advance the head. */
static inline void weir_staging_add(struct weir_staging *staging,
				    const struct weir_prepared *prepared)
{
	uint32_t length = weir_staged_length(prepared);

	*(struct weir_staged *)(staging->ring + staging->at) = (struct weir_staged){
		.length = length,
		.topic = prepared->topic,
		.partition = prepared->partition,
		.cookie = (uintptr_t)prepared->cookie,
	};
	staging->head += length;
	staging->at += length;
	if (staging->at >= staging->size)
		staging->at -= staging->size;
}

#endif /* WEIR_STAGING_H */
