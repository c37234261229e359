// SPDX-License-Identifier: MIT
/* Metadata, which also creates topics on demand, and DescribeCluster. */
#include <openssl/evp.h>

#include "../base/config.h"
#include "create.h"

/* Kafka's ACL operations, as bits. */
enum {
	MAY_READ = 1 << 3,
	MAY_WRITE = 1 << 4,
	MAY_CREATE = 1 << 5,
	MAY_DELETE = 1 << 6,
	MAY_ALTER = 1 << 7,
	MAY_DESCRIBE = 1 << 8,
	MAY_ACT_ON_CLUSTER = 1 << 9,
	MAY_DESCRIBE_CONFIGS = 1 << 10,
	MAY_ALTER_CONFIGS = 1 << 11,
	MAY_WRITE_IDEMPOTENTLY = 1 << 12,
};

#define CREATORS_OPERATIONS (MAY_CREATE | MAY_DELETE | MAY_ALTER | MAY_ALTER_CONFIGS)
#define OPERATIONS_OMITTED INT32_MIN

enum {
	ENDPOINT_BROKER = 1,
	ENDPOINT_CONTROLLER = 2
};

struct lookup {
	struct topic_names all; /* if the request is for every topic */
	bool may_create;
};

/* The store's id. While the store is stopped it is the last that was known, or else empty. */
static struct bytes cluster_id(struct arena *arena)
{
	static char text[25];
	struct weir_admin *admin = topic_admin();
	const struct weir_store_status *store;

	if (admin && !weir_admin_store(admin, &store) && store->id) {
		struct uuid uuid = uuid_of(store->id);

		EVP_EncodeBlock((unsigned char *)text, uuid.bytes, sizeof(uuid.bytes));
		/* Kafka uses the alphabet for URLs, and no padding. */
		text[strcspn(text, "=")] = '\0';
		for (char *at = text; (at = strpbrk(at, "+/"));)
			*at = *at == '+' ? '-' : '_';
	}
	return arena_copy(arena, bytes_of(text));
}

static int32_t cluster_operations(bool wanted)
{
	int32_t operations = MAY_DESCRIBE | MAY_DESCRIBE_CONFIGS | MAY_WRITE_IDEMPOTENTLY;

	if (!wanted)
		return OPERATIONS_OMITTED;
	if (!geteuid())
		return operations | MAY_CREATE | MAY_ALTER | MAY_ALTER_CONFIGS | MAY_ACT_ON_CLUSTER;
	return operations | (quota_of(geteuid()) ? MAY_CREATE : 0);
}

/* A NULL @topic is one that does not exist, over which its creator would have every right. */
static int32_t topic_operations(const struct task *task, const struct topic *topic)
{
	const struct metadata_request *in = task->request->body;
	int32_t operations = MAY_DESCRIBE | MAY_DESCRIBE_CONFIGS;

	if (!in->include_topic_authorized_operations)
		return OPERATIONS_OMITTED;
	if (!topic && (!geteuid() || quota_of(geteuid())))
		return operations | MAY_READ | MAY_WRITE | CREATORS_OPERATIONS;
	if (!topic)
		return operations;
	if (topic->access & TOPIC_READ)
		operations |= MAY_READ;
	if ((topic->access & TOPIC_WRITE) && !topic->internal)
		operations |= MAY_WRITE;
	return operations | (topic_is_own(topic) ? CREATORS_OPERATIONS : 0);
}

static struct metadata_topic *next_answer(struct task *task)
{
	struct metadata_response *response = task->request->response;

	return &response->topics.items[response->topics.count++];
}

/* @name is the one that the client knows it by. */
static void describe(struct task *task, const struct topic *topic, struct bytes name)
{
	static int32_t broker = BROKER_ID;
	struct arena *arena = &task->request->arena;
	struct metadata_topic *out = next_answer(task);

	out->name = arena_copy(arena, name);
	out->topic_id = uuid_of(topic->id);
	out->is_internal = topic->internal;
	out->topic_authorized_operations = topic_operations(task, topic);
	ALLOC_ITEMS(arena, out->partitions, topic->partitions);
	for (uint32_t i = 0; i < topic->partitions; i++)
		out->partitions.items[i] = (struct metadata_partition){
			.partition_index = (int32_t)i,
			.leader_id = BROKER_ID,
			.leader_epoch = topic_leader_epoch(topic, i),
			.replica_nodes = { &broker, 1 },
			.isr_nodes = { &broker, 1 },
		};
}

static void describe_missing(struct task *task, struct bytes name, int error)
{
	*next_answer(task) = (struct metadata_topic){
		.error_code = (int16_t)error,
		.name = name,
		.topic_authorized_operations = error == KAFKA_TOPIC_AUTHORIZATION_FAILED ?
						       OPERATIONS_OMITTED :
						       topic_operations(task, NULL),
	};
}

static void describe_listed(struct task *task)
{
	const struct lookup *lookup = task->context;
	struct topic *topic;

	if (!topic_find(lookup->all.items[task->index], TOPIC_DESCRIBE, &topic))
		describe(task, topic, lookup->all.items[task->index]);
}

static const struct topic_reference *current(const struct task *task)
{
	const struct metadata_request *in = task->request->body;

	return &in->topics.items[task->index];
}

static void describe_by_uuid(struct task *task)
{
	const struct uuid *uuid = &current(task)->topic_id;
	const struct topic *topic = topic_by_uuid(*uuid);

	if (uuid_is_null(*uuid) ||
	    task_was_answered(task, (struct bytes){ (const char *)uuid, sizeof(*uuid) }))
		return;
	if (topic)
		describe(task, topic, bytes_of(topic_shown_name(topic->name)));
	else
		*next_answer(task) = (struct metadata_topic){
			.error_code = KAFKA_UNKNOWN_TOPIC_ID,
			.topic_id = *uuid,
			.topic_authorized_operations = OPERATIONS_OMITTED,
		};
}

/* Metadata has no room for a reason, so it gives an error that clients do not retry for ever. */
static void describe_created(struct task *task)
{
	struct bytes name = current(task)->name;
	int refused = task->why.code;
	struct topic *topic;
	int error = topic_find(name, TOPIC_DESCRIBE, &topic);

	if (!error) {
		describe(task, topic, name);
		return;
	}
	log_failed_creation(task, name);
	if (refused == KAFKA_TOPIC_AUTHORIZATION_FAILED || refused == KAFKA_POLICY_VIOLATION)
		error = KAFKA_TOPIC_AUTHORIZATION_FAILED;
	describe_missing(task, name, error);
}

static void create_on_demand(struct task *task, struct bytes name)
{
	struct configs configs = {};

	if (check_new_name(task, name) || prepare_creation(task, name, config.partitions, &configs))
		describe_created(task);
	else
		task_change(task, create_planned, describe_created);
}

static void describe_named(struct task *task)
{
	const struct lookup *lookup = task->context;
	struct bytes name = current(task)->name;
	struct refusal ignored;
	struct topic *topic;
	int error;

	if (task_was_answered(task, name))
		return;
	error = topic_check_name(name, &ignored) ?: topic_find(name, TOPIC_DESCRIBE, &topic);
	if (topic_is_out_of_reach(error))
		error = KAFKA_LEADER_NOT_AVAILABLE;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION && lookup->may_create)
		create_on_demand(task, name);
	else if (error)
		describe_missing(task, name, error);
	else
		describe(task, topic, name);
}

/* Versions 10 and 11 have a field for ids, but Kafka takes them only from version 12 on. */
static int check_references(const struct request *request, const struct metadata_request *in,
			    bool *by_uuid)
{
	bool unnamed = false;

	for (size_t i = 0; i < in->topics.count; i++) {
		*by_uuid |= !uuid_is_null(in->topics.items[i].topic_id);
		unnamed |= !in->topics.items[i].name.data;
	}
	if (request->header.version < 12 && (*by_uuid || unnamed))
		return KAFKA_INVALID_REQUEST;
	return unnamed && !*by_uuid ? KAFKA_UNKNOWN_SERVER_ERROR : 0;
}

static void refuse_all(struct request *request, const struct metadata_request *in,
		       struct metadata_response *out, int error)
{
	out->controller_id = -1;
	out->cluster_authorized_operations = OPERATIONS_OMITTED;
	ALLOC_ITEMS(&request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		const struct topic_reference *topic = &in->topics.items[i];

		out->topics.items[i] = (struct metadata_topic){
			.error_code = (int16_t)error,
			.name = topic->name.data ? topic->name : bytes_of(""),
			.topic_id = topic->topic_id,
			.topic_authorized_operations = OPERATIONS_OMITTED,
		};
	}
	request_reply(request);
}

void handle_metadata(struct request *request, const struct metadata_request *in,
		     struct metadata_response *out)
{
	struct lookup *lookup = arena_alloc(&request->arena, sizeof(*lookup));
	bool by_uuid = false;
	int error = check_references(request, in, &by_uuid);
	struct task *task;

	if (error) {
		refuse_all(request, in, out, error);
		return;
	}
	*ALLOC_ITEMS(&request->arena, out->brokers, 1) = (struct metadata_broker){
		.node_id = BROKER_ID,
		.host = bytes_of(request->client->host),
		.port = request->client->port,
	};
	out->cluster_id = cluster_id(&request->arena);
	if (!out->cluster_id.length)
		out->cluster_id.data = NULL;
	out->controller_id = BROKER_ID;
	out->cluster_authorized_operations =
		cluster_operations(in->include_cluster_authorized_operations);

	/* Version 0 has no null, and asks for every topic with an empty list. */
	if (request->header.version ? !in->topics.items : !in->topics.count) {
		lookup->all = topics_list(&request->arena);
		task = task_new(request, lookup->all.count, describe_listed);
	} else {
		lookup->may_create = config.auto_create && in->allow_auto_topic_creation;
		task = task_new(request, in->topics.count,
				by_uuid ? describe_by_uuid : describe_named);
	}
	RESERVE_ITEMS(&request->arena, out->topics, task->count);
	task->by_uuid = by_uuid;
	task->context = lookup;
	task_start(task);
}

void handle_describe_cluster(struct request *request, const struct describe_cluster_request *in,
			     struct describe_cluster_response *out)
{
	out->endpoint_type = ENDPOINT_BROKER;
	if (in->endpoint_type != ENDPOINT_BROKER) {
		out->error_code = in->endpoint_type == ENDPOINT_CONTROLLER ?
					  KAFKA_MISMATCHED_ENDPOINT_TYPE :
					  KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
		out->error_message = bytes_of("This endpoint is a broker's");
		out->controller_id = -1;
		out->cluster_authorized_operations = OPERATIONS_OMITTED;
		request_reply(request);
		return;
	}
	*ALLOC_ITEMS(&request->arena, out->brokers, 1) = (struct cluster_broker){
		.broker_id = BROKER_ID,
		.host = bytes_of(request->client->host),
		.port = request->client->port,
	};
	out->cluster_id = cluster_id(&request->arena);
	out->controller_id = BROKER_ID;
	out->cluster_authorized_operations =
		cluster_operations(in->include_cluster_authorized_operations);
	request_reply(request);
}
