// SPDX-License-Identifier: MIT
/* A commit waits for the disk, so it runs on a thread. Those of several threads share a sync. */
#include "../base/loop.h"
#include "commit.h"
#include "state_topic.h"

#define COMMITTERS 16
/* For room in the state topic. The client then asks again. */
#define TIMEOUT_MS 5000

struct committer {
	struct background thread;
	unsigned int jobs;
	struct weir_producer *producer; /* the thread's own */
};

static struct committer committers[COMMITTERS];

void state_commit_put(struct state_commit *commit, enum state_kind kind, struct bytes key,
		      struct bytes value)
{
	char *whole = must(malloc(STATE_KEY_PREFIX + key.length));

	state_key_write(whole, kind, key);
	*APPEND(commit->entries, commit->entry_count) =
		WEIR_INIT(weir_message, .key = whole, .key_length = STATE_KEY_PREFIX + key.length,
			  .value = value.data, .value_length = value.length);
}

void state_commit_free(struct state_commit *commit)
{
	for (size_t i = 0; i < commit->entry_count; i++)
		free((void *)commit->entries[i].key);
	free(commit->entries);
	free(commit->offsets);
}

static void close_producer(void *context)
{
	struct committer *committer = context;

	weir_producer_close(committer->producer);
	committer->producer = NULL;
}

static int transact(struct weir_producer *producer, const struct state_commit *commit)
{
	int error = weir_transaction_begin(producer);

	error = error ?: weir_transaction_include(producer, commit->producer_id, commit->epoch);
	for (size_t i = 0; i < commit->entry_count && !error; i++)
		error = weir_producer_send_message(producer, &commit->entries[i]);
	for (size_t i = 0; i < commit->offset_count && !error; i++) {
		const struct coordinated_offset *each = &commit->offsets[i];

		error = weir_transaction_coordinate(producer, each->coordinator, each->partition,
						    each->offset, each->tag);
	}
	return error ?: weir_transaction_commit(producer, TIMEOUT_MS);
}

static void work(void *context)
{
	struct state_commit *commit = context;
	struct committer *committer = commit->committer;

	if (!committer->producer)
		commit->error = state_topic_open(commit->topic, commit->topic_id,
						 &committer->producer);
	commit->error = commit->error ?: transact(committer->producer, commit);
	if (commit->error)
		close_producer(committer);
}

static void finish(void *context)
{
	struct state_commit *commit = context;

	commit->committer->jobs--;
	commit->done(commit->error, commit->context);
}

void state_commit_start(struct state_commit *commit, void (*done)(int error, void *context),
			void *context)
{
	const struct weir_topic_info *info = weir_producer_topic(state_producer(), 0);

	commit->committer = committers;
	for (struct committer *each = committers; each < committers + COMMITTERS; each++)
		if (each->jobs < commit->committer->jobs)
			commit->committer = each;
	commit->committer->jobs++;
	memcpy(commit->topic, info->name, WEIR_NAME_MAX);
	commit->topic_id = info->id;
	commit->done = done;
	commit->context = context;
	background_run(&commit->committer->thread, work, finish, commit);
}

void state_commit_close(void)
{
	for (struct committer *each = committers; each < committers + COMMITTERS; each++)
		if (each->thread.queue)
			background_run(&each->thread, close_producer, NULL, each);
}
