// SPDX-License-Identifier: GPL-2.0
/*
 * Atomic appends and producer ids across a load, and in the offline tools. A topic's files as they
 * are while it is attached stand for a crash: the topic is open, and has had no last snapshot.
 */
#include "common/kernel.h"

#include <time.h>

#include "appends.h"
#include "common/faulty_disk.h"
#include "common/members.h"
#include "offline.h"

#define NEVER_FLUSHED .flush_ms = 3600000
#define SNAPSHOT "producers-0.[01]"

OWN_STORE_FIXTURE(recovery)

static struct weir_producer *create(struct topic *topic, struct path *dir,
				    const struct weir_settings *settings)
{
	topic_create(topic, settings);
	*dir = topic_directory(OWN_STORE, topic_status(topic).id);
	return PRODUCER(topic);
}

/* The files of a topic that match some pattern, as they were at one moment. */
struct kept {
	int count;
	struct path paths[64];
	struct file_image images[64];
};

static struct kept *keep(struct path dir, const char *pattern)
{
	struct kept *kept = calloc(1, sizeof(*kept));

	kept->count = count_files(dir, pattern);
	CHECK(kept->count && kept->count <= 64);
	for (int i = 0; i < kept->count; i++) {
		kept->paths[i] = nth_file(dir, pattern, i);
		kept->images[i] = image_load(kept->paths[i]);
	}
	return kept;
}

static void put_back(struct kept *kept)
{
	for (int i = 0; i < kept->count; i++)
		image_save(kept->paths[i], kept->images[i]);
	free(kept);
}

/* Stop the store, and undo all that the stop did to the topic in @dir. */
static void crash(struct path dir)
{
	struct kept *kept = keep(dir, "*");

	store_stop();
	while (count_files(dir, "*"))
		MUST(unlink(nth_file(dir, "*", 0).text));
	put_back(kept);
}

static struct weir_producer *load(const struct topic *topic, const char *store)
{
	CHECK_EQ(0, store_start(store));
	return PRODUCER(topic);
}

/* Add @count records of 1 KiB with no producer id. */
static void fill(struct weir_producer *producer, int count)
{
	for (int i = 0; i < count; i += 10)
		CHECK_EQ(0, APPENDED(producer, .count = 10, .length = KIB).error);
}

static void flip(struct path file, size_t at)
{
	struct file_image image = image_load(file);

	image.bytes[at] ^= 1;
	image_save(file, image);
}

TEST_F(recovery, a_stop_keeps_five_answers_the_epoch_and_the_user)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, SETTINGS(.mode = 0666));
	struct weir_append_result first[6];

	for (int i = 0; i < 6; i++)
		first[i] = STORES(i, producer, .id = ID, .epoch = 3, .sequence = i);
	AS_USER(ALICE) {
		STORES(6, PRODUCER(&self->topic), .id = ID);
	}
	store_stop();
	/* Only the snapshot is read, so the batches may as well be damaged. */
	flip(nth_file(self->dir, "*.log", 0), offsetof(struct weir_batch_header, time));
	producer = load(&self->topic, OWN_STORE);
	for (int i = 1; i < 6; i++)
		REPEATS(first[i], producer, .id = ID, .epoch = 3, .sequence = i);
	FAILS(EALREADY, producer, .id = ID, .epoch = 3);
	FAILS(EKEYREVOKED, producer, .id = ID, .epoch = 2);
	AS_USER(ALICE) {
		CHECK_EQ(6, APPENDED(PRODUCER(&self->topic), .id = ID).offset);
	}
}

TEST_F(recovery, a_crash_rebuilds_them_from_the_snapshot_and_the_batches_after_it)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, SETTINGS(.flush_ms = 10));
	struct weir_append_result saved = STORES(0, producer, .id = ID, .count = 2), later[3];

	store_stop();
	producer = load(&self->topic, OWN_STORE);
	/* Each is several batches, and they fill more than one segment. */
	for (int i = 0; i < 3; i++)
		later[i] = STORES(2 + 500 * i, producer, .id = ID, .sequence = 2 + 500 * i,
				  .count = 500, .length = KIB);
	/* So some segments have an index, which says that they have producer ids. */
	WAIT_UNTIL(partition_status(&self->topic, 0).flushed == 1502);
	CHECK(partition_status(&self->topic, 0).segments > 2);
	crash(self->dir);
	producer = load(&self->topic, OWN_STORE);
	REPEATS(saved, producer, .id = ID, .count = 2);
	for (int i = 0; i < 3; i++)
		REPEATS(later[i], producer, .id = ID, .sequence = 2 + 500 * i, .count = 500);
	STORES(1502, producer, .id = ID, .sequence = 1502);
	expect_sequences(&self->topic, 1503);
}

TEST_F(recovery, an_append_that_is_not_whole_is_dropped_and_can_be_sent_again)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, SETTINGS(NEVER_FLUSHED));
	struct weir_append_result first = STORES(0, producer, .id = ID);
	struct file_image image;
	struct path log;

	STORES(1, producer, .id = ID, .sequence = 1, .count = 100, .length = KIB);
	crash(self->dir);
	log = nth_file(self->dir, "*.log", 0);
	image = image_load(log);
	CHECK(weir_le16(image_batch(image, 2)->flags) & WEIR_BATCH_CONTINUES);
	memset(image_batch(image, 3), 0, 512);
	image_save(log, image);

	CHECK_EQ(1, json_number(outcome_json(WEIR("verify", "--json", OWN_STORE), 0), "records"));
	producer = load(&self->topic, OWN_STORE);
	CHECK_EQ(1, topic_end(&self->topic, 0));
	REPEATS(first, producer, .id = ID);
	STORES(1, producer, .id = ID, .sequence = 1, .count = 100, .length = KIB);
	expect_sequences(&self->topic, 101);
}

TEST_F(recovery, a_snapshot_that_is_ahead_of_the_log_rolls_back)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, NULL);
	struct weir_append_result first = STORES(0, producer, .id = ID);
	struct kept *earlier = keep(self->dir, "*");

	STORES(1, producer, .id = ID, .sequence = 1);
	STORES(2, producer, .id = ID + 1);
	store_stop();
	put_back(earlier);
	producer = load(&self->topic, OWN_STORE);
	REPEATS(first, producer, .id = ID);
	STORES(1, producer, .id = ID, .sequence = 1);
	FAILS(EIDRM, producer, .id = ID + 1, .sequence = 1);
}

TEST_F(recovery, they_outlive_a_segment_that_retires)
{
	struct weir_producer *producer = create(&self->topic, &self->dir,
						SETTINGS(STEADY_RING, NEVER_FLUSHED));
	struct weir_append_result first = STORES(0, producer, .id = ID);

	fill(producer, 300);
	CHECK(partition_status(&self->topic, 0).start);
	crash(self->dir);
	REPEATS(first, load(&self->topic, OWN_STORE), .id = ID);
}

TEST_F(recovery, they_outlive_a_trim)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, SETTINGS(NEVER_FLUSHED));
	struct weir_append_result first = STORES(0, producer, .id = ID);

	CHECK_EQ(0, weir_admin_trim(admin(), self->topic.name, 0, WEIR_SEEK_LATEST, 0));
	WAIT_UNTIL(!count_files(self->dir, "0-*"));
	crash(self->dir);
	REPEATS(first, load(&self->topic, OWN_STORE), .id = ID);
}

TEST_F(recovery, they_outlive_a_rewrite_that_leaves_their_records_out)
{
	struct weir_producer *producer =
		create(&self->topic, &self->dir,
		       SETTINGS(.budget = MIB, .max_record = 2 * KIB, .when_full = WEIR_FULL_BLOCK,
				.flush_ms = 10, .flags = WEIR_TOPIC_FREE_FINISHED, DECLARED));
	struct weir_consumer *worker = WORKER(&self->topic, .lease_ms = LONG_MS);
	struct weir_append_result first;
	struct kept *snapshot;

	/* One job stays unfinished, so that its segment can only be rewritten. */
	STORES(0, producer, .count = 1);
	first = STORES(1, producer, .id = ID, .count = 10, .length = KIB);
	fill(producer, 200);
	next_record(worker);
	for (int i = 0; i < 210; i++) {
		struct weir_record job = next_record(worker);

		CHECK_EQ(0, weir_consumer_ack(worker, &job));
	}
	WAIT_UNTIL(partition_status(&self->topic, 0).records < 100);
	/* The stop's own snapshot must not count. */
	snapshot = keep(self->dir, SNAPSHOT);
	store_stop();
	put_back(snapshot);
	REPEATS(first, load(&self->topic, OWN_STORE), .id = ID, .count = 10);
}

TEST_F(recovery, they_outlive_compaction_which_takes_an_append_only_if_all_have_keys)
{
	struct weir_producer *producer = create(&self->topic, &self->dir,
						SETTINGS(.flags = WEIR_TOPIC_COMPACT));
	struct weir_message *messages = calloc(3000, sizeof(*messages));
	struct weir_append append = WEIR_INIT(weir_append, .messages = messages, .count = 3000,
					      .producer_id = ID);
	struct weir_append_result first;
	struct kept *snapshot;

	/* The last has no key, and lies in a later batch than the first. */
	for (int i = 0; i < 3000; i++)
		messages[i] = *MESSAGE(.key = i < 2999 ? "k" : NULL, .key_length = i < 2999,
				       .value = "v", .value_length = 1);
	CHECK_EQ(-ENOKEY, weir_producer_append(producer, &append, TIMEOUT_MS, NULL));
	append.count--;
	weir_producer_append(producer, &append, TIMEOUT_MS, &first);
	expect_stored(0, first);
	CHECK_EQ(0, WEIR("compact", self->topic.name).status);
	CHECK_EQ(1, partition_status(&self->topic, 0).records);
	snapshot = keep(self->dir, SNAPSHOT);
	store_stop();
	put_back(snapshot);
	REPEATS(first, load(&self->topic, OWN_STORE), .id = ID, .count = 2999);
	free(messages);
}

TEST_F(recovery, nothing_retires_while_the_snapshot_cannot_be_saved)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, SETTINGS(STEADY_RING));
	struct path obstacle = path_of("%s/producers-0.1", self->dir.text);
	int error = 0;

	MUST(mkdir(obstacle.text, 0700));
	STORES(0, producer, .id = ID);
	for (int i = 0; i < 40 && !error; i++)
		error = APPENDED(producer, .count = 10, .length = KIB).error;
	CHECK(error);
	CHECK_EQ(0, partition_status(&self->topic, 0).start);
	MUST(rmdir(obstacle.text));
	WAIT_UNTIL(!APPENDED(producer, .count = 10, .length = KIB).error);
}

TEST_F(recovery, compaction_removes_nothing_while_the_snapshot_cannot_be_saved)
{
	struct weir_producer *producer = create(&self->topic, &self->dir,
						SETTINGS(.flags = WEIR_TOPIC_COMPACT));
	struct path obstacle = path_of("%s/producers-0.1", self->dir.text);
	struct weir_append append = WEIR_INIT(weir_append, .count = 1, .producer_id = ID,
					      .messages = MESSAGE(.key = "k", .key_length = 1));

	MUST(mkdir(obstacle.text, 0700));
	for (; append.sequence < 2; append.sequence++)
		MUST(weir_producer_append(producer, &append, TIMEOUT_MS, NULL));
	CHECK_EQ(-EIO, weir_compact(self->topic.name, TIMEOUT_MS));
	CHECK_EQ(2, partition_status(&self->topic, 0).records);
	MUST(rmdir(obstacle.text));
	WAIT_UNTIL(!weir_compact(self->topic.name, TIMEOUT_MS));
	CHECK_EQ(1, partition_status(&self->topic, 0).records);
}

TEST_F(recovery, only_time_that_the_store_was_attached_counts_as_idle)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, NULL);
	const uint32_t day = 24 * 60 * 60, idle[] = { day, day - 600 };
	struct weir_append_result kept;
	struct timespec now, later;

	STORES(0, producer, .id = ID);
	kept = STORES(1, producer, .id = ID + 1);
	store_stop();
	for (int copy = 0; copy < 2; copy++) {
		struct path file = nth_file(self->dir, SNAPSHOT, copy);
		struct file_image image = image_load(file);
		char *at = (char *)image_section(image) + sizeof(struct weir_disk_producers);

		for (int i = 0; i < 2; i++) {
			((struct weir_disk_producer *)at)->idle = weir_to_le32(idle[i]);
			at += sizeof(struct weir_disk_producer) + sizeof(struct weir_disk_append);
		}
		image_save_valid(file, image);
	}
	MUST(clock_gettime(CLOCK_REALTIME, &now));
	later = (struct timespec){ .tv_sec = now.tv_sec + 7 * day };
	MUST(clock_settime(CLOCK_REALTIME, &later));
	producer = load(&self->topic, OWN_STORE);
	MUST(clock_settime(CLOCK_REALTIME, &now));
	WAIT_UNTIL(partition_status(&self->topic, 0).producer_ids < 2);
	FAILS(EIDRM, producer, .id = ID, .sequence = 1);
	REPEATS(kept, producer, .id = ID + 1);
}

TEST_F(recovery, the_snapshot_shrinks_as_ids_expire)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, NULL);
	unsigned long expiry;
	struct stat file;

	for (int id = 1; id <= 400; id++)
		CHECK_EQ(0, START(producer, .id = id));
	store_stop();
	MUST(stat(nth_file(self->dir, SNAPSHOT, 0).text, &file));
	CHECK(file.st_size > 16 * (off_t)KIB);
	expiry = module_set("producer_id_expiry", 0);
	store_start(OWN_STORE);
	WAIT_UNTIL(!stat(nth_file(self->dir, SNAPSHOT, 0).text, &file) &&
		   file.st_size <= 8 * (off_t)KIB);
	module_set("producer_id_expiry", expiry);
}

/* Fill the snapshot, which has one id with one append, with @count ids like that one. */
static void multiply_ids(struct path dir, uint32_t count)
{
	struct one_id {
		struct weir_disk_producer producer;
		struct weir_disk_append append;
	} * ids;

	for (int copy = 0; copy < 2; copy++) {
		struct path file = nth_file(dir, SNAPSHOT, copy);
		struct file_image image = image_load(file);
		size_t length = sizeof(struct weir_disk_producers) + count * sizeof(*ids);
		struct weir_meta_header *header;

		image.size = sizeof(*header) + sizeof(struct weir_section) + length;
		image.bytes = realloc(image.bytes, image.size);
		CHECK(image.bytes);
		header = (void *)image.bytes;
		header->length = weir_to_le32(image.size - sizeof(*header));
		((struct weir_section *)image_payload(image))->length = weir_to_le32(length);
		ids = (void *)((struct weir_disk_producers *)image_section(image) + 1);
		for (uint32_t i = 0; i < count; i++) {
			ids[i] = ids[0];
			ids[i].producer.id = weir_to_le64(i + 1);
		}
		image_save_valid(file, image);
	}
}

TEST_F(recovery, a_crowded_partition_has_room_for_a_user_whose_ids_are_elsewhere)
{
	struct weir_producer *producer = create(&self->topic, &self->dir,
						SETTINGS(.mode = 0666, .partitions = 2));

	STORES(0, producer, .id = ID);
	store_stop();
	multiply_ids(self->dir, WEIR_PRODUCER_IDS_CROWDED);
	FAILS(EUSERS, load(&self->topic, OWN_STORE), .id = ID);
	AS_USER(ALICE) {
		struct weir_producer *alice = PRODUCER(&self->topic);

		for (int id = 1; id <= WEIR_PRODUCER_IDS_FEW; id++)
			CHECK_EQ(0, START(alice, .id = id, .partition = 1));
		STORES(1, alice, .id = ID);
		for (int id = 2; id <= WEIR_PRODUCER_IDS_FEW; id++)
			CHECK_EQ(0, APPENDED(alice, .id = ID + id * (1ULL << 32)).error);
		FAILS(EUSERS, alice, .id = ID + (1ULL << 32));
	}
}

TEST_F(recovery, a_memory_topic_forgets_them_with_its_records)
{
	struct weir_producer *producer = create(&self->topic, &self->dir,
						SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY));
	struct weir_append_result first = STORES(0, producer, .id = ID);

	for (int i = 0; i < 40; i++)
		CHECK_EQ(0, APPENDED(producer, .count = 10, .length = KIB).error);
	REPEATS(first, producer, .id = ID);
	store_stop();
	CHECK_EQ(0, count_files(self->dir, SNAPSHOT));
	FAILS(EIDRM, load(&self->topic, OWN_STORE), .id = ID, .sequence = 1);
}

TEST_F(recovery, a_damaged_snapshot_is_reported_and_rebuilt_once_that_is_accepted)
{
	struct weir_producer *producer = create(&self->topic, &self->dir, NULL);
	struct weir_append_result first = STORES(0, producer, .id = ID);

	store_stop();
	for (int copy = 0; copy < 2; copy++)
		flip(nth_file(self->dir, SNAPSHOT, copy), sizeof(struct weir_meta_header));
	CHECK(strstr(WEIR("verify", OWN_STORE).out, "producers-0.1"));
	CHECK_EQ(0, WEIR("salvage", OWN_STORE).status);
	FAILS(EIO, load(&self->topic, OWN_STORE), .id = ID);
	store_stop();
	CHECK_EQ(0, weir_admin_attach_with(admin(), OWN_STORE, WEIR_ATTACH_ACCEPT_LOSS));
	REPEATS(first, PRODUCER(&self->topic), .id = ID);
	store_stop();
	REPEATS(first, load(&self->topic, SALVAGED), .id = ID);
}

TEST_F(recovery, the_command_appends_once_and_the_tools_show_it)
{
	const char *name = self->topic.name;
	const char *input = WORK "/in", *bad = WORK "/bad";
	const json_t *mark;
	unsigned long limit;

	create(&self->topic, &self->dir, SETTINGS(.partitions = 2, .max_record = 2 * KIB));
	shell("echo k=v >%s; (echo a; head -c 4096 /dev/zero) >%s", input, bad);
	CHECK(strstr(WEIR("produce", name, "--atomic", input).err, "with -p"));
	CHECK_EQ(1, WEIR("produce", name, "--atomic", "-p0", bad).status);
	CHECK_EQ(0, WEIR("produce", name, "--producer-id=7", "-p0", "-K=", "-Ha=b", input).status);
	CHECK(strstr(WEIR("produce", name, "--producer-id=7", "-p0", input).err, "already"));
	CHECK(strstr(WEIR("describe", name).out, "1 producer id, and has answered 1 duplicate"));
	CHECK(strstr(WEIR("metrics").out, "weir_partition_duplicate_appends_total{"));
	limit = module_set("user_producer_ids", 1);
	CHECK(strstr(WEIR("doctor").out, "uid 0 has 1 producer id"));
	module_set("user_producer_ids", limit);

	store_stop();
	mark = outcome_json(WEIR("dump", "--json", OWN_STORE), 0);
	CHECK(!strcmp("k", json_text(mark, "key")) && !strcmp("v", json_text(mark, "value")));
	CHECK(!strcmp("b", json_text(json_object_get(mark, "headers"), "a")));
	CHECK(!strcmp("7", json_text(json_object_get(mark, "producer"), "id")));
}

/* A library of format 1 refuses unknown flags among the required ones, and ignores the others. */
TEST_F(recovery, format_1_can_read_the_batches)
{
	const uint32_t known = WEIR_BATCH_ATTESTED | WEIR_BATCH_TRANSACTION | WEIR_BATCH_ORIGIN;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;
	struct file_image image;

	STORES(0, create(&self->topic, &self->dir, NULL), .id = ID, .count = 5000);
	image = image_load(nth_file(self->dir, "*.log", 0));
	CHECK(weir_batch_parse(image.bytes, image.size, &batch));
	CHECK_EQ(WEIR_BATCH_PRODUCER | WEIR_BATCH_CONTINUES, batch.flags & ~known);
	CHECK_EQ(0, batch.flags & ~known & WEIR_BATCH_REQUIRED);
	batch.flags &= known;
	CHECK(weir_batch_open(image.bytes, &batch, &parts));
	CHECK(weir_records_valid(parts.records, batch.count));
}

FIXTURE(power_cut)
{
	struct topic topic;
};

FIXTURE_SETUP(power_cut)
{
	disk_begin("ext4");
}

FIXTURE_TEARDOWN_PARENT(power_cut)
{
	disk_end();
}

TEST_F(power_cut, what_was_synced_is_a_duplicate_and_what_was_lost_is_stored_anew)
{
	struct weir_append_result first;
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(NEVER_FLUSHED));
	producer = PRODUCER(&self->topic);
	first = STORES(0, producer, .id = ID, .count = 3000, .acks = WEIR_ACKS_SYNCED);
	disk_save();
	STORES(3000, producer, .id = ID, .sequence = 3000, .count = 3000);
	store_stop();
	disk_restore();
	producer = load(&self->topic, DISK_STORE);
	REPEATS(first, producer, .id = ID, .count = 3000, .acks = WEIR_ACKS_SYNCED);
	FAILS(EILSEQ, producer, .id = ID, .sequence = 6000);
	STORES(3000, producer, .id = ID, .sequence = 3000, .count = 3000);
	expect_sequences(&self->topic, 6000);

	/* A repeat must not vouch for what a flush failed to write. */
	disk_break_file(
		nth_file(topic_directory(DISK_STORE, topic_status(&self->topic).id), "*.log", -1));
	for (int i = 0; i < 2; i++) {
		first = APPENDED(producer, .id = ID, .sequence = 6000, .acks = WEIR_ACKS_SYNCED);
		CHECK_EQ(-EIO, first.error);
		CHECK_EQ(6000, first.offset);
	}
	disk_fix();
}

TEST_HARNESS_MAIN
