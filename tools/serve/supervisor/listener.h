/* SPDX-License-Identifier: MIT */
/* The TCP sockets that clients connect to. */
#ifndef WEIR_SERVE_LISTENER_H
#define WEIR_SERVE_LISTENER_H

#include "acceptor.h"

struct listener {
	int fd;
	union address address;
	/* Whether it is on loopback. The clients of any other go to the authenticator. */
	bool local;
	/* NULL and 0 stand for the address that the client connected to. */
	const char *advertised_host;
	uint16_t advertised_port;
	struct acceptor *acceptor;
};

struct listeners {
	struct listener *all;
	size_t count;
};

/* Refuse an outside address that the settings do not protect. Returns an exit status. */
int listeners_check(void);
/* Adopt systemd's sockets and bind those of the settings. Returns an exit status. */
int listeners_open(struct listeners *listeners);
/* The first that is local, or that is not. NULL if there is none. */
const struct listener *listeners_find(const struct listeners *listeners, bool local);

#endif /* WEIR_SERVE_LISTENER_H */
