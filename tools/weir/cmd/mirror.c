// SPDX-License-Identifier: GPL-2.0
/* weir mirror: a program of its own, so that nothing else needs librdkafka. */
#include "../cli/program.h"
#include "commands.h"

static int run_mirror(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-mirror", argv, "librdkafka");
}

const struct command mirror_command = {
	.name = "mirror",
	.operands = "push|pull TOPIC...",
	.summary = "Copy topics to or from Apache Kafka",
	.help = "This runs weir-mirror, and 'weir mirror --help' lists its options.\n",
	.run = run_mirror,
};
