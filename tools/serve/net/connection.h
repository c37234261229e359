/* SPDX-License-Identifier: MIT */
/* A worker's connections. */
#ifndef WEIR_SERVE_CONNECTION_H
#define WEIR_SERVE_CONNECTION_H

#include "request.h"

/* Take over the socket @fd, and call @dispatch with each request that comes. */
void connection_open(int fd, const struct client *client,
		     void (*dispatch)(struct request *request));

/* How much more the requests and unsent responses may take before connections are closed. */
size_t connection_memory_left(void);

#endif /* WEIR_SERVE_CONNECTION_H */
