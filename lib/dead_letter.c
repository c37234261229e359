// SPDX-License-Identifier: MIT
/* A rejected record's copy, with headers that say where it came from. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "consumer.h"
#include "node.h"

#define SEND_TIMEOUT_MS 30000
#define ORIGIN_HEADERS 8

struct letter {
	struct weir_header *headers;
	size_t count;
	char numbers[ORIGIN_HEADERS][sizeof("18446744073709551615")];
};

int weir_dead_letter_open(struct weir_producer **producer, const char *topic, int node)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options);
	struct weir_topic_info queue, info;
	int fd = weir_node_open(topic, O_WRONLY);
	int error;

	if (fd < 0)
		return fd;
	error = weir_node_info(fd, &info);
	if (!error)
		error = weir_node_info(node, &queue);
	if (!error && info.id == queue.id)
		error = -EINVAL;
	if (!error) {
		options.acks = info.flags & WEIR_TOPIC_MEMORY ? WEIR_ACKS_APPENDED :
								WEIR_ACKS_SYNCED;
		options.timeout_ms = SEND_TIMEOUT_MS;
		error = weir_producer_open_fd(producer, fd, &options);
	}
	close(fd);
	return error;
}

static void add_text(struct letter *letter, const char *name, const char *text)
{
	letter->headers[letter->count++] = (struct weir_header){
		.name = name,
		.name_length = strlen(name),
		.value = text,
		.value_length = strlen(text),
	};
}

static void add_number(struct letter *letter, const char *name, uint64_t number)
{
	char *text = letter->numbers[letter->count];

	(void)snprintf(text, sizeof(letter->numbers[0]), "%" PRIu64, number);
	add_text(letter, name, text);
}

static void add_origin(struct letter *letter, const struct weir_consumer *consumer,
		       const struct weir_record *record)
{
	const struct weir_sender *sender = weir_record_sender(record);

	add_text(letter, "weir.topic", consumer->handle.topics[record->topic].info.name);
	add_number(letter, "weir.partition", record->partition);
	add_number(letter, "weir.offset", record->offset);
	add_number(letter, "weir.epoch", record->epoch);
	add_text(letter, "weir.group", consumer->group);
	add_number(letter, "weir.deliveries", record->deliveries);
	add_number(letter, "weir.pid", sender->pid);
	add_number(letter, "weir.uid", sender->uid);
}

static bool names_origin(const struct letter *letter, const struct weir_header *header)
{
	for (size_t i = 0; i < ORIGIN_HEADERS; i++)
		if (header->name_length == letter->headers[i].name_length &&
		    memcmp(header->name, letter->headers[i].name, header->name_length) == 0)
			return true;
	return false;
}

/* The record's own headers follow, but for any that would pass for its origin. */
static int add_own(struct letter *letter, const struct weir_record *record)
{
	size_t place = 0;

	for (uint32_t i = 0; i < record->header_count; i++) {
		struct weir_header *header = &letter->headers[letter->count];

		if (weir_record_header(record, &place, header) != 1)
			return -EBADMSG;
		letter->count += !names_origin(letter, header);
	}
	return 0;
}

int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record)
{
	struct letter letter = {
		.headers = calloc((size_t)record->header_count + ORIGIN_HEADERS,
				  sizeof(*letter.headers)),
	};
	struct weir_message message = {
		.size = sizeof(message),
		.value = record->value,
		.value_length = record->value_length,
		.key = record->key,
		.key_length = record->key_length,
		.headers = letter.headers,
		.event_time = record->event_time,
		.flags = record->flags,
	};
	int error;

	if (!letter.headers)
		return -ENOMEM;
	add_origin(&letter, consumer, record);
	error = add_own(&letter, record);
	message.header_count = letter.count;
	if (!error)
		error = weir_producer_send_sync(consumer->worker.dead_letters, &message,
						SEND_TIMEOUT_MS, NULL, NULL);
	free(letter.headers);
	return error;
}
