// SPDX-License-Identifier: GPL-2.0
/* A topic takes disk as it is used, and a segment that is being extended loses nothing. */
#include <fts.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "common/disk.h"
#include "common/kernel.h"
#include "writer.h"

#define TOPICS 100
#define DEFAULT_BUDGET (256 * MIB)
#define TIGHT_STORE "/tmp/tight-store"

FIXTURE(small)
{
	struct topic topic;
};

FIXTURE_VARIANT(small)
{
	enum write_path way;
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(small, write){ BY_WRITE, 0 };
FIXTURE_VARIANT_ADD(small, staged){ BY_STAGING, 0 };
FIXTURE_VARIANT_ADD(small, direct){ BY_DIRECT, WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(small, staged_to_direct){ BY_STAGING, WEIR_TOPIC_DIRECT };

FIXTURE_SETUP(small)
{
	scratch_begin();
}

FIXTURE_TEARDOWN_PARENT(small)
{
	scratch_end();
	if (!access(TIGHT_STORE, F_OK)) {
		MUST(weir_admin_detach(admin()));
		MUST(weir_admin_attach(admin(), STORE));
		MUST(umount2(TIGHT_STORE, MNT_DETACH));
		MUST(rmdir(TIGHT_STORE));
	}
}

TOPIC_FIXTURE(quiet)

/* Each file counts for its blocks or its length, so that a sparse one does not pass for small. */
static uint64_t bytes_below(const char *path)
{
	FTS *tree = fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	uint64_t bytes = 0;

	CHECK(tree);
	for (FTSENT *entry; (entry = fts_read(tree));)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
			bytes += MAX(entry->fts_statp->st_size, entry->fts_statp->st_blocks * 512);
	fts_close(tree);
	return bytes;
}

static struct path directory_of(const struct topic *topic)
{
	return topic_directory(STORE, topic_status(topic).id);
}

static void put(const struct topic *topic, enum write_path way, uint64_t first, uint64_t count)
{
	struct writer writer = writer_open(topic, way, WEIR_ACKS_APPENDED);

	for (uint64_t i = 0; i < count; i++)
		MUST(writer_send(&writer, first + i));
	MUST(writer_wait(&writer));
	writer_close(&writer);
}

/* Every other one is direct, which would have the largest segments and a spare from the start. */
TEST_F(quiet, a_hundred_topics_with_one_record_take_under_32_mib)
{
	static struct topic topics[TOPICS];

	for (int i = 0; i < TOPICS; i++)
		topic_create(&topics[i], SETTINGS(.budget = DEFAULT_BUDGET,
						  .flags = i % 2 ? WEIR_TOPIC_DIRECT : 0));
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < TOPICS; i++)
			put(&topics[i], i % 2 ? BY_DIRECT : BY_WRITE, round, 1);
		ASSERT_LT(bytes_below(STORE), 32 * MIB);
		if (round)
			break;
		ASSERT_EQ(0, weir_admin_detach(admin()));
		ASSERT_EQ(0, weir_admin_attach(admin(), NULL));
		ASSERT_LT(bytes_below(STORE), 32 * MIB);
	}
	expect_ring(&topics[0], 2);
	expect_ring(&topics[1], 2);
}

TEST_F(quiet, a_burst_drops_nothing_while_the_disk_stands_still)
{
	const uint64_t burst = 2 * MIB / 128;
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = DEFAULT_BUDGET, .flags = WEIR_TOPIC_DROP));
	topic_append(&self->topic, 1);
	fd = topic_open(&self->topic, O_WRONLY);
	store_freeze();
	numbered_write(fd, 0, 1, burst);
	store_thaw();
	WAIT_UNTIL(topic_end(&self->topic, 0) == 1 + burst);
	ASSERT_EQ(0, topic_status(&self->topic).dropped);
	ASSERT_EQ(1, partition_status(&self->topic, 0).segments);
}

TEST_F(quiet, a_busy_topic_allocates_whole_segments)
{
	struct stat status;

	topic_create(&self->topic, SETTINGS(.budget = 16 * MIB, .max_record = 2 * KIB));
	put(&self->topic, BY_STAGING, 0, 700);
	WAIT_UNTIL(count_files(directory_of(&self->topic), "*.log") == 2);
	WAIT_UNTIL(topic_status(&self->topic).bytes == 2 * MIB);
	MUST(stat(nth_file(directory_of(&self->topic), "*.log", 1).text, &status));
	ASSERT_EQ(MIB, status.st_size);
}

TEST_F(quiet, a_largest_record_fits_a_small_segment)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.budget = DEFAULT_BUDGET, .flags = WEIR_TOPIC_DIRECT));
	producer = PRODUCER(&self->topic);
	ASSERT_EQ(0, send_numbered(producer, 0, 8));
	ASSERT_EQ(0, send_numbered(producer, 1, MIB));
	expect_numbers(CONSUMER(&self->topic), 0, 2);
	ASSERT_EQ(1, partition_status(&self->topic, 0).segments);
}

TEST_F(small, one_segment_grows_with_its_records_under_a_mapped_reader)
{
	struct weir_consumer *consumer;
	uint64_t end = 0;

	topic_create(&self->topic, SETTINGS(.budget = DEFAULT_BUDGET, .flags = variant->flags));
	consumer = CONSUMER(&self->topic);
	for (uint64_t count = 1; count <= 1024; count *= 4) {
		put(&self->topic, variant->way, end, count);
		expect_numbers(consumer, end, count);
		end += count;
		ASSERT_LT(bytes_below(directory_of(&self->topic).text),
			  128 * KIB + 5 * end * WRITER_RECORD);
		/* This is what weir doctor takes from the budget to tell how much is to come. */
		ASSERT_LT(topic_status(&self->topic).bytes, 128 * KIB + 5 * end * WRITER_RECORD);
	}
	ASSERT_EQ(1, partition_status(&self->topic, 0).segments);
}

TEST_F(small, a_disk_that_fills_within_a_segment_refuses_the_producer_and_loses_nothing)
{
	struct writer writer;
	struct statvfs disk;
	uint64_t end = 0;
	int error;

	MUST(mkdir(TIGHT_STORE, 0700));
	MUST(mount("none", TIGHT_STORE, "tmpfs", 0, "size=400k,mode=700"));
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), TIGHT_STORE));
	topic_create(&self->topic, SETTINGS(.budget = DEFAULT_BUDGET, .flags = variant->flags));
	writer = writer_open(&self->topic, variant->way, WEIR_ACKS_APPENDED);
	while (!(error = writer_put(&writer, end)))
		CHECK(++end < 400);
	ASSERT_EQ(-ENOSPC, error);
	ASSERT_GT(end, 100);
	expect_ring(&self->topic, end);
	MUST(statvfs(TIGHT_STORE, &disk));
	ASSERT_GT(disk.f_bfree, 0);

	MUST(mount(NULL, TIGHT_STORE, NULL, MS_REMOUNT, "size=8m"));
	WAIT_UNTIL(!writer_put(&writer, end));
	writer_close(&writer);
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), TIGHT_STORE));
	expect_ring(&self->topic, end + 1);
}

TEST_HARNESS_MAIN
