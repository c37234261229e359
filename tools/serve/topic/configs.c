// SPDX-License-Identifier: MIT
/*
 * Kafka's topic configs: their table, their rules, and their form in a topic's annotation.
 *
 * The annotation is a row of words, such as "kafka: made size=33554432 retention.ms=1000". The
 * kernel stores it with the topic, so every user's worker sees the same configs, and they change
 * together with the settings that follow from them.
 */
#include <regex.h>
#include <stdarg.h>

#include "../wire/messages.h"
#include "configs.h"

#define MARK "kafka:"
#define MADE "made"
#define SIZE "size"

#define LONGEST "9223372036854775807"
#define WEEK "604800000"
#define REPLICAS .pattern = "^([0-9]+:[0-9]+|\\*)$", .hint = "PARTITION:BROKER pairs, or *"

/* clang-format off */
const struct config_definition config_definitions[CONFIG_COUNT] = {
	{ "cleanup.policy", .type = TYPE_LIST, "delete", "log.cleanup.policy",
	  .pattern = "^(compact|delete)$", .hint = "compact, delete or both" },
	{ "retention.ms", .type = TYPE_LONG, WEEK, .min = -1 },
	{ "retention.bytes", .type = TYPE_LONG, "-1", "log.retention.bytes", .min = INT64_MIN },
	{ "delete.retention.ms", .type = TYPE_LONG, "86400000", "log.cleaner.delete.retention.ms" },
	{ "min.compaction.lag.ms", .type = TYPE_LONG, "0", "log.cleaner.min.compaction.lag.ms" },
	{ "max.compaction.lag.ms", .type = TYPE_LONG, LONGEST, "log.cleaner.max.compaction.lag.ms", 1 },
	{ "max.message.bytes", .type = TYPE_INT, "1048588", "message.max.bytes" },
	{ "compression.type", .type = TYPE_STRING, "producer", "compression.type",
	  .pattern = "^(producer|uncompressed|gzip|snappy|lz4|zstd)$",
	  .hint = "producer, uncompressed, gzip, snappy, lz4 or zstd" },
	{ "flush.ms", .type = TYPE_LONG, LONGEST },
	{ "segment.ms", .type = TYPE_LONG, WEEK, .min = 1 },

	{ "flush.messages", .type = TYPE_LONG, LONGEST, "log.flush.interval.messages", 1 },
	{ "message.timestamp.type", .type = TYPE_STRING, "CreateTime", "log.message.timestamp.type",
	  .pattern = "^(CreateTime|LogAppendTime)$", .hint = "CreateTime or LogAppendTime" },
	{ "message.timestamp.before.max.ms", .type = TYPE_LONG, LONGEST,
	  "log.message.timestamp.before.max.ms" },
	{ "message.timestamp.after.max.ms", .type = TYPE_LONG, "3600000",
	  "log.message.timestamp.after.max.ms" },
	{ "remote.storage.enable", .type = TYPE_BOOLEAN, "false" },

	{ "compression.gzip.level", .type = TYPE_INT, "-1", "compression.gzip.level",
	  .min = -1, .pattern = "^(-1|[1-9])$", .hint = "1 to 9, or -1" },
	{ "compression.lz4.level", .type = TYPE_INT, "9", "compression.lz4.level", 1, 17 },
	{ "compression.zstd.level", .type = TYPE_INT, "3", "compression.zstd.level", -131072, 22 },
	{ "file.delete.delay.ms", .type = TYPE_LONG, "60000", "log.segment.delete.delay.ms" },
	{ "follower.replication.throttled.replicas", .type = TYPE_LIST, "", REPLICAS },
	{ "index.interval.bytes", .type = TYPE_INT, "4096", "log.index.interval.bytes" },
	{ "leader.replication.throttled.replicas", .type = TYPE_LIST, "", REPLICAS },
	{ "local.retention.bytes", .type = TYPE_LONG, "-2", "log.local.retention.bytes", -2 },
	{ "local.retention.ms", .type = TYPE_LONG, "-2", "log.local.retention.ms", -2 },
	{ "min.cleanable.dirty.ratio", .type = TYPE_DOUBLE, "0.5", "log.cleaner.min.cleanable.ratio" },
	{ "min.insync.replicas", .type = TYPE_INT, "1", "min.insync.replicas", 1 },
	{ "preallocate", .type = TYPE_BOOLEAN, "false", "log.preallocate" },
	{ "remote.log.copy.disable", .type = TYPE_BOOLEAN, "false" },
	{ "remote.log.delete.on.disable", .type = TYPE_BOOLEAN, "false" },
	{ "segment.bytes", .type = TYPE_INT, "1073741824", "log.segment.bytes", 1 << 20 },
	{ "segment.index.bytes", .type = TYPE_INT, "10485760", "log.index.size.max.bytes", 4 },
	{ "segment.jitter.ms", .type = TYPE_LONG, "0" },
	{ "unclean.leader.election.enable", .type = TYPE_BOOLEAN, "false",
	  "unclean.leader.election.enable" },
};
/* clang-format on */

int refuse(struct refusal *why, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text, sizeof(why->text), format, arguments);
	va_end(arguments);
	why->code = (int16_t)code;
	return code;
}

bool resource_type_is_known(int type)
{
	return type == RESOURCE_TOPIC || type == RESOURCE_BROKER ||
	       type == RESOURCE_BROKER_LOGGER || type == RESOURCE_CLIENT_METRICS ||
	       type == RESOURCE_GROUP;
}

int resource_check_name(int type, struct bytes name, struct refusal *why)
{
	char broker[12];

	snprintf(broker, sizeof(broker), "%d", BROKER_ID);
	if (!resource_type_is_known(type))
		return refuse(why, KAFKA_INVALID_REQUEST, "Unknown resource type %d", type);
	/* An empty name stands for the defaults of all brokers. */
	if (!name.length)
		return type == RESOURCE_BROKER ?
			       0 :
			       refuse(why, KAFKA_INVALID_REQUEST, "The resource needs a name");
	if ((type == RESOURCE_BROKER || type == RESOURCE_BROKER_LOGGER) && !bytes_are(name, broker))
		return refuse(why, KAFKA_INVALID_REQUEST, "The only broker's id is %s", broker);
	return 0;
}

int config_find(struct bytes name)
{
	for (int id = 0; id < CONFIG_COUNT; id++)
		if (bytes_are(name, config_definitions[id].name))
			return id;
	return -1;
}

const char *configs_text(const struct configs *configs, enum config_id id)
{
	return configs_overrides(configs, id) ? configs->values[id] :
						config_definitions[id].initial;
}

int64_t configs_number(const struct configs *configs, enum config_id id)
{
	return strtoll(configs_text(configs, id), NULL, 10);
}

static bool list_includes(const char *list, const char *item)
{
	size_t length = strlen(item);

	while (*list) {
		size_t span = strcspn(list, ",");

		if (span == length && !memcmp(list, item, length))
			return true;
		list += span + !!list[span];
	}
	return false;
}

bool configs_include(const struct configs *configs, enum config_id id, const char *item)
{
	return list_includes(configs_text(configs, id), item);
}

static void list_append(char *list, size_t size, const char *item)
{
	size_t used = strlen(list);

	snprintf(list + used, size - used, "%s%s", used ? "," : "", item);
}

static char *trim(char *text)
{
	size_t length;

	while (*text && (unsigned char)*text <= ' ')
		text++;
	for (length = strlen(text); length && (unsigned char)text[length - 1] <= ' '; length--)
		;
	text[length] = '\0';
	return text;
}

static bool matches(const struct config_definition *definition, const char *text)
{
	static regex_t *patterns[CONFIG_COUNT];
	regex_t **pattern = &patterns[definition - config_definitions];

	if (!*pattern) {
		*pattern = must(malloc(sizeof(**pattern)));
		if (regcomp(*pattern, definition->pattern, REG_EXTENDED | REG_NOSUB))
			exit(fail("cannot compile the pattern of %s", definition->name));
	}
	return !regexec(*pattern, text, 0, NULL, 0);
}

static int spell_integer(const struct config_definition *definition, const char *text, char *value,
			 struct refusal *rule)
{
	int64_t max = definition->max ?: definition->type == TYPE_INT ? INT32_MAX : INT64_MAX;
	int64_t number;
	char *end;

	errno = 0;
	number = strtoll(text, &end, 10);
	if (errno || end == text || *end || number < definition->min || number > max)
		return refuse(rule, -1, "a whole number from %" PRId64 " to %" PRId64,
			      definition->min, max);
	snprintf(value, CONFIG_VALUE_SIZE, "%" PRId64, number);
	return 0;
}

/* With the fewest digits that give the same number, and always with a point. */
static int spell_ratio(const char *text, char *value, struct refusal *rule)
{
	char *end;
	double ratio = strtod(text, &end);

	if (end == text || *end || !(ratio >= 0 && ratio <= 1))
		return refuse(rule, -1, "a number from 0 to 1");
	for (int digits = 1; digits <= 24; digits++) {
		snprintf(value, CONFIG_VALUE_SIZE, "%.*f", digits, ratio);
		if (strtod(value, NULL) == ratio)
			break;
	}
	return 0;
}

static int spell_list(const struct config_definition *definition, char *text, char *value,
		      struct refusal *rule)
{
	for (char *rest = *text ? text : NULL; rest;) {
		const char *item = trim(strsep(&rest, ","));

		if (!matches(definition, item))
			return refuse(rule, -1, "%s", definition->hint);
		list_append(value, CONFIG_VALUE_SIZE, item);
	}
	return 0;
}

/* Write @text to @value as Kafka would report it, or say in @rule what it should have been. */
static int spell(const struct config_definition *definition, char *text, char *value,
		 struct refusal *rule)
{
	switch (definition->type) {
	case TYPE_LIST:
		return spell_list(definition, text, value, rule);
	case TYPE_DOUBLE:
		return spell_ratio(text, value, rule);
	case TYPE_BOOLEAN:
		if (strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
			return refuse(rule, -1, "true or false");
		text = strcasecmp(text, "true") ? "false" : "true";
		break;
	default:
		if (definition->pattern && !matches(definition, text))
			return refuse(rule, -1, "%s", definition->hint);
		if (definition->type != TYPE_STRING)
			return spell_integer(definition, text, value, rule);
	}
	snprintf(value, CONFIG_VALUE_SIZE, "%s", text);
	return 0;
}

static int copy_value(char *text, struct bytes name, struct bytes value, struct refusal *why)
{
	if (!value.data || value.length >= CONFIG_VALUE_SIZE ||
	    memchr(value.data, '\0', value.length))
		return refuse(why, KAFKA_INVALID_CONFIG,
			      "%.*s needs a value of up to %d characters", BYTES_ARGS(name),
			      CONFIG_VALUE_SIZE - 1);
	*(char *)mempcpy(text, value.data, value.length) = '\0';
	return 0;
}

int configs_set(struct configs *configs, struct bytes name, struct bytes value, struct refusal *why)
{
	char text[CONFIG_VALUE_SIZE] = "", spelled[CONFIG_VALUE_SIZE] = "";
	int id = config_find(name);
	struct refusal rule;

	if (id < 0)
		return refuse(why, KAFKA_INVALID_CONFIG, "Unknown topic config name: %.*s",
			      BYTES_ARGS(name));
	if (copy_value(text, name, value, why))
		return why->code;
	if (spell(&config_definitions[id], trim(text), spelled, &rule))
		return refuse(why, KAFKA_INVALID_CONFIG,
			      "Invalid value %.*s for configuration %.*s: it must be %s",
			      BYTES_ARGS(value), BYTES_ARGS(name), rule.text);
	memcpy(configs->values[id], spelled, sizeof(spelled));
	configs->set |= 1ULL << id;
	return 0;
}

int configs_edit_list(struct configs *configs, struct bytes name, struct bytes items, bool add,
		      struct refusal *why)
{
	char given[CONFIG_VALUE_SIZE] = "", all[2 * CONFIG_VALUE_SIZE], kept[sizeof(all)] = "";
	int id = config_find(name);

	if (id < 0 || config_definitions[id].type != TYPE_LIST)
		return refuse(why, KAFKA_INVALID_CONFIG, "%.*s is not a list", BYTES_ARGS(name));
	if (copy_value(given, name, items, why))
		return why->code;
	snprintf(all, sizeof(all), "%s,%s", configs_text(configs, id), add ? given : "");
	for (char *rest = all; rest;) {
		const char *item = trim(strsep(&rest, ","));

		if (*item && !list_includes(add ? kept : given, item))
			list_append(kept, sizeof(kept), item);
	}
	return configs_set(configs, name, bytes_of(kept), why);
}

int configs_check(const struct configs *configs, struct refusal *why)
{
	if (configs_number(configs, CONFIG_MIN_COMPACTION_LAG_MS) >
	    configs_number(configs, CONFIG_MAX_COMPACTION_LAG_MS))
		return refuse(why, KAFKA_INVALID_CONFIG,
			      "min.compaction.lag.ms must not exceed max.compaction.lag.ms");
	if (!strcmp(configs_text(configs, CONFIG_REMOTE_STORAGE_ENABLE), "true"))
		return refuse(why, KAFKA_INVALID_CONFIG,
			      "remote.storage.enable must be false: weir has no tiered storage");
	if (configs_include(configs, CONFIG_CLEANUP_POLICY, "compact") &&
	    configs_include(configs, CONFIG_CLEANUP_POLICY, "delete") &&
	    configs_number(configs, CONFIG_RETENTION_BYTES) >= 0)
		return refuse(why, KAFKA_INVALID_CONFIG,
			      "retention.bytes must be -1 with cleanup.policy=compact,delete: %s",
			      "weir gives up no key to make room");
	return 0;
}

/* A topic's creator can write any annotation, so each value is checked like a client's. */
void configs_read(struct configs *configs, const char *annotation)
{
	char text[WEIR_ANNOTATION_SIZE], *rest = text;
	struct refusal ignored;

	snprintf(text, sizeof(text), "%s", annotation);
	*configs = (struct configs){};
	configs->foreign = *text && strcmp(strsep(&rest, " "), MARK) != 0;
	while (rest && !configs->foreign) {
		char *value = strsep(&rest, " ");
		const char *name = strsep(&value, "=");

		if (!strcmp(name, MADE))
			configs->made_by_client = true;
		else if (value && !strcmp(name, SIZE))
			configs->chosen_size = strtoull(value, NULL, 10);
		else if (value)
			configs_set(configs, bytes_of(name), bytes_of(value), &ignored);
	}
}

int configs_write(const struct configs *configs, char annotation[WEIR_ANNOTATION_SIZE],
		  struct refusal *why)
{
	const size_t size = WEIR_ANNOTATION_SIZE;
	size_t used = snprintf(annotation, size, MARK "%s",
			       configs->made_by_client ? " " MADE : "");

	if (configs->foreign)
		return refuse(
			why, KAFKA_POLICY_VIOLATION,
			"The configs would replace another program's annotation of the topic");
	if (configs->chosen_size)
		used += snprintf(annotation + used, size - used, " " SIZE "=%" PRIu64,
				 configs->chosen_size);
	for (int id = 0; id < CONFIG_COUNT && used < size; id++)
		if (configs_overrides(configs, id))
			used += snprintf(annotation + used, size - used, " %s=%s",
					 config_definitions[id].name, configs->values[id]);
	if (used >= size)
		return refuse(why, KAFKA_INVALID_CONFIG, "A topic's configs must fit in %zu bytes",
			      size - 1);
	return 0;
}
