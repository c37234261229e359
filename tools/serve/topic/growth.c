// SPDX-License-Identifier: MIT
/*
 * Growing a topic once a partition is half full, for either of two reasons.
 *
 * Kafka's users expect no limit, but a quota is charged a topic's whole size, full or not. So such
 * a topic starts with a small share of the quota.
 *
 * retention.bytes counts batches as they were sent. Records that are tiny, or came compressed, take
 * several times as much here. So such a topic grows by the ratio of its latest batches.
 */
#include <sys/param.h>

#include "../base/log.h"
#include "task.h"

static uint64_t partition_size(const struct cached_topic *entry)
{
	return entry->settings.budget / entry->settings.partitions;
}

/* A partition cannot get from half full to full unseen, even if all these bytes went to it. */
static bool is_time_to_look(const struct cached_topic *entry, uint64_t stored)
{
	return stored > partition_size(entry) / 8;
}

static bool plan_next_size(struct plan *plan, const struct cached_topic *entry)
{
	double ratio = (double)entry->stored / (double)MAX(entry->sent, 1);

	if (entry->byte_limit < 0)
		return plan_growth(plan, &entry->settings, quota_of(entry->creator));
	return plan_retention(plan, &entry->settings,
			      (uint64_t)MIN(ratio * (double)entry->byte_limit, PARTITION_SIZE_MAX),
			      entry->stored);
}

static int reaches_threshold(const struct weir_partition_status *status, void *context)
{
	return status->bytes >= *(uint64_t *)context;
}

static int grow_if_needed(struct task *task, struct weir_admin *admin)
{
	struct cached_topic *entry = task->context;
	int result = weir_admin_partitions(admin, task->name, reaches_threshold, &entry->threshold);

	return result > 0 ? task_alter(task, admin) : result;
}

static void end_attempt(struct task *task)
{
	struct cached_topic *entry = task->context;

	if (task->why.code && !entry->topic.gone)
		note_limited("topic '%s' cannot grow: %s", entry->topic.name, task->why.text);
	entry->growth_failed = task->why.code;
	entry->growing = false;
	entry->has_tried = true;
	topic_put(&entry->topic);
}

static void attempt(struct task *task)
{
	struct cached_topic *entry = task->context;

	if (entry->topic.gone || !plan_next_size(&task->plan, entry)) {
		end_attempt(task);
		return;
	}
	task_name(task, bytes_of(entry->topic.name));
	task_change(task, grow_if_needed, end_attempt);
}

/* @coming bytes count as if each partition had them already. */
static void start_attempt(struct cached_topic *entry, uint64_t coming)
{
	uint64_t half = partition_size(entry) / 2;
	struct task *task;

	if (entry->growing)
		return;
	entry->growing = true;
	entry->threshold = half - MIN(coming, half);
	task = task_new(NULL, 1, attempt);
	task->exclusive = true;
	task->context = topic_get(&entry->topic);
	task_start(task);
}

void topic_appended(struct topic *topic, size_t bytes)
{
	struct cached_topic *entry = cached(topic);

	if (!entry->may_grow || entry->byte_limit >= 0)
		return;
	entry->stored += bytes;
	if (is_time_to_look(entry, entry->stored) && !entry->growing) {
		entry->stored = 0;
		start_attempt(entry, 0);
	}
}

bool topic_full(struct topic *topic)
{
	struct cached_topic *entry = cached(topic);
	struct plan plan;

	if (!entry->may_grow || entry->byte_limit >= 0)
		return false;
	/* A growth that is under way may have taken the quota's room already. */
	if (!entry->growing && !plan_next_size(&plan, entry)) {
		note_limited("topic '%s' cannot grow: its quota has little left; see 'weir quota'",
			     topic->name);
		return false;
	}
	start_attempt(entry, UINT64_MAX);
	return !entry->growth_failed;
}

/* The kernel's limit is half, with what it adds to the records. */
bool topic_could_take(const struct topic *topic, size_t bytes)
{
	return bytes <= partition_size(cached(topic)) / 4;
}

int topic_admit(struct topic *topic, size_t sent, size_t stored)
{
	struct cached_topic *entry = cached(topic);
	bool has_tried = entry->has_tried;
	struct plan plan;

	if (!entry->may_grow || entry->byte_limit < 0 || topic->gone)
		return 0;
	if (entry->growing)
		return -EAGAIN;
	entry->has_tried = false;
	/* The batch that waited was counted when it first came. */
	if (has_tried && entry->growth_failed)
		return -ENOBUFS;
	if (!has_tried) {
		entry->sent += sent;
		entry->stored += stored;
		if (!is_time_to_look(entry, entry->stored))
			return 0;
		if (plan_next_size(&plan, entry)) {
			start_attempt(entry, entry->stored);
			return -EAGAIN;
		}
	}
	entry->sent = 0;
	entry->stored = 0;
	return 0;
}
