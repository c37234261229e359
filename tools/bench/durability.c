// SPDX-License-Identifier: GPL-2.0
/*
 * What a store's size costs, and what synced producers gain by sharing flushes.
 * It crashes the store's file system, so it runs only in a guest: make bench-durability.
 */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weir-admin.h>

#include "median.h"

#define STORE "/var/lib/weir"
#define DISK "/dev/vda"
#define SLOW_DISK "weir-slow"
#define TOPIC "bench"

#define MIB (1UL << 20)
#define RECORD 4000
#define SMALL_RECORD 100
#define CRASHES 5
#define SEEKS 31
#define APPEND_BYTES (8 * MIB)
#define UNSYNCED_BYTES (MIB / 4)
#define PRODUCERS 32
#define SYNC_TRIALS 3
#define SYNC_SECONDS 2

/* ext4's shutdown, and its flag to commit nothing first. Older headers lack both. */
#define SHUT_DOWN _IOR('X', 125, uint32_t)
#define WITHOUT_COMMIT 2

#define MUST(call) must(call, #call)

struct costs {
	double load_ms;
	double seek_ms;
	double append_ms;
};

static struct weir_admin *admin;
static char payload[RECORD];

static long must(long result, const char *text)
{
	if (result < 0)
		error(EXIT_FAILURE, result == -1 ? errno : (int)-result, "%s", text);
	return result;
}

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void join(pid_t pid)
{
	int status;

	MUST(waitpid(pid, &status, 0));
	if (status)
		error(EXIT_FAILURE, 0, "a child ended with wait status %#x", status);
}

static void create(uint64_t budget)
{
	MUST(weir_admin_create(admin, TOPIC,
			       &WEIR_INIT(weir_settings, .budget = budget, .max_record = RECORD,
					  .set = WEIR_SET_BUDGET | WEIR_SET_MAX_RECORD)));
}

static void append(uint64_t bytes, enum weir_acks acks)
{
	struct weir_producer *producer;

	MUST(weir_producer_open(&producer, TOPIC, &WEIR_INIT(weir_producer_options, .acks = acks)));
	for (uint64_t sent = 0; sent < bytes; sent += RECORD)
		MUST(weir_producer_send(producer, payload, RECORD));
	MUST(weir_producer_close(producer));
}

static void unmount_store(void)
{
	for (int tries = 0; umount(STORE); tries++) {
		if (errno != EBUSY || tries == 1000)
			error(EXIT_FAILURE, errno, "cannot unmount " STORE);
		usleep(10000);
	}
}

static void mount_store(const char *disk)
{
	MUST(mount(disk, STORE, "ext4", 0, "noinit_itable"));
}

static double time_load_after_crash(void)
{
	int fd = MUST(open(STORE, O_RDONLY | O_DIRECTORY));
	uint32_t how = WITHOUT_COMMIT;
	const struct weir_store_status *store;
	double start, spent;

	append(UNSYNCED_BYTES, WEIR_ACKS_APPENDED);
	MUST(ioctl(fd, SHUT_DOWN, &how));
	close(fd);
	if (!weir_admin_detach(admin))
		error(EXIT_FAILURE, 0, "the store stopped cleanly in spite of the crash");
	unmount_store();
	mount_store(DISK);
	start = now_ms();
	MUST(weir_admin_attach(admin, STORE));
	spent = now_ms() - start;
	MUST(weir_admin_store(admin, &store));
	if (store->topics != 1)
		error(EXIT_FAILURE, 0, "the topic did not come back");
	return spent;
}

static void forget_pages(void)
{
	int fd = MUST(open("/proc/sys/vm/drop_caches", O_WRONLY));

	MUST(write(fd, "1", 1));
	close(fd);
}

/* Time a seek to @turn/SEEKS of the way through the topic, until its record is read. */
static double time_cold_seek(int turn)
{
	struct weir_consumer *consumer;
	uint64_t first, end, offset;
	double start, spent;

	MUST(weir_consumer_open(&consumer, TOPIC,
				&WEIR_INIT(weir_consumer_options, .max_records = 1)));
	MUST(weir_consumer_find(consumer, 0, 0, WEIR_SEEK_EARLIEST, 0, &first));
	MUST(weir_consumer_find(consumer, 0, 0, WEIR_SEEK_LATEST, 0, &end));
	offset = first + (end - first) * (2 * turn + 1) / (2UL * SEEKS);
	forget_pages();
	start = now_ms();
	MUST(weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, offset));
	MUST(weir_consumer_poll(consumer, 1, -1));
	spent = now_ms() - start;
	if (weir_consumer_record(consumer, 0)->offset != offset)
		error(EXIT_FAILURE, 0, "a seek went astray");
	weir_consumer_close(consumer);
	return spent;
}

static struct costs measure_store(uint64_t budget)
{
	double loads[CRASHES], appends[CRASHES], seeks[SEEKS];

	create(budget);
	append(budget, WEIR_ACKS_SYNCED);
	for (int i = 0; i < CRASHES; i++) {
		double start = now_ms();

		append(APPEND_BYTES, WEIR_ACKS_SYNCED);
		appends[i] = now_ms() - start;
		/* Let the background flush note how far the segment is synced. */
		sleep(1);
		loads[i] = time_load_after_crash();
	}
	for (int i = 0; i < SEEKS; i++)
		seeks[i] = time_cold_seek(i);
	MUST(weir_admin_delete(admin, TOPIC));
	return (struct costs){ median(loads, CRASHES), median(seeks, SEEKS),
			       median(appends, CRASHES) };
}

static void compare_sizes(void)
{
	uint64_t budgets[] = { 16 * MIB, 160 * MIB, 0 };
	struct costs base = {};
	struct sysinfo guest;

	MUST(sysinfo(&guest));
	budgets[2] = 2 * (guest.totalram * guest.mem_unit / MIB) * MIB;
	printf("memory: %" PRIu64 " MiB\n%10s %20s %20s %20s\n", budgets[2] / 2 / MIB, "store",
	       "load after a crash", "cold seek", "append 8 MiB");
	for (int i = 0; i < 3; i++) {
		struct costs costs = measure_store(budgets[i]);

		if (!i)
			base = costs;
		printf("%6" PRIu64 " MiB %9.1f ms (%.2fx) %9.1f ms (%.2fx) %9.1f ms (%.2fx)\n",
		       budgets[i] / MIB, costs.load_ms, costs.load_ms / base.load_ms, costs.seek_ms,
		       costs.seek_ms / base.seek_ms, costs.append_ms,
		       costs.append_ms / base.append_ms);
	}
}

struct sync_counts {
	atomic_long started;
	atomic_long synced;
	atomic_bool over;
};

static void keep_syncing(struct sync_counts *shared)
{
	struct weir_message message = WEIR_INIT(weir_message, .value = payload,
						.value_length = SMALL_RECORD);
	struct weir_producer *producer;

	MUST(weir_producer_open(&producer, TOPIC,
				&WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_SYNCED)));
	shared->started++;
	while (!shared->over) {
		MUST(weir_producer_send_sync(producer, &message, -1, NULL, NULL));
		shared->synced++;
	}
	_exit(0);
}

static double synced_per_second(int producers)
{
	struct sync_counts *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pids[PRODUCERS];
	double start, rate;

	if (shared == MAP_FAILED)
		error(EXIT_FAILURE, errno, "mmap");
	for (int i = 0; i < producers; i++) {
		pids[i] = MUST(fork());
		if (!pids[i])
			keep_syncing(shared);
	}
	while (shared->started < producers && !waitpid(-1, NULL, WNOHANG))
		usleep(10000);
	shared->synced = 0;
	start = now_ms();
	sleep(SYNC_SECONDS);
	rate = (double)shared->synced * 1e3 / (now_ms() - start);
	shared->over = true;
	for (int i = 0; i < producers; i++)
		join(pids[i]);
	munmap(shared, sizeof(*shared));
	return rate;
}

static void compare_producers(const char *label)
{
	double ones[SYNC_TRIALS], alls[SYNC_TRIALS], one, all;

	create(256 * MIB);
	for (int i = 0; i < SYNC_TRIALS; i++) {
		ones[i] = synced_per_second(1);
		alls[i] = synced_per_second(PRODUCERS);
	}
	one = median(ones, SYNC_TRIALS);
	all = median(alls, SYNC_TRIALS);
	printf("%-24s %10.0f/s %12.0f/s %8.1fx\n", label, one, all, all / one);
	MUST(weir_admin_delete(admin, TOPIC));
}

static void slow_the_disk(void)
{
	char **words = (char *[]){ "sh", "-ec",
				   "DM_DISABLE_UDEV=1 dmsetup create " SLOW_DISK " --table"
				   " \"0 $(blockdev --getsz " DISK ") delay " DISK " 0 0 " DISK
				   " 0 0 " DISK " 0 5\"",
				   NULL };
	pid_t pid;

	MUST(weir_admin_detach(admin));
	unmount_store();
	MUST(-posix_spawnp(&pid, "sh", NULL, NULL, words, environ));
	join(pid);
	mount_store("/dev/mapper/" SLOW_DISK);
	MUST(weir_admin_attach(admin, STORE));
}

int main(void)
{
	if (access("/run/vm/session", F_OK))
		error(EXIT_FAILURE, 0, "this runs only in a guest: make bench-durability");
	setlinebuf(stdout);
	MUST(weir_admin_open(&admin));
	printf("accelerator: %s (tcg is emulation)\n", getenv("WEIR_ACCEL") ?: "unknown");
	compare_sizes();
	printf("\n%-24s %12s %14s %9s\n", "synced records", "1 producer", "32 producers", "ratio");
	compare_producers("the guest's disk");
	slow_the_disk();
	compare_producers("5 ms for each flush");
	weir_admin_close(admin);
	return 0;
}
