/* SPDX-License-Identifier: MIT */
/* Kafka's topic configs: their table, their rules, and their form in a topic's annotation. */
#ifndef WEIR_SERVE_CONFIGS_H
#define WEIR_SERVE_CONFIGS_H

#include <weir-admin.h>

#include "../base/bytes.h"

enum config_id {
	/* These decide a topic's settings in the kernel. */
	CONFIG_CLEANUP_POLICY,
	CONFIG_RETENTION_MS,
	CONFIG_RETENTION_BYTES,
	CONFIG_DELETE_RETENTION_MS,
	CONFIG_MIN_COMPACTION_LAG_MS,
	CONFIG_MAX_COMPACTION_LAG_MS,
	CONFIG_MAX_MESSAGE_BYTES,
	CONFIG_COMPRESSION_TYPE,
	CONFIG_FLUSH_MS,
	CONFIG_SEGMENT_MS,
	CONFIG_LAST_IN_KERNEL = CONFIG_SEGMENT_MS,
	/* The gateway itself obeys these. */
	CONFIG_FLUSH_MESSAGES,
	CONFIG_TIMESTAMP_TYPE,
	CONFIG_TIMESTAMP_BEFORE_MAX_MS,
	CONFIG_TIMESTAMP_AFTER_MAX_MS,
	CONFIG_REMOTE_STORAGE_ENABLE,
	/* The rest have no meaning here, and are only read back. */
	CONFIG_COUNT = 33,
};

/* As numbered on the wire. */
enum config_type {
	TYPE_BOOLEAN = 1,
	TYPE_STRING = 2,
	TYPE_INT = 3,
	TYPE_LONG = 5,
	TYPE_DOUBLE = 6,
	TYPE_LIST = 7,
};

enum config_source {
	SOURCE_TOPIC = 1,
	SOURCE_STATIC_BROKER = 4,
	SOURCE_DEFAULT = 5,
};

enum resource_type {
	RESOURCE_TOPIC = 2,
	RESOURCE_BROKER = 4,
	RESOURCE_BROKER_LOGGER = 8,
	RESOURCE_CLIENT_METRICS = 16,
	RESOURCE_GROUP = 32,
};

struct config_definition {
	const char *name;
	enum config_type type;
	const char *initial;
	const char *broker_name; /* or NULL: the broker's config that gives its default */
	int64_t min;
	int64_t max; /* 0 for the type's own */
	const char *pattern; /* what a string, or each item of a list, must be */
	const char *hint; /* the same in words */
};

extern const struct config_definition config_definitions[CONFIG_COUNT];

#define CONFIG_VALUE_SIZE 256

/* A zeroed one has every default. Values are valid, and spelled as Kafka would report them. */
struct configs {
	uint64_t set; /* a bit for each config that the topic overrides */
	char values[CONFIG_COUNT][CONFIG_VALUE_SIZE];
	bool made_by_client; /* and not by "weir create" */
	/* The size last chosen for a quota or retention.bytes. A topic that still has it may grow. */
	uint64_t chosen_size;
	bool foreign; /* the annotation is another program's */
};

/* One of Kafka's errors, and the reason for the client. */
struct refusal {
	int16_t code;
	char text[640];
};

/* Returns @code. */
PRINTF_LIKE(3) int refuse(struct refusal *why, int code, const char *format, ...);

bool resource_type_is_known(int type);
/* What Kafka asks of any resource's type and name: 0 or KAFKA_INVALID_REQUEST. */
int resource_check_name(int type, struct bytes name, struct refusal *why);

/* -1 if there is no such config. */
int config_find(struct bytes name);
const char *configs_text(const struct configs *configs, enum config_id id);
int64_t configs_number(const struct configs *configs, enum config_id id);
/* Whether a list has that item. */
bool configs_include(const struct configs *configs, enum config_id id, const char *item);

static inline bool configs_overrides(const struct configs *configs, enum config_id id)
{
	return configs->set >> id & 1;
}

static inline void configs_unset(struct configs *configs, enum config_id id)
{
	configs->set &= ~(1ULL << id);
}

/* These three give 0 or KAFKA_INVALID_CONFIG. */
int configs_set(struct configs *configs, struct bytes name, struct bytes value,
		struct refusal *why);
/* Add to a list the @items that it lacks, or take them out. */
int configs_edit_list(struct configs *configs, struct bytes name, struct bytes items, bool add,
		      struct refusal *why);
/* The rules that involve more than one value. */
int configs_check(const struct configs *configs, struct refusal *why);

void configs_read(struct configs *configs, const char *annotation);
int configs_write(const struct configs *configs, char annotation[WEIR_ANNOTATION_SIZE],
		  struct refusal *why);

#endif /* WEIR_SERVE_CONFIGS_H */
