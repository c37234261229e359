// SPDX-License-Identifier: MIT
/*
 * Finding a group, in memory or in the user's state.
 *
 * A group that has members here is this worker's alone. For any other the state may know better:
 * the gateway may have restarted, or another gateway may have had the group meanwhile.
 */
#include "../base/log.h"
#include "../offsets/offsets.h"
#include "../state/state.h"
#include "rebalance.h"
#include "restore.h"
#include "save.h"

struct group *group_peek(struct bytes id)
{
	struct group *group = map_get(&groups, id);

	return group && !group->is_deleted ? group : NULL;
}

bool group_peek_saved(struct arena *arena, struct bytes id, struct saved_group *saved)
{
	const struct group *group = map_get(&groups, id);

	return !(group && group->is_deleted) &&
	       saved_group_decode(arena, state_get(STATE_GROUP, id), saved);
}

static void add_id(struct bytes id, struct bytes value, void *context)
{
	map_put(context, id, context);
}

void groups_collect_ids(struct map *ids)
{
	map_for_each(entry, &groups)
		map_put(ids, entry->key, ids);
	state_each(STATE_GROUP, add_id, ids);
}

static void add_members(struct group *group, const struct saved_group *saved)
{
	for (size_t i = 0; i < saved->members.count; i++) {
		const struct saved_member *from = &saved->members.items[i];
		struct join_protocol protocol = { saved->protocol, from->metadata };
		struct member *member;

		/* The user can write anything to the state topic. */
		if (map_get(&group->members, from->id) || map_get(&group->pending, from->id) ||
		    (from->instance_id.data && map_get(&group->instances, from->instance_id)))
			continue;
		member = member_create(group, from->id);
		member_admit(member, from->instance_id, from->client_id, from->client_host);
		member_set_protocols(member, (struct protocols){ .items = &protocol, .count = 1 });
		member_set_assignment(member, from->assignment);
		member->session_timeout_ms = from->session_timeout_ms;
		member->rebalance_timeout_ms = from->rebalance_timeout_ms;
		member_renew_session(member);
	}
	group->leader = map_get(&group->members, saved->leader) ?: group->leader;
	group_collect_topics(group);
}

static int16_t join_kernel(const struct group *group)
{
	struct bytes *topics = group_list_topics(group);
	int16_t error = offsets_join(group->id, topics, group->topics.count);

	free(topics);
	return error;
}

static int16_t restore(struct group *group, const struct saved_group *saved)
{
	int32_t earlier = group->generation;
	int16_t error;

	group->generation = saved->generation;
	group_set_protocol(group, saved->protocol_type, saved->protocol);
	/*
	 * A power cut may have taken records that the members have read, and given their offsets to
	 * new ones. So they must join again, and start from the offsets that the kernel has rewound.
	 */
	if (saved->members.count && state_predates_crash(STATE_GROUP, group->id)) {
		group_save(group, NULL, NULL);
		return 0;
	}
	add_members(group, saved);
	if (!group->members.count)
		return 0;
	error = join_kernel(group);
	if (!error) {
		group_set_state(group, GROUP_STABLE);
		return 0;
	}
	map_for_each(entry, &group->members)
		member_free(entry->value);
	group_collect_topics(group);
	if (error == KAFKA_COORDINATOR_NOT_AVAILABLE) {
		group->generation = earlier;
		return error;
	}
	/* Native members have taken the group, say. The saved ones must not commit over them. */
	group_save(group, NULL, NULL);
	return 0;
}

int16_t group_find(struct bytes id, struct group **group)
{
	struct saved_group saved;
	struct arena arena = {};
	int16_t error = 0;

	*group = group_peek(id);
	if (*group && ((*group)->state != GROUP_EMPTY || (*group)->writes))
		return 0;
	if (state_refresh())
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	if (group_peek_saved(&arena, id, &saved) &&
	    (!*group || saved.generation > (*group)->generation)) {
		*group = *group ?: group_create(id);
		error = *group ? restore(*group, &saved) : KAFKA_COORDINATOR_NOT_AVAILABLE;
	}
	arena_free(&arena);
	return error;
}

int16_t group_find_or_create(struct bytes id, struct group **group)
{
	int16_t error = group_find(id, group);

	if (error || *group)
		return error;
	*group = map_get(&groups, id) ?: group_create(id);
	if (!*group) {
		note_limited("uid %u has no room for group '%.*s'", getuid(), BYTES_ARGS(id));
		return KAFKA_GROUP_MAX_SIZE_REACHED;
	}
	(*group)->is_deleted = false;
	return 0;
}
