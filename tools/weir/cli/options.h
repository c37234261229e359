/* SPDX-License-Identifier: GPL-2.0 */
/* What a command is, and how it reads its options and operands. */
#ifndef WEIR_CLI_OPTIONS_H
#define WEIR_CLI_OPTIONS_H

#include <getopt.h>

#include "../../common/usage.h"

struct command {
	const char *name;
	const char *operands;
	const char *summary;
	const char *help;
	/* Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* Options with no letter are numbered from here. */
enum {
	OPTION_JSON = 256,
	OPTION_OWN
};

/* Run @command. Returns the exit status. */
int invoke_command(const struct command *command, int argc, char **argv);
void print_help(const struct command *command);
/* Like getopt_long(), with --json added. --help and mistakes end the program. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);
/* For a command whose only option is --json: whether it was given. */
bool parse_json_option(int argc, char **argv);
/* Ends the program unless the operands from optind on are @least to @most. */
void expect_operands(int argc, char **argv, int least, int most);

#endif /* WEIR_CLI_OPTIONS_H */
