/* SPDX-License-Identifier: MIT */
/* The process's one event loop, and threads for the calls that would block it. */
#ifndef WEIR_SERVE_LOOP_H
#define WEIR_SERVE_LOOP_H

#include <event2/event.h>

#include "../../common/report.h"

extern struct event_base *event_loop;

/* Make a new loop. A forked child calls it too, and never touches its parent's. */
void loop_init(void);
/* Milliseconds by CLOCK_MONOTONIC. */
int64_t loop_now(void);
/* Have @event fire after that long, in place of any earlier time-out. */
void timer_start(struct event *event, int64_t ms);

/* A thread and its queue of jobs. A zeroed one starts with its first job. */
struct background {
	struct background_queue *queue;
};

/*
 * Call @work on that thread, after its earlier jobs, and then any @done in the loop. @work may touch
 * nothing that the loop uses meanwhile, and may not call note().
 */
void background_run(struct background *thread, void (*work)(void *context),
		    void (*done)(void *context), void *context);

#endif /* WEIR_SERVE_LOOP_H */
