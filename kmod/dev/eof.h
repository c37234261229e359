/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_EOF_H
#define WEIR_EOF_H

#include <linux/timer.h>
#include <linux/wait.h>

struct weir_topic;
struct xarray;

/* What a reader keeps for a topic with WEIR_TOPIC_EOF. Its lock covers the calls below. */
struct weir_eof {
	bool reached; /* the last read gave the end of file, or must wait for a transaction */
	bool held; /* an open transaction has kept it from the end since it was last there */
	u32 outruns; /* waits in a row for pending writes, during which more were accepted */
	struct inode *node;
	struct wait_queue_entry news; /* on the stream's queue, once it has @reached the end */
	struct timer_list touch_timer;
	unsigned long touch_delay;
};

void weir_eof_init(struct weir_eof *eof, struct inode *node);
/*
 * Wait for the pending writes. -EAGAIN if they keep coming, and the reader should end without.
 * -EBUSY if one of its @cursors has to wait for an open transaction first.
 */
int weir_eof_catch_up(struct weir_eof *eof, struct weir_topic *topic, struct xarray *cursors);
/* The reader is given the end of file. From now on, a wake-up of @wait changes the node's mtime. */
void weir_eof_reach(struct weir_eof *eof, wait_queue_head_t *wait);
void weir_eof_release(struct weir_eof *eof, wait_queue_head_t *wait);

#endif /* WEIR_EOF_H */
