// SPDX-License-Identifier: GPL-2.0
/* weir get */
#include "../../common/explain.h"
#include "../../common/parse.h"
#include "../record/print.h"
#include "commands.h"

#define KEY_SHOWN_MAX 200

static int explain_get(const char *topic, uint32_t partition, int error)
{
	if (error == -EOPNOTSUPP)
		return explain_not_compacted(topic, "look up a key in");
	if (error == -ENXIO && partition != WEIR_ALL_PARTITIONS)
		return fail("'%s' has no partition %u", topic, partition);
	if (error == -EBADMSG)
		return fail(
			"cannot tell the key's latest value: '%s' has damaged records, %s", topic,
			"and it may be among them; produce the key again, or see weir-salvage(1)");
	return explain_node(topic, error, "look up a key in");
}

static int run_get(int argc, char **argv)
{
	enum {
		OPTION_FORMAT = OPTION_OWN
	};
	static const struct option options[] = {
		{ "partition", required_argument, NULL, 'p' },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ 0 },
	};
	struct record_style style = { .separator = '\n' };
	uint32_t partition = WEIR_ALL_PARTITIONS;
	struct weir_record *record;
	const char *topic, *key;
	int option, found;

	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == 'p')
			partition = parse_number("-p", optarg, 0, WEIR_PARTITIONS_MAX - 1);
		else if (option == OPTION_FORMAT)
			set_format(&style, optarg);
		else
			style.json = true;
	}
	check_style(&style);
	expect_operands(argc, argv, 2, 2);
	topic = argv[optind];
	key = argv[optind + 1];
	found = weir_get(topic, partition, key, strlen(key), &record);
	if (found < 0)
		return explain_get(topic, partition, found);
	if (!found)
		return fail("'%s' has no value for the key '%.*s%s'", topic, KEY_SHOWN_MAX, key,
			    strlen(key) > KEY_SHOWN_MAX ? "..." : "");
	print_record(&style,
		     &(struct record_view){ .record = record,
					    .sender = weir_record_sender(record) },
		     topic);
	weir_record_free(record);
	return EXIT_SUCCESS;
}

const struct command get_command = {
	.name = "get",
	.operands = "TOPIC KEY",
	.summary = "Print a key's latest value in a compacted topic; status 1 if it has none",
	.help = "  -p, --partition N   look in this partition alone\n"
		"  --format FORMAT     as for consume\n"
		"  --json              print the whole record, as consume does\n",
	.run = run_get,
};
