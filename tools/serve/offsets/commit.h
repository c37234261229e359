/* SPDX-License-Identifier: MIT */
/* Committing, fetching and forgetting single offsets, for the handlers. Errors are Kafka's codes. */
#ifndef WEIR_SERVE_COMMIT_H
#define WEIR_SERVE_COMMIT_H

#include "../topic/topic.h"

/* What a Kafka client commits, and what it fetches. */
struct commit {
	int64_t offset;
	int32_t leader_epoch;
	struct bytes metadata;
};

#define NO_COMMIT ((struct commit){ .offset = -1, .leader_epoch = -1, .metadata = { "", 0 } })

enum change_type {
	CHANGE_COMMIT,
	CHANGE_FORGET,
	CHANGE_EXPIRE, /* forget it, unless the group has been used since its time ran out */
};

struct offset_change {
	struct bytes topic;
	int32_t partition;
	struct commit commit; /* for CHANGE_COMMIT */
	int16_t *error; /* set if it fails */
};

/* All of it is the caller's, and must last until @done. */
struct change_request {
	enum change_type type;
	struct bytes group_id;
	struct offset_change *changes;
	size_t count;
	int64_t keep_ms; /* if this is longer than the usual time until they expire */
	void (*done)(void *context);
	void *context;

	STAILQ_ENTRY(change_request) link;
};

/*
 * Requests take effect in order, and @done comes from the loop once the changes are on stable
 * storage. So one with no changes only waits for the earlier ones, and no other runs during its @done.
 */
void offsets_change(struct change_request *request);

bool metadata_is_too_long(struct bytes metadata);
/* For a negative errno from the kernel or the state. */
int16_t change_error(int error, enum change_type type);

#endif /* WEIR_SERVE_COMMIT_H */
