/* SPDX-License-Identifier: MIT */
/*
 * What a running gateway tells "weir metrics" and "weir doctor". It listens on an abstract Unix
 * socket whose name starts with STATUS_SOCKET_PREFIX, and reads nothing from it. A caller gets a
 * struct gateway_status, and then its struct user_status entries in the order of their uids.
 *
 * Root and the user who runs the gateway are told everything, and others only about themselves.
 * Anyone can listen on such a name, so a caller must check with SO_PEERCRED who is answering.
 */
#ifndef WEIR_SERVE_STATUS_H
#define WEIR_SERVE_STATUS_H

#include "counters.h"

#define STATUS_SOCKET_PREFIX "weir-serve/"

/* Every number has 64 bits, so that 32-bit and 64-bit programs agree. */
struct user_status {
	uint64_t uid;
	uint64_t accepted;
	/* Closed because too many were waiting for the worker, or because none could start. */
	uint64_t dropped;
	uint64_t waiting;
	uint64_t worker_starts;
	/* 0 while there is no worker. */
	uint64_t worker_pid;
	uint64_t worker_stopped;
	struct counters counters;
};

/* All zeros for a caller who is told only about itself. */
struct gateway_totals {
	uint64_t refused_users;
	uint64_t last_refused_uid;
	uint64_t unidentified;
	uint64_t outside;
	uint64_t outside_dropped;
	uint64_t authenticated;
	/* In seconds since 1970, or 0 with no certificate. */
	uint64_t certificate_end;
};

struct gateway_status {
	/* STATUS_LAYOUT, which differs in a release that has other fields. */
	uint64_t layout;
	/* That of its first listener. */
	char address[64];
	uint64_t user_count;
	struct gateway_totals totals;
	/* By API key, and empty for one that is not served. */
	char api_names[COUNTED_APIS][32];
};

#define STATUS_LAYOUT ((uint64_t)sizeof(struct gateway_status) << 32 | sizeof(struct user_status))

#endif /* WEIR_SERVE_STATUS_H */
