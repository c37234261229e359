/* SPDX-License-Identifier: GPL-2.0 */
/* A pass over one segment's batches, which finds the way on after damage. */
#ifndef WEIR_OFFLINE_SCAN_H
#define WEIR_OFFLINE_SCAN_H

#include "window.h"

struct scan {
	struct window window;
	uint64_t id;
	uint32_t length; /* no batch goes past this byte */
	uint64_t end; /* or this offset */
	uint32_t position;
	uint64_t due;
	uint64_t wasted; /* bytes summed for CRCs that did not match */
	bool guessed; /* a search led here, so this batch may be bytes in a value */

	/* What the last check found at @position. */
	struct weir_batch_view batch;
	const uint8_t *bytes;
	bool uncommitted; /* by its CRC; the journal may have its commit */
};

/* Is there a batch here with the right CRC, whichever record it starts with? */
bool scan_peek(struct scan *scan);
/* Is the batch that is due here? */
bool scan_check(struct scan *scan);
void scan_advance(struct scan *scan);
/* Step over damage to the next good batch, which is then due. False at the end. */
bool scan_resync(struct scan *scan);
/*
 * If the batch that was just checked is guessed, clear its attestation: it may be a forgery inside
 * another record's value.
 */
void scan_unattest(struct scan *scan);

#endif /* WEIR_OFFLINE_SCAN_H */
