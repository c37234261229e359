/* SPDX-License-Identifier: MIT */
/* Which Unix user is at the other end of a loopback connection. */
#ifndef WEIR_SERVE_PEER_H
#define WEIR_SERVE_PEER_H

#include <sys/types.h>

#include "address.h"

/* Returns an exit status, after a message if the kernel cannot say. @listening is a listener's. */
int peer_lookup_start(const union address *listening);
/* @fd was accepted at @own from @peer. -ENOTCONN if the peer has closed, or is not on this host. */
int peer_user(int fd, const union address *own, const union address *peer, uid_t *uid);

#endif /* WEIR_SERVE_PEER_H */
