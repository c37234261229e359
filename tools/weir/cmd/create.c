// SPDX-License-Identifier: GPL-2.0
/* weir create */
#include "../admin/change.h"
#include "../admin/store.h"
#include "commands.h"

static int run_create(int argc, char **argv)
{
	struct change change = { 0 };
	const struct weir_settings *settings = &change.desired.settings;
	struct weir_admin *admin;
	int error;

	parse_change(&change, false, argc, argv);
	admin = connect_admin();
	error = weir_admin_create(admin, change.topic, settings);
	if (error == -ENOMEDIUM && !attach_first_store(admin))
		error = weir_admin_create(admin, change.topic, settings);
	if (!error && settings->hold_count && settings->when_full == WEIR_FULL_OVERWRITE)
		note("'%s' overwrites, so its declared groups hold nothing back; %s", change.topic,
		     "add --when-full block or reject");
	return finish_change(admin, &change, error, "create");
}

const struct command create_command = {
	.name = "create",
	.operands = "TOPIC",
	.summary = "Make a topic, and its node in /dev/weir",
	.help = ALTERABLE_HELP "\nFixed for the topic's life:\n" FIXED_SETTINGS_HELP,
	.run = run_create,
};
