/* SPDX-License-Identifier: MIT */
/*
 * The connections on their way to one process, which is started when the first comes. A process
 * that takes none fills only its own backlog, and the supervisor never waits for it.
 */
#ifndef WEIR_SERVE_BACKLOG_H
#define WEIR_SERVE_BACKLOG_H

#include "../net/handover.h"
#include "child.h"

struct backlog {
	struct role role;
	/* Returns NULL, after a message, on failure. */
	struct child *(*start)(struct backlog *backlog);
	/* Called when @child has been set, and before its channel is closed. */
	void (*attach)(struct backlog *backlog);
	void (*detach)(struct backlog *backlog);
	/* The least time between two starts, so that a process which keeps dying costs little. */
	int64_t restart_ms;
	size_t limit;

	/* backlog_init() sets the rest. */
	struct child *child;
	STAILQ_HEAD(, waiting) waiting;
	size_t count;
	struct event *writable;
	struct event *restart;
	int64_t next_start;
	struct log_limit drop_limit;
	uint64_t added;
	uint64_t dropped;
	uint64_t starts;
};

void backlog_init(struct backlog *backlog);
/* Takes over @fd. */
void backlog_add(struct backlog *backlog, int fd, const struct client *client);
/* Send to @child from now on. The process that it replaces has its channel closed. */
void backlog_set_child(struct backlog *backlog, struct child *child);
/* Close the waiting connections and the channel. */
void backlog_stop(struct backlog *backlog);

#endif /* WEIR_SERVE_BACKLOG_H */
