/* SPDX-License-Identifier: MIT */
/*
 * The extensions' state. The producer and the consumer that a program opens are each the first
 * field of a larger struct, and the extensions keep their state in the rest of it. The lower
 * layers see only the first field, and reach an extension only through a hook.
 */
#ifndef WEIR_EXT_H
#define WEIR_EXT_H

#include "consumer/consumer.h"
#include "filter_throttle.h"
#include "producer/producer.h"
#include "transaction.h"

/* A copy of the caller's interceptors. */
struct weir_chain {
	struct weir_interceptor *links;
	size_t count;
};

struct weir_dead_letter {
	struct weir_producer *producer; /* has no extensions; NULL with no dead-letter topic */
	int node; /* of the worker's first topic, for reading a rejected job again */
};

/* Where an atomic append's records are encoded. */
struct weir_append_buffer {
	uint8_t *bytes;
	size_t size;
};

struct weir_ext_producer {
	struct weir_producer base;

	struct weir_chain chain;
	struct weir_message message; /* the last one, as the interceptors left it */
	/* The caller's own callback and context, since the chain's may replace them in @base. */
	void (*on_receipt)(const struct weir_receipt *receipt, void *context);
	void *context;

	struct weir_append_buffer append_buffer;
	struct weir_transaction transaction;
	struct weir_progress progress;
	char name[WEIR_NAME_MAX + 1]; /* empty unless the producer is named */
};

struct weir_ext_consumer {
	struct weir_consumer base;
	struct weir_chain chain;
	struct weir_filter_throttle filter_throttle;
	struct weir_dead_letter dead_letter;
	uint32_t inputs; /* how many inputs of open transactions point to this consumer */
	bool closed; /* the last of those inputs frees the struct */
};

static inline struct weir_ext_producer *weir_ext_producer(struct weir_producer *producer)
{
	return (struct weir_ext_producer *)producer;
}

static inline struct weir_ext_consumer *weir_ext_consumer(struct weir_consumer *consumer)
{
	return (struct weir_ext_consumer *)consumer;
}

/* interceptor.c */

/* These two copy the interceptors from the options, and set the hooks that they need. */
int weir_intercept_producer(struct weir_producer *producer);
int weir_intercept_consumer(struct weir_consumer *consumer);
/* Call each on_close. */
void weir_chain_close(const struct weir_chain *chain);

/* dead_letter.c */

/* -EINVAL if @topic is the queue at @node itself. */
int weir_dead_letter_open(struct weir_dead_letter *dead_letter, const char *topic, int node);
void weir_dead_letter_close(struct weir_dead_letter *dead_letter);
/* Returns once the copy is as safe as its topic can make it. @record may be the caller's copy. */
int weir_dead_letter_send(struct weir_consumer *consumer, const struct weir_record *record,
			  const char *reason);

/* retry.c */

/* Set up the limit on attempts and the dead-letter topic. @node is the queue's first topic. */
int weir_retry_start(struct weir_consumer *consumer, int node);

#endif /* WEIR_EXT_H */
