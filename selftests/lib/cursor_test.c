// SPDX-License-Identifier: GPL-2.0
/* Cursors that their caller steers: reading anywhere, watching, and zones. */
#include "common/kernel.h"

#include "common/client.h"
#include "common/records.h"

#define VALUE 200
/* Enough for several segments of a default test topic. */
#define MANY 4000

TOPIC_FIXTURE(cursor)

FIXTURE_VARIANT(cursor)
{
	uint32_t topic;
	uint32_t consumer;
};

FIXTURE_VARIANT_ADD(cursor, disk){ 0, 0 };
FIXTURE_VARIANT_ADD(cursor, copied){ WEIR_TOPIC_COMPRESS, WEIR_CONSUMER_COPY };
FIXTURE_VARIANT_ADD(cursor, direct){ WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT, 0 };

static struct weir_cursor *open_cursor(struct weir_consumer *consumer)
{
	struct weir_cursor *cursor;

	CHECK(!weir_cursor_open(&cursor, consumer, 0, 0));
	return cursor;
}

static void expect_run(struct weir_consumer *consumer, struct weir_cursor *cursor, uint64_t first,
		       uint64_t end)
{
	for (uint64_t offset = first; first < end;) {
		int count = weir_cursor_read(cursor, &offset, end);

		CHECK(count > 0);
		for (int i = 0; i < count; i++)
			CHECK(number_in(weir_consumer_record(consumer, i)) == first++);
		CHECK(offset == first && offset <= end);
	}
}

static void fill(const struct topic *topic, uint64_t first, uint64_t count)
{
	struct weir_producer *producer = PRODUCER(topic);

	send_numbers(producer, 0, first, count, VALUE);
	CHECK(!weir_producer_close(producer));
}

TEST_F(cursor, reads_from_any_offset)
{
	struct weir_cursor *cursors[3];
	struct weir_consumer *consumer;
	uint64_t offset = 0;

	topic_create(&self->topic, SETTINGS(.flags = variant->topic));
	fill(&self->topic, 0, MANY);
	consumer = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_CURSORS | variant->consumer);
	ASSERT_EQ(0, partition_status(&self->topic, 0).readers);
	ASSERT_EQ(-EINVAL, weir_consumer_poll(consumer, 1, 0));
	ASSERT_EQ(-ENXIO, weir_cursor_open(cursors, consumer, 0, 1));
	for (int i = 0; i < 3; i++)
		cursors[i] = open_cursor(consumer);
	for (uint64_t step = 0; step < 60; step++) {
		offset = step * 1237 % (MANY - 400);
		expect_run(consumer, cursors[step % 3], offset, offset + 300);
		expect_run(consumer, cursors[step % 3], offset + 300 - step * 4, offset + 400);
	}
	offset = MANY;
	ASSERT_EQ(0, weir_cursor_read(cursors[0], &offset, WEIR_FOREVER));
	offset = MANY + 1;
	ASSERT_EQ(-ERANGE, weir_cursor_read(cursors[0], &offset, WEIR_FOREVER));
	weir_cursor_close(cursors[0]);
	ASSERT_EQ(2, partition_status(&self->topic, 0).readers);
	ASSERT_EQ(0, weir_consumer_close(consumer));
}

TEST_F(cursor, does_not_go_back_below_a_trim)
{
	struct weir_consumer *consumer;
	struct weir_cursor *cursor;
	uint64_t offset = 2;

	topic_create(&self->topic, SETTINGS(.flags = variant->topic));
	fill(&self->topic, 0, 20);
	consumer = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_CURSORS | variant->consumer);
	cursor = open_cursor(consumer);
	expect_run(consumer, cursor, 0, 15);
	ASSERT_EQ(0, weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 10));
	ASSERT_EQ(-EPIPE, weir_cursor_read(cursor, &offset, 20));
	ASSERT_EQ(10, offset);
	ASSERT_EQ(WEIR_LOSS_TRIMMED, weir_consumer_loss(consumer)->cause);
	expect_run(consumer, cursor, 10, 20);
	ASSERT_EQ(0, weir_consumer_close(consumer));
}

TEST_F(cursor, watches_for_one_change)
{
	struct weir_consumer *consumer;
	struct weir_cursor *cursor;
	struct weir_bounds bounds;
	int fd;

	topic_create(&self->topic, SETTINGS(.flags = variant->topic));
	consumer = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_CURSORS | variant->consumer);
	cursor = open_cursor(consumer);
	fd = weir_consumer_fd(consumer);
	for (uint64_t end = 0; end < 3; end++) {
		ASSERT_EQ(0, weir_cursor_watch(cursor, &bounds));
		ASSERT_EQ(end, bounds.readable);
		ASSERT_EQ(0, poll_events(fd, POLLIN, 0));
		ASSERT_EQ(0, weir_cursor_changed(cursor));
		fill(&self->topic, end, 1);
		ASSERT_EQ(POLLIN, poll_events(fd, POLLIN, 30000));
		ASSERT_EQ(1, weir_cursor_changed(cursor));
		ASSERT_EQ(0, poll_events(fd, POLLIN, 0));
	}
	ASSERT_EQ(0, weir_cursor_watch(cursor, &bounds));
	ASSERT_EQ(0, weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 2));
	ASSERT_EQ(1, weir_cursor_changed(cursor));
	ASSERT_EQ(0, weir_cursor_bounds(cursor, &bounds));
	ASSERT_EQ(2, bounds.start);
	topic_delete(&self->topic);
	ASSERT_EQ(-ENODEV, weir_cursor_changed(cursor));
	weir_consumer_close(consumer);
}

/* Times before 1970 and out of order, and then records that have only their append time. */
static void send_timed(const struct topic *topic)
{
	struct weir_producer *producer = PRODUCER(topic);
	char value[VALUE] = {};

	for (int64_t i = 0; i < MANY; i++) {
		struct weir_message *message =
			MESSAGE(.value = value, .value_length = VALUE,
				.event_time = i * 7919 % MANY - MANY,
				.flags = i < MANY - 10 ? WEIR_HAS_EVENT_TIME : 0);
		struct weir_append *append = &WEIR_INIT(weir_append, .messages = message,
							.count = 1);

		if (i % 500 == 0 && !weir_producer_is_direct(producer, 0))
			CHECK(!weir_producer_append(producer, append, -1, NULL));
		else
			CHECK(!weir_producer_send_message(producer, message));
	}
	CHECK(!weir_producer_close(producer));
}

/* Returns how many zones there are. */
static int expect_exact_zones(const struct topic *topic)
{
	struct weir_consumer *consumer = CONSUMER(topic, .flags = WEIR_CONSUMER_CURSORS);
	struct weir_cursor *cursor = open_cursor(consumer);
	struct weir_zone zone;
	int zones = 0;

	for (uint64_t offset = 0; offset < MANY; zones++) {
		int64_t latest = INT64_MIN;

		CHECK(!weir_cursor_zone(cursor, offset, &zone));
		while (offset < zone.end) {
			int count = weir_cursor_read(cursor, &offset, zone.end);

			CHECK(count > 0);
			while (count--) {
				const struct weir_record *at = weir_consumer_record(consumer,
										    count);
				int64_t time = at->flags & WEIR_HAS_EVENT_TIME ? at->event_time :
										 at->time;

				latest = time > latest ? time : latest;
			}
		}
		CHECK(zone.max_time == latest);
	}
	CHECK(weir_cursor_zone(cursor, MANY, &zone) == -ERANGE);
	CHECK(!weir_consumer_close(consumer));
	return zones;
}

TEST_F(cursor, zones_have_the_latest_time_of_their_records)
{
	int zones;

	topic_create(&self->topic, SETTINGS(.flags = variant->topic));
	send_timed(&self->topic);
	zones = expect_exact_zones(&self->topic);
	ASSERT_GT(zones, (int)partition_status(&self->topic, 0).segments);
	if (variant->topic & WEIR_TOPIC_MEMORY)
		return;
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), NULL));
	ASSERT_EQ(zones, expect_exact_zones(&self->topic));
}

TEST_HARNESS_MAIN
