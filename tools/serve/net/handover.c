// SPDX-License-Identifier: MIT
/* Passing a client's socket to another of the gateway's processes. */
#include <sys/socket.h>

#include "handover.h"

union one_descriptor {
	char bytes[CMSG_SPACE(sizeof(int))];
	struct cmsghdr header;
};

static struct msghdr make_message(struct iovec *data, union one_descriptor *control)
{
	/* Without the padding, where the kernel would find room for a second descriptor. */
	return (struct msghdr){ .msg_iov = data,
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = CMSG_LEN(sizeof(int)) };
}

int handover_send(int channel, int fd, const struct client *client)
{
	struct iovec data = { (void *)client, sizeof(*client) };
	union one_descriptor control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = make_message(&data, &control);

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return sendmsg(channel, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int handover_receive(int channel, struct client *client)
{
	struct iovec data = { client, sizeof(*client) };
	union one_descriptor control = {};
	struct msghdr message = make_message(&data, &control);
	ssize_t length = recvmsg(channel, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	int fd;

	if (length < 0)
		return errno == ECONNRESET ? -EPIPE : -errno;
	if (!message.msg_controllen || control.header.cmsg_type != SCM_RIGHTS)
		return length ? -EBADMSG : -EPIPE;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	if (length != sizeof(*client) || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ||
	    !memchr(client->host, 0, sizeof(client->host)) ||
	    !memchr(client->address, 0, sizeof(client->address))) {
		close(fd);
		return -EBADMSG;
	}
	return fd;
}
