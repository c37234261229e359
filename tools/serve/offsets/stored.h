/* SPDX-License-Identifier: MIT */
/* How a commit is stored: in the kernel's offset and tag, and if need be in the user's state. */
#ifndef WEIR_SERVE_STORED_H
#define WEIR_SERVE_STORED_H

#include "../base/arena.h"
#include "commit.h"

/* For weir_coordinator_commit(), once @value, unless it is null, is in the state under @key. */
struct stored_commit {
	uint64_t offset, tag;
	struct bytes key, value;
};

/* How to store @commit in place of @old. The bytes are in @arena. */
struct stored_commit stored_prepare(struct arena *arena, const struct topic *topic,
				    const struct weir_committed *old, struct commit commit);
/*
 * The group's commit, or NO_COMMIT. Returns 1, or 0 if it has none, or a negative errno. Its metadata
 * lasts as bytes from state_get() do. @state_error is what state_refresh() gave.
 */
int stored_read(const char *group, const struct topic *topic, uint32_t partition, int state_error,
		struct commit *commit);

/* What the key of a STATE_COMMIT entry names. */
struct stored_place {
	const char *group, *topic;
	uint32_t partition;
};

/* False if @key is malformed. The names point into it. */
bool stored_place_of(struct bytes key, struct stored_place *place);
/* Whether the entry with this @value belongs to the commit that the kernel has. */
bool stored_is_current(struct bytes value, const struct weir_committed *committed);

#endif /* WEIR_SERVE_STORED_H */
