// SPDX-License-Identifier: GPL-2.0
/* Binding or adopting the syslog socket, and receiving datagrams with their senders' ids. */
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>
#include <sys/un.h>

#include "../../common/system.h"
#include "socket.h"

/* Of Linux 6.5 and 6.16, so newer than some C libraries. Two architectures have other numbers. */
#if !defined(SO_PASSPIDFD) && !defined(__sparc__) && !defined(__hppa__)
#define SO_PASSPIDFD 76
#endif
#if !defined(SO_PASSRIGHTS) && !defined(__sparc__) && !defined(__hppa__)
#define SO_PASSRIGHTS 83
#endif
#ifndef SCM_PIDFD
#define SCM_PIDFD 4
#endif

/* Room for 253 passed descriptors too, or the kernel would release the rest in our thread. */
#define CONTROL_SIZE 2048
#define CLOSERS_MAX 64

struct passed_fds {
	size_t count;
	int fds[];
};

static int closers;

static int ask_for_senders(int fd)
{
	const int on = 1;

#ifdef SO_PASSPIDFD
	/* An older kernel refuses this, and pid reuse is then detected by the time of sending. */
	setsockopt(fd, SOL_SOCKET, SO_PASSPIDFD, &on, sizeof(on));
#endif
#ifdef SO_PASSRIGHTS
	setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
#endif
	return setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
	       setsockopt(fd, SOL_SOCKET, SO_TIMESTAMP, &on, sizeof(on));
}

int adopt_passed_sockets(void)
{
	int count = count_passed_sockets();

	for (int fd = FIRST_PASSED_SOCKET; fd < FIRST_PASSED_SOCKET + count; fd++)
		if (!socket_has_option(fd, SO_DOMAIN, AF_UNIX) ||
		    !socket_has_option(fd, SO_TYPE, SOCK_DGRAM) || ask_for_senders(fd))
			exit(fail("passed descriptor %d is no Unix datagram socket; %s", fd,
				  "use ListenDatagram= with a path"));
	return count;
}

/* Removes only a socket that nobody serves. */
static int clear_path(const struct sockaddr_un *address, socklen_t length)
{
	const char *path = address->sun_path;
	struct stat file;
	int probe, error;

	if (lstat(path, &file))
		return EXIT_SUCCESS;
	probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return fail("cannot make a socket: %s", strerror(errno));
	error = connect(probe, (const struct sockaddr *)address, length) ? errno : 0;
	close(probe);

	if (!error || error == EPROTOTYPE || error == EPERM)
		return fail("another process serves %s; stop it, or choose another --socket. %s",
			    path, "If it is journald, have it forward: see weir-syslog(1)");
	if (!S_ISSOCK(file.st_mode))
		return fail("%s is %s, not a socket; remove it, or choose another --socket", path,
			    S_ISLNK(file.st_mode) ? "a symbolic link" : "a file");
	if (error != ECONNREFUSED)
		return fail("cannot tell whether %s is in use: %s", path, strerror(error));
	return unlink(path) ? fail("cannot replace %s: %s", path, strerror(errno)) : EXIT_SUCCESS;
}

int bind_socket(struct bound_socket *bound)
{
	struct sockaddr_un address;
	socklen_t length = make_unix_address(&address, bound->path);
	mode_t usual;
	bool failed;

	if (!length)
		return fail("--socket takes a path of 1 to %zu bytes",
			    sizeof(address.sun_path) - 1);
	if (clear_path(&address, length))
		return EXIT_FAILURE;
	bound->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	/* Anybody may log. The directory's mode can narrow that. */
	usual = umask(0111);
	failed = bound->fd < 0 || ask_for_senders(bound->fd) ||
		 bind(bound->fd, (struct sockaddr *)&address, length) ||
		 lstat(bound->path, &bound->file);
	umask(usual);
	return failed ? fail("cannot listen on %s: %s", bound->path, strerror(errno)) : 0;
}

void unbind_socket(const struct bound_socket *bound)
{
	struct stat file;

	if (!lstat(bound->path, &file) && file.st_dev == bound->file.st_dev &&
	    file.st_ino == bound->file.st_ino)
		unlink(bound->path);
	shutdown(bound->fd, SHUT_RD);
}

static void *close_passed(void *argument)
{
	struct passed_fds *passed = argument;

	for (size_t i = 0; i < passed->count; i++)
		close(passed->fds[i]);
	free(passed);
	__atomic_sub_fetch(&closers, 1, __ATOMIC_RELAXED);
	return NULL;
}

/*
 * Close passed descriptors in another thread: a sender can make close() hang with a lingering
 * socket or a FUSE file.
 */
static void close_elsewhere(const void *fds, size_t length)
{
	static struct passed_fds *waiting;
	size_t before = waiting ? waiting->count : 0;
	sigset_t all, usual;
	pthread_t thread;

	waiting = must(realloc(waiting, sizeof(*waiting) + before * sizeof(int) + length));
	memcpy(waiting->fds + before, fds, length);
	waiting->count = before + length / sizeof(int);
	if (__atomic_load_n(&closers, __ATOMIC_RELAXED) >= CLOSERS_MAX)
		return;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &usual);
	if (!pthread_create(&thread, NULL, close_passed, waiting)) {
		__atomic_add_fetch(&closers, 1, __ATOMIC_RELAXED);
		pthread_detach(thread);
		waiting = NULL;
	}
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void read_control(const struct cmsghdr *control, struct datagram *datagram)
{
	const unsigned char *data = CMSG_DATA(control);
	size_t length = control->cmsg_len - CMSG_LEN(0);
	struct timeval time;

	if (control->cmsg_type == SCM_CREDENTIALS && length == sizeof(datagram->peer)) {
		memcpy(&datagram->peer, data, length);
	} else if (control->cmsg_type == SCM_PIDFD && length == sizeof(datagram->pidfd)) {
		memcpy(&datagram->pidfd, data, length);
	} else if (control->cmsg_type == SCM_TIMESTAMP && length == sizeof(time)) {
		memcpy(&time, data, length);
		datagram->sent = time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000LL;
	} else if (control->cmsg_type == SCM_RIGHTS) {
		close_elsewhere(data, length);
	}
}

bool receive_datagram(int fd, struct datagram *datagram)
{
	_Alignas(struct cmsghdr) char controls[CONTROL_SIZE];
	struct iovec room;
	struct msghdr message = {
		.msg_iov = &room,
		.msg_iovlen = 1,
		.msg_control = controls,
		.msg_controllen = sizeof(controls),
	};
	ssize_t length = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);

	if (length < 0)
		return false;
	if ((size_t)length >= datagram->capacity) {
		datagram->capacity = length + 1;
		datagram->bytes = must(realloc(datagram->bytes, datagram->capacity));
	}
	room = (struct iovec){ datagram->bytes, datagram->capacity };
	length = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (length < 0)
		return false;

	datagram->length = length;
	datagram->peer = (struct ucred){ .uid = (uid_t)-1, .gid = (gid_t)-1 };
	datagram->pidfd = -1;
	datagram->sent = wall_time();
	for (struct cmsghdr *at = CMSG_FIRSTHDR(&message); at; at = CMSG_NXTHDR(&message, at))
		if (at->cmsg_level == SOL_SOCKET)
			read_control(at, datagram);
	return true;
}
