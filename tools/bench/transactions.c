// SPDX-License-Identifier: GPL-2.0
/* Small transactions a second, beside synced appends: make bench-transactions. */
#include <errno.h>
#include <error.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weir-admin.h>

#include "median.h"

#define RECORD 100
#define CROWD 16
#define ROUNDS 5
/* As long as the journal's cycle, so that each trial pays for a checkpoint. */
#define TRIAL_SECONDS 2

#define MUST(call) must(call, #call)

/* A transaction puts one record in each of so many topics. */
enum way {
	SYNCED,
	ONE_TOPIC,
	TWO_TOPICS,
	WAYS
};

struct trial {
	atomic_long ready;
	atomic_long done;
	atomic_long records;
	atomic_bool over;
};

static const char *const labels[WAYS] = { "synced append", "transaction, 1 record",
					  "transaction, 2 topics" };
static const char *const topics[] = { "bench-first", "bench-second" };
static struct weir_admin *admin;
static struct trial *trial;

static long must(long result, const char *text)
{
	if (result < 0)
		error(EXIT_FAILURE, result == -1 ? errno : (int)-result, "%s", text);
	return result;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Returns how many records it stored. */
static int store_once(struct weir_producer *producer, enum way way)
{
	static const char payload[RECORD];
	struct weir_message message = WEIR_INIT(weir_message, .value = payload,
						.value_length = RECORD);

	if (way == SYNCED) {
		MUST(weir_producer_send_sync(producer, &message, -1, NULL, NULL));
		return 1;
	}
	MUST(weir_transaction_begin(producer));
	for (; message.topic < way; message.topic++)
		MUST(weir_producer_send_message(producer, &message));
	MUST(weir_transaction_commit(producer, -1));
	return way;
}

static void keep_storing(enum way way)
{
	struct weir_producer *producer;

	MUST(weir_producer_open(&producer, topics[0],
				&WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_SYNCED)));
	if (way == TWO_TOPICS)
		MUST(weir_producer_join(producer, topics[1]));
	trial->records += store_once(producer, way);
	trial->ready++;
	while (!trial->over) {
		trial->records += store_once(producer, way);
		trial->done++;
	}
	_exit(0);
}

static int subtract_end(const struct weir_partition_status *status, void *records)
{
	*(long *)records -= (long)status->end;
	return 0;
}

static double per_second(enum way way, int producers)
{
	long records;
	double start, rate;
	int status;

	for (int i = 0; i < 2; i++)
		MUST(weir_admin_create(admin, topics[i], NULL));
	*trial = (struct trial){};
	for (int i = 0; i < producers; i++)
		if (!MUST(fork()))
			keep_storing(way);
	while (trial->ready < producers && !waitpid(-1, NULL, WNOHANG))
		usleep(10000);
	trial->done = 0;
	start = now();
	sleep(TRIAL_SECONDS);
	rate = (double)trial->done / (now() - start);
	trial->over = true;
	for (int i = 0; i < producers; i++)
		if (wait(&status) < 0 || status)
			error(EXIT_FAILURE, 0, "a producer failed");

	records = trial->records;
	for (int i = 0; i < 2; i++) {
		MUST(weir_admin_partitions(admin, topics[i], subtract_end, &records));
		MUST(weir_admin_delete(admin, topics[i]));
	}
	if (records)
		error(EXIT_FAILURE, 0, "%ld more records were counted than stored", records);
	return rate;
}

/* The ways take turns, so that a change in the host's load falls on all of them. */
static void compare_ways(int producers)
{
	double rates[WAYS][ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		for (int way = 0; way < WAYS; way++)
			rates[way][round] = per_second(way, producers);
	for (int way = 0; way < WAYS; way++) {
		double *sorted = rates[way];

		qsort(sorted, ROUNDS, sizeof(*sorted), compare_doubles);
		printf("%9d  %-22s %8.0f/s %8.0f %8.0f %7.2f\n", producers, labels[way],
		       sorted[ROUNDS / 2], sorted[0], sorted[ROUNDS - 1],
		       sorted[ROUNDS / 2] / rates[SYNCED][ROUNDS / 2]);
	}
}

int main(void)
{
	trial = mmap(NULL, sizeof(*trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (trial == MAP_FAILED)
		error(EXIT_FAILURE, errno, "mmap");
	setlinebuf(stdout);
	MUST(weir_admin_open(&admin));
	printf("accelerator: %s (tcg is emulation)\n", getenv("WEIR_ACCEL") ?: "unknown");
	printf("%9s  %-22s %10s %8s %8s %7s\n", "producers", "", "median", "least", "most",
	       "ratio");
	compare_ways(1);
	compare_ways(CROWD);
	weir_admin_close(admin);
	return 0;
}
