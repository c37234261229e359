// SPDX-License-Identifier: MIT
/*
 * OffsetFetch.
 *
 * It waits for the commits that are under way, so a partition's next owner starts after the last
 * one's commit. And it answers -1 only if there is surely no offset, since a client then starts over.
 */
#include "../base/log.h"
#include "../net/request.h"
#include "../offsets/kernel.h"
#include "../offsets/names.h"
#include "../offsets/offsets.h"
#include "../offsets/stored.h"
#include "../offsets/unstable.h"
#include "../state/state.h"

/* A short request can name one large group or one long metadata many times. */
#define LOOKUPS_MAX WIRE_ITEMS_MAX
#define RESPONSE_BYTES_MAX (64 << 20)

struct fetch {
	struct request *request;
	struct change_request barrier;
	const struct offset_fetch_group *asked;
	struct committed_group *answers;
	size_t count;
	struct absence absence;
	int state_error;
	size_t lookups;
};

static bool is_too_large(const struct fetch *fetch)
{
	return fetch->lookups > LOOKUPS_MAX || fetch->request->arena.bytes > RESPONSE_BYTES_MAX;
}

static void set_answer(struct fetch *fetch, struct committed_partition *answer, int32_t partition,
		       struct commit commit)
{
	answer->partition_index = partition;
	answer->committed_offset = commit.offset;
	answer->committed_leader_epoch = commit.leader_epoch;
	answer->metadata = arena_copy(&fetch->request->arena, commit.metadata);
}

/* As stored_read(). An offset that a transaction is about to move counts as found. */
static int look_up(struct fetch *fetch, const char *group, const struct topic *topic,
		   int32_t partition, struct committed_partition *answer)
{
	const struct offset_fetch_request *in = fetch->request->body;
	struct commit commit = NO_COMMIT;
	int found = 0;

	fetch->lookups++;
	if (topic && in->require_stable && is_unstable(group, topic->id, partition)) {
		set_answer(fetch, answer, partition, commit);
		answer->error_code = KAFKA_UNSTABLE_OFFSET_COMMIT;
		return 1;
	}
	if (topic && partition >= 0 && !is_too_large(fetch))
		found = stored_read(group, topic, partition, fetch->state_error, &commit);
	if (found < 0)
		note_limited("cannot read an offset of the group '%s' in %s: %s", group,
			     topic->name, state_strerror(found));
	set_answer(fetch, answer, partition, found > 0 ? commit : NO_COMMIT);
	return found;
}

/* *@topic is NULL if there is none. Returns its partitions' error, or the whole group's. */
static int16_t find_topic(struct fetch *fetch, struct bytes name, struct topic **topic)
{
	int error = topic_find(name, TOPIC_READ, topic);

	if (!error)
		return KAFKA_NONE;
	*topic = NULL;
	if (error == KAFKA_TOPIC_AUTHORIZATION_FAILED)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	/* This asks the kernel twice, which takes about as long as that many lookups. */
	fetch->lookups += 10;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
	    (is_too_large(fetch) || topic_is_absent(&fetch->absence, name)))
		return KAFKA_NONE;
	return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

static void answer_named(struct fetch *fetch, const char *group, const struct topic_partitions *in,
			 struct committed_topic *out, int16_t *group_error)
{
	struct topic *topic = NULL;
	int16_t error = in->partition_indexes.count ? find_topic(fetch, in->name, &topic) : 0;

	out->name = in->name;
	ALLOC_ITEMS(&fetch->request->arena, out->partitions, in->partition_indexes.count);
	for (size_t i = 0; i < out->partitions.count; i++) {
		struct committed_partition *answer = &out->partitions.items[i];

		if (look_up(fetch, group, topic, in->partition_indexes.items[i], answer) < 0)
			error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
		answer->error_code = error ?: answer->error_code;
	}
	if (error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS)
		*group_error = error;
}

/* Give the partitions of @out's topic that have an offset. */
static void answer_all(struct fetch *fetch, const char *group, struct committed_topic *out,
		       int16_t *group_error)
{
	struct topic *topic;
	size_t count = 0;

	if (find_topic(fetch, out->name, &topic) == KAFKA_COORDINATOR_LOAD_IN_PROGRESS)
		*group_error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
	if (!topic || is_too_large(fetch))
		return;
	ALLOC_ITEMS(&fetch->request->arena, out->partitions, topic->partitions);
	for (int32_t i = 0; i < (int32_t)topic->partitions; i++) {
		int found = look_up(fetch, group, topic, i, &out->partitions.items[count]);

		if (found < 0)
			*group_error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
		count += found > 0;
	}
	out->partitions.count = count;
}

static void answer_group(struct fetch *fetch, const struct offset_fetch_group *in,
			 struct committed_group *out)
{
	struct group_name name = group_name_of(in->group_id);
	size_t count = 0;

	out->group_id = in->group_id;
	if (in->topics.items)
		ALLOC_ITEMS(&fetch->request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < out->topics.count; i++) {
		struct committed_topic *topic = &out->topics.items[i];

		if (in->topics.items)
			answer_named(fetch, name.text, &in->topics.items[i], topic,
				     &out->error_code);
		else
			answer_all(fetch, name.text, topic, &out->error_code);
		if (in->topics.items || topic->partitions.count)
			out->topics.items[count++] = *topic;
	}
	/* Before version 2, only a partition has a place for an error. */
	out->topics.count = out->error_code && fetch->request->header.version >= 2 ? 0 : count;
}

static void answer_groups(void *context)
{
	struct fetch *fetch = context;
	struct offset_fetch_response *out = fetch->request->response;

	fetch->state_error = state_refresh();
	for (size_t i = 0; i < fetch->count && !is_too_large(fetch); i++)
		answer_group(fetch, &fetch->asked[i], &fetch->answers[i]);
	if (is_too_large(fetch)) {
		request_disconnect(fetch->request,
				   "its OffsetFetch would have too large an answer");
		return;
	}
	out->groups.items = fetch->answers;
	out->groups.count = fetch->count;
	if (fetch->request->header.version < 8) {
		out->topics.items = fetch->answers->topics.items;
		out->topics.count = fetch->answers->topics.count;
		out->error_code = fetch->answers->error_code;
	}
	request_reply(fetch->request);
}

/* For each group that names no topics, note those in which it has offsets. */
static void add_topics(int16_t error, const struct stored_groups *groups, void *context)
{
	struct fetch *fetch = context;
	struct arena *arena = &fetch->request->arena;

	for (size_t i = 0; i < fetch->count && !is_too_large(fetch); i++) {
		const struct stored_group *group = stored_group_find(groups,
								     fetch->asked[i].group_id);
		struct committed_group *out = &fetch->answers[i];

		if (fetch->asked[i].topics.items)
			continue;
		out->error_code = error;
		ALLOC_ITEMS(arena, out->topics, group ? group->topic_count : 0);
		for (size_t j = 0; j < out->topics.count; j++)
			out->topics.items[j].name = arena_copy(arena, group->topics[j]);
	}
	offsets_change(&fetch->barrier);
}

void handle_offset_fetch(struct request *request, const struct offset_fetch_request *in,
			 struct offset_fetch_response *out)
{
	struct fetch *fetch = arena_alloc(&request->arena, sizeof(*fetch));

	*fetch = (struct fetch){
		.request = request,
		.barrier = { .done = answer_groups, .context = fetch },
		.asked = in->groups.items,
		.count = in->groups.count,
	};
	if (request->header.version < 8) {
		struct offset_fetch_group *only = arena_alloc(&request->arena, sizeof(*only));

		*only = (struct offset_fetch_group){ in->group_id,
						     { in->topics.items, in->topics.count } };
		fetch->asked = only;
		fetch->count = 1;
	}
	fetch->answers = arena_alloc(&request->arena, fetch->count * sizeof(*fetch->answers));
	for (size_t i = 0; i < fetch->count; i++) {
		if (!fetch->asked[i].topics.items) {
			offsets_list(add_topics, fetch);
			return;
		}
	}
	offsets_change(&fetch->barrier);
}
