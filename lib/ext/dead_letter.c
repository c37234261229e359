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
/* Reading the job again may take as long as sending it. */
#define LONGEST_WAIT_MS (2ULL * SEND_TIMEOUT_MS)
#define ORIGIN_HEADERS 9

struct letter {
	struct weir_header *headers;
	size_t count;
	size_t origin_count;
	char numbers[ORIGIN_HEADERS][sizeof("18446744073709551615")];
};

/* A reboot would take the only copy of a job that was on disk. */
static bool is_less_durable(const struct weir_topic_info *dead, const struct weir_topic_info *queue)
{
	return dead->flags & ~queue->flags & WEIR_TOPIC_MEMORY;
}

static int open_producer(struct weir_worker *worker, int fd)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options,
							 .acks = WEIR_ACKS_SYNCED,
							 .timeout_ms = SEND_TIMEOUT_MS);
	int error = weir_producer_open_fd(&worker->dead_letters, fd, &options);

	if (error != -EOPNOTSUPP)
		return error;
	/* A topic in memory, or in a store on tmpfs, can promise no more than this. */
	options.acks = WEIR_ACKS_APPENDED;
	return weir_producer_open_fd(&worker->dead_letters, fd, &options);
}

int weir_dead_letter_open(struct weir_worker *worker, const char *topic, int node)
{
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
	if (!error && is_less_durable(&info, &queue))
		error = -EOPNOTSUPP;
	if (!error)
		error = open_producer(worker, fd);
	close(fd);
	if (error)
		return error;
	worker->node = fcntl(node, F_DUPFD_CLOEXEC, 0);
	return worker->node < 0 ? -errno : 0;
}

void weir_dead_letter_close(struct weir_worker *worker)
{
	if (worker->dead_letters && worker->node >= 0)
		close(worker->node);
	weir_producer_close(worker->dead_letters);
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

/* @job is what the worker was given, and @record the same one, lent now. */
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
		error = weir_producer_send_sync(consumer->worker.dead_letters, &message,
						SEND_TIMEOUT_MS, NULL, NULL);
	free(letter.headers);
	return error;
}

/* For a job whose bytes went back with an earlier poll. */
static int read_and_send(struct weir_consumer *consumer, const struct weir_record *job,
			 const char *reason)
{
	const struct weir_consumer_options options =
		WEIR_INIT(weir_consumer_options,
			  .flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END,
			  .partition = job->partition, .whence = WEIR_SEEK_OFFSET,
			  .from = job->offset, .max_records = 1);
	const char *topic = consumer->handle.topics[job->topic].info.name;
	struct weir_consumer *reader;
	int result = job->topic ? weir_consumer_open(&reader, topic, &options) :
				  weir_consumer_open_fd(&reader, consumer->worker.node, &options);

	if (result)
		return result;
	result = weir_consumer_poll(reader, 1, SEND_TIMEOUT_MS);
	if (result > 0)
		result = send_letter(consumer, job, weir_consumer_record(reader, 0), reason);
	weir_consumer_close(reader);
	return result;
}

int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record,
			  const char *reason)
{
	const struct weir_topic_info *dead = weir_producer_topic(consumer->worker.dead_letters, 0);
	uint32_t lease_ms = weir_min(consumer->options.lease_ms + LONGEST_WAIT_MS, UINT32_MAX);
	/* A job that is another's by now must not be sent, and nobody may take it while we wait. */
	int error = weir_consumer_extend(consumer, record, lease_ms);

	if (error)
		return error;
	/* The open saw only the worker's first topic. */
	if (dead && is_less_durable(dead, &consumer->handle.topics[record->topic].info))
		return -EOPNOTSUPP;
	for (uint32_t i = 0; i < consumer->loan.count; i++) {
		const struct weir_record *lent = &consumer->loan.slots[i].record;

		if (lent->offset == record->offset && lent->partition == record->partition &&
		    lent->topic == record->topic)
			return send_letter(consumer, record, lent, reason);
	}
	return read_and_send(consumer, record, reason);
}
