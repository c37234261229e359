/* SPDX-License-Identifier: GPL-2.0 */
/* Two processes that pass the same records through a topic, or through a pipe. */
#ifndef WEIR_BENCH_TRANSFER_H
#define WEIR_BENCH_TRANSFER_H

#include <sys/types.h>

#include "../../common/util.h"

enum way {
	WAY_DIRECT,
	WAY_STAGED,
	WAY_WRITE
};
enum channel {
	CHANNEL_TOPIC,
	CHANNEL_PIPE
};

/* Set the first three and zero the rest. */
struct transfer {
	const char *topic;
	enum way way;
	/* A multiple of 8. */
	size_t record_size;

	pid_t receiver;
	/* A socket that tells the receiver what to expect, and on which it confirms the arrival. */
	int control;
	int pipe;
	int node;
	struct weir_producer *producer;
	uint64_t *record;
	uint64_t sequence;
};

/* These two say what went wrong, and return an exit status. */
int transfer_start(struct transfer *transfer);
/* *@rate is in records a second, from the first send until the last record is checked. */
int transfer_run(struct transfer *transfer, enum channel channel, uint64_t records, double *rate);
/* Also after a start that failed. */
void transfer_end(struct transfer *transfer);

#endif /* WEIR_BENCH_TRANSFER_H */
