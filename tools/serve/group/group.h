/* SPDX-License-Identifier: MIT */
/*
 * The coordinator of classic groups, as the worker and the handlers of offsets see it.
 *
 * It knows the groups that members have joined. A group that only has committed offsets is known
 * to offsets/ alone, and counts here as empty. Errors are Kafka's codes.
 */
#ifndef WEIR_SERVE_GROUP_GROUP_H
#define WEIR_SERVE_GROUP_GROUP_H

#include <stdbool.h>
#include <stdint.h>

#include "../base/bytes.h"

/* Restore the groups from the user's state. The worker calls it once state/ and offsets/ run. */
void groups_start(void);

/*
 * Whether an OffsetCommit may go ahead: 0, or the error for each of its
 * partitions. A commit that may also counts as the member's heartbeat.
 */
int16_t group_check_commit(struct bytes group_id, int32_t generation, struct bytes member_id,
			   struct bytes instance_id);

/* The same for a TxnOffsetCommit, which need not name a member, and may come in mid-rebalance. */
int16_t group_check_transaction(struct bytes group_id, int32_t generation, struct bytes member_id,
				struct bytes instance_id);

/* For OffsetDelete: 0, or INVALID_GROUP_ID, GROUP_ID_NOT_FOUND or NON_EMPTY_GROUP. */
int16_t group_check_offset_delete(struct bytes group_id);

/* Whether members subscribe to @topic, so that its offsets must not be deleted. */
bool group_is_subscribed(struct bytes group_id, struct bytes topic);

#endif /* WEIR_SERVE_GROUP_GROUP_H */
