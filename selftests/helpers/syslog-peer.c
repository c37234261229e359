// SPDX-License-Identifier: GPL-2.0
/*
 * The other ends of weir syslog:
 *
 *   send PATH               standard input, as one datagram
 *   pass PATH               the same, with many descriptors
 *   forward PATH PID UID    the same in another's name, as journald does
 *   glibc COUNT SIZE        call syslog() with numbered messages
 *   activate PATH COMMAND...  bind PATH, and pass it to COMMAND as systemd does
 *   overdraw TOPIC          relay a message of many pieces for root, to leave it over its rate
 *   occupy PID              leave a child with that pid, until this is killed
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include <linux/sched.h>
#include <weir.h>

#include "common/check.h"

#define DESCRIPTORS 200

static int number(const char *text)
{
	return (int)strtol(text, NULL, 10);
}

static struct sockaddr_un address_of(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return address;
}

static void send_input(const char *path, int type, const void *data, size_t length)
{
	static _Alignas(struct cmsghdr) char controls[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
	static char input[2 * MIB];
	struct sockaddr_un address = address_of(path);
	struct iovec bytes = { input, fread(input, 1, sizeof(input), stdin) };
	struct cmsghdr *control = (struct cmsghdr *)controls;
	const struct msghdr message = {
		.msg_name = &address,
		.msg_namelen = sizeof(address),
		.msg_iov = &bytes,
		.msg_iovlen = 1,
		.msg_control = controls,
		.msg_controllen = data ? CMSG_SPACE(length) : 0,
	};
	int fd = MUST(socket(AF_UNIX, SOCK_DGRAM, 0)), room = sizeof(input);

	control->cmsg_len = CMSG_LEN(length);
	control->cmsg_level = SOL_SOCKET;
	control->cmsg_type = type;
	if (data)
		memcpy(CMSG_DATA(control), data, length);
	MUST(setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)));
	MUST(sendmsg(fd, &message, 0));
}

static void call_syslog(int count, int size)
{
	/* A logger that hangs fails its test. */
	alarm(TIMEOUT_MS / 1000);
	openlog("daemon", LOG_PID, LOG_LOCAL3);
	for (int i = 1; i <= count; i++)
		syslog(LOG_WARNING, "%0*d", size, i);
}

static void activate(const char *path, char **command)
{
	struct sockaddr_un address = address_of(path);
	int fd = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
	char pid[16];

	MUST(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	MUST(dup2(fd, 3));
	snprintf(pid, sizeof(pid), "%d", getpid());
	MUST(setenv("LISTEN_PID", pid, 1));
	MUST(setenv("LISTEN_FDS", "1", 1));
	MUST(execvp(command[0], command));
}

static void overdraw(const char *topic)
{
	struct weir_message piece = WEIR_INIT(weir_message, .value = "x", .value_length = 1);
	int fd = MUST(weir_stream_open(topic, NULL));

	for (int left = 100; left--;) {
		piece.flags = left ? WEIR_CONTINUED : 0;
		MUST(weir_stream_relay(fd, &piece, &(struct weir_sender){ .pid = 1 }));
	}
}

static void occupy(pid_t pid)
{
	struct clone_args arguments = {
		.exit_signal = SIGCHLD,
		.set_tid = (uintptr_t)&pid,
		.set_tid_size = 1,
	};

	/* A process's start is known only to the tick. */
	sleep_ms(30);
	if (!MUST(syscall(SYS_clone3, &arguments, sizeof(arguments))))
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	pause();
}

int main(int argc, char **argv)
{
	static const int descriptors[DESCRIPTORS];

	/* syslog() would reach the host's own log. */
	CHECK(!access("/run/vm/session", F_OK) && argc > 2);
	if (!strcmp(argv[1], "send"))
		send_input(argv[2], 0, NULL, 0);
	else if (!strcmp(argv[1], "pass"))
		send_input(argv[2], SCM_RIGHTS, descriptors, sizeof(descriptors));
	else if (!strcmp(argv[1], "forward") && argc == 5)
		send_input(argv[2], SCM_CREDENTIALS,
			   &(struct ucred){ number(argv[3]), number(argv[4]), number(argv[4]) },
			   sizeof(struct ucred));
	else if (!strcmp(argv[1], "glibc") && argc == 4)
		call_syslog(number(argv[2]), number(argv[3]));
	else if (!strcmp(argv[1], "activate") && argc > 3)
		activate(argv[2], argv + 3);
	else if (!strcmp(argv[1], "overdraw"))
		overdraw(argv[2]);
	else if (!strcmp(argv[1], "occupy"))
		occupy(number(argv[2]));
	else
		FAIL("wrong usage");
	return 0;
}
