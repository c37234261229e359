// SPDX-License-Identifier: GPL-2.0
/* Kafka refuses whole batches. Find the record to blame, and set it aside. */
#include "headers.h"
#include "push.h"

#define DEAD_LETTER_TIMEOUT_MS 10000
#define PLACEHOLDER_KEY_MAX 1024
#define PLACEHOLDER_VALUE "weir-mirror set this record aside"

int dead_letters_open(struct push *push)
{
	struct weir_producer_options wanted = WEIR_INIT(weir_producer_options,
							.acks = WEIR_ACKS_SYNCED);
	int error;

	if (!options.dead_letter)
		return EXIT_SUCCESS;
	error = weir_producer_open(&push->dead_letters, options.dead_letter, &wanted);
	if (error == -EOPNOTSUPP) {
		wanted.acks = WEIR_ACKS_APPENDED;
		error = weir_producer_open(&push->dead_letters, options.dead_letter, &wanted);
	}
	return error ? explain_node(options.dead_letter, error, "produce to") : EXIT_SUCCESS;
}

bool note_refusal(struct push *push, struct entry *entry, rd_kafka_resp_err_t error)
{
	struct slot *slot = &entry->lane->feed->target->slots[entry->slot];
	bool too_large = error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
			 error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;

	if (!too_large && error != RD_KAFKA_RESP_ERR_INVALID_RECORD &&
	    error != RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP)
		return false;
	if (entry->alone) {
		entry->refusal = error;
	} else if (!too_large) {
		entry->suspect = true;
	} else if (!slot->refused || slot->refused_size + entry->size <= push->batch_size) {
		/* If it had company, the next producer's smaller batches will part them. */
		entry->suspect |= !slot->refused++;
		slot->refused_size += entry->size;
	}
	return true;
}

static bool send_dead_letter(struct push *push, const struct entry *entry)
{
	const struct weir_record *record = &entry->record;
	struct weir_message message = {
		.size = sizeof(message),
		.key = record->key,
		.key_length = record->key_length,
		.value = record->value,
		.value_length = record->value_length,
		.event_time = record->event_time,
		.flags = record->flags,
	};
	void *headers;
	int error;

	/* A glob may match the dead letters too, and they would go round for ever. */
	if (!push->dead_letters ||
	    weir_producer_topic(push->dead_letters, 0)->id == entry->lane->feed->info.id)
		return false;
	headers = headers_for_weir(&message, entry->headers);
	error = weir_producer_send_sync(push->dead_letters, &message, DEAD_LETTER_TIMEOUT_MS, NULL,
					NULL);
	free(headers);
	if (error)
		note("cannot produce to '%s': %s", options.dead_letter, weir_strerror(error));
	return !error;
}

/* It keeps its key, which a compacted topic insists on, and has a value, so deletes nothing. */
static void become_placeholder(struct entry *entry, const char *reason)
{
	rd_kafka_headers_t *headers = headers_of_mirror(entry->headers);
	struct weir_record *record = &entry->record;

	rd_kafka_header_add(headers, HEADER_SET_ASIDE, -1, reason, -1);
	rd_kafka_headers_destroy(entry->headers);
	entry->headers = headers;
	entry->placeholder = true;
	record->value = PLACEHOLDER_VALUE;
	record->value_length = strlen(PLACEHOLDER_VALUE);
	if (record->key_length > PLACEHOLDER_KEY_MAX)
		record->key_length = PLACEHOLDER_KEY_MAX;
}

void set_aside(struct push *push, struct entry *entry)
{
	char *what = format_text("'%s' partition %u offset %" PRIu64, entry->lane->feed->info.name,
				 entry->record.partition, entry->record.offset);
	char *reason = format_text("%zu bytes: %s", entry->size, rd_kafka_err2str(entry->refusal));

	if (entry->placeholder) {
		note("%s: Kafka refuses even its placeholder: %s", what,
		     rd_kafka_err2str(entry->refusal));
		push->doomed = true;
	} else if (send_dead_letter(push, entry)) {
		note("%s is set aside in '%s': %s", what, options.dead_letter, reason);
		entry->state = ENTRY_SKIPPED;
		push->set_aside++;
	} else {
		note("%s is set aside, and a placeholder goes to Kafka: %s", what, reason);
		become_placeholder(entry, reason);
		push->status = EXIT_FAILURE;
		push->set_aside++;
	}
	entry->refusal = RD_KAFKA_RESP_ERR_NO_ERROR;
	free(reason);
	free(what);
}
