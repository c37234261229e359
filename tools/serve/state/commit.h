/* SPDX-License-Identifier: MIT */
/* Changing the user's state in one of the kernel's transactions, with records and offsets. */
#ifndef WEIR_SERVE_STATE_COMMIT_H
#define WEIR_SERVE_STATE_COMMIT_H

#include "state.h"

struct coordinated_offset {
	int coordinator;
	uint32_t partition;
	uint64_t offset, tag;
};

/* It starts zeroed. */
struct state_commit {
	uint64_t producer_id; /* of the open transaction */
	uint32_t epoch;
	struct coordinated_offset *offsets; /* from malloc() */
	size_t offset_count;

	/* The rest is for commit.c. */
	struct weir_message *entries;
	size_t entry_count;
	struct committer *committer;
	char topic[WEIR_NAME_MAX + 1];
	uint64_t topic_id;
	int error;
	void (*done)(int error, void *context);
	void *context;
};

/* @value must last until the commit is done. */
void state_commit_put(struct state_commit *commit, enum state_kind kind, struct bytes key,
		      struct bytes value);
/* @done comes from the loop, with 0 or a negative errno. The state must be open. */
void state_commit_start(struct state_commit *commit, void (*done)(int error, void *context),
			void *context);
void state_commit_free(struct state_commit *commit);
/* For state.c: the topic has gone, so have each thread close its handle after its commits. */
void state_commit_close(void);

#endif /* WEIR_SERVE_STATE_COMMIT_H */
