// SPDX-License-Identifier: GPL-2.0
/* Topics and their segments, as a table or as JSON. */
#include "../../common/report.h"
#include "../cli/table.h"
#include "list.h"

/* Its first offset that is not trimmed. */
static uint64_t start_of(const struct log *log, const struct segment *segment)
{
	return MAX(segment->base, log_trim_point(log, segment->name.partition));
}

static bool is_listed(const struct log *log, const struct segment *segment, uint32_t partition)
{
	return segment->state == SEGMENT_LIVE && start_of(log, segment) < segment_end(segment) &&
	       (partition == WEIR_ALL_PARTITIONS || partition == segment->name.partition);
}

static const char *state_name(const struct segment *segment)
{
	if (segment->compressed)
		return "packed";
	return segment_has_flag(segment, WEIR_SEGMENT_SEALED) ? "sealed" : "open";
}

static json_t *segment_json(const struct log *log, const struct segment *segment)
{
	json_t *object = must(json_object());

	json_put_number(object, "partition", segment->name.partition);
	json_put_number(object, "start", start_of(log, segment));
	json_put_number(object, "end", segment_end(segment));
	json_put_number(object, "bytes", segment->length);
	json_put_number(object, "file_bytes", segment->file_size);
	json_put(object, "state", json_string(state_name(segment)));
	json_put(object, "file", json_string(segment->file));
	return object;
}

static json_t *log_json(const struct log *log, uint32_t partition)
{
	json_t *object = must(json_object()), *segments = must(json_array());
	const struct stored_topic *topic = log->topic;

	for (const struct segment *at = log->segments; at < log_first(log, log->partitions); at++)
		if (is_listed(log, at, partition))
			json_push(segments, segment_json(log, at));
	json_put(object, "name", json_string(topic->name));
	json_put(object, "directory", json_string(topic->directory));
	json_put(object, "storage",
		 json_string(topic->config.flags & WEIR_TOPIC_MEMORY ? "memory" : "disk"));
	json_put_number(object, "partitions", log->partitions);
	json_put_number(object, "size", topic->config.size);
	json_put(object, "clean", json_boolean(topic->clean));
	json_put(object, "segments", segments);
	return object;
}

static void add_rows(struct table *table, const struct log *log, uint32_t partition)
{
	const struct stored_topic *topic = log->topic;
	size_t cells = table->count;

	for (const struct segment *at = log->segments; at < log_first(log, log->partitions); at++) {
		if (!is_listed(log, at, partition))
			continue;
		table_add(table, "%s", topic->name);
		table_add(table, "%u", at->name.partition);
		table_add(table, "%" PRIu64, start_of(log, at));
		table_add(table, "%" PRIu64, segment_end(at));
		table_add(table, "%s", size_words(at->length).text);
		table_add(table, "%s", state_name(at));
		table_add(table, "%s/%s", topic->directory, at->file);
	}
	if (table->count > cells)
		return;
	table_add(table, "%s", topic->name);
	table_add_headings(table, "- - - - empty");
	table_add(table, "%s/", topic->directory);
}

void list_logs(const struct log *logs, size_t count, uint32_t partition, bool json)
{
	struct table table = { .alignment = "lrrrrll" };

	if (json) {
		json_t *array = must(json_array());

		for (size_t i = 0; i < count; i++)
			json_push(array, log_json(&logs[i], partition));
		print_json(array);
		return;
	}
	table_add_headings(&table, "TOPIC PARTITION START END BYTES STATE FILE");
	for (size_t i = 0; i < count; i++)
		add_rows(&table, &logs[i], partition);
	table_print(&table);
}
