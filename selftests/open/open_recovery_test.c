// SPDX-License-Identifier: GPL-2.0
/* Open transactions across a stop, a power cut and a failing disk, and in the offline tools. */
#include "common/kernel.h"

#include "common/faulty_disk.h"
#include "open.h"
#include "storage/offline.h"

FIXTURE(disk)
{
	struct topic topic;
	struct weir_producer *producer;
};

/* Offsets 0 and 1 are ID's, and 2 is OTHER_ID's, in both partitions. All of it is synced. */
FIXTURE_SETUP(disk)
{
	disk_begin("ext4");
	topic_create(&self->topic, SETTINGS(TAKES_OPEN, .partitions = 2, .flush_ms = 3600000));
	self->producer = PRODUCER(&self->topic);
	begin(self->producer, ID);
	begin(self->producer, OTHER_ID);
	for (int i = 0; i < 2; i++) {
		STORES(0, self->producer, IN_OPEN(.id = ID, .count = 2, .partition = i));
		STORES(2, self->producer,
		       IN_OPEN(.id = OTHER_ID, .partition = i, .acks = WEIR_ACKS_SYNCED));
	}
}

FIXTURE_TEARDOWN_PARENT(disk)
{
	disk_end();
}

static void both_give(const char *offsets, const struct topic *topic)
{
	for (int i = 0; i < 2; i++) {
		struct weir_consumer *consumer =
			CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION, .partition = i);

		GIVES(offsets, consumer);
		weir_consumer_close(consumer);
	}
}

static int lines_dumped(const char *store)
{
	struct outcome outcome = WEIR("dump", "--json", store);
	int lines = 0;

	CHECK_EQ(0, outcome.status);
	for (const char *at = outcome.out; *at; at++)
		lines += *at == '\n';
	return lines;
}

TEST_F(disk, a_stop_aborts_what_is_open)
{
	struct weir_consumer *worker;

	CHECK_EQ(0, commit(self->producer, OTHER_ID));
	weir_producer_close(self->producer);
	store_stop();
	CHECK_EQ(0, WEIR("verify", DISK_STORE).status);
	CHECK_EQ(2, lines_dumped(DISK_STORE));
	CHECK_EQ(0, store_start(DISK_STORE));
	both_give("2", &self->topic);
	worker = WORKER(&self->topic, .max_records = 9, .lease_ms = LONG_MS);
	GIVES("2 2", worker);
	weir_consumer_close(worker);
	self->producer = PRODUCER(&self->topic);
	CHECK_EQ(-ECANCELED, commit(self->producer, ID));
	weir_producer_close(self->producer);
}

/* Leaves the disk as a power cut would just after ID's commit, which only the journal has. */
static void cut_power_after_commit(struct weir_producer *producer, const struct topic *topic)
{
	int node = topic_open(topic, O_RDONLY);
	int coordinator = MUST(weir_coordinator_open(node, GROUP));
	struct path dir = topic_directory(DISK_STORE, topic_status(topic).id);
	struct path segment = nth_file(dir, "0-*.log", 0);
	struct file_image uncommitted = image_load(segment);

	/* The journal cannot go while this segment's commit fails to reach the disk. */
	disk_break_file(segment);
	MUST(weir_transaction_begin(producer));
	MUST(weir_transaction_include(producer, ID, 0));
	MUST(weir_transaction_coordinate(producer, coordinator, 1, 1, 77));
	CHECK_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
	weir_producer_close(producer);
	close(coordinator);
	close(node);
	weir_admin_detach(admin());
	disk_fix();
	image_save(segment, uncommitted);
	CHECK(count_files((struct path){ DISK_STORE }, "journal-*"));
}

TEST_F(disk, the_journal_commits_what_the_segments_lack)
{
	struct weir_committed committed;
	int node;

	cut_power_after_commit(self->producer, &self->topic);
	CHECK_EQ(0, store_start(DISK_STORE));
	node = topic_open(&self->topic, O_RDONLY);
	MUST(weir_group_committed(node, GROUP, 1, &committed));
	close(node);
	CHECK(committed.offset == 1 && committed.tag == 77);
	CHECK_EQ(0, count_files((struct path){ DISK_STORE }, "journal-*"));
	disk_restart();
	CHECK_EQ(4, lines_dumped(DISK_STORE));
}

TEST_F(disk, the_offline_tools_read_the_journals_commits)
{
	cut_power_after_commit(self->producer, &self->topic);
	CHECK_EQ(4, lines_dumped(DISK_STORE));
	CHECK_EQ(0, WEIR("salvage", DISK_STORE).status);
	CHECK_EQ(0, store_start(DISK_STORE ".salvaged"));
	both_give("0 1", &self->topic);
	store_stop();
	shell("rm -r " DISK_STORE ".salvaged");
}

TEST_F(disk, salvage_keeps_a_first_segment_that_is_all_aborted)
{
	weir_producer_close(self->producer);
	disk_restart();
	add_numbers(&self->topic, 0, 1);
	store_stop();
	CHECK_EQ(0, WEIR("salvage", DISK_STORE).status);
	CHECK_EQ(0, store_start(DISK_STORE ".salvaged"));
	/* Or a group at offset 0 would be told of an overrun. */
	CHECK_EQ(0, partition_status(&self->topic, 0).start);
	store_stop();
	shell("rm -r " DISK_STORE ".salvaged");
}

TEST_F(disk, records_that_cannot_be_synced_are_not_committed)
{
	STORES(3, self->producer, IN_OPEN(.id = ID, .sequence = 2));
	disk_break_segment(&self->topic);
	CHECK_EQ(-EIO, commit(self->producer, ID));
	disk_fix();
	CHECK_EQ(0, partition_status(&self->topic, 1).stable);
	abort_open(self->producer, ID);
	CHECK_EQ(2, partition_status(&self->topic, 1).stable);
	/* No commit was at stake in the failed sync, so what is aborted is no loss. */
	abort_open(self->producer, OTHER_ID);
	both_give("", &self->topic);
	weir_producer_close(self->producer);
}

TEST_F(disk, a_commit_that_the_disk_lost_does_not_pass_for_an_abort)
{
	struct path dir = topic_directory(DISK_STORE, topic_status(&self->topic).id);
	struct path segment = nth_file(dir, "0-*.log", 0);
	struct weir_consumer *worker;

	disk_break_file(segment);
	CHECK_EQ(0, commit(self->producer, ID));
	/* A flush that takes the commit's page with it. */
	FAILS(EIO, self->producer, .acks = WEIR_ACKS_SYNCED);
	disk_fix();
	shell("echo 1 >/proc/sys/vm/drop_caches");
	worker = WORKER(&self->topic, .flags = WEIR_CONSUMER_ONE_PARTITION, .max_records = 9,
			.lease_ms = LONG_MS);
	expect_gap(worker, -EBADMSG, 0, 2);
	weir_consumer_close(worker);
	weir_producer_close(self->producer);
}

TEST_HARNESS_MAIN
