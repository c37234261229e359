// SPDX-License-Identifier: GPL-2.0
#include "scratch.h"

#include <signal.h>
#include <unistd.h>

#include "check.h"
#include "system.h"
#include "topic.h"

void scratch_begin(void)
{
	require_guest();
	alarm(TEST_SECONDS);
}

/* The caller leads the test's process group, and steps out of it to survive. */
static void kill_own_group(void)
{
	CHECK_EQ(getpid(), getpgrp());
	MUST(setpgid(0, getpgid(getppid())));
	kill(-getpid(), SIGKILL);
	MUST(setpgid(0, 0));
}

void scratch_end(void)
{
	require_guest();
	kill_own_group();
	store_thaw();
	if (access("/sys/module/weir", F_OK))
		CHECK_EQ(0, module_load(""));
	admin_forget();
	topics_delete_all();
}
