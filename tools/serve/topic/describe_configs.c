// SPDX-License-Identifier: MIT
/* DescribeConfigs, for topics and for the broker. */
#include "../base/config.h"
#include "task.h"

/* The broker's configs beyond the defaults of topics' configs. None can be changed by a client. */
static const struct config_definition broker_definitions[] = {
	{ "default.replication.factor", .type = TYPE_INT, "1" },
	{ "delete.topic.enable", .type = TYPE_BOOLEAN, "true" },
	{ "group.max.session.timeout.ms", .type = TYPE_INT, "1800000" },
	{ "group.min.session.timeout.ms", .type = TYPE_INT, "6000" },
	{ "log.retention.hours", .type = TYPE_INT, "168" },
	{ "log.retention.ms", .type = TYPE_LONG },
	{ "log.roll.hours", .type = TYPE_INT, "168" },
	{ "offset.metadata.max.bytes", .type = TYPE_INT, "4096" },
	{ "socket.request.max.bytes", .type = TYPE_INT, "104857600" },
};

#define BROKER_CONFIGS_MAX (CONFIG_COUNT + ARRAY_SIZE(broker_definitions) + 6)

/* One resource's answer, while it is being filled. */
struct listing {
	struct arena *arena;
	const struct resource_to_describe *in;
	struct described_resource *out;
	bool with_synonyms;
};

static bool is_wanted(const struct resource_to_describe *in, const char *name)
{
	for (size_t i = 0; i < in->configuration_keys.count; i++)
		if (bytes_are(in->configuration_keys.items[i], name))
			return true;
	return !in->configuration_keys.count;
}

/* A NULL @value leaves the config at its default. @default_name is what gives that, if anything. */
static void list_config(struct listing *listing, const struct config_definition *definition,
			const char *value, const char *default_name)
{
	bool of_topic = listing->in->resource_type == RESOURCE_TOPIC;
	int8_t source = of_topic ? SOURCE_TOPIC : SOURCE_STATIC_BROKER;
	struct described_config *out;

	if (!is_wanted(listing->in, definition->name))
		return;
	out = &listing->out->configs.items[listing->out->configs.count++];
	*out = (struct described_config){
		.name = bytes_of(definition->name),
		.value = value ? arena_copy(listing->arena, bytes_of(value)) :
				 bytes_of(definition->initial),
		.read_only = !of_topic,
		.is_default = !value,
		.config_source = value ? source : SOURCE_DEFAULT,
		.config_type = definition->type,
	};
	if (!listing->with_synonyms)
		return;
	RESERVE_ITEMS(listing->arena, out->synonyms, 2);
	if (value)
		out->synonyms.items[out->synonyms.count++] =
			(struct config_synonym){ out->name, out->value, source };
	if (default_name && definition->initial)
		out->synonyms.items[out->synonyms.count++] = (struct config_synonym){
			bytes_of(default_name), bytes_of(definition->initial), SOURCE_DEFAULT
		};
}

static void start_listing(struct listing *listing, size_t most)
{
	size_t keys = listing->in->configuration_keys.count;

	RESERVE_ITEMS(listing->arena, listing->out->configs, keys && keys < most ? keys : most);
}

static int describe_topic(struct listing *listing, struct refusal *why)
{
	struct bytes name = listing->in->resource_name;
	struct configs configs;
	struct topic *topic;
	int error;

	if (topic_check_name(name, why))
		return why->code;
	error = topic_find(name, TOPIC_DESCRIBE, &topic);
	if (topic_check_reach(error, why))
		return why->code;
	/* Clients have words of their own for these errors. */
	if (error)
		return refuse(why, error, "%s", "");
	configs_in_force(&configs, &cached(topic)->settings);
	start_listing(listing, CONFIG_COUNT);
	for (int id = 0; id < CONFIG_COUNT; id++)
		list_config(listing, &config_definitions[id],
			    configs_overrides(&configs, id) ? configs.values[id] : NULL,
			    config_definitions[id].broker_name);
	return 0;
}

static void list_for_broker(struct listing *listing, const char *name, enum config_type type,
			    const char *initial, const char *value)
{
	list_config(listing, &(struct config_definition){ name, .type = type, initial },
		    value && initial && !strcmp(value, initial) ? NULL : value, name);
}

static void describe_broker(struct listing *listing)
{
	const char *id = arena_format(listing->arena, "%d", BROKER_ID).data;
	int64_t minutes = (config.offsets_retention_ms + 59999) / 60000;
	struct weir_admin *admin = topic_admin();
	const struct weir_store_status *store;

	start_listing(listing, BROKER_CONFIGS_MAX);
	list_for_broker(listing, "node.id", TYPE_INT, NULL, id);
	list_for_broker(listing, "broker.id", TYPE_INT, "-1", id);
	list_for_broker(listing, "num.partitions", TYPE_INT, "1",
			arena_format(listing->arena, "%u", config.partitions).data);
	list_for_broker(listing, "auto.create.topics.enable", TYPE_BOOLEAN, "true",
			config.auto_create ? "true" : "false");
	list_for_broker(listing, "offsets.retention.minutes", TYPE_INT, "10080",
			arena_format(listing->arena, "%" PRId64, minutes).data);
	list_for_broker(listing, "log.dirs", TYPE_STRING, NULL,
			admin && !weir_admin_store(admin, &store) ? store->path : NULL);
	for (size_t i = 0; i < ARRAY_SIZE(broker_definitions); i++)
		list_config(listing, &broker_definitions[i], NULL, broker_definitions[i].name);
	for (int i = 0; i < CONFIG_COUNT; i++) {
		const struct config_definition *definition = &config_definitions[i];

		if (definition->broker_name)
			list_for_broker(listing, definition->broker_name, definition->type,
					definition->initial, NULL);
	}
}

/* Loggers, client metrics, groups and the defaults of all brokers have no configs here. */
static void describe_resource(struct task *task)
{
	const struct describe_configs_request *request = task->request->body;
	struct describe_configs_response *response = task->request->response;
	struct listing listing = {
		.arena = &task->request->arena,
		.in = &request->resources.items[task->index],
		.out = &response->results.items[task->index],
		.with_synonyms = request->include_synonyms,
	};
	const bool *has_unknown_type = task->context;
	struct bytes name = listing.in->resource_name;
	int8_t type = listing.in->resource_type;

	if (*has_unknown_type)
		refuse(&task->why, KAFKA_INVALID_REQUEST,
		       "The request has an unknown resource type");
	else if (type == RESOURCE_TOPIC)
		describe_topic(&listing, &task->why);
	else if (!resource_check_name(type, name, &task->why) && type == RESOURCE_BROKER &&
		 name.length)
		describe_broker(&listing);
	listing.out->resource_type = type;
	listing.out->resource_name = name;
	listing.out->error_code = task->why.code;
	listing.out->error_message = task->why.code ? task_reason(task) : bytes_of("");
}

void handle_describe_configs(struct request *request, const struct describe_configs_request *in,
			     struct describe_configs_response *out)
{
	struct task *task = task_new(request, in->resources.count, describe_resource);
	bool *has_unknown_type = arena_alloc(&request->arena, sizeof(*has_unknown_type));

	for (size_t i = 0; i < in->resources.count; i++)
		*has_unknown_type |= !resource_type_is_known(in->resources.items[i].resource_type);
	ALLOC_ITEMS(&request->arena, out->results, in->resources.count);
	task->context = has_unknown_type;
	task_start(task);
}
