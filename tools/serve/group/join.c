// SPDX-License-Identifier: MIT
/* FindCoordinator and JoinGroup. */
#include <sys/param.h>
#include <sys/random.h>

#include "../base/log.h"
#include "../offsets/offsets.h"
#include "../state/state.h"
#include "rebalance.h"
#include "restore.h"
#include "save.h"

/* Kafka's group.min.session.timeout.ms and group.max.session.timeout.ms. */
#define SESSION_MIN_MS 6000
#define SESSION_MAX_MS 1800000
/* How much of a client's id goes into a member's. */
#define ID_PREFIX_MAX 1024

#define KEY_TYPE_GROUP 0
#define KEY_TYPE_TRANSACTION 1

static struct found_coordinator no_coordinator(struct bytes key, int16_t error, const char *message)
{
	return (struct found_coordinator){
		.key = key,
		.node_id = -1,
		.port = -1,
		.error_code = error,
		.error_message = bytes_of(message),
	};
}

static struct found_coordinator find_coordinator(const struct request *request, int8_t key_type,
						 struct bytes key)
{
	if (key_type != KEY_TYPE_GROUP && key_type != KEY_TYPE_TRANSACTION)
		return no_coordinator(key, KAFKA_INVALID_REQUEST,
				      "There is no coordinator for this type of key");
	/* Kafka makes __consumer_offsets at this point, and some clients wait for it. */
	state_create_early();
	return (struct found_coordinator){
		.key = key,
		.node_id = BROKER_ID,
		.host = bytes_of(request->client->host),
		.port = request->client->port,
	};
}

void handle_find_coordinator(struct request *request, const struct find_coordinator_request *in,
			     struct find_coordinator_response *out)
{
	struct found_coordinator found = find_coordinator(request, in->key_type, in->key);

	out->error_code = found.error_code;
	out->error_message = found.error_message;
	out->node_id = found.node_id;
	out->host = found.host;
	out->port = found.port;
	ALLOC_ITEMS(&request->arena, out->coordinators, in->coordinator_keys.count);
	for (size_t i = 0; i < in->coordinator_keys.count; i++)
		out->coordinators.items[i] = find_coordinator(request, in->key_type,
							      in->coordinator_keys.items[i]);
	request_reply(request);
}

static struct protocols protocols_of(const struct join_group_request *in)
{
	struct protocols protocols = { .items = in->protocols.items, .count = in->protocols.count };

	for (size_t i = 0; i < protocols.count; i++) {
		struct subscription subscription;
		struct arena arena = {};

		subscription_decode(&arena, in->protocol_type, protocols.items[i].metadata,
				    &subscription);
		protocols.topics = MAX(protocols.topics, subscription.topics.count);
		arena_free(&arena);
	}
	return protocols;
}

/* It ends as a random UUID, so that no member of an earlier generation or gateway has it. */
static struct bytes new_member_id(struct request *request, const struct join_group_request *in)
{
	struct bytes whole = in->group_instance_id.data ? in->group_instance_id :
							  request->header.client_id;
	struct bytes prefix = { whole.data, MIN(whole.length, ID_PREFIX_MAX) };
	uint16_t random[8];

	/* Clients keep the id as text, so it must not hold half of a UTF-8 character. */
	while (prefix.length && prefix.length < whole.length &&
	       (whole.data[prefix.length] & 0xc0) == 0x80)
		prefix.length--;
	if (getrandom(random, sizeof(random), 0) < 0)
		exit(fail("cannot get random bytes: %m"));
	return arena_format(&request->arena, "%.*s-%04x%04x-%04x-4%03x-%04x-%04x%04x%04x",
			    BYTES_ARGS(prefix), random[0], random[1], random[2], random[3] >> 4,
			    0x8000 | random[4] >> 2, random[5], random[6], random[7]);
}

static int16_t refuse_size(const struct join_group_request *in, const char *reason)
{
	note_limited("refused a member of uid %u: %s, in group '%.*s'", getuid(), reason,
		     BYTES_ARGS(in->group_id));
	return KAFKA_GROUP_MAX_SIZE_REACHED;
}

/* @member is NULL for one that the group does not have yet. */
static int16_t check_limits(struct request *request, struct group *group,
			    const struct member *member)
{
	const struct join_group_request *in = request->body;
	struct protocols protocols = protocols_of(in);
	size_t bytes = protocols_bytes(protocols);

	if (protocols.topics > SUBSCRIBED_TOPICS_MAX)
		return refuse_size(in, "it subscribes to over 16,384 topics");
	if (!member && group->members.count + group->pending.count >= MEMBERS_MAX)
		return refuse_size(in, "there are 10,000 already");
	if (member && !member->is_pending)
		bytes -= MIN(bytes, protocols_bytes(member->protocols));
	else
		bytes += sizeof(*member) +
			 3 * (request->header.client_id.length + in->group_instance_id.length);
	if (!groups_have_room(group, bytes))
		return refuse_size(in, "the user's groups fill 64 MiB");
	return 0;
}

static int16_t join_kernel(struct request *request, const struct join_group_request *in)
{
	struct subscription subscription;
	struct arena arena = {};
	int16_t error;

	subscription_decode(&arena, in->protocol_type, in->protocols.items[0].metadata,
			    &subscription);
	error = offsets_join(in->group_id, subscription.topics.items, subscription.topics.count);
	arena_free(&arena);
	return error;
}

static void update_member(struct request *request, struct member *member)
{
	const struct join_group_request *in = request->body;

	member_set_protocols(member, protocols_of(in));
	member->session_timeout_ms = in->session_timeout_ms;
	member->rebalance_timeout_ms = request->header.version ? in->rebalance_timeout_ms :
								 in->session_timeout_ms;
	member_await_join(member, request);
}

static void add_member(struct request *request, struct member *member)
{
	const struct join_group_request *in = request->body;
	struct group *group = member->group;

	if (group->state == GROUP_EMPTY)
		group_set_protocol(group, in->protocol_type, (struct bytes){});
	member_admit(member, in->group_instance_id, request->header.client_id,
		     arena_format(&request->arena, "/%s", request->client->address));
	member->is_new = true;
	group->gained_member = true;
	update_member(request, member);
	member_renew_session(member);
	group_rebalance(group);
}

/* A client that gives up on its first join then leaves only an id behind, and no member. */
static void add_pending(struct request *request, struct group *group)
{
	const struct join_group_request *in = request->body;
	struct member *member = member_create(group, new_member_id(request, in));

	member->session_timeout_ms = in->session_timeout_ms;
	member_renew_session(member);
	refuse_join(request, KAFKA_MEMBER_ID_REQUIRED, member->id);
}

static void finish_replacing(struct group *group, int16_t error, void *context)
{
	struct bytes *id = context;
	struct member *member = map_get(&group->members, *id);
	struct request *request;

	bytes_free(id);
	free(id);
	/* If a rebalance has begun meanwhile, that answers. */
	if (!member || group->state != GROUP_STABLE)
		return;
	request = member_end_join(member);
	member_renew_session(member);
	if (request && error)
		refuse_join(request, error, (struct bytes){});
	else if (request)
		reply_to_join(request, member);
}

/* A static member has restarted. It takes over its place and assignment under a new id. */
static void replace_member(struct request *request, struct member *member)
{
	struct join_group_response *out = request->response;
	struct group *group = member->group;
	struct bytes old_leader = arena_copy(&request->arena, group->leader->id);
	struct bytes *id;

	member_refuse_waits(member, KAFKA_FENCED_INSTANCE_ID);
	member_rename(member, new_member_id(request, request->body));
	update_member(request, member);
	member_renew_session(member);
	if (group->state != GROUP_STABLE || !bytes_equal(group_vote(group), group->protocol)) {
		group_rebalance(group);
		return;
	}
	/* A leader must not assign now. One too old to be told so is not told that it leads. */
	if (request->header.version >= 9)
		out->skip_assignment = member == group->leader;
	else
		out->leader = old_leader;
	id = must(malloc(sizeof(*id)));
	*id = bytes_copy(member->id);
	group_save(group, finish_replacing, id);
}

static int16_t join_without_id(struct request *request, struct group *group)
{
	const struct join_group_request *in = request->body;
	bool is_static = in->group_instance_id.data;
	struct member *member = is_static ? map_get(&group->instances, in->group_instance_id) :
					    NULL;
	int16_t error = check_limits(request, group, member);

	if (error)
		return error;
	if (!is_static && request->header.version >= 4) {
		add_pending(request, group);
		return 0;
	}
	error = join_kernel(request, in);
	if (error)
		return error;
	if (member)
		replace_member(request, member);
	else
		add_member(request, member_create(group, new_member_id(request, in)));
	return 0;
}

/* A member that only missed the answer gets it again. A stable group's leader wants to assign. */
static bool needs_rebalance(const struct member *member, const struct join_group_request *in)
{
	const struct group *group = member->group;

	return group->state == GROUP_PREPARING || !member_has_protocols(member, protocols_of(in)) ||
	       (group->state == GROUP_STABLE && member == group->leader);
}

static int16_t join_with_id(struct request *request, struct group *group)
{
	const struct join_group_request *in = request->body;
	struct member *member = map_get(&group->pending, in->member_id);
	int16_t error = 0;

	/* No static member is ever pending. Kafka fails an assertion here. */
	if (member && in->group_instance_id.data)
		return KAFKA_UNKNOWN_SERVER_ERROR;
	if (!member)
		error = member_find(group, in->member_id, in->group_instance_id, &member);
	if (error)
		return error;
	if (!member->is_pending && !needs_rebalance(member, in)) {
		reply_to_join(request, member);
		return 0;
	}
	error = check_limits(request, group, member) ?: join_kernel(request, in);
	if (error)
		return error;
	if (member->is_pending) {
		add_member(request, member);
	} else {
		update_member(request, member);
		group_rebalance(group);
	}
	return 0;
}

/* After 0 the request has been answered, or waits. */
static int16_t join(struct request *request, const struct join_group_request *in)
{
	struct group *group;
	int16_t error;

	if (!in->group_id.length)
		return KAFKA_INVALID_GROUP_ID;
	if (in->session_timeout_ms < SESSION_MIN_MS || in->session_timeout_ms > SESSION_MAX_MS)
		return KAFKA_INVALID_SESSION_TIMEOUT;
	if (in->protocols.count > PROTOCOLS_MAX)
		return refuse_size(in, "it offers over 32 protocols");
	error = in->member_id.length ? group_find(in->group_id, &group) :
				       group_find_or_create(in->group_id, &group);
	if (error)
		return error;
	if (!group)
		return KAFKA_UNKNOWN_MEMBER_ID;
	if (!group_accepts(group, in->protocol_type, protocols_of(in)))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	return in->member_id.length ? join_with_id(request, group) :
				      join_without_id(request, group);
}

void handle_join_group(struct request *request, const struct join_group_request *in,
		       struct join_group_response *out)
{
	int16_t error = join(request, in);

	if (error)
		refuse_join(request, error, in->member_id);
}
