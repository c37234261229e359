// SPDX-License-Identifier: GPL-2.0
/*
 * Stores with corrupt files. One store holds many topics, each corrupted in its own way. WEIR_SEED
 * picks other ways.
 */
#include "common/kernel.h"
#include "corrupt.h"
#include "offline.h"

#define MODEL WORK "/model"
#define FIRST_NUMBER 5000
#define RECORDS 400ULL
#define SPARED_RECORDS 20ULL

OWN_STORE_FIXTURE(hostile)

/* Leaves the store empty and stopped, and in MODEL a topic with every kind of file. */
static void make_model(void)
{
	struct weir_stream_args second = { .partition = 1 };
	struct topic topic;
	struct path dir;
	int fd;

	topic_create(&topic, SETTINGS(.partitions = 2, .budget = 512 * KIB, .max_record = KIB,
				      .flags = WEIR_TOPIC_COMPRESS));
	dir = topic_directory(OWN_STORE, topic_status(&topic).id);
	topic_append(&topic, RECORDS / 2);
	/* A .pack file is complete once its .log is gone. */
	WAIT_UNTIL(!count_files(dir, "0-0000000000000000-*.log"));
	topic_alter(&topic, SETTINGS(.clear_flags = WEIR_TOPIC_COMPRESS));
	topic_append(&topic, RECORDS / 2);
	fd = topic_open(&topic, O_WRONLY);
	MUST(ioctl(fd, WEIR_IOC_STREAM, &second));
	numbered_write(fd, 0, 0, SPARED_RECORDS);
	close(fd);
	store_stop();
	MUST(rename(dir.text, MODEL));
}

static struct topic clone_name(unsigned int which)
{
	struct topic topic;

	sprintf(topic.name, "clone-%u", which);
	sprintf(topic.path, "/dev/weir/clone-%u", which);
	return topic;
}

static struct path make_clone(unsigned int which)
{
	return clone_topic(path_of(MODEL), OWN_STORE, FIRST_NUMBER + which, clone_name(which).name);
}

static bool is_loaded(const struct topic *topic)
{
	return !access(topic->path, F_OK);
}

static uint64_t count_lines(const char *text, const char *line)
{
	uint64_t count = 0;

	for (; *text; text = strchr(text, '\n') + 1)
		count += !strncmp(text, line, strlen(line));
	return count;
}

/* Whatever the partition holds, it can be searched and appended to. */
static void exercise(const struct topic *topic)
{
	int fd = topic_open(topic, O_RDWR | O_NONBLOCK);
	struct weir_seek by_time = { .whence = WEIR_SEEK_TIME, .value = 1ULL << 60 };
	char line[NUMBERED_MAX];
	int error;

	MUST(ioctl(fd, WEIR_IOC_SEEK, &by_time));
	node_seek(fd, WEIR_SEEK_LATEST, RECORDS / 3);
	error = ERRNO(read(fd, line, sizeof(line)));
	CHECK(!error || error == EBADMSG || error == EAGAIN || error == EPIPE);
	write_text(fd, "more\n");
	close(fd);
}

TEST_F(hostile, corrupt_topics_harm_neither_the_module_nor_the_tools_nor_each_other)
{
	uint64_t state = strtoull(getenv("WEIR_SEED") ?: "1", NULL, 10), served = 0;
	const struct topic whole = clone_name(corruption_cases);
	enum corruption corruption[corruption_cases];
	const char *dumped;
	uint32_t checksum;
	json_t *salvage;

	make_model();
	for (unsigned int i = 0; i < corruption_cases; i++)
		corruption[i] = corrupt_topic(make_clone(i), i, &state);
	make_clone(corruption_cases);

	checksum = tree_checksum(OWN_STORE);
	outcome_json(WEIR("verify", "--json", OWN_STORE), 1);
	salvage = outcome_json(WEIR("salvage", "--json", OWN_STORE), 0);
	dumped = strdup(WEIR("dump", "--format", "%t\\n", OWN_STORE).out);
	ASSERT_EQ(checksum, tree_checksum(OWN_STORE));

	ASSERT_GT(store_start(OWN_STORE), 0);
	ASSERT_EQ(RECORDS, census_by_library(&whole, 0).records);
	for (unsigned int i = 0; i < corruption_cases; i++) {
		const struct topic topic = clone_name(i);
		uint64_t records, mapped = 0;

		if (corruption[i] != CORRUPT_SETTINGS && !is_loaded(&topic))
			FAIL("%s is not loaded, for damage in one partition", topic.name);
		if (!is_loaded(&topic))
			continue;
		records = census_by_read(&topic).records;
		served += records;
		if (corruption[i] != CORRUPT_SETTINGS) {
			ASSERT_EQ(SPARED_RECORDS, census_by_library(&topic, 1).records);
			mapped = census_by_library(&topic, 0).records;
		}
		if (corruption[i] == CORRUPT_SEGMENT) {
			EXPECT_EQ(records, mapped + SPARED_RECORDS)
			TH_LOG("%s", topic.name);
			EXPECT_EQ(records, count_lines(dumped, path_of("%s\n", topic.name).text))
			TH_LOG("%s", topic.name);
		}
		exercise(&topic);
	}
	store_stop();

	ASSERT_GT(json_number(salvage, "records"), served);
	ASSERT_EQ(json_number(salvage, "records"),
		  json_number(outcome_json(WEIR("verify", "--json", SALVAGED), 0), "records"));
	ASSERT_EQ(0, store_start(SALVAGED));
}

static void make_later(struct path file, bool by_feature)
{
	struct file_image image = image_load(file);
	struct weir_meta_header *header = (void *)image.bytes;

	if (by_feature)
		header->required = weir_to_le32(1U << 7);
	else
		header->version = weir_to_le16(WEIR_FORMAT_VERSION + 1);
	image_save_valid(file, image);
}

TEST_F(hostile, a_later_format_is_refused_and_left_untouched)
{
	static const char *const patterns[] = { "topic.0", "topic.1", "0-*.idx", "0-*.pack" };
	const struct topic whole = clone_name(8);
	uint32_t checksums[8], checksum;
	struct outcome outcome;
	struct path dirs[8];

	make_model();
	make_clone(8);
	for (int i = 0; i < 8; i++) {
		dirs[i] = make_clone(i);
		make_later(nth_file(dirs[i], patterns[i / 2], -1), i % 2);
		checksums[i] = tree_checksum(dirs[i].text);
	}
	outcome = WEIR("salvage", OWN_STORE);
	ASSERT_EQ(1, outcome.status);
	ASSERT_EQ(8, count_lines(outcome.out, "unsupported: "));
	ASSERT_EQ(1, count_lines(outcome.out, "saved: "));
	ASSERT_EQ(8, store_start(OWN_STORE));
	ASSERT_EQ(RECORDS, census_by_library(&whole, 0).records);
	store_stop();
	for (int i = 0; i < 8; i++)
		EXPECT_EQ(checksums[i], tree_checksum(dirs[i].text));

	make_later(path_of(OWN_STORE "/store.1"), false);
	checksum = tree_checksum(OWN_STORE);
	ASSERT_EQ(-EPROTONOSUPPORT, weir_admin_attach(admin(), OWN_STORE));
	outcome = WEIR("verify", OWN_STORE);
	ASSERT_EQ(1, outcome.status);
	ASSERT_TRUE(strstr(outcome.err, "later version"));
	ASSERT_EQ(checksum, tree_checksum(OWN_STORE));
}

TEST_F(hostile, strays_and_duplicates_in_the_store_keep_no_topic_from_loading)
{
	const struct topic whole = clone_name(0);
	json_t *salvage;

	make_model();
	make_clone(0);
	clone_topic(path_of(MODEL), OWN_STORE, FIRST_NUMBER + 1, whole.name);
	MUST(mkfifo(topic_directory(OWN_STORE, 1).text, 0600));
	MUST(symlink(MODEL, topic_directory(OWN_STORE, 2).text));
	file_set(OWN_STORE "/store.0", "garbage");
	file_set(OWN_STORE "/store.1", "garbage");

	salvage = outcome_json(WEIR("salvage", "--json", OWN_STORE), 0);
	ASSERT_EQ(2, json_array_size(json_object_get(salvage, "topics")));
	ASSERT_EQ(3, store_start(OWN_STORE));
	ASSERT_EQ(RECORDS, census_by_library(&whole, 0).records);
	store_stop();
	ASSERT_EQ(0, store_start(SALVAGED));
	ASSERT_EQ(RECORDS, census_by_library(&whole, 0).records);
}

TEST_HARNESS_MAIN
