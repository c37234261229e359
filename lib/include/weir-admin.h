/* SPDX-License-Identifier: MIT */
/*
 * libweir-admin: manage weir's store and topics over netlink.
 *
 * The conventions are libweir's. A struct weir_admin is for one thread at a
 * time. Events and changes need CAP_SYS_ADMIN, except that a user with a quota
 * may create topics and change those. A change applies wholly or
 * not at all. What a callback is given lasts until it returns; it must not call
 * into the same struct weir_admin, and a non-zero result ends the walk and is
 * passed on.
 */
#ifndef WEIR_ADMIN_H
#define WEIR_ADMIN_H

#include <linux/weir_netlink.h>
#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct weir_admin;

/* -ENOPKG: the module is not loaded, or this is not the host's network namespace. */
int weir_admin_open(struct weir_admin **admin);
void weir_admin_close(struct weir_admin *admin);
/* Why the last call failed, in the kernel's words if it gave any. Lasts until the next call. */
const char *weir_admin_error(const struct weir_admin *admin);

/* Which fields of a struct weir_settings count. */
#define WEIR_SET_PARTITIONS (1U << 0)
#define WEIR_SET_BUDGET (1U << 1)
#define WEIR_SET_RETAIN (1U << 2)
#define WEIR_SET_WHEN_FULL (1U << 3)
#define WEIR_SET_MAX_RECORD (1U << 4)
#define WEIR_SET_FLUSH (1U << 5)
#define WEIR_SET_STALL (1U << 6)
#define WEIR_SET_UID (1U << 7)
#define WEIR_SET_GID (1U << 8)
#define WEIR_SET_MODE (1U << 9)
#define WEIR_SET_HOLDS (1U << 10)
#define WEIR_SET_RATE (1U << 11)
#define WEIR_SET_BURST (1U << 12)
#define WEIR_SET_GRANTS (1U << 13)
#define WEIR_SET_FOLLOWERS (1U << 14)
#define WEIR_SET_MIN_IN_SYNC (1U << 15)
#define WEIR_SET_LAG (1U << 16)
/* No field: lets an alter remove records, or end the hold on unfinished ones. Else -ENOTEMPTY. */
#define WEIR_SET_DISCARD (1U << 17)
#define WEIR_SET_TOMBSTONES (1U << 18)
/* No field: a new topic gets WEIR_TOPIC_EOF, unless it is in @clear_flags. An alter ignores it. */
#define WEIR_SET_EOF_IF_NEW (1U << 19)
#define WEIR_SET_COMPACT_AFTER (1U << 20)
#define WEIR_SET_COMPACT_WITHIN (1U << 21)
#define WEIR_SET_ANNOTATION (1U << 22)
#define WEIR_SET_TRANSACTIONS (1U << 23)

/* As the user of a declared group: whoever owns the topic. */
#define WEIR_TOPIC_OWNER (~0U)

/* A declared group. Under block or reject, it holds the ring even while it has no member. */
struct weir_hold {
	const char *group;
	uint32_t uid;
};

/* Access to a topic beyond its owner and mode. */
struct weir_grant {
	uint32_t id;
	int is_group;
	uint32_t access; /* enum weir_access; in place of what the mode gives them */
};

/* What is not set keeps its value, or in a new topic gets the default. */
struct weir_settings {
	size_t size;
	uint32_t set; /* WEIR_SET_* */
	uint32_t flags; /* WEIR_TOPIC_* to turn on */
	uint32_t clear_flags; /* and to turn off, which wins */
	uint32_t partitions; /* 1 */
	uint64_t budget; /* bytes for the whole topic; 256 MiB, or what the rest needs */
	uint64_t retain_ms; /* 0: no age limit */
	uint32_t when_full; /* enum weir_when_full */
	uint32_t max_record; /* 1 MiB, or an eighth of a partition's budget if less */
	uint32_t flush_ms; /* 1000 */
	uint32_t stall_ms; /* 250 */
	uint32_t uid; /* 0, or under a quota the caller's */
	uint32_t gid; /* likewise */
	uint32_t mode; /* 0660; under a quota 0600, unless @gid is set */
	uint32_t hold_count; /* up to WEIR_HOLDS_MAX */
	const struct weir_hold *holds; /* replaces the whole list */
	uint32_t rate; /* records a second from each sender; 0: no limit */
	uint32_t burst; /* and at once; 0: the same */
	uint32_t grant_count; /* up to WEIR_GRANTS_MAX */
	const struct weir_grant *grants; /* replaces the list, but for denials that it omits */
	uint32_t min_in_sync; /* followers that must confirm a replicated record; 1 */
	uint32_t lag_ms; /* a follower is out of sync once it lags for this long; 10000 */
	uint32_t follower_count; /* with @hold_count, up to WEIR_HOLDS_MAX */
	const struct weir_hold *followers; /* declared groups too; replaces the whole list */
	uint64_t tombstone_ms; /* how long a compacted topic keeps a key's deletion; a day */
	uint64_t compact_after_ms; /* compaction leaves younger records alone; 0 */
	uint64_t compact_within_ms; /* how long a record may wait for compaction; 0: no limit */
	const char *annotation; /* text of your own, shorter than WEIR_ANNOTATION_SIZE; empty */
	uint32_t transaction_ms; /* how long an open transaction may hold readers; 0: none may */
};

/*
 * Fill in "log", "ipc" or "queue" over @settings; -EINVAL for another name. The
 * budget of "ipc" follows from the partitions and max_record that are set by then.
 */
int weir_settings_preset(struct weir_settings *settings, const char *preset);

/* @settings may be NULL. */
int weir_admin_create(struct weir_admin *admin, const char *topic,
		      const struct weir_settings *settings);
int weir_admin_alter(struct weir_admin *admin, const char *topic,
		     const struct weir_settings *settings);
int weir_admin_delete(struct weir_admin *admin, const char *topic);
/*
 * Remove the records of @partition, or of WEIR_ALL_PARTITIONS, that lie before where a seek with
 * @whence and @value would lead. Durable on return. -ERANGE for an offset past the end.
 */
int weir_admin_trim(struct weir_admin *admin, const char *topic, uint32_t partition,
		    uint32_t whence, uint64_t value);

struct weir_store_status {
	const char *path; /* where it is attached, or would be */
	int attached;
	uint64_t id; /* 0 from the moment that a detach begins */
	uint32_t abi_version;
	uint32_t format_version;
	uint32_t topics;
	uint32_t broken_topics; /* left unloaded; see weir_admin_broken() */
	const char *fault; /* or NULL: why transactions on disk and named producers get -EIO */
	uint64_t most_producer_ids; /* that any one user has, over all partitions */
	uint32_t most_producer_ids_uid;
	uint32_t next_minor; /* the next topic's; the last quarter of 1,048,576 is root's */
};

/* *@status lasts until the next call. */
int weir_admin_store(struct weir_admin *admin, const struct weir_store_status **status);
/* A NULL @path is the one that weir_admin_store() reports. */
int weir_admin_attach(struct weir_admin *admin, const char *path);
int weir_admin_detach(struct weir_admin *admin);

/* Give up what is unreadable or damaged, where it would keep a topic from loading. */
#define WEIR_ATTACH_ACCEPT_LOSS (1U << 0)
/* The store's volume was rolled back, so every epoch must be new. */
#define WEIR_ATTACH_RESTORED (1U << 1)

int weir_admin_attach_with(struct weir_admin *admin, const char *path, uint32_t flags);

/* A topic that could not be loaded. It keeps its name until it is deleted. */
struct weir_broken_status {
	const char *name; /* its id in 16 hex digits, if the name is unreadable or another's */
	const char *reason;
	uint64_t id;
	uint32_t error;
};

int weir_admin_broken(struct weir_admin *admin,
		      int (*each)(const struct weir_broken_status *status, void *context),
		      void *context);

struct weir_topic_status {
	const char *name;
	const struct weir_settings *settings;
	uint64_t id;
	uint64_t records; /* now in the ring */
	uint64_t bytes; /* counted against the budget */
	uint64_t dropped;
	uint32_t minor;
	uint32_t segment_size;
	int no_node; /* a stray file is where the node should be */
	uint32_t creator; /* the user who created it under a quota, or 0 */
};

struct weir_epoch {
	uint64_t start;
	uint32_t epoch;
};

/* A pid is as the caller sees it, or 0 for none. */
struct weir_partition_status {
	uint32_t index;
	uint32_t epoch;
	uint64_t start;
	uint64_t end;
	uint64_t flushed; /* every record below has been through a flush */
	uint64_t bytes;
	uint64_t dropped;
	uint64_t overrun; /* records that readers were told they had lost */
	uint64_t flushes;
	uint64_t fences;
	uint64_t bad_start; /* failed flushes lie from here */
	uint64_t bad_end; /* to just before here */
	uint32_t segments;
	uint32_t readers;
	uint32_t writers; /* direct ones */
	uint32_t error; /* the errno that keeps it from taking records, or 0 */
	uint32_t claim_pid; /* holds the tail word now */
	uint32_t fenced_pid; /* was the last to be fenced */
	uint32_t holding_pid; /* the reader furthest behind, if readers hold the ring */
	uint32_t epoch_count;
	const struct weir_epoch *epochs;
	const char *holding_group; /* or NULL: a group that holds the ring is the furthest behind */
	uint64_t high_watermark; /* all below it is replicated */
	uint32_t in_sync; /* followers */
	uint64_t damaged; /* records that readers were told were damaged */
	uint64_t missing; /* records whose files were removed, renamed or truncated */
	uint64_t records; /* fewer than @end - @start once segments were rewritten */
	uint64_t unclaimed; /* gone while it waited for its first group */
	uint64_t trimmed; /* the offset before which it was last trimmed, or 0 */
	/* These four are 0 unless the topic is compacted. */
	uint64_t keys; /* that had a value at the last round of compaction */
	uint64_t compactions; /* rounds since the topic was loaded */
	uint64_t compaction_bytes; /* that those wrote */
	uint32_t compaction_error; /* why the last left records; or ENOBUFS: live keys fill it */
	uint64_t duplicates; /* appends that repeated an earlier one */
	uint32_t producer_ids; /* that it remembers */
	uint64_t stable; /* where readers wait for an open transaction, or else @end */
	const char *transaction; /* that one's label, or NULL; then the next three are 0 */
	uint32_t transaction_uid;
	uint32_t transaction_age_ms;
	uint32_t transaction_left_ms;
};

/* Every topic that the caller may read, or @topic alone (-ENOENT, -EACCES). */
int weir_admin_topics(struct weir_admin *admin, const char *topic,
		      int (*each)(const struct weir_topic_status *status, void *context),
		      void *context);
/* The same for a @topic that the caller may read or write. Its records are not counted. */
int weir_admin_settings(struct weir_admin *admin, const char *topic,
			int (*each)(const struct weir_topic_status *status, void *context),
			void *context);
/* Of a topic that the caller may read. */
int weir_admin_partitions(struct weir_admin *admin, const char *topic,
			  int (*each)(const struct weir_partition_status *status, void *context),
			  void *context);

/* A group's place in one partition. */
struct weir_group_status {
	const char *name;
	const char *topic;
	uint32_t uid;
	uint32_t partition;
	uint32_t sharing; /* enum weir_sharing */
	int declared;
	uint64_t offset; /* committed, or a queue's oldest unfinished; or WEIR_NO_OFFSET */
	uint64_t end;
	uint64_t lag;
	uint64_t lost; /* to overruns, trims and damage */
	uint64_t member; /* the id of the partition's owner, or 0 */
	uint32_t pid; /* and its process */
	uint32_t leased; /* records that a queue's workers have now */
	int follower; /* so @offset is its log's end */
	int in_sync;
	uint64_t failed; /* a queue's jobs that are kept as failed; they are no part of @lag */
	uint64_t retrying; /* those that wait to be given out again */
	const char *filter; /* names the group's; NULL if it has none */
	int holds; /* the ring, because it is declared or because no group is */
	uint64_t delayed; /* jobs that it has set aside until their time; they are part of @lag */
	uint64_t trimmed; /* the part of @lost that trims took */
};

/* A member's subscription to one topic. */
struct weir_member_status {
	const char *group;
	const char *topic;
	uint64_t id;
	uint32_t uid;
	uint32_t pid;
};

/* In topics that the caller may read: its own groups and declared ones; all with CAP_SYS_ADMIN. */
int weir_admin_groups(struct weir_admin *admin,
		      int (*each)(const struct weir_group_status *status, void *context),
		      void *context);
int weir_admin_members(struct weir_admin *admin,
		       int (*each)(const struct weir_member_status *status, void *context),
		       void *context);

/*
 * What one cgroup, or with WEIR_TOPIC_RATE_BY_UID one user, has sent to a topic since it
 * was loaded. Direct producers are not counted. Who it is comes from its latest record.
 */
struct weir_sender_status {
	const char *topic;
	const char *cgroup;
	const char *comm;
	uint64_t id; /* in the topic; a new one if it was forgotten and came back */
	uint64_t records;
	uint64_t bytes;
	uint64_t dropped;
	uint32_t uid;
	uint32_t pid;
	int others; /* it stands for all that found no place of their own */
};

/* In every topic that the caller may read. */
int weir_admin_senders(struct weir_admin *admin,
		       int (*each)(const struct weir_sender_status *status, void *context),
		       void *context);

/* Which fields of a struct weir_quota_settings count. */
#define WEIR_QUOTA_SET_BUDGET (1U << 0)
#define WEIR_QUOTA_SET_PREFIX (1U << 1)
#define WEIR_QUOTA_SET_TOPICS (1U << 2)
#define WEIR_QUOTA_SET_PARTITIONS (1U << 3)
#define WEIR_QUOTA_SET_CREATIONS (1U << 4)
/* No field: count its creations from 0 again. */
#define WEIR_QUOTA_RENEW (1U << 5)

/* What is not set keeps its value, or in a new quota gets the default. */
struct weir_quota_settings {
	size_t size;
	uint32_t set; /* WEIR_QUOTA_* */
	uint32_t topics; /* at once; 1024 */
	uint32_t partitions; /* in them together; 4096 */
	uint32_t creations; /* until it is renewed; 65536 */
	uint64_t budget; /* bytes for its topics' budgets together; a new quota needs it */
	const char *prefix; /* of their names; NULL or empty for none */
};

/* Let the user @uid create topics, or change its quota. Topics that exceed the quota stay. */
int weir_admin_set_quota(struct weir_admin *admin, uint32_t uid,
			 const struct weir_quota_settings *settings);
/* The user keeps its topics, and may change them but not make them grow. */
int weir_admin_remove_quota(struct weir_admin *admin, uint32_t uid);

struct weir_quota_status {
	const char *prefix; /* empty for none */
	uint64_t budget;
	uint64_t used_budget; /* its topics' budgets, and what they still hold beyond those */
	uint32_t uid;
	uint32_t topics;
	uint32_t used_topics; /* broken ones too */
	uint32_t partitions;
	uint32_t used_partitions; /* also those of deleted topics that are still open */
	uint32_t creations;
	uint32_t used_creations;
};

/* The caller's own quota, or with CAP_SYS_ADMIN every one, by uid. */
int weir_admin_quotas(struct weir_admin *admin,
		      int (*each)(const struct weir_quota_status *status, void *context),
		      void *context);

struct weir_event {
	uint32_t type; /* enum weir_event_type */
	uint32_t partition; /* WEIR_ALL_PARTITIONS if it concerns no single one */
	int64_t time;
	const char *topic; /* NULL for the store */
	uint64_t offset;
	uint64_t count;
	uint32_t pid;
	uint32_t error;
	const char *group; /* or NULL */
	uint32_t uid; /* the group's user */
};

/* Start to collect events. Returns a descriptor for poll, which stays the library's. */
int weir_admin_subscribe(struct weir_admin *admin);
/* *@event lasts until the next call. -ENOBUFS, once: some were missed. */
int weir_admin_next_event(struct weir_admin *admin, int timeout_ms,
			  const struct weir_event **event);
const char *weir_event_name(uint32_t type);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* WEIR_ADMIN_H */
