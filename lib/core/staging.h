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
/* Start a drain only at @batch_bytes, if that is more than so far and the ring allows it. */
void weir_staging_raise_batch(struct weir_staging *staging, uint32_t batch_bytes);
/* Hand over all that is staged, and wait until the entries below @position are done. */
int weir_staging_drain(struct weir_staging *staging, uint64_t position, uint64_t deadline);
/* Notify the kernel if it has asked for that, so that it starts the linger timer. */
void weir_staging_notify(struct weir_staging *staging);
/* Have the kernel count @prepared, which found no room, in its partition. */
void weir_staging_count_drop(struct weir_staging *staging, const struct weir_prepared *prepared);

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

/* Start the next entry, for a record of @record_length bytes, and advance the head past it. */
static inline struct weir_staged *weir_staging_claim(struct weir_staging *staging,
						     uint32_t record_length, uint32_t topic,
						     uint32_t partition)
{
	struct weir_staged *entry = (void *)(staging->ring + staging->at);
	uint32_t length = sizeof(*entry) + record_length, at = staging->at + length;

	staging->head += length;
	staging->at = at < staging->size ? at : at - staging->size;
	entry->length = length;
	entry->topic = topic;
	entry->partition = partition;
	return entry;
}

/* Make an entry of the record at weir_staging_record(). */
static inline void weir_staging_add(struct weir_staging *staging,
				    const struct weir_prepared *prepared)
{
	struct weir_staged *entry = weir_staging_claim(staging, weir_prepared_length(prepared),
						       prepared->topic, prepared->partition);

	entry->cookie = (uintptr_t)prepared->cookie;
}

/*
 * Show the added entries to the kernel, and see that it will drain them. This returns no error:
 * the sends have succeeded, and a failure shows in each entry's result.
 */
static inline void weir_staging_publish(struct weir_staging *staging)
{
	struct weir_control *control = staging->handle->control;
	uint64_t head = staging->head;

	/*
	 * The kernel sets WEIR_NEED_WAKEUP and then looks at head. With a full
	 * barrier on both sides, one of us sees the other's store.
	 */
	__atomic_store_n(&control->head, head, __ATOMIC_SEQ_CST);
	if (unlikely(head - staging->handed >= staging->batch_bytes))
		weir_staging_drain(staging, 0, 0);
	else if (unlikely(__atomic_load_n(&control->flags, __ATOMIC_SEQ_CST) & WEIR_NEED_WAKEUP))
		weir_staging_notify(staging);
}

#endif /* WEIR_STAGING_H */
