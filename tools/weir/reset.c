// SPDX-License-Identifier: GPL-2.0
/* weir reset */
#include <sys/param.h>

#include "membership.h"
#include "parse.h"
#include "text.h"

struct reset {
	const char *group;
	const char *topic;
	const char *to;
	uint32_t uid;
	uint32_t partition;
	uint32_t whence;
	uint64_t value;
	bool json;
};

static void parse_options(struct reset *reset, int argc, char **argv)
{
	enum {
		OPTION_TO = OPTION_OWN,
		OPTION_USER
	};
	static const struct option options[] = {
		{ "to", required_argument, NULL, OPTION_TO },
		{ "partition", required_argument, NULL, 'p' },
		{ "user", required_argument, NULL, OPTION_USER },
		{ 0 },
	};
	int option;

	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_TO)
			reset->to = optarg;
		else if (option == 'p')
			reset->partition = parse_number("-p", optarg, 0, WEIR_PARTITIONS_MAX - 1);
		else if (option == OPTION_USER)
			reset->uid = parse_user("--user", optarg);
		else
			reset->json = true;
	}
	expect_operands(argc, argv, 2, 2);
	reset->group = parse_group("reset", argv[optind]);
	reset->topic = argv[optind + 1];
	if (!reset->to)
		usage_error("reset needs --to earliest, latest, an offset or a time");
	if (!parse_place("--to", reset->to, &reset->whence, &reset->value)) {
		int64_t time = parse_time("--to, if not earliest, latest or an offset,", reset->to);

		reset->whence = WEIR_SEEK_TIME;
		reset->value = MAX(time, 0);
	}
}

static int explain_reset(const struct reset *reset, int error)
{
	if (error == -EBUSY)
		return fail("cannot reset '%s': it has members on '%s'; stop them first",
			    reset->group, reset->topic);
	if (error == -EPERM)
		return fail("permission denied: only root may reset another user's group");
	if (error == -ERANGE)
		return fail("offset %s is past the end of a partition of '%s'; %s", reset->to,
			    reset->topic, "'weir describe' shows them, and -p picks one");
	if (error == -ENXIO && reset->partition != WEIR_ALL_PARTITIONS)
		return fail("'%s' has no partition %u", reset->topic, reset->partition);
	return explain_node(reset->topic, error, "reset a group in");
}

static int run_reset(int argc, char **argv)
{
	struct reset reset = { .uid = UNNAMED_USER, .partition = WEIR_ALL_PARTITIONS };
	int error;

	parse_options(&reset, argc, argv);
	if (reset.uid == UNNAMED_USER &&
	    check_whose_group(reset.group, argv + optind + 1, "move it"))
		return EXIT_FAILURE;
	error = weir_group_reset(reset.topic, reset.group, reset.uid, reset.partition, reset.whence,
				 reset.value);
	if (error)
		return explain_reset(&reset, error);
	if (reset.json)
		print_json(json_pack("{sssosb}", "name", reset.group, "topic",
				     json_bytes(reset.topic, strlen(reset.topic)), "reset", true));
	return EXIT_SUCCESS;
}

const struct command reset_command = {
	.name = "reset",
	.operands = "GROUP TOPIC",
	.summary = "Move a group's offsets in a topic, while it has no members there",
	.help = "  --to WHERE          earliest, latest, an offset, -N for N before the end, or a\n"
		"                      time: 2025-03-01T14:00:00Z, '2025-03-01 15:00', @SECONDS, -10m\n"
		"  -p, --partition N   this partition alone\n"
		"  --user USER         that user's group, not your own; needs root\n"
		"  --json              print an object once it is done\n",
	.run = run_reset,
};
