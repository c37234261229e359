/* SPDX-License-Identifier: MIT */
/* Writing in place, by the tail word's protocol in <linux/weir.h>. */
#ifndef WEIR_DIRECT_H
#define WEIR_DIRECT_H

#include "mapping.h"
#include "origin.h"

/* A publish must wait for its batch's cache lines, so they are asked for several batches early. */
#define WEIR_WRITE_AHEAD 1024

#define WEIR_TAIL_TAKEN \
	(WEIR_TAIL_SEALED | WEIR_TAIL_KERNEL_WANTS | WEIR_TAIL(0, 0, WEIR_TAIL_HOLDER_MAX))

/* Offsets from @first to before @end. */
struct weir_run {
	uint64_t first;
	uint64_t end;
};

/* A producer's way into one partition. */
struct weir_lane {
	struct weir_mapping mapping; /* empty without a lease */
	uint64_t seen; /* the tail word, as we last saw or left it */
	uint64_t holder; /* our number, in its place in the tail word */
	uint64_t base_offset;
	uint64_t segment_id;
	uint64_t first_unsynced;
	/* With WEIR_ACKS_REPLICATED: which records from there on are ours, the latest in @run. */
	struct weir_run run, *runs;
	uint32_t run_count;
	uint32_t cursor;
	bool attached;
	bool unsynced;
};

/* What all of a producer's lanes share. */
struct weir_direct {
	__le32 pid;
	__le32 uid;
	__le32 gid;
	uint32_t origin_length; /* 0 until a topic with checksums joins */
	struct weir_origin origin;
	struct weir_mappings mappings;
};

void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle);
/*
 * Claim, with the kernel's help where needed. -EDQUOT means that this partition
 * cannot be written in place.
 */
int weir_lane_claim(struct weir_direct *direct, struct weir_lane *lane, uint32_t topic,
		    uint32_t partition, struct weir_roll *roll, uint64_t *claim);
int weir_lane_publish_slowly(struct weir_direct *direct, struct weir_lane *lane, uint32_t length,
			     uint32_t count);
void weir_lane_detach(struct weir_direct *direct, struct weir_lane *lane);

/* How much of a batch comes before its records. */
static __always_inline uint32_t weir_direct_prefix(const struct weir_direct *direct,
						   bool checksummed)
{
	return sizeof(struct weir_batch_header) + (checksummed ? direct->origin_length : 0);
}

static __always_inline bool weir_batch_fits(uint64_t word, uint32_t length, uint32_t count,
					    uint32_t room)
{
	return WEIR_TAIL_LENGTH(word) + length <= room &&
	       WEIR_TAIL_COUNT(word) + count <= WEIR_TAIL_COUNT_MAX;
}

static __always_inline uint8_t *weir_lane_batch(const struct weir_lane *lane, uint64_t claim)
{
	return lane->mapping.bytes + WEIR_TAIL_LENGTH(claim);
}

static __always_inline bool weir_lane_swap(struct weir_lane *lane, uint64_t *from, uint64_t to,
					   int order)
{
	return __atomic_compare_exchange_n(lane->mapping.tail, from, to, false, order,
					   __ATOMIC_RELAXED);
}

/*
 * Claim, if nothing was appended since we last saw the tail word. Loading it first would fetch
 * its cache line twice, to read and then to write. A claim is the word as we swapped it in.
 * Acquire, paired with the last holder's publish.
 */
static __always_inline bool weir_lane_try_claim(struct weir_lane *lane, uint32_t length,
						uint32_t count, uint64_t *claim)
{
	uint64_t word = lane->seen;

	if (unlikely((word & WEIR_TAIL_TAKEN) ||
		     !weir_batch_fits(word, length, count, lane->mapping.ready)))
		return false;
	/* A reader has taken this line, for the end of the last batch. */
	weir_prefetch(weir_lane_batch(lane, word), true);
	if (unlikely(!weir_lane_swap(lane, &word, word | lane->holder, __ATOMIC_ACQUIRE)) &&
	    (word != (lane->seen | WEIR_TAIL_WAITERS) ||
	     !weir_lane_swap(lane, &word, word | lane->holder, __ATOMIC_ACQUIRE))) {
		lane->seen = word;
		return false;
	}
	*claim = word | lane->holder;
	return true;
}

static __always_inline uint64_t weir_lane_offset(const struct weir_lane *lane, uint64_t claim)
{
	return lane->base_offset + WEIR_TAIL_COUNT(claim);
}

/* Who gives up checksums for speed is not made to pay for an exact clock. */
static __always_inline uint64_t weir_direct_time(bool checksummed)
{
	return weir_now(checksummed ? CLOCK_REALTIME : CLOCK_REALTIME_COARSE);
}

/* Write what comes before the records, but for the checksum. */
static __always_inline void weir_lane_stamp(const struct weir_direct *direct,
					    const struct weir_lane *lane, uint64_t claim,
					    uint32_t length, uint32_t count, uint64_t time,
					    bool checksummed)
{
	struct weir_batch_header *header = (void *)weir_lane_batch(lane, claim);

	*header = (struct weir_batch_header){
		.length = weir_to_le32(length),
		.offset = weir_to_le64(weir_lane_offset(lane, claim)),
		.time = weir_to_le64(time),
		.count = weir_to_le16(count),
		.flags = weir_to_le16(checksummed ? WEIR_BATCH_ORIGIN : 0),
		.pid = direct->pid,
		.uid = direct->uid,
		.gid = direct->gid,
	};
	if (checksummed)
		memcpy(header + 1, &direct->origin, direct->origin_length);
}

static __always_inline void weir_lane_checksum(const struct weir_lane *lane, uint64_t claim,
					       uint32_t length)
{
	struct weir_batch_header *header = (void *)weir_lane_batch(lane, claim);

	header->crc = weir_to_le32(
		weir_batch_crc(header, length, lane->segment_id, WEIR_TAIL_LENGTH(claim)));
}

/*
 * End a claim; with no length, abort it. -ESTALE if we were fenced. Release,
 * paired with the acquire of readers and of the next holder.
 */
static __always_inline int weir_lane_publish(struct weir_direct *direct, struct weir_lane *lane,
					     uint64_t claim, uint32_t length, uint32_t count)
{
	uint64_t word = claim - lane->holder + WEIR_TAIL(length, count, 0);

	lane->seen = word & ~WEIR_TAIL_WAITERS;
	if (unlikely((claim & WEIR_TAIL_WAITERS) ||
		     !weir_lane_swap(lane, &claim, word, __ATOMIC_RELEASE)))
		return weir_lane_publish_slowly(direct, lane, length, count);
	weir_prefetch_batch(weir_lane_batch(lane, word) + WEIR_WRITE_AHEAD, true);
	return 0;
}

#endif /* WEIR_DIRECT_H */
