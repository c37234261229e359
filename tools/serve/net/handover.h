/* SPDX-License-Identifier: MIT */
/* Passing a client's socket to another of the gateway's processes, over a SOCK_SEQPACKET pair. */
#ifndef WEIR_SERVE_HANDOVER_H
#define WEIR_SERVE_HANDOVER_H

#include <netinet/in.h>

#include "../../common/util.h"

struct client {
	char host[256]; /* with @port, where this client is told that the broker is */
	uint16_t port;
	char address[INET6_ADDRSTRLEN]; /* the client's own */
	uint32_t uid;
};

/* Neither waits. The sender still has to close its @fd. -EAGAIN: the receiver is behind. */
int handover_send(int channel, int fd, const struct client *client);
/*
 * Returns the socket. -EAGAIN: none is waiting. -EPIPE: the sender has gone. -EBADMSG: a message
 * was taken but was of no use, as when this process has no descriptor left.
 */
int handover_receive(int channel, struct client *client);

#endif /* WEIR_SERVE_HANDOVER_H */
