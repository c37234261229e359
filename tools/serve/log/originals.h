/* SPDX-License-Identifier: MIT */
/*
 * The latest compressed batches, as their producers sent them.
 *
 * The log keeps records unpacked, and compressing them again would be slow. But a consumer that
 * keeps up can be sent the producer's own bytes, as by Kafka. An original stands in only for the
 * offsets that it was stored at, and only if the log is found to hold the same records there still.
 */
#ifndef WEIR_SERVE_LOG_ORIGINALS_H
#define WEIR_SERVE_LOG_ORIGINALS_H

#include "../records/batch.h"
#include "../topic/topic.h"

struct original {
	struct batch_digest digest;
	size_t length;
	struct batch_header header; /* with no producer id, as in any fetched batch */
	char records[];
};

/* Keep a copy of @batch, which was stored from @offset on, if it is worth it. The oldest make room. */
void original_keep(const struct topic *topic, uint32_t partition, uint64_t offset,
		   struct bytes batch, const struct batch_digest *digest);
/* The one that starts at @offset, or NULL. It is valid until control returns to the event loop. */
const struct original *original_find(const struct topic *topic, uint32_t partition,
				     uint64_t offset);

#endif /* WEIR_SERVE_LOG_ORIGINALS_H */
