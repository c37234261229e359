/* SPDX-License-Identifier: MIT */
/* A member of a group: member.c follows its assignments, and commit.c stores its offsets. */
#ifndef WEIR_MEMBER_H
#define WEIR_MEMBER_H

#include "cursor.h"

struct weir_member {
	struct weir_assignment news;
	bool news_held; /* the kernel tells it once, and acting on it has failed so far */
	bool in_callback;
	bool gave; /* the last poll gave records */
};

/* Act on each change of assignment. None is taken in while records are lent. */
int weir_member_catch_up(struct weir_consumer *consumer);
/* An outrun cursor's loss is being reported. It goes on from the oldest record, or must be sought. */
void weir_member_start_over(struct weir_consumer *consumer, struct weir_cursor *cursor);
void weir_member_lose_topic(struct weir_consumer *consumer, uint32_t topic);
/* Give up every partition, at a close. */
int weir_member_leave(struct weir_consumer *consumer);
void weir_member_begin_poll(struct weir_consumer *consumer);
/* Mark the lent records with their assignments. */
void weir_member_end_poll(struct weir_consumer *consumer);

void weir_commit_start(struct weir_consumer *consumer, struct weir_cursor *cursor);
/* Commit where each cursor stands, unless the caller does its own committing. */
int weir_commit_automatically(struct weir_consumer *consumer);
/* The same in the midst of a poll, for the cursors that have lent it nothing. */
int weir_commit_filtered(struct weir_consumer *consumer);
/* Have the kernel take the commits now. -ESTALE if the partitions were lost. */
int weir_commit_collect(struct weir_consumer *consumer);

/* Release: the kernel must not see a member that is busy again with its old count of polls. */
static inline void weir_member_pulse(struct weir_control *control, bool idle)
{
	__atomic_store_n(&control->polls, control->polls + 1, __ATOMIC_RELAXED);
	__atomic_store_n(&control->idle, idle, __ATOMIC_RELEASE);
}

#endif /* WEIR_MEMBER_H */
