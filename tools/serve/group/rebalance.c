// SPDX-License-Identifier: MIT
/*
 * How a group gets from one generation to the next.
 *
 *              a member joins             all have joined             the leader's assignments
 *      EMPTY ----------------> PREPARING ----------------> COMPLETING ------------------> STABLE
 *        ^                      |   ^                          |            are saved        |
 *        +----------------------+   +--------------------------+-----------------------------+
 *            none is left               a member joins, leaves, times out or changes its metadata
 *
 * The generation rises as a group leaves PREPARING. The worker is the member of the kernel's group
 * in every state but EMPTY.
 */
#include <sys/param.h>

#include "../offsets/offsets.h"
#include "rebalance.h"
#include "save.h"

/*
 * An empty group waits this long for more members, so that consumers which start together are
 * assigned together. Kafka's default is 3 s, and its sample configuration has 0.
 */
#define INITIAL_DELAY_MS 500
/* In place of the session time-out, for a member that cannot send heartbeats yet. */
#define NEW_MEMBER_TIMEOUT_MS 300000

static void abandon_wait(struct request *request)
{
	struct wait *wait = request->context;

	wait->request = NULL;
	request_omit_reply(request);
}

static void begin_wait(struct wait *wait, struct request *request)
{
	*wait = (struct wait){ .active = true, .request = request };
	request->context = wait;
	request->on_close = abandon_wait;
}

static struct request *end_wait(struct wait *wait)
{
	struct request *request = wait->request;

	*wait = (struct wait){};
	if (request)
		request->on_close = NULL;
	return request;
}

void refuse_join(struct request *request, int16_t error, struct bytes member_id)
{
	struct join_group_response *out = request->response;

	*out = (struct join_group_response){
		.error_code = error,
		.generation_id = -1,
		.member_id = member_id,
	};
	request_reply(request);
}

void reply_to_join(struct request *request, const struct member *member)
{
	struct join_group_response *out = request->response;
	const struct group *group = member->group;

	out->generation_id = group->generation;
	out->protocol_type = group->protocol_type;
	out->protocol_name = group->protocol.length ? group->protocol : (struct bytes){};
	out->member_id = member->id;
	if (!out->leader.data)
		out->leader = group->leader->id;
	if (bytes_equal(out->leader, member->id)) {
		struct joined_member *next = ALLOC_ITEMS(&request->arena, out->members,
							 group->members.count);

		map_for_each(entry, &group->members) {
			const struct member *other = entry->value;

			*next++ = (struct joined_member){ other->id, other->instance_id,
							  member_metadata(other) };
		}
	}
	request_reply(request);
}

void reply_to_sync(struct request *request, const struct member *member)
{
	struct sync_group_response *out = request->response;

	out->protocol_type = member->group->protocol_type;
	out->protocol_name = member->group->protocol;
	out->assignment = member->assignment;
	request_reply(request);
}

struct request *member_end_join(struct member *member)
{
	member->group->joined -= member->join.active;
	return end_wait(&member->join);
}

static void refuse_waiting_join(struct member *member, int16_t error)
{
	struct request *request = member_end_join(member);
	bool keeps_id = error != KAFKA_UNKNOWN_MEMBER_ID;

	if (request)
		refuse_join(request, error, keeps_id ? member->id : (struct bytes){});
}

static void end_sync(struct member *member, int16_t error)
{
	struct request *request = end_wait(&member->sync);

	if (request && error) {
		((struct sync_group_response *)request->response)->error_code = error;
		request_reply(request);
	} else if (request) {
		reply_to_sync(request, member);
	}
}

void member_refuse_waits(struct member *member, int16_t error)
{
	refuse_waiting_join(member, error);
	end_sync(member, error);
}

void member_await_join(struct member *member, struct request *request)
{
	refuse_waiting_join(member, KAFKA_REBALANCE_IN_PROGRESS);
	begin_wait(&member->join, request);
	member->group->joined++;
}

void member_await_sync(struct member *member, struct request *request)
{
	end_sync(member, KAFKA_REBALANCE_IN_PROGRESS);
	begin_wait(&member->sync, request);
}

void member_remove(struct member *member)
{
	member_refuse_waits(member, KAFKA_UNKNOWN_MEMBER_ID);
	member_free(member);
}

static void expire_session(int fd, short what, void *context)
{
	struct member *member = context;
	struct group *group = member->group;
	bool was_pending = member->is_pending;

	/* It cannot send heartbeats while it waits. Its session starts again with the answer. */
	if (!member->is_new && (member->join.active || member->sync.active))
		return;
	member_remove(member);
	if (was_pending)
		group_check_joins(group);
	else
		group_rebalance(group);
}

void member_renew_session(struct member *member)
{
	if (!member->session)
		member->session = must(evtimer_new(event_loop, expire_session, member));
	timer_start(member->session,
		    member->is_new ? NEW_MEMBER_TIMEOUT_MS : member->session_timeout_ms);
}

static void expire_phase(int fd, short what, void *context);

static void start_timer(struct group *group, int64_t ms)
{
	if (!group->timer)
		group->timer = must(evtimer_new(event_loop, expire_phase, group));
	timer_start(group->timer, ms);
}

struct bytes *group_list_topics(const struct group *group)
{
	struct bytes *topics = must(calloc(group->topics.count + 1, sizeof(*topics)));
	size_t count = 0;

	map_for_each(entry, &group->topics)
		topics[count++] = entry->key;
	return topics;
}

static void become_empty(struct group *group)
{
	group_set_state(group, GROUP_EMPTY);
	group_set_protocol(group, group->protocol_type, (struct bytes){});
	group_collect_topics(group);
	event_del(group->timer);
	offsets_leave(group->id);
	group_save(group, NULL, NULL);
}

static void begin_syncs(struct group *group)
{
	struct bytes *topics;

	group_set_state(group, GROUP_COMPLETING);
	group_set_protocol(group, group->protocol_type, group_vote(group));
	group_collect_topics(group);
	topics = group_list_topics(group);
	offsets_keep_topics(group->id, topics, group->topics.count);
	free(topics);

	group->has_assignments = false;
	map_for_each(entry, &group->members) {
		struct member *member = entry->value;
		struct request *request = member_end_join(member);

		/* A static member may have been about to go on in the old generation. */
		if (request) {
			*(struct join_group_response *)request->response =
				(struct join_group_response){};
			reply_to_join(request, member);
		}
		member->is_new = false;
		member->owes_sync = true;
		member_renew_session(member);
	}
	start_timer(group, group_rebalance_timeout(group));
}

/* A static member keeps its place without joining, until its session ends. */
static void end_joins(struct group *group)
{
	group->initial_deadline = 0;
	map_for_each(entry, &group->members) {
		struct member *member = entry->value;

		if (!member->join.active && !member->instance_id.data)
			member_remove(member);
	}
	if (group->members.count && !group->joined) {
		start_timer(group, MAX(group_rebalance_timeout(group), INITIAL_DELAY_MS));
		return;
	}
	map_for_each(entry, &group->members) {
		if (!group->leader->join.active)
			group->leader = entry->value;
	}
	group->generation = group->generation < INT32_MAX ? group->generation + 1 : 1;
	if (group->members.count)
		begin_syncs(group);
	else
		become_empty(group);
}

void group_check_joins(struct group *group)
{
	if (group->state == GROUP_PREPARING && !group->initial_deadline &&
	    group->joined == group->members.count && !group->pending.count)
		end_joins(group);
}

static void answer_syncs(struct group *group, int16_t error)
{
	map_for_each(entry, &group->members) {
		struct member *member = entry->value;

		if (member->sync.active) {
			end_sync(member, error);
			member_renew_session(member);
		}
	}
}

void group_clear_assignments(struct group *group)
{
	map_for_each(entry, &group->members)
		member_set_assignment(entry->value, (struct bytes){});
}

void group_rebalance(struct group *group)
{
	/* No member has been given these, so DescribeGroups must not show them. */
	if (group->state == GROUP_COMPLETING)
		group_clear_assignments(group);
	if (group->state == GROUP_EMPTY) {
		group->initial_deadline = loop_now() + group_rebalance_timeout(group);
		group->gained_member = false;
		group->knows_topics = false;
		start_timer(group, INITIAL_DELAY_MS);
	} else if (group->state != GROUP_PREPARING) {
		answer_syncs(group, KAFKA_REBALANCE_IN_PROGRESS);
		start_timer(group, group_rebalance_timeout(group));
	}
	group_set_state(group, GROUP_PREPARING);
	group_check_joins(group);
}

void group_finish_rebalance(struct group *group, int16_t error)
{
	answer_syncs(group, error);
	if (error)
		group_rebalance(group);
	else
		group_set_state(group, GROUP_STABLE);
}

/* Heartbeats alone do not keep a member that never asks for its assignment. */
static void end_syncs(struct group *group)
{
	size_t count = group->members.count;

	map_for_each(entry, &group->members) {
		struct member *member = entry->value;

		if (member->owes_sync)
			member_remove(member);
	}
	if (group->members.count < count)
		group_rebalance(group);
}

static void expire_phase(int fd, short what, void *context)
{
	struct group *group = context;
	int64_t left = group->initial_deadline - loop_now();

	if (group->state != GROUP_PREPARING) {
		end_syncs(group);
	} else if (group->gained_member && left > 0) {
		group->gained_member = false;
		start_timer(group, MIN(left, INITIAL_DELAY_MS));
	} else {
		end_joins(group);
	}
}
