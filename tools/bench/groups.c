// SPDX-License-Identifier: GPL-2.0
/* What a member's death, a large record and an idle handle cost. Run as root: make bench-groups */
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <weir-admin.h>

#include "../common/emulated.h"

#define SHARED_PARTITIONS 8
#define DEATHS 50
#define SMALL 64
#define LARGE (4 << 20)
/* More than a lap of the ring. */
#define WARM_UP 40
#define HAND_OVERS 100
#define MANY 1000
#define IDLE_SECONDS 5
#define TIMEOUT_US 60e6

#define UNUSED __attribute__((unused))

#define WAIT_UNTIL(condition)                            \
	do {                                             \
		double since = now_us();                 \
                                                         \
		while (!(condition))                     \
			keep_waiting(since, #condition); \
	} while (0)

/* What the processes of one measurement tell each other. */
struct board {
	_Atomic int victim_owns;
	_Atomic int records_read;
	_Atomic double survivor_read_at;
	_Atomic double received_at;
};

struct summary {
	double median;
	double mean;
	double worst;
};

static struct weir_admin *admin;
static struct board *board;
static char topic[32];

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", weir_strerror(result));
	return result;
}

static double clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double now_us(void)
{
	return clock_us(CLOCK_MONOTONIC);
}

static void keep_waiting(double since, const char *condition)
{
	if (now_us() - since > TIMEOUT_US)
		errx(1, "timed out: %s", condition);
	usleep(1000);
}

static int rising(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static struct summary summarise(double *samples, int count)
{
	double sum = 0;

	qsort(samples, count, sizeof(*samples), rising);
	for (int i = 0; i < count; i++)
		sum += samples[i];
	return (struct summary){ samples[count / 2], sum / count, samples[count - 1] };
}

static void make_topic(const struct weir_settings *settings)
{
	if (weir_admin_create(admin, topic, settings))
		errx(1, "cannot create %s: %s", topic, weir_admin_error(admin));
}

static pid_t spawn(void)
{
	pid_t pid = fork();

	if (pid < 0 || (!pid && prctl(PR_SET_PDEATHSIG, SIGKILL)))
		err(1, "fork");
	return pid;
}

static void end(pid_t pid)
{
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

static void send_to(struct weir_producer *producer, uint32_t partition)
{
	struct weir_message message = WEIR_INIT(weir_message, .value = "record", .value_length = 6,
						.flags = WEIR_TO_PARTITION, .partition = partition);

	check(weir_producer_send_sync(producer, &message, -1, NULL, NULL));
}

static void count_gain(struct weir_consumer *consumer UNUSED, uint32_t type, uint32_t index UNUSED,
		       uint32_t partition UNUSED, void *context UNUSED)
{
	board->victim_owns += type == WEIR_GAINED ? 1 : -1;
}

/* A victim commits nothing, so each partition that it leaves has a record waiting. */
static pid_t start_member(bool victim)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options, .group = "bench");
	struct weir_consumer *consumer;
	pid_t pid = spawn();

	if (pid)
		return pid;
	if (victim) {
		options.flags = WEIR_CONSUMER_MANUAL_COMMIT;
		options.on_assignment = count_gain;
	}
	check(weir_consumer_open(&consumer, topic, &options));
	for (;;) {
		int count = check(weir_consumer_poll(consumer, 1, -1));

		if (!victim)
			board->survivor_read_at = now_us();
		board->records_read += count;
	}
}

static void send_round(struct weir_producer *producer)
{
	board->records_read = 0;
	for (uint32_t i = 0; i < SHARED_PARTITIONS; i++)
		send_to(producer, i);
	WAIT_UNTIL(board->records_read == SHARED_PARTITIONS);
}

static double time_take_over(struct weir_producer *producer)
{
	double killed_at;
	pid_t victim;

	board->victim_owns = 0;
	victim = start_member(true);
	WAIT_UNTIL(board->victim_owns == SHARED_PARTITIONS / 2);
	send_round(producer);
	board->records_read = 0;
	killed_at = now_us();
	end(victim);
	WAIT_UNTIL(board->records_read == SHARED_PARTITIONS / 2);
	return board->survivor_read_at - killed_at;
}

/* The least that noticing a death can cost. */
static double time_pipe_hang_up(void)
{
	double killed_at, noticed_at;
	char byte = 0;
	int fds[2];
	pid_t pid;

	if (pipe(fds))
		err(1, "pipe");
	pid = spawn();
	if (!pid)
		_exit(write(fds[1], &byte, 1) < 0 || pause());
	close(fds[1]);
	if (read(fds[0], &byte, 1) != 1)
		errx(1, "the pipe's writer did not start");
	killed_at = now_us();
	if (kill(pid, SIGKILL) || read(fds[0], &byte, 1))
		errx(1, "the pipe did not hang up");
	noticed_at = now_us();
	close(fds[0]);
	end(pid);
	return noticed_at - killed_at;
}

static void measure_deaths(void)
{
	double take_overs[DEATHS], hang_ups[DEATHS];
	struct summary group, pipe;
	struct weir_producer *producer;
	pid_t survivor;

	make_topic(&WEIR_INIT(weir_settings, .set = WEIR_SET_PARTITIONS | WEIR_SET_BUDGET,
			      .partitions = SHARED_PARTITIONS, .budget = 32 << 20));
	survivor = start_member(false);
	check(weir_producer_open(&producer, topic, NULL));
	send_round(producer);
	for (int i = 0; i < DEATHS; i++) {
		take_overs[i] = time_take_over(producer);
		hang_ups[i] = time_pipe_hang_up();
	}
	end(survivor);
	check(weir_producer_close(producer));
	check(weir_admin_delete(admin, topic));

	group = summarise(take_overs, DEATHS);
	pipe = summarise(hang_ups, DEATHS);
	printf("\nFrom SIGKILL until all %d of a member's partitions are read again, %d times:\n",
	       SHARED_PARTITIONS / 2, DEATHS);
	printf("  median %.1f ms, worst %.1f ms (target: 50 ms)\n", group.median / 1e3,
	       group.worst / 1e3);
	printf("  %.1f times the %.1f ms that a pipe's reader takes to see a killed writer go\n",
	       group.median / pipe.median, pipe.median / 1e3);
}

/* It looks at both ends of each value, so that mapping them is counted. */
static pid_t start_receiver(bool spinning)
{
	struct weir_consumer_options options =
		WEIR_INIT(weir_consumer_options, .flags = spinning ? 0 : WEIR_CONSUMER_NO_SPIN,
			  .spin_us = spinning ? 1000000 : 0);
	struct weir_consumer *consumer;
	pid_t pid = spawn();

	if (pid)
		return pid;
	check(weir_consumer_open(&consumer, topic, &options));
	for (;;) {
		const struct weir_record *record;
		const char *value;

		check(weir_consumer_poll(consumer, 1, -1));
		record = weir_consumer_record(consumer, 0);
		value = record->value;
		if (value[0] != (char)record->offset || value[record->value_length - 1] != value[0])
			errx(1, "a record arrived wrong");
		board->received_at = now_us();
	}
}

static double time_hand_over(struct weir_producer *producer, size_t size, int number)
{
	static char elsewhere[LARGE];
	double start = now_us(), reserving;
	void *value;

	check(weir_producer_reserve(producer, NULL, size, &value));
	reserving = now_us() - start;
	/* Both sizes fill as much, so that they meet equally cold caches and an equal reader. */
	explicit_bzero(elsewhere, LARGE - size);
	memset(value, number, size);
	board->received_at = 0;
	start = now_us();
	check(weir_producer_commit(producer, size));
	WAIT_UNTIL(board->received_at);
	return reserving + board->received_at - start;
}

static struct summary time_hand_overs(size_t size, bool spinning)
{
	struct weir_settings settings = WEIR_INIT(weir_settings, .set = WEIR_SET_MAX_RECORD,
						  .max_record = LARGE);
	double samples[WARM_UP + HAND_OVERS];
	struct weir_producer *producer;
	pid_t receiver;

	check(weir_settings_preset(&settings, "ipc"));
	make_topic(&settings);
	receiver = start_receiver(spinning);
	check(weir_producer_open(&producer, topic, NULL));
	for (int i = 0; i < WARM_UP + HAND_OVERS; i++)
		samples[i] = time_hand_over(producer, size, i);
	end(receiver);
	check(weir_producer_close(producer));
	check(weir_admin_delete(admin, topic));
	return summarise(samples + WARM_UP, HAND_OVERS);
}

static void measure_hand_overs(void)
{
	printf("\nReserve, commit and receipt on an ipc topic, filling aside, %d times %s:\n",
	       HAND_OVERS, "(target: 2 times)");
	for (int spinning = 0; spinning < 2; spinning++) {
		struct summary small = time_hand_overs(SMALL, spinning);
		struct summary large = time_hand_overs(LARGE, spinning);

		printf("  %s reader, median: 64 B %.0f us, 4 MiB %.0f us, %.2f times\n",
		       spinning ? "spinning" : "sleeping", small.median, large.median,
		       large.median / small.median);
		printf("  %16s   mean: 64 B %.0f us, 4 MiB %.0f us, %.2f times\n", "", small.mean,
		       large.mean, large.mean / small.mean);
	}
}

/* The sum of the numbers that follow @label at the start of a line, spaces aside. */
static double sum_in(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	char line[256];
	double sum = 0;

	while (file && fgets(line, sizeof(line), file)) {
		const char *text = line + strspn(line, " ");

		if (!strncmp(text, label, strlen(label)))
			sum += strtod(text + strlen(label), NULL);
	}
	if (file)
		fclose(file);
	return sum;
}

/* In KiB, up to a constant: what is neither free, nor a process's own, nor a file's contents. */
static double kernel_memory(void)
{
	sleep(2);
	sum_in("/proc/sys/vm/stat_refresh", "");
	return -sum_in("/proc/meminfo", "MemFree:") - sum_in("/proc/meminfo", "AnonPages:") -
	       sum_in("/proc/meminfo", "Cached:") - sum_in("/proc/meminfo", "Buffers:") -
	       sum_in("/proc/zoneinfo", "count:") * getpagesize() / 1024;
}

static void report_memory(const char *what, double *before)
{
	double after = kernel_memory();

	printf("  %5.1f KiB for each %s\n", (after - *before) / MANY, what);
	*before = after;
}

/* A kernel worker's name ends with the queue that it served last. */
static bool works_for_weir(const char *task)
{
	char path[64], name[64] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/comm", task);
	file = fopen(path, "re");
	if (!file)
		return false;
	if (!fgets(name, sizeof(name), file))
		name[0] = '\0';
	fclose(file);
	return strstr(name, "kworker/") && strstr(name, "weir");
}

static double run_time_ns(const char *task)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/schedstat", task);
	return sum_in(path, "");
}

static void report_idle(int epoll, const char *when)
{
	double own, workers = 0, *before;
	struct epoll_event event;
	glob_t tasks;

	if (!run_time_ns("/proc/self") || glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &tasks))
		errx(1, "this kernel does not report its tasks' run times");
	before = calloc(tasks.gl_pathc, sizeof(*before));
	if (!before)
		err(1, "calloc");
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		before[i] = run_time_ns(tasks.gl_pathv[i]);
	own = clock_us(CLOCK_PROCESS_CPUTIME_ID);
	if (epoll_wait(epoll, &event, 1, IDLE_SECONDS * 1000))
		errx(1, "an idle handle woke its owner");
	own = clock_us(CLOCK_PROCESS_CPUTIME_ID) - own;
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		if (works_for_weir(tasks.gl_pathv[i]))
			workers += run_time_ns(tasks.gl_pathv[i]) - before[i];
	printf("  %d s idle %s: %.1f ms of CPU in this process, %.1f ms in weir's workers\n",
	       IDLE_SECONDS, when, own / 1e3, workers / 1e6);
	free(before);
	globfree(&tasks);
}

static struct weir_consumer *start_consumer(int epoll, uint32_t partition)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							 .flags = WEIR_CONSUMER_ONE_PARTITION,
							 .partition = partition);
	struct epoll_event event = { .events = EPOLLIN };
	struct weir_consumer *consumer;

	check(weir_consumer_open(&consumer, topic, &options));
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, weir_consumer_fd(consumer), &event))
		err(1, "epoll");
	check(weir_consumer_poll(consumer, 1, -1));
	if (weir_consumer_poll(consumer, 1, 0) != -EAGAIN)
		errx(1, "partition %u has a record too many", partition);
	return consumer;
}

static void measure_handles(void)
{
	struct weir_settings settings = WEIR_INIT(weir_settings, .set = WEIR_SET_PARTITIONS,
						  .partitions = MANY);
	static struct weir_producer *producers[MANY];
	static struct weir_consumer *consumers[MANY];
	struct rlimit files = { 8UL * MANY, 8UL * MANY };
	int epoll = epoll_create1(0);
	double memory;

	if (epoll < 0 || setrlimit(RLIMIT_NOFILE, &files))
		err(1, "cannot make room for the handles");
	printf("\n%d handles on %d partitions of an ipc topic; kernel memory, records aside:\n",
	       2 * MANY, MANY);
	report_idle(epoll, "with none");
	check(weir_settings_preset(&settings, "ipc"));
	memory = kernel_memory();
	make_topic(&settings);
	report_memory("partition", &memory);
	for (uint32_t i = 0; i < MANY; i++) {
		check(weir_producer_open(&producers[i], topic, NULL));
		send_to(producers[i], i);
	}
	report_memory("direct producer, with the first segments of its partition", &memory);
	for (uint32_t i = 0; i < MANY; i++)
		consumers[i] = start_consumer(epoll, i);
	report_memory("consumer, with its mappings and its place in epoll", &memory);
	report_idle(epoll, "with all ");
	for (uint32_t i = 0; i < MANY; i++) {
		check(weir_producer_close(producers[i]));
		check(weir_consumer_close(consumers[i]));
	}
	close(epoll);
	check(weir_admin_delete(admin, topic));
}

int main(void)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED)
		err(1, "mmap");
	check(weir_admin_open(&admin));
	snprintf(topic, sizeof(topic), "bench-groups-%d", getpid());
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("These figures are %s.\n", is_emulated() ? "emulated" : "native");
	/* First, while nothing that the others free can be mistaken for a saving. */
	measure_handles();
	measure_deaths();
	measure_hand_overs();
	weir_admin_close(admin);
	return 0;
}
