// SPDX-License-Identifier: GPL-2.0
/* The options, operands and help of the command that is running. */
#include "../../common/explain.h"
#include "options.h"

#define OPTIONS_MAX 80

static const struct command *current;

int invoke_command(const struct command *command, int argc, char **argv)
{
	current = command;
	usage_set_command(command->name);
	return command->run(argc, argv);
}

void print_help(const struct command *command)
{
	printf("Usage: weir %s [OPTION...]%s%s\n\n%s.\n\n%s", command->name,
	       command->operands ? " " : "", command->operands ?: "", command->summary,
	       command->help);
}

static NORETURN void refuse_long_option(const char *argument, const struct option *options)
{
	char *name = must(strndup(argument + 2, strcspn(argument + 2, "=")));
	const char *likely = NULL;
	size_t best = 0;

	for (; options->name; options++) {
		if (!strcmp(name, options->name))
			usage_error("--%s takes no value", name);
		if (is_closer(name, options->name, &best))
			likely = options->name;
	}
	if (likely)
		usage_error("unknown option --%s; did you mean --%s?", name, likely);
	usage_error("unknown option --%s", name);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	struct option all[OPTIONS_MAX] = {
		{ "help", no_argument, NULL, 'h' },
		{ "json", no_argument, NULL, OPTION_JSON },
	};
	char all_letters[OPTIONS_MAX];
	int option;

	for (size_t i = 2; options->name && i < OPTIONS_MAX - 1; i++)
		all[i] = *options++;
	snprintf(all_letters, sizeof(all_letters), ":h%s", letters);
	option = getopt_long(argc, argv, all_letters, all, NULL);
	if (option == 'h') {
		print_help(current);
		exit(output_finish(EXIT_SUCCESS));
	}
	if (option == ':')
		usage_error("%s needs a value", argv[optind - 1]);
	if (option != '?')
		return option;
	if (optopt && optopt < OPTION_JSON && !strchr(all_letters + 1, optopt))
		usage_error("unknown option -%c", optopt);
	if (strncmp(argv[optind - 1], "--", 2) != 0)
		usage_error("unknown option -%c", optopt);
	refuse_long_option(argv[optind - 1], all);
}

bool parse_json_option(int argc, char **argv)
{
	static const struct option options[] = { { 0 } };
	bool json = false;

	while (next_option(argc, argv, "", options) == OPTION_JSON)
		json = true;
	return json;
}

void expect_operands(int argc, char **argv, int least, int most)
{
	if (argc - optind < least)
		usage_error("%s needs %s", current->name, current->operands);
	if (argc - optind > most)
		usage_error("unexpected argument '%s'", argv[optind + most]);
}
