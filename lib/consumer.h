/* SPDX-License-Identifier: MIT */
/* A consumer's state: consumer.c sets it up and steers it, poll.c waits, record.c reads. */
#ifndef WEIR_CONSUMER_H
#define WEIR_CONSUMER_H

#include "schedule.h"

/* A consumer's view of one topic. */
struct weir_inlet {
	struct weir_cursor **cursors; /* by partition; NULL for one that is not read */
	uint32_t partitions;
	bool paused; /* as a whole, so partitions that are added later are too */
	bool dropped; /* it is gone, or failed to join, and the caller knows */
};

struct weir_consumer {
	struct weir_handle handle;
	struct weir_loan loan;
	struct weir_schedule schedule;
	struct weir_inlet *inlets;
	struct weir_consumer_options options;
	bool behind; /* the inlets do not match the handle's topics */
	bool polled; /* the caller has the descriptor */
	int ended; /* why no topic is left */
	uint64_t spin_ns;
	uint64_t quiet_until; /* leave the tail words alone until then */
	uint64_t next_probe;
	struct weir_loss loss;
	struct weir_sender sender;
	struct weir_position **position_pages;
	uint32_t position_page_count;
	struct weir_cursors cursors;
};

/* Follow the topics' changes. Gives a topic's end once, as soon as no record is lent. */
int weir_consumer_catch_up(struct weir_consumer *consumer);

static inline int weir_consumer_enter(const struct weir_consumer *consumer)
{
	if (unlikely(!consumer))
		return -EINVAL;
	return likely(weir_handle_is_ours(&consumer->handle)) ? 0 : -EPERM;
}

static inline void weir_consumer_take_back(struct weir_consumer *consumer)
{
	consumer->loan.count = 0;
	consumer->loan.closed = false;
	consumer->cursors.poll++;
}

#endif /* WEIR_CONSUMER_H */
