// SPDX-License-Identifier: GPL-2.0
/* The fast paths: counts show that they are taken, and they change no result. */
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/client.h"
#include "common/kernel.h"

TOPIC_FIXTURE(fast_path)

static long page_faults(void)
{
	struct rusage usage;

	MUST(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

TEST_F(fast_path, a_new_producer_maps_a_used_ring_many_pages_at_a_time)
{
	const long budget = 8 * MIB, records = budget / KIB;
	struct weir_producer *producer;
	long before;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS, .budget = budget));
	send_numbers(OPEN_PRODUCER(&self->topic), 0, 0, 2 * records, KIB);
	producer = OPEN_PRODUCER(&self->topic);
	before = page_faults();
	send_numbers(producer, 0, 0, records / 2, KIB);
	/* A fault for each page would come to eight times this limit. */
	ASSERT_LT(page_faults() - before, budget / 2 / 4096 / 8 + 32);
}

TEST_F(fast_path, times_rise_among_rival_direct_producers)
{
	const int rivals = 3, each = 20000;
	struct weir_consumer *consumer;
	struct order order = {};
	int64_t last = 0;
	pid_t pids[3];

	/* With checksums the clock is exact, so any overtaking would show. */
	topic_create(&self->topic,
		     SETTINGS(.flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT, .budget = 64 * MIB));
	consumer = OPEN_CONSUMER(&self->topic);
	for (int i = 0; i < rivals; i++)
		CHILD(pids[i])
			numbered_send(OPEN_PRODUCER(&self->topic), i, 0, each);
	for (int i = 0; i < rivals; i++)
		join_child(pids[i]);
	for (int left = rivals * each; left;) {
		int count = order_poll(&order, consumer);

		for (int i = 0; i < count; i++, left--) {
			ASSERT_LE(last, weir_consumer_record(consumer, i)->time);
			last = weir_consumer_record(consumer, i)->time;
		}
	}
}

TEST_F(fast_path, bare_staged_values_take_turns_with_other_messages)
{
	struct weir_producer *producer;
	char text[8];

	topic_create(&self->topic, SETTINGS(.partitions = 3));
	producer = OPEN_PRODUCER(&self->topic, .staging_bytes = 4 * KIB);
	for (int i = 0; i < 3000; i++) {
		size_t length = sprintf(text, "%d", i);

		if (i % 7)
			MUST(weir_producer_send(producer, text, length));
		else
			MUST(weir_producer_send_message(producer, MESSAGE(.value = text,
									  .value_length = length)));
	}
	MUST(weir_producer_close(producer));
	for (uint32_t partition = 0; partition < 3; partition++) {
		struct weir_consumer *consumer =
			OPEN_CONSUMER(&self->topic, .flags = WEIR_CONSUMER_ONE_PARTITION,
				      .partition = partition, .max_records = 1);
		long first = -1;

		ASSERT_EQ(1000, topic_end(&self->topic, partition));
		for (long i = 0; i < 1000; i++) {
			const struct weir_record *record;

			MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
			record = weir_consumer_record(consumer, 0);
			if (!i)
				first = *(const char *)record->value - '0';
			sprintf(text, "%d", (int)(first + 3 * i) % 3000);
			ASSERT_TRUE(value_is(record, text));
		}
	}
}

TEST_F(fast_path, a_sleeping_reader_gets_the_end_of_every_burst_of_writes)
{
	static const int bursts[] = { 2000, 1, 1, 17, 1, 300, 2, 5000, 1 };
	int *finished = shared_memory(sizeof(*finished));
	uint64_t sent = 0;
	pid_t pid;
	int fd;

	topic_create(&self->topic, NULL);
	CHILD(pid) {
		struct weir_consumer *consumer = OPEN_CONSUMER(&self->topic,
							       .flags = WEIR_CONSUMER_NO_SPIN);
		struct order order = {};

		for (size_t i = 0; i < ARRAY_SIZE(bursts); i++) {
			order_consume(&order, consumer, bursts[i]);
			__atomic_fetch_add(finished, 1, __ATOMIC_SEQ_CST);
		}
	}
	/*
	 * The file is never closed or synced, so only the kernel's timer can append the last write.
	 */
	fd = topic_open(&self->topic, O_WRONLY);
	for (size_t i = 0; i < ARRAY_SIZE(bursts); i++) {
		char line[NUMBERED_MAX];

		wait_blocked(pid, SYS_ppoll);
		for (int j = 0; j < bursts[i]; j++)
			MUST(write(fd, line, numbered_make(line, 0, sent++) + 1));
		WAIT_UNTIL(__atomic_load_n(finished, __ATOMIC_SEQ_CST) > (int)i);
	}
	join_child(pid);
}

TEST_F(fast_path, a_newline_is_found_at_any_place_among_bytes_like_it)
{
	static const char alike[] = { 0x0b, 0x09, 0x08, (char)0x8a, 0x1a, 0x00, (char)0xff };
	const size_t longest = 5 * sizeof(long);
	struct weir_consumer *consumer;
	char text[128];
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	for (size_t first = 0; first <= longest; first++) {
		for (size_t second = 0; second <= longest; second++) {
			const size_t starts[] = { 0, first + 1 }, lengths[] = { first, second };

			for (size_t i = 0; i < sizeof(text); i++)
				text[i] = alike[(i + second) % sizeof(alike)];
			text[first] = '\n';
			text[first + 1 + second] = '\n';
			MUST(write(fd, text, first + second + 2));
			for (int i = 0; i < 2; i++) {
				const struct weir_record *record;

				MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
				record = weir_consumer_record(consumer, 0);
				ASSERT_EQ(lengths[i], record->value_length);
				ASSERT_EQ(0, memcmp(record->value, text + starts[i], lengths[i]));
			}
		}
	}
}

TEST_F(fast_path, a_newline_is_found_at_any_place_in_a_write_that_ends_with_one)
{
	static const char fillers[] = { 'x', (char)0xc3 };
	struct weir_consumer *consumer;
	char text[130];
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	for (size_t kind = 0; kind < sizeof(fillers); kind++) {
		for (size_t at = 0; at < sizeof(text) - 1; at++) {
			const size_t lengths[] = { at, sizeof(text) - at - 2 };

			memset(text, fillers[kind], sizeof(text));
			text[at] = text[sizeof(text) - 1] = '\n';
			ASSERT_EQ(sizeof(text), write(fd, text, sizeof(text)));
			for (int i = 0; i < 2; i++) {
				MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
				ASSERT_EQ(lengths[i],
					  weir_consumer_record(consumer, 0)->value_length);
			}
		}
	}
}

TEST_F(fast_path, a_short_write_keeps_to_the_size_limit_with_its_headers)
{
	static const struct weir_header mark = { "name", 4, "", 0 };
	int fd;

	/* The header takes 16 bytes. */
	topic_create(&self->topic, SETTINGS(.max_record = 24));
	fd = MUST(
		weir_stream_open(self->topic.name, &WEIR_INIT(weir_stream_options, .headers = &mark,
							      .header_count = 1)));
	write_text(fd, "first\n");
	write_text(fd, "12345678\n");
	write_text(fd, "123456789\n");
	ASSERT_TRUE(value_is(topic_record(&self->topic, 1), "12345678"));
	ASSERT_EQ(0, topic_record(&self->topic, 1)->flags);
	ASSERT_EQ(1, topic_record(&self->topic, 1)->header_count);
	ASSERT_EQ(WEIR_CONTINUED, topic_record(&self->topic, 2)->flags);
	ASSERT_TRUE(value_is(topic_record(&self->topic, 3), "9"));

	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_WHOLE_WRITES));
	write_text(fd, "1234567\n");
	ASSERT_EQ(EMSGSIZE, ERRNO(write(fd, "12345678\n", 9)));
	ASSERT_TRUE(value_is(topic_record(&self->topic, 4), "1234567\n"));
}

TEST_F(fast_path, a_short_write_that_runs_into_a_hole_takes_what_lies_before_it)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0);
	int fd;

	topic_create(&self->topic, NULL);
	fd = topic_open(&self->topic, O_WRONLY);
	MUST(mprotect(pages + page, page, PROT_NONE));
	memcpy(pages + page - 16, "before the hole\n", 16);
	write_text(fd, "first\n");
	ASSERT_EQ(16, write(fd, pages + page - 16, 32));
	ASSERT_STREQ("first\nbefore the hole\n", topic_text(&self->topic));
}

/* The kernel may work a long checksum out in pieces, and the library does it in stripes. */
TEST_F(fast_path, the_kernels_checksum_is_the_librarys_at_any_length)
{
	static const size_t around[] = { 512, 64 * KIB, 128 * KIB };
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t number = 0;

	topic_create(&self->topic, SETTINGS(.budget = 32 * MIB));
	producer = OPEN_PRODUCER(&self->topic);
	consumer = OPEN_CONSUMER(&self->topic);
	for (size_t i = 0; i < ARRAY_SIZE(around); i++) {
		for (size_t length = around[i] - 160; length <= around[i]; length += 8) {
			send_numbers(producer, 0, number, 1, length);
			expect_numbers(consumer, number++, 1);
		}
	}
}

TEST_HARNESS_MAIN
