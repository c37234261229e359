/* SPDX-License-Identifier: GPL-2.0 */
/* A flow is an honest topic with one writer and one reader, which are threads of one process. */
#ifndef STRESS_FLOW_H
#define STRESS_FLOW_H

#include "common/records.h"
#include "stress.h"

#define FLOW_GROUP "auditors"
/* The writer stays less than this far ahead of the reader. */
#define FATES 65536

/* What the writer was told of a record. */
enum fate {
	UNSURE,
	STORED,
	REFUSED
};

enum way_in {
	WRITES,
	STAGES,
	WRITES_DIRECTLY,
	TRANSACTS
};

enum way_out {
	READS,
	MAPS,
	COPIES,
	JOINS_GROUP
};

struct flow {
	const char *topic;
	uint32_t flags;
	enum way_in way_in;
	enum way_out way_out;
	enum weir_acks acks;
	bool overrun; /* the reader lets itself be overtaken */

	unsigned int index;
	uint64_t writer_random;
	uint64_t reader_random;
	atomic_bool writing;
	atomic_bool written;
	atomic_ulong judged; /* every record below has its fate */
	atomic_ulong accounted; /* and the reader has finished with these */
	uint8_t fates[FATES];
};

/* Fails unless an outage since the count was @outages, or a failed allocation, explains @error. */
void flow_excuse(const struct flow *flow, int error, unsigned int outages);
/*
 * Pause between two tries. The pause is longer in an outage, or retries would starve the attach in
 * a slow guest.
 */
void flow_pause(unsigned int usual_ms);
void *flow_write(void *argument);
void *flow_read(void *argument);

#endif /* STRESS_FLOW_H */
