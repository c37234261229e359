// SPDX-License-Identifier: GPL-2.0
/* Attaching a crashed store whose disk cannot read one block. */
#include <linux/fs.h>
#include <sys/sysmacros.h>

#include "common/faulty_disk.h"
#include "common/kernel.h"
#include "common/transactions.h"
#include "offline.h"

#define READS "block/block_bio_queue"
#define QUEUE "crew"
#define STEPS 4
/* Enough to fill a segment, which is then compressed. */
#define FIRST_RECORDS 70
#define RECORDS (FIRST_RECORDS + STEPS)
/* A step's record is so large that it has a block of the segment to itself. */
#define STEP_BYTES 8200
#define PLACES_MAX 256

FIXTURE(attach)
{
	struct topic input;
	struct topic output;
	struct path input_dir;
	struct path output_dir;
};

#define STORE_DATA FIXTURE_DATA(attach)

static void commit_step(struct weir_producer *producer, struct weir_consumer *member,
			struct weir_consumer *worker, int step)
{
	begin_numbers(producer, FIRST_RECORDS + step, 1, STEP_BYTES);
	next_record(member);
	CHECK_EQ(0, weir_transaction_consume(producer, member, NULL));
	next_record(worker);
	CHECK_EQ(0, weir_transaction_consume(producer, worker, NULL));
	CHECK_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
}

static uint64_t indexed_end(STORE_DATA *store)
{
	struct file_image image = image_load(nth_file(store->output_dir, "*.idx", 1));
	const struct weir_disk_segment *disk = image_payload(image);
	uint64_t end = weir_le64(disk->base_offset) + weir_le32(disk->count);

	free(image.bytes);
	return end;
}

/* Forgetting a name waits for a checkpoint, and an alter has the index written at once. */
static void checkpoint(STORE_DATA *store)
{
	struct weir_producer *producer = PRODUCER(&store->input, .name = "other");

	CHECK_EQ(-EPERM, weir_producer_forget(producer));
	topic_alter(&store->output, SETTINGS(.flush_ms = LONG_MS));
	WAIT_UNTIL(indexed_end(store) == FIRST_RECORDS + 2);
}

/*
 * Checkpoints fail while the names cannot be saved, so two journal files stay. Of the steps, two
 * are everywhere, one is in the output but not its index, and one is in the journal alone.
 */
static void run_until_crash(STORE_DATA *store)
{
	struct weir_producer *producer = PRODUCER(&store->output, .name = "step");
	struct weir_consumer *member = STEPPER(&store->input, .max_records = 1);
	struct weir_consumer *worker = CONSUMER(&store->input, .group = QUEUE,
						.sharing = WEIR_SHARE_QUEUE, .max_records = 1,
						.lease_ms = LONG_MS);
	int root = MUST(open(DISK_STORE, O_RDONLY | O_CLOEXEC));

	commit_numbers(producer, 0, FIRST_RECORDS, KIB);
	WAIT_UNTIL(!count_files(path_of(DISK_STORE), "journal-*") &&
		   count_files(store->output_dir, "*.pack"));
	set_both_copies(path_of(DISK_STORE), "names.?", FS_IMMUTABLE_FL);
	for (int step = 0; step < STEPS; step++) {
		commit_step(producer, member, worker, step);
		if (step == 1)
			checkpoint(store);
		if (step == 2)
			MUST(syncfs(root));
	}
	disk_save();
	close(root);
	weir_consumer_close(worker);
	weir_consumer_close(member);
	weir_producer_close(producer);
}

FIXTURE_SETUP(attach)
{
	disk_begin("ext4");
	MUST(mkdir(WORK, 0700));
	topic_create(&self->input, SETTINGS(.flush_ms = LONG_MS));
	topic_create(&self->output, SETTINGS(.budget = MIB, .max_record = 9 * KIB,
					     .flush_ms = LONG_MS, .flags = WEIR_TOPIC_COMPRESS));
	self->input_dir = topic_directory(DISK_STORE, topic_status(&self->input).id);
	self->output_dir = topic_directory(DISK_STORE, topic_status(&self->output).id);
	add_numbers(&self->input, 0, STEPS + 1);
	run_until_crash(self);
	store_stop();
	disk_restore();
	set_both_copies(path_of(DISK_STORE), "names.?", 0);
	disk_unmount();
	disk_save();
	disk_mount();
}

FIXTURE_TEARDOWN_PARENT(attach)
{
	disk_end();
	remove_tree(WORK);
}

static void expect_whole(STORE_DATA *store)
{
	struct weir_consumer *worker = CONSUMER(&store->input, .group = QUEUE,
						.sharing = WEIR_SHARE_QUEUE, .max_records = 1);
	struct weir_producer *producer = PRODUCER(&store->output, .name = "step");

	expect_log(&store->input, 0, STEPS + 1);
	expect_log(&store->output, 0, RECORDS);
	CHECK_EQ(STEPS, group_place(&store->input, GROUP, 0).offset);
	CHECK_EQ(STEPS, next_record(worker).offset);
	CHECK_EQ(1 + STEPS, weir_producer_progress(producer)->transactions);
	CHECK_EQ(0, count_files(path_of(DISK_STORE), "journal-*"));
	weir_producer_close(producer);
	weir_consumer_close(worker);
}

static bool is_served(const struct topic *topic)
{
	return !access(topic->path, F_OK) && !partition_status(topic, 0).error;
}

/* The blocks that an attach reads, by the kernel's own account. */
static size_t trace_attach(uint64_t *places)
{
	struct stat root;
	size_t count = 0;
	char line[256];
	FILE *trace;

	MUST(stat(DISK_STORE, &root));
	file_set(path_of("/sys/fs/ext4/dm-%u/inode_readahead_blks", minor(root.st_dev)).text, "0");
	file_set(TRACING "/trace", "");
	file_set(TRACING "/events/" READS "/filter",
		 path_of("dev == %u && rwbs ~ \"R*\" && comm != \"ext4lazyinit\"",
			 major(root.st_dev) << 20 | minor(root.st_dev))
			 .text);
	trace_events(READS, true);
	CHECK_EQ(0, store_start(DISK_STORE));
	trace_events(READS, false);

	trace = fopen(TRACING "/trace", "re");
	CHECK(trace);
	while (fgets(line, sizeof(line), trace)) {
		const char *event = strstr(line, "block_bio_queue: ");
		unsigned long sector, sectors;

		if (!event || sscanf(event, "%*s %*s %*s %lu + %lu", &sector, &sectors) != 2)
			continue;
		for (uint64_t place = sector * 512; place < (sector + sectors) * 512;
		     place += 4096) {
			size_t i = 0;

			while (i < count && places[i] != place)
				i++;
			CHECK(i < PLACES_MAX);
			places[i] = place;
			count += i == count;
		}
	}
	fclose(trace);
	file_set(TRACING "/trace", "");
	return count;
}

TEST_F(attach, an_error_at_each_read_in_turn_loses_and_repeats_nothing)
{
	uint64_t places[PLACES_MAX];
	size_t count, harmless = 0;

	ASSERT_EQ(2, count_files(path_of(DISK_STORE), "journal-*"));
	disk_restore();
	count = trace_attach(places);
	expect_whole(self);
	store_stop();
	/* Two copies each of six files, two journals, and three segments with their indexes. */
	ASSERT_GE(count, 20);

	for (size_t i = 0; i < count; i++) {
		disk_restore();
		disk_lose_place(places[i]);
		if (!weir_admin_attach(admin(), DISK_STORE)) {
			/* What is served lacks no transaction, and has none twice. */
			if (is_served(&self->input))
				CHECK_EQ(STEPS, group_place(&self->input, GROUP, 0).offset);
			if (is_served(&self->output))
				CHECK_EQ(RECORDS, topic_end(&self->output, 0));
			harmless += is_served(&self->input) && is_served(&self->output);
			weir_admin_detach(admin());
		}
		disk_fix();
		disk_unmount();
		disk_mount();
		CHECK_EQ(0, store_start(DISK_STORE));
		expect_whole(self);
		store_stop();
	}
	TH_LOG("%zu blocks, of which %zu kept nothing out", count, harmless);
	/* A bad copy of a file that is kept twice costs nothing. */
	ASSERT_GE(harmless, 12);
	ASSERT_LT(harmless, count);
}

static void expect_doctor_to_offer_acceptance(void)
{
	struct outcome outcome = WEIR("doctor");

	CHECK(outcome.status && strstr(outcome.out, "weir start --accept-loss"));
}

/* Accept the loss once. The store then loads as any other, though the block stays bad. */
static void accept_loss(STORE_DATA *store)
{
	expect_doctor_to_offer_acceptance();
	CHECK_EQ(0, WEIR("start", "--accept-loss").status);
	store_stop();
	CHECK_EQ(0, store_start(DISK_STORE));
	CHECK(is_served(&store->input) && is_served(&store->output));
	CHECK_EQ(0, count_files(path_of(DISK_STORE), "journal-*"));
}

static void start_without(struct path file, uint64_t position, uint32_t broken)
{
	disk_lose_block(file, position);
	CHECK_EQ(broken, store_start(DISK_STORE));
	CHECK(count_files(path_of(DISK_STORE), "journal-*"));
}

/* A byte in the middle of the first step's record. */
static off_t first_step_in(struct path file)
{
	struct file_image image = image_load(file);
	off_t position;
	int nth = 0;

	while (weir_le64(image_batch(image, nth)->offset) != FIRST_RECORDS)
		nth++;
	position = (uint8_t *)image_batch(image, nth) - image.bytes + STEP_BYTES / 2;
	free(image.bytes);
	return position;
}

/* In place, since the disk's bad block must not move to another file. */
static void damage(struct path file, off_t position)
{
	int fd = MUST(open(file.text, O_WRONLY | O_CLOEXEC));

	MUST(pwrite(fd, "??", 2, position));
	close(fd);
}

TEST_F(attach, a_lasting_fault_keeps_things_out_until_the_loss_is_accepted)
{
	struct path journal = nth_file(path_of(DISK_STORE), "journal-*", 0);
	struct path segment = nth_file(self->output_dir, "*.log", 0);
	off_t step = first_step_in(segment);
	struct outcome outcome;

	/* The first file's transactions are all in the topics, so this loses nothing. */
	start_without(journal, 0, 2);
	accept_loss(self);
	expect_whole(self);
	store_stop();

	/* With its index unreadable, the tools must not take damage for a torn write. */
	disk_fix();
	disk_restore();
	disk_lose_block(nth_file(self->output_dir, "*.idx", 1), 0);
	damage(segment, step);
	outcome = WEIR("dump", DISK_STORE, self->output.name);
	ASSERT_TRUE(outcome.status == 1 && strstr(outcome.err, "is damaged"));
	/* The module must not take it for a torn write either, and truncate the segment there. */
	ASSERT_EQ(0, store_start(DISK_STORE));
	ASSERT_FALSE(is_served(&self->output));
	store_stop();

	/* Only the replay reads this block, to learn whether the step is there. */
	disk_fix();
	disk_restore();
	start_without(segment, step, 0);
	ASSERT_TRUE(is_served(&self->input) && !is_served(&self->output));
	accept_loss(self);
	ASSERT_GT(topic_end(&self->output, 0), RECORDS);
}

TEST_HARNESS_MAIN
