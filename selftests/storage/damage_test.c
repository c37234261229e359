// SPDX-License-Identifier: GPL-2.0
/* Damage is named by its offsets, the same by every reader, and what follows it is still read. */
#include "common/kernel.h"
#include "offline.h"

#define RECORDS 1500ULL
#define CRASHED "/tmp/offline/crashed"

OWN_STORE_FIXTURE(damage)

struct range {
	uint64_t first;
	uint64_t count;
	struct path file;
};

/* Several segments of several batches each. Returns the topic's directory. */
static struct path fill(struct topic *topic)
{
	topic_create(topic, SETTINGS(.budget = MIB, .max_record = KIB, .flush_ms = 20));
	for (int i = 0; i < 50; i++)
		topic_append(topic, RECORDS / 50);
	return topic_directory(OWN_STORE, topic_status(topic).id);
}

static struct range flip(struct path file, int nth, size_t byte)
{
	struct file_image image = image_load(file);
	struct weir_batch_header *batch = image_batch(image, nth);
	struct range range = { weir_le64(batch->offset), weir_le16(batch->count), file };

	((uint8_t *)batch)[byte] ^= 0x10;
	image_save(file, image);
	return range;
}

#define flip_payload(file, nth) flip(file, nth, 200)
#define flip_length(file, nth) flip(file, nth, offsetof(struct weir_batch_header, length) + 1)

static struct range range_of(struct path file)
{
	struct file_image image = image_load(with_suffix(file, "idx"));
	const struct weir_disk_segment *disk = image_payload(image);
	struct range range = { weir_le64(disk->base_offset), weir_le32(disk->count), file };

	free(image.bytes);
	return range;
}

static void expect_finding(const json_t *report, const char *kind, const struct topic *topic,
			   struct range range)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(report, "findings"), i, finding)
		if (!strcmp(kind, json_text(finding, "kind")) &&
		    strstr(range.file.text, json_text(finding, "file")) &&
		    json_is_integer(json_object_get(finding, "first")) &&
		    json_number(finding, "first") == (long long)range.first) {
			CHECK(!strcmp(topic->name, json_text(finding, "topic")));
			CHECK_EQ(0, json_number(finding, "partition"));
			CHECK_EQ(range.count,
				 json_integer_value(json_object_get(finding, "count")));
			return;
		}
	FAIL("no %s from %llu in %s: %s", kind, (unsigned long long)range.first, range.file.text,
	     json_dumps(report, 0));
}

static void expect_readers_lose(const struct topic *topic, uint64_t first, uint64_t lost)
{
	const struct census both[] = { census_by_library(topic, 0), census_by_read(topic) };

	CHECK_EQ(RECORDS, topic_end(topic, 0));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(RECORDS - lost, both[i].records);
		CHECK_EQ(lost, both[i].lost);
		CHECK_EQ(first, both[i].first_lost);
	}
}

static bool names(const char *text, struct range range)
{
	return strstr(text, path_of("offsets %llu to %llu", (unsigned long long)range.first,
				    (unsigned long long)(range.first + range.count - 1))
				    .text);
}

TEST_F(damage, a_flipped_byte_and_a_flipped_length_cost_a_batch_each)
{
	struct path dir = fill(&self->topic);
	struct range payload, length;
	struct outcome outcome;
	const char *dumped;
	json_t *report;

	store_stop();
	ASSERT_EQ(RECORDS,
		  json_number(outcome_json(WEIR("verify", "--json", OWN_STORE), 0), "records"));
	payload = flip_payload(nth_file(dir, "*.log", 0), 2);
	length = flip_length(nth_file(dir, "*.log", 1), 3);

	report = outcome_json(WEIR("verify", "--json", OWN_STORE), 1);
	ASSERT_EQ(2, json_array_size(json_object_get(report, "findings")));
	expect_finding(report, "damage", &self->topic, payload);
	expect_finding(report, "damage", &self->topic, length);
	outcome = WEIR("dump", OWN_STORE);
	ASSERT_EQ(1, outcome.status);
	ASSERT_TRUE(names(outcome.err, payload) && names(outcome.err, length));
	dumped = strdup(outcome.out);

	ASSERT_EQ(0, store_start(OWN_STORE));
	expect_readers_lose(&self->topic, payload.first, payload.count + length.count);
	outcome = WEIR("consume", self->topic.name);
	ASSERT_EQ(1, outcome.status);
	ASSERT_TRUE(names(outcome.err, payload) && names(outcome.err, length));
	ASSERT_EQ(0, strcmp(dumped, outcome.out));
}

/* The store as a power cut would leave it once all is synced. Returns the newest .log there. */
static struct path crash(const struct topic *topic, struct path dir)
{
	struct path newest = nth_file(dir, "*.log", partition_status(topic, 0).segments - 1);

	WAIT_UNTIL(range_of(newest).first + range_of(newest).count == RECORDS);
	copy_tree(OWN_STORE, CRASHED);
	store_stop();
	return path_of(CRASHED "%s", newest.text + strlen(OWN_STORE));
}

TEST_F(damage, in_synced_data_is_not_cut_after_an_unclean_stop)
{
	struct path newest = crash(&self->topic, fill(&self->topic));
	struct range length = flip_length(newest, 1), payload = flip_payload(newest, 0);
	struct range both = { payload.first, payload.count + length.count, newest };

	expect_finding(outcome_json(WEIR("verify", "--json", CRASHED), 1), "damage", &self->topic,
		       both);
	for (int load = 0; load < 2; load++) {
		ASSERT_EQ(0, store_start(CRASHED));
		expect_readers_lose(&self->topic, both.first, both.count);
		store_stop();
	}
}

TEST_F(damage, a_torn_tail_is_no_damage_and_salvage_reads_past_it)
{
	struct path newest = crash(&self->topic, fill(&self->topic));
	struct range torn = flip_payload(newest, 1);
	struct census census;

	/* Empty the index, as it is before the segment's first flush. */
	MUST(truncate(with_suffix(newest, "idx").text, 0));
	expect_finding(outcome_json(WEIR("verify", "--json", CRASHED), 0), "torn", &self->topic,
		       (struct range){ torn.first, 0, newest });
	ASSERT_EQ(RECORDS - torn.count,
		  json_number(outcome_json(WEIR("salvage", "--json", CRASHED, SALVAGED), 0),
			      "records"));
	ASSERT_EQ(0, store_start(CRASHED));
	census = census_by_library(&self->topic, 0);
	ASSERT_EQ(torn.first, census.records);
	ASSERT_EQ(0, census.lost);
}

/* As crash(), but before any flush has been recorded. Returns the oldest .log there. */
static struct range crash_unflushed(struct topic *topic)
{
	struct path dir = fill(topic);
	struct range oldest;

	crash(topic, dir);
	dir = path_of(CRASHED "%s", dir.text + strlen(OWN_STORE));
	oldest = range_of(nth_file(dir, "*.log", 0));
	for (int i = 0; i < count_files(dir, "*.idx"); i++)
		MUST(truncate(nth_file(dir, "*.idx", i).text, 0));
	return oldest;
}

static void expect_survivors(const struct topic *topic, uint64_t count, uint64_t end)
{
	CHECK_EQ(count, json_number(outcome_json(WEIR("verify", "--json", CRASHED), 0), "records"));
	CHECK_EQ(0, store_start(CRASHED));
	CHECK_EQ(end - count, partition_status(topic, 0).start);
	CHECK_EQ(end, topic_end(topic, 0));
}

TEST_F(damage, nothing_unsynced_outlives_a_torn_first_batch)
{
	flip_payload(crash_unflushed(&self->topic).file, 0);
	expect_survivors(&self->topic, 0, 0);
}

TEST_F(damage, a_segment_that_retired_unflushed_is_no_hole)
{
	struct range oldest = crash_unflushed(&self->topic);

	MUST(unlink(oldest.file.text));
	expect_survivors(&self->topic, RECORDS - oldest.count, RECORDS);
}

TEST_F(damage, a_missing_segment_is_named_and_its_offsets_are_not_used_again)
{
	struct path dir = fill(&self->topic);
	struct range oldest, newest;
	json_t *report;

	store_stop();
	oldest = range_of(nth_file(dir, "*.log", 0));
	newest = range_of(nth_file(dir, "*.log", -1));
	MUST(unlink(oldest.file.text));
	MUST(unlink(newest.file.text));
	report = outcome_json(WEIR("verify", "--json", OWN_STORE), 1);
	expect_finding(report, "damage", &self->topic, oldest);
	expect_finding(report, "damage", &self->topic, newest);
	ASSERT_EQ(0, store_start(OWN_STORE));
	expect_readers_lose(&self->topic, 0, oldest.count + newest.count);
}

TEST_F(damage, to_metadata_alone_is_found_and_costs_no_record)
{
	struct path dir = fill(&self->topic), flushed, misled;
	struct weir_index_entry *entries;
	struct weir_disk_segment *disk;
	struct file_image image;
	struct outcome outcome;
	struct range failed;

	store_stop();
	file_set(nth_file(dir, "topic.0", 0).text, "garbage");
	file_set(nth_file(dir, "*.idx", 0).text, "garbage");
	flushed = nth_file(dir, "*.idx", 1);
	failed = range_of(flushed);
	image = image_load(flushed);
	disk = image_payload(image);
	disk->flags |= weir_to_le32(WEIR_SEGMENT_BAD);
	disk->bad_offset = disk->base_offset;
	image_save_valid(flushed, image);
	misled = nth_file(dir, "*.idx", 2);
	image = image_load(misled);
	disk = image_payload(image);
	entries = (void *)(weir_index_zones((void *)image.bytes) + WEIR_ZONES_MAX);
	entries->position += weir_to_le32(8);
	disk->entries_crc = weir_to_le32(
		~weir_crc32c(~0U, entries, weir_le32(disk->entries) * sizeof(*entries)));
	image_save_valid(misled, image);

	outcome = WEIR("verify", OWN_STORE);
	ASSERT_EQ(1, outcome.status);
	ASSERT_TRUE(strstr(outcome.out, "topic.0 is damaged; the other copy is whole"));
	ASSERT_TRUE(strstr(outcome.out, ".idx is damaged"));
	ASSERT_TRUE(strstr(outcome.out, ".idx does not match its segment"));
	ASSERT_TRUE(strstr(outcome.out, "failed-flush: ") && names(outcome.out, failed));
	ASSERT_TRUE(strstr(outcome.out, "lost records 0, faults 4"));
	ASSERT_EQ(0, store_start(OWN_STORE));
	expect_readers_lose(&self->topic, 0, 0);
}

static const struct {
	struct weir_section section;
	char body[16];
} unknown = { { weir_to_le32(999), weir_to_le32(16) }, "from the future" };

static void add_unknown_section(struct path file)
{
	struct file_image image = image_load(file);
	struct weir_meta_header *header = realloc(image.bytes, image.size + sizeof(unknown));

	CHECK(header);
	image.bytes = (void *)header;
	memcpy(image.bytes + image.size, &unknown, sizeof(unknown));
	image.size += sizeof(unknown);
	header->length = weir_to_le32(image.size - sizeof(*header));
	image_save_valid(file, image);
}

static bool has_unknown_section(struct path file)
{
	struct file_image image = image_load(file);
	bool has = memmem(image.bytes, image.size, &unknown, sizeof(unknown));

	free(image.bytes);
	return has;
}

TEST_F(damage, salvage_keeps_offsets_and_what_it_does_not_understand)
{
	struct path dir = fill(&self->topic), saved;
	struct range batch, segment;
	struct census census;
	json_t *report;
	int fd;

	saved = topic_directory(SALVAGED, topic_status(&self->topic).id);
	store_stop();
	batch = flip_length(nth_file(dir, "*.log", 0), 2);
	segment = range_of(nth_file(dir, "*.log", 1));
	MUST(unlink(segment.file.text));
	add_unknown_section(nth_file(dir, "topic.0", 0));
	add_unknown_section(nth_file(dir, "topic.1", 0));
	image_save(path_of("%s/other.0", dir.text), image_load(nth_file(dir, "topic.0", 0)));
	file_set(path_of("%s/other.1", dir.text).text, "garbage");

	report = outcome_json(WEIR("salvage", "--json", OWN_STORE), 0);
	ASSERT_STREQ(SALVAGED, json_text(report, "output"));
	expect_finding(report, "damage", &self->topic, batch);
	expect_finding(report, "damage", &self->topic, segment);
	ASSERT_EQ(batch.count + segment.count, json_number(report, "lost"));
	ASSERT_TRUE(has_unknown_section(nth_file(saved, "topic.1", 0)));
	ASSERT_TRUE(has_unknown_section(nth_file(saved, "other.0", 0)));
	ASSERT_EQ(0, count_files(saved, "other.1"));

	ASSERT_EQ(0, store_start(SALVAGED));
	topic_append(&self->topic, 1);
	census = census_by_library(&self->topic, 0);
	ASSERT_EQ(0, census.lost);
	ASSERT_EQ(RECORDS + 1, census.end);
	ASSERT_EQ(RECORDS + 1 - batch.count - segment.count, census.records);
	ASSERT_EQ(census.records, census_by_read(&self->topic).records);
	fd = topic_open(&self->topic, O_RDONLY);
	node_seek(fd, WEIR_SEEK_OFFSET, segment.first + 1);
	ASSERT_EQ(segment.count - 1, numbered_read(fd, segment.first + 1, RECORDS + 1));
}

TEST_F(damage, salvage_names_a_topic_whose_settings_are_lost)
{
	struct path dir = fill(&self->topic);
	struct topic renamed;

	sprintf(renamed.name, "salvaged-%.16s", strrchr(dir.text, '/') + 1);
	sprintf(renamed.path, "/dev/weir/%.32s", renamed.name);
	store_stop();
	file_set(nth_file(dir, "topic.0", 0).text, "garbage");
	MUST(unlink(nth_file(dir, "topic.1", 0).text));
	ASSERT_EQ(1, store_start(OWN_STORE));
	store_stop();

	ASSERT_TRUE(strstr(WEIR("salvage", OWN_STORE).out, renamed.name));
	ASSERT_EQ(0, store_start(SALVAGED));
	expect_readers_lose(&renamed, 0, 0);
	ASSERT_EQ(0600, topic_status(&renamed).settings->mode);
	ASSERT_FALSE(weir_record_sender(topic_record(&renamed, 0))->attested);
}

TEST_HARNESS_MAIN
