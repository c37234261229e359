/* SPDX-License-Identifier: MIT */
/* Answering "weir metrics" and "weir doctor". base/status.h has the protocol. */
#ifndef WEIR_SERVE_STATUS_SOCKET_H
#define WEIR_SERVE_STATUS_SOCKET_H

#include "../base/status.h"
#include "acceptor.h"
#include "authenticator.h"

struct status_socket {
	/* What it reports. */
	struct address_text address;
	const struct users *users;
	const struct authenticator *authenticator;
	const struct gateway_totals *totals;

	struct acceptor *acceptor;
};

/* Call it with all but @acceptor set. Returns an exit status. */
int status_socket_open(struct status_socket *status);

#endif /* WEIR_SERVE_STATUS_SOCKET_H */
