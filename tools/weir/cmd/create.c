// SPDX-License-Identifier: GPL-2.0
/* weir create and weir alter, which take the same options. */
#include "restore_node.h"
#include "settings.h"

/* An option's number is OPTION_OWN plus its row in the table, plus this for its --no- form. */
#define NEGATED SETTINGS_MAX

/* These are for alter alone. */
enum {
	OPTION_DISCARD = OPTION_OWN + 2 * SETTINGS_MAX,
	OPTION_RESTORE_NODE
};

struct change {
	const char *topic;
	struct draft draft;
	bool json;
	bool discard;
	bool restore_node;
};

static const struct option *list_options(bool altering)
{
	static struct option options[2 * SETTINGS_MAX];
	static struct words negations[SETTINGS_MAX];
	struct option *option = options;

	if (altering) {
		*option++ = (struct option){ "discard", no_argument, NULL, OPTION_DISCARD };
		*option++ = (struct option){ "restore-node", no_argument, NULL,
					     OPTION_RESTORE_NODE };
	}
	for (int row = 0; all_settings[row].name; row++) {
		const struct setting *setting = &all_settings[row];
		bool is_switch = setting->kind == SETTING_SWITCH;

		*option++ = (struct option){ setting->name,
					     is_switch ? no_argument : required_argument, NULL,
					     OPTION_OWN + row };
		if (!is_switch && setting->kind != SETTING_LIST)
			continue;
		negations[row] = format_words("no-%s", setting->name);
		*option++ = (struct option){ negations[row].text, no_argument, NULL,
					     OPTION_OWN + row + NEGATED };
	}
	return options;
}

static void take_option(struct draft *draft, int number)
{
	const struct setting *setting = &all_settings[number % NEGATED];

	if (number >= NEGATED || setting->kind == SETTING_SWITCH)
		setting_switch(setting, draft, number < NEGATED);
	else
		setting_take(setting, draft, format_words("--%s", setting->name).text, optarg);
}

static void parse_change(struct change *change, bool altering, int argc, char **argv)
{
	const struct option *options = list_options(altering);
	int option;

	draft_init(&change->draft);
	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_JSON)
			change->json = true;
		else if (option == OPTION_DISCARD)
			change->discard = true;
		else if (option == OPTION_RESTORE_NODE)
			change->restore_node = true;
		else if (option == 'p')
			setting_take(setting_find("partitions"), &change->draft, "-p", optarg);
		else
			take_option(&change->draft, option - OPTION_OWN);
	}
	expect_operands(argc, argv, 1, 1);
	change->topic = argv[optind];
	draft_add_preset(&change->draft);
}

static int conclude(struct weir_admin *admin, const struct change *change, int error,
		    const char *action)
{
	struct topic topic;
	int status;

	if (!error && change->json) {
		error = weir_admin_topics(admin, change->topic, keep_topic, &topic);
		if (!error)
			print_json(topic_json(&topic));
	}
	status = error ? explain_admin(admin, change->topic, error, action) : EXIT_SUCCESS;
	weir_admin_close(admin);
	return status;
}

static int run_create(int argc, char **argv)
{
	struct change change = { 0 };
	const struct weir_settings *settings = &change.draft.settings;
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
	return conclude(admin, &change, error, "create");
}

static int run_alter(int argc, char **argv)
{
	struct change change = { 0 };
	struct weir_settings *settings = &change.draft.settings;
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
	return conclude(admin, &change, weir_admin_alter(admin, change.topic, settings), "alter");
}

#define ALTERABLE_HELP                                                                       \
	"  --preset NAME         log: on disk, compressed, never makes a logger wait\n"      \
	"                        ipc: in memory, direct, waits for attached readers\n"       \
	"                        queue: on disk, waits for its declared groups, and frees\n" \
	"                        what they have finished. Other options win\n" SETTINGS_HELP \
	"  --json                print the topic as it now is\n"

const struct command create_command = {
	.name = "create",
	.operands = "TOPIC",
	.summary = "Make a topic, and its node in /dev/weir",
	.help = ALTERABLE_HELP "\nFixed for the topic's life:\n" FIXED_SETTINGS_HELP,
	.run = run_create,
};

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
