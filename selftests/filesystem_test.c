// SPDX-License-Identifier: GPL-2.0
/* A store on each supported file system, with room and without. */
#include "common/drive.h"
#include "common/inlet.h"
#include "common/kernel.h"

#define RING_RECORDS (256 * KIB / INLET_RECORD)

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

static int ways_into(uint32_t direct)
{
	return direct ? INLET_WAYS : BY_DIRECT;
}

/* Returns the new end, after @most records or the first that finds the disk full. */
static uint64_t put_while_room(struct inlet *inlet, uint64_t end, uint64_t most)
{
	for (; most--; end++) {
		int error = inlet_put(inlet, end);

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
		struct inlet inlet = inlet_open(&self->topic, way, WEIR_ACKS_SYNCED);

		for (size_t i = 0; i < (way == BY_O_SYNC ? 4 : RING_RECORDS * 2 / 3); i++)
			ASSERT_EQ(0, inlet_send(&inlet, end++));
		ASSERT_EQ(0, inlet_wait(&inlet));
		ASSERT_EQ(end, partition_status(&self->topic, 0).flushed);
		inlet_close(&inlet);
	}
	disk_restart();
	ASSERT_GT(partition_status(&self->topic, 0).start, 0);
	ASSERT_EQ(0, partition_status(&self->topic, 0).epoch);
	expect_ring(&self->topic, end);
}

TEST_F(filesystem, a_full_disk_gives_enospc_by_every_way_and_resumes)
{
	const int ways = ways_into(variant->direct);
	struct inlet inlets[INLET_WAYS];
	uint64_t end = 0;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = variant->direct));
	for (int way = 0; way < ways; way++) {
		inlets[way] = inlet_open(&self->topic, way, WEIR_ACKS_APPENDED);
		ASSERT_EQ(0, inlet_put(&inlets[way], end++));
		ASSERT_EQ(end, topic_end(&self->topic, 0));
	}

	/* The ring has yet to grow. The last way, which may map, meets the full disk first. */
	disk_fill();
	for (int way = ways - 1; way >= 0; way--) {
		end = put_while_room(&inlets[way], end, RING_RECORDS);
		ASSERT_LT(end, RING_RECORDS);
		/* Where space is no promise, what write() took may have to wait for room. */
		expect_ring(&self->topic, variant->direct ? end : topic_end(&self->topic, 0));
	}
	disk_make_room();
	for (int way = 0; way < ways; way++) {
		WAIT_UNTIL(topic_end(&self->topic, 0) == end);
		WAIT_UNTIL(put_while_room(&inlets[way], end, 1) > end);
		expect_ring(&self->topic, ++end);
	}

	/* A ring that wraps frees what it takes, but the file system may be slow to agree. */
	ASSERT_EQ(end + RING_RECORDS, put_while_room(&inlets[BY_WRITE], end, RING_RECORDS));
	end += RING_RECORDS;
	expect_ring(&self->topic, end);
	disk_fill();
	for (int way = ways - 1; way >= 0; way--) {
		end = put_while_room(&inlets[way], end, way == BY_O_SYNC ? 40 : RING_RECORDS / 2);
		ASSERT_TRUE(!variant->direct || end == topic_end(&self->topic, 0));
	}
	disk_make_room();
	WAIT_UNTIL(topic_end(&self->topic, 0) == end);
	WAIT_UNTIL(put_while_room(&inlets[BY_O_SYNC], end, 1) > end);
	for (int way = 0; way < ways; way++)
		inlet_close(&inlets[way]);
	disk_restart();
	expect_ring(&self->topic, end + 1);
}

int main(int argc, char **argv)
{
	char *without_btrfs[] = { argv[0], "-V", "btrfs", NULL };

	/* The debug kernel is built without it. */
	if (argc == 1 && !strcmp(getenv("WEIR_KERNEL") ?: "", "debug"))
		return test_harness_run(3, without_btrfs);
	return test_harness_run(argc, argv);
}
