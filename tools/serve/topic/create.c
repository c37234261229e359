// SPDX-License-Identifier: MIT
/* CreateTopics and CreatePartitions. */
#include <dirent.h>

#include "../base/config.h"
#include "../base/log.h"
#include "../state/state.h"
#include "create.h"

/* Kafka's limit on the partitions that one request creates. */
#define REQUEST_PARTITIONS_MAX 10000

static bool is_reserved(struct bytes name)
{
	return state_is_topic_name(name) || bytes_are(name, "__cluster_metadata") ||
	       bytes_are(name, "__consumer_offsets") || bytes_are(name, "__transaction_state") ||
	       bytes_are(name, "__share_group_state");
}

/* Kafka takes '.' and '_' for the same, since its metrics do. */
static bool collides(const char *other, struct bytes name)
{
	for (size_t i = 0; i < name.length; i++)
		if (!other[i] || (other[i] != name.data[i] &&
				  !(strchr("._", other[i]) && strchr("._", name.data[i]))))
			return false;
	return !other[name.length];
}

static int check_collisions(struct bytes name, struct refusal *why)
{
	bool may_collide = memchr(name.data, '.', name.length) ||
			   memchr(name.data, '_', name.length);
	DIR *nodes = may_collide ? opendir(NODE_DIRECTORY) : NULL;
	const struct dirent *node;
	int error = 0;

	if (!nodes)
		return 0;
	while (!error && (node = readdir(nodes)))
		if (collides(node->d_name, name) && !bytes_are(name, node->d_name))
			error = refuse(why, KAFKA_INVALID_TOPIC_EXCEPTION,
				       "Topic '%.*s' collides with existing topic: %s",
				       BYTES_ARGS(name), node->d_name);
	closedir(nodes);
	return error;
}

int check_new_name(struct task *task, struct bytes name)
{
	struct topic *topic;
	int found;

	if (topic_check_name(name, &task->why))
		return task->why.code;
	if (is_reserved(name))
		return refuse(&task->why, KAFKA_INVALID_REQUEST,
			      "The name %.*s is kept for an internal topic", BYTES_ARGS(name));
	found = topic_find(name, TOPIC_DESCRIBE, &topic);
	if (!found || found == KAFKA_TOPIC_AUTHORIZATION_FAILED)
		return refuse(&task->why, KAFKA_TOPIC_ALREADY_EXISTS,
			      "Topic '%.*s' already exists.", BYTES_ARGS(name));
	return check_collisions(name, &task->why);
}

/* The kernel decides, but a request that only validates never reaches it. */
static int check_quota(struct task *task, const struct weir_quota_status *quota)
{
	const struct weir_settings *settings = &task->plan.settings;

	if (!geteuid())
		return 0;
	if (!quota)
		return refuse(&task->why, KAFKA_TOPIC_AUTHORIZATION_FAILED,
			      "Creating a topic needs a quota; %s 'weir quota %u --size SIZE'",
			      "root grants one with", geteuid());
	if (strncmp(task->name, quota->prefix, strlen(quota->prefix)) != 0)
		return refuse(&task->why, KAFKA_TOPIC_AUTHORIZATION_FAILED,
			      "The quota is only for names that start with '%s'; see 'weir quota'",
			      quota->prefix);
	if (quota->used_topics >= quota->topics ||
	    quota->used_partitions + settings->partitions > quota->partitions ||
	    quota->used_budget + settings->budget > quota->budget)
		return refuse(&task->why, KAFKA_POLICY_VIOLATION,
			      "The quota has no room for a topic of %u partition%s and %" PRIu64
			      " bytes; see 'weir quota'",
			      settings->partitions, settings->partitions == 1 ? "" : "s",
			      settings->budget);
	return 0;
}

static int check_partition_count(uint32_t partitions, struct refusal *why)
{
	if (partitions <= WEIR_PARTITIONS_MAX)
		return 0;
	return refuse(why, KAFKA_INVALID_PARTITIONS, "A topic has at most %u partitions",
		      WEIR_PARTITIONS_MAX);
}

int prepare_creation(struct task *task, struct bytes name, uint32_t partitions,
		     struct configs *configs)
{
	const struct weir_quota_status *quota = quota_of(geteuid());

	task_name(task, name);
	if (check_partition_count(partitions, &task->why) ||
	    plan_creation(&task->plan, configs, partitions, quota, &task->why))
		return task->why.code;
	return check_quota(task, quota);
}

int create_planned(struct task *task, struct weir_admin *admin)
{
	return weir_admin_create(admin, task->name, &task->plan.settings);
}

void log_failed_creation(const struct task *task, struct bytes name)
{
	int code = task->why.code;

	if (code == KAFKA_TOPIC_AUTHORIZATION_FAILED || code == KAFKA_POLICY_VIOLATION ||
	    code == KAFKA_STORAGE_ERROR)
		note_limited("uid %u cannot create topic '%.*s': %s", geteuid(), BYTES_ARGS(name),
			     task->why.text);
}

static int check_replicas(const int32_t *brokers, size_t count, struct refusal *why)
{
	if (count == 1 && brokers[0] == BROKER_ID)
		return 0;
	return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
		      "A partition's only replica must be on broker %d, since there is no other",
		      BROKER_ID);
}

static int check_assignments(const struct new_topic *in, struct refusal *why)
{
	bool assigned[WEIR_PARTITIONS_MAX] = {};

	if (in->replication_factor != -1 || in->num_partitions != -1)
		return refuse(
			why, KAFKA_INVALID_REQUEST,
			"With assignments, the partitions and the replication factor must be -1");
	if (check_partition_count(in->assignments.count, why))
		return why->code;
	for (size_t i = 0; i < in->assignments.count; i++) {
		const struct replica_assignment *assignment = &in->assignments.items[i];
		uint32_t index = assignment->partition_index;

		if (index >= in->assignments.count || assigned[index])
			return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
				      "The assignments must name each partition once, from 0 on");
		assigned[index] = true;
		if (check_replicas(assignment->broker_ids.items, assignment->broker_ids.count, why))
			return why->code;
	}
	return 0;
}

static int check_layout(const struct new_topic *in, struct refusal *why)
{
	if (in->assignments.count)
		return check_assignments(in, why);
	if (in->replication_factor < -1 || !in->replication_factor)
		return refuse(why, KAFKA_INVALID_REPLICATION_FACTOR,
			      "The replication factor must be 1, or -1 for the default");
	if (in->num_partitions < -1 || !in->num_partitions)
		return refuse(why, KAFKA_INVALID_PARTITIONS,
			      "The number of partitions must be positive, or -1 for the default");
	if (in->replication_factor > 1)
		return refuse(
			why, KAFKA_INVALID_REPLICATION_FACTOR,
			"A replication factor of %d needs more brokers than the 1 that there is",
			in->replication_factor);
	return 0;
}

static uint32_t partitions_of(const struct new_topic *in)
{
	if (in->assignments.count)
		return in->assignments.count;
	if (in->num_partitions == -1)
		return config.partitions;
	return in->num_partitions > 0 ? in->num_partitions : 0;
}

static int read_configs(const struct new_topic *in, struct configs *configs, struct refusal *why)
{
	/* Each config has a cost, and only repeats can make a valid list this long. */
	if (in->configs.count > 4 * CONFIG_COUNT)
		return refuse(why, KAFKA_INVALID_CONFIG, "There are only %d topic configs",
			      CONFIG_COUNT);
	for (size_t i = 0; i < in->configs.count; i++)
		if (configs_set(configs, in->configs.items[i].name, in->configs.items[i].value,
				why))
			return why->code;
	return configs_check(configs, why);
}

static void list_configs(struct arena *arena, const struct configs *configs,
			 struct created_topic *out)
{
	ALLOC_ITEMS(arena, out->configs, CONFIG_COUNT);
	for (int id = 0; id < CONFIG_COUNT; id++) {
		struct bytes value = bytes_of(configs_text(configs, id));
		bool overridden = configs_overrides(configs, id);

		out->configs.items[id] = (struct created_config){
			.name = bytes_of(config_definitions[id].name),
			.value = overridden ? arena_copy(arena, value) : value,
			.config_source = overridden ? SOURCE_TOPIC : SOURCE_DEFAULT,
		};
	}
}

static void answer_creation(struct task *task)
{
	struct create_topics_response *response = task->request->response;
	struct created_topic *out = &response->topics.items[response->topics.count - 1];
	struct topic *topic;

	out->error_code = task->why.code;
	out->error_message = task_reason(task);
	out->num_partitions = out->error_code ? -1 : (int32_t)task->plan.settings.partitions;
	out->replication_factor = out->error_code ? -1 : 1;
	if (out->error_code) {
		ALLOC_ITEMS(&task->request->arena, out->configs, 0);
		log_failed_creation(task, out->name);
	} else if (!topic_find(out->name, TOPIC_DESCRIBE, &topic)) {
		out->topic_id = uuid_of(topic->id);
	}
}

static int check_creation(struct task *task, const struct new_topic *in, struct configs *configs)
{
	const uint64_t *all_partitions = task->context;

	if (task_uses(task, in->name) > 1)
		return refuse(&task->why, KAFKA_INVALID_REQUEST, "Duplicate topic name.");
	if (*all_partitions > REQUEST_PARTITIONS_MAX)
		return refuse(&task->why, KAFKA_POLICY_VIOLATION,
			      "One request may create at most %d partitions",
			      REQUEST_PARTITIONS_MAX);
	if (check_new_name(task, in->name) || read_configs(in, configs, &task->why) ||
	    check_layout(in, &task->why))
		return task->why.code;
	return prepare_creation(task, in->name, partitions_of(in), configs);
}

static void create_topic(struct task *task)
{
	const struct create_topics_request *request = task->request->body;
	struct create_topics_response *response = task->request->response;
	const struct new_topic *in = &request->topics.items[task->index];
	struct configs configs = {};
	struct created_topic *out;

	if (task_was_answered(task, in->name))
		return;
	out = &response->topics.items[response->topics.count++];
	out->name = in->name;
	if (!check_creation(task, in, &configs))
		list_configs(&task->request->arena, &configs, out);
	if (task->why.code || request->validate_only)
		answer_creation(task);
	else
		task_change(task, create_planned, answer_creation);
}

void handle_create_topics(struct request *request, const struct create_topics_request *in,
			  struct create_topics_response *out)
{
	struct task *task = task_new(request, in->topics.count, create_topic);
	uint64_t *all_partitions = arena_alloc(&request->arena, sizeof(*all_partitions));

	for (size_t i = 0; i < in->topics.count; i++) {
		task_note(task, in->topics.items[i].name);
		*all_partitions += partitions_of(&in->topics.items[i]);
	}
	RESERVE_ITEMS(&request->arena, out->topics, in->topics.count);
	task->context = all_partitions;
	task->exclusive = true;
	task_start(task);
}

static int check_new_partitions(struct task *task, const struct topic_to_grow *in)
{
	struct refusal *why = &task->why;
	struct topic *topic;

	if (task_uses(task, in->name) > 1)
		return refuse(why, KAFKA_INVALID_REQUEST, "Duplicate topic name.");
	if (topic_find_own(in->name, &topic, why))
		return why->code;
	if (in->count <= (int32_t)topic->partitions)
		return refuse(why, KAFKA_INVALID_PARTITIONS,
			      "The topic has %u partitions already, and they can only grow",
			      topic->partitions);
	if (in->assignments.items && in->assignments.count != in->count - topic->partitions)
		return refuse(why, KAFKA_INVALID_REPLICA_ASSIGNMENT,
			      "There must be one assignment for each of the %u new partitions",
			      in->count - topic->partitions);
	for (size_t i = 0; in->assignments.items && i < in->assignments.count; i++) {
		const struct new_partition *partition = &in->assignments.items[i];

		if (check_replicas(partition->broker_ids.items, partition->broker_ids.count, why))
			return why->code;
	}
	task_name(task, in->name);
	if (check_partition_count(in->count, why) ||
	    plan_partitions(&task->plan, &cached(topic)->settings, in->count, why))
		return why->code;
	return task_check_growth(task, topic);
}

static void answer_partitions(struct task *task)
{
	struct create_partitions_response *response = task->request->response;
	struct grown_topic *out = &response->results.items[response->results.count - 1];

	out->error_code = task->why.code;
	out->error_message = task_reason(task);
}

static void add_partitions(struct task *task)
{
	const struct create_partitions_request *request = task->request->body;
	struct create_partitions_response *response = task->request->response;
	const struct topic_to_grow *in = &request->topics.items[task->index];

	if (task_was_answered(task, in->name))
		return;
	response->results.items[response->results.count++].name = in->name;
	if (check_new_partitions(task, in) || request->validate_only)
		answer_partitions(task);
	else
		task_change(task, task_alter, answer_partitions);
}

void handle_create_partitions(struct request *request, const struct create_partitions_request *in,
			      struct create_partitions_response *out)
{
	struct task *task = task_new(request, in->topics.count, add_partitions);

	for (size_t i = 0; i < in->topics.count; i++)
		task_note(task, in->topics.items[i].name);
	RESERVE_ITEMS(&request->arena, out->results, in->topics.count);
	task->exclusive = true;
	task_start(task);
}
