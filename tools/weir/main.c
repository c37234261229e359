// SPDX-License-Identifier: GPL-2.0
/* The table of commands, and their options and help. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>

#include "command.h"

#define OPTIONS_MAX 80

static const struct command *const commands[] = {
	&create_command,  &alter_command,   &delete_command, &list_command,   &describe_command,
	&produce_command, &consume_command, &work_command,   &groups_command, &reset_command,
	&events_command,  &bench_command,   &start_command,  &stop_command,   &dump_command,
	&verify_command,  &salvage_command, &run_command,    &syslog_command, &apply_command,
	&top_command,	  &metrics_command, &doctor_command, &mirror_command,
};

static const struct command *current;
static jmp_buf *catcher;
static char *caught;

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

static int print_help(const struct command *command)
{
	if (command)
		printf("Usage: weir %s [OPTION...]%s%s\n\n%s.\n\n%s", command->name,
		       command->operands ? " " : "", command->operands ?: "", command->summary,
		       command->help);
	else
		print_overview(stdout);
	return output_finish(EXIT_SUCCESS);
}

void usage_error(const char *format, ...)
{
	va_list arguments;
	char *message;
	int length;

	va_start(arguments, format);
	length = vasprintf(&message, format, arguments);
	va_end(arguments);
	if (catcher) {
		caught = must(length < 0 ? NULL : message);
		longjmp(*catcher, 1);
	}
	note("%s", length < 0 ? format : message);
	fprintf(stderr, "Try 'weir %s%s--help'.\n", current ? current->name : "",
		current ? " " : "");
	exit(EXIT_USAGE);
}

char *catch_usage_error(void (*work)(void *context), void *context)
{
	jmp_buf here;

	caught = NULL;
	catcher = &here;
	if (!setjmp(here))
		work(context);
	catcher = NULL;
	return caught;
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
	if (option == 'h')
		exit(print_help(current));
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
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
		return print_help(argc > 2 ? find_command(argv[2]) : NULL);

	current = find_command(argv[1]);
	return output_finish(current->run(argc - 1, argv + 1));
}
