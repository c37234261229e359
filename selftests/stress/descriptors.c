// SPDX-License-Identifier: GPL-2.0
/* Moves that make, copy, pass on, watch and close descriptors. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "actor.h"
#include "common/process.h"

/* A socket pair that all hostile clients share, so that descriptors pass between users. */
static int mailbox[2];

struct letter {
	struct msghdr message;
	struct iovec vector;
	enum role role;
	char control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8)));
};

void mailbox_create(void)
{
	MUST(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, mailbox));
}

void mailbox_empty(void)
{
	while (recv(mailbox[1], NULL, 0, 0) >= 0)
		;
}

bool adopt(struct kit *kit, enum role role, int fd)
{
	bool adopted = fd >= 0 && dup2(fd, kit->fds[role]) >= 0;

	if (fd >= 0)
		close(fd);
	if (adopted) {
		kit->usable[role] = true;
		kit->cursors[role] = 0;
	}
	return adopted;
}

void move_open(struct actor *actor)
{
	int flags = rarely(actor, 6) ? (int)below(actor, O_ACCMODE + 1) : O_RDWR;
	char path[64];

	flags |= (rarely(actor, 4) ? 0 : O_NONBLOCK) | (rarely(actor, 16) ? O_SYNC : 0);
	sprintf(path, "/dev/weir/" WILD_NAME, below(actor, WILD_TOPICS));
	if (rarely(actor, 4))
		sprintf(path, "/dev/weir/" USER_NAME, ALICE + below(actor, 2),
			below(actor, USER_NAMES));
	adopt(actor->kit, NODE, tally(OP_OPEN, open(path, flags)));
}

void move_open_honest(struct actor *actor)
{
	char path[64];

	sprintf(path, "/dev/weir/%s", honest_topic(below(actor, FLOWS)));
	if (tally(OP_OPEN, open(path, below(actor, O_ACCMODE))) >= 0)
		FAIL("a hostile client opened %s", path);
}

void move_anonymous(struct actor *actor)
{
	int control = open("/dev/weir-control", O_RDWR), fds[2] = { -1, -1 };
	struct weir_anonymous args = {
		.flags = below(actor, 256) & ~WEIR_TOPIC_COMPRESS,
		.when_full = below(actor, 3),
		.partitions = 2,
		.size = 128 * KIB << below(actor, 3),
		.fds = some_address(actor, fds),
	};

	call_on(actor, control, OP_ANONYMOUS, &args);
	close(control);
	adopt(actor->kit, NODE, fds[0]);
	adopt(&kits[below(actor, KITS)], NODE, fds[1]);
}

void move_dup(struct actor *actor)
{
	enum role role = below(actor, ROLES);

	adopt(&kits[below(actor, KITS)], role, tally(OP_DUP, dup(actor->kit->fds[role])));
}

void move_close(struct actor *actor)
{
	enum role role = below(actor, ROLES);

	tally(OP_CLOSE, close(actor->kit->fds[role]));
	actor->kit->usable[role] = false;
}

static struct cmsghdr *address_letter(struct letter *letter)
{
	letter->vector = (struct iovec){ &letter->role, sizeof(letter->role) };
	letter->message = (struct msghdr){ .msg_iov = &letter->vector,
					   .msg_iovlen = 1,
					   .msg_control = letter->control,
					   .msg_controllen = sizeof(letter->control) };
	return (struct cmsghdr *)letter->control;
}

void move_send_fd(struct actor *actor)
{
	struct letter letter = { .role = below(actor, ROLES) };
	struct cmsghdr *rights = address_letter(&letter);

	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &actor->kit->fds[letter.role], sizeof(int));
	tally(OP_SEND_FD, sendmsg(mailbox[0], &letter.message, 0));
}

void move_receive_fd(struct actor *actor)
{
	struct letter letter = {};
	struct cmsghdr *rights = address_letter(&letter);
	int fd = -1;

	if (recvmsg(mailbox[1], &letter.message, 0) > 0 && letter.message.msg_controllen)
		memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	adopt(actor->kit, letter.role, tally(OP_RECEIVE_FD, fd));
}

/* The child keeps every descriptor for a while, whatever becomes of its parent. */
void move_fork(struct actor *actor)
{
	struct weir_topic_info info = {};

	if (!rarely(actor, 4) || tally(OP_FORK, fork()))
		return;
	/* The alarm ends the child even in a wait that only a fatal signal can cut short. */
	alarm(1);
	if (!ioctl(actor->kit->fds[PRODUCER], WEIR_IOC_INFO, &info))
		FAIL("a child could use its parent's handle");
	/* The child must send no descriptor, since it may outlive mailbox_empty(). */
	mailbox[0] = -1;
	act_briefly(actor);
	_exit(0);
}

void move_poll(struct actor *actor)
{
	struct pollfd watched[ROLES];

	for (int role = 0; role < ROLES; role++)
		watched[role] = (struct pollfd){ actor->kit->fds[role], below(actor, 8), 0 };
	tally(OP_POLL, poll(watched, ROLES, below(actor, 10)));
}

void move_epoll(struct actor *actor)
{
	int inner = epoll_create1(0), outer = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };

	epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event);
	for (int role = 0; role < ROLES; role++) {
		event.events = below(actor, 8) | (rarely(actor, 2) ? EPOLLET : 0);
		epoll_ctl(inner, EPOLL_CTL_ADD, actor->kit->fds[role], &event);
	}
	move_write(actor);
	if (rarely(actor, 4))
		move_close(actor);
	tally(OP_EPOLL, epoll_wait(rarely(actor, 2) ? inner : outer, &event, 1, below(actor, 10)));
	close(inner);
	close(outer);
}
