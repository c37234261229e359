/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test transactions. */
#ifndef COMMON_TRANSACTIONS_H
#define COMMON_TRANSACTIONS_H

#include "members.h"

#define STEPPER(topic, ...) MEMBER(topic, .flags = WEIR_CONSUMER_MANUAL_COMMIT, __VA_ARGS__)

/* Begin, and send the numbers from @first on. */
void begin_numbers(struct weir_producer *producer, uint64_t first, uint64_t count, size_t length);
void commit_numbers(struct weir_producer *producer, uint64_t first, uint64_t count, size_t length);
/* Poll one record, and begin a transaction that consumes it and sends its number on. */
uint64_t begin_step(struct weir_producer *producer, struct weir_consumer *consumer);
/* Partition 0 ends with exactly the numbers from @first to before @end, each at its own offset. */
void expect_log(const struct topic *topic, uint64_t first, uint64_t end);

#endif /* COMMON_TRANSACTIONS_H */
