/* SPDX-License-Identifier: MIT */
/* The coordinator of transactions, as the worker and Produce see it. Errors are Kafka's codes. */
#ifndef WEIR_SERVE_TRANSACTION_H
#define WEIR_SERVE_TRANSACTION_H

#include "../net/request.h"

struct transactional_id;

/* Something to do for a transactional id, once its earlier steps are done. */
struct step {
	/* With @error, the id's state is not known. */
	void (*run)(struct transactional_id *id, struct step *step, int16_t error);
	struct transactional_id *id; /* until it runs */
	TAILQ_ENTRY(step) link;
};

/* For a Produce, whose answer must wait until its transaction is known to the user's state. */
struct produce_check {
	struct step step;
	int64_t producer_id;
	int16_t epoch;
	void (*done)(struct produce_check *check, int16_t error);
};

/* Take up the ids in the user's state. The worker calls it after state_start(). */
void transactions_start(void);

/* Returns whether it waits for the disk. @check is never done from within the call. */
bool produce_check_start(struct produce_check *check, struct bytes transactional_id);
/* This does nothing for one that is done, or zeroed. */
void produce_check_cancel(struct produce_check *check);

#endif /* WEIR_SERVE_TRANSACTION_H */
