// SPDX-License-Identifier: GPL-2.0
/*
 * socket-reader BYTES COMMAND...: give COMMAND a socket as its output, and copy BYTES of that to
 * ours. Then wait until more has come, and close the socket with it unread.
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int ends[2], status;
	pid_t child;
	char byte;

	if (argc < 3)
		errx(2, "usage: BYTES COMMAND...");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		err(1, "socketpair");
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (!child) {
		dup2(ends[1], STDOUT_FILENO);
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	close(ends[1]);
	for (long left = atol(argv[1]); left && read(ends[0], &byte, 1) == 1; left--)
		putchar(byte);
	poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, -1);
	close(ends[0]);
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
