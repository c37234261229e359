/* SPDX-License-Identifier: MIT */
/* How a group gets from one generation to the next: its waiting requests, and its timers. */
#ifndef WEIR_SERVE_GROUP_REBALANCE_H
#define WEIR_SERVE_GROUP_REBALANCE_H

#include "members.h"

/* A request that was waiting in the same place gets REBALANCE_IN_PROGRESS. */
void member_await_join(struct member *member, struct request *request);
void member_await_sync(struct member *member, struct request *request);
/* End a wait, and return its request for the caller to answer. NULL if there is none. */
struct request *member_end_join(struct member *member);
/* Give @error to whatever the member has waiting. */
void member_refuse_waits(struct member *member, int16_t error);

/*
 * With the current generation. The leader also gets the members, unless the response names
 * another leader already.
 */
void reply_to_join(struct request *request, const struct member *member);
void refuse_join(struct request *request, int16_t error, struct bytes member_id);
void reply_to_sync(struct request *request, const struct member *member);

/* The member has shown that it lives. */
void member_renew_session(struct member *member);
/* Follow it with group_rebalance(), or for a pending member with group_check_joins(). */
void member_remove(struct member *member);

/* The members have changed: begin a rebalance, or go on with the one that has begun. */
void group_rebalance(struct group *group);
/* End the wait for joins if nobody is missing. */
void group_check_joins(struct group *group);
void group_clear_assignments(struct group *group);
/* Answer the members that wait for their assignments. After an error the group rebalances. */
void group_finish_rebalance(struct group *group, int16_t error);
/* The names in @group->topics, until those change. The caller frees the array. */
struct bytes *group_list_topics(const struct group *group);

#endif /* WEIR_SERVE_GROUP_REBALANCE_H */
