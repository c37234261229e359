// SPDX-License-Identifier: GPL-2.0
/* The files that are kept twice: a store's, a topic's, a group's, and the producers' names and ids. */
#include <weir/settings.h>
#include <weir/jobs.h>
#include <weir/producer_ids.h>

#include "fuzz/fuzz.h"

SEALS_ITS_INPUT;

/* It can be a file's name, and fits wherever a name is kept. */
static void check_name(const char *name)
{
	size_t length = strnlen(name, WEIR_NAME_MAX + 1);

	CHECK(length && length <= WEIR_NAME_MAX && !strpbrk(name, "\n /") && strcmp(name, ".."));
}

static bool parse_store(struct weir_span payload)
{
	struct weir_span rest = payload;
	const struct weir_disk_store *disk = weir_section_take(&rest, WEIR_SECTION_STORE,
							       sizeof(*disk));

	CHECK(!disk || lies_in(payload, disk, sizeof(*disk)));
	return disk;
}

static bool take_group(struct weir_span *rest, enum weir_section_type type)
{
	const struct weir_span before = *rest;
	const struct weir_disk_group *disk = weir_group_parse(rest, type);

	if (!disk)
		return false;
	CHECK(lies_in(before, disk, sizeof(*disk)));
	CHECK(weir_le32(disk->sharing) <= WEIR_SHARE_QUEUE);
	check_name(disk->name);
	return true;
}

static bool take_partition(struct weir_span *rest)
{
	const struct weir_span before = *rest;
	const struct weir_disk_epoch *epochs;
	const struct weir_disk_partition *disk = weir_partition_parse(rest, &epochs);

	if (!disk)
		return false;
	CHECK(lies_in(before, disk, sizeof(*disk)));
	CHECK(lies_in(before, epochs, weir_le32(disk->epochs) * sizeof(*epochs)));
	CHECK(disk->epochs && weir_le32(disk->epochs) <= WEIR_EPOCHS_MAX);
	return true;
}

static bool parse_topic(struct weir_span payload)
{
	struct weir_span rest = payload;
	const struct weir_disk_topic *disk = weir_topic_parse(&rest);
	struct weir_config config;
	char why[128] = "";

	if (!disk)
		return false;
	CHECK(lies_in(payload, disk, sizeof(*disk)));
	check_name(disk->name);
	config = weir_config_read(disk);
	if (!weir_config_valid(&config, why, sizeof(why))) {
		CHECK(*why);
		return false;
	}
	/* Each partition's ring holds two of the largest record. */
	CHECK(config.size / config.partitions / 2 >= config.max_record + WEIR_BATCH_OVERHEAD);
	CHECK(config.size / config.partitions <= WEIR_BUDGET_MAX);
	for (uint32_t i = 0; i < config.partitions; i++)
		if (!take_partition(&rest))
			return false;
	for (struct weir_span holds = rest; take_group(&holds, WEIR_SECTION_GROUP);)
		;
	while (take_group(&rest, WEIR_SECTION_FOLLOWER))
		;
	return true;
}

/* The checksum is made right, so that the fuzzer gets past it. */
static void check_jobs(const struct weir_disk_block *stored, struct weir_span jobs)
{
	struct weir_disk_block block = *stored;
	struct weir_span rest = jobs;

	block.crc = weir_to_le32(~weir_crc32c(~0U, jobs.at, jobs.left));
	if (!weir_block_valid(&block) || !weir_jobs_valid(&block, jobs))
		return;
	for (uint32_t i = 0; i < weir_le16(block.count); i++) {
		const struct weir_disk_job *job = weir_job_next(&rest);

		CHECK(job && lies_in(jobs, job, sizeof(*job) + weir_le16(job->reason_length)));
		CHECK(weir_le64(job->offset) >= weir_le64(block.first) + i);
		CHECK(weir_le64(job->offset) <= weir_le64(block.last));
	}
}

static void parse_blocks(struct weir_span payload)
{
	const struct weir_disk_block *block;
	struct weir_span rest = payload, jobs;

	while ((block = weir_block_parse(&rest, &jobs))) {
		CHECK(lies_in(payload, block, sizeof(*block)));
		CHECK(lies_in(payload, jobs.at, jobs.left));
		check_jobs(block, jobs);
	}
}

static bool parse_offsets(struct weir_span payload)
{
	const struct weir_disk_share *place;
	const struct weir_disk_task *tasks;
	struct weir_span rest = payload;
	bool any = false;

	if (!take_group(&rest, WEIR_SECTION_GROUP))
		return false;
	parse_blocks(rest);
	for (; (place = weir_group_partition_parse(&rest, &tasks)); any = true) {
		CHECK(lies_in(payload, place, sizeof(*place)));
		CHECK(lies_in(payload, tasks, weir_le32(place->tasks) * sizeof(*tasks)));
		CHECK(weir_le64(place->next) < WEIR_OFFSET_MAX);
	}
	return any;
}

static bool parse_names(struct weir_span payload)
{
	const struct weir_disk_name *name;
	struct weir_span rest = payload;
	bool any = false;

	if (!weir_section_take(&rest, WEIR_SECTION_STAMP, sizeof(struct weir_disk_stamp)))
		return false;
	for (; (name = weir_name_parse(&rest)); any = true) {
		CHECK(lies_in(payload, name,
			      name->note_length ? sizeof(*name) :
						  offsetof(struct weir_disk_name, note)));
		check_name(name->name);
	}
	return any;
}

static bool take_producer_id(struct weir_span *rest)
{
	const struct weir_span before = *rest;
	const struct weir_disk_append *appends;
	const struct weir_disk_producer *disk = weir_producer_parse(rest, &appends);

	if (!disk)
		return false;
	CHECK(lies_in(before, disk, sizeof(*disk)));
	CHECK(lies_in(before, appends, weir_le16(disk->appends) * sizeof(*appends)));
	CHECK(disk->id && disk->appends && weir_le16(disk->appends) <= WEIR_APPENDS_KEPT);
	for (uint32_t i = 0; i < weir_le16(disk->appends); i++) {
		uint64_t offset = weir_le64(appends[i].offset);

		/* It has records, and its end does not wrap. */
		CHECK(offset + weir_le32(appends[i].count) > offset);
		CHECK(weir_le32(appends[i].sequence) <= WEIR_SEQUENCE_MAX);
	}
	return true;
}

static bool parse_producer_ids(struct weir_span payload)
{
	struct weir_span ids;
	const struct weir_disk_producers *disk = weir_producers_parse(payload, &ids);

	if (!disk)
		return false;
	CHECK(lies_in(payload, disk, sizeof(*disk)));
	CHECK(lies_in(payload, ids.at, ids.left));
	while (ids.left)
		if (!take_producer_id(&ids))
			return false;
	return true;
}

static bool parse(const char *name, struct weir_span file)
{
	static const struct {
		const char *prefix;
		enum weir_meta_kind kind;
		bool (*parse)(struct weir_span payload);
	} kinds[] = {
		{ "store.", WEIR_META_STORE, parse_store },
		{ "topic.", WEIR_META_TOPIC, parse_topic },
		{ WEIR_GROUP_PREFIX, WEIR_META_GROUP, parse_offsets },
		{ "names.", WEIR_META_NAMES, parse_names },
		{ WEIR_PRODUCERS_PREFIX, WEIR_META_PRODUCERS, parse_producer_ids },
	};
	struct weir_span payload;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)) != 0 ||
		    weir_meta_parse(file.at, file.left, kinds[i].kind, &payload))
			continue;
		CHECK(lies_in(file, payload.at, payload.left));
		return kinds[i].parse(payload);
	}
	return false;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return parse_each_file(data, size, parse);
}
