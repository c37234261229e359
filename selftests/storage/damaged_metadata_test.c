// SPDX-License-Identifier: GPL-2.0
/* What an attach does with damaged metadata or a copied store, and what a stop must not lose. */
#include <linux/fs.h>

#include "common/kernel.h"
#include "common/transactions.h"
#include "offline.h"

#define BACKUP WORK "/backup"
#define JOURNAL "journal-*"

OWN_STORE_FIXTURE(damaged_metadata)

static struct path create(struct topic *topic, const struct weir_settings *settings)
{
	topic_create(topic, settings);
	return topic_directory(OWN_STORE, topic_status(topic).id);
}

static void flip(struct path file, long position)
{
	struct file_image image = image_load(file);

	image.bytes[position < 0 ? (long)image.size + position : position] ^= 1;
	image_save(file, image);
}

static void flip_both_copies(struct path dir, const char *pattern)
{
	for (int copy = 0; copy < 2; copy++)
		flip(nth_file(dir, pattern, copy), offsetof(struct weir_meta_header, crc));
}

static void accept_loss(void)
{
	CHECK(strstr(WEIR("doctor").out, "weir start --accept-loss"));
	CHECK_EQ(0, WEIR("start", "--accept-loss").status);
}

static int journal_files(void)
{
	return count_files(path_of(OWN_STORE), JOURNAL);
}

/* Three transactions, whose journal stays. With @unapplied, nothing else of them does. */
static void commit_and_keep(const struct topic *topic, struct path dir, bool unapplied)
{
	struct weir_producer *producer = PRODUCER(topic, .name = "step");

	commit_numbers(producer, 0, 1, 8);
	weir_producer_close(producer);
	store_stop();
	set_attribute(path_of(OWN_STORE), FS_APPEND_FL);
	store_start(OWN_STORE);
	producer = PRODUCER(topic, .name = "step");
	for (int i = 1; i <= 3; i++)
		commit_numbers(producer, i, 1, 8);
	weir_producer_close(producer);
	store_stop();
	set_attribute(path_of(OWN_STORE), 0);
	if (unapplied) {
		MUST(unlink(nth_file(dir, "*.log", 1).text));
		MUST(unlink(nth_file(dir, "*.idx", 1).text));
	}
}

TEST_F(damaged_metadata, damage_in_the_journal_keeps_out_only_the_topics_that_it_may_touch)
{
	struct path dir = create(&self->topic, NULL), first;
	struct weir_producer *producer;
	struct topic bystander;

	topic_create(&bystander, NULL);
	commit_and_keep(&self->topic, dir, true);
	first = nth_file(path_of(OWN_STORE), JOURNAL, 0);
	flip(first, 100);
	ASSERT_EQ(1, store_start(OWN_STORE));
	ASSERT_EQ(ENOENT, ERRNO(access(self->topic.path, F_OK)));
	add_numbers(&bystander, 0, 1);
	producer = PRODUCER(&bystander);
	begin_numbers(producer, 1, 1, 8);
	ASSERT_EQ(-EIO, weir_transaction_commit(producer, TIMEOUT_MS));
	store_stop();

	flip(first, 100);
	copy_tree(OWN_STORE, BACKUP);
	ASSERT_EQ(0, store_start(OWN_STORE));
	expect_log(&self->topic, 0, 4);
	store_stop();

	/* Accepting the loss gives up the one transaction, and keeps those after it. */
	flip(nth_file(path_of(BACKUP), JOURNAL, 0), 100);
	ASSERT_EQ(1, WEIR("verify", BACKUP).status);
	ASSERT_EQ(1, store_start(BACKUP));
	accept_loss();
	ASSERT_EQ(3, topic_end(&self->topic, 0));
	ASSERT_EQ(2, number_in(topic_record(&self->topic, 1)));
	ASSERT_EQ(0, count_files(path_of(BACKUP), JOURNAL));
}

TEST_F(damaged_metadata, a_last_transaction_that_was_applied_is_no_torn_write)
{
	commit_and_keep(&self->topic, create(&self->topic, NULL), false);
	flip(nth_file(path_of(OWN_STORE), JOURNAL, -1), -1);
	ASSERT_EQ(1, store_start(OWN_STORE));
	ASSERT_NE(0, journal_files());
	accept_loss();
	expect_log(&self->topic, 0, 4);
}

TEST_F(damaged_metadata, lost_names_do_not_start_over_unasked)
{
	struct weir_producer *producer;

	topic_create(&self->topic, NULL);
	producer = PRODUCER(&self->topic, .name = "step");
	commit_numbers(producer, 0, 1, 8);
	weir_producer_close(producer);
	store_stop();
	flip_both_copies(path_of(OWN_STORE), "names.?");
	ASSERT_EQ(0, store_start(OWN_STORE));
	ASSERT_EQ(-EIO, weir_producer_open(&producer, self->topic.name,
					   &WEIR_INIT(weir_producer_options, .name = "step")));
	add_numbers(&self->topic, 0, 1);
	accept_loss();
	ASSERT_EQ(0, weir_producer_progress(PRODUCER(&self->topic, .name = "step"))->transactions);
}

TEST_F(damaged_metadata, a_group_outlives_either_copy_and_its_loss_is_not_silent)
{
	struct path dir = create(&self->topic, NULL);

	add_numbers(&self->topic, 0, 9);
	for (int copy = 0; copy < 2; copy++) {
		for (int to = 1; to <= 3; to++)
			MUST(weir_group_reset(self->topic.name, GROUP, OWN_USER, 0,
					      WEIR_SEEK_OFFSET, 3 * copy + to));
		store_stop();
		flip(nth_file(dir, "group-*", !copy), offsetof(struct weir_meta_header, crc));
		ASSERT_EQ(0, store_start(OWN_STORE));
		ASSERT_EQ(3 * copy + 3, group_place(&self->topic, GROUP, 0).offset);
	}
	store_stop();
	flip_both_copies(dir, "group-*");
	ASSERT_EQ(1, store_start(OWN_STORE));
	accept_loss();
	expect_log(&self->topic, 0, 9);
	ASSERT_FALSE(group_place(&self->topic, GROUP, 0).name);
}

TEST_F(damaged_metadata, a_topic_that_does_not_load_keeps_its_name_until_it_is_deleted)
{
	struct topic nameless;
	struct path dir = create(&self->topic, NULL), other = create(&nameless, NULL);
	const char *name = self->topic.name, *id = strrchr(other.text, '/') + 1;
	struct path conf = path_of("[topic %s]\n", name);
	struct outcome outcome;

	add_numbers(&self->topic, 0, 1);
	store_stop();
	flip_both_copies(dir, "topic.?");
	for (int copy = 0; copy < 2; copy++)
		file_set(nth_file(other, "topic.?", copy).text, "garbage");
	ASSERT_EQ(2, store_start(OWN_STORE));

	image_save(path_of(WORK "/a.conf"),
		   (struct file_image){ (uint8_t *)strdup(conf.text), strlen(conf.text) });
	ASSERT_EQ(1, WEIR("apply", WORK "/a.conf").status);
	ASSERT_EQ(-EEXIST, weir_admin_create(admin(), name, NULL));
	outcome = WEIR("list");
	ASSERT_TRUE(strstr(outcome.out, name) && strstr(outcome.out, id));
	ASSERT_TRUE(strstr(outcome.out, "broken") && strstr(outcome.err, "damaged in both copies"));
	ASSERT_TRUE(strstr(WEIR("consume", name).err, "is broken"));

	ASSERT_EQ(0, WEIR("delete", name, id).status);
	ASSERT_EQ(0, count_files(path_of(OWN_STORE), "????????????????"));
	ASSERT_EQ(0, weir_admin_create(admin(), name, NULL));
	store_stop();
	ASSERT_EQ(0, store_start(OWN_STORE));
}

TEST_F(damaged_metadata, a_kept_journal_undoes_no_deletion_and_no_reset)
{
	static const char *const groups[] = { "deleted", "remade", "moved" };
	struct topic output;
	struct path dir = create(&output, NULL);
	const char *name = self->topic.name;

	topic_create(&self->topic, NULL);
	add_numbers(&self->topic, 0, 2);
	set_attribute(path_of(OWN_STORE), FS_APPEND_FL);
	for (int i = 0; i < 3; i++) {
		struct weir_consumer *member = CONSUMER(&self->topic, .group = groups[i],
							.flags = WEIR_CONSUMER_MANUAL_COMMIT,
							.max_records = 1);
		struct weir_producer *producer = PRODUCER(&output);

		begin_step(producer, member);
		ASSERT_EQ(0, weir_transaction_commit(producer, TIMEOUT_MS));
		weir_consumer_close(member);
		weir_producer_close(producer);
	}
	store_stop();
	set_attribute(path_of(OWN_STORE), 0);
	flip_both_copies(dir, "topic.?");
	ASSERT_EQ(1, store_start(OWN_STORE));

	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, weir_group_delete(name, groups[i], OWN_USER));
	for (int i = 1; i < 3; i++)
		MUST(weir_group_reset(name, groups[i], OWN_USER, 0, WEIR_SEEK_OFFSET, 0));
	store_stop();
	ASSERT_NE(0, journal_files());
	flip_both_copies(dir, "topic.?");
	ASSERT_EQ(0, store_start(OWN_STORE));
	ASSERT_FALSE(group_place(&self->topic, "deleted", 0).name);
	ASSERT_EQ(0, group_place(&self->topic, "remade", 0).offset);
	ASSERT_EQ(0, group_place(&self->topic, "moved", 0).offset);
	ASSERT_EQ(3, topic_end(&output, 0));
}

static uint32_t epoch_after_restore(const struct topic *topic)
{
	store_stop();
	remove_tree(OWN_STORE);
	copy_tree(BACKUP, OWN_STORE);
	store_start(OWN_STORE);
	return partition_status(topic, 0).epoch;
}

TEST_F(damaged_metadata, each_restore_of_a_backup_gets_an_epoch_of_its_own)
{
	uint32_t first, second;

	topic_create(&self->topic, NULL);
	add_numbers(&self->topic, 0, 1);
	store_stop();
	copy_tree(OWN_STORE, BACKUP);
	store_start(OWN_STORE);
	ASSERT_EQ(0, partition_status(&self->topic, 0).epoch);

	/* The original might have crashed, and gone on to epoch 1. */
	first = epoch_after_restore(&self->topic);
	ASSERT_GT(first, 1);
	second = epoch_after_restore(&self->topic);
	ASSERT_GT(second, first);
	add_numbers(&self->topic, 0, 1);
	ASSERT_EQ(0, topic_record(&self->topic, 0)->epoch);
	ASSERT_EQ(second, topic_record(&self->topic, 1)->epoch);

	store_stop();
	store_start(OWN_STORE);
	ASSERT_EQ(second, partition_status(&self->topic, 0).epoch);
	ASSERT_EQ(0, WEIR("start", "--restored").status);
	ASSERT_GT(partition_status(&self->topic, 0).epoch, second);
}

TEST_F(damaged_metadata, an_attach_writes_its_format_into_the_stores_own_file)
{
	store_stop();
	for (int copy = 0; copy < 2; copy++) {
		struct path file = nth_file(path_of(OWN_STORE), "store.?", copy);
		struct file_image image = image_load(file);

		((struct weir_meta_header *)image.bytes)->version = weir_to_le16(1);
		image_save_valid(file, image);
	}
	store_start(OWN_STORE);
	for (int copy = 0; copy < 2; copy++) {
		struct file_image image = image_load(nth_file(path_of(OWN_STORE), "store.?", copy));

		ASSERT_EQ(WEIR_FORMAT_VERSION,
			  weir_le16(((struct weir_meta_header *)image.bytes)->version));
	}
}

static bool is_full_after_writes(const struct topic *topic, int fd, uint64_t *count)
{
	const struct path line = path_of("%0250d\n", 0);

	while (write(fd, line.text, strlen(line.text)) > 0)
		(*count)++;
	return partition_status(topic, 0).error == EAGAIN;
}

/* Each send is a batch of its own, and a full ring holds them until the kernel takes no more. */
TEST_F(damaged_metadata, a_stop_appends_all_that_a_dead_producer_had_staged)
{
	const uint64_t count = 3000;
	uint64_t filled = 0;
	pid_t pid;
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .when_full = WEIR_FULL_BLOCK, DECLARED));
	fd = topic_open(&self->topic, O_WRONLY | O_NONBLOCK);
	WAIT_UNTIL(is_full_after_writes(&self->topic, fd, &filled));
	close(fd);
	CHILD(pid) {
		struct weir_producer *producer = PRODUCER(&self->topic, .batch_bytes = 1,
							  .staging_bytes = 128 * KIB,
							  .timeout_ms = TIMEOUT_MS);

		for (uint64_t i = 0; i < count; i++)
			CHECK_EQ(0, send_numbered(producer, i, 8));
	}
	join_child(pid);
	store_stop();
	store_start(OWN_STORE);
	ASSERT_EQ(filled + count, topic_end(&self->topic, 0));
}

TEST_F(damaged_metadata, a_store_on_tmpfs_promises_no_sync)
{
	struct weir_producer *producer;
	struct outcome outcome;

	topic_create(&self->topic, NULL);
	ASSERT_EQ(-EOPNOTSUPP,
		  weir_producer_open(&producer, self->topic.name,
				     &WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_SYNCED)));
	ASSERT_EQ(EINVAL, ERRNO(fsync(topic_open(&self->topic, O_WRONLY))));
	ASSERT_EQ(EINVAL, ERRNO(write(topic_open(&self->topic, O_WRONLY | O_SYNC), "x\n", 2)));
	ASSERT_EQ(-EOPNOTSUPP,
		  weir_stream_open(self->topic.name,
				   &WEIR_INIT(weir_stream_options, .acks = WEIR_ACKS_SYNCED)));
	outcome = WEIR("produce", self->topic.name, "--acks", "synced", "/dev/null");
	ASSERT_TRUE(outcome.status == 1 && strstr(outcome.err, "tmpfs"));
}

TEST_HARNESS_MAIN
