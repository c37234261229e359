/* SPDX-License-Identifier: MIT */
/* A transaction, which lives in this process until its commit. intake.c has what it consumes. */
#ifndef WEIR_TRANSACTION_H
#define WEIR_TRANSACTION_H

#include "encode.h"

/* The records for one partition. */
struct weir_bundle {
	uint8_t *bytes;
	uint32_t length;
	uint32_t capacity;
	uint32_t count;
	uint32_t topic;
	uint32_t partition;
	uint64_t next_offset; /* for receipts, once it is committed */
};

/* Records of one partition that were read, from @first to before @next. */
struct weir_intake {
	struct weir_consumer *consumer;
	uint64_t generation; /* a member's assignment, or a worker's count of deliveries */
	uint64_t first;
	uint64_t next;
	uint32_t topic;
	uint32_t partition;
};

struct weir_transaction {
	bool open;
	int doom; /* what its commit will give */
	uint32_t bytes;
	uint64_t sequence; /* of its last message; 0 if there is none */
	bool has_note;
	uint8_t note[WEIR_NOTE_SIZE];
	struct weir_bundle *bundles; /* by topic and partition */
	struct weir_intake *intakes;
	struct weir_receipt *receipts; /* if anyone listens */
	uint32_t bundle_count;
	uint32_t intake_count;
	uint32_t receipt_count;
};

int weir_transaction_add(struct weir_producer *producer, const struct weir_draft *draft);
/* Commit or discard what a named producer has just sent outside a transaction. */
int weir_transaction_commit_alone(struct weir_producer *producer, int timeout_ms, uint64_t *offset);
/* A call that was to add to the open transaction, if there is one, gives @error. Returns that. */
int weir_transaction_fail(struct weir_producer *producer, int error);
/* Without touching a consumer. With @error, every receipt is delivered first. */
void weir_transaction_discard(struct weir_producer *producer, int error);

int weir_intake_add(struct weir_transaction *transaction, struct weir_consumer *consumer,
		    const struct weir_record *record);
/* Fill in one of @claims for each intake. -ESTALE if a partition is known to be lost. */
int weir_intake_claim(const struct weir_transaction *transaction, struct weir_claim *claims);
void weir_intake_committed(const struct weir_transaction *transaction);
void weir_intake_undo(const struct weir_transaction *transaction);
void weir_intake_free(const struct weir_transaction *transaction);

#endif /* WEIR_TRANSACTION_H */
