// SPDX-License-Identifier: GPL-2.0
/* weir mirror: a program of its own, so that nothing else needs librdkafka. */
#include <libgen.h>

#include "commands.h"

#define PROGRAM "weir-mirror"

static int run_mirror(int argc, char **argv)
{
	char *self = realpath("/proc/self/exe", NULL), *beside;

	(void)argc;
	argv[0] = PROGRAM;
	if (self && asprintf(&beside, "%s/" PROGRAM, dirname(self)) > 0) {
		execv(beside, argv);
		free(beside);
	}
	free(self);
	execvp(PROGRAM, argv);
	if (errno != ENOENT)
		return fail("cannot run " PROGRAM ": %s", strerror(errno));
	return fail(PROGRAM " is not installed; install its package, or build with librdkafka");
}

const struct command mirror_command = {
	.name = "mirror",
	.operands = "push|pull TOPIC...",
	.summary = "Copy topics to or from Apache Kafka",
	.help = "This runs weir-mirror, and 'weir mirror --help' lists its options.\n",
	.run = run_mirror,
};
