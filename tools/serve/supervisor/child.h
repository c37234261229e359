/* SPDX-License-Identifier: MIT */
/* The supervisor's processes: starting them, relaying their logs, and reaping them. */
#ifndef WEIR_SERVE_CHILD_H
#define WEIR_SERVE_CHILD_H

#include <limits.h>
#include <sys/queue.h>

#include "../base/log.h"
#include "../base/loop.h"

/* A new process has these descriptors, standard error, /dev/null for 0 and 1, and no others. */
enum {
	CHILD_CHANNEL = 3,
	/* A pipe to the supervisor, which is to replace standard error. */
	CHILD_LOG,
	CHILD_EXTRA,
	CHILD_DESCRIPTORS
};

/* What one process after another does, and what lasts from each to the next. */
struct role {
	/* For the log: "the worker of alice". */
	char *name;
	struct log_limit log_limit;
};

struct child {
	LIST_ENTRY(child) link;
	struct role *role;
	pid_t pid;
	/* The supervisor's end, or -1 once that is closed. */
	int channel;
	/* If not NULL, called once the process is gone, just before this is freed. */
	void (*ended)(void *context);
	void *context;
	struct event *log;
	size_t line_length;
	char line[PIPE_BUF];
};

/* A process limits each of its messages itself, so this only stops one that has gone wrong. */
#define ROLE_LOG_LINES 200

/*
 * Call @run in a new process, which ends with its result and has a copy of @extra as CHILD_EXTRA.
 * Returns NULL, after a message, on failure.
 */
struct child *child_start(struct role *role, int extra, int (*run)(void *argument), void *argument);
/* This asks it to end, when it has done what it must. */
void child_close_channel(struct child *child);
/* By a signal, such as SIGSTOP. */
bool child_is_stopped(const struct child *child);

/* Call this after SIGCHLD. */
void children_reap(void);
void children_signal(int signal);
bool children_remain(void);

#endif /* WEIR_SERVE_CHILD_H */
