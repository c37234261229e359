// SPDX-License-Identifier: GPL-2.0
/*
 * crash-round PORT: the one program in a guest whose power will be cut. It waits, and is saved
 * waiting, for a line of "FILESYSTEM SEED ROUND TIME STORE LOAD MOMENT". Then it surveys the disk
 * and loads it. LOAD is crash or bank; a bank is closed if the MOMENT of the cut is survey.
 * If that is midway, the attach never finishes.
 */
#include <fcntl.h>
#include <linux/random.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/check.h"
#include "common/system.h"
#include "common/topic.h"
#include "crash/bank.h"
#include "crash/crash.h"
#include "crash/history.h"

/* Every round resumes from one state, and would otherwise draw the same segment ids. */
static void reseed_kernel(const char *orders)
{
	int fd = MUST(open("/dev/urandom", O_WRONLY));

	MUST(write(fd, orders, strlen(orders)));
	MUST(ioctl(fd, RNDRESEEDCRNG));
	close(fd);
}

static void hold_midway(uint64_t seed)
{
	MUST(mkdir("/proc", 0755));
	MUST(mount("proc", "/proc", "proc", 0, NULL));
	/*
	 * Never break a file lease, so that the attach waits however slow the host is to cut the
	 * power.
	 */
	file_set("/proc/sys/fs/lease-break-time", "0");
	crash_hold_midway("/store", seed);
}

static void run_bank(const struct bank_plan *plan, bool last)
{
	crash_recover("/store");
	bank_open();
	bank_survey();
	if (last)
		bank_close(plan);
	else
		bank_run(plan, UINT32_MAX);
	pause();
}

int main(int argc, char **argv)
{
	struct timespec now = {};
	char orders[128] = "", *rest;
	uint64_t seed;
	uint32_t round, store;
	int port, status;

	CHECK(argc == 2 && getpid() == 1);
	port = MUST(open(argv[1], O_RDWR));
	history_to_file(port);
	MUST(dup2(port, STDOUT_FILENO));
	admin();
	history_say("ready");
	for (size_t length = 0; !strchr(orders, '\n');)
		length += MUST(read(port, orders + length, sizeof(orders) - 1 - length));
	reseed_kernel(orders);

	rest = strchr(orders, ' ');
	CHECK(rest);
	*rest++ = '\0';
	seed = strtoull(rest, &rest, 10);
	round = strtoul(rest, &rest, 10);
	now.tv_sec = strtol(rest, &rest, 10);
	store = strtoul(rest, &rest, 10);
	MUST(clock_settime(CLOCK_REALTIME, &now));
	MUST(mount("/dev/vda", "/store", orders, 0, strcmp(orders, "ext4") ? "" : "noinit_itable"));
	if (strstr(rest, " midway"))
		hold_midway(seed);
	if (strstr(rest, " bank "))
		run_bank(&(struct bank_plan){ seed, .tellers_queue = (store + store / 2) % 2 },
			 strstr(rest, " survey"));
	crash_survey("/store");
	crash_load(seed, round);
	wait(&status);
	FAIL("a part of the load ended with wait status %#x", status);
}
