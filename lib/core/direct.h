/* SPDX-License-Identifier: MIT */
/*
 * Writing a batch straight into a mapped segment: claim the segment's tail word, write the batch at
 * the length that the word gives, and publish the new length. <linux/weir.h> defines the word.
 */
#ifndef WEIR_DIRECT_H
#define WEIR_DIRECT_H

#include "mapping.h"

/* A publish stalls until its batch's cache lines arrive, so prefetch this many bytes ahead. */
#define WEIR_WRITE_AHEAD 1024

#define WEIR_TAIL_TAKEN \
	(WEIR_TAIL_SEALED | WEIR_TAIL_KERNEL_WANTS | WEIR_TAIL(0, 0, WEIR_TAIL_HOLDER_MAX))

/* Offsets from @first to before @end. */
struct weir_run {
	uint64_t first;
	uint64_t end;
};

/* What a producer keeps for a partition that it writes directly. */
struct weir_direct_partition {
	struct weir_mapping mapping; /* empty without a lease */
	uint64_t seen; /* the tail word, as we last saw or left it */
	uint64_t holder; /* our number, in its place in the tail word */
	uint64_t base_offset;
	uint64_t segment_id;
	uint64_t first_unsynced;
	/* With WEIR_ACKS_REPLICATED: our own unsynced offsets. @run is the latest range. */
	struct weir_run run, *runs;
	uint32_t run_count;
	uint32_t cursor;
	bool attached;
	bool unsynced;
};

/* The sender's details, laid out as a direct producer writes them into each batch. */
struct weir_origin {
	struct weir_batch_origin fixed;
	char cgroup[WEIR_CGROUP_MAX];
};

/* What all of a producer's direct partitions share. */
struct weir_direct {
	__le32 pid;
	__le32 uid;
	__le32 gid;
	uint32_t origin_length; /* 0 until a topic with checksums joins */
	struct weir_origin origin;
	struct weir_mappings mappings;
};

/* Fill @origin from /proc, as far as possible. Returns how many of its bytes a batch carries. */
uint32_t weir_origin_read(struct weir_origin *origin);
void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle);
/*
 * Claim the tail word, attaching and leasing a new segment as needed. -EDQUOT means that this
 * partition cannot be written directly.
 */
int weir_direct_claim(struct weir_direct *direct, struct weir_direct_partition *part,
		      uint32_t topic, uint32_t partition, struct weir_roll *roll, uint64_t *claim);
int weir_direct_publish_slowly(struct weir_direct *direct, struct weir_direct_partition *part,
			       uint32_t length, uint32_t count);
void weir_direct_detach(struct weir_direct *direct, struct weir_direct_partition *part);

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

static __always_inline uint8_t *weir_direct_batch(const struct weir_direct_partition *part,
						  uint64_t claim)
{
	return part->mapping.bytes + WEIR_TAIL_LENGTH(claim);
}

static __always_inline bool weir_direct_swap(struct weir_direct_partition *part, uint64_t *from,
					     uint64_t to, int order)
{
	return __atomic_compare_exchange_n(part->mapping.tail, from, to, false, order,
					   __ATOMIC_RELAXED);
}

/*
 * Claim the tail word, if nothing was appended since we last saw it. Loading it first would fetch
 * its cache line twice, to read and then to write. *@claim is the word as we swapped it in.
 * Acquire, paired with the last holder's publish.
 */
static __always_inline bool weir_direct_try_claim(struct weir_direct_partition *part,
						  uint32_t length, uint32_t count, uint64_t *claim)
{
	uint64_t word = part->seen;

	if (unlikely((word & WEIR_TAIL_TAKEN) ||
		     !weir_batch_fits(word, length, count, part->mapping.ready)))
		return false;
	/* A reader has probably pulled this cache line away, to read the end of the last batch. */
	weir_prefetch(weir_direct_batch(part, word), true);
	if (unlikely(!weir_direct_swap(part, &word, word | part->holder, __ATOMIC_ACQUIRE)) &&
	    (word != (part->seen | WEIR_TAIL_WAITERS) ||
	     !weir_direct_swap(part, &word, word | part->holder, __ATOMIC_ACQUIRE))) {
		part->seen = word;
		return false;
	}
	*claim = word | part->holder;
	return true;
}

static __always_inline uint64_t weir_direct_offset(const struct weir_direct_partition *part,
						   uint64_t claim)
{
	return part->base_offset + WEIR_TAIL_COUNT(claim);
}

/* A topic without checksums is built for speed, so it gets the cheaper, coarse clock. */
static __always_inline uint64_t weir_direct_time(bool checksummed)
{
	return weir_now(checksummed ? CLOCK_REALTIME : CLOCK_REALTIME_COARSE);
}

/* Write what comes before the records, but for the checksum. */
static __always_inline void weir_direct_stamp(const struct weir_direct *direct,
					      const struct weir_direct_partition *part,
					      uint64_t claim, uint32_t length, uint32_t count,
					      uint64_t time, bool checksummed)
{
	struct weir_batch_header *header = (void *)weir_direct_batch(part, claim);

	*header = (struct weir_batch_header){
		.length = weir_to_le32(length),
		.offset = weir_to_le64(weir_direct_offset(part, claim)),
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

static __always_inline void weir_direct_checksum(const struct weir_direct_partition *part,
						 uint64_t claim, uint32_t length)
{
	struct weir_batch_header *header = (void *)weir_direct_batch(part, claim);

	header->crc = weir_to_le32(
		weir_batch_crc(header, length, part->segment_id, WEIR_TAIL_LENGTH(claim)));
}

/*
 * End a claim; with no length, abort it. -ESTALE if we were fenced. Release,
 * paired with the acquire of readers and of the next holder.
 */
static __always_inline int weir_direct_publish_batch(struct weir_direct *direct,
						     struct weir_direct_partition *part,
						     uint64_t claim, uint32_t length,
						     uint32_t count)
{
	uint64_t word = claim - part->holder + WEIR_TAIL(length, count, 0);

	part->seen = word & ~WEIR_TAIL_WAITERS;
	if (unlikely((claim & WEIR_TAIL_WAITERS) ||
		     !weir_direct_swap(part, &claim, word, __ATOMIC_RELEASE)))
		return weir_direct_publish_slowly(direct, part, length, count);
	weir_prefetch_batch(weir_direct_batch(part, word) + WEIR_WRITE_AHEAD, true);
	return 0;
}

#endif /* WEIR_DIRECT_H */
