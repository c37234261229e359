/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that carry through Kafka what it has no field for. */
#ifndef WEIR_MIRROR_HEADERS_H
#define WEIR_MIRROR_HEADERS_H

#include "mirror.h"

/* The name under which the kernel must record the process that pulls. */
#define PULL_COMM "weir-mirror"

/* Where in its topic a record was before it was pushed. */
struct origin {
	uint32_t partition;
	uint32_t epoch;
	uint64_t offset;
	int64_t time;
};

uint32_t content_checksum(const void *key, size_t key_length, const void *value,
			  size_t value_length);

/* @record's own headers, and then its origin and its sender. */
rd_kafka_headers_t *headers_for_kafka(const struct weir_record *record,
				      const struct weir_topic_info *topic);
/* Their names and values together. */
size_t headers_size(const rd_kafka_headers_t *headers);
/* Returns what the caller frees once @message is sent. @headers may be NULL. */
void *headers_for_weir(struct weir_message *message, const rd_kafka_headers_t *headers);
/* The same, and restores the partition, the time and the flags, and marks it as pulled. */
void *headers_restore(struct weir_message *message, const rd_kafka_headers_t *headers,
		      const struct weir_topic_info *topic);

/* Neither is true of a copy that another program made, with the same headers. */
bool was_pulled_into(const struct weir_record *record, const struct weir_topic_info *topic);
bool was_pushed_from(const rd_kafka_message_t *message, const rd_kafka_headers_t *headers,
		     const struct weir_topic_info *topic, struct origin *origin);

#endif /* WEIR_MIRROR_HEADERS_H */
