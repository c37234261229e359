// SPDX-License-Identifier: GPL-2.0
/* weir groups */
#include "membership.h"
#include "text.h"

/* What the kernel reported of one group. The strings in it are copies. */
struct group {
	char *name;
	uint32_t uid;
	uint32_t sharing;
	uint64_t lag;
	uint64_t failed;
	uint64_t lost;
	struct weir_group_status *places;
	size_t place_count;
	/* One for each member and topic. */
	struct weir_member_status *subscriptions;
	size_t subscription_count;
};

struct survey {
	/* NULL and ANY_USER match all. */
	const char *name;
	uint32_t uid;
	struct group *groups;
	size_t count;
};

#define ANY_USER UINT32_MAX

/* NULL if it was not asked for. */
static struct group *group_for(struct survey *survey, const char *name, uint32_t uid)
{
	struct group *group;

	if ((survey->name && strcmp(name, survey->name) != 0) ||
	    (survey->uid != ANY_USER && uid != survey->uid))
		return NULL;
	for (size_t i = survey->count; i--;)
		if (survey->groups[i].uid == uid && !strcmp(survey->groups[i].name, name))
			return &survey->groups[i];
	group = APPEND(survey->groups, survey->count);
	*group = (struct group){ .name = must(strdup(name)), .uid = uid };
	return group;
}

static int add_place(const struct weir_group_status *status, void *survey)
{
	struct group *group = group_for(survey, status->name, status->uid);
	struct weir_group_status *place;

	if (!group)
		return 0;
	place = APPEND(group->places, group->place_count);
	*place = *status;
	place->name = group->name;
	place->topic = must(strdup(status->topic));
	group->sharing = status->sharing ?: group->sharing;
	place->filter = status->filter ? must(strdup(status->filter)) : NULL;
	group->lag += status->lag;
	group->failed += status->failed;
	group->lost += status->lost;
	return 0;
}

static int add_subscription(const struct weir_member_status *status, void *survey)
{
	struct group *group = group_for(survey, status->group, status->uid);
	struct weir_member_status *subscription;

	if (!group)
		return 0;
	subscription = APPEND(group->subscriptions, group->subscription_count);
	*subscription = *status;
	subscription->group = group->name;
	subscription->topic = must(strdup(status->topic));
	return 0;
}

static int by_name(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->uid, b->uid);
}

static int by_partition(const void *left, const void *right)
{
	const struct weir_group_status *a = left, *b = right;

	return strcmp(a->topic, b->topic) ?: COMPARE(a->partition, b->partition);
}

static int by_member(const void *left, const void *right)
{
	const struct weir_member_status *a = left, *b = right;

	return COMPARE(a->id, b->id) ?: strcmp(a->topic, b->topic);
}

static void sort(void *array, size_t count, size_t size, int (*order)(const void *, const void *))
{
	if (count)
		qsort(array, count, size, order);
}

static int take_survey(struct survey *survey)
{
	struct weir_admin *admin = connect_admin();
	int error = weir_admin_groups(admin, add_place, survey);

	if (!error)
		error = weir_admin_members(admin, add_subscription, survey);
	if (error)
		explain_admin(admin, NULL, error, "list the groups");
	weir_admin_close(admin);

	sort(survey->groups, survey->count, sizeof(*survey->groups), by_name);
	for (size_t i = 0; i < survey->count; i++) {
		struct group *group = &survey->groups[i];

		sort(group->places, group->place_count, sizeof(*group->places), by_partition);
		sort(group->subscriptions, group->subscription_count, sizeof(*group->subscriptions),
		     by_member);
	}
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void free_survey(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		struct group *group = &survey->groups[i];

		for (size_t j = 0; j < group->place_count; j++) {
			free((char *)group->places[j].topic);
			free((char *)group->places[j].filter);
		}
		for (size_t j = 0; j < group->subscription_count; j++)
			free((char *)group->subscriptions[j].topic);
		free(group->places);
		free(group->subscriptions);
		free(group->name);
	}
	free(survey->groups);
}

static bool starts_topic(const struct group *group, size_t i)
{
	return !i || strcmp(group->places[i].topic, group->places[i - 1].topic) != 0;
}

static bool starts_member(const struct group *group, size_t i)
{
	return !i || group->subscriptions[i].id != group->subscriptions[i - 1].id;
}

static size_t count_members(const struct group *group)
{
	size_t count = 0;

	for (size_t i = 0; i < group->subscription_count; i++)
		count += starts_member(group, i);
	return count;
}

static const char *hold_remark(const struct weir_group_status *place)
{
	if (place->declared)
		return " (declared)";
	return place->holds ? " (held for it)" : "";
}

/* The caller frees it. */
static char *list_topics(const struct group *group)
{
	char *list = NULL;
	size_t length;
	FILE *out = must(open_memstream(&list, &length));

	for (size_t i = 0; i < group->place_count; i++)
		if (starts_topic(group, i))
			fprintf(out, "%s%s%s", i ? ", " : "", group->places[i].topic,
				hold_remark(&group->places[i]));
	fclose(out);
	return must(list);
}

static void print_summary(const struct survey *survey)
{
	struct table table = { .alignment = "lllrrrrl" };

	table_add_headings(&table, "GROUP USER SHARING MEMBERS LAG LOST FAILED TOPICS");
	for (size_t i = 0; i < survey->count; i++) {
		const struct group *group = &survey->groups[i];
		char *topics = list_topics(group);

		table_add(&table, "%s", group->name);
		table_add(&table, "%s", user_name(group->uid));
		table_add(&table, "%s", sharing_name(group->sharing));
		table_add(&table, "%zu", count_members(group));
		table_add(&table, "%" PRIu64, group->lag);
		table_add(&table, "%" PRIu64, group->lost);
		table_add(&table, "%" PRIu64, group->failed);
		table_add(&table, "%s", topics);
		free(topics);
	}
	table_print(&table);
}

static void add_number(struct table *table, uint64_t number, uint64_t none)
{
	if (number == none)
		table_add(table, "-");
	else
		table_add(table, "%" PRIu64, number);
}

static void print_places(const struct group *group)
{
	struct table table = { .alignment = "lrrrrrrrrrr" };

	table_add_headings(&table,
			   "TOPIC PARTITION OFFSET END LAG LOST LEASED MEMBER PID RETRYING FAILED");
	for (size_t i = 0; i < group->place_count; i++) {
		const struct weir_group_status *place = &group->places[i];

		table_add(&table, "%s", place->topic);
		table_add(&table, "%u", place->partition);
		add_number(&table, place->offset, WEIR_NO_OFFSET);
		table_add(&table, "%" PRIu64, place->end);
		table_add(&table, "%" PRIu64, place->lag);
		table_add(&table, "%" PRIu64, place->lost);
		add_number(&table, place->leased, 0);
		add_number(&table, place->member, 0);
		add_number(&table, place->pid, 0);
		add_number(&table, place->retrying, 0);
		add_number(&table, place->failed, 0);
	}
	putchar('\n');
	table_print(&table);
}

static bool owns(const struct weir_member_status *member, const struct weir_group_status *place)
{
	return place->member == member->id && !strcmp(place->topic, member->topic);
}

static void print_members(const struct group *group)
{
	struct table table = { .alignment = "rrllr" };

	table_add_headings(&table, "MEMBER PID COMMAND TOPIC PARTITIONS");
	for (size_t i = 0; i < group->subscription_count; i++) {
		const struct weir_member_status *member = &group->subscriptions[i];
		const char *name = process_name(member->pid);
		uint64_t owned = 0;

		for (size_t j = 0; j < group->place_count; j++)
			owned += owns(member, &group->places[j]);
		table_add(&table, "%" PRIu64, member->id);
		add_number(&table, member->pid, 0);
		table_add(&table, "%s", *name ? name : "-");
		table_add(&table, "%s", member->topic);
		add_number(&table, owned, 0);
	}
	putchar('\n');
	table_print(&table);
}

static void print_filters(const struct group *group)
{
	for (size_t i = 0; i < group->place_count; i++) {
		const struct weir_group_status *place = &group->places[i];

		if (!starts_topic(group, i) || !place->filter)
			continue;
		printf("Filter:   in %s, ", place->topic);
		put_escaped(stdout, place->filter, strlen(place->filter));
		putchar('\n');
	}
}

static void print_details(const struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		const struct group *group = &survey->groups[i];
		const char *user = user_name(group->uid);
		char *topics = list_topics(group);

		printf("%sGroup:    %s\nUser:     ", i ? "\n" : "", group->name);
		put_escaped(stdout, user, strlen(user));
		printf("\nSharing:  %s\nTopics:   %s\n", sharing_name(group->sharing), topics);
		printf("Members:  %zu\nLag:      %" PRIu64 "\nLost:     %" PRIu64 "\n",
		       count_members(group), group->lag, group->lost);
		if (group->sharing == WEIR_SHARE_QUEUE)
			printf("Failed:   %" PRIu64 "%s\n", group->failed,
			       group->failed ? " ('weir jobs' lists them)" : "");
		print_filters(group);
		print_places(group);
		if (group->subscription_count)
			print_members(group);
		free(topics);
	}
}

static void put_optional(json_t *object, const char *name, uint64_t number, uint64_t none)
{
	if (number == none)
		json_put(object, name, json_null());
	else
		json_put_number(object, name, number);
}

static json_t *place_json(const struct weir_group_status *place)
{
	json_t *object = must(json_object());

	json_put(object, "topic", json_string(place->topic));
	json_put_number(object, "partition", place->partition);
	put_optional(object, "offset", place->offset, WEIR_NO_OFFSET);
	json_put_number(object, "end", place->end);
	json_put_number(object, "lag", place->lag);
	json_put_number(object, "lost", place->lost);
	json_put_number(object, "leased", place->leased);
	json_put_number(object, "retrying", place->retrying);
	json_put_number(object, "failed", place->failed);
	json_put(object, "filter",
		 json_bytes(place->filter, place->filter ? strlen(place->filter) : 0));
	json_put(object, "holds", json_boolean(place->holds));
	json_put(object, "declared", json_boolean(place->declared));
	put_optional(object, "member", place->member, 0);
	put_optional(object, "pid", place->pid, 0);
	return object;
}

static json_t *members_json(const struct group *group)
{
	json_t *members = must(json_array()), *topics = NULL;

	for (size_t i = 0; i < group->subscription_count; i++) {
		const struct weir_member_status *member = &group->subscriptions[i];
		json_t *partitions = must(json_array());

		if (starts_member(group, i)) {
			const char *name = process_name(member->pid);
			json_t *object = must(json_object());

			topics = must(json_object());
			json_put_number(object, "member", member->id);
			put_optional(object, "pid", member->pid, 0);
			json_put(object, "comm", json_bytes(*name ? name : NULL, strlen(name)));
			json_put(object, "assignments", topics);
			json_push(members, object);
		}
		for (size_t j = 0; j < group->place_count; j++)
			if (owns(member, &group->places[j]))
				json_push(partitions, json_integer(group->places[j].partition));
		json_put(topics, member->topic, partitions);
	}
	return members;
}

static void print_array(const struct survey *survey)
{
	json_t *array = must(json_array());

	for (size_t i = 0; i < survey->count; i++) {
		const struct group *group = &survey->groups[i];
		json_t *object = must(json_object()), *places = must(json_array());

		for (size_t j = 0; j < group->place_count; j++)
			json_push(places, place_json(&group->places[j]));
		json_put(object, "name", json_string(group->name));
		json_put_number(object, "uid", group->uid);
		json_put(object, "sharing",
			 group->sharing ? json_string(sharing_name(group->sharing)) : json_null());
		json_put_number(object, "lag", group->lag);
		json_put_number(object, "lost", group->lost);
		json_put_number(object, "failed", group->failed);
		json_put(object, "members", members_json(group));
		json_put(object, "partitions", places);
		json_push(array, object);
	}
	print_json(array);
}

static int delete_group(const struct group *group, bool discard, bool json)
{
	int status = EXIT_SUCCESS;
	uint64_t held = 0;

	if (group->subscription_count)
		return fail("cannot delete '%s': it has members; stop them first", group->name);
	for (size_t i = 0; i < group->place_count; i++)
		if (group->places[i].declared)
			return fail("cannot delete '%s': '%s' declares it; %s", group->name,
				    group->places[i].topic,
				    "change that with 'weir alter' and --no-hold-for");

	if (group->failed && !discard)
		return fail("cannot delete '%s': it has %" PRIu64 " failed job%s; %s", group->name,
			    group->failed, group->failed == 1 ? "" : "s",
			    "see 'weir jobs', or add --discard");
	for (size_t i = 0; i < group->place_count; i++)
		held += group->places[i].holds ? group->places[i].lag : 0;
	if (held && !discard)
		return fail("cannot delete '%s': that would end the hold on %" PRIu64
			    " unfinished record%s; --discard allows that",
			    group->name, held, held == 1 ? "" : "s");
	for (size_t i = 0; i < group->place_count; i++) {
		const char *topic = group->places[i].topic;
		int error;

		if (!starts_topic(group, i))
			continue;
		error = weir_group_delete(topic, group->name, group->uid);
		if (error)
			status = fail("cannot delete '%s' in '%s': %s", group->name, topic,
				      error == -EBUSY ? "it is in use" : weir_strerror(error));
	}
	if (json && !status)
		print_json(json_pack("{sssb}", "name", group->name, "deleted", true));
	return status;
}

/* Several users may have a group of this name, and root must say if it means another's. */
static int delete_chosen(const struct survey *survey, bool discard, bool json)
{
	uint32_t uid = survey->uid == ANY_USER ? geteuid() : survey->uid;

	for (size_t i = 0; i < survey->count; i++)
		if (survey->groups[i].uid == uid)
			return delete_group(&survey->groups[i], discard, json);
	return fail("'%s' belongs to %s; root can delete it with --user", survey->name,
		    user_name(survey->groups[0].uid));
}

static int run_groups(int argc, char **argv)
{
	enum {
		OPTION_DELETE = OPTION_OWN,
		OPTION_DISCARD,
		OPTION_USER
	};
	static const struct option options[] = {
		{ "delete", no_argument, NULL, OPTION_DELETE },
		{ "discard", no_argument, NULL, OPTION_DISCARD },
		{ "user", required_argument, NULL, OPTION_USER },
		{ 0 },
	};
	struct survey survey = { .uid = ANY_USER };
	bool json = false, delete = false, discard = false;
	int option, status;

	while ((option = next_option(argc, argv, "", options)) != -1) {
		if (option == OPTION_USER)
			survey.uid = parse_user("--user", optarg);
		else if (option == OPTION_DELETE)
			delete = true;
		else if (option == OPTION_DISCARD)
			discard = true;
		else
			json = true;
	}
	expect_operands(argc, argv, 0, 1);
	if (optind < argc)
		survey.name = parse_group("groups", argv[optind]);
	else if (delete)
		usage_error("--delete needs a GROUP");

	if (take_survey(&survey))
		status = EXIT_FAILURE;
	else if (survey.name && !survey.count)
		status = fail("no such group '%s'; see 'weir groups'", survey.name);
	else
		status = delete ? delete_chosen(&survey, discard, json) : EXIT_SUCCESS;
	if (!status && !delete &&json)
		print_array(&survey);
	else if (!status && !delete)
		(survey.name ? print_details : print_summary)(&survey);
	free_survey(&survey);
	return status;
}

const struct command groups_command = {
	.name = "groups",
	.operands = "[GROUP]",
	.summary = "Show consumer groups, their members and their lag",
	.help = "With a GROUP, it shows each partition and each member.\n\n"
		"  --delete      forget the offsets of GROUP, which must have no members\n"
		"  --discard     with --delete: even if it has failed jobs, or records are held for it\n"
		"  --user USER   this user's groups alone; root needs it to delete another's\n"
		"  --json        print an array, with all that is known of each group\n",
	.run = run_groups,
};
