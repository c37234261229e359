/* SPDX-License-Identifier: GPL-2.0 */
/* The topics, groups and quotas that weir.conf(5) files ask for. */
#ifndef WEIR_CONF_H
#define WEIR_CONF_H

#include "../../common/ini_file.h"
#include "../admin/quota_settings.h"
#include "../admin/settings.h"

struct section {
	char *name;
	struct location location;
	/* It has a mistake, so nothing is done with it. */
	bool faulty;
	/* The line that gave each key, or 0. */
	unsigned int lines[SETTINGS_MAX];
};

struct conf_topic {
	struct section section;
	/* Complete, with its preset, the defaults, and the groups that hold it. */
	struct desired desired;
};

struct conf_group {
	struct section section;
	struct subscription {
		char *topic;
		struct location location;
	} * subscriptions;
	size_t count;
	/* Or WEIR_TOPIC_OWNER. */
	uint32_t uid;
	/* NULL, "earliest" or "latest". */
	const char *start;
	bool hold;
};

struct conf_quota {
	struct section section;
	uint32_t uid;
	/* Complete, with the defaults. */
	struct desired_quota desired;
};

struct conf {
	char **files;
	size_t file_count;
	struct conf_topic **topics;
	size_t topic_count;
	struct conf_group **groups;
	size_t group_count;
	struct conf_quota **quotas;
	size_t quota_count;
	/* The caller creates topics under a quota, so they get that user's defaults. */
	bool for_user;
	/* Each has been printed, too. */
	json_t *mistakes;
};

void conf_init(struct conf *conf);
/* A file, or a directory's *.conf in the order of their names. */
void conf_read(struct conf *conf, const char *path);
/* After the last file: fills in what they leave open, and checks each section as a whole. */
void conf_finish(struct conf *conf);
void conf_free(struct conf *conf);
struct conf_topic *conf_find_topic(const struct conf *conf, const char *name);
struct conf_quota *conf_find_quota(const struct conf *conf, uint32_t uid);
uint32_t conf_group_uid(const struct conf_group *group, const struct weir_settings *topic);
/* @section may be NULL. */
PRINTF_LIKE(4)
void conf_mistake(struct conf *conf, struct section *section, struct location location,
		  const char *format, ...);
/* "; did you mean 'NAME'?" for a topic in the files, or "". The caller frees it. */
char *conf_suggest_topic(const struct conf *conf, const char *typed);

#endif /* WEIR_CONF_H */
