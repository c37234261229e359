// SPDX-License-Identifier: GPL-2.0
#include "process.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "check.h"
#include "system.h"

pid_t fork_child(void)
{
	fflush(NULL);
	return MUST(fork());
}

pid_t fork_as(uid_t id)
{
	pid_t pid = fork_child();

	if (pid)
		join_child(pid);
	else
		become(id);
	return pid;
}

bool is_child(pid_t forked)
{
	return !forked;
}

void become(uid_t id)
{
	MUST(setgroups(0, NULL));
	MUST(setresgid(id, id, id));
	MUST(setresuid(id, id, id));
	MUST(prctl(PR_SET_DUMPABLE, 1));
}

void keep_capabilities(unsigned long long mask)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = {
		{ .effective = mask, .permitted = mask },
		{ .effective = mask >> 32, .permitted = mask >> 32 },
	};

	MUST(syscall(SYS_capset, &header, data));
}

static int next_status(pid_t pid, int options)
{
	int status;

	WAIT_UNTIL(MUST(waitpid(pid, &status, options | WNOHANG)) == pid);
	return status;
}

void join_child(pid_t pid)
{
	int status;

	MUST(waitpid(pid, &status, 0));
	if (status)
		FAIL("child %d ended with wait status %#x", pid, status);
}

void kill_child(pid_t pid)
{
	int status;

	MUST(kill(pid, SIGKILL));
	status = next_status(pid, 0);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		FAIL("child %d had already ended, with wait status %#x", pid, status);
}

void wait_stopped(pid_t pid)
{
	int status = next_status(pid, WUNTRACED);

	if (!WIFSTOPPED(status))
		FAIL("child %d did not stop, but ended with wait status %#x", pid, status);
}

static bool is_blocked(pid_t pid, long number)
{
	siginfo_t ended = {};
	char path[64], *end;
	const char *text;

	if (!waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) && ended.si_pid)
		FAIL("child %d did not block, but ended with status %d", pid, ended.si_status);
	snprintf(path, sizeof(path), "/proc/%d/syscall", pid);
	text = file_text(path);
	return strtol(text, &end, 10) == number && end != text;
}

/* A short sleep on the way to the real one, for a lock or a page, must not count. */
static bool stays_blocked(pid_t pid, long number)
{
	for (int look = 0; look < 4; look++) {
		if (!is_blocked(pid, number))
			return false;
		sleep_ms(5);
	}
	return true;
}

void wait_blocked(pid_t pid, long number)
{
	WAIT_UNTIL(stays_blocked(pid, number));
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}
