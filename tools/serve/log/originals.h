/* SPDX-License-Identifier: MIT */
/*
 * The latest compressed batches, as their producers sent them.
 *
 * The log keeps records unpacked, and compressing them again would be slow. But a consumer that
 * keeps up can be sent the producer's own bytes, as by Kafka. An original stands in only for records
 * that were read from the log and found to be the same. So it does not matter whether its append
 * succeeded, or what has become of the log since.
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

/* Keep a copy of @batch if it is worth it. The oldest make room. */
void original_keep(const struct topic *topic, uint32_t partition, struct bytes batch,
		   const struct batch_digest *digest);
bool originals_exist(void);
/* One that may start with @first, or NULL. It is valid until control returns to the event loop. */
const struct original *original_find(const struct topic *topic, uint32_t partition,
				     const struct weir_record *first);

#endif /* WEIR_SERVE_LOG_ORIGINALS_H */
