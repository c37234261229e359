// SPDX-License-Identifier: GPL-2.0
/* A copy has the record's own headers, and then some that say where it came from and why. */
#include <weir/delay.h>
#include <weir/sender.h>

#include "../common/explain.h"
#include "../weir/admin/own_topic.h"
#include "../weir/record/log_fields.h"
#include "../weir/record/split.h"
#include "refused.h"

#define BUDGET (256 << 20)
#define RECORD_MAX (8 << 20)
#define ADDED_HEADERS 10
#define TIMEOUT_MS 30000

struct copy {
	struct weir_header *headers;
	size_t count;
	struct words numbers[ADDED_HEADERS];
	size_t number_count;
};

static void add_bytes(struct copy *copy, const char *name, const char *value, size_t length)
{
	copy->headers[copy->count++] = (struct weir_header){ name, strlen(name), value, length };
}

static void add_text(struct copy *copy, const char *name, const char *value)
{
	add_bytes(copy, name, value, strlen(value));
}

static void add_number(struct copy *copy, const char *name, uint64_t number)
{
	copy->numbers[copy->number_count] = format_words("%" PRIu64, number);
	add_text(copy, name, copy->numbers[copy->number_count++].text);
}

static int send_copy(struct weir_producer *producer, const char *group, const struct item *item,
		     const char *reason)
{
	const struct log_entry *entry = item->entry;
	const struct weir_record *record = &entry->record;
	struct copy copy = { .headers = must(calloc(record->header_count + ADDED_HEADERS,
						    sizeof(*copy.headers))) };
	struct weir_message message =
		WEIR_INIT(weir_message, .value = record->value,
			  .value_length = record->value_length, .key = record->key,
			  .key_length = record->key_length, .event_time = log_time(record),
			  .flags = WEIR_HAS_EVENT_TIME | WEIR_TO_PARTITION,
			  .headers = copy.headers);
	size_t unit_length;
	const char *unit = weir_sender_unit(&entry->sender, &unit_length);
	int error;

	/* A delay would be refused, or start again. */
	for (size_t i = 0; i < record->header_count; i++)
		if (!weir_names_delay((const void *)entry->headers[i].name,
				      entry->headers[i].name_length))
			copy.headers[copy.count++] = entry->headers[i];
	add_text(&copy, "weir.topic", item->topic);
	add_number(&copy, "weir.partition", record->partition);
	add_number(&copy, "weir.offset", record->offset);
	add_text(&copy, "weir.group", group);
	add_text(&copy, "weir.reason", reason);
	add_number(&copy, "weir.pid", entry->sender.pid);
	add_number(&copy, "weir.uid", entry->sender.uid);
	add_bytes(&copy, "weir.comm", entry->sender.comm, entry->sender.comm_length);
	add_bytes(&copy, "weir.unit", unit, unit_length);
	message.header_count = copy.count;
	error = send_in_pieces(producer, &message, weir_producer_topic(producer, 0)->max_record);
	free(copy.headers);
	return error;
}

static int store(const char *topic, const char *group, const struct item *items, size_t count,
		 const char *reason)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options,
							 .acks = WEIR_ACKS_SYNCED,
							 .timeout_ms = TIMEOUT_MS);
	struct weir_producer *producer = NULL;
	int error = weir_producer_open(&producer, topic, &options);

	/* A topic in memory has nothing to sync. */
	if (error == -EOPNOTSUPP) {
		options.acks = WEIR_ACKS_APPENDED;
		error = weir_producer_open(&producer, topic, &options);
	}
	for (size_t i = 0; i < count && !error; i++)
		error = send_copy(producer, group, &items[i], reason);
	return weir_producer_close(producer) ?: error;
}

int keep_refused(const char *topic, const char *group, const struct item *items, size_t count,
		 const char *reason)
{
	/* Once it is full it refuses records, rather than lose those that it has. */
	const struct weir_settings settings =
		WEIR_INIT(weir_settings,
			  .set = WEIR_SET_BUDGET | WEIR_SET_WHEN_FULL | WEIR_SET_MAX_RECORD,
			  .budget = BUDGET, .when_full = WEIR_FULL_REJECT, .max_record = RECORD_MAX,
			  .flags = WEIR_TOPIC_KEEP | WEIR_TOPIC_COMPRESS | WEIR_TOPIC_LEVEL_PREFIX);
	char *own = topic ? NULL : find_own_topic("refused", settings, "--refused");
	int error;

	topic = topic ?: own;
	if (!topic)
		return fail("cannot keep what was refused: %s", reason);
	error = store(topic, group, items, count, reason);
	if (error)
		explain_node(topic, error, "keep refused records in");
	else if (count == 1)
		note("'%s' partition %u, offset %" PRIu64 " was refused, and is kept in '%s': %s",
		     items->topic, items->entry->record.partition, items->entry->record.offset,
		     topic, reason);
	else
		note("a batch of %zu is kept in '%s': %s", count, topic, reason);
	free(own);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
