// SPDX-License-Identifier: GPL-2.0
/* A transaction in the kernel: what it holds until its verdict, and what the verdict does. */

#include <linux/slab.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "group/checkpoint.h"
#include "txn/producer_names.h"
#include "txn/transaction.h"

static void transaction_free(struct work_struct *work)
{
	struct weir_transaction *transaction = container_of(work, struct weir_transaction,
							    free_work);

	for (u32 i = 0; i < transaction->nr_outputs; i++)
		weir_topic_put(transaction->outputs[i].part->topic);
	for (u32 i = 0; i < transaction->nr_inputs; i++) {
		struct weir_group_offsets *offsets = transaction->inputs[i].gpart->offsets;
		struct weir_topic *topic = offsets->topic;

		weir_offsets_put(offsets);
		weir_topic_put(topic);
	}
	weir_open_put(transaction->open);
	weir_user_uncharge(transaction->user, WEIR_MEMORY, transaction->size);
	weir_user_put(transaction->user);
	kvfree(transaction);
	weir_unload_unblock();
}

struct weir_transaction *weir_transaction_alloc(struct weir_user *user, u32 outputs, u32 inputs)
{
	struct weir_transaction *transaction;
	size_t size = sizeof(*transaction) + outputs * sizeof(struct weir_output) +
		      inputs * sizeof(struct weir_input);

	transaction = weir_user_alloc(user, size, GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (IS_ERR(transaction))
		return transaction;
	refcount_set(&transaction->refs, 1);
	transaction->user = user ? weir_user_get(user) : NULL;
	transaction->outputs = (void *)(transaction + 1);
	transaction->inputs = (void *)(transaction->outputs + outputs);
	transaction->size = size;
	transaction->verdict = 1;
	init_waitqueue_head(&transaction->wait);
	INIT_WORK(&transaction->free_work, transaction_free);
	weir_unload_block();
	return transaction;
}

void weir_transaction_put(struct weir_transaction *transaction)
{
	if (refcount_dec_and_test(&transaction->refs))
		queue_work(weir_memory_wq, &transaction->free_work);
}

struct weir_output *weir_transaction_add_output(struct weir_transaction *transaction,
						struct weir_partition *part)
{
	struct weir_output *output = &transaction->outputs[transaction->nr_outputs++];

	weir_topic_get(part->topic);
	output->transaction = transaction;
	output->part = part;
	output->first = WEIR_NO_OFFSET;
	INIT_LIST_HEAD(&output->chunks);
	return output;
}

static void chunk_done(struct weir_chunk *chunk, int err)
{
	struct weir_output *output = chunk->owner;
	struct weir_transaction *transaction = output->transaction;

	weir_user_uncharge(transaction->user, WEIR_MEMORY, weir_chunk_memory(chunk));
	if (!err) {
		WRITE_ONCE(output->first, min(output->first, chunk->offset));
		output->end = chunk->offset + chunk->count;
	} else if (err != -ENODEV) {
		WRITE_ONCE(transaction->unapplied, true);
	}
	weir_chunk_free(chunk);
	if (atomic_dec_and_test(&output->unappended)) {
		wake_up_all(&transaction->wait);
		weir_transaction_put(transaction);
	}
}

int weir_output_add(struct weir_output *output, struct weir_chunk *chunk)
{
	int err = weir_user_charge(output->transaction->user, WEIR_MEMORY,
				   weir_chunk_memory(chunk));

	if (err) {
		weir_chunk_free(chunk);
		return err;
	}
	chunk->reserved = true;
	chunk->done = chunk_done;
	chunk->owner = output;
	list_add_tail(&chunk->link, &output->chunks);
	output->nr_chunks++;
	output->length += chunk->length;
	return 0;
}

struct weir_input *weir_transaction_add_input(struct weir_transaction *transaction,
					      struct weir_group_partition *gpart)
{
	struct weir_input *input = &transaction->inputs[transaction->nr_inputs++];

	weir_topic_get(gpart->offsets->topic);
	weir_offsets_get(gpart->offsets);
	input->gpart = gpart;
	return input;
}

int weir_input_reserve(struct weir_input *input, struct weir_cursor *cursor)
{
	struct weir_group_partition *gpart = input->gpart;
	struct weir_partition *part = gpart->part;
	int err;

	if (READ_ONCE(cursor->group_pin) != &gpart->pin || cursor->worker != !!input->count)
		return -ESTALE;
	err = READ_ONCE(part->dead);
	if (!err && cursor->worker)
		err = weir_queue_begin_commit(cursor, input->first, input->count);
	if (err)
		return err;

	spin_lock(&part->lock);
	if (cursor->worker) {
		input->next = weir_gpart_next(gpart);
	} else if (cursor->group_pin) {
		/* An older commit must not stay in the page, to be collected after this one. */
		weir_gpart_collect(gpart);
		WRITE_ONCE(cursor->position->commit, WEIR_NO_OFFSET);
	} else {
		err = -ESTALE;
	}
	input->reserved = !err;
	gpart->commits_in_flight += input->reserved;
	spin_unlock(&part->lock);
	return err;
}

int weir_input_reserve_coordinated(struct weir_input *input)
{
	struct weir_partition *part = input->gpart->part;
	int err;

	spin_lock(&part->lock);
	err = part->dead;
	input->reserved = !err;
	input->gpart->commits_in_flight += input->reserved;
	spin_unlock(&part->lock);
	return err;
}

static void notify_members(struct weir_group_offsets *offsets)
{
	struct weir_subscription *subscription;

	mutex_lock(&offsets->topic->offsets_lock);
	list_for_each_entry(subscription, &offsets->subscriptions, link)
		subscription->client->notify(subscription->client, WEIR_NOTICE_CHANGED);
	mutex_unlock(&offsets->topic->offsets_lock);
}

static void decide_input(struct weir_input *input, bool committed)
{
	struct weir_group_partition *gpart = input->gpart;
	bool awaited;

	if (input->count && committed)
		weir_queue_finish(gpart, input->first, input->count, input->stamp);
	else if (input->count && input->reserved)
		weir_queue_abort_commit(gpart, input->first, input->count);

	spin_lock(&gpart->part->lock);
	if (!input->count && committed) {
		if (input->coordinated)
			weir_gpart_commit_tagged(gpart, input->next, input->tag);
		else
			weir_gpart_commit(gpart, input->next);
		gpart->stamp = input->stamp;
	}
	gpart->commits_in_flight -= input->reserved;
	awaited = gpart->awaited && !gpart->commits_in_flight;
	if (awaited)
		gpart->awaited = false;
	spin_unlock(&gpart->part->lock);
	if (committed)
		input->changes = weir_offsets_changed(gpart->offsets);
	if (awaited)
		notify_members(gpart->offsets);
}

static void use_space(struct weir_output *output, struct list_head *chunks)
{
	weir_pending_use_reserved(output->part, output->reserved, chunks);
	output->reserved = 0;
}

void weir_transaction_unreserve(struct weir_transaction *transaction)
{
	LIST_HEAD(none);

	for (u32 i = 0; i < transaction->nr_outputs; i++)
		if (transaction->outputs[i].reserved)
			use_space(&transaction->outputs[i], &none);
}

static void decide_output(struct weir_output *output, bool committed)
{
	struct weir_chunk *chunk, *next;

	if (!committed) {
		list_for_each_entry_safe(chunk, next, &output->chunks, link) {
			weir_user_uncharge(output->transaction->user, WEIR_MEMORY,
					   weir_chunk_memory(chunk));
			list_del(&chunk->link);
			weir_chunk_free(chunk);
		}
	} else if (output->nr_chunks) {
		weir_transaction_get(output->transaction);
		atomic_set(&output->unappended, output->nr_chunks);
	}
	use_space(output, &output->chunks);
}

void weir_transaction_decide(struct weir_transaction *transaction, int err)
{
	for (u32 i = 0; i < transaction->nr_outputs; i++)
		decide_output(&transaction->outputs[i], !err);
	for (u32 i = 0; i < transaction->nr_inputs; i++)
		decide_input(&transaction->inputs[i], !err);
	/* After the rest, so that whoever finds it ended finds those too. */
	if (transaction->open)
		weir_open_decide(transaction->open, err);
	if (transaction->name)
		weir_producer_name_end(transaction->name, !err);
	transaction->name = NULL;
	/* Pairs with the committer's acquire: the outputs count their appends by now. */
	smp_store_release(&transaction->verdict, err);
	wake_up_all(&transaction->wait);
}

static bool is_held_up(struct weir_partition *part)
{
	return weir_locked(&part->lock,
			   !list_empty(&part->pending.chunks) && !weir_pending_moving(part));
}

int weir_transaction_wait_appended(struct weir_transaction *transaction)
{
	for (u32 i = 0; i < transaction->nr_outputs; i++) {
		struct weir_output *output = &transaction->outputs[i];
		long left;

		/* Nothing signals a file system freeze, so poll for one. */
		while (!(left = weir_wait_killable_timeout(
				 transaction->wait, !atomic_read_acquire(&output->unappended),
				 HZ / 10)))
			if (is_held_up(output->part))
				return -EAGAIN;
		if (left < 0)
			return -EINTR;
	}
	return 0;
}

static bool met_failed_flush(const struct weir_output *output)
{
	struct weir_partition *part = output->part;

	return weir_locked(&part->lock, !part->dead && output->first < part->flusher.bad_end &&
						output->end > part->flusher.bad_start);
}

int weir_transaction_sync(struct weir_transaction *transaction)
{
	int err = weir_transaction_wait_appended(transaction);

	if (!err && transaction->open)
		err = weir_open_sync(transaction->open, &transaction->unapplied);
	for (u32 i = 0; i < transaction->nr_outputs && !err; i++) {
		struct weir_output *output = &transaction->outputs[i];

		err = weir_topic_unless_deleted(
			output->part->topic, weir_flush_upto(output->part, output->end, TASK_IDLE));
		if (met_failed_flush(output))
			transaction->unapplied = true;
	}
	for (u32 i = 0; i < transaction->nr_inputs && !err; i++) {
		struct weir_input *input = &transaction->inputs[i];
		struct weir_group_offsets *offsets = input->gpart->offsets;

		/*
		 * Under load a group never stops changing, so skip the save if an earlier one
		 * covers this input.
		 */
		if (READ_ONCE(offsets->saved) < input->changes)
			err = weir_topic_unless_deleted(
				offsets->topic, weir_offsets_sync(offsets, MAX_SCHEDULE_TIMEOUT));
	}
	return err;
}
