// SPDX-License-Identifier: GPL-2.0
#include "topic.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/weir_format.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "system.h"

#define ADMIN(call) check_admin(call, #call, __LINE__)

static struct weir_admin *connection;
static pid_t connection_owner;

static int check_admin(int result, const char *text, int line)
{
	if (result < 0)
		fail_at(__FILE__, line, "%s gave %d: %s", text, result, weir_admin_error(admin()));
	return result;
}

struct weir_settings *settings_complete(struct weir_settings *settings)
{
	settings->set |= (settings->partitions ? WEIR_SET_PARTITIONS : 0) |
			 (settings->budget ? WEIR_SET_BUDGET : 0) |
			 (settings->hold_count ? WEIR_SET_HOLDS : 0) |
			 (settings->retain_ms ? WEIR_SET_RETAIN : 0) |
			 (settings->when_full ? WEIR_SET_WHEN_FULL : 0) |
			 (settings->max_record ? WEIR_SET_MAX_RECORD : 0) |
			 (settings->flush_ms ? WEIR_SET_FLUSH : 0) |
			 (settings->stall_ms ? WEIR_SET_STALL : 0) |
			 (settings->uid ? WEIR_SET_UID : 0) | (settings->gid ? WEIR_SET_GID : 0) |
			 (settings->mode ? WEIR_SET_MODE : 0) |
			 (settings->rate ? WEIR_SET_RATE : 0) |
			 (settings->follower_count ? WEIR_SET_FOLLOWERS : 0) |
			 (settings->min_in_sync ? WEIR_SET_MIN_IN_SYNC : 0) |
			 (settings->lag_ms ? WEIR_SET_LAG : 0) |
			 (settings->transaction_ms ? WEIR_SET_TRANSACTIONS : 0) |
			 (settings->burst ? WEIR_SET_BURST : 0);
	return settings;
}

struct weir_admin *admin(void)
{
	if (connection_owner != getpid())
		admin_forget();
	if (!connection)
		MUST(weir_admin_open(&connection));
	connection_owner = getpid();
	return connection;
}

void admin_forget(void)
{
	if (connection)
		weir_admin_close(connection);
	connection = NULL;
}

/* The harness gives each test a process group. */
static int name_prefix(char *name)
{
	return sprintf(name, "test-%d-", getpgrp());
}

void topic_name(struct topic *topic, unsigned int length)
{
	static unsigned int serial;
	unsigned int used = name_prefix(topic->name);

	CHECK(length <= WEIR_NAME_MAX);
	used += sprintf(topic->name + used, "%d-%u", getpid(), serial++);
	while (used < length)
		topic->name[used++] = 'x';
	topic->name[used] = '\0';
	memcpy(stpcpy(topic->path, "/dev/weir/"), topic->name, used + 1);
}

void topic_create(struct topic *topic, const struct weir_settings *settings)
{
	struct weir_settings chosen = settings ? *settings : WEIR_INIT(weir_settings);

	if (!chosen.budget)
		chosen.budget = 4 * MIB * (chosen.partitions ?: 1);
	topic_name(topic, 0);
	ADMIN(weir_admin_create(admin(), topic->name, settings_complete(&chosen)));
}

void topic_alter(const struct topic *topic, const struct weir_settings *settings)
{
	struct weir_settings change = *settings;

	change.set |= WEIR_SET_DISCARD;
	ADMIN(weir_admin_alter(admin(), topic->name, &change));
}

void topic_delete(const struct topic *topic)
{
	ADMIN(weir_admin_delete(admin(), topic->name));
}

int topic_open(const struct topic *topic, int flags)
{
	return MUST(open(topic->path, flags | O_CLOEXEC));
}

size_t topic_files(uint64_t id, const char *pattern)
{
	glob_t found = {};
	char path[128];
	size_t count;

	snprintf(path, sizeof(path), STORE "/%016llx/%s", (unsigned long long)id, pattern);
	glob(path, GLOB_NOSORT, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

static int delete_if_ours(const struct weir_topic_status *status, void *deleted)
{
	char prefix[32];

	if (strncmp(status->name, prefix, name_prefix(prefix)))
		return 0;
	ADMIN(weir_admin_delete(admin(), status->name));
	*(bool *)deleted = true;
	return 0;
}

void topics_delete_all(void)
{
	struct weir_admin *lister;
	bool deleted;

	MUST(weir_admin_open(&lister));
	do {
		deleted = false;
		MUST(weir_admin_topics(lister, NULL, delete_if_ours, &deleted));
	} while (deleted);
	weir_admin_close(lister);
}

static int keep_topic(const struct weir_topic_status *status, void *context)
{
	static struct weir_settings settings;
	struct weir_topic_status *kept = context;

	settings = *status->settings;
	*kept = *status;
	kept->settings = &settings;
	return 0;
}

struct weir_topic_status topic_status(const struct topic *topic)
{
	struct weir_topic_status status = {};

	ADMIN(weir_admin_topics(admin(), topic->name, keep_topic, &status));
	CHECK(status.settings);
	status.name = topic->name;
	return status;
}

static int keep_partition(const struct weir_partition_status *status, void *context)
{
	static struct weir_epoch epochs[WEIR_EPOCHS_MAX];
	struct weir_partition_status *kept = context;

	if (status->index != kept->index)
		return 0;
	CHECK(status->epoch_count <= WEIR_EPOCHS_MAX);
	for (uint32_t i = 0; i < status->epoch_count; i++)
		epochs[i] = status->epochs[i];
	*kept = *status;
	kept->epochs = epochs;
	return 0;
}

struct weir_partition_status partition_status(const struct topic *topic, uint32_t partition)
{
	struct weir_partition_status status = { .index = partition };

	ADMIN(weir_admin_partitions(admin(), topic->name, keep_partition, &status));
	CHECK(status.epochs);
	return status;
}
