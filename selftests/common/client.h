/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test libweir. */
#ifndef COMMON_CLIENT_H
#define COMMON_CLIENT_H

#include <weir.h>

#include "topic.h"

#define IPC_FLAGS (WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT | WEIR_TOPIC_NO_CHECKSUM)

#define MESSAGE(...) (&WEIR_INIT(weir_message, __VA_ARGS__))
#define PRODUCER(topic, ...) client_producer(topic, &WEIR_INIT(weir_producer_options, __VA_ARGS__))
#define CONSUMER(topic, ...) client_consumer(topic, &WEIR_INIT(weir_consumer_options, __VA_ARGS__))

struct weir_producer *client_producer(const struct topic *topic,
				      const struct weir_producer_options *options);
struct weir_consumer *client_consumer(const struct topic *topic,
				      const struct weir_consumer_options *options);

/* A value of @length bytes, at least 8, that holds @number. Returns the send's result. */
int send_numbered(struct weir_producer *producer, uint64_t number, size_t length);
/* Send the numbers from @first on to @partition, and flush. */
void send_numbers(struct weir_producer *producer, uint32_t partition, uint64_t first,
		  uint64_t count, size_t length);
/* The number that send_numbered() put in a record, after checking the whole value. */
uint64_t number_in(const struct weir_record *record);
/* The consumer's next records are exactly these. Its last batch must end with them. */
void expect_numbers(struct weir_consumer *consumer, uint64_t first, uint64_t count);

#endif /* COMMON_CLIENT_H */
