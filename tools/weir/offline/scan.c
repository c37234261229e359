// SPDX-License-Identifier: GPL-2.0
/* What kmod/walk.c does in the kernel. */
#include "scan.h"

/* A forged segment could otherwise make every header cost its whole length. */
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

	if (scan->wasted > WASTE_MAX)
		return false;
	scan->bytes = window_look(&scan->window, scan->position, batch->length);
	if (batch->crc == weir_batch_crc(scan->bytes, batch->length, scan->id, scan->position))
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

bool scan_resync(struct scan *scan)
{
	for (;;) {
		/* A header's first 8 bytes hold its length, which is never 0. */
		scan->position = window_skip_zeros(&scan->window, scan->position + 8, scan->length);
		if (scan->position >= scan->length)
			return false;
		if (parse_header(scan) && scan->batch.offset > scan->due && ends_in_range(scan) &&
		    crc_matches(scan)) {
			scan->due = scan->batch.offset;
			return true;
		}
	}
}
