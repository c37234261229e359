// SPDX-License-Identifier: GPL-2.0
/* weir in place of a socket: anonymous topics, threads, epoll, large records and many handles. */
#include <glob.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/client.h"
#include "common/kernel.h"

#define THREADS 8
#define THREAD_RECORDS 1000ULL
#define PARTITIONS 1000
#define STRIDE 100
/* Longer than the module's default timers. */
#define IDLE_MS 2500

#define PAIR(fds, ...)                                                                    \
	CHECK_EQ(0, weir_pair(fds, &WEIR_INIT(weir_pair_options, .flags = variant->flags, \
					      __VA_ARGS__)))
#define WRITER(fd, ...) writer_on(fd, &WEIR_INIT(weir_producer_options, __VA_ARGS__))
#define READER(fd, ...) reader_on(fd, &WEIR_INIT(weir_consumer_options, __VA_ARGS__))

static struct weir_producer *writer_on(int fd, const struct weir_producer_options *options)
{
	struct weir_producer *producer;

	CHECK_EQ(0, weir_producer_open_fd(&producer, fd, options));
	return producer;
}

static struct weir_consumer *reader_on(int fd, const struct weir_consumer_options *options)
{
	struct weir_consumer *consumer;

	CHECK_EQ(0, weir_consumer_open_fd(&consumer, fd, options));
	return consumer;
}

/* The number after @label in a file of /proc, or 0 if the file has gone. */
static long proc_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	long number = 0;
	char line[256];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, label, strlen(label)))
			number = strtol(line + strlen(label), NULL, 10);
	if (file)
		fclose(file);
	return number;
}

static int watch(int fd, uint32_t events)
{
	int epoll = MUST(epoll_create1(EPOLL_CLOEXEC));

	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = events }));
	return epoll;
}

static uint32_t events_within(int epoll, int timeout_ms)
{
	struct epoll_event event;

	return MUST(epoll_wait(epoll, &event, 1, timeout_ms)) ? event.events : 0;
}

FIXTURE(pair)
{
	const char *parameter;
	unsigned long usual;
};

FIXTURE_VARIANT(pair)
{
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(pair, direct){ 0 };
FIXTURE_VARIANT_ADD(pair, untrusted){ WEIR_PAIR_UNTRUSTED };

FIXTURE_SETUP(pair)
{
	scratch_begin();
}

FIXTURE_TEARDOWN_PARENT(pair)
{
	scratch_end();
	if (self->parameter)
		module_set(self->parameter, self->usual);
}

TEST_F(pair, any_user_streams_across_fork)
{
	AS_USER(ALICE) {
		struct weir_consumer *consumer;
		int fds[2];
		pid_t pid;

		PAIR(fds, .budget = 256 * KIB);
		CHILD(pid) {
			struct weir_producer *producer = WRITER(fds[1]);

			CHECK_EQ(!variant->flags, weir_producer_is_direct(producer, 0));
			send_numbers(producer, 0, 0, 1000, KIB);
		}
		close(fds[1]);
		/* The ring fills meanwhile, and is held for a reader that has yet to come. */
		sleep_ms(A_WHILE_MS);
		consumer = READER(fds[0]);
		expect_numbers(consumer, 0, 1000);
		CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		join_child(pid);
	}
}

TEST_F(pair, ends_survive_exec)
{
	AS_USER(ALICE) {
		struct weir_consumer *consumer;
		int in[2], out[2];
		pid_t pid;

		PAIR(in);
		PAIR(out);
		CHECK(MUST(fcntl(in[0], F_GETFD)) & MUST(fcntl(in[1], F_GETFD)) & FD_CLOEXEC);
		CHILD(pid) {
			MUST(dup2(in[0], STDIN_FILENO));
			MUST(dup2(out[1], STDOUT_FILENO));
			MUST(execlp("tr", "tr", "a-z", "A-Z", NULL));
		}
		close(out[1]);
		write_text(in[1], "quiet\n");
		close(in[1]);
		consumer = READER(out[0]);
		CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		CHECK(value_is(weir_consumer_record(consumer, 0), "QUIET"));
		CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		join_child(pid);
	}
}

/* Sends @fd, or if that is negative receives one. */
static int pass_descriptor(int socket, int fd)
{
	char byte = 0, control[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = {};
	struct iovec data = { &byte, 1 };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header = (struct cmsghdr *)control;

	if (fd < 0) {
		CHECK_EQ(1, recvmsg(socket, &message, 0));
		CHECK_EQ(SCM_RIGHTS, header->cmsg_type);
		memcpy(&fd, CMSG_DATA(header), sizeof(fd));
		return fd;
	}
	header->cmsg_len = CMSG_LEN(sizeof(fd));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	CHECK_EQ(1, sendmsg(socket, &message, 0));
	return fd;
}

TEST_F(pair, an_end_passes_to_another_user)
{
	int sockets[2];
	pid_t pid;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	CHILD(pid) {
		become(BOB);
		send_numbers(WRITER(pass_descriptor(sockets[1], -1)), 0, 7, 1, 64);
	}
	AS_USER(ALICE) {
		const struct weir_sender *sender;
		struct weir_consumer *consumer;
		int fds[2];

		PAIR(fds);
		close(pass_descriptor(sockets[0], fds[1]));
		consumer = READER(fds[0]);
		expect_numbers(consumer, 7, 1);
		sender = weir_record_sender(weir_consumer_record(consumer, 0));
		CHECK_EQ(BOB, sender->uid);
		CHECK_EQ(!!variant->flags, !!sender->attested);
		CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	}
	join_child(pid);
}

TEST_F(pair, a_killed_writer_hangs_up_once_all_is_read)
{
	struct weir_consumer *consumer;
	int fds[2], epoll;
	pid_t pid;

	PAIR(fds);
	CHILD(pid) {
		struct weir_producer *producer = WRITER(fds[1], .linger_us = 1000000);

		/* The handle alone keeps the end open, and nothing is flushed. */
		close(fds[1]);
		for (int i = 0; i < 10; i++)
			CHECK_EQ(0, send_numbered(producer, i, 64));
		raise(SIGSTOP);
	}
	close(fds[1]);
	wait_stopped(pid);
	consumer = READER(fds[0]);
	epoll = watch(weir_consumer_fd(consumer), EPOLLIN);
	CHECK(!(events_within(epoll, 0) & EPOLLHUP));
	kill_child(pid);
	expect_numbers(consumer, 0, 10);
	WAIT_UNTIL(events_within(epoll, TIMEOUT_MS) & EPOLLHUP);
	CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, 0));
}

TEST_F(pair, only_the_last_writer_hangs_up)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	int fds[2], epoll;

	PAIR(fds, .partitions = 2);
	producer = WRITER(fds[1]);
	consumer = READER(fds[0]);
	epoll = watch(weir_consumer_fd(consumer), EPOLLIN | EPOLLET);
	close(fds[1]);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, A_WHILE_MS));
	send_numbers(producer, 1, 0, 1, 64);
	expect_numbers(consumer, 0, 1);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(consumer, 1, 0));
	CHECK_EQ(0, events_within(epoll, 0));
	CHECK_EQ(0, weir_producer_close(producer));
	/* The seal of the leased segment may be an event of its own. */
	WAIT_UNTIL(events_within(epoll, TIMEOUT_MS) & EPOLLHUP);
	CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, 0));
}

TEST_F(pair, a_killed_reader_frees_a_waiting_writer)
{
	uint64_t *sent = shared_memory(sizeof(*sent));
	pid_t reader, writer;
	int fds[2];

	PAIR(fds, .budget = 256 * KIB);
	CHILD(reader) {
		READER(fds[0]);
		close(fds[0]);
		raise(SIGSTOP);
	}
	close(fds[0]);
	wait_stopped(reader);
	CHILD(writer) {
		struct weir_producer *producer = WRITER(fds[1], .staging_bytes = 16 * KIB);
		int error;

		while (!(error = send_numbered(producer, *sent, KIB)))
			__atomic_add_fetch(sent, 1, __ATOMIC_RELAXED);
		CHECK_EQ(-EPIPE, error);
	}
	WAIT_UNTIL(__atomic_load_n(sent, __ATOMIC_RELAXED) > 100);
	sleep_ms(A_WHILE_MS);
	kill_child(reader);
	join_child(writer);
	CHECK(*sent < 300);
	CHECK_EQ(EPIPE, ERRNO(write(fds[1], "late\n", 5)));
}

TEST_F(pair, a_writer_with_room_learns_that_the_reader_has_gone)
{
	struct weir_producer *producer;
	int fds[2];

	PAIR(fds);
	producer = WRITER(fds[1]);
	send_numbers(producer, 0, 0, 1, 64);
	close(fds[0]);
	CHECK(poll_events(weir_producer_fd(producer), 0, TIMEOUT_MS) & (POLLERR | POLLHUP));
	CHECK_EQ(-EPIPE, send_numbered(producer, 1, 64));
	CHECK(!strncmp(weir_strerror(-EPIPE), "for a producer, the reading end has gone", 40));
	MUST(weir_producer_fd(producer));
}

/* The limit admits two topics of 1 MiB. */
static void check_limit(uint32_t flags)
{
	struct weir_pair_options options = WEIR_INIT(weir_pair_options, .flags = flags,
						     .budget = MIB);
	int fds[2], more[2];
	pid_t pid;

	CHILD(pid) {
		become(ALICE);
		/* An earlier test's topics may still be on their way out. */
		WAIT_UNTIL(!weir_pair(fds, &options));
		WAIT_UNTIL(!weir_pair(fds, &options));
		close(fds[1]);
		CHECK_EQ(-EDQUOT, weir_pair(more, &options));
		close(fds[0]);
		WAIT_UNTIL(!weir_pair(fds, &options));
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	AS_USER(ALICE)
		CHECK_EQ(-EDQUOT, weir_pair(fds, &options));
	AS_USER(BOB)
		WAIT_UNTIL(!weir_pair(fds, &options));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(0, weir_pair(fds, &options));
	kill_child(pid);
	AS_USER(ALICE)
		WAIT_UNTIL(!weir_pair(fds, &options));
}

TEST_F(pair, each_user_has_a_limit_on_topics)
{
	self->usual = module_set("user_topics", 2);
	self->parameter = "user_topics";
	check_limit(variant->flags);
}

TEST_F(pair, and_on_their_memory)
{
	self->usual = module_set("user_topic_memory", 5 * MIB / 2);
	self->parameter = "user_topic_memory";
	check_limit(variant->flags);
}

static long shmem_mib(void)
{
	return proc_number("/proc/meminfo", "Shmem:") / 1024;
}

TEST_F(pair, the_last_close_frees_the_memory)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	long before = shmem_mib();
	int fds[2];

	PAIR(fds, .budget = 32 * MIB);
	producer = WRITER(fds[1]);
	send_numbers(producer, 0, 0, 32, MIB / 2);
	consumer = READER(fds[0]);
	CHECK_EQ(0, weir_producer_close(producer));
	close(fds[0]);
	close(fds[1]);
	CHECK(shmem_mib() >= before + 12);
	expect_numbers(consumer, 0, 32);
	CHECK_EQ(0, weir_consumer_close(consumer));
	WAIT_UNTIL(shmem_mib() <= before + 1);
}

struct crowd {
	int fds[2];
	unsigned int writers;
	pthread_barrier_t attached;
};

static void *write_in_thread(void *context)
{
	struct crowd *crowd = context;
	struct weir_producer *producer = WRITER(crowd->fds[1]);

	pthread_barrier_wait(&crowd->attached);
	numbered_send(producer, __atomic_fetch_add(&crowd->writers, 1, __ATOMIC_RELAXED), 0,
		      THREAD_RECORDS);
	CHECK_EQ(0, weir_producer_close(producer));
	return NULL;
}

static void *read_in_thread(void *context)
{
	struct crowd *crowd = context;
	struct weir_consumer *consumer = READER(crowd->fds[0]);
	struct order order = {};

	pthread_barrier_wait(&crowd->attached);
	order_consume(&order, consumer, THREADS * THREAD_RECORDS);
	CHECK_EQ(-ENOTCONN, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(0, weir_consumer_close(consumer));
	return NULL;
}

TEST_F(pair, many_threads_have_a_handle_each)
{
	pthread_t threads[2 * THREADS];
	struct crowd crowd = {};

	PAIR(crowd.fds, .budget = 512 * KIB);
	pthread_barrier_init(&crowd.attached, NULL, 2 * THREADS + 1);
	for (int i = 0; i < 2 * THREADS; i++)
		CHECK_EQ(0, pthread_create(&threads[i], NULL,
					   i % 2 ? read_in_thread : write_in_thread, &crowd));
	pthread_barrier_wait(&crowd.attached);
	close(crowd.fds[0]);
	close(crowd.fds[1]);
	for (int i = 0; i < 2 * THREADS; i++)
		CHECK_EQ(0, pthread_join(threads[i], NULL));
}

/* The reader frees a record at a time, so there is room for a small one long before a large. */
static void check_epollout(const int fds[2], uint32_t trigger)
{
	struct weir_producer *producer = WRITER(fds[1], .flags = WEIR_PRODUCER_NONBLOCK,
						.staging_bytes = 64 * KIB);
	struct weir_consumer *consumer = READER(fds[0], .max_records = 1);
	int epoll = watch(weir_producer_fd(producer), EPOLLOUT | trigger);
	uint64_t received = 0;
	int refusals = 0;

	for (uint64_t sent = 0; refusals < 12; sent++) {
		size_t size = sent % 8 ? KIB : 24 * KIB;
		int error = send_numbered(producer, sent, size);

		if (!error)
			continue;
		CHECK_EQ(-EAGAIN, error);
		/* With nothing left to read, only the wake-up can be missing. */
		while (!events_within(epoll, received < sent ? 0 : TIMEOUT_MS)) {
			CHECK(received < sent);
			expect_numbers(consumer, received++, 1);
		}
		if (!trigger)
			CHECK_EQ(EPOLLOUT, events_within(epoll, 0));
		CHECK_EQ(0, send_numbered(producer, sent, size));
		refusals += received > 0;
	}
}

TEST_F(pair, level_triggered_epollout_means_that_it_fits)
{
	int fds[2];

	PAIR(fds, .budget = 256 * KIB, .max_record = 24 * KIB);
	check_epollout(fds, 0);
}

TEST_F(pair, edge_triggered_epollout_too)
{
	int fds[2];

	PAIR(fds, .budget = 256 * KIB, .max_record = 24 * KIB);
	check_epollout(fds, EPOLLET);
}

TOPIC_FIXTURE(scale)

static void expect_largest(struct weir_consumer *consumer, const uint64_t *value)
{
	const struct weir_record *record;

	CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	record = weir_consumer_record(consumer, 0);
	CHECK_EQ(WEIR_RECORD_MAX, record->value_length);
	CHECK(!memcmp(record->value, value, WEIR_RECORD_MAX));
}

TEST_F(scale, the_largest_record_goes_in_by_each_way)
{
	struct weir_settings *settings = SETTINGS(.max_record = WEIR_RECORD_MAX, .mode = 0666,
						  .flags = WEIR_TOPIC_WHOLE_WRITES);
	uint64_t *value = malloc(WEIR_RECORD_MAX);
	struct weir_consumer *consumer;

	CHECK(value);
	for (size_t i = 0; i < WEIR_RECORD_MAX / sizeof(*value); i++)
		value[i] = i;
	MUST(weir_settings_preset(settings, "ipc"));
	topic_create(&self->topic, settings);
	become(ALICE);
	consumer = CONSUMER(&self->topic);
	for (uint32_t flags = 0; flags <= WEIR_PRODUCER_STAGED; flags++) {
		struct weir_producer *producer = PRODUCER(&self->topic, .flags = flags);

		value[0]++;
		CHECK_EQ(!flags, weir_producer_is_direct(producer, 0));
		CHECK_EQ(0, weir_producer_send(producer, value, WEIR_RECORD_MAX));
		CHECK_EQ(0, weir_producer_close(producer));
		expect_largest(consumer, value);
	}
	value[0]++;
	CHECK_EQ(WEIR_RECORD_MAX,
		 write(topic_open(&self->topic, O_WRONLY), value, WEIR_RECORD_MAX));
	expect_largest(consumer, value);
	free(value);
}

static long switches(const char *status)
{
	return proc_number(status, "voluntary_ctxt_switches:") +
	       proc_number(status, "nonvoluntary_ctxt_switches:");
}

/* A kernel worker's name ends with the queue that it served last. */
static long worker_switches(void)
{
	long sum = 0;
	glob_t found;

	CHECK_EQ(0, glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		char name[128];

		if (!file)
			continue;
		if (fgets(name, sizeof(name), file) && strstr(name, "kworker/") &&
		    strstr(name, "weir"))
			sum += switches(found.gl_pathv[i]);
		fclose(file);
	}
	globfree(&found);
	return sum;
}

/* Show that the module's workers can be seen running, or stays_idle() would prove nothing. */
static bool workers_are_seen(void)
{
	struct topic busy;

	topic_create(&busy, SETTINGS(.flags = WEIR_TOPIC_MEMORY));
	topic_delete(&busy);
	return worker_switches();
}

static bool stays_idle(pid_t pid)
{
	long own, workers = worker_switches();
	char status[64];

	snprintf(status, sizeof(status), "/proc/%d/status", pid);
	own = switches(status);
	CHECK(own);
	sleep_ms(IDLE_MS);
	return switches(status) == own && worker_switches() == workers;
}

/* Every partition's consumer gets its producer's record, then waits for one more. */
static void serve_all(const struct topic *topic)
{
	struct rlimit files = { 8 * PARTITIONS, 8 * PARTITIONS };
	int epoll = MUST(epoll_create1(0));
	struct epoll_event event;

	MUST(setrlimit(RLIMIT_NOFILE, &files));
	become(ALICE);
	for (uint32_t i = 0; i < PARTITIONS; i++) {
		struct weir_consumer *consumer = CONSUMER(topic, .partition = i, .max_records = 1,
							  .flags = WEIR_CONSUMER_ONE_PARTITION);
		struct weir_producer *producer = PRODUCER(topic, .staging_bytes = 4 * KIB,
							  .flags = i % 2 ? WEIR_PRODUCER_STAGED :
									   0);

		event = (struct epoll_event){ .events = EPOLLIN, .data.ptr = consumer };
		MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, weir_consumer_fd(consumer), &event));
		send_numbers(producer, i, i, 1, 64);
		if (i % STRIDE == 0)
			raise(SIGSTOP);
	}
	for (uint32_t i = 0; i <= PARTITIONS; i++) {
		const struct weir_record *record;

		if (i == PARTITIONS)
			raise(SIGSTOP);
		CHECK_EQ(1, epoll_wait(epoll, &event, 1, -1));
		CHECK_EQ(1, weir_consumer_poll(event.data.ptr, 1, 0));
		record = weir_consumer_record(event.data.ptr, 0);
		CHECK_EQ(record->partition, number_in(record));
		CHECK_EQ(i == PARTITIONS, record->offset);
		CHECK_EQ(-EAGAIN, weir_consumer_poll(event.data.ptr, 1, 0));
	}
}

/* Each becomes a batch of its own, so the kernel must take the ring a part at a time. */
TEST_F(scale, tiny_records_for_many_partitions_all_arrive)
{
	struct weir_producer *producer;
	const uint64_t number = 0;

	topic_create(&self->topic, SETTINGS(.partitions = PARTITIONS, .flags = WEIR_TOPIC_MEMORY,
					    .budget = PARTITIONS * 64 * KIB));
	producer = PRODUCER(&self->topic, .staging_bytes = 256 * KIB, .batch_bytes = 256 * KIB,
			    .linger_us = 1000 * TIMEOUT_MS);
	for (uint32_t i = 0; i < 6 * PARTITIONS; i++)
		MUST(weir_producer_send_message(producer, MESSAGE(.value = &number,
								  .value_length = sizeof(number),
								  .flags = WEIR_TO_PARTITION,
								  .partition = i % PARTITIONS)));
	CHECK_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
	CHECK_EQ(6 * PARTITIONS, topic_status(&self->topic).records);
}

TEST_F(scale, two_thousand_handles_work_and_then_cost_nothing)
{
	pid_t pid;

	topic_create(&self->topic, SETTINGS(.partitions = PARTITIONS, .flags = IPC_FLAGS,
					    .budget = PARTITIONS * 64 * KIB, .mode = 0666));
	CHILD(pid)
		serve_all(&self->topic);
	/* Wait in stages, since a slow guest cannot serve every partition within one timeout. */
	for (int i = 0; i < PARTITIONS; i += STRIDE) {
		wait_stopped(pid);
		MUST(kill(pid, SIGCONT));
	}
	wait_stopped(pid);
	WAIT_UNTIL(workers_are_seen());
	MUST(kill(pid, SIGCONT));
	WAIT_UNTIL(stays_idle(pid));
	send_numbers(PRODUCER(&self->topic), PARTITIONS - 1, PARTITIONS - 1, 1, 64);
	join_child(pid);
}

TEST_HARNESS_MAIN
