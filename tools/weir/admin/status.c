// SPDX-License-Identifier: GPL-2.0
/* A topic's settings and totals, for every command that shows them. */
#include "../../common/system.h"
#include "settings.h"
#include "status.h"

static void keep_groups(struct declared *kept, const struct weir_hold *groups, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		snprintf(kept[i].group, sizeof(kept[i].group), "%s", groups[i].group);
		kept[i].uid = groups[i].uid;
	}
}

int keep_topic(const struct weir_topic_status *status, void *context)
{
	struct topic *topic = context;

	*topic = (struct topic){ .settings = *status->settings, .status = *status };
	snprintf(topic->name, sizeof(topic->name), "%s", status->name);
	snprintf(topic->annotation, sizeof(topic->annotation), "%s", status->settings->annotation);
	keep_groups(topic->holds, topic->settings.holds, topic->settings.hold_count);
	keep_groups(topic->followers, topic->settings.followers, topic->settings.follower_count);
	for (uint32_t i = 0; i < topic->settings.grant_count; i++)
		topic->grants[i] = status->settings->grants[i];
	return 0;
}

bool holds_by_default(const struct topic *topic)
{
	const struct weir_settings *settings = &topic->settings;

	if (settings->when_full == WEIR_FULL_OVERWRITE || settings->hold_count ||
	    (settings->flags & (WEIR_TOPIC_COMPACT | WEIR_TOPIC_KEEP)))
		return false;
	return (settings->flags & WEIR_TOPIC_FREE_FINISHED) ||
	       (!settings->follower_count && !(settings->flags & WEIR_TOPIC_HOLD_READERS));
}

const char *access_name(uint32_t access)
{
	if (access == (WEIR_ACCESS_READ | WEIR_ACCESS_WRITE))
		return "rw";
	if (access == WEIR_ACCESS_NONE)
		return "none";
	return access == WEIR_ACCESS_READ ? "r" : "w";
}

const char *storage_name(const struct topic *topic)
{
	return topic->settings.flags & WEIR_TOPIC_MEMORY ? "memory" : "disk";
}

const char *when_full_name(const struct topic *topic)
{
	uint32_t when_full = topic->settings.when_full;

	/* No key is ever overwritten. */
	if (when_full == WEIR_FULL_OVERWRITE && (topic->settings.flags & WEIR_TOPIC_COMPACT))
		when_full = WEIR_FULL_REJECT;
	return when_full <= WEIR_FULL_REJECT ? when_full_names[when_full] : "unknown";
}

char *topic_options(const struct topic *topic)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} options[] = {
		{ WEIR_TOPIC_DIRECT, "direct" },
		{ WEIR_TOPIC_NO_CHECKSUM, "no-checksum" },
		{ WEIR_TOPIC_COMPRESS, "compress" },
		{ WEIR_TOPIC_COMPACT, "compact" },
		{ WEIR_TOPIC_KEEP, "keep" },
		{ WEIR_TOPIC_HOLD_READERS, "hold-readers" },
		{ WEIR_TOPIC_DROP, "drop" },
		{ WEIR_TOPIC_WHOLE_WRITES, "framing=writes" },
		{ WEIR_TOPIC_FREE_FINISHED, "free-finished" },
		{ WEIR_TOPIC_EOF, "at-end=eof" },
		{ WEIR_TOPIC_LEVEL_PREFIX, "level-prefix" },
	};
	char list[160] = "";

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		size_t used = strlen(list);

		if (topic->settings.flags & options[i].flag)
			snprintf(list + used, sizeof(list) - used, ",%s", options[i].name);
	}
	if (topic->settings.rate)
		snprintf(list + strlen(list), sizeof(list) - strlen(list), ",rate=%u/s",
			 topic->settings.rate);
	return must(strdup(list[0] ? list + 1 : "-"));
}

void warn_of_stray_file(const struct topic *topic)
{
	if (topic->status.no_node)
		note("'%s' has no node; 'sudo weir alter %s --restore-node' puts it back",
		     topic->name, topic->name);
}

static json_t *groups_json(const struct declared *groups, uint32_t count)
{
	json_t *array = must(json_array());

	for (uint32_t i = 0; i < count; i++)
		json_push(array, json_pack("{sssI}", "group", groups[i].group, "uid",
					   (json_int_t)groups[i].uid));
	return array;
}

static json_t *grants_json(const struct topic *topic)
{
	json_t *array = must(json_array());

	for (uint32_t i = 0; i < topic->settings.grant_count; i++) {
		const struct weir_grant *grant = &topic->grants[i];

		json_push(array,
			  json_pack("{sIss}", grant->is_group ? "gid" : "uid",
				    (json_int_t)grant->id, "access", access_name(grant->access)));
	}
	return array;
}

/* An object prints its keys in the order of their first use. Any that is not here comes last. */
/* clang-format off */
static const char *const key_order[] = {
	"name", "id", "storage", "partitions", "records", "bytes", "dropped", "size",
	"segment_size", "max_record", "retain_ms", "flush_ms", "stall_ms", "when_full", "framing",
	"direct", "checksum", "compress", "hold_readers", "hold_for", "followers", "min_in_sync",
	"max_lag_ms", "free_finished", "drop", "rate", "burst", "rate_by", "uid", "gid", "mode",
	"allow", "minor", "node",
};
/* clang-format on */

json_t *topic_json(const struct topic *topic)
{
	const struct weir_settings *settings = &topic->settings;
	json_t *object = must(json_object());
	uint32_t flags = settings->flags;

	for (size_t i = 0; i < ARRAY_SIZE(key_order); i++)
		json_put(object, key_order[i], json_null());
	for (const struct setting *setting = all_settings; setting->name; setting++)
		if (setting->number.json)
			json_put_number(object, setting->number.json,
					setting_value(setting, settings));
	json_put(object, "name", json_string(topic->name));
	json_put(object, "id", json_sprintf("%016" PRIx64, topic->status.id));
	json_put(object, "storage", json_string(storage_name(topic)));
	json_put_number(object, "records", topic->status.records);
	json_put_number(object, "bytes", topic->status.bytes);
	json_put_number(object, "dropped", topic->status.dropped);
	json_put_number(object, "segment_size", topic->status.segment_size);
	json_put(object, "creator",
		 topic->status.creator ? json_integer(topic->status.creator) : json_null());
	json_put(object, "when_full", json_string(when_full_name(topic)));
	json_put(object, "framing",
		 json_string(flags & WEIR_TOPIC_WHOLE_WRITES ? "writes" : "lines"));
	json_put(object, "at_end", json_string(flags & WEIR_TOPIC_EOF ? "eof" : "wait"));
	json_put(object, "direct", json_boolean(flags & WEIR_TOPIC_DIRECT));
	json_put(object, "checksum", json_boolean(!(flags & WEIR_TOPIC_NO_CHECKSUM)));
	json_put(object, "compress", json_boolean(flags & WEIR_TOPIC_COMPRESS));
	json_put(object, "compact", json_boolean(flags & WEIR_TOPIC_COMPACT));
	json_put(object, "level_prefix", json_boolean(flags & WEIR_TOPIC_LEVEL_PREFIX));
	json_put(object, "keep", json_boolean(flags & WEIR_TOPIC_KEEP));
	json_put(object, "annotation", json_bytes(topic->annotation, strlen(topic->annotation)));
	json_put(object, "hold_readers", json_boolean(flags & WEIR_TOPIC_HOLD_READERS));
	json_put(object, "hold_for", groups_json(topic->holds, settings->hold_count));
	json_put(object, "followers", groups_json(topic->followers, settings->follower_count));
	json_put(object, "free_finished", json_boolean(flags & WEIR_TOPIC_FREE_FINISHED));
	json_put(object, "drop", json_boolean(flags & WEIR_TOPIC_DROP));
	json_put(object, "rate_by", json_string(flags & WEIR_TOPIC_RATE_BY_UID ? "uid" : "cgroup"));
	json_put_number(object, "uid", settings->uid);
	json_put_number(object, "gid", settings->gid);
	json_put(object, "mode", json_sprintf("%04o", settings->mode));
	json_put(object, "allow", grants_json(topic));
	json_put_number(object, "minor", topic->status.minor);
	json_put(object, "node",
		 topic->status.no_node ? json_null() :
					 json_sprintf(NODE_DIRECTORY "/%s", topic->name));
	return object;
}
