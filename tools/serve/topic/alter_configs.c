// SPDX-License-Identifier: MIT
/* AlterConfigs, which replaces a topic's configs, and IncrementalAlterConfigs, which edits them. */
#include "task.h"

enum operation {
	OPERATION_SET,
	OPERATION_DELETE,
	OPERATION_APPEND,
	OPERATION_SUBTRACT
};

/* No valid request comes near it, and it bounds the search for repeated names. */
#define CHANGES_MAX 512

/* Both requests, in the incremental one's terms. */
struct alteration {
	const struct resource_to_change *resources;
	struct altered_resource *answers;
	bool replaces;
	bool validate_only;
};

static struct bytes key_of(struct arena *arena, const struct resource_to_change *in)
{
	return arena_format(arena, "%d %.*s", in->resource_type, BYTES_ARGS(in->resource_name));
}

static int check_form(struct task *task, const struct resource_to_change *in)
{
	const struct config_change *changes = in->configs.items;
	struct refusal *why = &task->why;

	if (task_uses(task, key_of(&task->request->arena, in)) > 1)
		return refuse(why, KAFKA_INVALID_REQUEST, "The resource is named twice");
	if (in->configs.count > CHANGES_MAX)
		return refuse(why, KAFKA_INVALID_REQUEST, "There are too many configs");
	for (size_t i = 0; i < in->configs.count; i++) {
		for (size_t j = 0; j < i; j++)
			if (bytes_equal(changes[i].name, changes[j].name))
				return refuse(why, KAFKA_INVALID_REQUEST, "%.*s is named twice",
					      BYTES_ARGS(changes[i].name));
		if (!changes[i].value.data && changes[i].config_operation != OPERATION_DELETE)
			return refuse(why, KAFKA_INVALID_REQUEST, "%.*s needs a value",
				      BYTES_ARGS(changes[i].name));
	}
	return resource_check_name(in->resource_type, in->resource_name, why);
}

static int edit(struct configs *configs, const struct config_change *change, struct refusal *why)
{
	int id = config_find(change->name);

	switch (change->config_operation) {
	case OPERATION_SET:
		return configs_set(configs, change->name, change->value, why);
	case OPERATION_DELETE:
		if (id >= 0)
			configs_unset(configs, id);
		return 0;
	case OPERATION_APPEND:
	case OPERATION_SUBTRACT:
		return configs_edit_list(configs, change->name, change->value,
					 change->config_operation == OPERATION_APPEND, why);
	default:
		return refuse(why, KAFKA_UNKNOWN_SERVER_ERROR, "There is no operation %d",
			      change->config_operation);
	}
}

/*
 * AlterConfigs resets what it does not name. But Kafka's defaults were never those of a topic that
 * was made natively, and its retention of seven days would remove records that were meant to stay.
 */
static void reset(struct configs *configs)
{
	for (int id = configs->made_by_client ? 0 : CONFIG_LAST_IN_KERNEL + 1; id < CONFIG_COUNT;
	     id++)
		configs_unset(configs, id);
}

static int plan_topic(struct task *task, const struct resource_to_change *in)
{
	const struct alteration *alteration = task->context;
	struct configs configs = {};
	struct refusal not_found;
	struct topic *topic;
	int error;

	if (topic_check_name(in->resource_name, &task->why))
		return task->why.code;
	error = topic_find_own(in->resource_name, &topic, &not_found);
	if (!error)
		configs_in_force(&configs, &cached(topic)->settings);
	if (alteration->replaces)
		reset(&configs);
	/* Kafka finds fault with the values before it looks for the topic. */
	if (!error || error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		for (size_t i = 0; i < in->configs.count; i++)
			if (edit(&configs, &in->configs.items[i], &task->why))
				return task->why.code;
	if (error)
		return refuse(&task->why, error, "%s", not_found.text);
	task_name(task, in->resource_name);
	return plan_configs(&task->plan, &cached(topic)->settings, &configs, quota_of(cached(topic)->creator), &task->why) ?:
		       task_check_growth(task, topic);
}

static void answer(struct task *task)
{
	const struct alteration *alteration = task->context;
	const struct resource_to_change *in = &alteration->resources[task->index];

	alteration->answers[task->index] = (struct altered_resource){
		.error_code = task->why.code,
		.error_message = task_reason(task),
		.resource_type = in->resource_type,
		.resource_name = in->resource_name,
	};
}

static void alter_resource(struct task *task)
{
	const struct alteration *alteration = task->context;
	const struct resource_to_change *in = &alteration->resources[task->index];
	int error = check_form(task, in);

	if (!error && in->resource_type == RESOURCE_TOPIC) {
		if (!plan_topic(task, in) && !alteration->validate_only) {
			task_change(task, task_alter, answer);
			return;
		}
	} else if (!error && in->configs.count) {
		refuse(&task->why,
		       in->resource_type == RESOURCE_GROUP ? KAFKA_INVALID_CONFIG :
							     KAFKA_INVALID_REQUEST,
		       "%.*s cannot be changed: in weir, only topics have dynamic configs",
		       BYTES_ARGS(in->configs.items[0].name));
	}
	answer(task);
}

static void start(struct request *request, struct alteration alteration, size_t count)
{
	struct task *task = task_new(request, count, alter_resource);

	for (size_t i = 0; i < count; i++)
		task_note(task, key_of(&request->arena, &alteration.resources[i]));
	task->context = memcpy(arena_alloc(&request->arena, sizeof(alteration)), &alteration,
			       sizeof(alteration));
	task->exclusive = true;
	task_start(task);
}

void handle_incremental_alter_configs(struct request *request,
				      const struct incremental_alter_configs_request *in,
				      struct incremental_alter_configs_response *out)
{
	struct alteration alteration = {
		.resources = in->resources.items,
		.answers = ALLOC_ITEMS(&request->arena, out->responses, in->resources.count),
		.validate_only = in->validate_only,
	};

	start(request, alteration, in->resources.count);
}

void handle_alter_configs(struct request *request, const struct alter_configs_request *in,
			  struct alter_configs_response *out)
{
	size_t count = in->resources.count;
	struct resource_to_change *resources = arena_alloc(&request->arena,
							   count * sizeof(*resources));
	struct alteration alteration = {
		.resources = resources,
		.answers = ALLOC_ITEMS(&request->arena, out->responses, count),
		.replaces = true,
		.validate_only = in->validate_only,
	};

	for (size_t i = 0; i < count; i++) {
		const struct resource_to_replace *from = &in->resources.items[i];

		resources[i].resource_type = from->resource_type;
		resources[i].resource_name = from->resource_name;
		ALLOC_ITEMS(&request->arena, resources[i].configs, from->configs.count);
		for (size_t j = 0; j < from->configs.count; j++)
			resources[i].configs.items[j] = (struct config_change){
				.name = from->configs.items[j].name,
				.config_operation = OPERATION_SET,
				.value = from->configs.items[j].value,
			};
	}
	start(request, alteration, count);
}
