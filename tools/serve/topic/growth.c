// SPDX-License-Identifier: MIT
/*
 * Growing a topic as it fills.
 *
 * Kafka's users expect no limit, but a quota is charged a topic's whole size, full or not. So a
 * topic starts with a small share of the quota, and doubles once a partition is half full.
 */
#include "../base/log.h"
#include "task.h"

static int is_half_full(const struct weir_partition_status *status, void *context)
{
	return status->bytes > *(uint64_t *)context / 2;
}

static int grow_if_half_full(struct task *task, struct weir_admin *admin)
{
	struct cached_topic *entry = task->context;
	int result = weir_admin_partitions(admin, task->name, is_half_full, &entry->partition_size);

	return result > 0 ? task_alter(task, admin) : result;
}

static void end_attempt(struct task *task)
{
	struct cached_topic *entry = task->context;

	if (task->why.code && !entry->topic.gone)
		note_limited("topic '%s' cannot grow: %s", entry->topic.name, task->why.text);
	entry->growth_failed = task->why.code;
	entry->growing = false;
	entry->was_full = false;
	topic_put(&entry->topic);
}

static void attempt(struct task *task)
{
	struct cached_topic *entry = task->context;

	if (entry->topic.gone ||
	    !plan_growth(&task->plan, &entry->settings, quota_of(entry->creator))) {
		end_attempt(task);
		return;
	}
	task_name(task, bytes_of(entry->topic.name));
	entry->partition_size = entry->settings.budget / entry->settings.partitions;
	task_change(task, entry->was_full ? task_alter : grow_if_half_full, end_attempt);
}

static void start_attempt(struct cached_topic *entry)
{
	struct task *task;

	if (entry->growing)
		return;
	entry->growing = true;
	entry->appended = 0;
	task = task_new(NULL, 1, attempt);
	task->exclusive = true;
	task->context = topic_get(&entry->topic);
	task_start(task);
}

void topic_appended(struct topic *topic, size_t bytes)
{
	struct cached_topic *entry = cached(topic);

	entry->appended += bytes;
	if (entry->may_grow && entry->appended * 8 * topic->partitions > entry->settings.budget)
		start_attempt(entry);
}

bool topic_full(struct topic *topic)
{
	struct cached_topic *entry = cached(topic);
	struct plan plan;

	if (!entry->may_grow)
		return false;
	if (!entry->growing && !plan_growth(&plan, &entry->settings, quota_of(entry->creator))) {
		note_limited("topic '%s' cannot grow: its quota has little left; see 'weir quota'",
			     topic->name);
		return false;
	}
	entry->was_full = true;
	start_attempt(entry);
	return !entry->growth_failed;
}
