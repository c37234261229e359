// SPDX-License-Identifier: GPL-2.0
/* weir list */
#include "../../common/broken.h"
#include "../../common/explain.h"
#include "../admin/status.h"
#include "../cli/table.h"
#include "commands.h"

struct topics {
	struct topic *all;
	size_t count;
	struct broken_topics broken;
};

static int add_topic(const struct weir_topic_status *status, void *context)
{
	struct topics *topics = context;

	return keep_topic(status, APPEND(topics->all, topics->count));
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct topic *)a)->name, ((const struct topic *)b)->name);
}

static void print_table(const struct topics *topics)
{
	struct table table = { .alignment = "llrrrrrll" };

	table_add_headings(&table,
			   "TOPIC STORAGE PARTITIONS RECORDS USED SIZE RETAIN WHEN-FULL OPTIONS");
	for (size_t i = 0; i < topics->count; i++) {
		const struct topic *topic = &topics->all[i];
		uint64_t retain_ms = topic->settings.retain_ms;
		char *options = topic_options(topic);

		table_add(&table, "%s", topic->name);
		table_add(&table, "%s", storage_name(topic));
		table_add(&table, "%u", topic->settings.partitions);
		table_add(&table, "%" PRIu64, topic->status.records);
		table_add(&table, "%s", size_words(topic->status.bytes).text);
		table_add(&table, "%s", size_words(topic->settings.budget).text);
		table_add(&table, "%s", retain_ms ? duration_words(retain_ms).text : "-");
		table_add(&table, "%s", when_full_name(topic));
		table_add(&table, "%s", options);
		free(options);
	}
	for (size_t i = 0; i < topics->broken.count; i++) {
		table_add(&table, "%s", topics->broken.all[i].name);
		table_add(&table, "broken");
		while (table.count % strlen(table.alignment))
			table_add(&table, "-");
	}
	table_print(&table);
}

static void print_array(const struct topics *topics)
{
	json_t *array = must(json_array());

	for (size_t i = 0; i < topics->count; i++)
		json_push(array, topic_json(&topics->all[i]));
	for (size_t i = 0; i < topics->broken.count; i++) {
		const struct broken_topic *topic = &topics->broken.all[i];

		json_push(array, json_pack("{ssssso}", "name", topic->name, "id",
					   format_words("%016" PRIx64, topic->id).text, "broken",
					   json_bytes(topic->reason, strlen(topic->reason))));
	}
	print_json(array);
}

static int run_list(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	const struct weir_store_status *store;
	struct topics topics = { 0 };
	struct weir_admin *admin;
	int error;

	expect_operands(argc, argv, 0, 0);
	admin = connect_admin();
	error = weir_admin_store(admin, &store);
	if (!error && store->attached)
		error = weir_admin_topics(admin, NULL, add_topic, &topics);
	else if (!error)
		note("the store is not attached; attach it with 'sudo weir start'");

	if (error) {
		explain_admin(admin, NULL, error, "list the topics");
	} else {
		if (topics.count)
			qsort(topics.all, topics.count, sizeof(*topics.all), by_name);
		topics.broken = broken_topics(admin);
		(json ? print_array : print_table)(&topics);
		for (size_t i = 0; i < topics.count; i++)
			warn_of_stray_file(&topics.all[i]);
		for (size_t i = 0; i < topics.broken.count; i++)
			warn_of_broken(&topics.broken.all[i]);
	}
	free(topics.broken.all);
	free(topics.all);
	weir_admin_close(admin);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command list_command = {
	.name = "list",
	.summary = "Show the topics that you may read",
	.help = "  --json   print an array, with an object for each topic\n",
	.run = run_list,
};
