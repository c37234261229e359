/* SPDX-License-Identifier: GPL-2.0 */
/* Topics that last for one test. */
#ifndef COMMON_TOPIC_H
#define COMMON_TOPIC_H

#include <weir-admin.h>

struct topic {
	char name[WEIR_NAME_MAX + 1];
	char path[WEIR_NAME_MAX + 16];
};

/* Fields that are not zero count as set: SETTINGS(.partitions = 2, .mode = 0600). */
#define SETTINGS(...) settings_complete(&WEIR_INIT(weir_settings, __VA_ARGS__))

struct weir_settings *settings_complete(struct weir_settings *settings);

/* This process's own connection, opened when first needed. */
struct weir_admin *admin(void);
/* The next admin() connects anew, as it must after a reload or a change of user. */
void admin_forget(void);

/* A name that no other test has, padded to @length if that is longer. Creates nothing. */
void topic_name(struct topic *topic, unsigned int length);
/* Name and create. @settings may be NULL; without a budget, each partition gets 4 MiB. */
void topic_create(struct topic *topic, const struct weir_settings *settings);
void topic_alter(const struct topic *topic, const struct weir_settings *settings);
void topic_delete(const struct topic *topic);
int topic_open(const struct topic *topic, int flags);
/* How many files of the topic with this @id match @pattern in the store. */
size_t topic_files(uint64_t id, const char *pattern);
/* Delete every topic that this test named. */
void topics_delete_all(void);

/* What these point to lasts until the next call. */
struct weir_topic_status topic_status(const struct topic *topic);
struct weir_partition_status partition_status(const struct topic *topic, uint32_t partition);

#endif /* COMMON_TOPIC_H */
