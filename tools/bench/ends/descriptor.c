// SPDX-License-Identifier: GPL-2.0
/*
 * Pipes, datagram sockets and files. An address is the number of an inherited descriptor.
 *
 *	prefix=TEXT	goes before each record
 *	newline=1	follows each
 *	backoff=N	nanoseconds to spin after a call that found less than it could take
 *	datagrams=N	receive up to so many in one call; otherwise it is a stream of bytes
 */
#include <sys/socket.h>
#include <unistd.h>

#include "end.h"

#define READ_BYTES (256 << 10)
#define DATAGRAMS_MAX 64
/* At a file's end. Watching it with inotify instead would slow its writer down. */
#define NAP_US 1000

struct sender {
	int fd;
	size_t prefix;
	size_t newline;
};

struct receiver {
	int fd;
	size_t newline;
	long backoff;
	unsigned int datagrams;
	char *buffer;
	size_t room; /* for each datagram, or for all of a stream's bytes */
	struct mmsghdr messages[DATAGRAMS_MAX];
	struct iovec vectors[DATAGRAMS_MAX];
};

struct sender *open_sender(const char *address)
{
	struct sender *sender = need(calloc(1, sizeof(*sender)));

	sender->fd = (int)strtol(address, NULL, 10);
	sender->prefix = strlen(text_option("prefix", ""));
	sender->newline = number_option("newline", 0);
	return sender;
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	while (count--) {
		const struct sample *sample = next_sample(progress);
		const char *at = sample->record - sender->prefix;
		const char *end = sample->record + sample->length + sender->newline;

		while (at < end)
			at += MUST(write(sender->fd, at, end - at));
	}
}

void flush_sender(struct sender *sender)
{
	(void)sender;
}

struct receiver *open_receiver(const char *address)
{
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));

	receiver->fd = (int)strtol(address, NULL, 10);
	receiver->newline = number_option("newline", 0);
	receiver->backoff = number_option("backoff", 0);
	receiver->datagrams = number_option("datagrams", 0);
	if (receiver->datagrams > DATAGRAMS_MAX)
		failed(-E2BIG, "datagrams");
	receiver->room = number_option("size", 0) + (receiver->datagrams ? 1 << 13 : READ_BYTES);
	receiver->buffer = need(calloc(receiver->datagrams + 1, receiver->room));
	for (unsigned int i = 0; i < receiver->datagrams; i++) {
		receiver->vectors[i] = (struct iovec){ receiver->buffer + i * receiver->room,
						       receiver->room };
		receiver->messages[i].msg_hdr.msg_iov = &receiver->vectors[i];
		receiver->messages[i].msg_hdr.msg_iovlen = 1;
	}
	return receiver;
}

static void back_off(const struct receiver *receiver, const struct sink *sink)
{
	if (receiver->backoff && sink->owed)
		for (int64_t until = now() + receiver->backoff; now() < until;)
			continue;
}

static void receive_datagrams(struct receiver *receiver, struct sink *sink)
{
	long count;

	if (receiver->datagrams == 1) {
		check(sink, receiver->buffer,
		      MUST(recv(receiver->fd, receiver->buffer, receiver->room, 0)));
		return;
	}
	count = MUST(recvmmsg(receiver->fd, receiver->messages, receiver->datagrams, MSG_WAITFORONE,
			      NULL));
	for (long i = 0; i < count; i++)
		check(sink, receiver->vectors[i].iov_base, receiver->messages[i].msg_len);
	if (count < (long)receiver->datagrams)
		back_off(receiver, sink);
}

/* Returns how many bytes of an unfinished record it now holds. */
static size_t receive_bytes(struct receiver *receiver, struct sink *sink, size_t held)
{
	size_t got = MUST(read(receiver->fd, receiver->buffer + held, receiver->room - held));
	char *at = receiver->buffer;

	if (!got)
		usleep(NAP_US);
	for (held += got; held >= next_length(sink) + receiver->newline;) {
		size_t length = next_length(sink);

		check(sink, at, length);
		at += length + receiver->newline;
		held -= length + receiver->newline;
	}
	if (at != receiver->buffer)
		memmove(receiver->buffer, at, held);
	if (got < READ_BYTES / 4)
		back_off(receiver, sink);
	return held;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	size_t held = 0;

	while (sink->owed) {
		if (receiver->datagrams)
			receive_datagrams(receiver, sink);
		else
			held = receive_bytes(receiver, sink, held);
	}
}
