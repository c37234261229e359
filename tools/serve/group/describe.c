// SPDX-License-Identifier: MIT
/*
 * ListGroups and DescribeGroups. A group exists if the coordinator has it in memory, if the state
 * has it, or if the kernel does, as it has those that only commit and those of native consumers.
 */
#include <strings.h>

#include "../offsets/offsets.h"
#include "../state/state.h"
#include "restore.h"

/* Read, Delete, Describe, DescribeConfigs and AlterConfigs: a user's groups are that user's own. */
#define GROUP_OPERATIONS (1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11)
/* A request can name one large group many times. */
#define DESCRIPTION_MAX (2 * GROUP_MEMORY_MAX)

static const char *const state_names[] = {
	[GROUP_EMPTY] = "Empty",
	[GROUP_PREPARING] = "PreparingRebalance",
	[GROUP_COMPLETING] = "CompletingRebalance",
	[GROUP_STABLE] = "Stable",
};

struct summary {
	bool exists;
	enum group_state state;
	struct bytes protocol_type;
};

static struct summary summarize(struct bytes id, const struct stored_groups *stored)
{
	const struct stored_group *in_kernel = stored_group_find(stored, id);
	const struct group *group = group_peek(id);
	struct summary summary = { .exists = in_kernel };
	struct saved_group saved;
	struct arena arena = {};

	if (group)
		summary = (struct summary){ true, group->state, group->protocol_type };
	else if (group_peek_saved(&arena, id, &saved))
		summary = (struct summary){ true, GROUP_EMPTY, saved.protocol_type };
	arena_free(&arena);
	if (summary.state == GROUP_EMPTY && in_kernel && in_kernel->has_other_members)
		summary = (struct summary){ true, GROUP_STABLE, bytes_of("consumer") };
	return summary;
}

/* An empty filter passes everything. */
static bool filter_has(const struct bytes *filter, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (filter[i].length == strlen(name) &&
		    !strncasecmp(filter[i].data, name, filter[i].length))
			return true;
	}
	return !count;
}

static void list_groups(int16_t error, const struct stored_groups *stored, void *context)
{
	struct request *request = context;
	const struct list_groups_request *in = request->body;
	struct list_groups_response *out = request->response;
	bool wanted[ARRAY_SIZE(state_names)];
	struct map ids = {};

	out->error_code = error ?: state_refresh() ? KAFKA_COORDINATOR_NOT_AVAILABLE : 0;
	if (out->error_code ||
	    !filter_has(in->types_filter.items, in->types_filter.count, "classic")) {
		request_reply(request);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		wanted[i] = filter_has(in->states_filter.items, in->states_filter.count,
				       state_names[i]);
	for (size_t i = 0; i < stored->count; i++)
		map_put(&ids, stored->items[i].id, &ids);
	groups_collect_ids(&ids);

	out->groups.items = arena_alloc(&request->arena, ids.count * sizeof(*out->groups.items));
	map_for_each(entry, &ids) {
		struct summary summary = summarize(entry->key, stored);

		if (summary.exists && wanted[summary.state])
			out->groups.items[out->groups.count++] = (struct listed_group){
				.group_id = entry->key,
				.protocol_type = summary.protocol_type,
				.group_state = bytes_of(state_names[summary.state]),
				.group_type = bytes_of("classic"),
			};
	}
	request_reply(request);
	map_clear(&ids, NULL);
}

void handle_list_groups(struct request *request, const struct list_groups_request *in,
			struct list_groups_response *out)
{
	offsets_list(list_groups, request);
}

/* As in Kafka, metadata shows only in a stable group. Returns about how many bytes it adds. */
static size_t describe_members(struct arena *arena, const struct group *group,
			       struct described_group *out)
{
	struct described_member *next = ALLOC_ITEMS(arena, out->members, group->members.count);
	bool is_stable = group->state == GROUP_STABLE;
	size_t bytes = group->bytes;

	if (is_stable)
		out->protocol_data = group->protocol;
	map_for_each(entry, &group->members) {
		const struct member *member = entry->value;

		*next = (struct described_member){
			.member_id = member->id,
			.group_instance_id = member->instance_id,
			.client_id = member->client_id,
			.client_host = member->client_host,
			.member_assignment = member->assignment,
		};
		if (is_stable)
			next->member_metadata = member_metadata(member);
		next++;
		bytes += member->bytes;
	}
	return bytes;
}

static struct bytes assignment_of(struct arena *arena, const struct other_member *member)
{
	struct assignment assignment = {};
	int32_t *indexes = arena_alloc(arena, member->partition_count * sizeof(*indexes));
	struct topic_partitions *topics = arena_alloc(arena,
						      member->partition_count * sizeof(*topics));
	size_t count = 0;

	for (size_t i = 0; i < member->partition_count; i++) {
		const struct owned_partition *owned = &member->partitions[i];

		if (!count || !bytes_equal(topics[count - 1].name, owned->topic))
			topics[count++] = (struct topic_partitions){ owned->topic,
								     { indexes + i, 0 } };
		indexes[i] = owned->partition;
		topics[count - 1].partition_indexes.count++;
	}
	assignment.topics.items = topics;
	assignment.topics.count = count;
	return assignment_encode(arena, &assignment);
}

/* Native members look like consumers, so that Kafka's tools show who has each partition. */
static void describe_others(struct arena *arena, const struct map *members,
			    struct described_group *out)
{
	struct described_member *next = ALLOC_ITEMS(arena, out->members, members->count);

	map_for_each(entry, members) {
		const struct other_member *member = entry->value;

		*next++ = (struct described_member){
			.member_id = arena_format(arena, "weir-%" PRIu64, member->id),
			.client_id = arena_format(arena, "pid-%u", member->pid),
			.client_host = bytes_of("/127.0.0.1"),
			.member_assignment = assignment_of(arena, member),
		};
	}
}

/* Returns about how many bytes it has read, or has added from outside @arena. */
static size_t describe_group(struct arena *arena, const struct stored_groups *stored,
			     struct described_group *out)
{
	const struct stored_group *in_kernel = stored_group_find(stored, out->group_id);
	struct summary summary = summarize(out->group_id, stored);
	const struct group *group = group_peek(out->group_id);

	out->group_state = bytes_of(summary.exists ? state_names[summary.state] : "Dead");
	out->protocol_type = summary.protocol_type;
	if (group && group->state != GROUP_EMPTY)
		return describe_members(arena, group, out);
	if (in_kernel)
		describe_others(arena, &in_kernel->other_members, out);
	return summary.protocol_type.length + state_get(STATE_GROUP, out->group_id).length;
}

static bool is_too_large(const struct request *request, size_t bytes)
{
	return bytes + request->arena.bytes > DESCRIPTION_MAX;
}

static void describe_groups(int16_t error, const struct stored_groups *stored, void *context)
{
	struct request *request = context;
	const struct describe_groups_request *in = request->body;
	struct describe_groups_response *out = request->response;
	size_t bytes = 0;

	if (!error && state_refresh())
		error = KAFKA_COORDINATOR_NOT_AVAILABLE;
	ALLOC_ITEMS(&request->arena, out->groups, in->groups.count);
	for (size_t i = 0; i < in->groups.count && !is_too_large(request, bytes); i++) {
		struct described_group *described = &out->groups.items[i];

		described->error_code = error;
		described->group_id = in->groups.items[i];
		described->authorized_operations = in->include_authorized_operations && !error ?
							   GROUP_OPERATIONS :
							   INT32_MIN;
		if (!error)
			bytes += describe_group(&request->arena, stored, described);
	}
	if (is_too_large(request, bytes))
		request_disconnect(request, "its DescribeGroups asks for over 128 MiB");
	else
		request_reply(request);
}

void handle_describe_groups(struct request *request, const struct describe_groups_request *in,
			    struct describe_groups_response *out)
{
	offsets_list(describe_groups, request);
}
