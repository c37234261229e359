/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TAIL_H
#define WEIR_TAIL_H

#include <linux/xarray.h>

struct weir_partition;
struct weir_segment;

/*
 * The end of the log: the open segment and its tail word.
 *
 *	  63       62         61        60      47 46       25 24          0
 *	+--------+---------+--------------+----------+-----------+-------------+
 *	| SEALED | WAITERS | KERNEL_WANTS |  holder  |   count   | length / 8  |
 *	+--------+---------+--------------+----------+-----------+-------------+
 *
 *	segment: | published batches | the holder's batch |        free        |
 *		 0                 length                                    size
 *
 * A writer claims the word, writes past the length, and publishes the new length and count, which
 * ends its claim. Readers watch the word and read only below the length. <linux/weir.h> has the
 * direct producers' side of this. The appender claims with KERNEL_WANTS, and has no number.
 *
 * Direct producers can write anything to the word. So the kernel keeps its own length and count in
 * the segment, and changes the word only by operations that cannot be made to retry.
 */
struct weir_tail {
	u64 end; /* the offset that the next record gets */
	struct xarray holders; /* each direct producer's struct pid, by its number */
	u64 claim; /* a claimed tail word that somebody waits for, or 0 */
	unsigned long claim_since;
	struct pid *fenced; /* the last producer whose claim was taken away */
	u64 fences;
};

/* Give the calling process a holder number. This sleeps, so it alone is called with no lock. */
int weir_tail_add_holder(struct weir_partition *part, u32 *holder);
void weir_tail_remove_holder(struct weir_partition *part, u32 holder);
struct pid *weir_tail_holder_pid(struct weir_partition *part, u32 holder);

/* Catch up with direct producers. Returns the open segment, if there is one. */
struct weir_segment *weir_tail_observe(struct weir_partition *part);
/* Make the next direct publisher enter the kernel, then catch up. */
struct weir_segment *weir_tail_watch(struct weir_partition *part);
void weir_tail_seal(struct weir_partition *part);
/*
 * Publish a batch that was written at the published length. This ends @holder's claim, or with 0
 * the kernel's.
 */
void weir_tail_publish(struct weir_partition *part, struct weir_segment *segment, u32 length,
		       u32 count, u32 holder);

/* Who has claimed @segment, or 0. */
u32 weir_tail_holder(const struct weir_segment *segment);
/* Take the claim away from the process @holder, by sealing the open segment. */
void weir_tail_fence(struct weir_partition *part, struct pid *holder);
/*
 * For a writer that finds the tail claimed: true if it must wait. The partition is then woken and
 * its appender run when the claim ends. A holder past the stall limit is fenced.
 */
bool weir_tail_contend(struct weir_partition *part);

/* The open segment, rolled to the spare if the batch would not fit. NULL if there is none. */
struct weir_segment *weir_tail_make_room(struct weir_partition *part, u32 length, u32 count);

#endif /* WEIR_TAIL_H */
