// SPDX-License-Identifier: GPL-2.0
/* What the filter of the gateway's authenticator leaves to a process that has been subverted. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "../../tools/serve/auth/sandbox.c" /* NOLINT(bugprone-suspicious-include) */
#include "common/check.h"
#include "kselftest_harness.h"

void note(const char *format, ...)
{
	FAIL("%s", format);
}

/* In a child, since the harness needs more calls than the filter leaves. */
static void try_calls(void)
{
	const pid_t parent = getppid();
	int pair[2];

	CHECK(sandbox_enter());
	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair));
	CHECK_EQ(1, write(pair[0], "x", 1));
	CHECK_EQ(ENOSYS, ERRNO(open("/dev/null", O_RDONLY)));
	CHECK_EQ(ENOSYS, ERRNO(socket(AF_NETLINK, SOCK_RAW, 0)));
	CHECK_EQ(ENOSYS, ERRNO(connect(pair[0], &(struct sockaddr){}, sizeof(struct sockaddr))));
	CHECK_EQ(ENOSYS, ERRNO(execl("/bin/false", "false", NULL)));
	CHECK_EQ(ENOSYS, ERRNO(kill(parent, 0)));
	CHECK_EQ(ENOSYS, ERRNO(fork()));
#ifndef __NR_socketcall
	CHECK_EQ(ENOSYS, ERRNO(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair)));
#endif
}

TEST(it_can_relay_but_open_nothing)
{
	pid_t child = MUST(fork());
	int status;

	if (!child) {
		try_calls();
		_exit(0);
	}
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(0, status);
}

TEST_HARNESS_MAIN
