// SPDX-License-Identifier: GPL-2.0
/*
 * The steps of a dm-log-writes test that need the module.
 *
 *	crash-step record STORE DEVICE SEED FLUSHES	run the load, with the history as marks
 *	crash-step survey DISK FILESYSTEM STORE		mount, print what is there, and unmount
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/check.h"
#include "common/system.h"
#include "common/topic.h"
#include "crash/crash.h"
#include "crash/history.h"

static void record(const char *store, const char *device, uint64_t seed, uint64_t flushes)
{
	struct topic roomy = {};

	MUST(setpgid(0, 0));
	history_to_marks(device);
	crash_survey(store);
	crash_load(seed, 1);
	stpcpy(roomy.name, history_topic_name(ROOMY_TOPIC));
	while (partition_status(&roomy, 0).flushes < flushes) {
		CHECK_EQ(0, waitpid(-1, NULL, WNOHANG));
		sleep_ms(50);
	}
	history_say("cut");
	signal(SIGTERM, SIG_IGN);
	MUST(kill(0, SIGTERM));
	while (wait(NULL) > 0)
		;
	MUST(weir_admin_detach(admin()));
}

static void survey(const char *disk, const char *filesystem, const char *store)
{
	MUST(mount(disk, store, filesystem, 0, ""));
	crash_survey(store);
	MUST(weir_admin_detach(admin()));
	WAIT_UNTIL(!umount(store));
}

int main(int argc, char **argv)
{
	require_guest();
	if (argc == 6 && !strcmp(argv[1], "record"))
		record(argv[2], argv[3], strtoull(argv[4], NULL, 10), strtoull(argv[5], NULL, 10));
	else if (argc == 5 && !strcmp(argv[1], "survey"))
		survey(argv[2], argv[3], argv[4]);
	else
		FAIL("the first word is record or survey");
	return 0;
}
