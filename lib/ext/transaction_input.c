// SPDX-License-Identifier: MIT
/* A transaction's inputs: the consumed records that its commit finishes and its abort rewinds. */
#include <stdlib.h>

#include "ext.h"

static struct weir_cursor *cursor_of(const struct weir_input *input)
{
	struct weir_cursor *cursor;

	if (weir_ext_consumer(input->consumer)->closed)
		return NULL;
	cursor = weir_consumer_cursor(input->consumer, input->topic, input->partition);
	if (!cursor || input->consumer->role == WEIR_WORKER)
		return cursor;
	return cursor->generation == input->generation ? cursor : NULL;
}

static bool same_place(const struct weir_input *a, const struct weir_input *b)
{
	return a->consumer == b->consumer && a->topic == b->topic && a->partition == b->partition;
}

/*
 * Merge @input into @into if possible. A member has one input for a partition, but a worker has
 * one for each run of consecutive jobs.
 */
static bool merge(struct weir_input *into, const struct weir_input *input)
{
	if (!same_place(into, input) || into->generation != input->generation)
		return false;
	if (input->consumer->role == WEIR_WORKER &&
	    (input->first > into->next || input->next < into->first))
		return false;
	into->first = weir_min(into->first, input->first);
	into->next = weir_max(into->next, input->next);
	return true;
}

/* Was a job delivered again after its lease ran out? Its output would then be committed twice. */
static bool is_taken_again(const struct weir_transaction *transaction,
			   const struct weir_input *input)
{
	for (uint32_t i = 0; input->consumer->role == WEIR_WORKER && i < transaction->input_count;
	     i++) {
		const struct weir_input *known = &transaction->inputs[i];

		if (same_place(known, input) && known->generation != input->generation &&
		    known->first < input->next && input->first < known->next)
			return true;
	}
	return false;
}

static int add(struct weir_transaction *transaction, struct weir_input input)
{
	if (!cursor_of(&input) || is_taken_again(transaction, &input))
		return -ESTALE;
	for (uint32_t i = transaction->input_count; i--;)
		if (merge(&transaction->inputs[i], &input))
			return 0;
	if (transaction->input_count == WEIR_TRANSACTION_PARTS)
		return -EFBIG;
	if (weir_array_extend(&transaction->inputs, transaction->input_count, sizeof(input)))
		return -ENOMEM;
	transaction->inputs[transaction->input_count++] = input;
	weir_ext_consumer(input.consumer)->inputs++;
	return 0;
}

static int add_record(struct weir_transaction *transaction, struct weir_consumer *consumer,
		      const struct weir_record *record)
{
	uint64_t generation = consumer->role == WEIR_MEMBER ? record->generation :
							      record->deliveries;

	return add(transaction,
		   (struct weir_input){ consumer, generation, record->offset, record->offset + 1,
					record->topic, record->partition });
}

static int add_last_poll(struct weir_transaction *transaction, struct weir_consumer *consumer)
{
	int error = 0;

	if (consumer->role == WEIR_WORKER) {
		for (uint32_t i = 0; i < consumer->batch.count && !error; i++)
			error = add_record(transaction, consumer, &consumer->batch.slots[i].record);
		return error;
	}
	for (uint32_t i = 0; i < consumer->cursors.count && !error; i++) {
		const struct weir_cursor *cursor = consumer->cursors.all[i];

		if (cursor->poll_start < cursor->walk.next)
			error = add(transaction,
				    (struct weir_input){ consumer, cursor->generation,
							 cursor->poll_start, cursor->walk.next,
							 cursor->topic, cursor->partition });
	}
	return error;
}

int weir_inputs_add(struct weir_transaction *transaction, struct weir_consumer *consumer,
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

int weir_inputs_describe(const struct weir_transaction *transaction, struct weir_claim *out)
{
	for (uint32_t i = 0; i < transaction->input_count; i++) {
		const struct weir_input *input = &transaction->inputs[i];
		const struct weir_cursor *cursor = cursor_of(input);
		bool worker = input->consumer->role == WEIR_WORKER;

		if (!cursor)
			return -ESTALE;
		out[i] = (struct weir_claim){
			.fd = input->consumer->handle.fd,
			.cursor = cursor->id,
			.offset = worker ? input->first : input->next,
			.count = worker ? input->next - input->first : 0,
		};
	}
	return 0;
}

void weir_inputs_committed(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->input_count; i++) {
		const struct weir_input *input = &transaction->inputs[i];
		bool worker = input->consumer->role == WEIR_WORKER;

		if (!worker)
			cursor_of(input)->committed = input->next;
		for (uint64_t next = worker ? input->first + 1 : input->next;
		     input->consumer->hooks.on_commit && next <= input->next; next++)
			input->consumer->hooks.on_commit(input->consumer, input->topic,
							 input->partition, next);
	}
}

/* Release the jobs one by one, since some may be another worker's by now. */
static void release_run(const struct weir_input *input, const struct weir_cursor *cursor)
{
	for (uint64_t offset = input->first; offset < input->next; offset++)
		weir_settle(input->consumer, cursor,
			    (struct weir_settle){
				    .verdict = WEIR_RELEASE, .first = offset, .count = 1 });
}

/* Rewind the whole last poll, or the next commit would pass over records that were never used. */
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

void weir_inputs_undo(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->input_count; i++) {
		const struct weir_input *input = &transaction->inputs[i];
		const struct weir_cursor *cursor = cursor_of(input);

		/* A consumer that was closed has left its input to the rest of its group. */
		if (weir_ext_consumer(input->consumer)->closed)
			continue;
		if (input->consumer->role == WEIR_WORKER) {
			if (cursor)
				release_run(input, cursor);
			continue;
		}
		if (!i || input[-1].consumer != input->consumer)
			unread_last_poll(input->consumer);
		if (cursor && input->first < cursor->walk.next)
			weir_consumer_seek(input->consumer, input->topic, input->partition,
					   WEIR_SEEK_OFFSET, input->first);
	}
}

void weir_inputs_free(const struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->input_count; i++) {
		struct weir_ext_consumer *consumer =
			weir_ext_consumer(transaction->inputs[i].consumer);

		if (!--consumer->inputs && consumer->closed)
			free(consumer);
	}
	free(transaction->inputs);
}
