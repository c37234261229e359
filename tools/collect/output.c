// SPDX-License-Identifier: GPL-2.0
/*
 * A position's key is "TOPIC/KEY". Its value starts with the topic's id, so that a topic which is
 * made again under the same name starts afresh.
 */
#include <endian.h>
#include <sys/param.h>

#include "../common/group.h"
#include "../common/signals.h"
#include "../common/system.h"
#include "../common/text.h"
#include "../weir/admin/own_topic.h"
#include "../weir/admin/store.h"
#include "../weir/record/drop_notice.h"
#include "../weir/record/log_fields.h"
#include "../weir/record/message.h"
#include "../weir/record/split.h"
#include "output.h"

#define STATE_BUDGET (64 << 20)
#define STATE 1 /* the state topic's number in the producer */
#define LIMIT_MAX (2 << 20)
#define LIMIT_MIN 1024
/* What a record and a batch take beyond their contents, about. */
#define RECORD_OVERHEAD 16
#define BATCH_OVERHEAD 128
#define RETRY_MS 250

/* A transaction's topics must be all on disk, or all in memory. */
static int find_state_topic(struct output *output)
{
	uint32_t memory = output->info.flags & WEIR_TOPIC_MEMORY;

	if (output->state_topic)
		return EXIT_SUCCESS;
	output->own_state_topic = find_own_topic(memory ? "collect_memory" : "collect",
						 WEIR_INIT(weir_settings, .set = WEIR_SET_BUDGET,
							   .budget = STATE_BUDGET,
							   .flags = WEIR_TOPIC_COMPACT | memory),
						 "--state");
	output->state_topic = output->own_state_topic;
	return output->state_topic ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Opening the name waits for a commit that a killed collector left under way. */
static int open_producer(struct output *output)
{
	const struct weir_producer_options options = WEIR_INIT(weir_producer_options,
							       .name = output->name);
	int error = weir_producer_open(&output->producer, output->topic, &options);
	uint32_t flags;

	if (error)
		return explain_node(output->topic, error, "write to");
	if (weir_producer_topic(output->producer, 0)->id != output->info.id)
		return fail("'%s' is another topic now; start again to collect into it",
			    output->topic);
	output->info = *weir_producer_topic(output->producer, 0);
	error = weir_producer_join(output->producer, output->state_topic);
	if (error < 0)
		return explain_node(output->state_topic, error, "keep positions in");
	flags = weir_producer_topic(output->producer, STATE)->flags;
	if (!(flags & WEIR_TOPIC_COMPACT))
		return explain_not_compacted(output->state_topic, "keep positions in");
	if ((flags ^ output->info.flags) & WEIR_TOPIC_MEMORY)
		return fail("'%s' and '%s' must both be on disk, or both in memory", output->topic,
			    output->state_topic);
	return EXIT_SUCCESS;
}

int output_open(struct output *output, enum service_kind kind)
{
	struct weir_producer *probe;
	int error = weir_producer_open(&probe, output->topic, NULL);

	if (error)
		return explain_node(output->topic, error, "write to");
	output->info = *weir_producer_topic(probe, 0);
	weir_producer_close(probe);
	if (output->info.flags & WEIR_TOPIC_DIRECT)
		return fail(
			"'%s' is direct, and so takes no transactions; use a topic with --preset log",
			output->topic);
	if (output->info.flags & WEIR_TOPIC_COMPACT)
		return fail(
			"'%s' is compacted, and a line has no key; use a topic with --preset log",
			output->topic);
	snprintf(output->name, sizeof(output->name), "collect.%016" PRIx64 ".%08x",
		 (uint64_t)output->info.id,
		 weir_checksum(0, output->source, strlen(output->source)));
	output->limit = LIMIT_MAX;
	if (find_state_topic(output) || open_producer(output))
		return EXIT_FAILURE;
	output->metrics = service_metrics_open(kind, output->info.name);
	return EXIT_SUCCESS;
}

struct saved {
	char *key;
	size_t order;
	char *value; /* NULL if the key was forgotten */
	size_t length;
};

static int compare_saved(const void *a, const void *b)
{
	const struct saved *x = a, *y = b;

	return strcmp(x->key, y->key) ?: COMPARE(x->order, y->order);
}

/* Keep only each key's latest. Returns how many are left. */
static size_t keep_latest(struct saved *all, size_t count)
{
	size_t kept = 0;

	if (count)
		qsort(all, count, sizeof(*all), compare_saved);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && !strcmp(all[i].key, all[i + 1].key)) {
			free(all[i].key);
			free(all[i].value);
		} else {
			all[kept++] = all[i];
		}
	}
	return kept;
}

static struct saved copy_saved(const struct weir_record *record, size_t order)
{
	struct saved saved = { must(strndup(record->key, record->key_length)), order, NULL,
			       record->value_length };

	if (record->value)
		saved.value = memcpy(must(malloc(saved.length + 1)), record->value, saved.length);
	return saved;
}

/* The latest record of each key that starts with @prefix. Returns an errno. */
static int read_state(const char *topic, const char *prefix, struct saved **all, size_t *count)
{
	const struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							       .flags = WEIR_CONSUMER_TO_END);
	size_t order = 0, length = strlen(prefix), tidy_at = 4096;
	struct weir_consumer *consumer = NULL;
	int result = weir_consumer_open(&consumer, topic, &options);

	while (result >= 0) {
		result = weir_consumer_poll(consumer, 1, -1);
		for (int i = 0; i < result; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			if (record->key_length >= length && !memcmp(record->key, prefix, length))
				*APPEND(*all, *count) = copy_saved(record, order++);
		}
		if (*count >= tidy_at) {
			*count = keep_latest(*all, *count);
			tidy_at = 2 * *count + 4096;
		}
	}
	weir_consumer_close(consumer);
	*count = keep_latest(*all, *count);
	return result == -ENODATA ? 0 : result;
}

int output_load(struct output *output, const char *kind,
		void (*each)(const char *key, const void *position, size_t length, void *context),
		void *context)
{
	char *prefix = format_text("%s/%s", output->info.name, kind);
	const uint64_t id = htole64(output->info.id);
	struct saved *all = NULL;
	size_t count = 0;
	int error = read_state(output->state_topic, prefix, &all, &count);

	for (struct saved *saved = all; saved < all + count; saved++) {
		const char *key = saved->key + strlen(output->info.name) + 1;

		if (!error && saved->length >= sizeof(id) && !memcmp(saved->value, &id, sizeof(id)))
			each(key, saved->value + sizeof(id), saved->length - sizeof(id), context);
		else if (!error && saved->value)
			each(key, NULL, 0, context);
		free(saved->key);
		free(saved->value);
	}
	free(all);
	free(prefix);
	return error ? explain_node(output->state_topic, error, "read positions from") :
		       EXIT_SUCCESS;
}

/* False if the transaction has failed already. */
static bool begin(struct output *output)
{
	if (!output->begun)
		output->error = weir_transaction_begin(output->producer);
	output->begun = true;
	return !output->error;
}

void output_relay(struct output *output, const struct weir_sender *sender)
{
	output->bytes += BATCH_OVERHEAD + sender->cgroup_length;
	if (begin(output))
		output->error = weir_transaction_relay(output->producer, sender);
}

void output_line(struct output *output, const struct weir_message *message)
{
	output->bytes += RECORD_OVERHEAD + message_extras_length(message) + message->value_length;
	output->line_bytes += message->value_length;
	output->lines += !(message->flags & WEIR_CONTINUED);
	if (begin(output))
		output->error = send_in_pieces(output->producer, message, output->info.max_record);
}

void output_loss(struct output *output, const char *text, uint64_t count, const char *path)
{
	const struct words number = format_words("%" PRIu64, count);
	char *value = format_text("weir: %s", text);
	struct weir_header headers[DROP_HEADERS + 1];
	struct weir_message notice = WEIR_INIT(weir_message, .value = value,
					       .value_length = strlen(value), .headers = headers,
					       .header_count = DROP_HEADERS,
					       .flags = WEIR_TO_PARTITION);

	drop_headers(headers, number.text, "rotated");
	if (path) {
		headers[notice.header_count++] = (struct weir_header){ HEADER_PATH,
								       strlen(HEADER_PATH), path,
								       strlen(path) };
		notice.partition = weir_key_partition(path, strlen(path), output->info.partitions);
		/* A path that leaves room for a line's value may leave none for a notice's. */
		notice.header_count -= message_extras_length(&notice) >= output->info.max_record;
	}
	output_line(output, &notice);
	free(value);
}

void output_position(struct output *output, const char *key, const void *position, size_t length)
{
	char *whole_key = format_text("%s/%s", output->info.name, key);
	const uint64_t id = htole64(output->info.id);
	char *value = position ? must(malloc(sizeof(id) + length)) : NULL;
	const struct weir_message message =
		WEIR_INIT(weir_message, .topic = STATE, .key = whole_key,
			  .key_length = strlen(whole_key), .value = value,
			  .value_length = value ? sizeof(id) + length : 0);

	if (value)
		memcpy(mempcpy(value, &id, sizeof(id)), position, length);
	if (begin(output))
		output->error = weir_producer_send_message(output->producer, &message);
	free(value);
	free(whole_key);
}

static int try_commit(struct output *output)
{
	int error = output->error;

	/* A topic that blocks has a reader that is behind, so wait for as long as that takes. */
	while (!error && (error = weir_transaction_commit(output->producer, RETRY_MS)) &&
	       (error == -ETIMEDOUT || error == -EINTR))
		error = stop_signal() ? -EINTR : 0;
	if (error)
		weir_transaction_abort(output->producer);
	return error;
}

static int wait_to_retry(void)
{
	wait_for_events(NULL, 0, RETRY_MS, 0);
	return stop_signal() ? -EINTR : OUTPUT_AGAIN;
}

static int outlast_stop(struct output *output)
{
	int error;

	weir_producer_close(output->producer);
	output->producer = NULL;
	error = await_store();
	if (error)
		return error;
	output->restarts++;
	return open_producer(output) ? -ESHUTDOWN : OUTPUT_AGAIN;
}

static int recover(struct output *output, int error, bool is_new)
{
	uint32_t max_record = output->info.max_record;

	if (error == -EINTR)
		return error;
	if (error == -ESHUTDOWN && output->follow)
		return outlast_stop(output);
	/* The sender's rate is used up. The lines keep, so nothing need be dropped. */
	if (error == -ENOSR)
		return wait_to_retry();
	if (error == -EFBIG && output->limit > LIMIT_MIN) {
		output->limit /= 2;
		return OUTPUT_AGAIN;
	}
	if (error == -EMSGSIZE &&
	    weir_producer_topic(output->producer, 0)->max_record != max_record) {
		output->info.max_record = weir_producer_topic(output->producer, 0)->max_record;
		return OUTPUT_AGAIN;
	}
	output->metrics->failures++;
	if (output->follow && (error == -ENOBUFS || error == -ENOSPC)) {
		if (is_new)
			note("waiting for room in '%s' or '%s': %s", output->topic,
			     output->state_topic, weir_strerror(error));
		return wait_to_retry();
	}
	if (error == -EKEYREVOKED)
		note("another 'weir collect' has taken over the same lines for '%s'",
		     output->topic);
	else if (error == -EMSGSIZE)
		note("the --max-record of '%s' is too small for a line's headers", output->topic);
	else
		explain_node(output->topic, error, "write to");
	return error;
}

static void reset(struct output *output)
{
	output->begun = false;
	output->error = 0;
	output->bytes = 0;
	output->lines = 0;
	output->line_bytes = 0;
}

void output_abort(struct output *output)
{
	if (output->begun)
		weir_transaction_abort(output->producer);
	reset(output);
}

size_t output_longest_line(const struct output *output)
{
	return output->limit < LIMIT_MAX ? MAX(output->limit, output->info.max_record / 2) :
					   SIZE_MAX;
}

int output_commit(struct output *output)
{
	static int last_error;
	int error = output->begun ? try_commit(output) : 0;
	bool is_new = error != last_error;

	if (!error) {
		output->metrics->records += output->lines;
		output->metrics->bytes += output->line_bytes;
		output->metrics->last_success = wall_time() / NS_PER_SECOND;
	}
	last_error = error;
	reset(output);
	return error ? recover(output, error, is_new) : 0;
}

void output_close(struct output *output)
{
	/* The name only fences, and a user may have only so many. */
	if (output->producer)
		weir_producer_forget(output->producer);
	free(output->own_state_topic);
}
