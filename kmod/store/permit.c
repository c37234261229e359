// SPDX-License-Identifier: GPL-2.0
/*
 * What a user without CAP_SYS_ADMIN may ask for.
 *
 * Only what a request adds is checked. So whatever root has set stays, and a user who is over a
 * lowered quota can still shrink and delete. A user's requests run one at a time, so no other of
 * them comes between a check and its change.
 */

#include <linux/sizes.h>

#include "base/user.h"
#include "group/holds.h"
#include "store/permit.h"
#include "store/quota.h"
#include "store/usage.h"

/* A direct writer can hold up a transaction this long, and with it the journal that all share. */
#define STALL_MS_MAX 1000

#define GRANT_ADVICE "root grants one with 'weir quota %u --size SIZE'"

int weir_permit_name(const struct weir_requester *who, const char *name, struct weir_reason *why)
{
	struct weir_quota quota;
	u32 other;

	if (!who->user)
		return 0;
	if (!weir_quota_find(who->uid, &quota))
		return weir_refuse(
			why, -EPERM,
			"without a quota, only root may create a topic, with CAP_SYS_ADMIN; " GRANT_ADVICE,
			who->uid);
	if (!strstarts(name, quota.prefix))
		return weir_refuse(
			why, -EPERM,
			"the quota is only for names that start with '%s'; see 'weir quota'",
			quota.prefix);
	other = weir_quota_longer_prefix(name, strlen(quota.prefix));
	if (other)
		return weir_refuse(why, -EPERM,
				   "that name has the prefix which 'weir quota' gave to user %u",
				   other);
	return 0;
}

int weir_permit_topic(const struct weir_requester *who, u32 creator, struct weir_reason *why)
{
	if (!who->user || (creator && creator == who->uid))
		return 0;
	if (!creator)
		return weir_refuse(
			why, -EPERM,
			"only root may change a topic that was not created under a quota; that needs CAP_SYS_ADMIN");
	return weir_refuse(why, -EPERM, "only root and user %u, who created it, may change it",
			   creator);
}

void weir_permit_defaults(const struct weir_requester *who, struct weir_change *change)
{
	const u64 uid = BIT_ULL(WEIR_A_TOPIC_UID), gid = BIT_ULL(WEIR_A_TOPIC_GID);
	const u64 mode = BIT_ULL(WEIR_A_TOPIC_MODE);

	if (!who->user)
		return;
	/* Many users may have the same primary group, so it gets no access unless it is named. */
	if (!(change->given & (gid | mode))) {
		change->to.mode = 0600;
		change->given |= mode;
	}
	if (!(change->given & uid))
		change->to.uid = who->uid;
	if (!(change->given & gid))
		change->to.gid = who->gid;
	change->given |= uid | gid;
}

static int check_owner(const struct weir_requester *who, const struct weir_config *old,
		       const struct weir_config *config, struct weir_reason *why)
{
	if (config->uid != who->uid && (!old || config->uid != old->uid))
		return weir_refuse(why, -EPERM,
				   "only root may give a topic to user %u; --allow shares it",
				   config->uid);
	if (config->gid != who->gid && !who->in_group && (!old || config->gid != old->gid))
		return weir_refuse(
			why, -EPERM,
			"only root and its members may give a topic to group %u; --allow shares it",
			config->gid);
	return 0;
}

/* How many group partitions the topic's holding groups lack under @config. */
static u64 missing_gparts(struct weir_topic *topic, const struct weir_config *config)
{
	const struct weir_group_offsets *offsets;
	u64 missing = 0;

	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link)
		if (weir_holds_under(offsets, config))
			missing += config->partitions - min(config->partitions, offsets->nr_gparts);
	mutex_unlock(&topic->offsets_lock);
	return missing;
}

/* A group counts against its user's limits, which do not bind the worker that will declare it. */
static int check_groups(const struct weir_requester *who, struct weir_topic *topic,
			const struct weir_config *old, const struct weir_config *config,
			struct weir_reason *why)
{
	u64 gparts = topic ? missing_gparts(topic, config) : 0;
	u32 added = 0;

	for (u32 i = 0; config->holds && i < config->holds->nr; i++) {
		const struct weir_hold *hold = &config->holds->groups[i];

		if (old && (weir_holds_duties(old->holds, hold->uid, hold->name) & hold->duty))
			continue;
		if (hold->uid != who->uid)
			return weir_refuse(
				why, -EPERM,
				"only root may declare the group '%s' of user %u, since it would use that user's limits",
				hold->name, hold->uid);
		added++;
	}
	gparts += added * config->partitions;
	if (!weir_user_has_room(who->user, WEIR_GROUPS, added))
		return weir_refuse(why, -EDQUOT, "its groups would take the user past user_groups");
	if (!weir_user_has_room(who->user, WEIR_MEMORY,
				gparts * sizeof(struct weir_group_partition)))
		return weir_refuse(why, -EDQUOT, "its groups would take the user past user_memory");
	return 0;
}

struct size_text {
	char text[24];
};

/* Exact, and as a size is typed. */
static struct size_text size_text(u64 bytes)
{
	static const char *const units[] = { "", "K", "M", "G", "T" };
	struct size_text size;
	int unit = 0;

	for (; bytes && !(bytes & (SZ_1K - 1)) && unit < ARRAY_SIZE(units) - 1; unit++)
		bytes >>= 10;
	snprintf(size.text, sizeof(size.text), "%llu%s", bytes, units[unit]);
	return size;
}

static u64 excess(u64 amount, u64 over)
{
	return amount - min(amount, over);
}

static int check_quota(const struct weir_requester *who, const struct weir_usage *more,
		       struct weir_reason *why)
{
	u64 memory = weir_user_limit(WEIR_TOPIC_BYTES);
	struct weir_quota quota;
	struct weir_usage used;

	if (!more->size && !more->partitions)
		return 0;
	if (!weir_quota_find(who->uid, &quota))
		return weir_refuse(why, -EPERM, "making a topic grow needs a quota; " GRANT_ADVICE,
				   who->uid);
	if (weir_usage_of_user(who->uid, &used))
		return -ENOMEM;
	if (more->topics > excess(quota.topics, used.topics))
		return weir_refuse(why, -EDQUOT,
				   "the quota is for %u topics, and there are %u; see 'weir quota'",
				   quota.topics, used.topics);
	if (more->partitions > excess(quota.partitions, used.partitions))
		return weir_refuse(
			why, -EDQUOT,
			"that needs %u of the quota's %u partitions, and %llu are left; see 'weir quota'",
			more->partitions, quota.partitions,
			excess(quota.partitions, used.partitions));
	if (more->size > excess(quota.size, used.size))
		return weir_refuse(
			why, -EDQUOT,
			"that needs %s of the quota's size of %s, and %s is left; give a smaller --size, or see 'weir quota'",
			size_text(more->size).text, size_text(quota.size).text,
			size_text(excess(quota.size, used.size)).text);
	/* A quota is sized for a disk, and its user may have no memory limit. */
	if (more->memory > excess(memory, used.memory))
		return weir_refuse(
			why, -EDQUOT,
			"that needs %s of the %s that user_topic_memory allows for memory topics, and %s is left",
			size_text(more->memory).text, size_text(memory).text,
			size_text(excess(memory, used.memory)).text);
	return 0;
}

static struct weir_usage growth(struct weir_topic *topic, const struct weir_config *old,
				const struct weir_config *config)
{
	struct weir_usage was;

	if (!old)
		return weir_usage_of_topic(NULL, config);
	/* Rings change between the two measurements below, which must not pass for growth. */
	if (config->size <= old->size && config->partitions == old->partitions)
		return (struct weir_usage){};
	was = weir_usage_of_topic(topic, old);
	was.size = excess(weir_usage_of_topic(topic, config).size, was.size);
	return (struct weir_usage){ .size = was.size,
				    .memory = topic->in_memory ? was.size : 0,
				    .partitions = config->partitions - old->partitions };
}

int weir_permit_settings(const struct weir_requester *who, struct weir_topic *topic,
			 const struct weir_config *old, const struct weir_config *config,
			 struct weir_reason *why)
{
	struct weir_usage more;

	if (!who->user)
		return 0;
	if (config->stall_ms > max_t(u32, STALL_MS_MAX, old ? old->stall_ms : 0))
		return weir_refuse(why, -EPERM, "only root may set a stall limit over 1 s");
	more = growth(topic, old, config);
	return check_owner(who, old, config, why)   ?:
		       check_quota(who, &more, why) ?:
						      check_groups(who, topic, old, config, why);
}
