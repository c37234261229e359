// SPDX-License-Identifier: GPL-2.0
/*
 * weir-collect(1). Each file calls only those in the rows below its own, and tools/weir's folders.
 *
 *   files.c journal.c            the two collectors' loops
 *   file_set.c lines.c           which files there are, and their lines; or journal_entry.c
 *   generations.c                the names that rotation gives them
 *   log_file.c position.c        one file, and how far it has been read
 *   output.c                     transactions of lines and positions
 */
#include <limits.h>
#include <signal.h>

#include "../common/signals.h"
#include "../weir/admin/store.h"
#include "../weir/cli/options.h"
#include "collect.h"

static void parse_multiline(struct line_reader *reader, const char *text)
{
	if (reader->joins_indented || reader->first_line)
		usage_error("--multiline can be given only once");
	if (!strcmp(text, "indent"))
		reader->joins_indented = true;
	else
		reader->first_line = regex_compile("--multiline", text, false);
}

static int run_collect(int argc, char **argv)
{
	enum {
		OPTION_MULTILINE = OPTION_OWN,
		OPTION_STATE
	};
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "multiline", required_argument, NULL, OPTION_MULTILINE },
		{ "directory", required_argument, NULL, 'D' },
		{ "state", required_argument, NULL, OPTION_STATE },
		{ 0 },
	};
	struct output output = { 0 };
	struct line_reader reader = { .output = &output };
	const char *directory = NULL;
	int option, status;
	bool files;

	while ((option = next_option(argc, argv, "fD:", options)) != -1) {
		if (option == 'f')
			output.follow = true;
		else if (option == 'D')
			directory = optarg;
		else if (option == OPTION_MULTILINE)
			parse_multiline(&reader, optarg);
		else if (option == OPTION_STATE)
			output.state_topic = optarg;
		else
			usage_error("collect has no --json");
	}
	expect_operands(argc, argv, 2, INT_MAX);
	output.topic = argv[optind + 1];
	files = !strcmp(argv[optind], "file");
	if (!files && strcmp(argv[optind], "journal") != 0)
		usage_error("collect takes file or journal, not '%s'", argv[optind]);
	if (files && (directory || argc - optind < 3))
		usage_error(directory ? "-D is for the journal" :
					"collect file needs TOPIC GLOB...");
	if (!files && (reader.joins_indented || reader.first_line))
		usage_error("--multiline is for files");
	if (!files)
		expect_operands(argc, argv, 2, 2);
	catch_stop_signals();
	if (output.follow && !await_store_at_start())
		status = EXIT_SUCCESS;
	else if (files)
		status = collect_files(&reader, argv + optind + 2);
	else
		status = collect_journal(&output, directory);
	line_reader_free(&reader);
	if (!output.follow)
		die_of_stop_signal(status);
	return status;
}

static const struct command collect_command = {
	.name = "collect",
	.operands = "file TOPIC GLOB... | journal TOPIC",
	.summary = "Store the lines of log files, or systemd's journal, exactly once",
	.help = "It goes on where it last stopped. Quote a GLOB, so that it matches later files too.\n\n"
		"  -f, --follow          wait for more, through rotation and restarts of weir\n"
		"  --multiline indent    join indented lines, and 'Caused by: ', to the line before\n"
		"  --multiline REGEX     start a record only at a line that matches\n"
		"  -D, --directory DIR   read the journal's files in DIR, not this host's\n"
		"  --state TOPIC         keep the positions in this compacted topic, not in one that\n"
		"                        it makes\n",
	.run = run_collect,
};

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	return output_finish(invoke_command(&collect_command, argc, argv));
}
