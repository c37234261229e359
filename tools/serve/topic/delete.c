// SPDX-License-Identifier: MIT
/* DeleteTopics and DeleteRecords. */
#include "task.h"

/* DeleteRecords' offset for all that a partition has. */
#define HIGH_WATERMARK (-1)

static struct topic_to_delete topic_at(const struct delete_topics_request *in, size_t index)
{
	if (in->topics.count)
		return in->topics.items[index];
	return (struct topic_to_delete){ .name = in->topic_names.items[index] };
}

/* An id's key starts with a NUL, so it is no topic's name. */
static struct bytes key_of(struct arena *arena, const struct topic_to_delete *in)
{
	char *key;

	if (in->name.data)
		return in->name;
	key = arena_alloc(arena, 1 + sizeof(in->topic_id));
	memcpy(key + 1, &in->topic_id, sizeof(in->topic_id));
	return (struct bytes){ key, 1 + sizeof(in->topic_id) };
}

static bool is_well_formed(const struct topic_to_delete *in)
{
	return !in->name.data != uuid_is_null(in->topic_id);
}

static int check_deletion(struct task *task, struct bytes key, struct deleted_topic *out)
{
	struct topic *topic;

	if (task_uses(task, key) > 1)
		return refuse(&task->why, KAFKA_INVALID_REQUEST, "The topic is named twice");
	if (!out->name.data) {
		topic = topic_by_uuid(out->topic_id);
		if (!topic)
			return topic_check_reach(KAFKA_UNKNOWN_TOPIC_OR_PARTITION, &task->why) ?:
				       refuse(&task->why, KAFKA_UNKNOWN_TOPIC_ID,
					      "No topic has that id");
		out->name = arena_copy(&task->request->arena, bytes_of(topic->name));
		if (task_uses(task, out->name) == 1) {
			task_was_answered(task, out->name);
			return refuse(&task->why, KAFKA_INVALID_REQUEST,
				      "The topic is given both by name and by id");
		}
	}
	if (topic_find_own(out->name, &topic, &task->why))
		return task->why.code;
	out->topic_id = uuid_of(topic->id);
	task_name(task, out->name);
	return 0;
}

static int delete_named(struct task *task, struct weir_admin *admin)
{
	return weir_admin_delete(admin, task->name);
}

static void answer_deletion(struct task *task)
{
	struct delete_topics_response *response = task->request->response;
	struct deleted_topic *out = &response->responses.items[response->responses.count - 1];

	out->error_code = task->why.code;
	out->error_message = task_reason(task);
}

/* It takes two passes, with the ids first, so that a topic that is given both ways stays. */
static void delete_topic(struct task *task)
{
	struct delete_topics_response *response = task->request->response;
	size_t count = task->count / 2;
	struct topic_to_delete in = topic_at(task->request->body, task->index % count);
	struct deleted_topic *out;
	struct bytes key;

	if (!in.name.data != (task->index < count))
		return;
	key = key_of(&task->request->arena, &in);
	if (is_well_formed(&in) && task_was_answered(task, key))
		return;
	out = &response->responses.items[response->responses.count++];
	out->name = in.name;
	out->topic_id = in.topic_id;
	if (!is_well_formed(&in))
		refuse(&task->why, KAFKA_INVALID_REQUEST, "Give either a topic's name or its id");
	if (task->why.code || check_deletion(task, key, out))
		answer_deletion(task);
	else
		task_change(task, delete_named, answer_deletion);
}

void handle_delete_topics(struct request *request, const struct delete_topics_request *in,
			  struct delete_topics_response *out)
{
	size_t count = in->topics.count ?: in->topic_names.count;
	struct task *task = task_new(request, 2 * count, delete_topic);

	for (size_t i = 0; i < count; i++) {
		struct topic_to_delete topic = topic_at(in, i);

		if (is_well_formed(&topic))
			task_note(task, key_of(&request->arena, &topic));
		task->by_uuid |= !topic.name.data;
	}
	RESERVE_ITEMS(&request->arena, out->responses, count);
	task->exclusive = true;
	task_start(task);
}

struct trim {
	struct topic_to_trim *topics;
	/* The rest is for the topic at hand. */
	struct trimmed_topic *out;
	/* By partition: its answer, if it is to be trimmed. Until then that holds the offset. */
	struct trimmed_partition *wanted[WEIR_PARTITIONS_MAX];
};

/* Kafka clients call this every few seconds, mostly with nothing new, and a trim costs a sync. */
static int skip_if_trimmed(const struct weir_partition_status *status, void *context)
{
	struct trim *trim = context;
	struct trimmed_partition *out = trim->wanted[status->index];

	if (out && out->low_watermark >= 0 && (uint64_t)out->low_watermark <= status->start) {
		out->low_watermark = (int64_t)status->start;
		trim->wanted[status->index] = NULL;
	}
	return 0;
}

static int take_start(const struct weir_partition_status *status, void *context)
{
	struct trim *trim = context;

	if (trim->wanted[status->index])
		trim->wanted[status->index]->low_watermark = (int64_t)status->start;
	return 0;
}

static int trim_partitions(struct task *task, struct weir_admin *admin)
{
	struct trim *trim = task->context;
	int error = weir_admin_partitions(admin, task->name, skip_if_trimmed, trim);

	for (uint32_t i = 0; i < WEIR_PARTITIONS_MAX && !error; i++) {
		struct trimmed_partition *out = trim->wanted[i];
		int result;

		if (!out)
			continue;
		if (out->low_watermark == HIGH_WATERMARK)
			result = weir_admin_trim(admin, task->name, i, WEIR_SEEK_LATEST, 0);
		else
			result = weir_admin_trim(admin, task->name, i, WEIR_SEEK_OFFSET,
						 out->low_watermark);
		if (result == -ERANGE)
			out->error_code = KAFKA_OFFSET_OUT_OF_RANGE;
		else
			out->error_code = admin_error_code(result);
	}
	return error ?: weir_admin_partitions(admin, task->name, take_start, trim);
}

static void answer_trims(struct task *task)
{
	const struct trim *trim = task->context;

	for (size_t i = 0; i < trim->out->partitions.count; i++) {
		struct trimmed_partition *out = &trim->out->partitions.items[i];

		out->error_code = out->error_code ?: task->why.code;
		if (out->error_code)
			out->low_watermark = -1;
	}
}

/* Kafka deletes records only where the cleanup policy does. */
static bool deletes_records(const struct topic *topic)
{
	struct configs configs;

	configs_in_force(&configs, &cached(topic)->settings);
	return configs_include(&configs, CONFIG_CLEANUP_POLICY, "delete");
}

/* A partition that is named again takes the later offset, and has one answer. */
static void plan_trims(struct trim *trim, const struct topic_to_trim *in, uint32_t partitions)
{
	for (size_t i = 0; i < in->partitions.count; i++) {
		uint32_t index = in->partitions.items[i].partition_index;
		struct trimmed_partition *out = index < partitions ? trim->wanted[index] : NULL;

		out = out ?: &trim->out->partitions.items[trim->out->partitions.count++];
		out->partition_index = (int32_t)index;
		out->low_watermark = in->partitions.items[i].offset;
		if (index < partitions)
			trim->wanted[index] = out;
		else if (partitions)
			out->error_code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	}
}

static void trim_topic(struct task *task)
{
	struct delete_records_response *response = task->request->response;
	struct trim *trim = task->context;
	const struct topic_to_trim *in = &trim->topics[task->index];
	struct topic *topic;

	memset(trim->wanted, 0, sizeof(trim->wanted));
	trim->out = &response->topics.items[task->index];
	trim->out->name = in->name;
	RESERVE_ITEMS(&task->request->arena, trim->out->partitions, in->partitions.count);
	plan_trims(trim, in, topic_find_own(in->name, &topic, &task->why) ? 0 : topic->partitions);
	if (!task->why.code && !deletes_records(topic))
		task->why.code = KAFKA_POLICY_VIOLATION;
	task_name(task, in->name);
	if (task->why.code)
		answer_trims(task);
	else
		task_change(task, trim_partitions, answer_trims);
}

/* Gather each topic's partitions, wherever the request names them. Returns how many topics. */
static size_t merge_topics(struct arena *arena, const struct delete_records_request *in,
			   struct topic_to_trim *merged)
{
	const struct topic_to_trim *end = in->topics.items + in->topics.count;
	struct map by_name = {};
	size_t count = 0;

	for (const struct topic_to_trim *from = in->topics.items; from < end; from++) {
		struct topic_to_trim *to = map_get(&by_name, from->name);

		if (!from->partitions.count)
			continue;
		to = to ?: &merged[count++];
		to->name = from->name;
		to->partitions.count += from->partitions.count;
		map_put(&by_name, from->name, to);
	}
	for (size_t i = 0; i < count; i++)
		RESERVE_ITEMS(arena, merged[i].partitions, merged[i].partitions.count);
	for (const struct topic_to_trim *from = in->topics.items; from < end; from++) {
		struct topic_to_trim *to = map_get(&by_name, from->name);

		for (size_t i = 0; i < from->partitions.count; i++)
			to->partitions.items[to->partitions.count++] = from->partitions.items[i];
	}
	map_clear(&by_name, NULL);
	return count;
}

void handle_delete_records(struct request *request, const struct delete_records_request *in,
			   struct delete_records_response *out)
{
	struct trim *trim = arena_alloc(&request->arena, sizeof(*trim));
	struct task *task;

	trim->topics = arena_alloc(&request->arena, in->topics.count * sizeof(*trim->topics));
	task = task_new(request, merge_topics(&request->arena, in, trim->topics), trim_topic);
	ALLOC_ITEMS(&request->arena, out->topics, task->count);
	task->context = trim;
	task->exclusive = true;
	task_start(task);
}
