// SPDX-License-Identifier: GPL-2.0
/* request_reply NUMBER...: a child squares each. Two anonymous topics stand in for a socket. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <weir.h>

struct channel {
	struct weir_consumer *in;
	struct weir_producer *out;
	int epoll;
};

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", weir_strerror(result));
	return result;
}

/* The handles keep their own ends alive. Closing all four lets the peer see us go. */
static struct channel open_channel(const int in[2], const int out[2])
{
	struct weir_consumer_options one = WEIR_INIT(weir_consumer_options, .max_records = 1);
	struct channel channel = { .epoll = epoll_create1(EPOLL_CLOEXEC) };
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	check(weir_consumer_open_fd(&channel.in, in[0], &one));
	check(weir_producer_open_fd(&channel.out, out[1], NULL));
	for (int end = 0; end < 2; end++) {
		close(in[end]);
		close(out[end]);
	}
	if (epoll_ctl(channel.epoll, EPOLL_CTL_ADD, weir_consumer_fd(channel.in), &event))
		err(1, "epoll");
	return channel;
}

/* Returns 0 once the peer has gone. A poll that gives -EAGAIN arms the wake-up. */
static int receive(struct channel *channel, double *number)
{
	const struct weir_record *record;
	struct epoll_event event;
	int result;

	while ((result = weir_consumer_poll(channel->in, 1, 0)) == -EAGAIN)
		epoll_wait(channel->epoll, &event, 1, -1);
	if (result == -ENOTCONN)
		return 0;
	record = weir_consumer_record(channel->in, check(result) - 1);
	if (record->value_length != sizeof(*number))
		errx(1, "not a number");
	*number = *(const double *)record->value;
	return 1;
}

int main(int argc, char **argv)
{
	int requests[2], replies[2];
	struct channel channel;
	double number;
	pid_t server;

	check(weir_pair(requests, NULL));
	check(weir_pair(replies, NULL));
	server = fork();
	if (server < 0)
		err(1, "fork");
	channel = server ? open_channel(replies, requests) : open_channel(requests, replies);

	while (!server && receive(&channel, &number)) {
		number *= number;
		check(weir_producer_send(channel.out, &number, sizeof(number)));
	}
	for (int i = 1; server && i < argc; i++) {
		number = strtod(argv[i], NULL);
		check(weir_producer_send(channel.out, &number, sizeof(number)));
		if (!receive(&channel, &number))
			errx(1, "the server has gone");
		printf("%g\n", number);
	}
	return 0;
}
