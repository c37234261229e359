// SPDX-License-Identifier: GPL-2.0
/* A store on each supported file system, with room and without. */
#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "writer.h"

#define RING_RECORDS (256 * KIB / WRITER_RECORD)

FIXTURE(filesystem)
{
	struct topic topic;
};

FIXTURE_VARIANT(filesystem)
{
	const char *name;
	uint32_t direct;
};

FIXTURE_VARIANT_ADD(filesystem, ext4){ "ext4", WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(filesystem, xfs){ "xfs", WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(filesystem, tmpfs){ "tmpfs", WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(filesystem, btrfs){ "btrfs", 0 };

FIXTURE_SETUP(filesystem)
{
	disk_begin(variant->name);
}

FIXTURE_TEARDOWN_PARENT(filesystem)
{
	disk_end();
}

/* Nothing on tmpfs can be synced. */
static bool can_sync(const char *filesystem)
{
	return strcmp(filesystem, "tmpfs") != 0;
}

/* On tmpfs, a plain write() stands in for O_SYNC. */
static struct writer open_way(const struct topic *topic, const char *filesystem, int way,
			      enum weir_acks acks)
{
	if (can_sync(filesystem))
		return writer_open(topic, way, acks);
	return writer_open(topic, way == BY_O_SYNC ? BY_WRITE : way, WEIR_ACKS_APPENDED);
}

static int ways_into(uint32_t direct)
{
	return direct ? WRITE_PATHS : BY_DIRECT;
}

/* Returns the new end, after @most records or the first that finds the disk full. */
static uint64_t put_while_room(struct writer *writer, uint64_t end, uint64_t most)
{
	for (; most--; end++) {
		int error = writer_put(writer, end);

		if (error == -ENOSPC)
			break;
		CHECK_EQ(0, error);
	}
	return end;
}

TEST_F(filesystem, every_way_in_wraps_the_ring_and_comes_back)
{
	uint64_t end = 0;

	if (!variant->direct) {
		ASSERT_EQ(-EOPNOTSUPP, weir_admin_create(admin(), "direct",
							 SETTINGS(.flags = WEIR_TOPIC_DIRECT)));
		ASSERT_TRUE(strstr(weir_admin_error(admin()),
				   "btrfs cannot promise space for mapped writes"));
		topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS));
	}
	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->direct));
	for (int way = 0; way < ways_into(variant->direct); way++) {
		struct writer writer = open_way(&self->topic, variant->name, way, WEIR_ACKS_SYNCED);

		for (size_t i = 0; i < (way == BY_O_SYNC ? 4 : RING_RECORDS * 2 / 3); i++)
			ASSERT_EQ(0, writer_send(&writer, end++));
		ASSERT_EQ(0, writer_wait(&writer));
		/* With no fsync(), a direct producer could overtake what write() has accepted. */
		WAIT_UNTIL(partition_status(&self->topic, 0).end == end);
		if (can_sync(variant->name))
			ASSERT_EQ(end, partition_status(&self->topic, 0).flushed);
		writer_close(&writer);
	}
	disk_restart();
	ASSERT_GT(partition_status(&self->topic, 0).start, 0);
	ASSERT_EQ(0, partition_status(&self->topic, 0).epoch);
	expect_ring(&self->topic, end);
}

/*
 * Put up to @most records by each way on a full disk, then make room. Returns the new end.
 * Where space is no promise, what write() took may have to wait for that room, and so may
 * the record of an O_SYNC write whose sync failed.
 */
static uint64_t meet_full_disk(const struct topic *topic, struct writer *writers, bool promised,
			       uint64_t most)
{
	uint64_t end = topic_end(topic, 0);

	disk_fill();
	if (promised)
		end = put_while_room(&writers[BY_DIRECT], end, most);
	for (int way = 0; way < BY_DIRECT; way++) {
		end = put_while_room(&writers[way], end, way == BY_O_SYNC ? most / 4 : most);
		expect_ring(topic, promised ? end : topic_end(topic, 0));
	}
	disk_make_room();
	if (writers[BY_O_SYNC].way == BY_O_SYNC)
		WAIT_UNTIL(!fsync(writers[BY_O_SYNC].fd));
	if (!promised && topic_end(topic, 0) == end + 1)
		end++;
	expect_ring(topic, end);
	for (int way = 0; way < ways_into(promised); way++) {
		WAIT_UNTIL(put_while_room(&writers[way], end, 1) > end);
		expect_ring(topic, ++end);
	}
	return end;
}

TEST_F(filesystem, a_full_disk_gives_enospc_by_every_way_and_resumes)
{
	const int ways = ways_into(variant->direct);
	struct writer writers[WRITE_PATHS];
	uint64_t end = 0;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->direct));
	for (int way = 0; way < ways; way++) {
		writers[way] = open_way(&self->topic, variant->name, way, WEIR_ACKS_APPENDED);
		ASSERT_EQ(0, writer_put(&writers[way], end++));
		ASSERT_EQ(end, topic_end(&self->topic, 0));
	}

	/* The ring has yet to grow, so every way must be refused before it has put its share. */
	end = meet_full_disk(&self->topic, writers, variant->direct, 4 * RING_RECORDS);
	ASSERT_LT(end, RING_RECORDS);

	/* A ring that wraps frees what it takes, but the file system may be slow to agree. */
	ASSERT_EQ(end + RING_RECORDS, put_while_room(&writers[BY_WRITE], end, RING_RECORDS));
	end = meet_full_disk(&self->topic, writers, variant->direct, RING_RECORDS / 3);
	for (int way = 0; way < ways; way++)
		writer_close(&writers[way]);
	disk_restart();
	expect_ring(&self->topic, end);
}

int main(int argc, char **argv)
{
	char **without_btrfs = (char *[]){ argv[0], "-V", "btrfs", NULL };
	const char *kernel = getenv("WEIR_KERNEL") ?: "";

	/* These kernels are built without btrfs. */
	if (argc == 1 && (!strcmp(kernel, "debug") || !strcmp(kernel, "coverage")))
		return test_harness_run(3, without_btrfs);
	return test_harness_run(argc, argv);
}
