// SPDX-License-Identifier: GPL-2.0
/* The options of create and alter, made from the table of settings. */
#include "../../common/explain.h"
#include "../cli/options.h"
#include "change.h"

/* An option's number is OPTION_OWN plus its row in the table, plus this for its --no- form. */
#define NEGATED SETTINGS_MAX

/* These are for alter alone. */
enum {
	OPTION_DISCARD = OPTION_OWN + 2 * SETTINGS_MAX,
	OPTION_RESTORE_NODE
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

static void take_option(struct desired *desired, int number)
{
	const struct setting *setting = &all_settings[number % NEGATED];

	if (number >= NEGATED || setting->kind == SETTING_SWITCH)
		setting_switch(setting, desired, number < NEGATED);
	else
		setting_take(setting, desired, format_words("--%s", setting->name).text, optarg);
}

void parse_change(struct change *change, bool altering, int argc, char **argv)
{
	const struct option *options = list_options(altering);
	int option;

	desired_init(&change->desired);
	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_JSON)
			change->json = true;
		else if (option == OPTION_DISCARD)
			change->discard = true;
		else if (option == OPTION_RESTORE_NODE)
			change->restore_node = true;
		else if (option == 'p')
			setting_take(setting_find("partitions"), &change->desired, "-p", optarg);
		else
			take_option(&change->desired, option - OPTION_OWN);
	}
	expect_operands(argc, argv, 1, 1);
	change->topic = argv[optind];
	desired_add_preset(&change->desired);
}

int finish_change(struct weir_admin *admin, const struct change *change, int error,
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
