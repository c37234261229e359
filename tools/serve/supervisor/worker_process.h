/* SPDX-License-Identifier: MIT */
/*
 * The start of a worker. It is this program run afresh, so that a process of one user holds nothing
 * of the memory of root's supervisor or of other users. It changes user only after the exec, so
 * there is no moment at which that user could trace it.
 */
#ifndef WEIR_SERVE_WORKER_PROCESS_H
#define WEIR_SERVE_WORKER_PROCESS_H

#include "child.h"

/* main() passes control to worker_process_run() if this is its first argument. */
#define WORKER_ARGUMENT "--worker"

/* @counters_fd holds the user's struct counters. Returns NULL, after a message, on failure. */
struct child *worker_process_start(struct role *role, uid_t uid, int counters_fd);
/* Returns an exit status. */
int worker_process_run(const char *uid);

#endif /* WEIR_SERVE_WORKER_PROCESS_H */
