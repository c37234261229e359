/* SPDX-License-Identifier: MIT */
/* The kernel's handle for appending to one topic, which is opened when it is needed. */
#ifndef WEIR_SERVE_PRODUCE_HANDLE_H
#define WEIR_SERVE_PRODUCE_HANDLE_H

#include "../base/loop.h"
#include "../topic/topic.h"

/* A zeroed one is closed. */
struct produce_handle {
	struct weir_producer *producer;
	int node;
	struct event *readable;
	bool cannot_sync; /* the topic or its store is in memory */
	bool is_idle;
	TAILQ_ENTRY(produce_handle) link;
};

/*
 * Have it open, and keep it so until produce_handle_idle(). The loop calls @on_results while any
 * are due. Returns 0 or a negative errno.
 */
int produce_handle_use(struct produce_handle *handle, const struct topic *topic,
		       event_callback_fn on_results, void *context);
/* No result is owed, so it may be closed to make room for another. */
void produce_handle_idle(struct produce_handle *handle);
void produce_handle_close(struct produce_handle *handle);

/* As weir_producer_append_start(), but WEIR_ACKS_SYNCED is lowered where there is no disk. */
int produce_handle_start(struct produce_handle *handle, struct weir_append *append);
/* The partition's oldest offset, or -1. */
int64_t produce_handle_log_start(const struct produce_handle *handle, uint32_t partition);
/* Whether a full topic makes an append wait for as long as its readers take. */
bool produce_handle_blocks(const struct produce_handle *handle);
/* Whether it fails the append instead. */
bool produce_handle_rejects(const struct produce_handle *handle);

#endif /* WEIR_SERVE_PRODUCE_HANDLE_H */
