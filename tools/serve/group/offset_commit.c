// SPDX-License-Identifier: MIT
/* OffsetCommit and OffsetDelete: checking what a client asks, for offsets/ to carry out. */
#include "../net/request.h"
#include "../offsets/commit.h"
#include "../offsets/offsets.h"
#include "group.h"

static void reply(void *request)
{
	request_reply(request);
}

static struct change_request *new_changes(struct request *request, enum change_type type,
					  struct bytes group_id, size_t most)
{
	struct change_request *changes = arena_alloc(&request->arena, sizeof(*changes));

	*changes = (struct change_request){
		.type = type,
		.group_id = group_id,
		.changes = arena_alloc(&request->arena, most * sizeof(*changes->changes)),
		.done = reply,
		.context = request,
	};
	return changes;
}

/* Returns the new change, or NULL if @answer has an error. */
static struct offset_change *add_change(struct change_request *changes, struct bytes topic_name,
					int32_t partition, struct partition_error *answer)
{
	struct topic *topic;

	answer->partition_index = partition;
	answer->error_code = topic_error_for_coordinator(
		topic_find_partition(topic_name, partition, TOPIC_READ, &topic));
	if (answer->error_code)
		return NULL;
	changes->changes[changes->count] = (struct offset_change){ .topic = topic_name,
								   .partition = partition,
								   .error = &answer->error_code };
	return &changes->changes[changes->count++];
}

static void add_commits(struct request *request, struct change_request *changes,
			const struct commit_topic *in, struct topic_errors *out)
{
	out->name = in->name;
	ALLOC_ITEMS(&request->arena, out->partitions, in->partitions.count);
	for (size_t i = 0; i < in->partitions.count; i++) {
		const struct commit_partition *asked = &in->partitions.items[i];
		struct offset_change *change = add_change(changes, in->name, asked->partition_index,
							  &out->partitions.items[i]);

		if (change)
			change->commit = (struct commit){ asked->committed_offset,
							  asked->committed_leader_epoch,
							  asked->committed_metadata };
	}
}

void handle_offset_commit(struct request *request, const struct offset_commit_request *in,
			  struct offset_commit_response *out)
{
	struct change_request *changes;
	size_t count = 0;
	int16_t error = 0;

	for (size_t i = 0; i < in->topics.count; i++)
		count += in->topics.items[i].partitions.count;
	changes = new_changes(request, CHANGE_COMMIT, in->group_id, count);
	changes->keep_ms = in->retention_time_ms;
	ALLOC_ITEMS(&request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++)
		add_commits(request, changes, &in->topics.items[i], &out->topics.items[i]);

	/* As in Kafka, a partition's own errors come before the group's, and its metadata's after. */
	if (changes->count)
		error = group_check_commit(in->group_id, in->generation_id_or_member_epoch,
					   in->member_id, in->group_instance_id);
	count = 0;
	for (size_t i = 0; i < changes->count; i++) {
		const struct offset_change *change = &changes->changes[i];

		*change->error = error;
		if (!error && metadata_is_too_long(change->commit.metadata))
			*change->error = KAFKA_OFFSET_METADATA_TOO_LARGE;
		if (!*change->error)
			changes->changes[count++] = *change;
	}
	changes->count = count;
	offsets_change(changes);
}

static void add_deletions(struct request *request, struct change_request *changes,
			  const struct offset_delete_topic *in, struct topic_errors *out)
{
	bool is_subscribed = group_is_subscribed(changes->group_id, in->name);

	out->name = in->name;
	ALLOC_ITEMS(&request->arena, out->partitions, in->partitions.count);
	for (size_t i = 0; i < in->partitions.count; i++) {
		struct partition_error *answer = &out->partitions.items[i];

		if (add_change(changes, in->name, in->partitions.items[i].partition_index,
			       answer) &&
		    is_subscribed) {
			answer->error_code = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
			changes->count--;
		}
	}
}

static int16_t check_deletion(struct bytes group_id, const struct stored_groups *groups)
{
	const struct stored_group *stored = stored_group_find(groups, group_id);
	int16_t error = group_check_offset_delete(group_id);

	if (!stored || (error && error != KAFKA_GROUP_ID_NOT_FOUND))
		return error;
	return stored->has_other_members ? KAFKA_NON_EMPTY_GROUP : KAFKA_NONE;
}

static void delete_offsets(int16_t error, const struct stored_groups *groups, void *context)
{
	struct request *request = context;
	const struct offset_delete_request *in = request->body;
	struct offset_delete_response *out = request->response;
	struct change_request *changes;
	size_t count = 0;

	out->error_code = error ?: check_deletion(in->group_id, groups);
	if (out->error_code) {
		request_reply(request);
		return;
	}
	for (size_t i = 0; i < in->topics.count; i++)
		count += in->topics.items[i].partitions.count;
	changes = new_changes(request, CHANGE_FORGET, in->group_id, count);
	ALLOC_ITEMS(&request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++)
		add_deletions(request, changes, &in->topics.items[i], &out->topics.items[i]);
	offsets_change(changes);
}

void handle_offset_delete(struct request *request, const struct offset_delete_request *in,
			  struct offset_delete_response *out)
{
	offsets_list(delete_offsets, request);
}
