/* SPDX-License-Identifier: MIT */
/*
 * The supervisor owns the listeners, and passes each connection to the process that serves it.
 * It reads no client's bytes.
 *
 *   loopback listener --> peer.c: which user? ----------> that user's backlog --> its worker
 *   any other --> a backlog --> the authenticator --> authenticator.c --^
 */
#ifndef WEIR_SERVE_SUPERVISOR_H
#define WEIR_SERVE_SUPERVISOR_H

/* Serve, by the settings, until a signal says to stop. Returns an exit status. */
int supervisor_run(void);

#endif /* WEIR_SERVE_SUPERVISOR_H */
