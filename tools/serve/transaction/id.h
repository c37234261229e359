/* SPDX-License-Identifier: MIT */
/*
 * A transactional id. The kernel has its open transaction, under its producer id, and the user's
 * state has the rest. The two together give its status:
 *
 *	saved as	kernel has it	kernel does not
 *	OPEN		OPEN		LAPSED: it timed out, or the store stopped
 *	other		saved as OPEN	as saved
 *
 * A commit saves COMMITTED in the kernel's same transaction, so a repeated EndTxn gets the truth.
 * That relies on OPEN being synced before anything of the next transaction is acknowledged.
 */
#ifndef WEIR_SERVE_TRANSACTION_ID_H
#define WEIR_SERVE_TRANSACTION_ID_H

#include "../base/loop.h"
#include "transaction.h"

#define TABLE "../transaction/layouts.def"
#include "../wire/structs.def"

/* Those up to STATUS_ABORTED are on disk. */
enum status {
	STATUS_EMPTY,
	STATUS_OPEN,
	STATUS_COMMITTED,
	STATUS_ABORTED,
	STATUS_LAPSED,
	STATUS_UNKNOWN_ID,
};

struct transactional_id {
	struct bytes name;
	enum status status;
	struct saved_transaction saved;
	uint64_t connection_id; /* the newest that its producer has used */

	/* The rest is for id.c. */
	struct arena arena; /* has @saved */
	TAILQ_HEAD(, step) steps;
	bool is_busy; /* a step has yet to call id_resume() */
	bool holds_offsets;
	int16_t begin_error; /* of a save that no request waited for */
	struct event *wake;
	void (*on_saved)(struct request *request, int16_t error);
	struct request *request;
};

/* Call @run for @request in its turn, from the loop. */
void id_serve(struct bytes name, struct request *request,
	      void (*run)(struct transactional_id *id, struct request *request, int16_t error));

/* 0 if these are the id's current ones. */
int16_t id_check_producer(const struct transactional_id *id, int64_t producer_id, int16_t epoch);
/*
 * A producer gives up on a slow request by connecting again. Should that request arrive after all, it
 * could end the next transaction. So if the producer has used a newer connection, this disconnects
 * @request, and gives true.
 */
bool id_drops_delayed(struct transactional_id *id, struct request *request);

/* The kernel's side. Beginning also starts to save it as open. */
int16_t id_begin(struct transactional_id *id);
int16_t id_abort(struct transactional_id *id);

/* Give @next the following epoch, or a new producer id once epochs run out. */
int16_t next_epoch(struct saved_transaction *next);
/* A copy of what is saved, with @status and no offsets. */
struct saved_transaction id_with_status(const struct transactional_id *id, enum status status);
struct bytes saved_encode(struct arena *arena, struct saved_transaction saved);
/* Save @next, and then call @on_saved. Later steps wait for that. */
void id_save(struct transactional_id *id, struct saved_transaction next, struct request *request,
	     void (*on_saved)(struct request *request, int16_t error));
/* As Kafka does at a time-out: fence the producer of a lapsed one, which may then start again. */
void id_fence_lapsed(struct transactional_id *id, struct request *request,
		     void (*answer)(struct request *request, int16_t error));

/* Keep later steps waiting while the state is changed in some other way. */
void id_pause(struct transactional_id *id);
void id_resume(struct transactional_id *id);

/* For an error of the kernel's or the state's. */
int16_t coordinator_error(int error);
/* Older versions of a request do not know PRODUCER_FENCED. */
int16_t error_for_version(const struct request *request, int16_t error, int16_t knows_fenced);

#endif /* WEIR_SERVE_TRANSACTION_ID_H */
