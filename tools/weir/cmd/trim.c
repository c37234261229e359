// SPDX-License-Identifier: GPL-2.0
/* weir trim */
#include <sys/param.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/parse.h"
#include "../cli/json.h"
#include "commands.h"

struct trim {
	const char *topic;
	uint32_t partition;
	uint32_t whence;
	uint64_t value;
	bool json;
	json_t *partitions;
};

static void parse_before(struct trim *trim, const char *text)
{
	if (!strcmp(text, "end")) {
		trim->whence = WEIR_SEEK_LATEST;
	} else if (!parse_position("--before", text, &trim->whence, &trim->value)) {
		int64_t time = parse_time("--before, if not end or an offset,", text);

		trim->whence = WEIR_SEEK_TIME;
		trim->value = MAX(time, 0);
	}
}

static void parse_options(struct trim *trim, int argc, char **argv)
{
	enum {
		OPTION_BEFORE = OPTION_OWN
	};
	static const struct option options[] = {
		{ "before", required_argument, NULL, OPTION_BEFORE },
		{ "partition", required_argument, NULL, 'p' },
		{ 0 },
	};
	const char *before = NULL;
	int option;

	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_BEFORE)
			before = optarg;
		else if (option == 'p')
			trim->partition = parse_number("-p", optarg, 0, WEIR_PARTITIONS_MAX - 1);
		else
			trim->json = true;
	}
	expect_operands(argc, argv, 1, 1);
	trim->topic = argv[optind];
	if (!before)
		usage_error("trim needs --before with an offset, a time or end");
	parse_before(trim, before);
}

static int add_partition(const struct weir_partition_status *status, void *context)
{
	struct trim *trim = context;

	if (trim->partition == WEIR_ALL_PARTITIONS || trim->partition == status->index)
		json_push(trim->partitions,
			  json_pack("{sIsIsI}", "partition", (json_int_t)status->index, "start",
				    (json_int_t)status->start, "end", (json_int_t)status->end));
	return 0;
}

/* The trim is done, so a topic that the caller may not read only leaves the list empty. */
static void print_result(struct weir_admin *admin, struct trim *trim)
{
	trim->partitions = must(json_array());
	weir_admin_partitions(admin, trim->topic, add_partition, trim);
	print_json(json_pack("{sssbso}", "name", trim->topic, "trimmed", true, "partitions",
			     trim->partitions));
}

static int run_trim(int argc, char **argv)
{
	struct trim trim = { .partition = WEIR_ALL_PARTITIONS };
	int error, status = EXIT_SUCCESS;
	struct weir_admin *admin;

	parse_options(&trim, argc, argv);
	admin = connect_admin();
	error = weir_admin_trim(admin, trim.topic, trim.partition, trim.whence, trim.value);
	if (error == -ERANGE)
		status = fail("cannot trim '%s': %s; %s--before end removes every record",
			      trim.topic, weir_admin_error(admin),
			      trim.partition == WEIR_ALL_PARTITIONS ? "-p picks a partition, and " :
								      "");
	else if (error)
		status = explain_admin(admin, trim.topic, error, "trim");
	else if (trim.json)
		print_result(admin, &trim);
	weir_admin_close(admin);
	return status;
}

const struct command trim_command = {
	.name = "trim",
	.operands = "TOPIC",
	.summary = "Remove a topic's records before an offset or a time",
	.help = "  --before WHERE      end, an offset, -N to keep the last N offsets, or a time:\n"
		"                      2025-03-01T14:00:00Z, '2025-03-01 15:00', @SECONDS, -7d\n"
		"  -p, --partition N   this partition alone\n"
		"  --json              print an object, with where each partition now starts\n",
	.run = run_trim,
};
