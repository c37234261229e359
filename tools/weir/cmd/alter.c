// SPDX-License-Identifier: GPL-2.0
/* weir alter */
#include "../../common/explain.h"
#include "../admin/change.h"
#include "../admin/restore_node.h"
#include "commands.h"

static int run_alter(int argc, char **argv)
{
	struct change change = { 0 };
	struct weir_settings *settings = &change.desired.settings;
	struct weir_admin *admin;

	parse_change(&change, true, argc, argv);
	if (!(settings->set | settings->flags | settings->clear_flags) && !change.restore_node)
		usage_error("alter needs a setting to change");
	if (change.discard)
		settings->set |= WEIR_SET_DISCARD;
	admin = connect_admin();
	if (change.restore_node && restore_node(admin, change.topic)) {
		weir_admin_close(admin);
		return EXIT_FAILURE;
	}
	return finish_change(admin, &change, weir_admin_alter(admin, change.topic, settings),
			     "alter");
}

const struct command alter_command = {
	.name = "alter",
	.operands = "TOPIC",
	.summary = "Change a topic's settings, also while it is in use",
	.help = ALTERABLE_HELP
	"  --discard             allow a change that removes records, or that ends the hold\n"
	"                        on unfinished ones\n"
	"  --restore-node        put back a node that was moved or replaced\n",
	.run = run_alter,
};
