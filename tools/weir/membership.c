// SPDX-License-Identifier: GPL-2.0
/* Groups' names, users and places as they are typed, and what their members report. */
#include <grp.h>
#include <pwd.h>

#include <weir/format.h>

#include "membership.h"
#include "parse.h"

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
		usage_error("%s: there is no user '%s'", option, text);
	return parse_number(option, text, 0, UINT32_MAX - 1);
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

bool parse_place(const char *option, const char *text, uint32_t *whence, uint64_t *value)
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

int explain_join(const char *topic, const char *group, int error, const char *action)
{
	if (error != -EPROTOTYPE)
		return explain_node(topic, error, action);
	return fail("the members of '%s' share records in another way; see 'weir groups %s'", group,
		    group);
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
		     loss->first + loss->count - 1,
		     damaged ? "damaged" : "overrun, removed before they were read");
	return damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

int sync_group(struct weir_consumer *consumer, const char *group)
{
	int error;

	do
		error = weir_consumer_sync(consumer, -1);
	while (error == -EINTR);
	/* Neither undoes what was committed in the partitions that remain. */
	if (!error || error == -ESTALE || error == -ENODEV)
		return EXIT_SUCCESS;
	return fail("cannot save the progress of '%s': %s", group, weir_strerror(error));
}
