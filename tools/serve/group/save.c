// SPDX-License-Identifier: MIT
/* Writing a group to the user's state. */
#include "../base/log.h"
#include "../state/state.h"
#include "layouts.h"
#include "save.h"

struct write {
	struct group *group;
	save_done *done;
	void *context;
	struct request *waiting; /* or NULL */
	bool deletes;
};

static void finish_write(int error, void *context)
{
	struct write *write = context;
	struct group *group = write->group;

	/* The members need not wait for room: without an entry, a restart makes them join again. */
	if ((error == -ENOSPC || error == -EMSGSIZE) && !write->deletes) {
		note_limited("group '%.*s' will rebalance if the gateway restarts: %s",
			     BYTES_ARGS(group->id), state_strerror(error));
		write->deletes = true;
		state_put(STATE_GROUP, group->id, (struct bytes){}, finish_write, write);
		return;
	}
	/* A user who has no state topic has no earlier generation in one. */
	if (error == -EDQUOT)
		error = 0;
	if (write->done)
		write->done(group, error ? KAFKA_COORDINATOR_NOT_AVAILABLE : 0, write->context);
	if (write->waiting)
		request_reply(write->waiting);
	if (group->last_write == write)
		group->last_write = NULL;
	free(write);
	group->writes--;
	if (group->is_deleted && group_is_idle(group))
		group_free(group);
}

static void start_write(struct group *group, struct bytes value, save_done *done, void *context)
{
	struct write *write = must(malloc(sizeof(*write)));

	*write = (struct write){ group, done, context, .deletes = !value.data };
	group->writes++;
	group->last_write = write;
	state_put(STATE_GROUP, group->id, value, finish_write, write);
}

void group_save(struct group *group, save_done *done, void *context)
{
	struct saved_group saved = {
		.generation = group->generation,
		.protocol_type = group->protocol_type,
		.protocol = group->protocol,
		.leader = group->leader ? group->leader->id : (struct bytes){},
	};
	struct arena arena = {};
	struct saved_member *next = ALLOC_ITEMS(&arena, saved.members, group->members.count);

	map_for_each(entry, &group->members) {
		const struct member *member = entry->value;

		*next++ = (struct saved_member){
			.id = member->id,
			.instance_id = member->instance_id,
			.client_id = member->client_id,
			.client_host = member->client_host,
			.session_timeout_ms = member->session_timeout_ms,
			.rebalance_timeout_ms = member->rebalance_timeout_ms,
			.metadata = member_metadata(member),
			.assignment = member->assignment,
		};
	}
	start_write(group, saved_group_encode(&arena, &saved), done, context);
	arena_free(&arena);
}

void group_reply_when_saved(struct group *group, struct request *request)
{
	group->last_write->waiting = request;
}

void group_erase(struct group *group, save_done *done, void *context)
{
	map_for_each(entry, &group->pending)
		member_free(entry->value);
	group->is_deleted = true;
	group->generation = 0;
	group_set_protocol(group, (struct bytes){}, (struct bytes){});
	start_write(group, (struct bytes){}, done, context);
}
