// SPDX-License-Identifier: GPL-2.0
/* Walking a segment's batches, and resuming after damage at the same place as the module would. */
#include <weir/damage.h>

#include "scan.h"

/*
 * The most bytes to checksum in vain. In a forged segment, every 8 bytes could look like the header
 * of a huge batch.
 */
#define WASTE_MAX (4ULL * WEIR_SEGMENT_MAX)

static bool parse_header(struct scan *scan)
{
	const uint32_t size = sizeof(struct weir_batch_header);

	return scan->position + size <= scan->length &&
	       weir_batch_parse(window_look(&scan->window, scan->position, size),
				scan->length - scan->position, &scan->batch);
}

static bool crc_matches(struct scan *scan)
{
	const struct weir_batch_view *batch = &scan->batch;
	uint32_t crc;

	if (scan->wasted > WASTE_MAX)
		return false;
	scan->bytes = window_look(&scan->window, scan->position, batch->length);
	crc = weir_batch_crc(scan->bytes, batch->length, scan->id, scan->position);
	scan->uncommitted = weir_batch_uncommitted(batch, crc);
	if (batch->crc == crc || scan->uncommitted)
		return true;
	scan->wasted += batch->length;
	return false;
}

static bool ends_in_range(const struct scan *scan)
{
	return scan->batch.offset + scan->batch.count <= scan->end;
}

bool scan_peek(struct scan *scan)
{
	return parse_header(scan) && crc_matches(scan);
}

bool scan_check(struct scan *scan)
{
	return parse_header(scan) && weir_batch_follows(&scan->batch, scan->due) &&
	       ends_in_range(scan) && crc_matches(scan);
}

void scan_advance(struct scan *scan)
{
	scan->position += scan->batch.length;
	scan->due = scan->batch.offset + scan->batch.count;
}

static bool copy_from_batch(void *context, __u32 at, void *to, __u32 length)
{
	struct scan *scan = context;

	memcpy(to, window_look(&scan->window, scan->position + at, length), length);
	return true;
}

/* Go to where the damaged batch seems to end, if the batch that is due after it is there. */
static bool step_over(struct scan *scan)
{
	const uint32_t position = scan->position;
	struct weir_batch_ends ends;

	if (position >= scan->length ||
	    !weir_batch_measure(copy_from_batch, scan, scan->length - position, scan->due, &ends))
		return false;
	scan->due += ends.count;
	for (size_t i = 0; i < sizeof(ends.lengths) / sizeof(*ends.lengths); i++) {
		scan->position = position + ends.lengths[i];
		if (ends.lengths[i] && scan_check(scan)) {
			scan->guessed |= !ends.sure;
			return true;
		}
	}
	scan->due -= ends.count;
	scan->position = position;
	return false;
}

static bool find_batch(void *context, __u32 *position, struct weir_batch_view *batch)
{
	struct scan *scan = context;

	for (;; *position += 8) {
		/* A header's first 8 bytes hold its length, which is never 0. */
		*position = window_skip_zeros(&scan->window, *position, scan->length);
		scan->position = *position;
		if (scan->position >= scan->length)
			return false;
		if (parse_header(scan) && scan->batch.offset > scan->due && ends_in_range(scan) &&
		    crc_matches(scan)) {
			*batch = scan->batch;
			return true;
		}
	}
}

bool scan_resync(struct scan *scan)
{
	__u32 position = scan->position + 8;

	if (step_over(scan))
		return true;
	if (!weir_batch_search(find_batch, scan, &position))
		return false;
	scan->position = position;
	scan->guessed = true;
	if (!parse_header(scan))
		return false;
	scan->due = scan->batch.offset;
	return true;
}

void scan_unattest(struct scan *scan)
{
	/* The window is a private copy. */
	struct weir_batch_header *header = (void *)scan->bytes;

	if (!scan->guessed)
		return;
	scan->batch.flags &= ~WEIR_BATCH_VOUCHED;
	header->flags = weir_to_le16(scan->batch.flags);
	if (weir_batch_has_producer(&scan->batch))
		((struct weir_batch_producer *)(header + 1))->id = 0;
}
