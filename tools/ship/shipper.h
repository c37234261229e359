/* SPDX-License-Identifier: GPL-2.0 */
/* Gathering a group's lines into batches, and committing each once its sink has it. */
#ifndef WEIR_SHIP_SHIPPER_H
#define WEIR_SHIP_SHIPPER_H

#include <weir-filter.h>

#include "../weir/admin/service_metrics.h"
#include "../weir/search/tail.h"
#include "sink.h"

/* Fill in the first part of @tail.sources and the fields before the gap, and zero the rest. */
struct shipper {
	struct tail tail;
	struct sink *sink;
	const char *refused_topic; /* NULL for the user's own */
	size_t batch_records;
	size_t batch_bytes;
	int64_t linger_ms;
	int64_t retry_ms; /* how long an outage may last; negative for ever */

	struct service_metrics *metrics;
	/* What has been read and not settled, in order. */
	struct item *items;
	size_t count, capacity;
	size_t bytes;
	int64_t send_at; /* by steady_time() */
	int64_t outage_began; /* likewise, or 0 */
	bool stopped; /* the store was */
	bool deleted; /* a topic was, while it waited */
};

/* Returns an exit status. */
int shipper_run(struct shipper *shipper);

#endif /* WEIR_SHIP_SHIPPER_H */
