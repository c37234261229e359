// SPDX-License-Identifier: MIT
/* What a transaction consumes: claimed at its commit, and read again after its abort. */
#include <stdlib.h>

#include "array.h"
#include "consumer.h"
#include "transaction.h"

static struct weir_cursor *cursor_of(const struct weir_intake *intake)
{
	struct weir_cursor *cursor;

	if (intake->consumer->closed)
		return NULL;
	cursor = weir_consumer_cursor(intake->consumer, intake->topic, intake->partition);
	if (!cursor || intake->consumer->role == WEIR_WORKER)
		return cursor;
	return cursor->generation == intake->generation ? cursor : NULL;
}

static bool same_place(const struct weir_intake *a, const struct weir_intake *b)
{
	return a->consumer == b->consumer && a->topic == b->topic && a->partition == b->partition;
}

/* A member has one offset in a partition, but a worker as many runs as it likes. */
static bool merge(struct weir_intake *into, const struct weir_intake *intake)
{
	if (!same_place(into, intake) || into->generation != intake->generation)
		return false;
	if (intake->consumer->role == WEIR_WORKER &&
	    (intake->first > into->next || intake->next < into->first))
		return false;
	into->first = weir_min(into->first, intake->first);
	into->next = weir_max(into->next, intake->next);
	return true;
}

/* Its lease ran out and it came back, so its output is in the transaction twice. */
static bool is_taken_again(const struct weir_transaction *transaction,
			   const struct weir_intake *intake)
{
	for (uint32_t i = 0; intake->consumer->role == WEIR_WORKER && i < transaction->intake_count;
	     i++) {
		const struct weir_intake *known = &transaction->intakes[i];

		if (same_place(known, intake) && known->generation != intake->generation &&
		    known->first < intake->next && intake->first < known->next)
			return true;
	}
	return false;
}

static int add(struct weir_transaction *transaction, struct weir_intake intake)
{
	if (!cursor_of(&intake) || is_taken_again(transaction, &intake))
		return -ESTALE;
	for (uint32_t i = transaction->intake_count; i--;)
		if (merge(&transaction->intakes[i], &intake))
			return 0;
	if (transaction->intake_count == WEIR_TRANSACTION_PARTS)
		return -EFBIG;
	if (weir_array_extend(&transaction->intakes, transaction->intake_count, sizeof(intake)))
		return -ENOMEM;
	transaction->intakes[transaction->intake_count++] = intake;
	intake.consumer->intakes++;
	return 0;
}

static int add_record(struct weir_transaction *transaction, struct weir_consumer *consumer,
		      const struct weir_record *record)
{
	uint64_t generation = consumer->role == WEIR_MEMBER ? record->generation :
							      record->deliveries;

	return add(transaction,
		   (struct weir_intake){ consumer, generation, record->offset, record->offset + 1,
					 record->topic, record->partition });
}

static int add_last_poll(struct weir_transaction *transaction, struct weir_consumer *consumer)
{
	int error = 0;

	if (consumer->role == WEIR_WORKER) {
		for (uint32_t i = 0; i < consumer->loan.count && !error; i++)
			error = add_record(transaction, consumer, &consumer->loan.slots[i].record);
		return error;
	}
	for (uint32_t i = 0; i < consumer->cursors.count && !error; i++) {
		const struct weir_cursor *cursor = consumer->cursors.all[i];

		if (cursor->poll_start < cursor->walk.next)
			error = add(transaction,
				    (struct weir_intake){ consumer, cursor->generation,
							  cursor->poll_start, cursor->walk.next,
							  cursor->topic, cursor->partition });
	}
	return error;
}

int weir_intake_add(struct weir_transaction *transaction, struct weir_consumer *consumer,
		    const struct weir_record *record)
{
	int error = weir_consumer_enter(consumer);

	if (error)
		return error;
	if (consumer->role != WEIR_WORKER &&
	    (consumer->role != WEIR_MEMBER ||
	     !(consumer->options.flags & WEIR_CONSUMER_MANUAL_COMMIT)))
		return -EINVAL;
	return record ? add_record(transaction, consumer, record) :
			add_last_poll(transaction, consumer);
}

int weir_intake_claim(const struct weir_transaction *transaction, struct weir_claim *claims)
{
	for (uint32_t i = 0; i < transaction->intake_count; i++) {
		const struct weir_intake *intake = &transaction->intakes[i];
		const struct weir_cursor *cursor = cursor_of(intake);
		bool worker = intake->consumer->role == WEIR_WORKER;

		if (!cursor)
			return -ESTALE;
		claims[i] = (struct weir_claim){
			.fd = intake->consumer->handle.fd,
			.cursor = cursor->id,
			.offset = worker ? intake->first : intake->next,
			.count = worker ? intake->next - intake->first : 0,
		};
	}
	return 0;
}

void weir_intake_committed(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->intake_count; i++) {
		const struct weir_intake *intake = &transaction->intakes[i];
		bool worker = intake->consumer->role == WEIR_WORKER;

		if (!worker)
			cursor_of(intake)->committed = intake->next;
		for (uint64_t next = worker ? intake->first + 1 : intake->next;
		     next <= intake->next; next++)
			weir_consumer_tell_commit(intake->consumer, intake->topic,
						  intake->partition, next);
	}
}

/* One by one, since some may be another worker's by now. */
static void release_run(const struct weir_intake *intake, const struct weir_cursor *cursor)
{
	for (uint64_t offset = intake->first; offset < intake->next; offset++)
		weir_settle(intake->consumer, cursor,
			    (struct weir_settle){
				    .verdict = WEIR_RELEASE, .first = offset, .count = 1 });
}

/* Also what the caller had not come to, or its next commit would pass over that. */
static void unread_last_poll(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		const struct weir_cursor *cursor = consumer->cursors.all[i];
		uint64_t back = cursor->poll_start;

		if (cursor->committed > back && cursor->committed <= cursor->walk.next)
			back = cursor->committed;
		if (back < cursor->walk.next)
			weir_consumer_seek(consumer, cursor->topic, cursor->partition,
					   WEIR_SEEK_OFFSET, back);
	}
}

void weir_intake_undo(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->intake_count; i++) {
		const struct weir_intake *intake = &transaction->intakes[i];
		const struct weir_cursor *cursor = cursor_of(intake);

		/* Its close has left that input to the rest of its group. */
		if (intake->consumer->closed)
			continue;
		if (intake->consumer->role == WEIR_WORKER) {
			if (cursor)
				release_run(intake, cursor);
			continue;
		}
		if (!i || intake[-1].consumer != intake->consumer)
			unread_last_poll(intake->consumer);
		if (cursor && intake->first < cursor->walk.next)
			weir_consumer_seek(intake->consumer, intake->topic, intake->partition,
					   WEIR_SEEK_OFFSET, intake->first);
	}
}

void weir_intake_free(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->intake_count; i++) {
		struct weir_consumer *consumer = transaction->intakes[i].consumer;

		if (!--consumer->intakes && consumer->closed)
			free(consumer);
	}
	free(transaction->intakes);
}
