/* SPDX-License-Identifier: MIT */
/*
 * What a worker counts for "weir metrics". Each user has a page of these, which only that user's
 * worker and the supervisor map. Only the worker's event loop writes them: counters->groups++.
 */
#ifndef WEIR_SERVE_COUNTERS_H
#define WEIR_SERVE_COUNTERS_H

#include <stdint.h>

/* Above every API key that the gateway serves. */
#define COUNTED_APIS 96

struct counters {
	/* These four describe the present, and the supervisor clears them when a worker ends. */
	uint64_t connections;
	uint64_t groups;
	uint64_t members;
	uint64_t state_bytes; /* in use, of state_room() */

	/* The rest are totals, which the user's next worker continues. */
	uint64_t bad_requests; /* each cost its client the connection */
	uint64_t received_bytes;
	uint64_t sent_bytes;
	uint64_t produced_records;
	uint64_t fetched_records;
	uint64_t requests[COUNTED_APIS]; /* by API key */
	uint64_t errors[COUNTED_APIS]; /* responses that held at least one error code */
};

/* Never NULL, so that a program with no supervisor, such as a fuzzer, can count too. */
extern struct counters *counters;

#endif /* WEIR_SERVE_COUNTERS_H */
