/* SPDX-License-Identifier: GPL-2.0 */
/* The whole lines that a consumer's polls give, for those who print or ship them as they come. */
#ifndef WEIR_SEARCH_TAIL_H
#define WEIR_SEARCH_TAIL_H

#include "../../common/sources.h"
#include "../record/pieces.h"

/* Fill in the first part of @sources, the callbacks and @context, and zero the rest. */
struct tail {
	struct sources sources;
	/* @view has its sender, and lasts until the call returns. */
	void (*on_line)(const struct record_view *view, uint64_t last_offset, void *context);
	void (*on_loss)(const struct weir_loss *loss, void *context);
	void *context;
	struct pieces pieces;
	int64_t paused_at; /* when it last was; the rest of a line cannot come meanwhile */
	int status;
};

/*
 * Poll once, without waiting. Returns how many records it took, or 0 after a loss or a deletion.
 * -EAGAIN: there is none yet. -ENODATA: there will be none. Any other error has been reported.
 */
int tail_step(struct tail *tail);
/* How long to wait for weir_consumer_fd(), before another step is due; -1 for no limit. */
int tail_timeout(const struct tail *tail);
/* Give the split lines that are marked as ended. */
void tail_give_ended(struct tail *tail);
/* Give the lines that still lack a piece, as far as they go. */
void tail_flush(struct tail *tail);
/* After -ESHUTDOWN: close the consumer, and open another once the store is back. An exit status. */
int tail_reopen(struct tail *tail);
int tail_close(struct tail *tail);

#endif /* WEIR_SEARCH_TAIL_H */
