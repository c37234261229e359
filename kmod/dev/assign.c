// SPDX-License-Identifier: GPL-2.0
/* Which member should have which partition. Members count in the order in which they joined. */

#include "dev/handle.h"

static struct weir_membership *member_of(const struct weir_subscription *subscription)
{
	return &subscription->handle->membership;
}

static void set_target(struct weir_group_partition *gpart, struct weir_subscription *target)
{
	if (gpart->target)
		member_of(gpart->target)->load--;
	if (target)
		member_of(target)->load++;
	gpart->target = target;
}

static u32 count_active(const struct weir_group_offsets *offsets)
{
	const struct weir_subscription *subscription;
	u32 count = 0;

	list_for_each_entry(subscription, &offsets->subscriptions, link)
		count += subscription->active;
	return count;
}

/* The active one after @at, or the first, going round. There must be one. */
static struct weir_subscription *next_active(struct weir_group_offsets *offsets,
					     struct weir_subscription *at)
{
	do {
		if (!at || list_is_last(&at->link, &offsets->subscriptions))
			at = list_first_entry(&offsets->subscriptions, struct weir_subscription,
					      link);
		else
			at = list_next_entry(at, link);
	} while (!at->active);
	return at;
}

static struct weir_group_partition *gpart_at(struct weir_group_offsets *offsets, u32 partition)
{
	return xa_load(&offsets->gparts, partition);
}

static void assign_range(struct weir_group_offsets *offsets, u32 members)
{
	struct weir_subscription *at = NULL;
	u32 partition = 0;

	for (u32 i = 0; partition < offsets->nr_assigned; i++) {
		u32 count = offsets->nr_assigned / members + (i < offsets->nr_assigned % members);

		at = next_active(offsets, at);
		while (count--)
			set_target(gpart_at(offsets, partition++), at);
	}
}

/* Goes on from the member after *@last, where the topic before left off. */
static void assign_round_robin(struct weir_group_offsets *offsets, u64 *last)
{
	struct weir_subscription *subscription, *at = NULL;

	list_for_each_entry(subscription, &offsets->subscriptions, link)
		if (member_of(subscription)->id <= *last)
			at = subscription;
	for (u32 partition = 0; partition < offsets->nr_assigned; partition++) {
		at = next_active(offsets, at);
		set_target(gpart_at(offsets, partition), at);
		*last = member_of(at)->id;
	}
}

/* A search for the least loaded member that resumes, since the least load never falls. */
struct search {
	struct weir_group_offsets *offsets;
	struct weir_subscription *at;
	u32 members;
	u32 level;
};

static struct weir_subscription *least_loaded(struct search *search)
{
	for (;; search->level++) {
		for (u32 i = 0; i < search->members; i++) {
			if (member_of(search->at)->load <= search->level)
				return search->at;
			search->at = next_active(search->offsets, search->at);
		}
	}
}

/* Place the partitions that have no member, and move those of members with more than @limit. */
static void level_out(struct weir_group_offsets *offsets, u32 limit)
{
	struct search search = { .offsets = offsets,
				 .members = count_active(offsets),
				 .level = U32_MAX };

	if (!search.members)
		return;
	for (u32 i = 0; i < search.members; i++) {
		search.at = next_active(offsets, search.at);
		search.level = min(search.level, member_of(search.at)->load);
	}
	search.at = next_active(offsets, NULL);
	for (u32 partition = offsets->nr_assigned; partition--;) {
		struct weir_group_partition *gpart = gpart_at(offsets, partition);
		u32 load = gpart->target ? member_of(gpart->target)->load : U32_MAX;

		if (load > limit && load > member_of(least_loaded(&search))->load + 1)
			set_target(gpart, search.at);
		cond_resched();
	}
}

/*
 * Even out the loads with the fewest moves: place free partitions, move any excess, then level the
 * rest.
 */
static void assign_sticky(struct weir_group *group)
{
	struct weir_membership *member;
	struct weir_group_offsets *offsets;
	u32 members = 0, total = 0;

	list_for_each_entry(member, &group->members, link)
		members += !member->expelled;
	list_for_each_entry(offsets, &group->offsets_list, group_link) {
		total += offsets->nr_assigned;
		level_out(offsets, U32_MAX - 1);
	}
	list_for_each_entry(offsets, &group->offsets_list, group_link)
		level_out(offsets, DIV_ROUND_UP(total, members ?: 1));
	list_for_each_entry(offsets, &group->offsets_list, group_link)
		level_out(offsets, 0);
}

void weir_group_assign(struct weir_group *group)
{
	struct weir_group_offsets *offsets;
	u64 last = 0;

	lockdep_assert_held(&group->lock);
	list_for_each_entry(offsets, &group->offsets_list, group_link) {
		u32 members = count_active(offsets);

		for (u32 partition = 0; partition < offsets->nr_assigned; partition++) {
			struct weir_group_partition *gpart = gpart_at(offsets, partition);

			if (gpart->target && !gpart->target->active)
				set_target(gpart, NULL);
		}
		if (members && group->sharing == WEIR_SHARE_RANGE)
			assign_range(offsets, members);
		else if (members && group->sharing == WEIR_SHARE_ROUND_ROBIN)
			assign_round_robin(offsets, &last);
		cond_resched();
	}
	if (group->sharing == WEIR_SHARE_STICKY)
		assign_sticky(group);
}
