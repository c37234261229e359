// SPDX-License-Identifier: GPL-2.0
/*
 * Writing a salvaged store's metadata files. What is usable of the old ones is kept, even sections
 * of unknown types.
 */
#include <sys/random.h>

#include "../../common/system.h"
#include "meta_files.h"

/* Returns the copy of @body, or zeros for NULL. */
static void *add_section(struct blob *file, uint32_t type, const void *body, size_t length)
{
	const struct weir_section section = { weir_to_le32(type), weir_to_le32(length) };

	if (!file->size)
		blob_add(file, NULL, sizeof(struct weir_meta_header));
	blob_add(file, &section, sizeof(section));
	return blob_add(file, body, length);
}

/* Copies a whole section, with any fields that a later version has added at its end. */
static void *copy_section(struct blob *file, const void *body)
{
	const struct weir_section *section = (const struct weir_section *)body - 1;

	return add_section(file, weir_le32(section->type), body, weir_le32(section->length));
}

static void add_unknown_sections(struct blob *file, struct weir_span payload)
{
	const struct weir_section *section;
	struct weir_span body;

	while (payload.left >= sizeof(*section)) {
		uint32_t type;

		section = (const void *)payload.at;
		type = weir_le32(section->type);
		if (!weir_section_next(&payload, type, &body))
			return;
		if (type != WEIR_SECTION_STORE && type != WEIR_SECTION_TOPIC &&
		    type != WEIR_SECTION_PARTITION && type != WEIR_SECTION_TRIM)
			copy_section(file, body.at);
	}
}

/* Frees @file. */
static int write_meta_file(int dir, const char *name, enum weir_meta_kind kind, struct blob *file)
{
	int error = 0;

	for (int generation = 1; generation <= 2 && !error; generation++) {
		char copy[WEIR_FILE_NAME_SIZE];

		snprintf(copy, sizeof(copy), "%s.%d", name, generation % 2);
		weir_meta_finish((void *)file->bytes, kind,
				 file->size - sizeof(struct weir_meta_header), generation);
		error = write_file(dir, copy, file);
	}
	blob_free(file);
	return error;
}

/*
 * Settings for a topic that lost its own. Only root may read it, and its budget is so large that
 * loading it retires nothing.
 */
static void make_up_settings(struct weir_disk_topic *disk, const struct log *log,
			     const struct rewritten *partitions)
{
	struct weir_config config = weir_config_defaults();
	uint32_t max_record = config.max_record;
	uint64_t budget = config.size;

	for (uint32_t i = 0; i < log->partitions; i++) {
		max_record = MAX(max_record, partitions[i].longest_batch);
		budget = MAX(budget, 2 * partitions[i].bytes);
	}
	config.size = MIN(budget, WEIR_BUDGET_MAX) * log->partitions;
	config.max_record = MIN(max_record, WEIR_RECORD_MAX);
	config.mode = 0600;
	weir_config_write(disk, &config);
	disk->id = weir_to_le64(log->topic->id);
}

static void add_topic(struct blob *file, const struct log *log, const struct rewritten *partitions,
		      uint32_t minor)
{
	const struct stored_topic *topic = log->topic;
	const struct weir_config *config = &topic->config;
	struct weir_disk_topic *disk;
	bool clean = topic->clean;

	if (topic->disk) {
		disk = copy_section(file, topic->disk);
		if (log->partitions > config->partitions)
			disk->size =
				weir_to_le64(config->size / config->partitions * log->partitions);
	} else {
		disk = add_section(file, WEIR_SECTION_TOPIC, NULL, weir_config_disk_length());
		make_up_settings(disk, log, partitions);
	}
	/* Where offsets may be given out again, the module must raise the epoch. */
	for (uint32_t i = 0; i < log->partitions; i++)
		clean &= !partitions[i].end_lost;
	disk->state = weir_to_le32(clean ? WEIR_DISK_CLOSED : WEIR_DISK_OPEN);
	disk->minor = weir_to_le32(minor);
	disk->partitions = weir_to_le32(log->partitions);
	memset(disk->name, 0, sizeof(disk->name));
	strcpy(disk->name, topic->name);
}

static void add_partition(struct blob *file, const struct stored_topic *topic, uint32_t index,
			  const struct rewritten *rewritten)
{
	struct weir_disk_partition *disk;
	struct weir_disk_epoch *epoch;

	if (index < topic->config.partitions) {
		disk = copy_section(file, topic->partitions[index].disk);
	} else {
		disk = add_section(file, WEIR_SECTION_PARTITION, NULL,
				   sizeof(*disk) + sizeof(*epoch));
		disk->epochs = weir_to_le32(1);
		epoch = (void *)(disk + 1);
		epoch->epoch = weir_to_le32(rewritten->epoch);
	}
	disk->floor = weir_to_le64(rewritten->start);
	/* Or a replay of the journal would append the trimmed batches again. */
	disk->floor_stamp =
		weir_to_le64(MAX(weir_le64(disk->floor_stamp), rewritten->trimmed_stamp));
}

int write_topic_settings(int dir, const struct log *log, const struct rewritten *partitions,
			 uint32_t minor)
{
	struct blob file = {};

	add_topic(&file, log, partitions, minor);
	for (uint32_t i = 0; i < log->partitions; i++)
		add_partition(&file, log->topic, i, &partitions[i]);
	for (uint32_t i = 0; i < log->topic->config.partitions; i++)
		if (log->topic->partitions[i].trim)
			copy_section(&file, log->topic->partitions[i].trim);
	add_unknown_sections(&file, log->topic->meta.payload);
	return write_meta_file(dir, "topic", WEIR_META_TOPIC, &file);
}

int write_store_settings(int dir, const struct catalog *catalog, uint32_t next_minor)
{
	struct weir_disk_store *disk;
	struct blob file = {};

	if (catalog->disk) {
		disk = copy_section(&file, catalog->disk);
	} else {
		disk = add_section(&file, WEIR_SECTION_STORE, NULL, sizeof(*disk));
		if (getrandom(&disk->id, sizeof(disk->id), 0) < 0)
			disk->id = weir_to_le64(wall_time());
	}
	disk->next_minor = weir_to_le32(next_minor);
	add_unknown_sections(&file, catalog->meta.payload);
	return write_meta_file(dir, "store", WEIR_META_STORE, &file);
}
