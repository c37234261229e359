// SPDX-License-Identifier: GPL-2.0
/* weir quota */
#include "../../common/explain.h"
#include "../../common/system.h"
#include "../admin/quota_settings.h"
#include "../admin/quotas.h"
#include "../admin/store.h"
#include "../cli/table.h"
#include "commands.h"

struct quota_run {
	struct desired_quota desired;
	struct weir_admin *admin;
	uint32_t uid; /* 0 if no user is named */
	bool remove;
	bool json;
};

static void parse_options(struct quota_run *run, int argc, char **argv)
{
	enum {
		OPTION_NO_PREFIX = OPTION_OWN + QUOTA_KEYS,
		OPTION_RENEW,
		OPTION_REMOVE
	};
	static const struct option options[] = {
		{ "size", required_argument, NULL, OPTION_OWN + QUOTA_SIZE },
		{ "prefix", required_argument, NULL, OPTION_OWN + QUOTA_PREFIX },
		{ "topics", required_argument, NULL, OPTION_OWN + QUOTA_TOPICS },
		{ "partitions", required_argument, NULL, OPTION_OWN + QUOTA_PARTITIONS },
		{ "creations", required_argument, NULL, OPTION_OWN + QUOTA_CREATIONS },
		{ "no-prefix", no_argument, NULL, OPTION_NO_PREFIX },
		{ "renew", no_argument, NULL, OPTION_RENEW },
		{ "remove", no_argument, NULL, OPTION_REMOVE },
		{ 0 },
	};
	struct weir_quota_settings *settings = &run->desired.settings;
	int option;

	desired_quota_init(&run->desired);
	while ((option = next_option(argc, argv, "", options)) != -1) {
		if (option == OPTION_JSON)
			run->json = true;
		else if (option == OPTION_REMOVE)
			run->remove = true;
		else if (option == OPTION_RENEW)
			settings->set |= WEIR_QUOTA_RENEW;
		else if (option == OPTION_NO_PREFIX)
			quota_take(&run->desired, QUOTA_PREFIX, "--no-prefix", "");
		else
			quota_take(&run->desired, option - OPTION_OWN,
				   format_words("--%s", quota_keys[option - OPTION_OWN]).text,
				   optarg);
	}
	if (run->remove && settings->set)
		usage_error("--remove goes with no setting");
	if ((run->remove || settings->set) && optind == argc)
		usage_error("quota needs the USER whose quota is to change");
	expect_operands(argc, argv, 0, 1);
	if (optind < argc)
		run->uid = parse_quota_user(NULL, argv[optind]);
}

static void add_row(struct table *table, const struct weir_quota_status *quota)
{
	table_add(table, "%s", user_name(quota->uid));
	table_add(table, "%s", *quota->prefix ? quota->prefix : "(any)");
	table_add(table, "%s", size_words(quota->used_budget).text);
	table_add(table, "%s", size_words(quota->budget).text);
	table_add(table, "%u/%u", quota->used_topics, quota->topics);
	table_add(table, "%u/%u", quota->used_partitions, quota->partitions);
	table_add(table, "%u/%u", quota->used_creations, quota->creations);
}

static void print_table(const struct weir_quota_status *quotas, size_t count)
{
	struct table table = { .alignment = "llrrrrr" };

	table_add_headings(&table, "USER PREFIX USED SIZE TOPICS PARTITIONS CREATIONS");
	for (size_t i = 0; i < count; i++)
		add_row(&table, &quotas[i]);
	table_print(&table);
}

static void print_all(const struct quota_run *run, const struct quotas *quotas)
{
	json_t *array;

	if (!run->json) {
		print_table(quotas->all, quotas->count);
		return;
	}
	array = must(json_array());
	for (size_t i = 0; i < quotas->count; i++)
		json_push(array, quota_json(&quotas->all[i]));
	print_json(array);
}

static int print_one(const struct quota_run *run, const struct weir_quota_status *quota)
{
	const char *user = user_name(run->uid);

	if (!quota && geteuid() && geteuid() != run->uid)
		return fail("permission denied: only root may see another user's quota; try sudo");
	if (!quota)
		return fail("%s has no quota; 'sudo weir quota %s --size SIZE' grants one", user,
			    user);
	if (run->json)
		print_json(quota_json(quota));
	else
		print_table(quota, 1);
	return EXIT_SUCCESS;
}

static int show(const struct quota_run *run)
{
	const struct weir_store_status *store;
	struct quotas quotas = { 0 };
	int status = EXIT_SUCCESS;
	int error = weir_admin_store(run->admin, &store);

	if (!error)
		error = store->attached ? quotas_take(&quotas, run->admin) : -ENOMEDIUM;
	if (error)
		status = explain_admin(run->admin, NULL, error, "list the quotas");
	else if (run->uid)
		status = print_one(run, quota_find(&quotas, run->uid));
	else
		print_all(run, &quotas);
	quotas_free(&quotas);
	return status;
}

static void warn_if_exceeded(const struct quota_run *run)
{
	const struct weir_quota_status *quota;
	struct quotas quotas;

	quota = quotas_take(&quotas, run->admin) ? NULL : quota_find(&quotas, run->uid);
	if (quota && quota_is_exceeded(quota))
		note("the topics of %s already exceed that; they stay, but cannot grow",
		     user_name(run->uid));
	quotas_free(&quotas);
}

static int explain_change(const struct quota_run *run, int error, const char *action)
{
	if (error == -EOPNOTSUPP)
		return fail("the loaded module has no quotas; reload it, or reboot");
	return explain_admin(run->admin, NULL, error, action);
}

static int set_quota(const struct quota_run *run)
{
	const struct weir_quota_settings *settings = &run->desired.settings;
	int error = weir_admin_set_quota(run->admin, run->uid, settings);

	if (error == -ENOMEDIUM && !attach_first_store(run->admin))
		error = weir_admin_set_quota(run->admin, run->uid, settings);
	/* Every value has been checked, so only the size can be amiss. */
	if (error == -EINVAL && !(settings->set & WEIR_QUOTA_SET_BUDGET))
		return fail("%s has no quota yet, and a new one needs --size", user_name(run->uid));
	if (error)
		return explain_change(run, error, "set a quota");
	warn_if_exceeded(run);
	return run->json ? show(run) : EXIT_SUCCESS;
}

static int remove_quota(const struct quota_run *run)
{
	int error = weir_admin_remove_quota(run->admin, run->uid);

	if (error == -ENOENT)
		return fail("%s has no quota", user_name(run->uid));
	if (error)
		return explain_change(run, error, "remove a quota");
	if (run->json)
		print_json(json_pack("{sIsb}", "uid", (json_int_t)run->uid, "removed", true));
	return EXIT_SUCCESS;
}

static int run_quota(int argc, char **argv)
{
	struct quota_run run = { 0 };
	int status;

	parse_options(&run, argc, argv);
	run.admin = connect_admin();
	if (run.remove)
		status = remove_quota(&run);
	else
		status = run.desired.settings.set ? set_quota(&run) : show(&run);
	weir_admin_close(run.admin);
	return status;
}

const struct command quota_command = {
	.name = "quota",
	.operands = "[USER]",
	.summary = "Let a user create topics, or show the quotas",
	.help = "With no option it shows USER's quota, or all that you may see. A new quota needs\n"
		"--size. In one that exists, what is not given stays as it is.\n\n"
		"  --size SIZE       the most for its topics' sizes together\n"
		"  --prefix PREFIX   what their names must start with\n"
		"  --no-prefix       any name outside other users' prefixes (the default)\n"
		"  --topics N        the most topics at once (1024)\n"
		"  --partitions N    the most partitions in them together (4096)\n"
		"  --creations N     how many topics it may create until it is renewed (65536)\n"
		"  --renew           count its creations from 0 again\n"
		"  --remove          take the quota away; the user's topics stay\n"
		"  --json            print an object for the quota, or an array of them\n",
	.run = run_quota,
};
