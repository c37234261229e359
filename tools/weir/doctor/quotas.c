// SPDX-License-Identifier: GPL-2.0
/* What keeps users from creating topics, now or soon. */
#include <weir/quota.h>

#include "../../common/system.h"
#include "doctor.h"

static bool is_nearly_spent(uint64_t used, uint64_t limit)
{
	return used * 10 >= limit * 9;
}

/* The option that would make room, or NULL. */
static const char *full_limit(const struct weir_quota_status *quota)
{
	if (quota->used_budget + WEIR_BUDGET_MIN > quota->budget)
		return "size";
	if (quota->used_topics >= quota->topics)
		return "topics";
	return quota->used_partitions >= quota->partitions ? "partitions" : NULL;
}

static void examine_quota(struct doctor *doctor, const struct weir_quota_status *quota)
{
	const char *user = user_name(quota->uid), *limit = full_limit(quota);
	bool exceeded = quota_is_exceeded(quota);

	if (limit)
		diagnose(doctor, exceeded ? LEVEL_WARNING : LEVEL_NOTE,
			 exceeded ? "quota-exceeded" : "quota-full",
			 format_text("the quota of %s is %s, so it can create no topic", user,
				     exceeded ? "exceeded" : "full"),
			 format_text(
				 "delete or shrink its topics, or run 'sudo weir quota %s --%s N'",
				 user, limit));
	if (quota->used_creations && is_nearly_spent(quota->used_creations, quota->creations))
		diagnose(doctor, LEVEL_WARNING, "creations",
			 format_text("%s has used %u of the %u creations in its quota", user,
				     quota->used_creations, quota->creations),
			 format_text("run 'sudo weir quota %s --renew'", user));
}

void examine_quotas(struct doctor *doctor, const struct snapshot *snapshot)
{
	const struct quotas *quotas = &snapshot->quotas;
	uint32_t next_minor = snapshot->store.next_minor;

	for (size_t i = 0; i < quotas->count; i++)
		examine_quota(doctor, &quotas->all[i]);
	if (quotas->count && is_nearly_spent(next_minor, WEIR_ROOT_MINOR_MIN))
		diagnose(
			doctor, LEVEL_WARNING, "minor-numbers",
			format_text(
				"the store has given out %u minor numbers, and those from %u on are root's",
				next_minor - 1, WEIR_ROOT_MINOR_MIN),
			format_text("create the users' topics as root, or start a new store"));
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct topic *topic = &snapshot->topics[i].topic;
		uint32_t creator = topic->status.creator;

		/* Only root and the user itself can tell whether there is a quota. */
		if (creator && (!geteuid() || geteuid() == creator) && !quota_find(quotas, creator))
			diagnose(doctor, LEVEL_NOTE, "no-quota",
				 format_text("'%s' was created by %s, who has no quota now",
					     topic->name, user_name(creator)),
				 format_text("nothing, or 'weir delete %s' if it is not needed",
					     topic->name));
	}
}
