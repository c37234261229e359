// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include <weir/pieces.h>

#include "message.h"
#include "syslog_outlet.h"

#define NOTICE_INTERVAL_NS NS_PER_SECOND

static const struct {
	const char *header;
	const char *state; /* of the topic */
} causes[LOSS_CAUSES] = {
	[LOST_FULL] = { "full", "full" },
	[LOST_UNAVAILABLE] = { "unavailable", "unavailable" },
	[LOST_SIZE] = { "size", "a queue with too low a --max-record" },
};

static bool is_losing(const struct outlet *outlet)
{
	return outlet->lost[LOST_FULL] || outlet->lost[LOST_UNAVAILABLE];
}

static uint64_t total_lost(const struct outlet *outlet)
{
	return outlet->lost[LOST_FULL] + outlet->lost[LOST_UNAVAILABLE] + outlet->lost[LOST_SIZE];
}

/* Whoever reads our errors may be stuck too, perhaps in logging to us. */
static bool may_speak(void)
{
	return poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0;
}

static void count_loss(struct outlet *outlet, int error)
{
	bool full = error == -EAGAIN || error == -ENOBUFS || error == -ENOSPC;

	if (error == -EMSGSIZE && outlet->is_queue) {
		outlet->lost[LOST_SIZE]++;
		return;
	}
	if (!is_losing(outlet) && may_speak())
		note("dropping records for '%s' until it takes them again: %s", outlet->topic,
		     error == -EAGAIN ? "it is full, or its disk is stalled" :
					weir_strerror(error));
	outlet->lost[full ? LOST_FULL : LOST_UNAVAILABLE]++;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	struct outlet *outlet = context;
	uintptr_t told = (uintptr_t)receipt->cookie;

	outlet->receipts_owed--;
	outlet->records_at_stake -= told ?: 1;
	/* The module tells of what is over the rate. */
	if (!receipt->error || (receipt->error == -ENOSR && !told))
		return;
	count_loss(outlet, receipt->error);
	/* A notice that fails leaves its records untold. */
	if (told)
		outlet->lost[LOST_UNAVAILABLE] += told - 1;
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

/* An empty record is refused either way, but for lack of privilege first. */
static bool may_relay(int fd)
{
	return ioctl(fd, WEIR_IOC_RELAY, &(struct weir_relay){ 0 }) && errno != EPERM;
}

static int open_producer(struct outlet *outlet)
{
	const struct weir_producer_options options = WEIR_INIT(
		weir_producer_options, .flags = WEIR_PRODUCER_STAGED | WEIR_PRODUCER_NONBLOCK,
		.acks = WEIR_ACKS_APPENDED, .timeout_ms = OUTLET_PATIENCE_MS,
		.on_receipt = on_receipt, .context = outlet, .partitioner = own_partition);
	static bool said;

	if (!said)
		note("without CAP_SYS_ADMIN, records carry this relay's identity, not their senders'");
	said = true;
	return weir_producer_open_fd(&outlet->producer, outlet->fd, &options);
}

static int read_limit(struct outlet *outlet)
{
	struct weir_topic_info info = { 0 };

	if (ioctl(outlet->fd, WEIR_IOC_INFO, &info))
		return -errno;
	outlet->max_record = info.max_record;
	outlet->topic_id = info.id;
	outlet->is_queue = info.flags & WEIR_TOPIC_FREE_FINISHED;
	return 0;
}

int outlet_open(struct outlet *outlet)
{
	int error;

	outlet->fd = weir_stream_open(outlet->topic, NULL);
	if (outlet->fd < 0)
		return outlet->fd;
	error = fcntl(outlet->fd, F_SETFL, O_NONBLOCK) ? -errno : read_limit(outlet);
	if (!error && !may_relay(outlet->fd))
		error = open_producer(outlet);
	if (error)
		outlet_close(outlet);
	return error;
}

void outlet_close(struct outlet *outlet)
{
	weir_producer_close(outlet->producer);
	outlet->producer = NULL;
	/* Their fate is unknown, and a loss is the safer thing to report. */
	outlet->lost[LOST_UNAVAILABLE] += outlet->records_at_stake;
	outlet->records_at_stake = 0;
	outlet->receipts_owed = 0;
	if (outlet->fd >= 0)
		close(outlet->fd);
	outlet->fd = -1;
}

static int try_append(struct outlet *outlet, const struct weir_message *message,
		      const struct weir_sender *sender)
{
	uint64_t stake = (uintptr_t)message->cookie ?: 1;
	int error;

	if (!outlet->producer)
		return weir_stream_relay(outlet->fd, message, sender);
	outlet->receipts_owed++;
	outlet->records_at_stake += stake;
	error = weir_producer_send_message(outlet->producer, message);
	if (error) {
		outlet->receipts_owed--;
		outlet->records_at_stake -= stake;
	}
	return error;
}

/* A topic that is losing records already is not waited for at all. */
static int append(struct outlet *outlet, const struct weir_message *message,
		  const struct weir_sender *sender)
{
	int64_t deadline = steady_time() + OUTLET_PATIENCE_MS * NS_PER_MS;
	int error;

	while ((error = try_append(outlet, message, sender)) == -EAGAIN && !is_losing(outlet)) {
		struct pollfd room = { .fd = outlet->fd, .events = POLLOUT };
		int64_t left = deadline - steady_time();

		if (left <= 0)
			break;
		if (outlet->producer)
			room.fd = weir_producer_fd(outlet->producer);
		poll(&room, 1, (int)(left / NS_PER_MS) + 1);
	}
	if (error == -ENODEV || error == -ESHUTDOWN)
		outlet_close(outlet);
	return error;
}

/* Like the module's own notices, but in the relay's name. */
static void send_notice(struct outlet *outlet, enum loss_cause cause)
{
	const char *word = causes[cause].header, *state = causes[cause].state;
	uint64_t count = outlet->lost[cause];
	char number[24], text[96];
	const struct weir_header headers[] = {
		{ WEIR_HEADER_DROPPED, strlen(WEIR_HEADER_DROPPED), number,
		  snprintf(number, sizeof(number), "%" PRIu64, count) },
		{ WEIR_HEADER_CAUSE, strlen(WEIR_HEADER_CAUSE), word, strlen(word) },
	};
	struct weir_message notice = WEIR_INIT(weir_message, .value = text, .headers = headers,
					       .header_count = ARRAY_SIZE(headers));
	const struct weir_sender self = {
		.pid = getpid(),
		.uid = getuid(),
		.gid = getgid(),
		.comm = "weir",
		.comm_length = strlen("weir"),
	};

	notice.cookie = (void *)(uintptr_t)count; /* NOLINT(performance-no-int-to-ptr) */
	notice.value_length = snprintf(text, sizeof(text),
				       "weir: dropped %s records: the topic was %s", number, state);
	if (append(outlet, &notice, &self))
		return;
	outlet->lost[cause] -= count;
	outlet->next_notice = steady_time() + NOTICE_INTERVAL_NS;
	if (may_speak())
		note("dropped %s records while '%s' was %s", number, outlet->topic, state);
}

static void tell_losses(struct outlet *outlet)
{
	if (!total_lost(outlet) || steady_time() < outlet->next_notice)
		return;
	for (int cause = 0; cause < LOSS_CAUSES && outlet->fd >= 0; cause++)
		if (outlet->lost[cause])
			send_notice(outlet, cause);
}

/* What a record with @message's headers has left for its value. */
static size_t room_beside(const struct outlet *outlet, const struct weir_message *message)
{
	uint64_t extras = message_extras_length(message);

	return outlet->max_record - MIN(extras, outlet->max_record);
}

/* Readers would otherwise join the sender's next message to the pieces that were stored. */
static void owe_end(struct outlet *outlet, const struct weir_message *piece,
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
	end->topic_id = outlet->topic_id;
	outlet->owed_end = end;
}

static int send_owed_end(struct outlet *outlet)
{
	struct line_end *end = outlet->owed_end;
	int error = 0;

	if (end && end->topic_id == outlet->topic_id)
		error = append(outlet, &end->message, &end->sender);
	/* Under a lower limit it will never fit, and must not keep all else out. */
	if (error && error != -EMSGSIZE)
		return error;
	free(end);
	outlet->owed_end = NULL;
	return 0;
}

/* In as many records as it takes. Each has the headers, so that a filter finds them all. */
static int send_pieces(struct outlet *outlet, const struct weir_message *message,
		       const struct weir_message *whole, const struct weir_sender *sender)
{
	size_t room = room_beside(outlet, message), left;
	struct weir_message piece = *message;
	bool begun = false;
	int error;

	if (!room || (room < message->value_length && room < outlet->max_record / 2)) {
		piece = *whole;
		if (!room_beside(outlet, &piece))
			piece.header_count = 0;
		room = room_beside(outlet, &piece);
	}
	left = piece.value_length;
	/* A worker would take each piece for a job. */
	if (left > room && outlet->is_queue)
		return -EMSGSIZE;
	do {
		piece.value_length = MIN(left, room);
		if (left > room)
			piece.value_length = room - weir_utf8_unfinished(piece.value, room) ?: room;
		left -= piece.value_length;
		piece.flags = left ? piece.flags | WEIR_CONTINUED : piece.flags & ~WEIR_CONTINUED;
		error = append(outlet, &piece, sender);
		piece.value = (const char *)piece.value + piece.value_length;
		begun |= !error;
	} while (left && !error);
	if (error && begun)
		owe_end(outlet, &piece, sender);
	return error;
}

static int try_send(struct outlet *outlet, const struct weir_message *message,
		    const struct weir_message *whole, const struct weir_sender *sender)
{
	int error;

	tell_losses(outlet);
	if (outlet->fd < 0) {
		error = outlet_open(outlet);
		if (error)
			return error;
		tell_losses(outlet);
	}
	/* The limit can be altered at any time. */
	error = read_limit(outlet);
	if (error)
		outlet_close(outlet);
	return error ?: send_owed_end(outlet) ?: send_pieces(outlet, message, whole, sender);
}

void outlet_send(struct outlet *outlet, const struct weir_message *message,
		 const struct weir_message *whole, const struct weir_sender *sender)
{
	bool was_open = outlet->fd >= 0;
	int error = try_send(outlet, message, whole, sender);

	/* The topic that we had open has gone, but may be back already. */
	if (error && was_open && outlet->fd < 0)
		error = try_send(outlet, message, whole, sender);
	if (error)
		count_loss(outlet, error);
}

bool outlet_tend(struct outlet *outlet)
{
	if (outlet->receipts_owed)
		weir_producer_poll(outlet->producer, 0);
	if (total_lost(outlet) && outlet->fd < 0)
		outlet_open(outlet);
	if (outlet->fd >= 0)
		send_owed_end(outlet);
	tell_losses(outlet);
	return outlet->receipts_owed || total_lost(outlet) || outlet->owed_end;
}

int outlet_finish(struct outlet *outlet, int64_t deadline)
{
	int64_t left;

	outlet->next_notice = 0;
	outlet_tend(outlet);
	left = deadline - steady_time();
	if (outlet->receipts_owed && left > 0)
		weir_producer_flush(outlet->producer, (int)(left / NS_PER_MS));
	outlet_close(outlet);
	free(outlet->owed_end);
	outlet->owed_end = NULL;
	if (!total_lost(outlet))
		return EXIT_SUCCESS;
	return fail("dropped %" PRIu64 " records that '%s' could not take", total_lost(outlet),
		    outlet->topic);
}
