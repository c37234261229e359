// SPDX-License-Identifier: GPL-2.0
/* weir serve: a program of its own, so that nothing else needs libevent or OpenSSL. */
#include "../cli/program.h"
#include "commands.h"

static int run_serve(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-serve", argv, "libevent and OpenSSL");
}

const struct command serve_command = {
	.name = "serve",
	.summary = "Serve the topics to Apache Kafka's clients",
	.help = "This runs weir-serve, and 'weir serve --help' lists its options.\n",
	.run = run_serve,
};
