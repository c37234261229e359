// SPDX-License-Identifier: GPL-2.0
/* A reused memory segment shows a client nothing that had retired before it came. */
#include <sys/mman.h>

#include "common/client.h"
#include "common/kernel.h"

#define SECRET "only root could read this"

TOPIC_FIXTURE(reuse)

FIXTURE_VARIANT(reuse)
{
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(reuse, attested){ WEIR_TOPIC_MEMORY };
FIXTURE_VARIANT_ADD(reuse, direct){ IPC_FLAGS };

/* Small secrets, and then large records, which leave the end of each segment as it was. */
static void overwrite_secrets(struct topic *topic, uint32_t flags)
{
	struct weir_producer *producer;
	uint64_t secrets;

	topic_create(topic, SETTINGS(STEADY_RING, .flags = flags, .mode = 0600));
	producer = PRODUCER(topic);
	while (!partition_status(topic, 0).start) {
		for (int i = 0; i < 100; i++)
			MUST(weir_producer_send(producer, SECRET, strlen(SECRET)));
		MUST(weir_producer_flush(producer, TIMEOUT_MS));
	}
	secrets = topic_end(topic, 0);
	while (partition_status(topic, 0).start < secrets)
		send_numbers(producer, 0, topic_end(topic, 0), 1, 25 * KIB);
	MUST(weir_producer_close(producer));
	MUST(chmod(topic->path, 0666));
}

static bool shows_secret(int handle, uint32_t cursor, struct weir_extent extent)
{
	void *bytes = raw_map(handle, WEIR_MAP_SEGMENT(cursor), extent.size, PROT_READ);
	bool shows = memmem(bytes, extent.size, SECRET, strlen(SECRET));

	munmap(bytes, extent.size);
	return shows;
}

static void expect_intact(const struct topic *topic)
{
	struct weir_partition_status status = partition_status(topic, 0);

	expect_numbers(CONSUMER(topic), status.start, status.end - status.start);
}

TEST_F(reuse, a_later_reader_maps_no_retired_record)
{
	struct topic *topic = &self->topic;
	struct weir_producer *producer;

	overwrite_secrets(topic, variant->flags);
	AS_USER(ALICE) {
		int handle = raw_consumer(topic);
		uint32_t cursor = raw_attach(handle, 0);

		/*
		 * The client stays for the ring's next lap, which reuses segments that it never
		 * mapped.
		 */
		producer = PRODUCER(topic, .flags = WEIR_PRODUCER_STAGED);
		for (int i = 0; i < 8; i++) {
			uint64_t end = topic_end(topic, 0);

			ASSERT_FALSE(shows_secret(handle, cursor, raw_fetch(handle, cursor, end)));
			send_numbers(producer, 0, end, 1, 25 * KIB);
		}
	}
	expect_intact(topic);
}

TEST_F(reuse, nor_in_a_sealed_segment_or_as_a_direct_producer)
{
	struct topic *topic = &self->topic;

	overwrite_secrets(topic, variant->flags);
	AS_USER(ALICE) {
		struct weir_partition_status status = partition_status(topic, 0);
		uint32_t cursor;
		int handle;

		if (variant->flags & WEIR_TOPIC_DIRECT) {
			handle = raw_producer(topic, O_RDWR);
			cursor = raw_attach(handle, 0);
			ASSERT_FALSE(shows_secret(handle, cursor, raw_roll(handle, cursor)));
		}
		handle = raw_consumer(topic);
		cursor = raw_attach(handle, 0);
		for (uint64_t at = status.start; at < status.end; at++)
			ASSERT_FALSE(shows_secret(handle, cursor, raw_fetch(handle, cursor, at)));
	}
	expect_intact(topic);
}

TEST_F(reuse, a_reader_that_was_there_all_along_costs_no_clearing)
{
	struct topic *topic = &self->topic;
	struct weir_producer *producer;
	struct weir_extent extent;
	uint32_t cursor;
	char *bytes;
	int handle;

	topic_create(topic, SETTINGS(STEADY_RING, .flags = variant->flags));
	handle = raw_consumer(topic);
	cursor = raw_attach(handle, 0);
	producer = PRODUCER(topic);
	while (!partition_status(topic, 0).start) {
		for (int i = 0; i < 100; i++)
			MUST(weir_producer_send(producer, SECRET, strlen(SECRET)));
		MUST(weir_producer_flush(producer, TIMEOUT_MS));
	}
	extent = raw_fetch(handle, cursor, topic_end(topic, 0));
	bytes = raw_map(handle, WEIR_MAP_SEGMENT(cursor), extent.size, PROT_READ);
	ASSERT_TRUE(
		memmem(bytes + extent.length, extent.size - extent.length, SECRET, strlen(SECRET)));
}

TEST_HARNESS_MAIN
