// SPDX-License-Identifier: MIT
/* What a member asks once it has joined: SyncGroup, Heartbeat, LeaveGroup, and whether it may commit. */
#include "../base/log.h"
#include "group.h"
#include "rebalance.h"
#include "restore.h"
#include "save.h"

static int16_t check_member(const struct group *group, int32_t generation, struct bytes id,
			    struct bytes instance_id, struct member **member)
{
	int16_t error = member_find(group, id, instance_id, member);

	if (error)
		return error;
	return generation == group->generation ? 0 : KAFKA_ILLEGAL_GENERATION;
}

static int16_t find_group(struct bytes id, struct group **group)
{
	return id.length ? group_find(id, group) : KAFKA_INVALID_GROUP_ID;
}

static void finish_assigning(struct group *group, int16_t error, void *context)
{
	int32_t *generation = context;

	if (group->state == GROUP_COMPLETING && group->generation == *generation)
		group_finish_rebalance(group, error);
	free(generation);
}

/* No member gets its assignment before a restart would give it the same one. */
static void assign(struct group *group, const struct sync_group_request *in)
{
	int32_t *generation;
	size_t bytes = 0;

	group_clear_assignments(group);
	for (size_t i = 0; i < in->assignments.count; i++)
		bytes += in->assignments.items[i].assignment.length;
	if (!groups_have_room(group, bytes)) {
		note_limited("the groups of uid %u fill 64 MiB: refused the assignments of '%.*s'",
			     getuid(), BYTES_ARGS(group->id));
		group_finish_rebalance(group, KAFKA_UNKNOWN_SERVER_ERROR);
		return;
	}
	for (size_t i = 0; i < in->assignments.count; i++) {
		const struct member_assignment *given = &in->assignments.items[i];
		struct member *member = map_get(&group->members, given->member_id);

		if (member)
			member_set_assignment(member, given->assignment);
	}
	group->has_assignments = true;
	generation = must(malloc(sizeof(*generation)));
	*generation = group->generation;
	group_save(group, finish_assigning, generation);
}

/* After 0 the request has been answered, or waits. */
static int16_t sync_member(struct request *request, const struct sync_group_request *in)
{
	bool names_protocol = request->header.version >= 5;
	struct member *member;
	struct group *group;
	int16_t error;

	if (names_protocol && (!in->protocol_type.data || !in->protocol_name.data))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	error = find_group(in->group_id, &group);
	if (error)
		return error;
	error = check_member(group, in->generation_id, in->member_id, in->group_instance_id,
			     &member);
	if (error)
		return error;
	if (names_protocol &&
	    (!bytes_equal(in->protocol_type, group->protocol_type) ||
	     (group->protocol.data && !bytes_equal(in->protocol_name, group->protocol))))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	if (group->state == GROUP_PREPARING)
		return KAFKA_REBALANCE_IN_PROGRESS;

	member->owes_sync = false;
	if (group->state == GROUP_STABLE) {
		reply_to_sync(request, member);
		return 0;
	}
	member_await_sync(member, request);
	if (member == group->leader && !group->has_assignments)
		assign(group, in);
	return 0;
}

void handle_sync_group(struct request *request, const struct sync_group_request *in,
		       struct sync_group_response *out)
{
	int16_t error = sync_member(request, in);

	if (error) {
		out->error_code = error;
		request_reply(request);
	}
}

static int16_t heartbeat(const struct heartbeat_request *in)
{
	struct member *member;
	struct group *group;
	int16_t error = find_group(in->group_id, &group);

	if (error)
		return error;
	error = check_member(group, in->generation_id, in->member_id, in->group_instance_id,
			     &member);
	if (error)
		return error;
	member_renew_session(member);
	return group->state == GROUP_PREPARING ? KAFKA_REBALANCE_IN_PROGRESS : 0;
}

void handle_heartbeat(struct request *request, const struct heartbeat_request *in,
		      struct heartbeat_response *out)
{
	out->error_code = heartbeat(in);
	request_reply(request);
}

/* An administrator removes a static member by its instance id alone. */
static int16_t remove_member(struct group *group, struct bytes id, struct bytes instance_id)
{
	struct member *member;
	int16_t error;

	if (!group)
		return KAFKA_UNKNOWN_MEMBER_ID;
	member = map_get(&group->pending, id);
	error = member ? 0 : member_find(group, id, instance_id, &member);
	if (error == KAFKA_FENCED_INSTANCE_ID && !id.length)
		error = 0;
	if (!error)
		member_remove(member);
	return error;
}

/* Returns whether any has left. */
static bool remove_members(struct request *request, struct group *group)
{
	const struct leave_group_request *in = request->body;
	struct leave_group_response *out = request->response;
	bool any = false;

	if (request->header.version < 3) {
		out->error_code = remove_member(group, in->member_id, (struct bytes){});
		return !out->error_code;
	}
	ALLOC_ITEMS(&request->arena, out->members, in->members.count);
	for (size_t i = 0; i < in->members.count; i++) {
		const struct leaving_member *leaving = &in->members.items[i];
		int16_t error = remove_member(group, leaving->member_id,
					      leaving->group_instance_id);

		out->members.items[i] = (struct left_member){ leaving->member_id,
							      leaving->group_instance_id, error };
		any |= !error;
	}
	return any;
}

void handle_leave_group(struct request *request, const struct leave_group_request *in,
			struct leave_group_response *out)
{
	struct group *group;

	out->error_code = find_group(in->group_id, &group);
	if (!out->error_code && remove_members(request, group) && group->state != GROUP_EMPTY) {
		group_rebalance(group);
		/* Otherwise a restart could bring the last member back, for the next to wait for. */
		if (group->state == GROUP_EMPTY) {
			group_reply_when_saved(group, request);
			return;
		}
	}
	request_reply(request);
}

/* Only a commit that names no generation makes its group. */
static int16_t find_for_commit(struct bytes group_id, int32_t generation, struct group **group)
{
	int16_t error = generation < 0 ? group_find_or_create(group_id, group) :
					 group_find(group_id, group);

	if (!error && !*group)
		error = KAFKA_ILLEGAL_GENERATION;
	return error;
}

int16_t group_check_commit(struct bytes group_id, int32_t generation, struct bytes member_id,
			   struct bytes instance_id)
{
	struct member *member;
	struct group *group;
	int16_t error = find_for_commit(group_id, generation, &group);

	if (error)
		return error;
	/* This is an administrator, or a consumer that assigns its own partitions. */
	if (generation < 0 && group->state == GROUP_EMPTY)
		return 0;
	error = check_member(group, generation, member_id, instance_id, &member);
	if (error)
		return error;
	if (group->state == GROUP_COMPLETING)
		return KAFKA_REBALANCE_IN_PROGRESS;
	member_renew_session(member);
	return 0;
}

int16_t group_check_transaction(struct bytes group_id, int32_t generation, struct bytes member_id,
				struct bytes instance_id)
{
	struct member *member;
	struct group *group;
	int16_t error;

	/* As in Kafka, only a plain commit may have an empty id. */
	if (!group_id.length)
		return KAFKA_INVALID_GROUP_ID;
	error = find_for_commit(group_id, generation, &group);
	if (error)
		return error;
	if (generation < 0 &&
	    (group->state == GROUP_EMPTY || (!member_id.length && !instance_id.data)))
		return 0;
	return check_member(group, generation, member_id, instance_id, &member);
}

int16_t group_check_offset_delete(struct bytes group_id)
{
	struct group *group;
	int16_t error = find_group(group_id, &group);

	if (error)
		return error;
	if (!group)
		return KAFKA_GROUP_ID_NOT_FOUND;
	if (group->state != GROUP_EMPTY && !bytes_are(group->protocol_type, "consumer"))
		return KAFKA_NON_EMPTY_GROUP;
	return 0;
}

bool group_is_subscribed(struct bytes group_id, struct bytes topic)
{
	const struct group *group = group_peek(group_id);

	if (!group || group->state == GROUP_EMPTY)
		return false;
	return !group->knows_topics || map_get(&group->topics, topic);
}
