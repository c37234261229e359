// SPDX-License-Identifier: GPL-2.0
/* A record's origin and sender, into Kafka's headers and back. */
#include <weir/delay.h>

#include "../common/report.h"
#include "../common/text.h"
#include "headers.h"

#define ORIGIN "weir.origin."
#define SENDER "weir.sender."
/* Goes before the name of a record's own header, where that would pass for the mirror's. */
#define OWN "weir.own."
/* Its value is the local topic's id, so that a copy in another topic does not count as pulled. */
#define PULLED "weir.pulled"
#define BOOT_ID_SIZE 16

static struct words id_words(const struct weir_topic_info *topic)
{
	struct words words;

	snprintf(words.text, sizeof(words.text), "%016" PRIx64, (uint64_t)topic->id);
	return words;
}

static bool starts_with(const char *name, size_t length, const char *prefix)
{
	return length >= strlen(prefix) && !memcmp(name, prefix, strlen(prefix));
}

static bool equals(const void *bytes, size_t length, const char *text)
{
	return bytes && length == strlen(text) && !memcmp(bytes, text, length);
}

static bool is_mirrors(const char *name, size_t length)
{
	return starts_with(name, length, ORIGIN) || starts_with(name, length, SENDER);
}

static void add_text(rd_kafka_headers_t *headers, const char *name, const char *text)
{
	rd_kafka_header_add(headers, name, -1, text, -1);
}

static void add_number(rd_kafka_headers_t *headers, const char *name, int64_t number)
{
	struct words words;

	snprintf(words.text, sizeof(words.text), "%" PRId64, number);
	add_text(headers, name, words.text);
}

static void add_own(rd_kafka_headers_t *headers, const struct weir_header *own)
{
	size_t length = own->name_length;
	char *name;

	if (!is_mirrors(own->name, length) && !starts_with(own->name, length, OWN)) {
		rd_kafka_header_add(headers, own->name, length, own->value, own->value_length);
		return;
	}
	name = must(malloc(strlen(OWN) + length));
	memcpy(mempcpy(name, OWN, strlen(OWN)), own->name, length);
	rd_kafka_header_add(headers, name, strlen(OWN) + length, own->value, own->value_length);
	free(name);
}

static void add_sender(rd_kafka_headers_t *headers, const struct weir_sender *sender)
{
	const char *otherwise = sender->relayed ? "relayed" : "claimed";
	char boot_id[2 * BOOT_ID_SIZE + 1];

	add_text(headers, SENDER "trust", sender->attested ? "attested" : otherwise);
	add_number(headers, SENDER "pid", sender->pid);
	add_number(headers, SENDER "uid", sender->uid);
	add_number(headers, SENDER "gid", sender->gid);
	if (sender->comm)
		rd_kafka_header_add(headers, SENDER "comm", -1, sender->comm, sender->comm_length);
	if (sender->cgroup)
		rd_kafka_header_add(headers, SENDER "cgroup", -1, sender->cgroup,
				    sender->cgroup_length);
	if (!sender->boot_id)
		return;
	for (size_t i = 0; i < BOOT_ID_SIZE; i++)
		snprintf(boot_id + 2 * i, 3, "%02x", sender->boot_id[i]);
	add_text(headers, SENDER "boot_id", boot_id);
}

uint32_t content_checksum(const void *key, size_t key_length, const void *value,
			  size_t value_length)
{
	return 31 * weir_key_partition(key ?: "", key_length, UINT32_MAX) +
	       weir_key_partition(value ?: "", value_length, UINT32_MAX);
}

rd_kafka_headers_t *headers_for_kafka(const struct weir_record *record,
				      const struct weir_topic_info *topic)
{
	rd_kafka_headers_t *headers = must(rd_kafka_headers_new(record->header_count + 16));
	struct weir_header own;
	size_t place = 0;

	while (weir_record_header(record, &place, &own) == 1)
		add_own(headers, &own);
	add_text(headers, ORIGIN "host", options.host);
	add_text(headers, ORIGIN "topic", topic->name);
	add_text(headers, ORIGIN "topic_id", id_words(topic).text);
	add_number(headers, ORIGIN "partition", record->partition);
	add_number(headers, ORIGIN "epoch", record->epoch);
	add_number(headers, ORIGIN "offset", record->offset);
	add_number(headers, ORIGIN "time", record->time);
	add_number(headers, ORIGIN "checksum",
		   content_checksum(record->key, record->key_length, record->value,
				    record->value_length));
	if (record->flags & WEIR_HAS_EVENT_TIME)
		add_number(headers, ORIGIN "event_time", record->event_time);
	if (record->flags & WEIR_CONTINUED)
		add_text(headers, ORIGIN "continued", "true");
	if (record->flags & WEIR_UNTERMINATED)
		add_text(headers, ORIGIN "unterminated", "true");
	add_sender(headers, weir_record_sender(record));
	return headers;
}

static bool get_at(const rd_kafka_headers_t *headers, size_t index, struct weir_header *header)
{
	if (!headers || rd_kafka_header_get_all(headers, index, &header->name, &header->value,
						&header->value_length))
		return false;
	header->name_length = strlen(header->name);
	return true;
}

size_t headers_size(const rd_kafka_headers_t *headers)
{
	struct weir_header header;
	size_t size = 0;

	for (size_t i = 0; get_at(headers, i, &header); i++)
		size += header.name_length + header.value_length;
	return size;
}

/* The array has room for the one more header that headers_restore() adds. */
void *headers_for_weir(struct weir_message *message, const rd_kafka_headers_t *headers)
{
	size_t count = headers ? rd_kafka_header_cnt(headers) : 0;
	struct weir_header *all = must(calloc(count + 1, sizeof(*all)));

	for (size_t i = 0; i < count; i++)
		get_at(headers, i, &all[i]);
	message->headers = all;
	message->header_count = count;
	return all;
}

static bool has_text(const rd_kafka_headers_t *headers, const char *name, const char *text)
{
	const void *value;
	size_t length;

	return headers && !rd_kafka_header_get_last(headers, name, &value, &length) &&
	       equals(value, length, text);
}

static bool get_number(const rd_kafka_headers_t *headers, const char *name, int64_t *number)
{
	const void *value;
	size_t length;
	int64_t read;
	char *end;

	if (!headers || rd_kafka_header_get_last(headers, name, &value, &length) || !length)
		return false;
	/* librdkafka ends each value with a NUL. */
	errno = 0;
	read = strtoll(value, &end, 10);
	if (errno || end != (const char *)value + length)
		return false;
	*number = read;
	return true;
}

/* weir refuses a record with a delay that is not valid, and pull could never get past it. */
static void rename_bad_delay(struct weir_header *header)
{
	const struct weir_header_view view = { .value = header->value,
					       .name_length = header->name_length,
					       .value_length = header->value_length };
	struct weir_delay delay;

	if (weir_names_delay(header->name, header->name_length) && !weir_delay_parse(&view, &delay))
		header->name = delay.is_time ? "weir_at" : "weir_delay";
}

void *headers_restore(struct weir_message *message, const rd_kafka_headers_t *headers,
		      const struct weir_topic_info *topic)
{
	struct weir_header *all = headers_for_weir(message, headers);
	static struct words id;
	int64_t partition;

	for (size_t i = 0; i < message->header_count; i++)
		rename_bad_delay(&all[i]);
	id = id_words(topic);
	all[message->header_count++] = (struct weir_header){ PULLED, strlen(PULLED), id.text,
							     strlen(id.text) };
	if (get_number(headers, ORIGIN "partition", &partition) && partition >= 0 &&
	    partition < topic->partitions)
		message->partition = partition;
	if (get_number(headers, ORIGIN "event_time", &message->event_time) ||
	    get_number(headers, ORIGIN "time", &message->event_time))
		message->flags |= WEIR_HAS_EVENT_TIME;
	if (has_text(headers, ORIGIN "continued", "true"))
		message->flags |= WEIR_CONTINUED;
	else if (has_text(headers, ORIGIN "unterminated", "true"))
		message->flags |= WEIR_UNTERMINATED;
	return all;
}

/*
 * Whether pull stored @record. Pull puts its mark last, where a dead letter never has it. A sender
 * that forges both the mark and the mirror's comm keeps only its own record from being pushed.
 */
bool was_pulled_into(const struct weir_record *record, const struct weir_topic_info *topic)
{
	const struct weir_sender *sender;
	struct weir_header header;
	bool marked = false;
	size_t place = 0;

	while (weir_record_header(record, &place, &header) == 1)
		marked = equals(header.name, header.name_length, PULLED) &&
			 equals(header.value, header.value_length, id_words(topic).text);
	if (!marked)
		return false;
	sender = weir_record_sender(record);
	return sender->attested && equals(sender->comm, sender->comm_length, PULL_COMM);
}

bool was_pushed_from(const rd_kafka_message_t *message, const rd_kafka_headers_t *headers,
		     const struct weir_topic_info *topic, struct origin *origin)
{
	int64_t partition, epoch, offset, time, checksum;

	if (!has_text(headers, ORIGIN "topic_id", id_words(topic).text) ||
	    !has_text(headers, ORIGIN "host", options.host) ||
	    !get_number(headers, ORIGIN "partition", &partition) ||
	    !get_number(headers, ORIGIN "epoch", &epoch) ||
	    !get_number(headers, ORIGIN "offset", &offset) ||
	    !get_number(headers, ORIGIN "time", &time) || partition < 0 ||
	    partition >= WEIR_PARTITIONS_MAX)
		return false;
	*origin = (struct origin){ partition, epoch, offset, time };
	/* Stream processors copy a record's headers to what they make of it. */
	return !get_number(headers, ORIGIN "checksum", &checksum) ||
	       checksum == content_checksum(message->key, message->key_len, message->payload,
					    message->len);
}
