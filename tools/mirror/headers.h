/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that carry through Kafka what it has no field for. */
#ifndef WEIR_MIRROR_HEADERS_H
#define WEIR_MIRROR_HEADERS_H

#include "mirror.h"

#define HEADER_SET_ASIDE "weir.origin.set_aside"

/* @record's own headers, and then its origin and its sender. */
rd_kafka_headers_t *headers_for_kafka(const struct weir_record *record,
				      const struct weir_topic_info *topic);
/* A copy without the record's own. */
rd_kafka_headers_t *headers_of_mirror(const rd_kafka_headers_t *headers);
/* Their names and values together. */
size_t headers_size(const rd_kafka_headers_t *headers);
/* Returns what the caller frees once @message is sent. @headers may be NULL. */
void *headers_for_weir(struct weir_message *message, const rd_kafka_headers_t *headers);
/* The same, and restores the partition, the time and the flags, and marks it as pulled. */
void *headers_restore(struct weir_message *message, const rd_kafka_headers_t *headers,
		      const struct weir_topic_info *topic);

bool was_pulled_into(const struct weir_record *record, const struct weir_topic_info *topic);
bool was_pushed_from(const rd_kafka_headers_t *headers, const struct weir_topic_info *topic);

#endif /* WEIR_MIRROR_HEADERS_H */
