/* SPDX-License-Identifier: MIT */
/* The operator's settings that a worker needs. */
#ifndef WEIR_SERVE_CONFIG_H
#define WEIR_SERVE_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

/* The supervisor sends each new worker a copy of these bytes, so there can be no pointers here. */
struct config {
	/* The size of a topic that a client makes, or 0 if the operator gave none. */
	uint64_t topic_size;
	/* How long an idle group keeps its offsets: offsets.retention.minutes. */
	int64_t offsets_retention_ms;
	/* The partitions of a topic whose client asks for no number: Kafka's num.partitions. */
	uint32_t partitions;
	/* Whether Metadata creates the topics that it is asked for: auto.create.topics.enable. */
	bool auto_create;
};

extern struct config config;

#endif /* WEIR_SERVE_CONFIG_H */
