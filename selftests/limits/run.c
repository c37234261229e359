// SPDX-License-Identifier: GPL-2.0
/*
 * Reach the limits that take too long for a suite, and go one past each. It prints what one more
 * costs at a tenth of the limit and at all of it, and how long the refusal takes.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir/format.h>
#include <weir/quota.h>

#include "common/system.h"
#include "open/open.h"

/* In memory, since a sync for each topic or quota would be all that is measured. */
#define DIRECTORY "/tmp/limits"
/* SIGALRM ends a refusal that takes longer, even on an emulated processor. */
#define REFUSAL_SECONDS 5
#define HOUR_MS 3600000
#define LARGE_APPEND (16 * MIB)

struct limit {
	const char *name;
	unsigned int most;
	int error;
	/* Adds the one with this number, from 0. Returns 0 or a negative errno. */
	int (*add)(unsigned int number);
};

static struct topic topic;
static struct weir_producer *producer;

static int add_topic(unsigned int number)
{
	char name[16];

	snprintf(name, sizeof(name), "t%u", number);
	return weir_admin_create(admin(), name, SETTINGS(.budget = MIB));
}

static int add_quota(unsigned int number)
{
	char prefix[16];

	snprintf(prefix, sizeof(prefix), "u%u.", number);
	return weir_admin_set_quota(admin(), 10000 + number,
				    &WEIR_INIT(weir_quota_settings, .budget = MIB, .prefix = prefix,
					       .set = WEIR_QUOTA_SET_BUDGET |
						      WEIR_QUOTA_SET_PREFIX));
}

/* A name is kept once it has committed. */
static int add_name(unsigned int number)
{
	char name[16];
	int error;

	if (!number)
		topic_create(&topic, NULL);
	snprintf(name, sizeof(name), "n%u", number);
	error = weir_producer_open(&producer, topic.name,
				   &WEIR_INIT(weir_producer_options, .name = name));
	if (error)
		return error;
	MUST(weir_transaction_begin(producer));
	MUST(send_numbered(producer, number, 8));
	MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	return weir_producer_close(producer);
}

static void begin_open(uint64_t budget)
{
	topic_create(&topic, SETTINGS(.transaction_ms = HOUR_MS, .budget = budget));
	producer = PRODUCER(&topic);
	MUST(weir_open_transaction_begin(producer, ID, 0, HOUR_MS, NULL));
}

static int add_open_append(unsigned int number)
{
	if (!number)
		begin_open(64 * MIB);
	return APPENDED(producer, IN_OPEN(.id = ID, .sequence = number)).error;
}

/* The ring overwrites the first of them, so the guest need not hold them all. */
static int add_open_bytes(unsigned int number)
{
	const uint32_t count = LARGE_APPEND / MIB;

	if (!number)
		begin_open(8 * LARGE_APPEND);
	return APPENDED(producer, IN_OPEN(.id = ID, .sequence = number * count, .count = count,
					  .length = MIB - sizeof(struct weir_record_header)))
		.error;
}

/* Each partition of four topics, and then the first of a fifth. */
static int add_open_partition(unsigned int number)
{
	unsigned int partition = number % WEIR_PARTITIONS_MAX;

	if (!partition) {
		topic_create(&topic, SETTINGS(.transaction_ms = HOUR_MS, .budget = 256 * MIB,
					      .partitions = WEIR_PARTITIONS_MAX));
		producer = PRODUCER(&topic);
	}
	if (!number)
		MUST(weir_open_transaction_begin(producer, ID, 0, HOUR_MS, NULL));
	return APPENDED(producer, IN_OPEN(.id = ID, .partition = partition)).error;
}

static long used_kib(void)
{
	file_set("/proc/sys/vm/drop_caches", "3");
	return -atol(strchr(strstr(file_text("/proc/meminfo"), "MemFree"), ':') + 1);
}

static void reach(const struct limit *limit)
{
	unsigned int tenth = limit->most / 10;
	long before = used_kib();
	uint64_t began = now_ns();
	double first_ms = 0, last_ms;

	for (unsigned int number = 0; number < limit->most; number++) {
		if (number == tenth)
			first_ms = (double)(now_ns() - began) / MS / tenth;
		if (number == limit->most - tenth)
			began = now_ns();
		CHECK_EQ(0, limit->add(number));
	}
	last_ms = (double)(now_ns() - began) / MS / tenth;
	printf("%u %s: each takes %.2f ms in the first tenth, %.2f ms in the last, and %.2f KiB; ",
	       limit->most, limit->name, first_ms, last_ms,
	       (double)(used_kib() - before) / limit->most);
	alarm(REFUSAL_SECONDS);
	began = now_ns();
	CHECK_EQ(-limit->error, limit->add(limit->most));
	alarm(0);
	printf("refused in %.1f ms\n", (double)(now_ns() - began) / MS);
}

static void append_most_records(void)
{
	size_t length = (WEIR_APPEND_COUNT_MAX + 1) * sizeof(struct weir_record_header);
	struct weir_append append = WEIR_INIT(weir_append, .records = calloc(1, length),
					      .length = length, .count = WEIR_APPEND_COUNT_MAX + 1);

	topic_create(&topic, SETTINGS(.budget = 256 * MIB));
	producer = PRODUCER(&topic);
	CHECK_EQ(-EFBIG, weir_producer_append(producer, &append, TIMEOUT_MS, NULL));
	append.count--;
	append.length -= sizeof(struct weir_record_header);
	CHECK_EQ(0, weir_producer_append(producer, &append, TIMEOUT_MS, NULL));
	CHECK_EQ(WEIR_APPEND_COUNT_MAX, partition_status(&topic, 0).end);
	free((void *)append.records);
}

/* Each copy of a store starts an epoch. The oldest are forgotten, and their records stay. */
static void pass_most_epochs(void)
{
	const unsigned int copies = WEIR_EPOCHS_MAX + 4;

	topic_create(&topic, NULL);
	for (unsigned int number = 0; number < copies; number++) {
		producer = PRODUCER(&topic);
		send_numbers(producer, 0, number, 1, 8);
		MUST(weir_producer_close(producer));
		MUST(weir_admin_detach(admin()));
		CHECK_EQ(0,
			 system("cd /tmp && cp -a limits copy && rm -r limits && mv copy limits"));
		MUST(weir_admin_attach(admin(), DIRECTORY));
	}
	CHECK_EQ(WEIR_EPOCHS_MAX, partition_status(&topic, 0).epoch_count);
	expect_numbers(CONSUMER(&topic), 0, copies);
}

static void new_store(void)
{
	MUST(weir_admin_detach(admin()));
	CHECK_EQ(0, system("rm -rf " DIRECTORY " && mkdir " DIRECTORY));
	MUST(weir_admin_attach(admin(), DIRECTORY));
}

int main(void)
{
	static const struct limit limits[] = {
		{ "quotas", WEIR_QUOTAS_MAX, ENOSPC, add_quota },
		{ "appends in an open transaction", WEIR_OPEN_APPENDS_MAX, EFBIG, add_open_append },
		{ "appends of 16 MiB in one", WEIR_OPEN_BYTES_MAX / LARGE_APPEND, EFBIG,
		  add_open_bytes },
		{ "partitions in one", WEIR_OPEN_PARTITIONS_MAX, EFBIG, add_open_partition },
		{ "topics", 16384, ENOSPC, add_topic },
		{ "names", 49152, ENOSPC, add_name },
	};

	require_guest();
	setvbuf(stdout, NULL, _IONBF, 0);
	new_store();
	append_most_records();
	new_store();
	pass_most_epochs();
	for (size_t i = 0; i < sizeof(limits) / sizeof(limits[0]); i++) {
		new_store();
		reach(&limits[i]);
	}
	return 0;
}
