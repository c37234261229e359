// SPDX-License-Identifier: GPL-2.0
/* weir delete */
#include <limits.h>

#include "../../common/explain.h"
#include "../cli/json.h"
#include "commands.h"

static int run_delete(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	int status = EXIT_SUCCESS;
	struct weir_admin *admin;

	expect_operands(argc, argv, 1, INT_MAX);
	admin = connect_admin();
	for (int i = optind; i < argc; i++) {
		int error = weir_admin_delete(admin, argv[i]);

		if (error)
			status = explain_admin(admin, argv[i], error, "delete");
		else if (json)
			print_json(json_pack("{sssb}", "name", argv[i], "deleted", true));
	}
	weir_admin_close(admin);
	return status;
}

const struct command delete_command = {
	.name = "delete",
	.operands = "TOPIC...",
	.summary = "Remove topics and their records, also while they are in use",
	.help = "  --json   print an object for each topic that was deleted\n",
	.run = run_delete,
};
