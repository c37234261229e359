// SPDX-License-Identifier: GPL-2.0
#include "transactions.h"

#include "records.h"

void begin_numbers(struct weir_producer *producer, uint64_t first, uint64_t count, size_t length)
{
	CHECK_EQ(0, weir_transaction_begin(producer));
	for (uint64_t i = 0; i < count; i++)
		CHECK_EQ(0, send_numbered(producer, first + i, length));
}

void commit_numbers(struct weir_producer *producer, uint64_t first, uint64_t count, size_t length)
{
	begin_numbers(producer, first, count, length);
	CHECK_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
}

uint64_t begin_step(struct weir_producer *producer, struct weir_consumer *consumer)
{
	struct weir_record record = next_record(consumer);

	begin_numbers(producer, number_in(&record), 1, 8);
	CHECK_EQ(0, weir_transaction_consume(producer, consumer, NULL));
	return record.offset;
}

void expect_log(const struct topic *topic, uint64_t first, uint64_t end)
{
	struct weir_consumer *consumer = CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION,
						  .whence = WEIR_SEEK_OFFSET, .from = first);

	CHECK_EQ(end, topic_end(topic, 0));
	expect_numbers(consumer, first, end - first);
	weir_consumer_close(consumer);
}
