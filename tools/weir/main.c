// SPDX-License-Identifier: GPL-2.0
/*
 * weir(1): the table of commands. Each folder calls only those in the rows below its own.
 *
 *   cmd/       a file for each command: its options, its help and its main loop
 *   apply/ bench/ consume/ doctor/ logs/ produce/ syslog/ top/ work/
 *              the parts of the command of that name
 *   offline/   reading and rewriting a store's files, for dump, verify and salvage
 *   search/    reading lines from either end of several topics, and following them
 *   admin/     topics, their settings and their status, over netlink
 *   filter/    --tag and --where, and warnings about what they left out
 *   record/    records as text and as JSON, and lines that were split into pieces
 *   cli/       options, tables, JSON, and running a command that is a program of its own
 *   ../common/ what the other programs use too: messages, signals, values of options, groups
 */
#include <signal.h>

#include "../common/explain.h"
#include "cmd/commands.h"

/* clang-format off */
static const struct command *const commands[] = {
	&create_command,
	&alter_command,
	&trim_command,
	&delete_command,
	&list_command,
	&describe_command,
	&quota_command,
	&produce_command,
	&consume_command,
	&get_command,
	&compact_command,
	&work_command,
	&jobs_command,
	&groups_command,
	&reset_command,
	&events_command,
	&bench_command,
	&start_command,
	&stop_command,
	&dump_command,
	&verify_command,
	&salvage_command,
	&logs_command,
	&run_command,
	&syslog_command,
	&collect_command,
	&ship_command,
	&apply_command,
	&top_command,
	&metrics_command,
	&doctor_command,
	&mirror_command,
	&serve_command,
};
/* clang-format on */

static void print_overview(FILE *out)
{
	fputs("Usage: weir COMMAND [OPTION...]\n\n"
	      "Manage, write and read weir topics: partitioned logs in the kernel.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n'weir COMMAND --help' lists a command's options, and weir(1) has the rest.\n"
	      "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	const char *likely = NULL;
	size_t best = 0;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i]->name))
			return commands[i];
		if (is_closer(name, commands[i]->name, &best))
			likely = commands[i]->name;
	}
	if (likely)
		usage_error("unknown command '%s'; did you mean '%s'?", name, likely);
	usage_error("unknown command '%s'", name);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	/* A reader that leaves early, as head(1) does, is no failure: see output_finish(). */
	signal(SIGPIPE, SIG_IGN);

	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		printf("weir %s\n", weir_version());
		return output_finish(EXIT_SUCCESS);
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		if (argc > 2)
			print_help(find_command(argv[2]));
		else
			print_overview(stdout);
		return output_finish(EXIT_SUCCESS);
	}
	return output_finish(invoke_command(find_command(argv[1]), argc - 1, argv + 1));
}
