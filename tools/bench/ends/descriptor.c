// SPDX-License-Identifier: GPL-2.0
/*
 * Pipes, datagram sockets and files. An address is the number of an inherited descriptor.
 *
 *	prefix=TEXT	goes before each record
 *	newline=1	follows each
 *	patience=N	nanoseconds to spin after a call that found less than it could take
 *	datagrams=N	receive up to so many in one call; otherwise it is a stream of bytes
 */
#include <sys/socket.h>
#include <unistd.h>

#include "end.h"

#define READ_BYTES (256 << 10)
#define DATAGRAMS_MAX 64
/* At a file's end. Watching it with inotify instead would slow its writer down. */
#define NAP_US 1000

struct outlet {
	int fd;
	size_t prefix;
	size_t newline;
};

struct inlet {
	int fd;
	size_t newline;
	long patience;
	unsigned int datagrams;
	char *buffer;
	size_t room; /* for each datagram, or for all of a stream's bytes */
	struct mmsghdr messages[DATAGRAMS_MAX];
	struct iovec vectors[DATAGRAMS_MAX];
};

struct outlet *open_outlet(const char *address)
{
	struct outlet *outlet = need(calloc(1, sizeof(*outlet)));

	outlet->fd = (int)strtol(address, NULL, 10);
	outlet->prefix = strlen(text_option("prefix", ""));
	outlet->newline = number_option("newline", 0);
	return outlet;
}

void send_records(struct outlet *outlet, struct turn *turn, uint64_t count)
{
	while (count--) {
		const struct card *card = draw(turn);
		const char *at = card->record - outlet->prefix;
		const char *end = card->record + card->length + outlet->newline;

		while (at < end)
			at += MUST(write(outlet->fd, at, end - at));
	}
}

void flush_outlet(struct outlet *outlet)
{
	(void)outlet;
}

struct inlet *open_inlet(const char *address)
{
	struct inlet *inlet = need(calloc(1, sizeof(*inlet)));

	inlet->fd = (int)strtol(address, NULL, 10);
	inlet->newline = number_option("newline", 0);
	inlet->patience = number_option("patience", 0);
	inlet->datagrams = number_option("datagrams", 0);
	if (inlet->datagrams > DATAGRAMS_MAX)
		failed(-E2BIG, "datagrams");
	inlet->room = number_option("size", 0) + (inlet->datagrams ? 1 << 13 : READ_BYTES);
	inlet->buffer = need(calloc(inlet->datagrams + 1, inlet->room));
	for (unsigned int i = 0; i < inlet->datagrams; i++) {
		inlet->vectors[i] = (struct iovec){ inlet->buffer + i * inlet->room, inlet->room };
		inlet->messages[i].msg_hdr.msg_iov = &inlet->vectors[i];
		inlet->messages[i].msg_hdr.msg_iovlen = 1;
	}
	return inlet;
}

static void back_off(const struct inlet *inlet, const struct sink *sink)
{
	if (inlet->patience && sink->owed)
		for (int64_t until = now() + inlet->patience; now() < until;)
			continue;
}

static void receive_datagrams(struct inlet *inlet, struct sink *sink)
{
	long count;

	if (inlet->datagrams == 1) {
		check(sink, inlet->buffer, MUST(recv(inlet->fd, inlet->buffer, inlet->room, 0)));
		return;
	}
	count = MUST(recvmmsg(inlet->fd, inlet->messages, inlet->datagrams, MSG_WAITFORONE, NULL));
	for (long i = 0; i < count; i++)
		check(sink, inlet->vectors[i].iov_base, inlet->messages[i].msg_len);
	if (count < (long)inlet->datagrams)
		back_off(inlet, sink);
}

/* Returns how many bytes of an unfinished record it now holds. */
static size_t receive_bytes(struct inlet *inlet, struct sink *sink, size_t held)
{
	size_t got = MUST(read(inlet->fd, inlet->buffer + held, inlet->room - held));
	char *at = inlet->buffer;

	if (!got)
		usleep(NAP_US);
	for (held += got; held >= next_length(sink) + inlet->newline;) {
		size_t length = next_length(sink);

		check(sink, at, length);
		at += length + inlet->newline;
		held -= length + inlet->newline;
	}
	if (at != inlet->buffer)
		memmove(inlet->buffer, at, held);
	if (got < READ_BYTES / 4)
		back_off(inlet, sink);
	return held;
}

void receive_records(struct inlet *inlet, struct sink *sink)
{
	size_t held = 0;

	while (sink->owed) {
		if (inlet->datagrams)
			receive_datagrams(inlet, sink);
		else
			held = receive_bytes(inlet, sink, held);
	}
}
