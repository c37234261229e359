/* SPDX-License-Identifier: MIT */
/* Reading a producer's batch: the checks that Kafka makes, and its records in weir's format. */
#ifndef WEIR_SERVE_RECORDS_READ_H
#define WEIR_SERVE_RECORDS_READ_H

#include "../wire/messages.h"
#include "batch.h"

/* Whether a partition's @records in a request start with a transaction's batch. */
bool batch_is_transactional(struct bytes records);
/*
 * Check that @records, from a Produce of that @version, hold one batch, and cut them to it. Returns
 * 0 or one of Kafka's errors. Only then may its header be read.
 */
int batch_find(struct bytes *records, int version);

/* What a topic asks of a batch. */
struct batch_rules {
	int64_t max_bytes; /* as it was sent */
	/* How far a timestamp may lie from the present. */
	int64_t before_max_ms;
	int64_t after_max_ms;
	bool log_append_time;
	bool needs_keys;
};

/* Records as <linux/weir_format.h> lays them out. */
struct converted {
	const void *records;
	size_t length;
	uint32_t count;
	struct batch_digest digest; /* zero unless it was compressed */
	size_t unpacked; /* the bytes that a codec gave or may have given, also after a refusal */
};

/*
 * Check and convert a batch that batch_find() gave. If it is refused, this returns false and fills
 * in @response's errors from @arena. Either way, call batch_release() before the next.
 */
bool batch_convert(struct bytes batch, const struct batch_rules *rules, struct converted *converted,
		   struct arena *arena, struct produced_partition *response);
void batch_release(struct converted *converted);

#endif /* WEIR_SERVE_RECORDS_READ_H */
