// SPDX-License-Identifier: GPL-2.0
/*
 * stall-guest PID MS: until that QEMU ends, keep stopping one of its CPUs, or the thread that
 * serves its disks, for up to MS milliseconds, as a busy host would.
 */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/check.h"
#include "common/disk.h"

#define THREADS_MAX 16

static bool is_cpu(const char *comm_path)
{
	FILE *file = fopen(comm_path, "r");
	char name[16] = "";

	if (!file)
		return false;
	fread(name, 1, sizeof(name) - 1, file);
	fclose(file);
	return !strncmp(name, "CPU ", 4);
}

static pid_t any_thread(pid_t guest, uint64_t *state)
{
	struct path pattern = path_of("/proc/%d/task/*/comm", guest);
	size_t id_at = strcspn(pattern.text, "*");
	pid_t threads[THREADS_MAX] = { guest };
	unsigned int count = 1;
	glob_t found;

	if (glob(pattern.text, 0, NULL, &found))
		return guest;
	for (size_t i = 0; i < found.gl_pathc && count < THREADS_MAX; i++)
		if (is_cpu(found.gl_pathv[i]))
			threads[count++] = strtol(found.gl_pathv[i] + id_at, NULL, 10);
	globfree(&found);
	return threads[random_below(state, count)];
}

/* Unlike SIGSTOP, ptrace can stop a single thread. */
static int stall(pid_t thread, unsigned int ms)
{
	long pending = 0;
	int status;

	if (ptrace(PTRACE_SEIZE, thread, 0, 0) || ptrace(PTRACE_INTERRUPT, thread, 0, 0))
		return -errno;
	if (waitpid(thread, &status, __WALL) < 0 || !WIFSTOPPED(status))
		return -ESRCH;
	if (status >> 16 != PTRACE_EVENT_STOP)
		pending = WSTOPSIG(status);
	sleep_ms(ms);
	return -ERRNO(ptrace(PTRACE_DETACH, thread, 0, pending));
}

int main(int argc, char **argv)
{
	pid_t guest = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	long longest = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	uint64_t state = now_ns();
	int err = 0;

	if (guest <= 0 || longest <= 0)
		FAIL("give a QEMU's process id, and the longest stall in milliseconds");
	while (!err) {
		/*
		 * Most stalls are short, so that there are more of them to fall between two steps.
		 */
		unsigned int ms = 1 + (random_below(&state, longest) >> random_below(&state, 5));

		err = stall(any_thread(guest, &state), ms);
		sleep_ms(random_below(&state, 4 * ms));
	}
	/* A thread that is exiting cannot be traced either. */
	sleep_ms(1000);
	if (!kill(guest, 0))
		FAIL("cannot stop the guest's threads: %s", strerror(-err));
	return 0;
}
