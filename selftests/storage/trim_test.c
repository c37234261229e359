// SPDX-License-Identifier: GPL-2.0
/* Nothing before a trim point is given out again, by any way out of the log. */
#include <linux/fs.h>
#include <sys/mman.h>

#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "common/transactions.h"
#include "offline.h"

#define TRIM(topic, whence, value) \
	weir_admin_trim(admin(), (topic)->name, WEIR_ALL_PARTITIONS, whence, value)

static void trim_before(const struct topic *topic, uint64_t offset)
{
	CHECK_EQ(0, TRIM(topic, WEIR_SEEK_OFFSET, offset));
}

static void expect_trimmed(struct weir_consumer *consumer, uint64_t first, uint64_t end)
{
	expect_gap(consumer, -EPIPE, first, end - first);
	CHECK_EQ(WEIR_LOSS_TRIMMED, weir_consumer_loss(consumer)->cause);
}

static void expect_read_trimmed(int fd, uint64_t first, uint64_t end)
{
	struct weir_gap gap;
	char byte;

	CHECK_EQ(EPIPE, ERRNO(read(fd, &byte, 1)));
	MUST(ioctl(fd, WEIR_IOC_GAP, &gap));
	CHECK_EQ(WEIR_LOSS_TRIMMED, gap.cause);
	CHECK_EQ(first, gap.first);
	CHECK_EQ(end - first, gap.count);
}

static void expect_read(int fd, size_t size, const char *text)
{
	char buffer[64] = "";

	MUST(read(fd, buffer, size));
	if (strcmp(buffer, text) != 0)
		FAIL("read '%s', not '%s'", buffer, text);
}

static void append_text(const struct topic *topic, const char *text)
{
	int fd = topic_open(topic, O_WRONLY);

	write_text(fd, text);
	close(fd);
	topic_end(topic, 0);
}

FIXTURE(trim)
{
	struct topic topic;
};

FIXTURE_VARIANT(trim)
{
	uint32_t flags;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(trim, disk) { 0 };
FIXTURE_VARIANT_ADD(trim, direct) { WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(trim, memory) { WEIR_TOPIC_MEMORY };
FIXTURE_VARIANT_ADD(trim, ipc) { IPC_FLAGS };
/* clang-format on */

FIXTURE_SETUP(trim)
{
	scratch_begin();
	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->flags));
}

FIXTURE_TEARDOWN_PARENT(trim)
{
	scratch_end();
}

TEST_F(trim, every_seek_and_count_starts_at_the_point)
{
	struct weir_consumer *consumer;
	int fd;

	add_numbers(&self->topic, 0, 600);
	trim_before(&self->topic, 403);
	CHECK_EQ(403, partition_status(&self->topic, 0).start);
	CHECK_EQ(403, partition_status(&self->topic, 0).trimmed);
	CHECK_EQ(197, partition_status(&self->topic, 0).records);
	CHECK_EQ(197, topic_status(&self->topic).records);
	fd = topic_open(&self->topic, O_RDONLY);
	CHECK_EQ(403, node_seek(fd, WEIR_SEEK_EARLIEST, 0));
	CHECK_EQ(403, node_seek(fd, WEIR_SEEK_LATEST, 500));
	CHECK_EQ(403, node_seek(fd, WEIR_SEEK_TIME, 1));
	expect_numbers(CONSUMER(&self->topic), 403, 197);
	consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = 402);
	expect_trimmed(consumer, 402, 403);
	expect_numbers(consumer, 403, 197);
	CHECK_EQ(0, partition_status(&self->topic, 0).overrun);
}

TEST_F(trim, a_consumer_drops_what_it_has_mapped_or_copied)
{
	struct weir_consumer *behind[2], *ahead;

	add_numbers(&self->topic, 0, 40);
	for (int copy = 0; copy < 2; copy++) {
		behind[copy] = CONSUMER(&self->topic, .max_records = 5,
					.flags = copy ? WEIR_CONSUMER_COPY : 0);
		expect_numbers(behind[copy], 0, 5);
	}
	ahead = CONSUMER(&self->topic, .max_records = 5);
	expect_numbers(ahead, 0, 20);
	trim_before(&self->topic, 20);
	add_numbers(&self->topic, 0, 10);
	for (int copy = 0; copy < 2; copy++) {
		/* What is lent stays as it was, and even a poll that does not wait is told. */
		CHECK_EQ(4, number_in(weir_consumer_record(behind[copy], 4)));
		CHECK_EQ(-EPIPE, weir_consumer_poll(behind[copy], 1, 0));
		CHECK_EQ(5, weir_consumer_loss(behind[copy])->first);
		CHECK_EQ(15, weir_consumer_loss(behind[copy])->count);
		expect_numbers(behind[copy], 20, 30);
	}
	expect_numbers(ahead, 20, 30);
}

TEST_F(trim, a_fetch_hands_out_no_trimmed_byte)
{
	static char buffer[16 * KIB];
	int handle = raw_consumer_of_format(&self->topic, WEIR_FORMAT_VERSION);
	struct weir_fetch fetch = { .cursor = raw_attach(handle, 0),
				    .offset = 2,
				    .buffer = (uintptr_t)buffer,
				    .buffer_size = sizeof(buffer) };

	append_text(&self->topic, "secret\nsecret\npublic\n");
	trim_before(&self->topic, 2);
	MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
	CHECK_EQ(WEIR_EXTENT_COPIED, fetch.extent.flags);
	CHECK_EQ(2, fetch.extent.batch_offset);
	CHECK(memmem(buffer, sizeof(buffer), "public", 6));
	CHECK(!memmem(buffer, sizeof(buffer), "secret", 6));
	CHECK_EQ(ENXIO, ERRNO(mmap(NULL, 4096, PROT_READ, MAP_SHARED, handle,
				   WEIR_MAP_SEGMENT(fetch.cursor))));
	CHECK_EQ(!(variant->flags & WEIR_TOPIC_DIRECT),
		 weir_record_sender(topic_record(&self->topic, 2))->attested);

	/* Later records are in a segment of their own, and are mapped as ever. */
	append_text(&self->topic, "later\n");
	CHECK(raw_fetch(handle, fetch.cursor, 3).flags & WEIR_EXTENT_LEASED);
}

TEST_F(trim, read_drops_its_buffer_but_tears_no_line)
{
	int between, within, far;

	append_text(&self->topic, "aa\nbb\ncc\ndd\nee\n");
	between = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	within = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	far = topic_open(&self->topic, O_RDONLY | O_NONBLOCK);
	expect_read(between, 3, "aa\n");
	expect_read(within, 4, "aa\nb");
	expect_read(far, 3, "aa\n");
	trim_before(&self->topic, 3);
	expect_read_trimmed(between, 1, 3);
	expect_read(between, 60, "dd\nee\n");
	expect_read(within, 60, "b\n");
	expect_read_trimmed(within, 2, 3);
	expect_read(within, 60, "dd\nee\n");

	append_text(&self->topic, "ff\ngg\n");
	trim_before(&self->topic, 6);
	expect_read_trimmed(far, 1, 6);
	expect_read(far, 60, "gg\n");
}

TEST_F(trim, segments_below_the_point_retire_at_once)
{
	struct weir_producer *producer = PRODUCER(&self->topic);
	uint64_t id = topic_status(&self->topic).id;

	send_numbers(producer, 0, 0, 600, 100);
	CHECK(partition_status(&self->topic, 0).segments > 2);
	CHECK_EQ(0, TRIM(&self->topic, WEIR_SEEK_LATEST, 1));
	WAIT_UNTIL(partition_status(&self->topic, 0).segments == 1);
	CHECK_EQ(0, TRIM(&self->topic, WEIR_SEEK_LATEST, 0));
	WAIT_UNTIL(!partition_status(&self->topic, 0).segments);
	/* The spare may stay. */
	WAIT_UNTIL(topic_files(id, "*.log") <= 1);
	send_numbers(producer, 0, 600, 5, 100);
	expect_numbers(CONSUMER(&self->topic), 600, 5);
}

TOPIC_FIXTURE(trimming)

TEST_F(trimming, a_request_applies_wholly_or_not_at_all)
{
	topic_create(&self->topic,
		     SETTINGS(SMALL_RING, .partitions = 2, .mode = 0666, .uid = ALICE));
	add_numbers(&self->topic, 0, 10);
	add_numbers(&self->topic, 1, 5);
	CHECK_EQ(-ERANGE, TRIM(&self->topic, WEIR_SEEK_OFFSET, 6));
	CHECK(strstr(weir_admin_error(admin()), "partition 1"));
	CHECK_EQ(-EINVAL, TRIM(&self->topic, WEIR_SEEK_TIME + 1, 0));
	CHECK_EQ(-ENXIO, weir_admin_trim(admin(), self->topic.name, 2, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(-ENOENT, weir_admin_trim(admin(), "no-such-topic", 0, WEIR_SEEK_LATEST, 0));
	AS_USER(ALICE)
		CHECK_EQ(-EPERM, TRIM(&self->topic, WEIR_SEEK_LATEST, 0));
	CHECK_EQ(15, topic_status(&self->topic).records);

	CHECK_EQ(0, weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_OFFSET, 6));
	CHECK_EQ(0, partition_status(&self->topic, 1).start);
	/* A start never moves back. */
	trim_before(&self->topic, 2);
	CHECK_EQ(6, partition_status(&self->topic, 0).start);
	CHECK_EQ(2, partition_status(&self->topic, 1).start);
}

TEST_F(trimming, a_time_keeps_the_records_from_then_on)
{
	topic_create(&self->topic, SETTINGS(SMALL_RING));
	add_numbers(&self->topic, 0, 7);
	add_numbers(&self->topic, 0, 3);
	CHECK_EQ(0, TRIM(&self->topic, WEIR_SEEK_TIME, topic_record(&self->topic, 7)->time));
	expect_numbers(CONSUMER(&self->topic), 7, 3);
	CHECK_EQ(0, TRIM(&self->topic, WEIR_SEEK_TIME, INT64_MAX));
	CHECK_EQ(10, partition_status(&self->topic, 0).start);
}

TEST_F(trimming, an_overrun_and_a_trim_are_told_apart)
{
	struct weir_consumer *consumer;
	uint64_t start;

	topic_create(&self->topic, SETTINGS(STEADY_RING));
	consumer = CONSUMER(&self->topic);
	topic_append(&self->topic, LAP);
	start = partition_status(&self->topic, 0).start;
	trim_before(&self->topic, start + 10);
	trim_before(&self->topic, start + 20);
	expect_gap(consumer, -EPIPE, 0, start);
	CHECK_EQ(WEIR_LOSS_OVERRUN, weir_consumer_loss(consumer)->cause);
	expect_trimmed(consumer, start, start + 20);
	CHECK_EQ(0, numbered_consume(consumer, start + 20, LAP));
}

TEST_F(trimming, a_handle_of_format_1_is_told_of_an_overrun)
{
	struct weir_fetch fetch = {};
	int handle;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	add_numbers(&self->topic, 0, 10);
	trim_before(&self->topic, 4);
	handle = raw_consumer_of_format(&self->topic, 0);
	fetch.cursor = raw_attach(handle, 0);
	MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
	CHECK_EQ(WEIR_LOSS_OVERRUN, fetch.gap.cause);
	CHECK_EQ(4, fetch.gap.count);
}

TEST_F(trimming, a_reused_memory_segment_shows_no_trimmed_record)
{
	struct weir_extent extent;
	struct weir_consumer *consumer;
	uint32_t cursor;
	uint64_t end = 0;
	char *bytes;
	int handle;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	handle = raw_consumer(&self->topic);
	cursor = raw_attach(handle, 0);
	topic_append(&self->topic, 2 * LAP);
	/* Go on until a spare is ready, which is a segment of an earlier lap. */
	do {
		topic_append(&self->topic, 10);
		end = topic_end(&self->topic, 0);
	} while (partition_status(&self->topic, 0).bytes <=
		 (uint64_t)partition_status(&self->topic, 0).segments *
			 topic_status(&self->topic).segment_size);
	trim_before(&self->topic, end);
	append_text(&self->topic, "new\n");
	extent = raw_fetch(handle, cursor, end);
	bytes = raw_map(handle, WEIR_MAP_SEGMENT(cursor), extent.size, PROT_READ);
	for (uint32_t at = extent.length; at < extent.size; at++)
		CHECK_EQ(0, bytes[at]);
	consumer = CONSUMER(&self->topic);
	CHECK_EQ(end, next_record(consumer).offset);
}

TEST_F(trimming, a_compressed_segment_is_cut_too)
{
	uint64_t id;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_COMPRESS));
	id = topic_status(&self->topic).id;
	add_numbers(&self->topic, 0, 150);
	trim_before(&self->topic, 33);
	WAIT_UNTIL(topic_files(id, "*.pack"));
	expect_numbers(CONSUMER(&self->topic), 33, 117);
}

static int send_keyed(struct weir_producer *producer, const char *key, size_t length)
{
	static const char value[KIB];

	return weir_producer_send_message(producer,
					  MESSAGE(.key = key, .key_length = strlen(key),
						  .value = value, .value_length = length));
}

static int has_key(const struct topic *topic, const char *key)
{
	struct weir_record *record = NULL;
	int found = MUST(weir_get(topic->name, 0, key, strlen(key), &record));

	weir_record_free(record);
	return found;
}

TEST_F(trimming, a_compacted_topic_loses_those_keys_and_counts_the_rest)
{
	static const char *const keys[] = { "early", "x", "second", "x", "third", "x", "x" };
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t id;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_COMPACT));
	id = topic_status(&self->topic).id;
	producer = PRODUCER(&self->topic);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		MUST(send_keyed(producer, keys[i], 8));
	MUST(weir_producer_flush(producer, TIMEOUT_MS));
	MUST(weir_compact(self->topic.name, TIMEOUT_MS));
	CHECK_EQ(4, topic_status(&self->topic).records);

	/* Offset 3 was compacted away. */
	trim_before(&self->topic, 3);
	for (int round = 0; round < 2; round++) {
		CHECK_EQ(2, topic_status(&self->topic).records);
		CHECK(!has_key(&self->topic, "early") && !has_key(&self->topic, "second"));
		CHECK(has_key(&self->topic, "third"));
		consumer = CONSUMER(&self->topic, .max_records = 1);
		CHECK_EQ(4, next_record(consumer).offset);
		CHECK_EQ(6, next_record(consumer).offset);
		MUST(weir_consumer_close(consumer));
		MUST(weir_compact(self->topic.name, TIMEOUT_MS));
	}
	shell("! grep -q second %s/*.log", topic_directory(STORE, id).text);
}

TEST_F(trimming, it_makes_room_in_a_compacted_topic_that_is_full)
{
	struct weir_producer *producer;
	char key[16];
	int error = 0;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_COMPACT));
	producer = PRODUCER(&self->topic);
	for (int i = 0; !error; i++) {
		sprintf(key, "key%d", i);
		error = send_keyed(producer, key, KIB) ?: weir_producer_flush(producer, TIMEOUT_MS);
	}
	CHECK_EQ(-ENOBUFS, error);
	trim_before(&self->topic, 100);
	producer = PRODUCER(&self->topic);
	MUST(send_keyed(producer, "more", KIB));
	MUST(weir_producer_flush(producer, TIMEOUT_MS));
	CHECK(has_key(&self->topic, "key100") && !has_key(&self->topic, "key99"));
}

TEST_F(trimming, it_is_an_event)
{
	const struct weir_event *event;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	add_numbers(&self->topic, 0, 10);
	trim_before(&self->topic, 3);
	MUST(weir_admin_subscribe(admin()));
	trim_before(&self->topic, 8);
	MUST(weir_admin_next_event(admin(), TIMEOUT_MS, &event));
	CHECK_EQ(WEIR_EVENT_TRIMMED, event->type);
	CHECK_EQ(3, event->offset);
	CHECK_EQ(5, event->count);
}

FIXTURE(trim_on_disk)
{
	struct topic topic;
};

FIXTURE_SETUP(trim_on_disk)
{
	disk_begin("ext4");
	topic_create(&self->topic, SETTINGS(SMALL_RING, .flush_ms = 600000));
}

FIXTURE_TEARDOWN_PARENT(trim_on_disk)
{
	disk_end();
}

TEST_F(trim_on_disk, it_survives_a_power_cut_and_no_offset_is_reused)
{
	struct topic memory;

	topic_create(&memory, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	add_numbers(&memory, 0, 9);
	add_numbers(&self->topic, 0, 20);
	trim_before(&memory, 7);
	trim_before(&self->topic, 13);
	disk_save();
	store_stop();
	disk_restore();
	store_start(DISK_STORE);
	expect_numbers(CONSUMER(&self->topic), 13, 7);
	expect_trimmed(CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET), 0, 13);
	CHECK_EQ(7, topic_end(&memory, 0));
}

TEST_F(trim_on_disk, it_holds_though_the_records_never_reached_the_disk)
{
	add_numbers(&self->topic, 0, 5);
	disk_break_segment(&self->topic);
	add_numbers(&self->topic, 0, 15);
	trim_before(&self->topic, 13);
	disk_fix();
	weir_admin_detach(admin());
	shell("cd %s && rm */*.idx && truncate -s 1000 */*.log", DISK_STORE);
	store_start(DISK_STORE);
	CHECK_EQ(13, partition_status(&self->topic, 0).start);
	CHECK_EQ(13, topic_end(&self->topic, 0));
	add_numbers(&self->topic, 0, 2);
	store_stop();
	shell("weir verify %s >/dev/null", DISK_STORE);
	store_start(DISK_STORE);
	expect_numbers(CONSUMER(&self->topic), 13, 2);
}

TEST_F(trim_on_disk, one_that_cannot_be_saved_changes_nothing)
{
	struct path dir = topic_directory(DISK_STORE, topic_status(&self->topic).id);

	add_numbers(&self->topic, 0, 10);
	set_both_copies(dir, "topic.*", FS_IMMUTABLE_FL);
	CHECK(TRIM(&self->topic, WEIR_SEEK_LATEST, 0) < 0);
	set_both_copies(dir, "topic.*", 0);
	CHECK_EQ(0, partition_status(&self->topic, 0).start);
	store_stop();
	store_start(DISK_STORE);
	expect_numbers(CONSUMER(&self->topic), 0, 10);
}

TEST_F(trim_on_disk, it_frees_a_full_disk)
{
	add_numbers(&self->topic, 0, 600);
	disk_fill();
	CHECK_EQ(0, TRIM(&self->topic, WEIR_SEEK_LATEST, 0));
	WAIT_UNTIL(!partition_status(&self->topic, 0).segments);
	disk_make_room();
}

/* An append-only store directory keeps the journal's files, so each attach replays them. */
TEST_F(trim_on_disk, the_journal_brings_nothing_back_even_after_a_salvage)
{
	struct weir_producer *producer = PRODUCER(&self->topic);

	shell("chattr +a %s", DISK_STORE);
	for (int i = 0; i < 10; i++)
		commit_numbers(producer, 4 * i, 4, 1000);
	CHECK_EQ(0, weir_producer_close(producer));
	trim_before(&self->topic, 34);
	store_stop();
	shell("chattr -a %s && ls %s/journal-* >/dev/null", DISK_STORE, DISK_STORE);
	shell("weir salvage %s /tmp/trim.salvaged >/dev/null", DISK_STORE);
	store_start(DISK_STORE);
	expect_log(&self->topic, 34, 40);
	store_stop();
	shell("mv /tmp/trim.salvaged %s/salvaged", DISK_STORE);
	store_start(DISK_STORE "/salvaged");
	expect_log(&self->topic, 34, 40);
}

TEST_HARNESS_MAIN
