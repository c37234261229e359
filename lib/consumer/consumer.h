/* SPDX-License-Identifier: MIT */
/* A consumer's state: consumer.c sets it up, seek.c steers it, poll.c waits, record.c reads. */
#ifndef WEIR_CONSUMER_H
#define WEIR_CONSUMER_H

#include "interceptor.h"
#include "member.h"
#include "worker.h"

/* A consumer's view of one topic. */
struct weir_inlet {
	struct weir_cursor **cursors; /* by partition; NULL for one that is not read */
	uint32_t partitions;
	bool paused; /* as a whole, so partitions that are added later are too */
	bool dropped; /* it is gone, or failed to join, and the caller knows */
};

enum weir_role {
	WEIR_ALONE,
	WEIR_MEMBER, /* of a group that shares by partition */
	WEIR_WORKER, /* of a queue */
};

struct weir_consumer {
	struct weir_handle handle;
	struct weir_loan loan;
	struct weir_schedule schedule;
	struct weir_inlet *inlets;
	struct weir_consumer_options options;
	enum weir_role role;
	bool plain; /* it has no group, no gate and no interceptor */
	bool behind; /* the inlets do not match the handle's topics */
	bool polled; /* the caller has the descriptor */
	bool closed; /* the struct lasts only for the sake of @intakes */
	uint32_t intakes; /* how often open transactions refer to it */
	int ended; /* why no topic is left */
	uint64_t spin_ns;
	uint64_t quiet_until; /* leave the tail words alone until then */
	uint64_t next_probe;
	struct weir_loss loss;
	struct weir_sender sender;
	struct weir_position **position_pages;
	uint32_t position_page_count;
	struct weir_cursors cursors;
	struct weir_member member;
	struct weir_worker worker;
	struct weir_gate gate; /* in use if the cursors point to it */
	struct weir_chain chain;
	char group[WEIR_NAME_MAX + 1];
};

/* One poll's waiting. */
struct weir_wait {
	int timeout_ms;
	uint64_t deadline; /* 0 until the first wait */
	uint64_t spin_until;
	uint32_t count; /* of records, at the last wait */
	unsigned int alarms; /* wake-ups since that last rose */
	enum weir_effort effort; /* for the next look */
};

/* place.c. Make room for the topic's first @partitions, with no cursor in the new places. */
int weir_consumer_make_places(struct weir_consumer *consumer, uint32_t topic, uint32_t partitions);
/* Read by the kernel's cursor that @place names, from where @seek leads. */
int weir_consumer_add_cursor(struct weir_consumer *consumer, const struct weir_attach *place,
			     struct weir_seek seek);
void weir_consumer_remove_cursor(struct weir_consumer *consumer, struct weir_cursor *cursor);
/* Remove all of its cursors, and mark its inlet as dropped. */
void weir_consumer_remove_topic(struct weir_consumer *consumer, uint32_t topic);
/* The kernel's half of a move, which is all of a WEIR_SEEK_QUERY. */
int weir_consumer_ask_seek(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			   struct weir_seek *seek);
int weir_consumer_move(struct weir_consumer *consumer, struct weir_cursor *cursor,
		       struct weir_seek seek);

/* inlet.c. Make room before a topic joins, since it cannot leave again. */
int weir_consumer_make_inlet(struct weir_consumer *consumer);
/* Start to read @topic, which has just joined. A failure drops it. */
int weir_consumer_start_inlet(struct weir_consumer *consumer, uint32_t topic);
/* Take in new settings and partitions. A topic that is gone is left for a poll to report. */
int weir_consumer_refresh(struct weir_consumer *consumer);
/* Follow the topics' changes. Gives a topic's end once, as soon as no record is lent. */
int weir_consumer_catch_up(struct weir_consumer *consumer);

/* Returns 0 when it is time to look again. */
int weir_consumer_sleep(struct weir_consumer *consumer, struct weir_wait *wait);
/* Keep @gap for weir_consumer_loss(), and return the error that stands for it. */
int weir_consumer_note_loss(struct weir_consumer *consumer, uint32_t topic,
			    const struct weir_gap *gap);
/* What a poll gives for @cursor's @error, with no record lent. 0 means look again. */
int weir_consumer_fail(struct weir_consumer *consumer, struct weir_cursor *cursor, int error);

/* Run the chain's on_commit. */
void weir_consumer_tell_commit(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			       uint64_t next);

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

/* NULL if that partition is not being read. */
static inline struct weir_cursor *weir_consumer_cursor(const struct weir_consumer *consumer,
						       uint32_t topic, uint32_t partition)
{
	if (topic >= consumer->handle.topic_count ||
	    partition >= consumer->inlets[topic].partitions)
		return NULL;
	return consumer->inlets[topic].cursors[partition];
}

static inline bool weir_slot_is_direct(const struct weir_slot *slot)
{
	return slot->consumer->handle.topics[slot->record.topic].info.flags & WEIR_TOPIC_DIRECT;
}

static inline void weir_consumer_take_back(struct weir_consumer *consumer)
{
	consumer->loan.count = 0;
	consumer->loan.closed = false;
	consumer->cursors.poll++;
}

#endif /* WEIR_CONSUMER_H */
