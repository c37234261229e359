// SPDX-License-Identifier: GPL-2.0
/* A disk that fails under an attached store crashes no client, and costs no other record. */
#include <linux/fs.h>
#include <sys/sysmacros.h>
#include <sys/mman.h>

#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "offline.h"
#include "writer.h"

#define BATCH 200ULL
#define PAGE (4 * KIB)
#define HOUR_MS 3600000
#define RETRIES 10
/* Segments of 4 MiB. */
#define ROOMY .budget = (64 * MIB), .flush_ms = HOUR_MS

FIXTURE(unreadable)
{
	struct topic topic;
};

FIXTURE_SETUP(unreadable)
{
	disk_begin("ext4");
	MUST(mkdir(WORK, 0700));
}

FIXTURE_TEARDOWN_PARENT(unreadable)
{
	disk_end();
	remove_tree(WORK);
}

/* Add batches of about 27 KiB. */
static void append_batches(const struct topic *topic, int count)
{
	while (count--)
		topic_append(topic, BATCH);
}

static void drop_cache(struct path file)
{
	int fd = MUST(open(file.text, O_RDONLY | O_CLOEXEC));

	MUST(fsync(fd));
	CHECK_EQ(0, posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	close(fd);
}

/* As reclaim would, take the pages of @file out of this process's mappings, and out of the cache. */
static void reclaim(struct path file)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	int found = 0;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);

		if (strstr(line, file.text))
			found += !MUST(madvise((void *)start, end - start, MADV_DONTNEED));
	}
	fclose(maps);
	CHECK_EQ(1, found);
	drop_cache(file);
}

static size_t cached_bytes(struct path file)
{
	int fd = MUST(open(file.text, O_RDONLY | O_CLOEXEC));
	size_t size = MUST(lseek(fd, 0, SEEK_END)), cached = 0;
	void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	unsigned char *resident = calloc(1, size / PAGE + 1);

	MUST(mincore(bytes, size, resident));
	for (size_t i = 0; i < size / PAGE; i++)
		cached += (resident[i] & 1) * PAGE;
	free(resident);
	munmap(bytes, size);
	close(fd);
	return cached;
}

/* Account for each offset from @next to before @end. Returns how many were reported as damaged. */
static uint64_t read_on(struct weir_consumer *consumer, uint64_t next, uint64_t end)
{
	uint64_t lost = 0;

	while (next < end) {
		int count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);

		if (count == -EBADMSG) {
			CHECK_EQ(next, weir_consumer_loss(consumer)->first);
			next += weir_consumer_loss(consumer)->count;
			lost += weir_consumer_loss(consumer)->count;
			continue;
		}
		for (int i = 0; i < MUST(count); i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK(numbered_is(record->value, record->value_length, 0, next++));
		}
	}
	CHECK_EQ(end, next);
	return lost;
}

TEST_F(unreadable, a_bad_block_is_reported_and_counted_and_the_rest_is_read)
{
	struct topic *topic = &self->topic;
	struct census mapped, copied;
	struct path log;

	topic_create(topic, SETTINGS(ROOMY));
	append_batches(topic, 60);
	log = disk_first_segment(topic);
	drop_cache(log);
	disk_lose_block(log, 1300 * KIB);
	ASSERT_FALSE(doctor_finds("damage"));

	mapped = census_by_library(topic, 0);
	ASSERT_EQ(60 * BATCH, mapped.records + mapped.lost);
	ASSERT_GT(mapped.lost, 0);
	ASSERT_LE(mapped.lost, 2 * BATCH);
	ASSERT_TRUE(doctor_finds("damage"));
	ASSERT_TRUE(strstr(WEIR("metrics").out,
			   path_of("damaged_records_total{topic=\"%s\",partition=\"0\"} %lu\n",
				   topic->name, (unsigned long)mapped.lost)
				   .text));
	copied = census_by_read(topic);
	ASSERT_EQ(mapped.first_lost, copied.first_lost);
	ASSERT_EQ(mapped.lost, copied.lost);

	disk_fix();
	ASSERT_EQ(0, census_by_library(topic, 0).lost);
}

TEST_F(unreadable, the_commands_read_past_a_truncation)
{
	static char large[20 * KIB];
	struct topic *topic = &self->topic;
	struct outcome outcome;
	int fd;

	topic_create(topic, SETTINGS(ROOMY));
	fd = topic_open(topic, O_WRONLY | O_SYNC);
	write_text(fd, "before\n");
	memset(large, 'x', sizeof(large) - 2);
	large[sizeof(large) - 2] = '\n';
	write_text(fd, large);
	MUST(truncate(disk_first_segment(topic).text, PAGE));
	ASSERT_EQ(1, WEIR("consume", topic->name).status);
	write_text(fd, "after\n");

	outcome = WEIR("consume", topic->name);
	ASSERT_STREQ("before\nafter\n", outcome.out);
	ASSERT_TRUE(strstr(outcome.err, "damaged"));
	outcome = WEIR("work", topic->name, "-g", "crew", "--", "cat");
	ASSERT_STREQ("beforeafter", outcome.out);
	ASSERT_TRUE(strstr(outcome.err, "damaged"));
}

TEST_F(unreadable, a_reader_that_follows_the_tail_and_falls_behind_is_told)
{
	struct topic *topic = &self->topic;
	struct weir_consumer *consumer;
	struct path log;
	uint64_t lost;

	topic_create(topic, SETTINGS(ROOMY));
	append_batches(topic, 1);
	consumer = OPEN_CONSUMER(topic);
	ASSERT_EQ(0, read_on(consumer, 0, BATCH));
	append_batches(topic, 9);
	log = disk_first_segment(topic);
	reclaim(log);
	disk_lose_block(log, 150 * KIB);

	lost = read_on(consumer, BATCH, 10 * BATCH);
	ASSERT_GT(lost, 0);
	ASSERT_LE(lost, 2 * BATCH);
}

TEST_F(unreadable, lent_records_stay_cached_within_a_bound)
{
	struct topic *topic = &self->topic;
	const struct weir_record *record;
	struct weir_consumer *consumer;
	const int lent = 50 * BATCH;
	unsigned long limit;
	struct path log;

	topic_create(topic, SETTINGS(ROOMY));
	append_batches(topic, 130);
	log = disk_first_segment(topic);
	/* More than the kernel reads in at a time. */
	consumer = OPEN_CONSUMER(topic, .max_records = lent);
	ASSERT_EQ(lent, weir_consumer_poll(consumer, lent, TIMEOUT_MS));
	reclaim(log);
	ASSERT_LE(cached_bytes(log), 5 * MIB / 2);
	disk_lose_segment(topic);
	for (int i = 0; i < lent; i++) {
		record = weir_consumer_record(consumer, i);
		ASSERT_TRUE(numbered_is(record->value, record->value_length, 0, i));
	}
	disk_fix();

	ASSERT_EQ(0, read_on(consumer, lent, 130 * BATCH));
	reclaim(log);
	ASSERT_LE(cached_bytes(log), 5 * MIB / 2);
	ASSERT_EQ(0, weir_consumer_close(consumer));
	drop_cache(log);
	ASSERT_EQ(0, cached_bytes(log));

	/* Past its user's limit, a reader gets copies. */
	topic_alter(topic, SETTINGS(.mode = 0644));
	limit = module_set("user_pinned", 0);
	AS_USER(ALICE) {
		consumer = OPEN_CONSUMER(topic, .max_records = BATCH);
		ASSERT_EQ(0, read_on(consumer, 0, BATCH));
		ASSERT_FALSE(strstr(file_text("/proc/self/maps"), log.text));
	}
	module_set("user_pinned", limit);
}

TEST_F(unreadable, a_direct_producer_survives_a_bad_block_at_the_tail)
{
	struct topic *topic = &self->topic, other;
	struct writer idle, late;
	struct path log;

	topic_create(topic, SETTINGS(ROOMY, .flags = WEIR_TOPIC_DIRECT));
	idle = writer_open(topic, BY_DIRECT, WEIR_ACKS_SYNCED);
	ASSERT_EQ(0, writer_put(&idle, 0));
	log = disk_first_segment(topic);
	reclaim(log);
	disk_lose_block(log, 0);
	ASSERT_EQ(-EIO, writer_put(&idle, 1));
	ASSERT_EQ(0, writer_put(&idle, 2));

	/* A second topic's producer finds its page gone before weir has flushed it. */
	topic_create(&other, SETTINGS(ROOMY, .flags = WEIR_TOPIC_DIRECT));
	disk_fix();
	topic_append(&other, 1);
	log = disk_first_segment(&other);
	drop_cache(log);
	disk_lose_block(log, 0);
	late = writer_open(&other, BY_DIRECT, WEIR_ACKS_APPENDED);
	ASSERT_EQ(0, writer_put(&late, 1));
	ASSERT_EQ(1, number_in(topic_record(&other, 1)));
}

/* Fill the ring, and leave the disk no free block but ones that fail writes. Returns the end. */
static uint64_t fill_and_break(struct topic *topic, bool synchronous)
{
	const struct path hole = path_of(DISK_STORE "/hole");
	int fd = MUST(open(hole.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)), flags;
	struct writer writer;
	struct stat root;
	struct path dir;
	uint64_t end;

	MUST(fallocate(fd, 0, 0, 2 * MIB));
	close(fd);
	topic_create(topic, SETTINGS(STEADY_RING, .flush_ms = HOUR_MS));
	dir = topic_directory(DISK_STORE, topic_status(topic).id);
	/* New files inherit this, and then a buffered write itself gives the disk's error. */
	fd = MUST(open(dir.text, O_RDONLY | O_CLOEXEC));
	MUST(ioctl(fd, FS_IOC_GETFLAGS, &flags));
	flags |= synchronous ? FS_SYNC_FL : 0;
	MUST(ioctl(fd, FS_IOC_SETFLAGS, &flags));
	close(fd);

	writer = writer_open(topic, BY_STAGING, WEIR_ACKS_SYNCED);
	for (end = 0; !partition_status(topic, 0).start; end += 20)
		send_numbers(writer.producer, 0, end, 20, WRITER_RECORD);
	disk_break_file(nth_file(dir, "*.log", -1));
	CHECK_EQ(-EIO, writer_put(&writer, end));
	writer_close(&writer);
	/* Clear the write error, which the next sync of the file system would report. */
	fd = MUST(open(DISK_STORE, O_RDONLY | O_CLOEXEC));
	syncfs(fd);
	close(fd);
	/* ext4 keeps some blocks free even so, and might choose those for a new file. */
	MUST(stat(DISK_STORE, &root));
	file_set(path_of("/sys/fs/ext4/dm-%u/reserved_clusters", minor(root.st_dev)).text, "0");
	disk_fill();
	disk_break_file(hole);
	MUST(unlink(hole.text));
	sync();
	return end;
}

static void expect_history_to_stay(struct topic *topic, bool synchronous)
{
	uint64_t end = fill_and_break(topic, synchronous);
	struct weir_partition_status before = partition_status(topic, 0);
	struct writer writer = writer_open(topic, BY_STAGING, WEIR_ACKS_SYNCED);
	struct weir_consumer *consumer;

	for (int i = 0; i < RETRIES; i++)
		CHECK_EQ(-EIO, writer_put(&writer, end));
	CHECK_EQ(before.start, partition_status(topic, 0).start);
	CHECK_EQ(before.segments, partition_status(topic, 0).segments);
	consumer = CONSUMER(topic, .max_records = 1);
	expect_numbers(consumer, before.start, end - before.start);
	disk_fix();
	CHECK_EQ(0, writer_put(&writer, end));
}

TEST_F(unreadable, failing_writes_retire_nothing)
{
	expect_history_to_stay(&self->topic, true);
}

TEST_F(unreadable, failing_flushes_retire_nothing)
{
	expect_history_to_stay(&self->topic, false);
}

TEST_HARNESS_MAIN
