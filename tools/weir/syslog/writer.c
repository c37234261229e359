// SPDX-License-Identifier: GPL-2.0
/* Appending syslog messages to a topic, split if need be, and reporting those that are dropped. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include <weir/pieces.h>

#include "../../common/system.h"
#include "../record/drop_notice.h"
#include "../record/message.h"
#include "writer.h"

#define NOTICE_INTERVAL_NS NS_PER_SECOND

static const struct {
	const char *header;
	const char *state; /* of the topic */
} causes[LOSS_CAUSES] = {
	[LOST_FULL] = { "full", "full" },
	[LOST_UNAVAILABLE] = { "unavailable", "unavailable" },
	[LOST_SIZE] = { "size", "a queue with too low a --max-record" },
};

static bool is_losing(const struct topic_writer *writer)
{
	return writer->lost[LOST_FULL] || writer->lost[LOST_UNAVAILABLE];
}

static uint64_t total_lost(const struct topic_writer *writer)
{
	return writer->lost[LOST_FULL] + writer->lost[LOST_UNAVAILABLE] + writer->lost[LOST_SIZE];
}

/* The reader of our standard error may itself be blocked logging to us, so never wait for it. */
static bool stderr_is_writable(void)
{
	return poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0;
}

static void count_loss(struct topic_writer *writer, int error)
{
	bool full = error == -EAGAIN || error == -ENOBUFS || error == -ENOSPC;

	if (error == -EMSGSIZE && writer->is_queue) {
		writer->lost[LOST_SIZE]++;
		return;
	}
	if (!is_losing(writer) && stderr_is_writable())
		note("dropping records for '%s' until it takes them again: %s", writer->topic,
		     error == -EAGAIN ? "it is full, or its disk is stalled" :
					weir_strerror(error));
	writer->lost[full ? LOST_FULL : LOST_UNAVAILABLE]++;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	struct topic_writer *writer = context;
	uintptr_t reported = (uintptr_t)receipt->cookie;

	writer->receipts_owed--;
	writer->records_in_flight -= reported ?: 1;
	/* The module writes its own drop notice for records over the rate limit. */
	if (!receipt->error || (receipt->error == -ENOSR && !reported))
		return;
	count_loss(writer, receipt->error);
	/* The records that a failed notice counted must be reported by the next one. */
	if (reported)
		writer->lost[LOST_UNAVAILABLE] += reported - 1;
}

/* One partition keeps the messages in order. */
static uint32_t own_partition(const struct weir_message *message, uint32_t partitions,
			      void *context)
{
	static uint32_t pid;

	(void)message;
	(void)context;
	if (!pid)
		pid = getpid();
	return pid % partitions;
}

/*
 * Probe with an empty record. The ioctl always refuses it, but with EPERM if we lack the privilege.
 */
static bool may_relay(int fd)
{
	return ioctl(fd, WEIR_IOC_RELAY, &(struct weir_relay){ 0 }) && errno != EPERM;
}

static int open_producer(struct topic_writer *writer)
{
	const struct weir_producer_options options = WEIR_INIT(
		weir_producer_options, .flags = WEIR_PRODUCER_STAGED | WEIR_PRODUCER_NONBLOCK,
		.acks = WEIR_ACKS_APPENDED, .timeout_ms = WRITER_TIMEOUT_MS,
		.on_receipt = on_receipt, .context = writer, .partitioner = own_partition);
	static bool said;

	if (!said)
		note("without CAP_SYS_ADMIN, records carry this relay's identity, not their senders'");
	said = true;
	return weir_producer_open_fd(&writer->producer, writer->fd, &options);
}

static int read_limit(struct topic_writer *writer)
{
	struct weir_topic_info info = { 0 };

	if (ioctl(writer->fd, WEIR_IOC_INFO, &info))
		return -errno;
	if (info.flags & WEIR_TOPIC_COMPACT)
		return -ENOKEY;
	writer->max_record = info.max_record;
	writer->topic_id = info.id;
	writer->is_queue = info.flags & WEIR_TOPIC_FREE_FINISHED;
	return 0;
}

int writer_open(struct topic_writer *writer)
{
	int error;

	writer->fd = weir_stream_open(writer->topic, NULL);
	if (writer->fd < 0)
		return writer->fd;
	error = fcntl(writer->fd, F_SETFL, O_NONBLOCK) ? -errno : read_limit(writer);
	if (!error && !may_relay(writer->fd))
		error = open_producer(writer);
	if (error)
		writer_close(writer);
	return error;
}

void writer_close(struct topic_writer *writer)
{
	weir_producer_close(writer->producer);
	writer->producer = NULL;
	/*
	 * Records with no receipt may or may not be stored, and a loss is the safer thing to
	 * report.
	 */
	writer->lost[LOST_UNAVAILABLE] += writer->records_in_flight;
	writer->records_in_flight = 0;
	writer->receipts_owed = 0;
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = -1;
}

static int try_append(struct topic_writer *writer, const struct weir_message *message,
		      const struct weir_sender *sender)
{
	uint64_t records = (uintptr_t)message->cookie ?: 1;
	int error;

	if (!writer->producer)
		return weir_stream_relay(writer->fd, message, sender);
	writer->receipts_owed++;
	writer->records_in_flight += records;
	error = weir_producer_send_message(writer->producer, message);
	if (error) {
		writer->receipts_owed--;
		writer->records_in_flight -= records;
	}
	return error;
}

/* A topic that is losing records already is not waited for at all. */
static int append(struct topic_writer *writer, const struct weir_message *message,
		  const struct weir_sender *sender)
{
	int64_t deadline = steady_time() + WRITER_TIMEOUT_MS * NS_PER_MS;
	int error;

	while ((error = try_append(writer, message, sender)) == -EAGAIN && !is_losing(writer)) {
		struct pollfd room = { .fd = writer->fd, .events = POLLOUT };
		int64_t left = deadline - steady_time();

		if (left <= 0)
			break;
		if (writer->producer)
			room.fd = weir_producer_fd(writer->producer);
		poll(&room, 1, (int)(left / NS_PER_MS) + 1);
	}
	if (error == -ENODEV || error == -ESHUTDOWN)
		writer_close(writer);
	return error;
}

/* Append a drop notice like the module's own, with the relay as its sender. */
static void send_notice(struct topic_writer *writer, enum loss_cause cause)
{
	const char *word = causes[cause].header, *state = causes[cause].state;
	uint64_t count = writer->lost[cause];
	char number[24], text[96];
	struct weir_header headers[DROP_HEADERS];
	struct weir_message notice = WEIR_INIT(weir_message, .value = text, .headers = headers,
					       .header_count = DROP_HEADERS);
	const struct weir_sender self = own_sender("weir");

	snprintf(number, sizeof(number), "%" PRIu64, count);
	drop_headers(headers, number, word);
	notice.cookie = (void *)(uintptr_t)count; /* NOLINT(performance-no-int-to-ptr) */
	notice.value_length = snprintf(text, sizeof(text),
				       "weir: dropped %s records: the topic was %s", number, state);
	if (append(writer, &notice, &self))
		return;
	writer->lost[cause] -= count;
	writer->next_notice = steady_time() + NOTICE_INTERVAL_NS;
	if (stderr_is_writable())
		note("dropped %s records while '%s' was %s", number, writer->topic, state);
}

static void report_losses(struct topic_writer *writer)
{
	if (!total_lost(writer) || steady_time() < writer->next_notice)
		return;
	for (int cause = 0; cause < LOSS_CAUSES && writer->fd >= 0; cause++)
		if (writer->lost[cause])
			send_notice(writer, cause);
}

/* What a record with @message's headers has left for its value. */
static size_t room_beside(const struct topic_writer *writer, const struct weir_message *message)
{
	uint64_t extras = message_extras_length(message);

	return writer->max_record - MIN(extras, writer->max_record);
}

/*
 * Prepare the record that ends a partly stored message. Readers would otherwise join the sender's
 * next message to the pieces that were stored.
 */
static void owe_end(struct topic_writer *writer, const struct weir_message *piece,
		    const struct weir_sender *sender)
{
	size_t size = sizeof(struct line_end) + sender->comm_length + sender->cgroup_length;
	struct line_end *end;
	char *to;

	for (size_t i = 0; i < piece->header_count; i++)
		size += piece->headers[i].value_length;
	end = must(malloc(size));
	to = end->bytes;
	end->message = WEIR_INIT(weir_message, .value = "", .flags = WEIR_UNTERMINATED,
				 .headers = end->headers, .header_count = piece->header_count);
	for (size_t i = 0; i < piece->header_count; i++) {
		end->headers[i] = piece->headers[i];
		end->headers[i].value = keep_bytes(&to, piece->headers[i].value,
						   piece->headers[i].value_length);
	}
	end->sender = *sender;
	end->sender.comm = keep_bytes(&to, sender->comm, sender->comm_length);
	end->sender.cgroup = keep_bytes(&to, sender->cgroup, sender->cgroup_length);
	end->topic_id = writer->topic_id;
	writer->owed_end = end;
}

static int send_owed_end(struct topic_writer *writer)
{
	struct line_end *end = writer->owed_end;
	int error = 0;

	if (end && end->topic_id == writer->topic_id)
		error = append(writer, &end->message, &end->sender);
	/* If max_record was lowered, the record will never fit, and must not block all others. */
	if (error && error != -EMSGSIZE)
		return error;
	free(end);
	writer->owed_end = NULL;
	return 0;
}

/*
 * Split the message over as many records as it needs. Each has the headers, so that a filter finds
 * them all.
 */
static int send_pieces(struct topic_writer *writer, const struct weir_message *message,
		       const struct weir_message *whole, const struct weir_sender *sender)
{
	size_t room = room_beside(writer, message), left;
	struct weir_message piece = *message;
	bool begun = false;
	int error;

	if (!room || (room < message->value_length && room < writer->max_record / 2)) {
		piece = *whole;
		if (!room_beside(writer, &piece))
			piece.header_count = 0;
		room = room_beside(writer, &piece);
	}
	left = piece.value_length;
	/* A worker would take each piece for a job. */
	if (left > room && writer->is_queue)
		return -EMSGSIZE;
	do {
		piece.value_length = MIN(left, room);
		if (left > room)
			piece.value_length = room - weir_utf8_unfinished(piece.value, room) ?: room;
		left -= piece.value_length;
		piece.flags = left ? piece.flags | WEIR_CONTINUED : piece.flags & ~WEIR_CONTINUED;
		error = append(writer, &piece, sender);
		piece.value = (const char *)piece.value + piece.value_length;
		begun |= !error;
	} while (left && !error);
	if (error && begun)
		owe_end(writer, &piece, sender);
	return error;
}

static int try_send(struct topic_writer *writer, const struct weir_message *message,
		    const struct weir_message *whole, const struct weir_sender *sender)
{
	bool stopped;
	int error;

	report_losses(writer);
	if (writer->fd < 0) {
		error = writer_open(writer);
		if (error)
			return error;
		report_losses(writer);
	}
	/* The limit can be altered at any time. */
	error = read_limit(writer);
	/* The node outlives a stop, and meanwhile takes what a topic that drops can queue. */
	stopped = error == -ESHUTDOWN && !writer->producer;
	if (error && !stopped) {
		writer_close(writer);
		return error;
	}
	error = send_owed_end(writer) ?: send_pieces(writer, message, whole, sender);
	return stopped && error == -EAGAIN ? -ESHUTDOWN : error;
}

void writer_send(struct topic_writer *writer, const struct weir_message *message,
		 const struct weir_message *whole, const struct weir_sender *sender)
{
	bool was_open = writer->fd >= 0;
	int error = try_send(writer, message, whole, sender);

	/* The topic that we had open has gone, but may be back already. */
	if (error && was_open && writer->fd < 0)
		error = try_send(writer, message, whole, sender);
	if (error)
		count_loss(writer, error);
}

bool writer_poll(struct topic_writer *writer)
{
	if (writer->receipts_owed)
		weir_producer_poll(writer->producer, 0);
	if (total_lost(writer) && writer->fd < 0)
		writer_open(writer);
	if (writer->fd >= 0)
		send_owed_end(writer);
	report_losses(writer);
	return writer->receipts_owed || total_lost(writer) || writer->owed_end;
}

int writer_finish(struct topic_writer *writer, int64_t deadline)
{
	int64_t left;

	writer->next_notice = 0;
	writer_poll(writer);
	left = deadline - steady_time();
	if (writer->receipts_owed && left > 0)
		weir_producer_flush(writer->producer, (int)(left / NS_PER_MS));
	writer_close(writer);
	free(writer->owed_end);
	writer->owed_end = NULL;
	if (!total_lost(writer))
		return EXIT_SUCCESS;
	return fail("dropped %" PRIu64 " records that '%s' could not take", total_lost(writer),
		    writer->topic);
}
