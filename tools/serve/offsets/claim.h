/* SPDX-License-Identifier: MIT */
/* Offsets that commit with a transaction. Errors are Kafka's codes. */
#ifndef WEIR_SERVE_CLAIM_H
#define WEIR_SERVE_CLAIM_H

#include "../base/arena.h"
#include "../base/map.h"
#include "../state/commit.h"
#include "commit.h"

/* Set @arena, and zero the rest. */
struct claims {
	struct arena *arena;
	struct state_commit commit;
	struct map coordinators; /* by group and topic */
};

/* Whether a transaction could commit the group's offsets in @topic. */
int16_t claim_check(struct bytes group_id, struct topic *topic);
/* *@topic is NULL after an error, and also if the topic with that id has been deleted. */
int16_t claim_find_topic(struct bytes name, uint64_t id, struct topic **topic);
/* Add the offset, and what the state needs for it, to &claims.commit. */
int16_t claims_add(struct claims *claims, struct bytes group_id, const struct topic *topic,
		   uint32_t partition, struct commit commit);
void claims_free(struct claims *claims);

#endif /* WEIR_SERVE_CLAIM_H */
