// SPDX-License-Identifier: GPL-2.0
/* Kafka refuses whole batches. Find the record to blame, and set it aside. */
#include "../../common/explain.h"
#include "../headers.h"
#include "push.h"

#define DEAD_LETTER_TIMEOUT_MS 10000
/* What librdkafka gives the rest of a batch once Kafka names the record. Version 2.0 lacks it. */
#define OTHER_RECORD_INVALID (-138)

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
	struct target_partition *remote =
		&entry->part->local->target->parts[entry->target_partition];
	bool too_large = error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
			 error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;

	if (error == OTHER_RECORD_INVALID)
		return true;
	if (!too_large && error != RD_KAFKA_RESP_ERR_INVALID_RECORD &&
	    error != RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP)
		return false;
	if (entry->alone) {
		if (error != RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP || !timestamp_refused(entry))
			entry->refusal = error;
	} else if (!too_large) {
		entry->suspect = true;
	} else if (!remote->refused || remote->refused_size + entry->size <= push->batch_size) {
		/*
		 * If the batch had other records, the next producer's smaller batches will separate
		 * them.
		 */
		entry->suspect |= !remote->refused++;
		remote->refused_size += entry->size;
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
	    weir_producer_topic(push->dead_letters, 0)->id == entry->part->local->info.id)
		return false;
	headers = headers_for_weir(&message, entry->headers);
	error = weir_producer_send_sync(push->dead_letters, &message, DEAD_LETTER_TIMEOUT_MS, NULL,
					NULL);
	free(headers);
	if (error)
		note("cannot produce to '%s': %s", options.dead_letter, weir_strerror(error));
	return !error;
}

/* A dead letter in memory would be lost at a reboot, while the commit on disk would last. */
static bool dead_letter_lasts(struct push *push, const struct entry *entry)
{
	return !(weir_producer_topic(push->dead_letters, 0)->flags & WEIR_TOPIC_MEMORY) ||
	       (entry->part->local->info.flags & WEIR_TOPIC_MEMORY);
}

/*
 * Skip a record that Kafka refused. The kernel is told first: once a commit or a position has
 * passed the record, no later run sees it, and its producer would be told that it was replicated.
 */
bool set_aside(struct push *push, struct entry *entry)
{
	int error = weir_consumer_skip(push->sources.consumer, &entry->record);
	char *what;

	/* The partition is no longer ours, which the next poll tells. */
	if (error == -ESTALE || error == -ENODEV)
		return false;
	what = format_text("'%s' partition %u offset %" PRIu64 " (%zu bytes) is not in Kafka: %s",
			   entry->part->local->info.name, entry->record.partition,
			   entry->record.offset, entry->size, rd_kafka_err2str(entry->refusal));
	if (error) {
		note("%s; stopping, since its producer cannot be told: %s", what,
		     weir_strerror(error));
		push->fatal = true;
	} else if (!send_dead_letter(push, entry)) {
		note("%s; it is left out", what);
		push->status = EXIT_FAILURE;
	} else if (!dead_letter_lasts(push, entry)) {
		note("%s; it is set aside in '%s', but only in memory", what, options.dead_letter);
		push->status = EXIT_FAILURE;
	} else {
		note("%s; it is set aside in '%s'", what, options.dead_letter);
	}
	free(what);
	if (error)
		return false;
	entry->state = ENTRY_SKIPPED;
	push->set_aside++;
	return true;
}
