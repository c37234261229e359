/* SPDX-License-Identifier: MIT */
/*
 * A transaction's outputs (records that were sent) and inputs (records that were consumed). Both
 * stay in this process until the commit.
 */
#ifndef WEIR_TRANSACTION_H
#define WEIR_TRANSACTION_H

#include "core/base.h"

/* The encoded records that a transaction sends to one partition. */
struct weir_output {
	uint8_t *bytes;
	uint32_t length;
	uint32_t capacity;
	uint32_t count;
	uint32_t topic;
	uint32_t partition;
	uint64_t next_offset; /* for receipts, once it is committed */
	struct weir_relay *relays; /* in a transaction that relays: the senders of @bytes */
	uint32_t relay_count;
};

/* The records that a transaction consumed from one partition, from @first to before @next. */
struct weir_input {
	struct weir_consumer *consumer;
	uint64_t generation; /* a member's assignment, or a worker's count of deliveries */
	uint64_t first;
	uint64_t next;
	uint32_t topic;
	uint32_t partition;
};

struct weir_transaction {
	bool open;
	int error; /* if not 0, the commit fails with this */
	uint32_t bytes;
	uint64_t sequence; /* of its last message; 0 if there is none */
	bool has_note;
	uint8_t note[WEIR_NOTE_SIZE];
	struct weir_output *outputs; /* by topic and partition */
	struct weir_input *inputs;
	struct weir_receipt *receipts; /* only with a receipt callback */
	struct weir_claim *offsets; /* coordinators' */
	/* The senders that it has been given, which own their cgroups. The last is the present one. */
	struct weir_relay *senders;
	uint32_t sender_count;
	uint64_t producer_id; /* of the open transaction that it includes, or 0 */
	uint32_t epoch;
	uint32_t offset_count;
	uint32_t output_count;
	uint32_t input_count;
	uint32_t receipt_count;
};

/* transaction_input.c */

/* Add @record, or with NULL all that @consumer's last poll gave or filtered out. */
int weir_inputs_add(struct weir_transaction *transaction, struct weir_consumer *consumer,
		    const struct weir_record *record);
/* Describe each input to the kernel, in @out. -ESTALE if a partition is known to be lost. */
int weir_inputs_describe(const struct weir_transaction *transaction, struct weir_claim *out);
/* Tell the consumers that the inputs were committed. */
void weir_inputs_committed(const struct weir_transaction *transaction);
/* Have the inputs read again, after an abort. */
void weir_inputs_undo(const struct weir_transaction *transaction);
void weir_inputs_free(const struct weir_transaction *transaction);

/* transaction.c */

/* Take @name from whoever had it. From now on the producer sends only in transactions. */
int weir_transaction_take_name(struct weir_producer *producer, const char *name);
int weir_transaction_forget_name(struct weir_producer *producer);
/* Abort the producer's reservation and its transaction, if it has them. */
void weir_transaction_cancel(struct weir_producer *producer);
/* Empty @transaction, with no receipt delivered and no consumer moved. */
void weir_transaction_free(struct weir_transaction *transaction);

#endif /* WEIR_TRANSACTION_H */
