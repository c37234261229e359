/* SPDX-License-Identifier: MIT */
/*
 * A consumer's state, and the calls between this folder's files. The files are listed from the
 * lowest to the highest, and each calls only those listed before it.
 */
#ifndef WEIR_CONSUMER_H
#define WEIR_CONSUMER_H

#include "core/schedule.h"

/* What a consumer keeps for each of its topics. */
struct weir_consumer_topic {
	struct weir_cursor **cursors; /* by partition; NULL for one that is not read */
	uint32_t partitions;
	bool paused; /* the whole topic is paused, so partitions that are added later will be */
	bool dropped; /* the topic is gone, or failed to join, and the caller has been told */
};

enum weir_role {
	WEIR_STANDALONE, /* it is in no group */
	WEIR_MEMBER, /* its group gives each partition to one member */
	WEIR_WORKER, /* its group is a queue, which leases single records */
	WEIR_STEERED, /* it is in no group, and its caller opens and moves its cursors */
};

struct weir_member {
	struct weir_assignment change; /* the last change that the kernel reported */
	bool change_pending; /* applying it failed, and the kernel will not report it again */
	bool in_callback;
	bool gave_records; /* the last poll returned records */
};

struct weir_worker {
	uint64_t due_by; /* every job that this worker released is on offer again by this time */
	uint32_t turn; /* the next cursor to take from */
	int held_error; /* an error that came after lent records, kept for the next poll */
	bool scanning; /* in the last round, a take stopped partway through delayed jobs */

	/* Each job that the worker takes gets the next ticket. See struct weir_take. */
	uint64_t next_ticket;
	uint64_t first_ticket; /* of this poll */
	uint32_t reached; /* the caller has asked for no record of the batch from this index on */
	uint32_t settled; /* how many of the batch's records have been settled */
};

/*
 * The calls from a consumer up to a higher layer. Each is NULL while it is not in use.
 * The hooks that choose records are apart, in struct weir_admission.
 */
struct weir_consumer_hooks {
	/* A poll is about to return the consumer's batch, which may be empty. */
	void (*on_batch)(struct weir_consumer *consumer);
	/* The group has finished with all before @next, or a worker with record @next - 1. */
	void (*on_commit)(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			  uint64_t next);
	/*
	 * A worker has added the jobs of @take to its batch, from index @first on. Returns 0 to
	 * leave them there, or else 1 or an error after removing them.
	 */
	int (*on_take)(struct weir_consumer *consumer, uint32_t first,
		       const struct weir_take *take);
};

/* How a reader waits when it shares a partition with more readers than there are CPUs for. */
struct weir_crowd {
	uint32_t cpus; /* that this reader may run on; 0 if it must ignore the others */
	uint32_t spins_to_skip;
	uint64_t streamed; /* records since it last slept, but for the first that each look found */
	uint64_t stream_began; /* when it found the first of those */
};

struct weir_consumer {
	struct weir_handle handle;
	struct weir_poll_batch batch;
	struct weir_schedule schedule;
	struct weir_consumer_topic *topics; /* one for each of the handle's topics */
	struct weir_consumer_options options;
	enum weir_role role;
	bool plain; /* it has no group and no hook, so its polls take the fast path */
	bool out_of_date; /* weir_consumer_catch_up() has something to do */
	bool fd_in_use; /* the caller has the descriptor, so an empty poll must arm the wake-up */
	int ended; /* once no topic is left, the error of the last one */
	uint64_t spin_ns;
	uint64_t quiet_until; /* leave the tail words alone until then */
	struct weir_crowd crowd;
	uint64_t next_probe; /* when to ask the kernel about cursors that have no tail word */
	struct weir_loss loss;
	struct weir_position **position_pages;
	uint32_t position_page_count;
	struct weir_cursors cursors;
	struct weir_member member;
	struct weir_worker worker;
	struct weir_consumer_hooks hooks;
	char group[WEIR_NAME_MAX + 1];
};

/* The state of one poll's waiting. */
struct weir_wait {
	int timeout_ms;
	uint32_t nap_ns; /* the length of this poll's naps, or 0 once it is to take no more */
	uint64_t deadline; /* 0 until the first wait */
	uint64_t spin_until;
	uint32_t count; /* of records in the batch at the last wait */
	unsigned int wakeups; /* wake-ups since @count last rose */
	enum weir_effort effort; /* for the next look */
	uint32_t naps; /* how many it has taken */
};

/* sleep.c */

/* Sleep until the handle is readable. Returns 0 when it is time to look again. */
int weir_consumer_sleep(struct weir_consumer *consumer, struct weir_wait *wait);

/* crowd.c */

/* The last look caught up with a stream. Nap, if that is worth it; only a signal is an error. */
int weir_crowd_back_off(struct weir_consumer *consumer, struct weir_wait *wait);
/* The reader has found nothing, and is to spin no longer. Returns 0 when it is time to look. */
int weir_crowd_sleep(struct weir_consumer *consumer, struct weir_wait *wait);

/* partitions.c */

/* Grow the topic's array of cursors to @partitions, with NULL in the new entries. */
int weir_consumer_grow_topic(struct weir_consumer *consumer, uint32_t topic, uint32_t partitions);
/* Map the position that @cursor, which has its id, shares with the kernel. */
int weir_consumer_map_position(struct weir_consumer *consumer, struct weir_cursor *cursor);
/* Start to read by the kernel's cursor that @attach names, from where @seek leads. */
int weir_consumer_add_cursor(struct weir_consumer *consumer, const struct weir_attach *attach,
			     struct weir_seek seek);
/* Remove @topic's cursor for @partition, or all of them for WEIR_ALL_PARTITIONS. */
void weir_consumer_remove_cursors(struct weir_consumer *consumer, uint32_t topic,
				  uint32_t partition);
/* Send @seek to the kernel, and leave @cursor as it is. A WEIR_SEEK_QUERY needs no more. */
int weir_consumer_ask_seek(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			   struct weir_seek *seek);
/* Send @seek to the kernel, and move @cursor to the offset that it finds. */
int weir_consumer_move(struct weir_consumer *consumer, struct weir_cursor *cursor,
		       struct weir_seek seek);
/* Keep @gap for weir_consumer_loss(), and return the error that stands for it. */
int weir_consumer_note_loss(struct weir_consumer *consumer, uint32_t topic,
			    const struct weir_gap *gap);

/* commit.c */

/* Commit the offset at which a group with no valid offset starts. */
void weir_commit_start(struct weir_consumer *consumer, struct weir_cursor *cursor);
/*
 * Commit each cursor's position, unless the caller commits by hand. If this is @mid_poll,
 * leave out the cursors that have lent records to the poll.
 */
int weir_commit_automatically(struct weir_consumer *consumer, bool mid_poll);
/* Have the kernel take the commits now. -ESTALE if the partitions were lost. */
int weir_commit_collect(struct weir_consumer *consumer);

/* member.c */

/* Apply each change of assignment. -EAGAIN while records are lent. */
int weir_member_catch_up(struct weir_consumer *consumer);
/* Call this when the loss that @cursor->offset_retired stands for is reported. */
void weir_member_start_over(struct weir_consumer *consumer, struct weir_cursor *cursor);
void weir_member_lose_topic(struct weir_consumer *consumer, uint32_t topic);
/* Commit and give up every partition, at a close. */
int weir_member_leave(struct weir_consumer *consumer);
void weir_member_begin_poll(struct weir_consumer *consumer);
/* Mark each lent record with the generation of its partition's assignment. */
void weir_member_end_poll(struct weir_consumer *consumer);

/* consumer_topic.c */

/* Allocate the next topic's entry. This comes before the join, which cannot be undone. */
int weir_consumer_alloc_topic(struct weir_consumer *consumer);
/* Start to read @topic, which has just joined. A failure drops it. */
int weir_consumer_start_topic(struct weir_consumer *consumer, uint32_t topic);
/* Take in new settings and partitions. A topic that is gone is left for a poll to report. */
int weir_consumer_refresh(struct weir_consumer *consumer);
/* Refresh, and apply assignments. Returns a topic's end once, as soon as no record is lent. */
int weir_consumer_catch_up(struct weir_consumer *consumer);
/* Turn @cursor's gap or @error into the result of a poll with no records. 0 means look again. */
int weir_consumer_fail(struct weir_consumer *consumer, struct weir_cursor *cursor, int error);

/* settle.c */

/* Tell the kernel what became of a range of leased records in @cursor's partition. */
int weir_settle(struct weir_consumer *consumer, const struct weir_cursor *cursor,
		struct weir_settle settle);
/* The same for one @record, which may be the caller's copy. */
int weir_settle_record(struct weir_consumer *consumer, const struct weir_record *record,
		       struct weir_settle settle);

/* worker.c */

int weir_worker_poll(struct weir_consumer *consumer, unsigned int min, int timeout_ms);
/* The caller has asked for the batch's record @index. */
void weir_worker_reach(struct weir_consumer *consumer, uint32_t index);

/* consumer.c */

/* Set up a consumer that has no handle yet. The @given options must be valid. */
void weir_consumer_init(struct weir_consumer *consumer, const struct weir_consumer_options *given);
/* Make the handle from the first topic's @node. Any hooks must be set by now. */
int weir_consumer_start(struct weir_consumer *consumer, int node);
/* Leave the group and release all that @consumer holds, even if it failed to start. */
int weir_consumer_destroy(struct weir_consumer *consumer);

/* Every public call starts with this, or with one of the next two. */
static inline int weir_consumer_enter(const struct weir_consumer *consumer)
{
	if (unlikely(!consumer))
		return -EINVAL;
	return likely(weir_handle_is_ours(&consumer->handle)) ? 0 : -EPERM;
}

static inline int weir_consumer_enter_as(const struct weir_consumer *consumer, enum weir_role role)
{
	int error = weir_consumer_enter(consumer);

	return error || consumer->role == role ? error : -EINVAL;
}

static inline int weir_worker_enter(const struct weir_consumer *consumer,
				    const struct weir_record *record)
{
	return record ? weir_consumer_enter_as(consumer, WEIR_WORKER) : -EINVAL;
}

/* NULL if that partition is not being read. */
static inline struct weir_cursor *weir_consumer_cursor(const struct weir_consumer *consumer,
						       uint32_t topic, uint32_t partition)
{
	if (topic >= consumer->handle.topic_count ||
	    partition >= consumer->topics[topic].partitions)
		return NULL;
	return consumer->topics[topic].cursors[partition];
}

/* End the last poll's batch: its records are no longer lent, and their bytes may be reused. */
static inline void weir_consumer_take_back(struct weir_consumer *consumer)
{
	consumer->handle.owner->lent = 0;
	consumer->batch.count = 0;
	consumer->batch.closed = false;
	consumer->cursors.poll++;
}

/*
 * Show the kernel that the member is alive, and whether it is @idle: waiting for records, rather
 * than working on them. Release, so that the kernel cannot see a busy member with an old count.
 */
static inline void weir_member_heartbeat(struct weir_control *control, bool idle)
{
	__atomic_store_n(&control->polls, control->polls + 1, __ATOMIC_RELAXED);
	__atomic_store_n(&control->idle, idle, __ATOMIC_RELEASE);
}

/* A worker's record has its ticket in @generation, above a bit for WEIR_TAKE_ALONE. */
static inline uint64_t weir_ticket_of(const struct weir_record *record)
{
	return record->generation >> 1;
}

/* How many attempts the job has had, this one included. */
static inline uint32_t weir_attempt_of(const struct weir_record *record)
{
	return record->deliveries - (record->generation & 1);
}

#endif /* WEIR_CONSUMER_H */
