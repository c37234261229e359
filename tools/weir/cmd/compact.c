// SPDX-License-Identifier: GPL-2.0
/* weir compact */
#include <limits.h>

#include "../../common/explain.h"
#include "../cli/json.h"
#include "commands.h"

static int explain_compact(const char *topic, int error)
{
	if (error == -EOPNOTSUPP)
		return explain_not_compacted(topic, "compact");
	if (error == -EBUSY)
		return fail(
			"'%s' is compacted only up to the records that a group or a reader %s",
			topic,
			"still holds, or that --compact-after spares; 'weir groups' shows who is behind");
	if (error == -EBADMSG)
		return fail("'%s' is compacted but for its damaged segments; %s", topic,
			    "'weir verify' lists them once the store is stopped");
	return explain_node(topic, error, "compact");
}

static int run_compact(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	int status = EXIT_SUCCESS;

	expect_operands(argc, argv, 1, INT_MAX);
	for (int i = optind; i < argc; i++) {
		int error = weir_compact(argv[i], -1);

		if (error)
			status = explain_compact(argv[i], error);
		else if (json)
			print_json(json_pack("{sosb}", "name", json_bytes(argv[i], strlen(argv[i])),
					     "compacted", true));
	}
	return status;
}

const struct command compact_command = {
	.name = "compact",
	.operands = "TOPIC...",
	.summary = "Remove a compacted topic's replaced values now, and wait until that is done",
	.help = "  --json   print an object for each topic that was compacted\n",
	.run = run_compact,
};
