/* SPDX-License-Identifier: MIT */
/* Groups and their members in memory, and the limits on them. */
#ifndef WEIR_SERVE_GROUP_MEMBERS_H
#define WEIR_SERVE_GROUP_MEMBERS_H

#include "../base/loop.h"
#include "../base/map.h"
#include "../net/request.h"

#define GROUPS_MAX 10000
#define MEMBERS_MAX 10000 /* in one group, with the pending ones */
#define PROTOCOLS_MAX 32 /* that one member offers */
#define SUBSCRIBED_TOPICS_MAX 16384 /* by one member */
#define GROUP_MEMORY_MAX (64 << 20) /* for all of a user's groups */

/* rebalance.c draws how a group moves between these. */
enum group_state {
	GROUP_EMPTY,
	GROUP_PREPARING,
	GROUP_COMPLETING,
	GROUP_STABLE,
};

/* A request that the group will answer later. The wait outlasts the client's connection. */
struct wait {
	bool active;
	struct request *request; /* NULL once its client has gone */
};

struct protocols {
	struct join_protocol *items; /* the preferred one first */
	size_t count;
	size_t topics; /* the most that the metadata of any of them subscribe to */
};

struct member {
	struct group *group;
	struct bytes id;
	struct bytes instance_id; /* null unless the member is static */
	struct bytes client_id, client_host;
	struct protocols protocols;
	struct bytes assignment;
	int32_t session_timeout_ms, rebalance_timeout_ms;
	struct event *session; /* the timer that removes it */
	struct wait join, sync;
	bool is_pending; /* it has been given an id, and has yet to join with it */
	bool is_new; /* it has not been in a generation */
	bool owes_sync;
	size_t bytes; /* its part of GROUP_MEMORY_MAX */
};

struct group {
	struct bytes id;
	enum group_state state;
	int32_t generation;
	struct bytes protocol_type, protocol;
	struct member *leader; /* NULL only if there are no members */
	struct map members, pending; /* by member id */
	struct map instances; /* the static members, by instance id */
	struct map offers; /* a struct offer for each protocol that a member has */
	size_t joined; /* members that wait for a JoinGroup response */

	struct map topics; /* to which this generation subscribes */
	bool knows_topics; /* all of its members' metadata are subscriptions */

	struct event *timer; /* the end of the wait for joins, and then of that for syncs */
	int64_t initial_deadline; /* 0 unless this is the first rebalance since it was empty */
	bool gained_member; /* since the initial delay was last extended */
	bool has_assignments; /* from this generation's leader */
	bool is_deleted; /* and is kept only until the state has caught up */
	unsigned int writes; /* to the state, that have not ended */
	struct write *last_write; /* NULL once it has ended */
	size_t bytes; /* as a member's */
};

/* By id. An idle group may be dropped, since the state has all that matters of it. */
extern struct map groups;

/* NULL if the user has too many. This may drop idle groups. */
struct group *group_create(struct bytes id);
bool group_is_idle(const struct group *group);
void group_free(struct group *group);
void group_set_state(struct group *group, enum group_state state);
/* The type decides how metadata are read. Null for either is the same as empty. */
void group_set_protocol(struct group *group, struct bytes type, struct bytes name);
/* Fill in @group->topics from the members' metadata. */
void group_collect_topics(struct group *group);
/* The longest of its members'. */
int32_t group_rebalance_timeout(const struct group *group);
/* Whether a member may join with these, which must number at most PROTOCOLS_MAX. */
bool group_accepts(const struct group *group, struct bytes type, struct protocols protocols);
/* The name of the protocol that most members prefer, among those that all of them have. */
struct bytes group_vote(struct group *group);
/* Whether the groups may grow by this much. This may drop idle groups, other than @group. */
bool groups_have_room(struct group *group, size_t bytes);

/* 0, UNKNOWN_MEMBER_ID or FENCED_INSTANCE_ID. @group may be NULL. */
int16_t member_find(const struct group *group, struct bytes id, struct bytes instance_id,
		    struct member **member);
/* It starts as a pending one. */
struct member *member_create(struct group *group, struct bytes id);
/* Make a pending member a full one. */
void member_admit(struct member *member, struct bytes instance_id, struct bytes client_id,
		  struct bytes client_host);
void member_rename(struct member *member, struct bytes id);
void member_set_protocols(struct member *member, struct protocols protocols);
bool member_has_protocols(const struct member *member, struct protocols protocols);
void member_set_assignment(struct member *member, struct bytes assignment);
/* For the group's protocol. */
struct bytes member_metadata(const struct member *member);
/* It must not be waiting. */
void member_free(struct member *member);

/* What these count for against GROUP_MEMORY_MAX. */
size_t protocols_bytes(struct protocols protocols);

#endif /* WEIR_SERVE_GROUP_MEMBERS_H */
