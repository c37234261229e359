/* SPDX-License-Identifier: MIT */
/*
 * Writing a batch straight into a mapped segment: claim the segment's tail word, write the batch at
 * the length that the word gives, and publish the new length. <linux/weir.h> defines the word.
 *
 * In memory, a producer follows its own full batch with short ones for as long as nobody else
 * appends and that batch's time is fresh. They need no batch header, and without checksums no clock.
 */
#ifndef WEIR_DIRECT_H
#define WEIR_DIRECT_H

#include "encode.h"
#include "mapping.h"

/* A publish stalls until its batch's cache lines arrive, so prefetch this many bytes ahead. */
#define WEIR_WRITE_AHEAD 4096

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
	uint64_t seen; /* the tail word, as we last saw or left it, without WEIR_TAIL_WAITERS */
	uint64_t holder; /* our number, in its place in the tail word */
	/* Short batches may fill the segment up to here. It is 0 once we see a rival's append. */
	size_t short_end;
	struct weir_reference reference; /* our last full batch */
	const uint8_t *reference_at;
	uint64_t tick; /* @reference's time is fresh while the tick word has this value */
	uint64_t base_offset;
	uint64_t segment_id;
	uint64_t first_unsynced;
	/* With WEIR_ACKS_REPLICATED: our own unsynced offsets. @run is the latest range. */
	struct weir_run run, *runs;
	uint32_t run_count;
	uint32_t cursor;
	bool attached;
	bool allows_short;
	bool unsynced;
};

/* The sender's details, laid out as a direct producer writes them into each batch. */
struct weir_origin {
	struct weir_batch_origin fixed;
	char cgroup[WEIR_CGROUP_MAX];
};

/* What all of a producer's direct partitions share. */
struct weir_direct {
	const uint64_t *tick; /* the tick word; a zero of our own until it is mapped */
	uint64_t burst_start; /* when we began to count full batches that the ticker would save */
	uint32_t burst_count;
	__le32 pid;
	__le32 uid;
	__le32 gid;
	uint32_t origin_length; /* 0 until a topic with checksums joins */
	struct weir_origin origin;
	struct weir_mappings mappings;
};

/* A reading of the clock, and the tick word just before it. */
struct weir_moment {
	uint64_t tick;
	uint64_t time;
};

/* Fill @origin from /proc, as far as possible. Returns how many of its bytes a batch carries. */
uint32_t weir_origin_read(struct weir_origin *origin);
void weir_direct_init(struct weir_direct *direct, struct weir_handle *handle);
/* Unmap the tick word. It is read-only, so a forked child has it too. */
void weir_direct_destroy(struct weir_direct *direct);
/*
 * Claim the tail word, attaching and leasing a new segment as needed. -EDQUOT means that this
 * partition cannot be written directly.
 */
int weir_direct_claim(struct weir_direct *direct, struct weir_direct_partition *part,
		      uint32_t topic, uint32_t partition, struct weir_roll *roll, uint64_t *claim);
int weir_direct_publish_slowly(struct weir_direct *direct, struct weir_direct_partition *part,
			       uint32_t length, uint32_t count);
void weir_direct_detach(struct weir_direct *direct, struct weir_direct_partition *part);
/* Let short batches follow the full one that was just published at @claim. */
void weir_direct_set_reference(struct weir_direct *direct, struct weir_direct_partition *part,
			       uint64_t claim, struct weir_moment moment, bool checksummed);

/* How much of a full batch comes before its records. */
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

/* Take note of the tail word. If another has appended, our times must not fall behind theirs. */
static __always_inline void weir_direct_see(struct weir_direct_partition *part, uint64_t word)
{
	word &= ~WEIR_TAIL_WAITERS;
	if (word != part->seen)
		part->short_end = 0;
	part->seen = word;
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
		weir_direct_see(part, word);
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

/* Acquire, so that the clock is read after the word: the time is then no older than the tick. */
static __always_inline struct weir_moment weir_direct_read_clock(const struct weir_direct *direct)
{
	uint64_t tick = __atomic_load_n(direct->tick, __ATOMIC_ACQUIRE);

	return (struct weir_moment){ tick, weir_now(CLOCK_REALTIME) };
}

static __always_inline bool weir_direct_same_tick(const struct weir_direct *direct,
						  const struct weir_direct_partition *part)
{
	return weir_once(*direct->tick) == part->tick;
}

/*
 * May a record of @length bytes go in a short batch? With checksums each has a time of its own, and
 * weir_direct_delay_fits() has the last word.
 */
static __always_inline bool weir_direct_may_be_short(const struct weir_direct *direct,
						     const struct weir_direct_partition *part,
						     uint32_t length, bool checksummed)
{
	return WEIR_TAIL_LENGTH(part->seen) + length + weir_short_trailer_length(checksummed) <=
		       part->short_end &&
	       (checksummed || weir_direct_same_tick(direct, part));
}

/* Where to build @count records of @length bytes in all, under a claim for a full batch. */
static __always_inline uint8_t *weir_direct_place(const struct weir_direct *direct,
						  const struct weir_direct_partition *part,
						  uint64_t claim, uint32_t length, uint32_t count,
						  bool checksummed)
{
	bool is_short = count == 1 && weir_direct_may_be_short(direct, part, length, checksummed);

	return weir_direct_batch(part, claim) +
	       (is_short ? 0 : weir_direct_prefix(direct, checksummed));
}

static __always_inline bool weir_direct_delay_fits(const struct weir_direct_partition *part,
						   uint64_t time)
{
	return time - part->reference.time <= UINT32_MAX;
}

/* End the short batch whose record of @length bytes is in place. */
static __always_inline void weir_direct_short_trailer(const struct weir_direct_partition *part,
						      uint64_t claim, uint32_t length,
						      uint64_t time)
{
	uint8_t *batch = weir_direct_batch(part, claim);
	struct weir_short_trailer *trailer = (void *)(batch + length);

	trailer->delay = weir_to_le32(time - part->reference.time);
	trailer->crc = weir_to_le32(weir_short_crc(batch, length + sizeof(*trailer),
						   part->reference.seed,
						   weir_direct_offset(part, claim)));
}

/* Write what comes before the records of a full batch, once they are in place. */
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
	if (!checksummed)
		return;
	memcpy(header + 1, &direct->origin, direct->origin_length);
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

/* Finish and publish the short batch whose record is in place, but for its header. */
static __always_inline int weir_direct_publish_short(struct weir_direct *direct,
						     struct weir_direct_partition *part,
						     uint64_t claim, uint32_t value_length,
						     uint32_t info, uint64_t time, bool checksummed)
{
	uint32_t length = sizeof(struct weir_short_header) +
			  (info >> WEIR_RECORD_EXTRAS_SHIFT) * 8 + weir_pad(value_length);

	weir_encode_short_header(weir_direct_batch(part, claim), value_length,
				 WEIR_TAIL_LENGTH(claim) - part->reference.position, info);
	if (checksummed)
		weir_direct_short_trailer(part, claim, length, time);
	return weir_direct_publish_batch(direct, part, claim,
					 length + weir_short_trailer_length(checksummed), 1);
}

/* Finish and publish the full batch whose @count records of @length bytes in all are in place. */
static __always_inline int weir_direct_publish_full(struct weir_direct *direct,
						    struct weir_direct_partition *part,
						    uint64_t claim, uint32_t length, uint32_t count,
						    struct weir_moment moment, bool checksummed)
{
	int error;

	length += weir_direct_prefix(direct, checksummed);
	weir_direct_stamp(direct, part, claim, length, count, moment.time, checksummed);
	part->short_end = 0;
	error = weir_direct_publish_batch(direct, part, claim, length, count);
	if (!error && part->allows_short)
		weir_direct_set_reference(direct, part, claim, moment, checksummed);
	return error;
}

#endif /* WEIR_DIRECT_H */
