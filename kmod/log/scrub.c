// SPDX-License-Identifier: GPL-2.0
/*
 * Clearing retired records out of a reused memory segment.
 *
 * Past its published length, a reused segment still has the bytes of earlier laps, and a mapping
 * shows them. Clearing it at every reuse would slow all producers. But a client that was attached
 * while those records were in the ring could have read them anyway. So a segment is cleared only
 * for a client that came later, and it does not matter how that one got its access.
 */

#include "log/scrub.h"

static bool answered(struct weir_partition *part, u64 ticket)
{
	return weir_locked(&part->lock, part->appender.answered >= ticket || part->dead);
}

int weir_scrub_for(struct weir_partition *part, struct weir_segment *segment, u64 first_visible)
{
	u64 ticket = 0;

	spin_lock(&part->lock);
	if (weir_scrub_needed(segment, first_visible)) {
		segment->scrub_wanted = true;
		part->scrub_wanted = true;
		ticket = weir_append_ask(&part->appender, 0);
	}
	spin_unlock(&part->lock);
	return ticket && wait_event_killable(part->wait, answered(part, ticket)) ? -EINTR : 0;
}

/* Keep direct producers off the bytes past the published length. False if one may be there. */
static bool exclude_producers(struct weir_partition *part, struct weir_segment *segment)
{
	if (!segment->writer_file)
		return true;
	if (!segment->sealed) {
		atomic64_or(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
		weir_tail_watch(part);
	}
	/* A producer that was fenced comes back for the batch that it had written. */
	if (segment->sealed) {
		segment->scrub_wanted = false;
		return !segment->writer_leases;
	}
	/* A producer holds the tail word. The end of its claim will run the appender again. */
	if (weir_tail_holder(segment)) {
		part->scrub_wanted = true;
		return false;
	}
	segment->kernel_writing = true;
	return true;
}

static int write_zeros(struct weir_segment *segment, u32 from)
{
	const void *zeros = page_address(ZERO_PAGE(0));
	int err = 0;

	while (!err && from < segment->size) {
		u32 length = min_t(u32, PAGE_SIZE - offset_in_page(from), segment->size - from);

		err = weir_file_write(segment->file, zeros, length, from);
		from += length;
	}
	return err;
}

/* Drops the lock for a while. */
static void scrub(struct weir_partition *part, struct weir_segment *segment)
	__must_hold(&part->lock)
{
	u32 length = segment->length;
	int err;

	weir_segment_get(segment);
	spin_unlock(&part->lock);
	err = write_zeros(segment, length);
	spin_lock(&part->lock);
	segment->reused = err;
	segment->scrub_wanted = false;
	if (segment->kernel_writing && !segment->sealed)
		weir_tail_publish(part, segment, 0, 0, 0);
	weir_segment_put(segment);
}

/* The oldest segment from @sequence on that somebody has asked for. */
static struct weir_segment *next_wanted(const struct weir_partition *part, u64 sequence)
{
	for (u32 i = 0; i < part->ring.nr; i++)
		if (part->ring.segments[i]->scrub_wanted &&
		    part->ring.segments[i]->sequence >= sequence)
			return part->ring.segments[i];
	return NULL;
}

void weir_scrub_run(struct weir_partition *part)
{
	struct weir_segment *segment;
	u64 sequence = 0;
	bool wanted;

	spin_lock(&part->lock);
	wanted = part->scrub_wanted;
	part->scrub_wanted = false;
	/* A rewrite may change the ring whenever the lock is dropped. */
	while (wanted && (segment = next_wanted(part, sequence))) {
		sequence = segment->sequence + 1;
		if (exclude_producers(part, segment))
			scrub(part, segment);
	}
	spin_unlock(&part->lock);
}
