// SPDX-License-Identifier: GPL-2.0
/*
 * fuzz-load FROM TO: what the fuzzers' seeds need and the command cannot do. Finishes a
 * queue's second record in a transaction, stages some messages, and prints the staging ring.
 */
#include <unistd.h>

#include "common/transactions.h"
#include "producer/producer.h"

static struct topic named(const char *name)
{
	struct topic topic;

	snprintf(topic.name, sizeof(topic.name), "%s", name);
	snprintf(topic.path, sizeof(topic.path), "/dev/weir/%s", name);
	return topic;
}

static void finish_out_of_order(const struct topic *from, const struct topic *to)
{
	struct weir_consumer *worker = WORKER(from, .max_records = 2);
	struct weir_producer *producer = PRODUCER(to, .name = "worker");

	CHECK_EQ(2, weir_consumer_poll(worker, 2, TIMEOUT_MS));
	begin_numbers(producer, 0, 1, 8);
	MUST(weir_transaction_consume(producer, worker, weir_consumer_record(worker, 1)));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	weir_producer_close(producer);
	weir_consumer_close(worker);
}

static void print_ring(const struct topic *to)
{
	static const struct weir_header headers[] = { { "tag", 3, "a", 1 },
						      { "none", 4, NULL, 0 } };
	struct weir_producer *producer = PRODUCER(to);
	const struct weir_staging *staging = &producer->staging;

	MUST(send_numbered(producer, 0, 21));
	MUST(weir_producer_send_message(producer, MESSAGE(.key = "gone", .key_length = 4)));
	MUST(weir_producer_send_message(producer,
					MESSAGE(.value = "all", .value_length = 3, .key = "",
						.headers = headers, .header_count = 2,
						.flags = WEIR_HAS_EVENT_TIME, .event_time = -1)));
	CHECK_EQ(staging->head, write(STDOUT_FILENO, staging->ring, staging->head));
	MUST(weir_producer_close(producer));
}

int main(int argc, char **argv)
{
	struct topic from, to;

	CHECK_EQ(3, argc);
	from = named(argv[1]);
	to = named(argv[2]);
	finish_out_of_order(&from, &to);
	print_ring(&to);
	return 0;
}
