/* SPDX-License-Identifier: GPL-2.0 */
/* A store and its topics' settings, read as the module would read them. Nothing is written. */
#ifndef WEIR_OFFLINE_CATALOG_H
#define WEIR_OFFLINE_CATALOG_H

#include <weir/settings.h>

#include "files.h"
#include "journal.h"

/* A metadata file, which is kept in two copies, NAME.0 and NAME.1. */
struct meta_file {
	int error; /* 0 if one copy will do */
	int copy_errors[2];
	struct blob file; /* the copy that counts */
	struct weir_span payload;
};

struct stored_partition {
	const struct weir_disk_partition *disk;
	const struct weir_disk_epoch *epochs;
	const struct weir_disk_trim *trim; /* or NULL */
};

enum topic_state {
	TOPIC_SOUND,
	/* The module leaves these three unloaded. */
	TOPIC_CLASHING, /* its name or minor number is another's */
	TOPIC_LOST, /* its settings are lost */
	TOPIC_UNSUPPORTED,
	/* It was half created or half deleted, and the module removes it. */
	TOPIC_LEFTOVER,
};

struct stored_topic {
	uint64_t id;
	char directory[17];
	char name[WEIR_NAME_MAX + 1]; /* made up if it is lost or taken */
	enum topic_state state;
	char problem[320]; /* why it is not sound; follows the directory's name */
	bool clean; /* it was stopped cleanly */
	bool has_segments;
	struct meta_file meta;

	/* Zeros unless its settings can be used. */
	const struct weir_disk_topic *disk;
	struct weir_config config;
	struct stored_partition *partitions;
};

struct catalog {
	const char *path;
	int dir;
	int lock;
	struct meta_file meta;
	const struct weir_disk_store *disk; /* NULL if it is lost */
	struct stored_topic *topics; /* by name */
	size_t count;
	struct findings *findings;
	struct commits commits;
};

/* Says why and returns EXIT_FAILURE if there is no store that this version can read. */
int catalog_open(struct catalog *catalog, const char *path, struct findings *findings);
void catalog_close(struct catalog *catalog);
/* Report what is wrong with the store's own files, or with a topic's. */
void catalog_check(const struct catalog *catalog);
void catalog_check_topic(const struct catalog *catalog, const struct stored_topic *topic);
bool is_topic_directory(const char *name, uint64_t *id);

static inline struct finding in_topic(enum finding_kind kind, const struct stored_topic *topic,
				      const char *file)
{
	return (struct finding){ kind, topic->name, topic->directory, .file = file };
}

#endif /* WEIR_OFFLINE_CATALOG_H */
