/* SPDX-License-Identifier: MIT */
/* One consumer of all the topics that some names and globs stand for. */
#ifndef WEIR_COMMON_SOURCES_H
#define WEIR_COMMON_SOURCES_H

#include <sys/types.h>

#include "util.h"

#define INTERNAL_TOPIC_MARK "__weir_"

struct source {
	char *name;
	char *path;
	/* A minor is never reused, so this tells a topic from a later one of the same name. */
	dev_t device;
	/* Its number in the consumer, or -1 if it was skipped or has ended. */
	int number;
	/* The user gave its name, not a glob. */
	bool named;
};

/* Set the fields before the gap, and zero the rest. */
struct sources {
	char **patterns;
	struct weir_consumer_options options;
	bool follow;
	/* A glob passes over the topics that weir's own programs keep, and over @except. */
	bool logs_only;
	const char *except;
	/* It does not mention the topics that the user may not read, or that there is none yet. */
	bool quiet;

	/* NULL while there is no topic to read. */
	struct weir_consumer *consumer;
	struct source *all;
	size_t count;
	size_t live;
	/* By number in the consumer. */
	const char *names[WEIR_HANDLE_TOPICS_MAX];
	/* When to look for new topics, by steady_time(); 0 for never. */
	int64_t next_scan;
	/* Names that a glob matched and that have no node to read. Each is reported once. */
	char **missed;
	size_t missed_count;
	bool incomplete;
};

/* These three say what went wrong, and return an exit status. */
int sources_open(struct sources *sources);
int sources_rescan(struct sources *sources);
/* After a poll gave -ENODEV. It is a failure only for a topic that was named. */
int sources_drop_deleted(struct sources *sources);
/* Whether any partition that is being read has records beyond the consumer's position. */
bool sources_have_backlog(const struct sources *sources);
/*
 * Returns an exit status: a failure if a glob left out a topic that a group was to get. It may then
 * be opened again.
 */
int sources_close(struct sources *sources);

#endif /* WEIR_COMMON_SOURCES_H */
