/* SPDX-License-Identifier: MIT */
/*
 * A transactional id. The kernel has its open transaction, under its producer id, and the user's
 * state has the rest. The two together give its status:
 *
 *	saved as	the kernel has it	it does not
 *	OPEN		OPEN			LAPSED: it timed out, or the store stopped
 *	other		OPEN, yet to be saved	as saved
 *
 * A commit saves COMMITTED in the kernel's same transaction, so a repeated EndTxn gets the truth.
 * That relies on OPEN being synced before any batch or offset of the next one is acknowledged.
 * Nothing else of an open transaction needs a sync, since a power cut aborts it.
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
	/* The newest that its producer has used, to this coordinator and to its groups'. */
	uint64_t connection_id, group_connection_id;
	/* Its producer has begun one, but was refused the partitions. It may still abort that. */
	bool was_refused;

	/* The rest is for id.c. */
	struct arena arena; /* has @saved and @value */
	struct bytes value; /* @saved, encoded */
	TAILQ_HEAD(, step) steps;
	bool is_busy; /* a step has yet to call id_resume() */
	bool holds_offsets;
	bool is_synced; /* this worker has synced that it is open */
	bool has_caught_up; /* it is lapsed, and no record of a commit is on its way */
	int16_t put_error; /* of a put that no request waited for */
	struct event *wake;
	void (*on_saved)(struct request *request, int16_t error);
	struct request *request;
};

/* Call @run for @request in its turn, from the loop. */
void id_serve(struct bytes name, struct request *request,
	      void (*run)(struct transactional_id *id, struct request *request, int16_t error));

/* 0 if these are the id's current ones. */
int16_t id_check_producer(const struct transactional_id *id, int64_t producer_id, int16_t epoch);
/* For a request that needs an open transaction, when there is none. */
int16_t id_not_open_error(const struct transactional_id *id);
/*
 * A producer gives up on a slow request by connecting again. Should that request arrive after all, it
 * could end or change the next transaction. So if the producer has used a newer connection, this
 * disconnects @request, and gives true. A client that was still there comes back on a newer one.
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
/* Save @next, and then call any @on_saved. Later steps wait for that. */
void id_save(struct transactional_id *id, struct saved_transaction next, struct request *request,
	     void (*on_saved)(struct request *request, int16_t error));
/* As Kafka does at a time-out: fence the producer of a lapsed one, which may then start again. */
void id_fence_lapsed(struct transactional_id *id, struct request *request,
		     void (*answer)(struct request *request, int16_t error));

/* Keep later steps waiting while the state is changed in some other way. */
void id_pause(struct transactional_id *id);
void id_resume(struct transactional_id *id);

/* Older versions of a request do not know PRODUCER_FENCED. */
int16_t error_for_version(const struct request *request, int16_t error, int16_t knows_fenced);

#endif /* WEIR_SERVE_TRANSACTION_ID_H */
