/* SPDX-License-Identifier: MIT */
/* The staging ring: the producer fills it and the kernel drains it. */
#ifndef WEIR_STAGING_H
#define WEIR_STAGING_H

#include "encode.h"
#include "handle.h"

struct weir_staging {
	struct weir_handle *handle;
	uint8_t *ring; /* mapped twice over; NULL until it is needed */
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
/* Start the linger timer, if it is off. */
void weir_staging_ring(struct weir_staging *staging);
/* Have the kernel count @draft, which found no room, in its partition. */
void weir_staging_count_drop(struct weir_staging *staging, const struct weir_draft *draft);
/* Make the entries that were added the kernel's, and see that it will drain them. */
void weir_staging_publish(struct weir_staging *staging);

static inline uint32_t weir_staged_length(const struct weir_draft *draft)
{
	return sizeof(struct weir_staged) + weir_draft_length(draft);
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

/* Put an entry around the record that was written there. */
static inline void weir_staging_add(struct weir_staging *staging, const struct weir_draft *draft)
{
	uint32_t length = weir_staged_length(draft);

	*(struct weir_staged *)(staging->ring + staging->at) = (struct weir_staged){
		.length = length,
		.topic = draft->topic,
		.partition = draft->partition,
		.cookie = (uintptr_t)draft->cookie,
	};
	staging->head += length;
	staging->at += length;
	if (staging->at >= staging->size)
		staging->at -= staging->size;
}

#endif /* WEIR_STAGING_H */
