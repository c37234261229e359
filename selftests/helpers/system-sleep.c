// SPDX-License-Identifier: GPL-2.0
/* The tests of sleep_host.sh. The kernel freezes every task and queue, waits, and thaws them. */
#include "common/disk.h"
#include "common/kernel.h"
#include "common/transactions.h"

#define ASLEEP_SECONDS 4
#define WORKERS 4

TOPIC_FIXTURE(sleep)

/* It fails if the freezer does. */
static void sleep_system(int seconds)
{
	file_set("/sys/module/suspend/parameters/pm_test_delay", path_of("%d", seconds).text);
	file_set("/sys/power/sync_on_suspend", "0");
	file_set("/sys/power/pm_test", "freezer");
	file_set("/sys/power/state", "freeze");
}

/* How many of weir's events the trace has while all was frozen, and outside that time. */
static void count_events(int *frozen, int *awake)
{
	FILE *trace = fopen(TRACING "/trace", "re");
	int *count = awake, sleeps = 0;
	char line[512];

	CHECK(trace);
	while (fgets(line, sizeof(line), trace)) {
		if (strstr(line, "freeze_processes[0] end")) {
			count = frozen;
			sleeps++;
		} else if (strstr(line, "thaw_processes[0] begin")) {
			count = awake;
		} else if (strstr(line, ": weir_")) {
			(*count)++;
		}
	}
	fclose(trace);
	CHECK_EQ(1, sleeps);
}

TEST_F(sleep, nothing_is_appended_or_flushed_while_the_system_sleeps)
{
	struct weir_producer *producer;
	int frozen = 0, awake = 0;

	trace_events("power/suspend_resume", true);
	trace_events("weir", true);
	topic_create(&self->topic, SETTINGS(.flush_ms = 3000));
	producer = PRODUCER(&self->topic, .linger_us = 2000000);
	send_numbers(producer, 0, 0, 1, 8);
	ASSERT_EQ(0, send_numbered(producer, 1, 8));
	sleep_system(ASLEEP_SECONDS);
	WAIT_UNTIL(partition_status(&self->topic, 0).flushed == 2);
	trace_events("weir", false);

	count_events(&frozen, &awake);
	ASSERT_EQ(0, frozen);
	ASSERT_GT(awake, 2);
}

static void work_once(int kind, const struct topic *topic, uint64_t number)
{
	static struct weir_producer *producer;
	static int fd = -1;

	if (kind == 0) {
		producer = producer ?: PRODUCER(topic, .name = "busy");
		commit_numbers(producer, number, 1, 8);
	} else if (kind == 1) {
		fd = fd < 0 ? topic_open(topic, O_WRONLY | O_SYNC) : fd;
		write_text(fd, "line\n");
	} else if (kind == 2) {
		topic_alter(topic, SETTINGS(.flush_ms = 10 + number % 2));
	} else {
		/* The freezer interrupts a wait as a signal would. */
		int error = weir_group_reset(topic->name, GROUP, OWN_USER, 0, WEIR_SEEK_EARLIEST,
					     0);

		error = error ?: weir_group_delete(topic->name, GROUP, OWN_USER);
		if (error != -EINTR)
			CHECK_EQ(0, error);
	}
}

TEST_F(sleep, clients_that_wait_for_the_disk_do_not_fail_the_freezer)
{
	uint64_t *done = shared_memory(WORKERS * sizeof(*done));
	pid_t pids[WORKERS];

	topic_create(&self->topic, NULL);
	for (int kind = 0; kind < WORKERS; kind++)
		CHILD(pids[kind]) {
			admin_forget();
			for (;; __atomic_add_fetch(&done[kind], 1, __ATOMIC_RELAXED))
				work_once(kind, &self->topic, done[kind]);
		}
	for (int round = 0; round < 6; round++) {
		for (int kind = 0; kind < WORKERS; kind++) {
			uint64_t before = __atomic_load_n(&done[kind], __ATOMIC_RELAXED);

			WAIT_UNTIL(__atomic_load_n(&done[kind], __ATOMIC_RELAXED) > before);
		}
		if (round < 5)
			sleep_system(0);
	}
	for (int kind = 0; kind < WORKERS; kind++)
		kill_child(pids[kind]);
}

TEST_HARNESS_MAIN
