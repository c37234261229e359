// SPDX-License-Identifier: GPL-2.0
/* Direct topics: writers that share a tail word, and die, stall or scribble. */
#include <sched.h>
#include <sys/mman.h>

#include "common/faulty_disk.h"
#include "common/kernel.h"

#define DIRECT (variant->storage | WEIR_TOPIC_DIRECT)
#define LOSSLESS .flags = (DIRECT | WEIR_TOPIC_HOLD_READERS), .when_full = WEIR_FULL_BLOCK
/* Longer than any wait, so that only a death can end a claim. */
#define NEVER_STALLED .stall_ms = (2 * TIMEOUT_MS)

STORAGE_FIXTURE(direct);

static struct weir_producer *open_direct(const struct topic *topic)
{
	struct weir_producer *producer = OPEN_PRODUCER(topic);

	CHECK_EQ(1, weir_producer_is_direct(producer, 0));
	return producer;
}

/* Start a writer that sends @count records, and now and then gives up its CPU or a claim. */
static pid_t start_writer(const struct topic *topic, unsigned int writer, uint64_t count)
{
	uint64_t seed = (uint64_t)writer << 32;
	void *value;
	pid_t pid;

	CHILD(pid) {
		struct weir_producer *producer = open_direct(topic);

		for (uint64_t i = 0; i < count; i++) {
			if (!random_below(&seed, 200)) {
				MUST(weir_producer_reserve(producer, NULL, 500, &value));
				memset(value, '!', 500);
				sched_yield();
				MUST(weir_producer_abort(producer));
			}
			numbered_send(producer, writer, i, 1);
		}
		MUST(weir_producer_close(producer));
	}
	return pid;
}

TEST_F(direct, writers_of_every_kind_keep_their_order)
{
	struct weir_consumer *consumer;
	struct order order = {};
	pid_t pids[5];

	topic_create(&self->topic, SETTINGS(LOSSLESS, .budget = MIB, .max_record = 2 * KIB));
	consumer = OPEN_CONSUMER(&self->topic);
	for (int i = 0; i < 3; i++)
		pids[i] = start_writer(&self->topic, i, 5000);
	CHILD(pids[3])
		numbered_write(topic_open(&self->topic, O_WRONLY), 3, 0, 5000);
	CHILD(pids[4])
		numbered_send(OPEN_PRODUCER(&self->topic, .flags = WEIR_PRODUCER_STAGED), 4, 0,
			      5000);
	order_consume(&order, consumer, 5 * 5000);
	for (int i = 0; i < 5; i++) {
		join_child(pids[i]);
		ASSERT_EQ(5000, order.next[i]);
	}
	ASSERT_EQ(5 * 5000, topic_end(&self->topic, 0));
}

TEST_F(direct, busy_writers_do_not_starve_write)
{
	struct weir_consumer *consumer;
	struct order order = {};
	uint64_t deadline;
	int fd;

	topic_create(&self->topic, SETTINGS(LOSSLESS, .budget = 16 * MIB));
	consumer = OPEN_CONSUMER(&self->topic);
	fd = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	start_writer(&self->topic, 1, UINT64_MAX);
	start_writer(&self->topic, 2, UINT64_MAX);
	while (!order.next[1] || !order.next[2])
		order_poll(&order, consumer);
	for (uint64_t i = 0; i < 10; i++) {
		char line[NUMBERED_MAX];
		size_t length = numbered_make(line, 0, i) + 1;
		bool written = false;

		deadline = deadline_in(TIMEOUT_MS);
		while (order.next[0] == i) {
			written = written || write(fd, line, length) > 0;
			order_poll(&order, consumer);
			ASSERT_LT(now_ns(), deadline);
		}
	}
}

TEST_F(direct, no_wake_up_is_lost)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	struct topic replies;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, SMALL_RING));
	topic_create(&replies, SETTINGS(.flags = DIRECT, SMALL_RING));
	CHILD(pid) {
		int fd = topic_open(&self->topic, O_RDONLY);

		producer = open_direct(&replies);
		for (int i = 0; i < 600; i++) {
			ASSERT_EQ(0, numbered_read(fd, i, i + 1));
			numbered_send(producer, 0, i, 1);
		}
	}
	producer = open_direct(&self->topic);
	consumer = OPEN_CONSUMER(&replies, .flags = WEIR_CONSUMER_NO_SPIN);
	wait_blocked(pid, SYS_read);
	for (int i = 0; i < 600; i++) {
		numbered_send(producer, 0, i, 1);
		ASSERT_EQ(0, numbered_consume(consumer, i, i + 1));
	}
	join_child(pid);
}

/* Start a writer that sends record 0, half builds another and stops. */
static pid_t start_claimant(const struct topic *topic, bool with_heir)
{
	pid_t pid, heir;
	void *value;

	CHILD(pid) {
		struct weir_producer *producer = open_direct(topic);

		numbered_send(producer, 0, 0, 1);
		MUST(weir_producer_reserve(producer, NULL, 1000, &value));
		memset(value, '!', 500);
		if (with_heir) {
			CHILD(heir)
				pause();
		}
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	CHECK_EQ(pid, partition_status(topic, 0).claim_pid);
	return pid;
}

static void check_death_frees_a_waiter(const struct topic *topic, bool with_heir)
{
	pid_t claimant = start_claimant(topic, with_heir), waiter;

	CHILD(waiter)
		numbered_send(open_direct(topic), 0, 1, 10);
	wait_blocked(waiter, SYS_ioctl);
	kill_child(claimant);
	CHECK_EQ(0, numbered_consume(OPEN_CONSUMER(topic), 0, 11));
	join_child(waiter);
	CHECK_EQ(11, topic_end(topic, 0));
}

TEST_F(direct, a_dead_writer_holds_up_nobody)
{
	topic_create(&self->topic, SETTINGS(.flags = DIRECT, NEVER_STALLED));
	check_death_frees_a_waiter(&self->topic, false);
}

TEST_F(direct, nor_does_one_whose_forked_child_holds_the_handle)
{
	topic_create(&self->topic, SETTINGS(.flags = DIRECT, NEVER_STALLED));
	check_death_frees_a_waiter(&self->topic, true);
}

TEST_F(direct, a_stalled_writer_is_fenced_and_damages_nothing)
{
	struct weir_partition_status status;
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	void *value;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, SMALL_RING, .stall_ms = 50));
	CHILD(pid) {
		producer = open_direct(&self->topic);
		MUST(weir_producer_reserve(producer, NULL, 2 * KIB, &value));
		raise(SIGSTOP);
		memset(value, '!', 2 * KIB);
		MUST(weir_producer_commit(producer, numbered_make(value, 0, 2 * LAP)));
	}
	wait_stopped(pid);
	sleep_ms(A_WHILE_MS);
	status = partition_status(&self->topic, 0);
	ASSERT_EQ(pid, status.claim_pid);
	ASSERT_EQ(0, status.fences);

	numbered_send(open_direct(&self->topic), 0, 0, 2 * LAP);
	status = partition_status(&self->topic, 0);
	ASSERT_EQ(pid, status.fenced_pid);
	ASSERT_EQ(1, status.fences);
	ASSERT_GT(status.start, 0);

	ASSERT_EQ(0, kill(pid, SIGCONT));
	join_child(pid);
	consumer = OPEN_CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET);
	ASSERT_LT(numbered_consume(consumer, 0, 2 * LAP + 1), 2 * LAP - 500);
}

TEST_F(direct, describe_names_a_stalled_writer_while_it_holds_the_claim)
{
	const char *name = self->topic.name;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, .stall_ms = 50));
	pid = start_claimant(&self->topic, false);
	shell("weir describe %s | grep -qx 'Partition 0: *pid %d (%s) holds the claim'", name, pid,
	      file_text("/proc/self/comm"));
	shell("weir describe --json %s | grep -qF '\"claim_holder\":{\"pid\":%d,'", name, pid);

	topic_append(&self->topic, 1);
	shell("text=$(weir describe %s); case $text in *'holds the claim'*) exit 1; esac; "
	      "echo \"$text\" | grep -q 'pid %d (.*) was the last to be fenced'",
	      name, pid);
}

TEST_F(direct, write_gets_past_a_stalled_writer)
{
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, .stall_ms = 50));
	pid = start_claimant(&self->topic, false);
	numbered_write(topic_open(&self->topic, O_WRONLY), 0, 1, 10);
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 11));
	ASSERT_EQ(pid, partition_status(&self->topic, 0).fenced_pid);
}

static long times_scheduled(pid_t pid)
{
	char path[32];

	sprintf(path, "/proc/%d/status", pid);
	return strtol(strchr(strstr(file_text(path), "\nvoluntary_ctxt"), ':') + 1, NULL, 10);
}

TEST_F(direct, a_reader_sleeps_while_write_waits_for_a_holder)
{
	pid_t holder, reader;
	long before;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, NEVER_STALLED));
	holder = start_claimant(&self->topic, false);
	CHILD(reader)
		CHECK_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 2));
	wait_blocked(reader, SYS_ppoll);
	before = times_scheduled(reader);
	numbered_write(topic_open(&self->topic, O_WRONLY), 0, 1, 1);
	sleep_ms(5 * A_WHILE_MS);
	ASSERT_LT(times_scheduled(reader) - before, 10);
	kill_child(holder);
	join_child(reader);
}

TEST_F(direct, writable_mappings_do_not_pass_to_a_child)
{
	struct weir_extent extent;
	struct raw_ring ring;
	void *segment, *tail;
	int handle;
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT));
	ring = raw_ring_open(&self->topic);
	handle = raw_producer(&self->topic, O_RDWR);
	extent = raw_roll(handle, raw_attach(handle, 0));
	segment = raw_map(handle, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ | PROT_WRITE);
	tail = raw_map(handle, WEIR_MAP_TAIL(0), getpagesize(), PROT_READ | PROT_WRITE);
	ASSERT_TRUE(is_readable(segment) && is_readable(tail));
	CHILD(pid) {
		EXPECT_FALSE(is_readable(segment));
		EXPECT_FALSE(is_readable(tail));
		EXPECT_FALSE(is_readable(ring.control));
		EXPECT_FALSE(is_readable(ring.bytes));
	}
	join_child(pid);
}

/* Make the kernel look at the partition in every way. Offsets must not go back. */
static void exercise(const struct topic *topic, uint64_t *end)
{
	int fd = topic_open(topic, O_RDWR | O_NONBLOCK), error;
	struct weir_partition_status status = partition_status(topic, 0);
	char bytes[4 * KIB];

	CHECK(status.start <= status.end && status.end >= *end);
	*end = status.end;
	node_seek(fd, WEIR_SEEK_TIME, INT64_MAX / 2);
	node_seek(fd, WEIR_SEEK_LATEST, 3);
	poll_events(fd, POLLIN, 0);
	error = ERRNO(read(fd, bytes, sizeof(bytes)));
	CHECK(!error || error == EAGAIN || error == EPIPE || error == EBADMSG);
	error = ERRNO(write(fd, "between\n", 8));
	CHECK(!error || error == EAGAIN);
	close(fd);
}

/* A new record must get through, behind whatever losses are reported first. */
static void check_recovery(const struct topic *topic)
{
	struct weir_consumer *consumer = OPEN_CONSUMER(topic);
	int count;

	write_text(topic_open(topic, O_WRONLY), "after\n");
	do {
		count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);
		CHECK(count > 0 || count == -EBADMSG || count == -EPIPE);
	} while (count < 0 || !value_is(weir_consumer_record(consumer, count - 1), "after"));
}

static uint64_t garbage_word(uint64_t *seed, uint32_t size)
{
	uint64_t word = WEIR_TAIL(random_below(seed, size), random_below(seed, 100), 0);

	switch (random_below(seed, 4)) {
	case 0:
		return 0;
	case 1:
		return word;
	case 2:
		return word | random_next(seed) << WEIR_TAIL_HOLDER_SHIFT;
	default:
		return random_next(seed);
	}
}

static void vandalise(const struct topic *topic, uint64_t seed, bool segment_too)
{
	int handle = raw_producer(topic, O_RDWR);
	uint32_t cursor = raw_attach(handle, 0);
	uint64_t end = 0;

	for (int round = 0; round < 24; round++) {
		struct weir_extent extent = raw_roll(handle, cursor);
		uint64_t *tail = raw_map(handle, WEIR_MAP_TAIL(cursor), getpagesize(),
					 PROT_READ | PROT_WRITE);
		void *bytes = raw_map(handle, WEIR_MAP_SEGMENT(cursor), extent.size,
				      PROT_READ | PROT_WRITE);

		if (segment_too) {
			random_fill(&seed, bytes, extent.size);
			*tail += WEIR_TAIL(64, 1, 0);
		} else {
			*tail = garbage_word(&seed, extent.size);
		}
		exercise(topic, &end);
		munmap(bytes, extent.size);
		munmap(tail, getpagesize());
	}
	close(handle);
}

TEST_F(direct, garbage_in_the_tail_word_harms_nothing_else)
{
	struct topic neighbour;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT, SMALL_RING, .stall_ms = 10));
	topic_create(&neighbour, SETTINGS(.flags = DIRECT, SMALL_RING));
	topic_append(&neighbour, 500);
	vandalise(&self->topic, 1, false);
	check_recovery(&self->topic);
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&neighbour), 0, 500));
}

TEST_F(direct, garbage_in_a_segment_is_reported_as_damage)
{
	topic_create(&self->topic, SETTINGS(.flags = DIRECT, .max_record = 2 * KIB, .budget = MIB));
	vandalise(&self->topic, 2, true);
	check_recovery(&self->topic);
}

TEST_F(direct, read_names_a_damaged_range_and_goes_on)
{
	struct weir_extent extent;
	struct weir_gap gap;
	char *segment, byte;
	int handle, fd;

	topic_create(&self->topic, SETTINGS(.flags = DIRECT));
	topic_append(&self->topic, 1);
	topic_append(&self->topic, 1);
	handle = raw_producer(&self->topic, O_RDWR);
	extent = raw_roll(handle, raw_attach(handle, 0));
	segment = raw_map(handle, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ | PROT_WRITE);
	segment[extent.length - 16] ^= 1;

	fd = topic_open(&self->topic, O_RDONLY);
	ASSERT_EQ(0, numbered_read(fd, 0, 1));
	ASSERT_EQ(EBADMSG, ERRNO(read(fd, &byte, 1)));
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_GAP, &gap));
	ASSERT_EQ(WEIR_LOSS_DAMAGE, gap.cause);
	ASSERT_EQ(1, gap.first);
	ASSERT_EQ(1, gap.count);
	topic_append(&self->topic, 1);
	ASSERT_EQ(0, numbered_read(fd, 2, 3));
}

TOPIC_FIXTURE(direct_disk)

TEST_F(direct_disk, records_are_flushed_with_no_call_from_the_writer)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT, .flush_ms = 20));
	producer = open_direct(&self->topic);
	for (uint64_t i = 0; i < 3; i++) {
		numbered_send(producer, 0, i, 1);
		WAIT_UNTIL(partition_status(&self->topic, 0).flushed == i + 1);
		sleep_ms(A_WHILE_MS);
	}
}

TEST_F(direct, an_abort_leaves_the_kernel_watching)
{
	struct weir_publish abort = {};
	struct weir_extent extent;
	uint64_t *tail;
	int handle;

	/*
	 * The kernel must ask to be notified, or it would not learn of the next record in time to
	 * flush it or to age it.
	 */
	topic_create(&self->topic, SETTINGS(.flags = DIRECT, .retain_ms = 2 * TIMEOUT_MS));
	handle = raw_producer(&self->topic, O_RDWR);
	extent = raw_roll(handle, raw_attach(handle, 0));
	tail = raw_map(handle, WEIR_MAP_TAIL(0), getpagesize(), PROT_READ | PROT_WRITE);
	ASSERT_EQ(WEIR_TAIL_WAITERS,
		  __atomic_fetch_or(tail, WEIR_TAIL(0, 0, extent.holder), __ATOMIC_ACQUIRE));
	ASSERT_EQ(0, ioctl(handle, WEIR_IOC_PUBLISH, &abort));
	ASSERT_EQ(WEIR_TAIL_WAITERS, __atomic_load_n(tail, __ATOMIC_ACQUIRE));
}

TEST_HARNESS_MAIN
