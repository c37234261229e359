// SPDX-License-Identifier: MIT
/* DeleteGroups: first a group's offsets go, and then the coordinator's record of it. */
#include "../offsets/offsets.h"
#include "../state/state.h"
#include "restore.h"
#include "save.h"

struct deletions {
	struct request *request;
	struct map by_id; /* a group that is named twice is deleted once */
	size_t unfinished;
};

struct deletion {
	struct deletions *all;
	struct bytes id;
	int16_t error;
};

static void finish_one(struct deletions *all)
{
	const struct delete_groups_request *in = all->request->body;
	struct delete_groups_response *out = all->request->response;

	if (--all->unfinished)
		return;
	ALLOC_ITEMS(&all->request->arena, out->results, in->groups_names.count);
	for (size_t i = 0; i < in->groups_names.count; i++) {
		const struct deletion *deletion = map_get(&all->by_id, in->groups_names.items[i]);

		out->results.items[i] = (struct deleted_group){ deletion->id, deletion->error };
	}
	map_clear(&all->by_id, NULL);
	request_reply(all->request);
}

static void finish_deletion(struct group *group, int16_t error, void *context)
{
	struct deletion *deletion = context;

	deletion->error = error;
	finish_one(deletion->all);
}

/* A member that has joined while the offsets were going has made a new group, which stays. */
static void erase_group(int16_t error, void *context)
{
	struct deletion *deletion = context;
	struct group *group = NULL;

	if (!error)
		error = group_find(deletion->id, &group);
	if (!error && group && group->state == GROUP_EMPTY)
		group_erase(group, finish_deletion, deletion);
	else
		finish_deletion(group, error, deletion);
}

static void begin_deletion(struct deletion *deletion, const struct stored_groups *stored)
{
	const struct stored_group *in_kernel = stored_group_find(stored, deletion->id);
	struct group *group = group_peek(deletion->id);
	int16_t error = 0;

	if (group || state_get(STATE_GROUP, deletion->id).data)
		error = group_find(deletion->id, &group);
	if ((in_kernel && in_kernel->has_other_members) || (group && group->state != GROUP_EMPTY))
		error = KAFKA_NON_EMPTY_GROUP;
	else if (!error && !group && !in_kernel)
		error = KAFKA_GROUP_ID_NOT_FOUND;

	if (!error && in_kernel)
		offsets_delete_group(in_kernel, erase_group, deletion);
	else
		erase_group(error, deletion);
}

static void delete_groups(int16_t error, const struct stored_groups *stored, void *context)
{
	struct request *request = context;
	const struct delete_groups_request *in = request->body;
	struct deletions *all = arena_alloc(&request->arena, sizeof(*all));

	if (!error && state_refresh())
		error = KAFKA_COORDINATOR_NOT_AVAILABLE;
	*all = (struct deletions){ .request = request, .unfinished = 1 };
	for (size_t i = 0; i < in->groups_names.count; i++) {
		struct bytes id = in->groups_names.items[i];
		struct deletion *deletion;

		if (map_get(&all->by_id, id))
			continue;
		deletion = arena_alloc(&request->arena, sizeof(*deletion));
		*deletion = (struct deletion){ all, id, error };
		map_put(&all->by_id, id, deletion);
		if (!error) {
			all->unfinished++;
			begin_deletion(deletion, stored);
		}
	}
	finish_one(all);
}

void handle_delete_groups(struct request *request, const struct delete_groups_request *in,
			  struct delete_groups_response *out)
{
	offsets_list(delete_groups, request);
}
