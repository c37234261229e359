// SPDX-License-Identifier: MIT
/* Groups' names, users and positions as they are typed, and what their members report. */
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>

#include <weir/format.h>

#include "explain.h"
#include "group.h"
#include "parse.h"
#include "system.h"
#include "usage.h"

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

const char *parse_group(const char *option, const char *text)
{
	if (!weir_name_valid(text, WEIR_NAME_MAX + 1))
		usage_error("%s takes a group's name of 1 to %u letters, digits, %s, not '%s'",
			    option, WEIR_NAME_MAX, "dots, underscores and hyphens", text);
	return text;
}

uint32_t parse_user(const char *option, const char *text)
{
	const struct passwd *known = getpwnam(text);

	if (known)
		return known->pw_uid;
	if (!is_number(text))
		usage_error("%s%sthere is no user '%s'", option ?: "", option ? ": " : "", text);
	return parse_number(option ?: "a user's id", text, 0, UINT32_MAX - 1);
}

uint32_t parse_gid(const char *option, const char *text)
{
	const struct group *known = getgrnam(text);

	if (known)
		return known->gr_gid;
	if (!is_number(text))
		usage_error("%s: there is no group '%s'", option, text);
	return parse_number(option, text, 0, UINT32_MAX - 1);
}

bool parse_position(const char *option, const char *text, uint32_t *whence, uint64_t *value)
{
	const char *digits = text + (*text == '-');

	*value = 0;
	if (!strcmp(text, "earliest")) {
		*whence = WEIR_SEEK_EARLIEST;
	} else if (!strcmp(text, "latest")) {
		*whence = WEIR_SEEK_LATEST;
	} else if (is_number(digits)) {
		*whence = digits == text ? WEIR_SEEK_OFFSET : WEIR_SEEK_LATEST;
		*value = parse_number(option, digits, 0, INT64_MAX);
	} else {
		return false;
	}
	return true;
}

const char *sharing_name(uint32_t sharing)
{
	static const char *const names[] = {
		[WEIR_SHARE_DEFAULT] = "-",   [WEIR_SHARE_STICKY] = "sticky",
		[WEIR_SHARE_RANGE] = "range", [WEIR_SHARE_ROUND_ROBIN] = "round-robin",
		[WEIR_SHARE_QUEUE] = "queue",
	};

	return sharing < ARRAY_SIZE(names) ? names[sharing] : "unknown";
}

struct group_owner {
	char topic[WEIR_NAME_MAX + 1];
	uint32_t uid;
};

struct group_owners {
	const char *group;
	char *const *topics;
	/* One for each topic and user. */
	struct group_owner *all;
	size_t count;
};

static bool has_owner(const struct group_owners *found, const char *topic, uint32_t uid)
{
	for (size_t i = found->count; i--;)
		if (found->all[i].uid == uid && !strcmp(found->all[i].topic, topic))
			return true;
	return false;
}

static int note_owner(const struct weir_group_status *status, void *context)
{
	struct group_owners *found = context;

	if (strcmp(status->name, found->group) != 0)
		return 0;
	for (char *const *topic = found->topics; *topic; topic++) {
		const char *slash = strrchr(*topic, '/');
		struct group_owner *owner;

		if (fnmatch(slash ? slash + 1 : *topic, status->topic, 0) ||
		    has_owner(found, status->topic, status->uid))
			continue;
		owner = APPEND(found->all, found->count);
		owner->uid = status->uid;
		snprintf(owner->topic, sizeof(owner->topic), "%s", status->topic);
	}
	return 0;
}

uint32_t other_user_of_group(const char *group, char *const *topics)
{
	struct group_owners found = { .group = group, .topics = topics };
	struct weir_admin *admin;
	uint32_t other = 0;

	/* Only root can see other users' groups, and only where netlink is reachable. */
	if (geteuid() || weir_admin_open(&admin))
		return 0;
	weir_admin_groups(admin, note_owner, &found);
	weir_admin_close(admin);
	for (size_t i = 0; i < found.count && !other; i++)
		if (!has_owner(&found, found.all[i].topic, 0))
			other = found.all[i].uid;
	free(found.all);
	return other;
}

int check_whose_group(const char *group, char *const *topics, const char *advice)
{
	uint32_t other = other_user_of_group(group, topics);
	const char *user;

	if (!other)
		return EXIT_SUCCESS;
	user = user_name(other);
	return fail("the group '%s' belongs to %s: add '--user %s' to %s, or %s", group, user, user,
		    advice, "'--user root' to begin another of root's own");
}

int act_as_user(uint32_t user, const char *group, char *const *topics)
{
	const struct passwd *known;
	gid_t gid;

	if (user == UNNAMED_USER)
		return check_whose_group(group, topics, "join it as that user");
	if (user == geteuid())
		return EXIT_SUCCESS;
	/* A job must not take root's name or home for its own. */
	setenv("USER", user_name(user), true);
	setenv("LOGNAME", user_name(user), true);
	known = getpwuid(user);
	setenv("HOME", known ? known->pw_dir : "/", true);
	gid = known ? known->pw_gid : user;
	if ((known ? initgroups(known->pw_name, gid) : setgroups(0, NULL)) || setgid(gid) ||
	    setuid(user))
		return fail("cannot run as %s: %s", user_name(user),
			    errno == EPERM ? "only root may use --user" : strerror(errno));
	return EXIT_SUCCESS;
}

#define CHANGE_ADVICE "or stop its members and add --change-group"

int explain_join(const char *topic, const char *group, int error, const char *action)
{
	if (error == -EPROTOTYPE)
		return fail(
			"the members of '%s' share records in another way; see 'weir groups %s'. %s",
			group, group,
			"'weir work' and 'weir consume' need a group each: use another, " CHANGE_ADVICE);
	if (error == -EBUSY)
		return fail(
			"'%s' is in use by Kafka clients, through 'weir serve'; stop them, or use another group",
			group);
	if (error == -ENOTEMPTY)
		return fail("'%s' has failed jobs, which only a queue can keep; see 'weir jobs %s'",
			    group, topic);
	if (error == -ENOMSG)
		return fail(
			"'%s' has another filter in '%s', and a group has only one; see %s %s'. %s",
			group, topic, "'weir groups", group,
			"Use the same, or another group, " CHANGE_ADVICE);
	if (error == -ECONNREFUSED)
		return fail(
			"'%s' keeps its records only for its owner's groups and root's; %s %s --hold-for %s:%s'",
			topic, "root can declare this one with 'weir alter", topic,
			user_name(geteuid()), group);
	if (error == -EMFILE)
		return fail(
			"cannot %s '%s' too: one reader takes up to %d topics and %d partitions, %s",
			action, topic, WEIR_HANDLE_TOPICS_MAX, WEIR_HANDLE_CURSORS_MAX,
			"and needs a free descriptor; name fewer");
	return explain_node(topic, error, action);
}

static const char *cause_words(uint32_t cause)
{
	if (cause == WEIR_LOSS_DAMAGE)
		return "damaged";
	return cause == WEIR_LOSS_TRIMMED ? "trimmed before they were read" :
					    "overrun, removed before they were read";
}

int report_loss(const char *topic, const struct weir_loss *loss)
{
	const char *plural = loss->count == 1 ? "" : "s";
	bool damaged = loss->cause == WEIR_LOSS_DAMAGE;

	if (loss->cause == WEIR_LOSS_REWOUND)
		note("'%s' partition %u: the group was rewound to offset %" PRIu64
		     ": a crash took %" PRIu64 " record%s that it had committed",
		     topic, loss->partition, loss->first, loss->count, plural);
	else
		note("'%s' partition %u: lost %" PRIu64 " record%s, offsets %" PRIu64 " to %" PRIu64
		     ": %s",
		     topic, loss->partition, loss->count, plural, loss->first,
		     loss->first + loss->count - 1, cause_words(loss->cause));
	return damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

int sync_group(struct weir_consumer *consumer, const char *group)
{
	int error;

	do
		error = weir_consumer_sync(consumer, -1);
	while (error == -EINTR);
	/* A lost partition or a deleted topic does not undo the commits in the others. */
	if (!error || error == -ESTALE || error == -ENODEV)
		return EXIT_SUCCESS;
	return fail("cannot save the progress of '%s': %s", group, weir_strerror(error));
}
