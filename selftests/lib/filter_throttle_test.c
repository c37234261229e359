// SPDX-License-Identifier: GPL-2.0
/* A consumer's filters, rate limits and interceptors. */
#include "common/kernel.h"

#include <sys/epoll.h>

#include <weir-filter.h>

#include "common/members.h"

#define CREATE(...) topic_create(&self->topic, SETTINGS(__VA_ARGS__))
#define WORKER(topic, ...) MEMBER(topic, .sharing = WEIR_SHARE_QUEUE, __VA_ARGS__)
#define LINK(...) WEIR_INIT(weir_interceptor, __VA_ARGS__)
#define LONG_MS (10 * TIMEOUT_MS)
/* More records than reject_slowly() gets through in the time of any test. */
#define ENDLESS 20000

TOPIC_FIXTURE(filter_throttle)

static struct weir_filter *where(const char *sql)
{
	struct weir_filter *filter;

	CHECK_EQ(0, weir_filter_compile(&filter, NULL, sql, NULL));
	return filter;
}

static int is_tenth(const struct weir_record *record, void *context)
{
	(void)context;
	return number_in(record) % 10 == 0;
}

/* Passes only the offset at @context, if there is one. */
static int reject_slowly(const struct weir_record *record, void *context)
{
	sleep_ms(3);
	return context && record->offset == *(uint64_t *)context;
}

static uint64_t committed(const struct topic *topic)
{
	return group_place(topic, GROUP, 0).offset;
}

static uint64_t position(struct weir_consumer *consumer)
{
	uint64_t offset;

	CHECK_EQ(0, weir_consumer_position(consumer, 0, 0, &offset));
	return offset;
}

static uint64_t ms_since(uint64_t start)
{
	return (now_ns() - start) / MS;
}

TEST(a_filter_names_its_headers_and_matches_a_copy)
{
	struct weir_filter *filter = where("colour = 'red' AND uid = 7");
	const struct weir_header red = { "colour", 6, "red", 3 };
	const struct weir_record copy = { .header_count = 1 };
	struct weir_header header;
	size_t place = 0;

	CHECK_EQ(1, weir_filter_header(filter, &place, &header));
	CHECK(header.name_length == 6 && !memcmp(header.name, "colour", 6) && !header.value);
	CHECK_EQ(0, weir_filter_header(filter, &place, &header));
	CHECK_EQ(1, weir_filter_match_copy(filter, &copy, &red, &(struct weir_sender){ .uid = 7 }));
	CHECK_EQ(0, weir_filter_match_copy(filter, &copy, &red, &(struct weir_sender){ .uid = 8 }));
	weir_filter_free(filter);
}

TEST_F(filter_throttle, only_what_passes_both_is_given_across_segments)
{
	static const uint32_t ways[] = { 0, WEIR_CONSUMER_COPY, WEIR_CONSUMER_MERGE };

	CREATE(.partitions = 2, .budget = 2 * MIB, .max_record = 2 * KIB);
	for (int i = 0; i < 2; i++)
		send_numbers(PRODUCER(&self->topic), i, 0, 500, KIB);
	for (int way = 0; way < 3; way++) {
		struct weir_consumer *consumer =
			CONSUMER(&self->topic, .flags = ways[way] | WEIR_CONSUMER_TO_END,
				 .filter = where("offset NOT BETWEEN 100 AND 399"),
				 .accept = is_tenth, .max_records = 7);
		uint64_t next[2] = { 0 };
		int count;

		while ((count = weir_consumer_poll(consumer, 7, TIMEOUT_MS)) > 0) {
			for (int i = 0; i < count; i++) {
				const struct weir_record *record = weir_consumer_record(consumer,
											i);
				uint64_t *expected = &next[record->partition];

				CHECK_EQ(*expected, number_in(record));
				*expected += *expected == 90 ? 310 : 10;
			}
		}
		CHECK_EQ(-ENODATA, count);
		CHECK(next[0] == 500 && next[1] == 500);
	}
}

TEST_F(filter_throttle, a_header_cannot_pose_as_the_sender)
{
	const struct weir_header forged[] = { { "uid", 3, "0", 1 }, { "attested", 8, "true", 4 } };
	struct weir_filter *trusted = where("uid = 0 AND attested");
	struct weir_consumer *consumer;

	CREATE(.mode = 0666, .flags = WEIR_TOPIC_MEMORY);
	AS_USER(ALICE)
		MUST(weir_producer_send_sync(PRODUCER(&self->topic),
					     MESSAGE(.headers = forged, .header_count = 2),
					     TIMEOUT_MS, NULL, NULL));
	add_numbers(&self->topic, 0, 1);
	CHECK_EQ(1, next_record(CONSUMER(&self->topic, .filter = trusted)).offset);
	consumer = CONSUMER(&self->topic, .filter = where("header.uid = 0 AND uid = 4001"));
	CHECK_EQ(0, next_record(consumer).offset);
	CHECK_EQ(0, weir_filter_match(trusted, weir_consumer_record(consumer, 0)));

	CREATE(.flags = IPC_FLAGS);
	add_numbers(&self->topic, 0, 1);
	CHECK_EQ(-ENODATA, weir_consumer_poll(CONSUMER(&self->topic, .filter = trusted,
						       .flags = WEIR_CONSUMER_TO_END),
					      1, TIMEOUT_MS));
}

TEST_F(filter_throttle, filtered_records_do_not_count_toward_min)
{
	struct weir_consumer *consumer;
	pid_t pid;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, 15);
	consumer = CONSUMER(&self->topic, .accept = is_tenth);
	CHILD(pid) {
		wait_blocked(getppid(), SYS_ppoll);
		add_numbers(&self->topic, 0, 10);
	}
	CHECK_EQ(3, weir_consumer_poll(consumer, 3, TIMEOUT_MS));
	join_child(pid);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, A_WHILE_MS));
	CHECK_EQ(25, position(consumer));
}

TEST_F(filter_throttle, filtered_records_advance_the_group)
{
	struct weir_consumer *member;

	CREATE();
	add_numbers(&self->topic, 0, 5);
	member = MEMBER(&self->topic, .accept = is_tenth);
	CHECK_EQ(0, next_record(member).offset);
	CHECK_EQ(0, weir_consumer_sync(member, TIMEOUT_MS));
	CHECK_EQ(0, committed(&self->topic));
	CHECK_EQ(0, weir_consumer_close(member));
	CHECK_EQ(5, committed(&self->topic));

	add_numbers(&self->topic, 0, 2);
	member = MEMBER(&self->topic, .accept = is_tenth);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(member, 1, A_WHILE_MS));
	WAIT_UNTIL(committed(&self->topic) == 7);
	CHECK_EQ(0, weir_consumer_close(member));

	add_numbers(&self->topic, 0, 2);
	member = MEMBER(&self->topic, .accept = is_tenth, .flags = WEIR_CONSUMER_MANUAL_COMMIT);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(member, 1, A_WHILE_MS));
	CHECK_EQ(0, weir_consumer_sync(member, TIMEOUT_MS));
	CHECK_EQ(7, committed(&self->topic));
	CHECK_EQ(0, weir_consumer_commit(member));
	WAIT_UNTIL(committed(&self->topic) == 9);
}

TEST_F(filter_throttle, one_long_poll_does_not_hold_up_a_blocking_topic)
{
	struct weir_consumer *member;
	pid_t pid;

	CREATE(.flags = WEIR_TOPIC_MEMORY, .budget = 256 * KIB, .max_record = 2 * KIB,
	       .when_full = WEIR_FULL_BLOCK, DECLARED);
	member = MEMBER(&self->topic, .filter = where("offset = 999"));
	CHILD(pid)
		send_numbers(PRODUCER(&self->topic), 0, 0, 1000, KIB);
	CHECK_EQ(999, next_record(member).offset);
	join_child(pid);
}

TEST_F(filter_throttle, an_endless_filtered_stream_keeps_to_the_time_out)
{
	struct weir_consumer *consumers[2];

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	send_numbers(PRODUCER(&self->topic), 0, 0, ENDLESS, 8);
	consumers[0] = CONSUMER(&self->topic, .accept = reject_slowly);
	consumers[1] = WORKER(&self->topic, .accept = reject_slowly, .max_records = 100);
	for (int i = 0; i < 2; i++) {
		uint64_t start;

		CHECK_EQ(-EAGAIN, weir_consumer_poll(consumers[i], 1, 0));
		start = now_ns();
		CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumers[i], 1, A_WHILE_MS));
		CHECK(ms_since(start) >= A_WHILE_MS);
		CHECK(position(consumers[i]) > 0 && position(consumers[i]) < ENDLESS / 2);
	}
	CHECK_EQ(position(consumers[1]), committed(&self->topic));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).leased);
}

static void never_lose(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
		       uint32_t partition, void *context)
{
	(void)context;
	if (type == WEIR_LOST)
		FAIL("%p lost partition %u of topic %u", consumer, partition, topic);
}

TEST_F(filter_throttle, neither_filtering_nor_throttling_gets_a_member_expelled)
{
	uint64_t last = 499;
	struct weir_consumer *member;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, last + 1);
	member = MEMBER(&self->topic, .accept = reject_slowly, .context = &last,
			.poll_interval_ms = 800, .on_assignment = never_lose);
	CHECK_EQ(last, next_record(member).offset);
	CHECK_EQ(0, weir_consumer_close(member));

	add_numbers(&self->topic, 0, 2);
	member = MEMBER(&self->topic, .bytes_per_second = 40, .poll_interval_ms = 800,
			.on_assignment = never_lose);
	CHECK_EQ(last + 1, next_record(member).offset);
	CHECK_EQ(last + 2, next_record(member).offset);
	CHECK_EQ(0, weir_consumer_close(member));
}

TEST_F(filter_throttle, a_queue_finishes_what_is_filtered)
{
	struct weir_consumer *worker;

	CREATE();
	add_numbers(&self->topic, 0, 35);
	worker = WORKER(&self->topic, .accept = is_tenth, .max_records = 16, .lease_ms = LONG_MS,
			.flags = WEIR_CONSUMER_TO_END);
	CHECK_EQ(4, weir_consumer_poll(worker, 16, TIMEOUT_MS));
	CHECK_EQ(4, group_place(&self->topic, GROUP, 0).leased);
	for (int i = 0; i < 4; i++) {
		const struct weir_record *record = weir_consumer_record(worker, i);

		CHECK_EQ(10 * i, number_in(record));
		CHECK_EQ(1, record->deliveries);
		CHECK_EQ(0, weir_consumer_ack(worker, record));
	}
	CHECK_EQ(35, committed(&self->topic));
	CHECK_EQ(-ENODATA, weir_consumer_poll(worker, 1, TIMEOUT_MS));
}

TEST_F(filter_throttle, the_rate_is_of_given_records_and_bytes)
{
	struct weir_consumer *consumer;
	uint64_t start = now_ns();

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, 301);
	expect_numbers(CONSUMER(&self->topic, .records_per_second = 1000), 0, 301);
	CHECK(ms_since(start) >= 300);
	start = now_ns();
	expect_numbers(CONSUMER(&self->topic, .records_per_second = UINT64_MAX,
				.bytes_per_second = 64000),
		       0, 301);
	CHECK(ms_since(start) >= 300);

	/* Were the filtered ones to count, this would take five hours. */
	consumer = CONSUMER(&self->topic, .bytes_per_second = 1, .filter = where("offset >= 299"));
	CHECK_EQ(299, next_record(consumer).offset);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, A_WHILE_MS));
	CHECK_EQ(300, position(consumer));
}

TEST_F(filter_throttle, a_throttled_worker_holds_no_lease)
{
	struct weir_consumer *worker;
	struct weir_record record;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, 10);
	worker = WORKER(&self->topic, .bytes_per_second = 1, .max_records = 8, .lease_ms = LONG_MS,
			.flags = WEIR_CONSUMER_TO_END);
	CHECK_EQ(1, weir_consumer_poll(worker, 8, -1));
	CHECK_EQ(0, weir_consumer_ack(worker, weir_consumer_record(worker, 0)));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(worker, 1, A_WHILE_MS));
	CHECK_EQ(0, group_place(&self->topic, GROUP, 0).leased);
	record = next_record(WORKER(&self->topic));
	CHECK(record.offset == 1 && record.deliveries == 1);
}

/* Read @wanted records by edges alone. Returns how often it was woken. */
static int read_by_edges(struct weir_consumer *consumer, int wanted)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int set = MUST(epoll_create1(0)), wakes = 0;

	MUST(epoll_ctl(set, EPOLL_CTL_ADD, MUST(weir_consumer_fd(consumer)), &event));
	for (; wanted > 0; wakes++) {
		int count;

		CHECK_EQ(1, epoll_wait(set, &event, 1, TIMEOUT_MS));
		while ((count = weir_consumer_poll(consumer, 1, 0)) > 0)
			wanted -= count;
		CHECK_EQ(-EAGAIN, count);
	}
	CHECK_EQ(0, wanted);
	close(set);
	return wakes;
}

TEST_F(filter_throttle, epoll_neither_spins_nor_misses)
{
	struct weir_consumer *consumer;
	struct pollfd watch = { .events = POLLIN };
	uint64_t last = 39;
	int wakes = 0;
	pid_t pid;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, last + 1);
	consumer = CONSUMER(&self->topic, .accept = reject_slowly, .context = &last);
	CHECK(read_by_edges(consumer, 1) > 1);
	read_by_edges(CONSUMER(&self->topic, .records_per_second = 200), last + 1);

	watch.fd = weir_consumer_fd(consumer);
	WAIT_UNTIL(weir_consumer_poll(consumer, 1, 0) == -EAGAIN && !poll(&watch, 1, 0));
	last++;
	CHILD(pid) {
		sleep_ms(A_WHILE_MS);
		add_numbers(&self->topic, 0, 1);
	}
	read_by_edges(consumer, 1);
	join_child(pid);

	/* Level-triggered, with records waiting behind the limit. */
	consumer = CONSUMER(&self->topic, .bytes_per_second = 128);
	watch.fd = weir_consumer_fd(consumer);
	next_record(consumer);
	for (; weir_consumer_poll(consumer, 1, 0) < 0; wakes++)
		CHECK_EQ(1, poll(&watch, 1, TIMEOUT_MS));
	CHECK(wakes <= 6);
}

static char diary[256];

static void write_diary(const char *link, const char *what, uint64_t number)
{
	size_t used = strlen(diary);

	snprintf(diary + used, sizeof(diary) - used, "%s%s%d ", link, what, (int)number);
}

static void on_consume(const struct weir_record *record, void *link)
{
	write_diary(link, ":", number_in(record));
}

static void on_commit(uint32_t topic, uint32_t partition, uint64_t next, void *link)
{
	CHECK(!topic && !partition);
	write_diary(link, "<", next);
}

static void on_close(void *link)
{
	write_diary(link, ".", 0);
}

static void expect_diary(const char *expected)
{
	if (strcmp(diary, expected))
		FAIL("expected '%s', not '%s'", expected, diary);
	diary[0] = '\0';
}

#define WATCHER(name)                                                                \
	LINK(.on_consume = on_consume, .on_commit = on_commit, .on_close = on_close, \
	     .context = name)

TEST_F(filter_throttle, interceptors_are_called_in_order)
{
	struct weir_interceptor chain[] = { WATCHER("a"), LINK(), WATCHER("b") };
	struct weir_consumer *consumer;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, 12);
	consumer = MEMBER(&self->topic, .accept = is_tenth, .interceptors = chain,
			  .interceptor_count = 3, .flags = WEIR_CONSUMER_MANUAL_COMMIT);
	chain[2] = LINK();
	CHECK_EQ(2, weir_consumer_poll(consumer, 2, TIMEOUT_MS));
	expect_diary("a:0 b:0 a:10 b:10 ");
	CHECK_EQ(0, weir_consumer_commit_record(consumer, weir_consumer_record(consumer, 0)));
	CHECK_EQ(0, weir_consumer_commit(consumer));
	CHECK_EQ(0, weir_consumer_commit(consumer));
	CHECK_EQ(0, weir_consumer_close(consumer));
	expect_diary("a<1 b<1 a<12 b<12 a.0 b.0 ");

	add_numbers(&self->topic, 0, 1);
	consumer = MEMBER(&self->topic, .interceptors = chain, .interceptor_count = 1);
	next_record(consumer);
	CHECK_EQ(0, weir_consumer_close(consumer));
	expect_diary("a:12 a<13 a.0 ");

	consumer = CONSUMER(&self->topic, .interceptors = chain, .interceptor_count = 1,
			    .max_records = 1);
	next_record(consumer);
	CHECK_EQ(0, weir_consumer_close(consumer));
	expect_diary("a:0 a.0 ");

	consumer = CONSUMER(&self->topic, .group = "queue", .sharing = WEIR_SHARE_QUEUE,
			    .filter = where("offset = 2"), .interceptors = chain,
			    .interceptor_count = 1);
	next_record(consumer);
	CHECK_EQ(0, weir_consumer_ack(consumer, weir_consumer_record(consumer, 0)));
	CHECK_EQ(-ESTALE, weir_consumer_ack(consumer, weir_consumer_record(consumer, 0)));
	expect_diary("a<1 a<2 a:2 a<3 ");
}

TEST_F(filter_throttle, an_expelled_members_commit_is_not_announced)
{
	struct weir_consumer *member;

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	add_numbers(&self->topic, 0, 1);
	member = MEMBER(&self->topic, .interceptors = &WATCHER("a"), .interceptor_count = 1,
			.poll_interval_ms = 300);
	next_record(member);
	CHECK_EQ(0, next_record(MEMBER(&self->topic)).offset);
	CHECK_EQ(-ESTALE, weir_consumer_close(member));
	expect_diary("a:0 a.0 ");
}

static int open_with(const struct topic *topic, const void *chain, size_t count, uint32_t partition)
{
	struct weir_consumer *consumer;
	int error = weir_consumer_open(
		&consumer, topic->name,
		&WEIR_INIT(weir_consumer_options, .interceptors = chain, .interceptor_count = count,
			   .partition = partition, .flags = WEIR_CONSUMER_ONE_PARTITION));

	weir_consumer_close(consumer);
	return error;
}

TEST_F(filter_throttle, a_chain_is_checked_and_closed_only_if_opened)
{
	struct {
		struct weir_interceptor link;
		void *from_a_later_version;
	} chain[] = { { WATCHER("a"), NULL }, { WATCHER("b"), NULL } };

	CREATE(.flags = WEIR_TOPIC_MEMORY);
	CHECK_EQ(-EINVAL, open_with(&self->topic, NULL, 1, 0));
	CHECK_EQ(-EINVAL, open_with(&self->topic, &(struct weir_interceptor){ 0 }, 1, 0));
	chain[0].link.size = sizeof(*chain);
	CHECK_EQ(-EINVAL, open_with(&self->topic, chain, 2, 0));
	chain[1].link.size = sizeof(*chain);
	CHECK_EQ(-ENXIO, open_with(&self->topic, chain, 2, 1));
	expect_diary("");
	CHECK_EQ(0, open_with(&self->topic, chain, 2, 0));
	expect_diary("a.0 b.0 ");
	chain[1].from_a_later_version = chain;
	CHECK_EQ(-E2BIG, open_with(&self->topic, chain, 2, 0));
}

TEST_HARNESS_MAIN
