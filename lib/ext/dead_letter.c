// SPDX-License-Identifier: MIT
/* Copying a rejected job to the dead-letter topic, with headers that say where it came from. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/node.h"
#include "ext.h"

#define SEND_TIMEOUT_MS 30000
/* Reading the job again may take as long as sending it. */
#define LONGEST_WAIT_MS (2ULL * SEND_TIMEOUT_MS)
#define ORIGIN_HEADERS 9

struct letter {
	struct weir_header *headers;
	size_t count;
	size_t origin_count;
	char numbers[ORIGIN_HEADERS][sizeof("18446744073709551615")];
};

/* A job on disk must not move to a topic in memory, where a reboot would lose its only copy. */
static bool is_less_durable(const struct weir_topic_info *dead, const struct weir_topic_info *queue)
{
	return dead->flags & ~queue->flags & WEIR_TOPIC_MEMORY;
}

static int start_producer(struct weir_producer *producer, int fd, uint32_t acks)
{
	int error;

	weir_producer_init(producer, &WEIR_INIT(weir_producer_options, .acks = acks,
						.timeout_ms = SEND_TIMEOUT_MS));
	error = weir_producer_start(producer, fd);
	if (error)
		weir_producer_destroy(producer);
	return error;
}

static int open_producer(struct weir_dead_letter *dead_letter, int fd)
{
	struct weir_producer *producer = malloc(sizeof(*producer));
	int error = producer ? start_producer(producer, fd, WEIR_ACKS_SYNCED) : -ENOMEM;

	/* A topic in memory, or in a store on tmpfs, cannot sync. */
	if (error == -EOPNOTSUPP)
		error = start_producer(producer, fd, WEIR_ACKS_APPENDED);
	if (error)
		free(producer);
	else
		dead_letter->producer = producer;
	return error;
}

int weir_dead_letter_open(struct weir_dead_letter *dead_letter, const char *topic, int node)
{
	struct weir_topic_info queue, info;
	int fd = weir_node_open_info(topic, O_WRONLY, &info);
	int error;

	if (fd < 0)
		return fd;
	error = weir_node_info(node, &queue);
	if (!error && info.id == queue.id)
		error = -EINVAL;
	if (!error)
		error = is_less_durable(&info, &queue) ? -EOPNOTSUPP :
							 open_producer(dead_letter, fd);
	close(fd);
	if (error)
		return error;
	dead_letter->node = fcntl(node, F_DUPFD_CLOEXEC, 0);
	return dead_letter->node < 0 ? -errno : 0;
}

void weir_dead_letter_close(struct weir_dead_letter *dead_letter)
{
	if (!dead_letter->producer)
		return;
	if (dead_letter->node >= 0)
		close(dead_letter->node);
	if (weir_handle_is_ours(&dead_letter->producer->handle))
		weir_producer_finish(dead_letter->producer);
	weir_producer_destroy(dead_letter->producer);
	free(dead_letter->producer);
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
		       const struct weir_record *record, const struct weir_sender *sender)
{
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
	for (size_t i = 0; i < letter->origin_count; i++)
		if (header->name_length == letter->headers[i].name_length &&
		    memcmp(header->name, letter->headers[i].name, header->name_length) == 0)
			return true;
	return false;
}

/*
 * Add the record's own headers, except any with the name of one that add_origin() added. Its delay
 * is left out too, since that is over.
 */
static int add_own(struct letter *letter, const struct weir_record *record)
{
	size_t place = 0;

	for (uint32_t i = 0; i < record->header_count; i++) {
		struct weir_header *header = &letter->headers[letter->count];

		if (weir_record_header(record, &place, header) != 1)
			return -EBADMSG;
		letter->count += !names_origin(letter, header) &&
				 !weir_names_delay(header->name, header->name_length);
	}
	return 0;
}

/* @job is the struct that the worker was given. @record is the same job, with its bytes lent. */
static int send_letter(struct weir_consumer *consumer, const struct weir_record *job,
		       const struct weir_record *record, const char *reason)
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
	add_origin(&letter, consumer, job, weir_record_sender(record));
	if (*reason)
		add_text(&letter, "weir.reason", reason);
	letter.origin_count = letter.count;
	error = add_own(&letter, record);
	message.header_count = letter.count;
	if (!error)
		error = weir_producer_send_sync(weir_ext_consumer(consumer)->dead_letter.producer,
						&message, SEND_TIMEOUT_MS, NULL, NULL);
	free(letter.headers);
	return error;
}

/* Read the job again with a second consumer, since a later poll has taken its bytes back. */
static int read_and_send(struct weir_consumer *consumer, const struct weir_record *job,
			 const char *reason)
{
	const struct weir_consumer_options options =
		WEIR_INIT(weir_consumer_options,
			  .flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END,
			  .partition = job->partition, .whence = WEIR_SEEK_OFFSET,
			  .from = job->offset, .max_records = 1);
	const char *topic = consumer->handle.topics[job->topic].info.name;
	int node = job->topic ? weir_node_open(topic, O_RDONLY) :
				weir_ext_consumer(consumer)->dead_letter.node;
	struct weir_consumer reader;
	int result;

	if (node < 0)
		return node;
	weir_consumer_init(&reader, &options);
	result = weir_consumer_start(&reader, node);
	if (job->topic)
		close(node);
	if (!result)
		result = weir_consumer_poll(&reader, 1, SEND_TIMEOUT_MS);
	/* Compaction may have removed the job since it was taken, and then this is a later record. */
	if (result > 0 && weir_consumer_record(&reader, 0)->offset != job->offset)
		result = -ENODATA;
	if (result > 0)
		result = send_letter(consumer, job, weir_consumer_record(&reader, 0), reason);
	weir_consumer_destroy(&reader);
	return result;
}

int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record,
			  const char *reason)
{
	struct weir_producer *producer = weir_ext_consumer(consumer)->dead_letter.producer;
	const struct weir_topic_info *dead = weir_producer_topic(producer, 0);
	uint32_t lease_ms = weir_min(consumer->options.lease_ms + LONGEST_WAIT_MS, UINT32_MAX);
	/* Extend the lease, to check that the job is still ours and to keep it during the send. */
	int error = weir_consumer_extend(consumer, record, lease_ms);

	if (error)
		return error;
	/* weir_dead_letter_open() checked only the worker's first topic. */
	if (dead && is_less_durable(dead, &consumer->handle.topics[record->topic].info))
		return -EOPNOTSUPP;
	for (uint32_t i = 0; i < consumer->batch.count; i++) {
		const struct weir_record *lent = &consumer->batch.slots[i].record;

		if (lent->offset == record->offset && lent->partition == record->partition &&
		    lent->topic == record->topic)
			return send_letter(consumer, record, lent, reason);
	}
	return read_and_send(consumer, record, reason);
}
