/* SPDX-License-Identifier: GPL-2.0 */
/* A snapshot of all that netlink shows the caller: topics, partitions, groups and senders. */
#ifndef WEIR_SURVEY_H
#define WEIR_SURVEY_H

#include "status.h"

enum {
	SURVEY_PARTITIONS = 1 << 0,
	SURVEY_GROUPS = 1 << 1,
	SURVEY_SENDERS = 1 << 2,
	SURVEY_ALL = SURVEY_PARTITIONS | SURVEY_GROUPS | SURVEY_SENDERS,
};

struct sender {
	struct weir_sender_status status;
	/*
	 * Its cgroup, uid:N or "others", as valid UTF-8 with no control characters.
	 * No two of a topic's senders share it.
	 */
	char *key;
	/* For people: its unit, or else its cgroup or its user. Escaped likewise. */
	char *name;
};

/* Each array is sorted, and has no duplicates. Partitions come without their epochs. */
struct surveyed_topic {
	struct topic topic;
	struct weir_partition_status *partitions;
	size_t partition_count;
	/* By group, user and partition. */
	struct weir_group_status *places;
	size_t place_count;
	/* The members are not sorted. */
	struct weir_member_status *members;
	size_t member_count;
	/* By key. */
	struct sender *senders;
	size_t sender_count;
};

struct survey {
	struct weir_store_status store;
	struct surveyed_topic *topics;
	size_t count;
};

/* A group's partitions in one topic, added up. */
struct group_sum {
	const struct weir_group_status *places;
	size_t count;
	uint64_t lag;
	uint64_t lost;
	uint64_t failed;
	uint32_t members;
	bool has_offsets;
};

/* Every topic, or @only. Returns a negative errno; either way, survey_free() follows. */
int survey_take(struct survey *survey, struct weir_admin *admin, const char *only,
		unsigned int what);
void survey_free(struct survey *survey);
/* NULL if there is none. */
struct surveyed_topic *survey_find(const struct survey *survey, const char *topic);
/* Steps to the topic's next group. *@sum starts zeroed. */
bool survey_next_group(const struct surveyed_topic *topic, struct group_sum *sum);
json_t *sender_json(const struct sender *sender);

#endif /* WEIR_SURVEY_H */
