// SPDX-License-Identifier: GPL-2.0
/* The commands that are programs of their own, so that nothing else loads their libraries. */
#include "../cli/program.h"
#include "commands.h"

#define HELP(name) "This runs weir-" name ", and 'weir " name " --help' lists its options.\n"

static int run_collect(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-collect", argv, "libsystemd");
}

const struct command collect_command = {
	.name = "collect",
	.operands = "file|journal TOPIC [GLOB...]",
	.summary = "Store the lines of log files, or systemd's journal, exactly once",
	.help = HELP("collect"),
	.run = run_collect,
};

static int run_ship(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-ship", argv, "libcurl");
}

const struct command ship_command = {
	.name = "ship",
	.operands = "TOPIC...",
	.summary = "Send logs to an OpenTelemetry receiver or a command, at least once",
	.help = HELP("ship"),
	.run = run_ship,
};

static int run_mirror(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-mirror", argv, "librdkafka");
}

const struct command mirror_command = {
	.name = "mirror",
	.operands = "push|pull TOPIC...",
	.summary = "Copy topics to or from Apache Kafka",
	.help = HELP("mirror"),
	.run = run_mirror,
};

static int run_serve(int argc, char **argv)
{
	(void)argc;
	return exec_program("weir-serve", argv, "libevent and OpenSSL");
}

const struct command serve_command = {
	.name = "serve",
	.summary = "Serve the topics to Apache Kafka's clients",
	.help = HELP("serve"),
	.run = run_serve,
};
