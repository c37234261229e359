// SPDX-License-Identifier: GPL-2.0
/* weir groups */
#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/system.h"
#include "../cli/json.h"
#include "../cli/table.h"
#include "commands.h"

/* What the kernel reported of one group. The strings in it are copies. */
struct group {
	char *name;
	uint32_t uid;
	uint32_t sharing;
	uint64_t lag;
	uint64_t failed;
	uint64_t delayed;
	uint64_t lost;
	uint64_t trimmed;
	struct weir_group_status *partitions;
	size_t partition_count;
	/* One for each member and topic. */
	struct weir_member_status *subscriptions;
	size_t subscription_count;
};

struct listing {
	/* NULL and ANY_USER match all. */
	const char *name;
	uint32_t uid;
	struct group *groups;
	size_t count;
};

#define ANY_USER UINT32_MAX

/* Finds or adds the group. NULL if the options leave it out. */
static struct group *group_for(struct listing *listing, const char *name, uint32_t uid)
{
	struct group *group;

	if ((listing->name && strcmp(name, listing->name) != 0) ||
	    (listing->uid != ANY_USER && uid != listing->uid))
		return NULL;
	for (size_t i = listing->count; i--;)
		if (listing->groups[i].uid == uid && !strcmp(listing->groups[i].name, name))
			return &listing->groups[i];
	group = APPEND(listing->groups, listing->count);
	*group = (struct group){ .name = must(strdup(name)), .uid = uid };
	return group;
}

static int add_partition(const struct weir_group_status *status, void *listing)
{
	struct group *group = group_for(listing, status->name, status->uid);
	struct weir_group_status *part;

	if (!group)
		return 0;
	part = APPEND(group->partitions, group->partition_count);
	*part = *status;
	part->name = group->name;
	part->topic = must(strdup(status->topic));
	group->sharing = status->sharing ?: group->sharing;
	part->filter = status->filter ? must(strdup(status->filter)) : NULL;
	group->lag += status->lag;
	group->failed += status->failed;
	group->delayed += status->delayed;
	group->lost += status->lost;
	group->trimmed += status->trimmed;
	return 0;
}

static int add_subscription(const struct weir_member_status *status, void *listing)
{
	struct group *group = group_for(listing, status->group, status->uid);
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

static int collect_groups(struct listing *listing)
{
	struct weir_admin *admin = connect_admin();
	int error = weir_admin_groups(admin, add_partition, listing);

	if (!error)
		error = weir_admin_members(admin, add_subscription, listing);
	if (error)
		explain_admin(admin, NULL, error, "list the groups");
	weir_admin_close(admin);

	sort(listing->groups, listing->count, sizeof(*listing->groups), by_name);
	for (size_t i = 0; i < listing->count; i++) {
		struct group *group = &listing->groups[i];

		sort(group->partitions, group->partition_count, sizeof(*group->partitions),
		     by_partition);
		sort(group->subscriptions, group->subscription_count, sizeof(*group->subscriptions),
		     by_member);
	}
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void free_groups(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		struct group *group = &listing->groups[i];

		for (size_t j = 0; j < group->partition_count; j++) {
			free((char *)group->partitions[j].topic);
			free((char *)group->partitions[j].filter);
		}
		for (size_t j = 0; j < group->subscription_count; j++)
			free((char *)group->subscriptions[j].topic);
		free(group->partitions);
		free(group->subscriptions);
		free(group->name);
	}
	free(listing->groups);
}

static bool starts_topic(const struct group *group, size_t i)
{
	return !i || strcmp(group->partitions[i].topic, group->partitions[i - 1].topic) != 0;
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

static const char *hold_remark(const struct weir_group_status *part)
{
	if (part->declared)
		return " (declared)";
	return part->holds ? " (held for it)" : "";
}

/* The caller frees it. */
static char *list_topics(const struct group *group)
{
	char *list = NULL;
	size_t length;
	FILE *out = must(open_memstream(&list, &length));

	for (size_t i = 0; i < group->partition_count; i++)
		if (starts_topic(group, i))
			fprintf(out, "%s%s%s", i ? ", " : "", group->partitions[i].topic,
				hold_remark(&group->partitions[i]));
	fclose(out);
	return must(list);
}

static void print_summary(const struct listing *listing)
{
	struct table table = { .alignment = "lllrrrrl" };

	table_add_headings(&table, "GROUP USER SHARING MEMBERS LAG LOST FAILED TOPICS");
	for (size_t i = 0; i < listing->count; i++) {
		const struct group *group = &listing->groups[i];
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

static void print_partitions(const struct group *group)
{
	struct table table = { .alignment = "lrrrrrrrrrrr" };

	table_add_headings(
		&table,
		"TOPIC PARTITION OFFSET END LAG LOST LEASED MEMBER PID RETRYING FAILED DELAYED");
	for (size_t i = 0; i < group->partition_count; i++) {
		const struct weir_group_status *part = &group->partitions[i];

		table_add(&table, "%s", part->topic);
		table_add(&table, "%u", part->partition);
		add_number(&table, part->offset, WEIR_NO_OFFSET);
		table_add(&table, "%" PRIu64, part->end);
		table_add(&table, "%" PRIu64, part->lag);
		table_add(&table, "%" PRIu64, part->lost);
		add_number(&table, part->leased, 0);
		add_number(&table, part->member, 0);
		add_number(&table, part->pid, 0);
		add_number(&table, part->retrying, 0);
		add_number(&table, part->failed, 0);
		add_number(&table, part->delayed, 0);
	}
	putchar('\n');
	table_print(&table);
}

static bool owns(const struct weir_member_status *member, const struct weir_group_status *part)
{
	return part->member == member->id && !strcmp(part->topic, member->topic);
}

static void print_members(const struct group *group)
{
	struct table table = { .alignment = "rrllr" };

	table_add_headings(&table, "MEMBER PID COMMAND TOPIC PARTITIONS");
	for (size_t i = 0; i < group->subscription_count; i++) {
		const struct weir_member_status *member = &group->subscriptions[i];
		const char *name = process_name(member->pid);
		uint64_t owned = 0;

		for (size_t j = 0; j < group->partition_count; j++)
			owned += owns(member, &group->partitions[j]);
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
	for (size_t i = 0; i < group->partition_count; i++) {
		const struct weir_group_status *part = &group->partitions[i];

		if (!starts_topic(group, i) || !part->filter)
			continue;
		printf("Filter:   in %s, ", part->topic);
		put_escaped(stdout, part->filter, strlen(part->filter));
		putchar('\n');
	}
}

static void print_details(const struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		const struct group *group = &listing->groups[i];
		const char *user = user_name(group->uid);
		char *topics = list_topics(group);

		printf("%sGroup:    %s\nUser:     ", i ? "\n" : "", group->name);
		put_escaped(stdout, user, strlen(user));
		printf("\nSharing:  %s\nTopics:   %s\n", sharing_name(group->sharing), topics);
		printf("Members:  %zu\nLag:      %" PRIu64 "\nLost:     %" PRIu64 "\n",
		       count_members(group), group->lag, group->lost);
		if (group->trimmed)
			printf("Trimmed:  %" PRIu64 " of those\n", group->trimmed);
		if (group->sharing == WEIR_SHARE_QUEUE)
			printf("Failed:   %" PRIu64 "%s\n", group->failed,
			       group->failed ? " ('weir jobs' lists them)" : "");
		if (group->delayed)
			printf("Delayed:  %" PRIu64 " ('weir jobs --state delayed' lists them)\n",
			       group->delayed);
		print_filters(group);
		print_partitions(group);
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

static json_t *partition_json(const struct weir_group_status *part)
{
	json_t *object = must(json_object());

	json_put(object, "topic", json_string(part->topic));
	json_put_number(object, "partition", part->partition);
	put_optional(object, "offset", part->offset, WEIR_NO_OFFSET);
	json_put_number(object, "end", part->end);
	json_put_number(object, "lag", part->lag);
	json_put_number(object, "lost", part->lost);
	json_put_number(object, "leased", part->leased);
	json_put_number(object, "retrying", part->retrying);
	json_put_number(object, "failed", part->failed);
	json_put(object, "filter",
		 json_bytes(part->filter, part->filter ? strlen(part->filter) : 0));
	json_put(object, "holds", json_boolean(part->holds));
	json_put(object, "declared", json_boolean(part->declared));
	put_optional(object, "member", part->member, 0);
	put_optional(object, "pid", part->pid, 0);
	json_put_number(object, "trimmed", part->trimmed);
	json_put_number(object, "delayed", part->delayed);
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
		for (size_t j = 0; j < group->partition_count; j++)
			if (owns(member, &group->partitions[j]))
				json_push(partitions, json_integer(group->partitions[j].partition));
		json_put(topics, member->topic, partitions);
	}
	return members;
}

static void print_array(const struct listing *listing)
{
	json_t *array = must(json_array());

	for (size_t i = 0; i < listing->count; i++) {
		const struct group *group = &listing->groups[i];
		json_t *object = must(json_object()), *partitions = must(json_array());

		for (size_t j = 0; j < group->partition_count; j++)
			json_push(partitions, partition_json(&group->partitions[j]));
		json_put(object, "name", json_string(group->name));
		json_put_number(object, "uid", group->uid);
		json_put(object, "sharing",
			 group->sharing ? json_string(sharing_name(group->sharing)) : json_null());
		json_put_number(object, "lag", group->lag);
		json_put_number(object, "lost", group->lost);
		json_put_number(object, "failed", group->failed);
		json_put(object, "members", members_json(group));
		json_put(object, "partitions", partitions);
		json_put_number(object, "trimmed", group->trimmed);
		json_put_number(object, "delayed", group->delayed);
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
	for (size_t i = 0; i < group->partition_count; i++)
		if (group->partitions[i].declared)
			return fail("cannot delete '%s': '%s' declares it; %s", group->name,
				    group->partitions[i].topic,
				    "change that with 'weir alter' and --no-hold-for");

	if (group->failed && !discard)
		return fail("cannot delete '%s': it has %" PRIu64 " failed job%s; %s", group->name,
			    group->failed, group->failed == 1 ? "" : "s",
			    "see 'weir jobs', or add --discard");
	for (size_t i = 0; i < group->partition_count; i++)
		held += group->partitions[i].holds ? group->partitions[i].lag : 0;
	if (held && !discard)
		return fail("cannot delete '%s': that would end the hold on %" PRIu64
			    " unfinished record%s; --discard allows that",
			    group->name, held, held == 1 ? "" : "s");
	for (size_t i = 0; i < group->partition_count; i++) {
		const char *topic = group->partitions[i].topic;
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
static int delete_chosen(const struct listing *listing, bool discard, bool json)
{
	uint32_t uid = listing->uid == ANY_USER ? geteuid() : listing->uid;

	for (size_t i = 0; i < listing->count; i++)
		if (listing->groups[i].uid == uid)
			return delete_group(&listing->groups[i], discard, json);
	return fail("'%s' belongs to %s; root can delete it with --user", listing->name,
		    user_name(listing->groups[0].uid));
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
	struct listing listing = { .uid = ANY_USER };
	bool json = false, deleting = false, discard = false;
	int option, status;

	while ((option = next_option(argc, argv, "", options)) != -1) {
		if (option == OPTION_USER)
			listing.uid = parse_user("--user", optarg);
		else if (option == OPTION_DELETE)
			deleting = true;
		else if (option == OPTION_DISCARD)
			discard = true;
		else
			json = true;
	}
	expect_operands(argc, argv, 0, 1);
	if (optind < argc)
		listing.name = parse_group("groups", argv[optind]);
	else if (deleting)
		usage_error("--delete needs a GROUP");

	if (collect_groups(&listing))
		status = EXIT_FAILURE;
	else if (listing.name && !listing.count)
		status = fail("no such group '%s'; see 'weir groups'", listing.name);
	else
		status = deleting ? delete_chosen(&listing, discard, json) : EXIT_SUCCESS;
	if (!status && !deleting && json)
		print_array(&listing);
	else if (!status && !deleting)
		(listing.name ? print_details : print_summary)(&listing);
	free_groups(&listing);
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
