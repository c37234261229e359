// SPDX-License-Identifier: GPL-2.0
/*
 * What compaction, delayed jobs and idempotent appends cost.
 * It reloads the store and counts its disk's writes, so it runs only in a guest: make bench-storage.
 */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weir-admin.h>

#include "../common/emulated.h"
#include "median.h"

#define STORE "/var/lib/weir"
#define DISK_STAT "/sys/block/vda/stat"
#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/weir-bench"
#define TOPIC "bench"
#define PLAIN "bench-plain"

#define MIB (1UL << 20)
#define KEY 16
#define VALUE 100
#define FEW 100000
#define MANY 1000000
#define BUDGET (512 * MIB)
#define SMALL_BUDGET (64 * MIB)
/* Less than compaction takes for FEW keys when it may. */
#define SMALL_MEMORY "3M"
#define ROUNDS 5
#define GETS 201
#define COMMANDS 5
#define LAP 250000
/* A burst must end within the 100 ms that the cleaner lets new records gather for. */
#define BURST 10000
#define BURSTS 3
#define JOBS 20000
#define JOB_DELAY_MS 400
#define HOUR_MS 3600000
#define IDLE_MS 3000
#define DUE_JOBS 31
#define APPEND_MAX 500
#define IN_FLIGHT 5

#define MUST(call) must(call, #call)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static struct weir_admin *admin;
static char value[VALUE];

static long must(long result, const char *text)
{
	if (result < 0)
		error(EXIT_FAILURE, result == -1 ? errno : (int)-result, "%s", text);
	return result;
}

static double seconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void)
{
	return seconds(CLOCK_MONOTONIC);
}

/* Print the median of @rates, and of each round's ratio to @base, with the least and the most. */
static void print_ratio(const char *label, const double *rates, const double *base)
{
	double sorted[ROUNDS], ratios[ROUNDS], ratio;

	for (int i = 0; i < ROUNDS; i++) {
		sorted[i] = rates[i];
		ratios[i] = rates[i] / base[i];
	}
	ratio = median(ratios, ROUNDS);
	printf("  %-48s %8.0f/s  %.2f (%.2f to %.2f)\n", label, median(sorted, ROUNDS), ratio,
	       ratios[0], ratios[ROUNDS - 1]);
}

static void join(pid_t pid, int expected)
{
	int status;

	MUST(waitpid(pid, &status, 0));
	if (status != W_EXITCODE(expected, 0))
		error(EXIT_FAILURE, 0, "a child ended with wait status %#x", status);
}

static void write_text(const char *path, const char *text)
{
	int fd = must(open(path, O_WRONLY), path);

	must(write(fd, text, strlen(text)), path);
	close(fd);
}

/* Empty if it cannot be read. It lasts until the next call. */
static const char *read_text(const char *path)
{
	static char text[8192];
	int fd = open(path, O_RDONLY);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

	text[length < 0 ? 0 : length] = '\0';
	if (fd >= 0)
		close(fd);
	return text;
}

static double number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	if (!at)
		error(EXIT_FAILURE, 0, "this kernel does not report%s", label);
	return strtod(at + strlen(label), NULL);
}

/* In MiB. The reclaimable slabs are the file system's, and go with its pages. */
static double cgroup_pinned(void)
{
	const char *stat = read_text(CGROUP "/memory.stat");

	return (number_after(stat, "\nkernel ") - number_after(stat, "\nslab_reclaimable ")) / MIB;
}

/* The same for the whole machine, whoever pays, up to a constant. */
static double machine_pinned(void)
{
	const char *info = read_text("/proc/meminfo");

	return (number_after(info, "\nVmallocUsed:") + number_after(info, "\nSUnreclaim:")) / 1024;
}

static double disk_bytes_written(void)
{
	char *at;
	double sectors = 0;

	sync();
	at = (char *)read_text(DISK_STAT);
	for (int field = 0; field < 7; field++)
		sectors = strtod(at, &at);
	return sectors * 512;
}

static void create(const char *topic, uint64_t budget, uint32_t flags)
{
	MUST(weir_admin_create(admin, topic,
			       &WEIR_INIT(weir_settings, .set = WEIR_SET_BUDGET, .budget = budget,
					  .flags = flags)));
}

/* A topic is charged to the cgroup that made it, and a handle to the one that opened it. */
static void enter_cgroup(void)
{
	write_text(CGROUPS "/cgroup.subtree_control", "+memory");
	MUST(mkdir(CGROUP, 0755));
	write_text(CGROUP "/cgroup.procs", "0");
}

static void leave_cgroup(void)
{
	write_text(CGROUPS "/cgroup.procs", "0");
}

static int copy_status(const struct weir_partition_status *status, void *copy)
{
	*(struct weir_partition_status *)copy = *status;
	return 0;
}

static struct weir_partition_status status_of(const char *topic)
{
	struct weir_partition_status status = {};

	MUST(weir_admin_partitions(admin, topic, copy_status, &status));
	return status;
}

/* Not snprintf(), which would take longer than the send. */
static void spell_key(char key[KEY], uint32_t number)
{
	memset(key, 'k', KEY);
	for (int i = 0; i < 8; i++)
		key[KEY - 1 - i] = "0123456789abcdef"[number >> 4 * i & 15];
}

/* Send @count records, with keys drawn from @keys, or with 0 each key in turn. Returns the rate. */
static double send_keyed(struct weir_producer *producer, uint32_t count, uint32_t keys)
{
	static uint64_t state = 1;
	char key[KEY];
	struct weir_message message = WEIR_INIT(weir_message, .key = key, .key_length = KEY,
						.value = value, .value_length = VALUE);
	double start = now();

	for (uint32_t i = 0; i < count; i++) {
		state = state * 6364136223846793005ULL + 1;
		spell_key(key, keys ? (state >> 32) * keys >> 32 : i);
		MUST(weir_producer_send_message(producer, &message));
	}
	MUST(weir_producer_flush(producer, -1));
	return count / (now() - start);
}

static double produce(const char *topic, uint32_t count, uint32_t keys)
{
	struct weir_producer *producer;
	double rate;

	MUST(weir_producer_open(&producer, topic, NULL));
	rate = send_keyed(producer, count, keys);
	MUST(weir_producer_close(producer));
	return rate;
}

static void compact_to(uint32_t keys)
{
	MUST(weir_compact(TOPIC, -1));
	if (status_of(TOPIC).records != keys)
		error(EXIT_FAILURE, 0, "compaction did not leave one record for each key");
}

/* The topic is compacted only once it is loaded, so that all of the work falls in the time. */
static void time_compaction(uint32_t keys, const char *memory_max)
{
	double start, spent, base, machine_base, peak = 0, machine_peak = 0;
	pid_t pid;

	enter_cgroup();
	create(TOPIC, BUDGET, 0);
	leave_cgroup();
	produce(TOPIC, keys, 0);
	produce(TOPIC, keys, keys);
	sync();
	write_text(CGROUP "/memory.max", memory_max);
	base = cgroup_pinned();
	machine_base = machine_pinned();
	start = now();
	MUST(weir_admin_alter(admin, TOPIC,
			      &WEIR_INIT(weir_settings, .set = WEIR_SET_DISCARD,
					 .flags = WEIR_TOPIC_COMPACT)));
	pid = MUST(fork());
	if (!pid)
		_exit(MUST(weir_compact(TOPIC, -1)));
	for (siginfo_t ended = {}; !ended.si_pid; usleep(20000)) {
		peak = fmax(peak, cgroup_pinned() - base);
		machine_peak = fmax(machine_peak, machine_pinned() - machine_base);
		MUST(waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT));
	}
	spent = now() - start;
	join(pid, 0);
	compact_to(keys);
	printf("  %8u %10s %8.2f %10.0f %11.1f %12.1f\n", keys, memory_max, spent, 2 * keys / spent,
	       peak, machine_peak);
	MUST(weir_admin_delete(admin, TOPIC));
	MUST(rmdir(CGROUP));
}

static void measure_compaction(void)
{
	printf("\nCompacting two records for each key, and the peak rise in pinned MiB:\n");
	printf("  %8s %10s %8s %10s %11s %12s\n", "keys", "memory.max", "seconds", "records/s",
	       "its cgroup", "the machine");
	time_compaction(FEW, "max");
	time_compaction(FEW, SMALL_MEMORY);
	time_compaction(MANY, "max");
}

static double time_library_get(const char *key, bool present)
{
	struct weir_record *record;
	double start = now();

	if (MUST(weir_get(TOPIC, WEIR_ALL_PARTITIONS, key, KEY, &record)) != present)
		error(EXIT_FAILURE, 0, "a get of %s gave the wrong answer", key);
	weir_record_free(record);
	return now() - start;
}

static double time_command_get(const char *key, bool present)
{
	char *const words[] = { "build/bin/weir", "get", TOPIC, (char *)key, NULL };
	posix_spawn_file_actions_t silence;
	double start = now();
	pid_t pid;

	posix_spawn_file_actions_init(&silence);
	posix_spawn_file_actions_addopen(&silence, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&silence, STDOUT_FILENO, STDERR_FILENO);
	MUST(-posix_spawn(&pid, words[0], &silence, NULL, words, environ));
	posix_spawn_file_actions_destroy(&silence);
	join(pid, !present);
	return now() - start;
}

static double median_get(double (*time_get)(const char *, bool), int count, uint32_t keys,
			 bool present)
{
	char key[KEY + 1] = "";
	double times[GETS];

	for (int i = 0; i < count; i++) {
		spell_key(key, random() % keys + (present ? 0 : keys));
		times[i] = time_get(key, present);
	}
	return median(times, count);
}

enum moment {
	LOADED,
	COMPACTED,
	RELOADED,
	MOMENTS
};

static const char *const get_labels[] = { "the first, missing", "library, missing",
					  "library, present", "command, missing",
					  "command, present" };

struct keyed_costs {
	double gets[MOMENTS][COUNT(get_labels)];
	double produced, counted, on_disk;
};

static void time_gets(uint32_t keys, double *times)
{
	times[0] = median_get(time_library_get, 1, keys, false);
	times[1] = median_get(time_library_get, GETS, keys, false);
	times[2] = median_get(time_library_get, GETS, keys, true);
	times[3] = median_get(time_command_get, COMMANDS, keys, false);
	times[4] = median_get(time_command_get, COMMANDS, keys, true);
}

static struct keyed_costs measure_keys(uint32_t keys)
{
	struct keyed_costs costs = { .produced = 2.0 * keys * (KEY + VALUE) };
	double disk = disk_bytes_written();

	create(TOPIC, BUDGET, WEIR_TOPIC_COMPACT);
	produce(TOPIC, keys, 0);
	time_gets(keys, costs.gets[LOADED]);
	produce(TOPIC, keys, keys);
	compact_to(keys);
	costs.counted = (double)status_of(TOPIC).compaction_bytes;
	costs.on_disk = disk_bytes_written() - disk;
	time_gets(keys, costs.gets[COMPACTED]);
	MUST(weir_admin_detach(admin));
	sync();
	write_text("/proc/sys/vm/drop_caches", "1");
	MUST(weir_admin_attach(admin, STORE));
	time_gets(keys, costs.gets[RELOADED]);
	MUST(weir_admin_delete(admin, TOPIC));
	return costs;
}

/* What the disk writes for each byte of keys and values with no compaction. */
static double plain_amplification(void)
{
	double disk = disk_bytes_written();

	create(PLAIN, BUDGET, 0);
	produce(PLAIN, LAP, 0);
	disk = disk_bytes_written() - disk;
	MUST(weir_admin_delete(admin, PLAIN));
	return disk / LAP / (KEY + VALUE);
}

static void measure_gets(void)
{
	static const char *const moments[] = { "after the load", "after compaction",
					       "after a reload" };
	double plain = plain_amplification();
	struct keyed_costs few, many;

	/* So that the emulator's first translation of the code counts against neither size. */
	measure_keys(GETS);
	few = measure_keys(FEW);
	many = measure_keys(MANY);
	printf("\n%-40s %10d %10d   ratio (target: 2, if missing)\n",
	       "A get, in ms, with keys:", FEW, MANY);
	for (int at = 0; at < MOMENTS; at++)
		for (size_t i = 0; i < COUNT(get_labels); i++)
			printf("  %-17s %-20s %10.3f %10.3f %7.2f\n", i ? "" : moments[at],
			       get_labels[i], few.gets[at][i] * 1e3, many.gets[at][i] * 1e3,
			       many.gets[at][i] / few.gets[at][i]);
	printf("\nBytes that compaction wrote for each byte produced, in the same runs:\n");
	printf("  %-38s %10.2f %10.2f\n", "by the module's count", few.counted / few.produced,
	       many.counted / many.produced);
	printf("  by the disk's, less a plain topic's %.2f %9.2f %10.2f\n", plain,
	       few.on_disk / few.produced - plain, many.on_disk / many.produced - plain);
}

static double produce_while_cleaner_idles(void)
{
	struct weir_producer *producer;
	double spent = 0;

	MUST(weir_producer_open(&producer, TOPIC, NULL));
	/* This burst takes a new producer's page faults, which a whole lap hardly notices. */
	send_keyed(producer, BURST, FEW);
	for (int i = 0; i < BURSTS; i++) {
		usleep(200000);
		spent += BURST / send_keyed(producer, BURST, FEW);
	}
	MUST(weir_producer_close(producer));
	return BURST * BURSTS / spent;
}

static double produce_during_requests(void)
{
	_Atomic bool *over = mmap(NULL, sizeof(*over), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double rate;
	pid_t pid;

	if (over == MAP_FAILED)
		error(EXIT_FAILURE, errno, "mmap");
	pid = MUST(fork());
	if (!pid) {
		while (!*over)
			MUST(weir_compact(TOPIC, -1));
		_exit(0);
	}
	rate = produce(TOPIC, LAP, FEW);
	*over = true;
	join(pid, 0);
	munmap(over, sizeof(*over));
	return rate;
}

static void measure_producers(void)
{
	double plain[ROUNDS], idle[ROUNDS], background[ROUNDS], requested[ROUNDS];

	create(PLAIN, BUDGET, 0);
	create(TOPIC, BUDGET, WEIR_TOPIC_COMPACT);
	produce(PLAIN, FEW, 0);
	produce(TOPIC, FEW, 0);
	for (int i = 0; i < ROUNDS; i++) {
		compact_to(FEW);
		plain[i] = produce(PLAIN, LAP, FEW);
		sync();
		idle[i] = produce_while_cleaner_idles();
		background[i] = produce(TOPIC, LAP, FEW);
		requested[i] = produce_during_requests();
	}
	printf("\nA producer of %d keys, and its ratio to a plain topic's (target: 0.8):\n", FEW);
	print_ratio("plain topic", plain, plain);
	print_ratio("cleaner idle", idle, plain);
	print_ratio("cleaner in the background", background, plain);
	print_ratio("during weir compact", requested, plain);
	printf("And to its rate with the cleaner idle:\n");
	print_ratio("cleaner in the background", background, idle);
	print_ratio("during weir compact", requested, idle);
	MUST(weir_admin_delete(admin, PLAIN));
	MUST(weir_admin_delete(admin, TOPIC));
}

/* The plain topic's laps are all before or after, since the cleaner would catch up during them. */
static void measure_sustained(void)
{
	uint32_t lap = SMALL_BUDGET / (KEY + VALUE) * 3 / ROUNDS;
	double plain[ROUNDS], compacted[ROUNDS], written;

	create(PLAIN, SMALL_BUDGET, 0);
	create(TOPIC, SMALL_BUDGET, WEIR_TOPIC_COMPACT);
	produce(PLAIN, lap, FEW);
	for (int i = 0; i < ROUNDS / 2; i++)
		plain[i] = produce(PLAIN, lap, FEW);
	produce(TOPIC, FEW, 0);
	produce(TOPIC, SMALL_BUDGET / (KEY + VALUE), FEW);
	written = (double)status_of(TOPIC).compaction_bytes;
	for (int i = 0; i < ROUNDS; i++)
		compacted[i] = produce(TOPIC, lap, FEW);
	written = (double)status_of(TOPIC).compaction_bytes - written;
	MUST(weir_admin_delete(admin, TOPIC));
	for (int i = ROUNDS / 2; i < ROUNDS; i++)
		plain[i] = produce(PLAIN, lap, FEW);
	MUST(weir_admin_delete(admin, PLAIN));
	printf("\nThe second to fourth time that %d keys go round %lu MiB:\n", FEW,
	       SMALL_BUDGET / MIB);
	print_ratio("the producer, and its ratio to a plain topic's", compacted, plain);
	printf("  compaction wrote %.2f bytes for each byte produced\n",
	       written / ROUNDS / lap / (KEY + VALUE));
}

/* With a @spread, the delays differ by up to that many milliseconds. Returns the rate. */
static double send_jobs(struct weir_producer *producer, uint32_t count, uint64_t delay_ms,
			uint32_t spread)
{
	struct weir_message job = WEIR_INIT(weir_message, .value = value, .value_length = VALUE,
					    .flags = delay_ms ? WEIR_AFTER_DELAY : 0);
	double start = now();

	for (uint32_t i = 0; i < count; i++) {
		job.delay_ms = delay_ms + (spread ? random() % spread : 0);
		MUST(weir_producer_send_message(producer, &job));
	}
	MUST(weir_producer_flush(producer, -1));
	return count / (now() - start);
}

static struct weir_consumer *open_worker(void)
{
	struct weir_consumer *worker;

	MUST(weir_consumer_open(&worker, TOPIC,
				&WEIR_INIT(weir_consumer_options, .group = "bench",
					   .sharing = WEIR_SHARE_QUEUE, .max_records = 64)));
	return worker;
}

static void expect_no_job(struct weir_consumer *worker, int timeout_ms)
{
	int result = weir_consumer_poll(worker, 1, timeout_ms);

	if (result != -EAGAIN && result != -ETIMEDOUT)
		error(EXIT_FAILURE, 0, "a poll with no job due gave %d", result);
}

/* The first poll comes early, so that the queue must set delayed jobs aside. Returns the rate. */
static double take_jobs(struct weir_consumer *worker, unsigned int delay_ms)
{
	double start = now();

	for (int taken = 0; taken < JOBS;) {
		int count = weir_consumer_poll(worker, 1, delay_ms ? 0 : -1);

		if (count == -EAGAIN) {
			start -= now();
			usleep(delay_ms * 1000);
			start += now();
			delay_ms = 0;
			continue;
		}
		for (int i = 0; i < MUST(count); i++, taken++)
			MUST(weir_consumer_ack(worker, weir_consumer_record(worker, i)));
	}
	return JOBS / (now() - start);
}

static void compare_jobs(void)
{
	double sent[2][ROUNDS], taken[2][ROUNDS];
	struct weir_producer *producer;
	struct weir_consumer *worker;

	create(TOPIC, BUDGET, 0);
	MUST(weir_producer_open(&producer, TOPIC, NULL));
	worker = open_worker();
	for (int i = 0; i < 2 * ROUNDS; i++) {
		unsigned int delay_ms = i % 2 * JOB_DELAY_MS;

		sent[i % 2][i / 2] = send_jobs(producer, JOBS, delay_ms, 0);
		taken[i % 2][i / 2] = take_jobs(worker, delay_ms);
	}
	printf("\nDelayed jobs, and their ratio to plain ones:\n");
	print_ratio("produced", sent[1], sent[0]);
	print_ratio("taken and acknowledged", taken[1], taken[0]);
	MUST(weir_producer_close(producer));
	MUST(weir_consumer_close(worker));
	MUST(weir_admin_delete(admin, TOPIC));
}

/* Of every unbound kernel worker, since one's name tells only which queue it served last. */
static double workers_cpu_ms(void)
{
	double spent = 0;
	char path[64];
	glob_t tasks;

	if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &tasks))
		error(EXIT_FAILURE, 0, "cannot list the processes");
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		snprintf(path, sizeof(path), "%s/comm", tasks.gl_pathv[i]);
		if (!strstr(read_text(path), "kworker/u"))
			continue;
		snprintf(path, sizeof(path), "%s/schedstat", tasks.gl_pathv[i]);
		spent += strtod(read_text(path), NULL) / 1e6;
	}
	globfree(&tasks);
	return spent;
}

static void report_idle(struct weir_consumer *worker, int waiting)
{
	double workers, own;

	/* Let the last flush and the group's last checkpoint pass. */
	expect_no_job(worker, 2000);
	sync();
	workers = workers_cpu_ms();
	own = seconds(CLOCK_PROCESS_CPUTIME_ID);
	expect_no_job(worker, IDLE_MS);
	own = seconds(CLOCK_PROCESS_CPUTIME_ID) - own;
	printf("  %7d waiting: %.2f MiB pinned; in %d s, %.1f ms of CPU in the poll, %.1f ms %s\n",
	       waiting, cgroup_pinned(), IDLE_MS / 1000, own * 1e3, workers_cpu_ms() - workers,
	       "in kernel workers");
}

static void report_lateness(struct weir_producer *producer, struct weir_consumer *worker)
{
	double late[DUE_JOBS], middle;

	for (int i = 0; i < DUE_JOBS; i++) {
		const struct weir_record *job;
		int64_t due;

		send_jobs(producer, 1, 20, 40);
		MUST(weir_consumer_poll(worker, 1, -1));
		job = weir_consumer_record(worker, 0);
		MUST(weir_record_due(job, &due));
		late[i] = seconds(CLOCK_REALTIME) * 1e3 - (double)due / 1e6;
		MUST(weir_consumer_ack(worker, job));
	}
	middle = median(late, DUE_JOBS);
	printf("  a job that falls due among them is %.1f ms late (%.1f to %.1f)\n", middle,
	       late[0], late[DUE_JOBS - 1]);
}

static int copy_delayed(const struct weir_group_status *status, void *delayed)
{
	*(uint64_t *)delayed = status->delayed;
	return 0;
}

static void measure_delays(void)
{
	struct weir_producer *producer;
	struct weir_consumer *worker;

	compare_jobs();
	enter_cgroup();
	create(TOPIC, BUDGET, 0);
	worker = open_worker();
	leave_cgroup();
	printf("A queue with a worker, and jobs due in 1 to 25 hours (target: 8 MiB, no CPU):\n");
	report_idle(worker, 0);
	MUST(weir_producer_open(&producer, TOPIC, NULL));
	send_jobs(producer, MANY, HOUR_MS, 24 * HOUR_MS);
	for (uint64_t delayed = 0; delayed < MANY;) {
		expect_no_job(worker, 100);
		MUST(weir_admin_groups(admin, copy_delayed, &delayed));
	}
	report_idle(worker, MANY);
	report_lateness(producer, worker);
	MUST(weir_producer_close(producer));
	MUST(weir_consumer_close(worker));
	MUST(weir_admin_delete(admin, TOPIC));
	MUST(rmdir(CGROUP));
}

/* Make @appends of @size records under a new producer id. Returns the rate of records. */
static double append_idempotently(uint32_t appends, uint32_t size)
{
	static struct weir_message messages[APPEND_MAX];
	struct weir_append append = WEIR_INIT(weir_append, .messages = messages, .count = size);
	struct weir_append_result results[IN_FLIGHT];
	struct weir_producer *producer;
	char keys[APPEND_MAX][KEY];
	double start, rate;

	MUST(weir_producer_id_new(&append.producer_id));
	MUST(weir_producer_open(&producer, PLAIN, NULL));
	for (uint32_t i = 0; i < size; i++)
		messages[i] = WEIR_INIT(weir_message, .key = keys[i], .key_length = KEY,
					.value = value, .value_length = VALUE);
	start = now();
	for (uint32_t started = 0, done = 0; done < appends;) {
		int count;

		for (; started < appends && started - done < IN_FLIGHT; started++) {
			for (uint32_t i = 0; i < size; i++)
				spell_key(keys[i], append.sequence + i);
			MUST(weir_producer_append_start(producer, &append));
			append.sequence += size;
		}
		count = MUST(weir_producer_append_results(producer, results, IN_FLIGHT, -1));
		for (int i = 0; i < count; i++, done++)
			MUST(-abs(results[i].error));
	}
	rate = appends * size / (now() - start);
	MUST(weir_producer_close(producer));
	return rate;
}

static void measure_appends(void)
{
	static const struct {
		uint32_t appends, size;
	} loads[] = { { 3000, 1 }, { 1500, 50 }, { 200, APPEND_MAX } };
	double staged[ROUNDS], appended[COUNT(loads)][ROUNDS];
	char label[64];

	create(PLAIN, BUDGET, 0);
	produce(PLAIN, FEW, 0);
	for (int i = 0; i < ROUNDS; i++) {
		staged[i] = produce(PLAIN, FEW, 0);
		for (size_t j = 0; j < COUNT(loads); j++)
			appended[j][i] = append_idempotently(loads[j].appends, loads[j].size);
	}
	printf("\nRecords in idempotent appends, %d in flight, and their ratio to staged sends:\n",
	       IN_FLIGHT);
	print_ratio("staged sends", staged, staged);
	for (size_t j = 0; j < COUNT(loads); j++) {
		snprintf(label, sizeof(label), "appends of %u", loads[j].size);
		print_ratio(label, appended[j], staged);
	}
	MUST(weir_admin_delete(admin, PLAIN));
}

static const struct part {
	const char *name;
	void (*measure)(void);
} parts[] = {
	{ "compaction", measure_compaction }, { "gets", measure_gets },
	{ "producers", measure_producers },   { "sustained", measure_sustained },
	{ "delays", measure_delays },	      { "appends", measure_appends },
};

static const struct part *find_part(const char *name)
{
	for (size_t i = 0; i < COUNT(parts); i++)
		if (!strcmp(name, parts[i].name))
			return &parts[i];
	fprintf(stderr, "there is no part '%s': choose from", name);
	for (size_t i = 0; i < COUNT(parts); i++)
		fprintf(stderr, " %s", parts[i].name);
	fputc('\n', stderr);
	exit(2);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		find_part(argv[i]);
	if (access("/run/vm/session", F_OK))
		error(EXIT_FAILURE, 0, "this runs only in a guest: make bench-storage");
	setlinebuf(stdout);
	MUST(weir_admin_open(&admin));
	printf("These figures are %s.\n", is_emulated() ? "emulated" : "native");
	for (int i = 1; i < argc; i++)
		find_part(argv[i])->measure();
	for (size_t i = 0; argc == 1 && i < COUNT(parts); i++)
		parts[i].measure();
	weir_admin_close(admin);
	return 0;
}
