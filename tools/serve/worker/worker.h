/* SPDX-License-Identifier: MIT */
/* The process that serves one Unix user's clients. */
#ifndef WEIR_SERVE_WORKER_H
#define WEIR_SERVE_WORKER_H

/*
 * Serve the sockets that handover_send() passes over @channel, until its other end closes. The
 * process must already be the user. Returns the exit status.
 */
int worker_run(int channel);

#endif /* WEIR_SERVE_WORKER_H */
