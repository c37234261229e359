// SPDX-License-Identifier: GPL-2.0
/* Compression. With WEIR_LOGS, a directory of *.log files, those lines fill the rings. */
#include <sys/param.h>
#include <time.h>

#include "common/kernel.h"
#include "offline.h"

#define RECORDS 4000ULL
/* Segments of 256 KiB, which is two slices. */
#define COMPRESSED .budget = (4 * MIB), .max_record = KIB, .flags = WEIR_TOPIC_COMPRESS
#define RING (2 * MIB)

OWN_STORE_FIXTURE(compression)

static struct path directory_of(const struct topic *topic)
{
	return topic_directory(OWN_STORE, topic_status(topic).id);
}

static bool only_the_open_one_is_plain(const struct topic *topic, struct path dir)
{
	uint32_t packs = count_files(dir, "*.pack");

	return packs && packs + 1 == partition_status(topic, 0).segments &&
	       access(with_suffix(nth_file(dir, "*.pack", -1), "log").text, F_OK);
}

static void wait_compressed(const struct topic *topic)
{
	struct path dir = directory_of(topic);

	WAIT_UNTIL(only_the_open_one_is_plain(topic, dir));
}

static uint64_t wall_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* Record @middle was the first to be appended after @time. */
static void expect_invisible(const struct topic *topic, uint64_t end, uint64_t middle,
			     uint64_t time)
{
	int fd = topic_open(topic, O_RDONLY);

	CHECK_EQ(end, census_by_library(topic, 0).records);
	CHECK_EQ(end, census_by_read(topic).records);
	for (uint64_t offset = 1; offset < end - 20; offset += 397) {
		node_seek(fd, WEIR_SEEK_OFFSET, offset);
		CHECK_EQ(0, numbered_read(fd, offset, offset + 20));
	}
	CHECK_EQ(middle, node_seek(fd, WEIR_SEEK_TIME, time));
	CHECK_EQ(0, numbered_read(fd, middle, middle + 20));
	close(fd);
}

static uint64_t fill_in_two_parts(const struct topic *topic)
{
	uint64_t time;

	topic_append(topic, RECORDS / 4);
	time = wall_ns();
	topic_append(topic, RECORDS - RECORDS / 4);
	return time;
}

TEST_F(compression, readers_see_no_difference_also_after_a_bare_insmod)
{
	const char *consumed;
	uint64_t time;

	topic_create(&self->topic, SETTINGS(COMPRESSED));
	time = fill_in_two_parts(&self->topic);
	wait_compressed(&self->topic);
	expect_invisible(&self->topic, RECORDS, RECORDS / 4, time);
	consumed = strdup(WEIR("consume", self->topic.name).out);
	ASSERT_GT(strlen(consumed), 64 * RECORDS);

	module_unload();
	ASSERT_EQ(0, strcmp(consumed, WEIR("dump", OWN_STORE).out));
	/* Where zstd is a module, weir has to bring it back. */
	ASSERT_TRUE(!syscall(SYS_delete_module, "zstd", O_NONBLOCK) || errno == ENOENT);
	ASSERT_EQ(0, module_load("dir=" OWN_STORE));
	expect_invisible(&self->topic, RECORDS, RECORDS / 4, time);
	topic_append(&self->topic, RECORDS / 2);
	wait_compressed(&self->topic);
}

/* Of the .log and .pack files, in the whole pages that the budget counts. */
static uint64_t bytes_on_disk(struct path dir)
{
	uint64_t bytes = 0;
	struct stat file;

	for (int i = 0; i < count_files(dir, "*.[lp]*"); i++) {
		MUST(stat(nth_file(dir, "*.[lp]*", i).text, &file));
		bytes += roundup(file.st_size, 4 * KIB);
	}
	return bytes;
}

TEST_F(compression, alter_turns_it_on_and_off_and_the_budget_counts_compressed_bytes)
{
	uint64_t time, plain;
	int packs;

	topic_create(&self->topic, SETTINGS(.max_record = KIB));
	self->dir = directory_of(&self->topic);
	time = fill_in_two_parts(&self->topic);
	plain = topic_status(&self->topic).bytes;
	ASSERT_EQ(0, count_files(self->dir, "*.pack"));

	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_COMPRESS));
	wait_compressed(&self->topic);
	packs = count_files(self->dir, "*.pack");
	WAIT_UNTIL(topic_status(&self->topic).bytes == bytes_on_disk(self->dir));
	ASSERT_LT(topic_status(&self->topic).bytes, plain);

	topic_alter(&self->topic, SETTINGS(.clear_flags = WEIR_TOPIC_COMPRESS));
	topic_append(&self->topic, RECORDS);
	store_stop();
	ASSERT_EQ(packs, count_files(self->dir, "*.pack"));
	store_start(OWN_STORE);
	expect_invisible(&self->topic, 2 * RECORDS, RECORDS / 4, time);
}

TEST_F(compression, a_leased_segment_stays_as_it_is_until_it_is_released)
{
	struct weir_extent extent;
	void *mapped, *before;
	int handle;

	topic_create(&self->topic, SETTINGS(COMPRESSED));
	self->dir = directory_of(&self->topic);
	topic_append(&self->topic, 100);
	handle = raw_consumer(&self->topic);
	extent = raw_fetch(handle, raw_attach(handle, 0), 0);
	mapped = raw_map(handle, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ);
	before = memcpy(malloc(extent.length), mapped, extent.length);

	topic_append(&self->topic, RECORDS);
	WAIT_UNTIL(count_files(self->dir, "0-0000000000000001-*.pack"));
	ASSERT_EQ(0, count_files(self->dir, "0-0000000000000000-*.pack"));
	ASSERT_EQ(0, memcmp(before, mapped, extent.length));
	free(before);
	munmap(mapped, extent.size);
	close(handle);
	topic_append(&self->topic, RECORDS / 2);
	wait_compressed(&self->topic);
}

/* The last of these batches ends beyond the slice; how far depends on how the writes gathered. */
static uint64_t records_in_first_slice(struct path log)
{
	struct file_image image = image_load(log);
	struct weir_batch_view batch;
	uint64_t records = 0;

	for (size_t at = 0; at < WEIR_PACK_SLICE; at += batch.length) {
		CHECK(weir_batch_parse(image.bytes + at, image.size - at, &batch));
		records += batch.count;
	}
	free(image.bytes);
	return records;
}

TEST_F(compression, a_bad_frame_costs_its_slice_and_a_log_beats_its_pack)
{
	struct file_image image;
	struct census census;
	struct path file;
	uint64_t doomed;
	json_t *report;

	topic_create(&self->topic, SETTINGS(.budget = 4 * MIB, .max_record = KIB));
	self->dir = directory_of(&self->topic);
	topic_append(&self->topic, RECORDS);
	doomed = records_in_first_slice(nth_file(self->dir, "*.log", 0));
	topic_alter(&self->topic, SETTINGS(.flags = WEIR_TOPIC_COMPRESS));
	wait_compressed(&self->topic);
	store_stop();
	file_set(with_suffix(nth_file(self->dir, "*.log", -1), "pack").text, "unfinished");
	file = nth_file(self->dir, "*.pack", 0);
	image = image_load(file);
	image.bytes[sizeof(struct weir_meta_header) + sizeof(struct weir_disk_pack) + 8] ^= 1;
	image_save(file, image);

	report = outcome_json(WEIR("salvage", "--json", OWN_STORE), 0);
	ASSERT_EQ(1, json_array_size(json_object_get(report, "findings")));
	store_start(OWN_STORE);
	census = census_by_library(&self->topic, 0);
	ASSERT_EQ(json_number(report, "lost"), census.lost);
	ASSERT_EQ(RECORDS, census.records + census.lost);
	ASSERT_EQ(doomed, census.lost);
	store_stop();
	store_start(SALVAGED);
	ASSERT_EQ(census.records, census_by_library(&self->topic, 0).records);
}

/* What a web server and its host might log: a few forms, with fields that vary. */
static struct file_image generate_lines(void)
{
	static const char *const paths[] = { "/", "/login", "/api/v2/orders", "/static/app.js" };
	struct file_image lines = { malloc(MIB + KIB), 0 };
	uint64_t state = 1;

	for (uint32_t ms = 0; lines.size < MIB; ms += random_below(&state, 40)) {
		uint32_t form = random_below(&state, 8), host = random_below(&state, 40);
		char *at = (char *)lines.bytes + lines.size;

		at += sprintf(at, "2025-03-01T14:%02u:%02u.%03uZ front-1 ", ms / 60000,
			      ms / 1000 % 60, ms % 1000);
		if (form < 6)
			at += sprintf(at,
				      "httpd[812]: INFO request served client=10.0.3.%u %s%s%s%u\n",
				      host, "method=GET path=", paths[form % 4],
				      " status=200 agent=\"Mozilla/5.0 (X11; Linux)\" ms=",
				      random_below(&state, 90));
		else
			at += sprintf(at, "sshd[%u]: %s from 10.0.3.%u port %u ssh2\n",
				      2000 + ms / 1000, "Accepted publickey for deploy", host,
				      32768 + random_below(&state, 28000));
		lines.size = at - (char *)lines.bytes;
	}
	return lines;
}

/*
 * Write @lines again and again, until the ring has had to retire some. A repeat
 * lies further back than a slice is long, so it does not help the compression.
 */
static uint64_t lines_kept(struct file_image lines, uint32_t flags)
{
	struct topic topic;
	size_t at = 0;
	int fd;

	CHECK(lines.size > WEIR_PACK_SLICE);
	topic_create(&topic, SETTINGS(.budget = RING, .max_record = 8 * KIB, .flags = flags));
	fd = topic_open(&topic, O_WRONLY);
	while (!partition_status(&topic, 0).start) {
		size_t length = MIN(lines.size - at, 64 * KIB);

		at = (at + MUST(write(fd, lines.bytes + at, length))) % lines.size;
	}
	close(fd);
	return topic_status(&topic).records;
}

static void compare_rings(struct file_image lines, const char *name)
{
	uint64_t plain = lines_kept(lines, 0), compressed = lines_kept(lines, WEIR_TOPIC_COMPRESS);

	printf("# %s: %llu lines plain, %llu compressed, %.1f times as many\n", name,
	       (unsigned long long)plain, (unsigned long long)compressed,
	       (double)compressed / plain);
	fflush(stdout);
	CHECK(compressed >= 5 * plain);
	free(lines.bytes);
}

static struct file_image load_lines(struct path dir)
{
	struct file_image lines = {};
	FILE *out = open_memstream((char **)&lines.bytes, &lines.size);

	for (int i = 0; i < count_files(dir, "*.log"); i++) {
		struct file_image file = image_load(nth_file(dir, "*.log", i));

		fwrite(file.bytes, 1, file.size, out);
		if (file.size && file.bytes[file.size - 1] != '\n')
			fputc('\n', out);
		free(file.bytes);
	}
	fclose(out);
	return lines;
}

TEST_F(compression, a_ring_keeps_five_times_as_many_lines)
{
	const char *logs = getenv("WEIR_LOGS");

	compare_rings(generate_lines(), "generated");
	if (logs)
		compare_rings(load_lines(path_of("%s", logs)), "WEIR_LOGS");
}

TEST_HARNESS_MAIN
