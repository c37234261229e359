// SPDX-License-Identifier: GPL-2.0
/*
 * WEIR_IOC_TRANSACT: building a transaction in its caller's context. txn/ takes it from there.
 * Until this call the kernel knows nothing of it. All that can be slow comes first: copying,
 * syncing the input, and waiting for room. The inputs, which others could come to wait for, are
 * reserved last, with no user fault before the verdict.
 */

#include <linux/slab.h>
#include <linux/uaccess.h>

#include "base/workqueue.h"
#include "dev/handle.h"
#include "dev/user_records.h"
#include "txn/journal.h"
#include "txn/producer_names.h"

struct commit {
	struct weir_handle *producer;
	struct weir_producer_name *name;
	const struct weir_transact *args;
	struct weir_transaction *transaction;
	struct weir_sender *sender;
	struct weir_sender *relayed; /* with relays: the sender of the next @relayed_left bytes */
	u32 relayed_left;
	u32 nr_relayed;
	struct weir_claim *claims;
	struct weir_handle **consumers; /* one for each input */
	struct weir_topic *first_topic;
	size_t records;
	size_t batches;
};

static int check_topic(struct commit *commit, struct weir_topic *topic)
{
	if (!commit->first_topic)
		commit->first_topic = topic;
	return topic->in_memory == commit->first_topic->in_memory ? 0 : -EXDEV;
}

/* Leave room for the journal to say which batch this is. */
static void mark_chunk(struct weir_chunk *chunk)
{
	struct weir_batch_header *header = (void *)chunk->data;
	const size_t size = sizeof(struct weir_batch_transaction);
	u8 *rest = chunk->data + sizeof(*header);

	memmove(rest + size, rest, chunk->length - sizeof(*header));
	header->flags |= cpu_to_le16(WEIR_BATCH_TRANSACTION);
	chunk->length += size;
}

/* For a compacted topic. The appender can refuse nothing once it is committed. */
static int check_keys(struct weir_output *output, const struct weir_chunk *chunk)
{
	u32 kinds = weir_chunk_kinds(chunk);

	output->has_values |= !!(kinds & WEIR_KEYED_VALUE);
	return kinds & WEIR_KEYLESS ? -ENOKEY : 0;
}

/* Make one batch of the next of @left bytes. Returns how many it took. */
static int take_batch(struct commit *commit, struct weir_output *output, const void __user *from,
		      u32 left)
{
	struct weir_topic *topic = output->part->topic;
	int room = weir_user_records_room(topic, from, left,
					  weir_pending_batch_limit(output->part));
	struct weir_chunk *chunk;
	int taken;

	if (room < 0)
		return room;
	chunk = weir_chunk_alloc(commit->relayed ?: commit->sender,
				 sizeof(struct weir_batch_transaction) + room);
	if (!chunk)
		return -ENOMEM;
	if (weir_topic_on_disk(topic))
		mark_chunk(chunk);
	taken = weir_user_records_take(topic, from, room, chunk);
	if (taken > 0 && weir_topic_has(topic, WEIR_TOPIC_COMPACT))
		taken = check_keys(output, chunk) ?: taken;
	commit->batches += chunk->length;
	if (taken > 0 && commit->batches <= WEIR_JOURNAL_BATCHES_MAX)
		return weir_output_add(output, chunk) ?: taken;
	weir_chunk_free(chunk);
	return taken < 0 ? taken : -EFBIG;
}

static int take_relay(struct commit *commit)
{
	const struct weir_relay __user *relays = u64_to_user_ptr(commit->args->relays);
	struct weir_sender *sender;
	struct weir_relay relay;

	if (commit->nr_relayed == commit->args->nr_relays)
		return -EINVAL;
	if (copy_from_user(&relay, &relays[commit->nr_relayed++], sizeof(relay)))
		return -EFAULT;
	if (!relay.length || relay.record || relay.reserved)
		return -EINVAL;
	sender = weir_sender_relayed(&relay);
	if (IS_ERR(sender))
		return PTR_ERR(sender);
	weir_sender_put(commit->relayed);
	commit->relayed = sender;
	commit->relayed_left = relay.length;
	return 0;
}

/* As take_batch(), but only of the records that the present relay covers. */
static int take_relayed_batch(struct commit *commit, struct weir_output *output,
			      const void __user *from, u32 left)
{
	int taken = commit->relayed_left ? 0 : take_relay(commit);

	if (taken || commit->relayed_left > left)
		return taken ?: -EINVAL;
	taken = take_batch(commit, output, from, commit->relayed_left);
	if (taken > 0)
		commit->relayed_left -= taken;
	return taken;
}

static int take_parcel(struct commit *commit, const struct weir_parcel *parcel)
{
	struct weir_partition *part = weir_handle_partition(commit->producer, parcel->topic,
							    parcel->partition);
	const void __user *records = u64_to_user_ptr(parcel->records);
	struct weir_output *output;
	struct weir_topic *topic;
	int taken;

	if (IS_ERR(part))
		return PTR_ERR(part);
	topic = part->topic;
	if (topic->direct)
		return -EOPNOTSUPP;
	if (check_topic(commit, topic))
		return -EXDEV;
	commit->records += min(parcel->length, WEIR_TRANSACTION_MAX + 1);
	if (commit->records > WEIR_TRANSACTION_MAX || !weir_user_records_fit(topic, parcel->length))
		return -EFBIG;

	if (commit->producer->staging.acks == WEIR_ACKS_REPLICATED &&
	    !weir_replication_suffice(part))
		return -EHOSTDOWN;

	output = weir_transaction_add_output(commit->transaction, part);
	for (u32 at = 0; at < parcel->length; at += taken) {
		if (commit->args->nr_relays)
			taken = take_relayed_batch(commit, output, records + at,
						   parcel->length - at);
		else
			taken = take_batch(commit, output, records + at, parcel->length - at);
		if (taken < 0)
			return taken;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

static int take_parcels(struct commit *commit)
{
	const struct weir_parcel __user *parcels = u64_to_user_ptr(commit->args->parcels);
	s64 last = -1;
	int err = 0;

	for (u32 i = 0; i < commit->args->nr_parcels && !err; i++) {
		struct weir_parcel parcel;
		u32 target;

		if (copy_from_user(&parcel, &parcels[i], sizeof(parcel)))
			return -EFAULT;
		target = (u32)parcel.topic << 16 | parcel.partition;
		err = parcel.length && target > last ? take_parcel(commit, &parcel) : -EINVAL;
		last = target;
	}
	return err ?: commit->nr_relayed == commit->args->nr_relays ? 0 : -EINVAL;
}

static int add_input(struct commit *commit, const struct weir_claim *claim,
		     struct weir_handle *consumer)
{
	struct weir_cursor *cursor = xa_load(&consumer->cursors, claim->cursor);
	struct weir_group_partition *gpart;
	struct weir_partition *part;
	struct weir_input *input;
	u64 end;

	if (!consumer->membership.group)
		return -EINVAL;
	if (!cursor)
		return -ESTALE;
	part = cursor->part;
	spin_lock(&part->lock);
	weir_tail_observe(part);
	gpart = weir_gpart_of(cursor);
	end = part->tail.end;
	spin_unlock(&part->lock);
	if (!gpart)
		return -ESTALE;
	if (claim->reserved || cursor->worker != !!claim->count)
		return -EINVAL;
	if (claim->offset > end || claim->count > end - claim->offset)
		return -ERANGE;
	input = weir_transaction_add_input(commit->transaction, gpart);
	input->next = claim->offset;
	input->first = claim->offset;
	input->count = claim->count;
	return check_topic(commit, part->topic);
}

static int add_coordinated(struct commit *commit, const struct weir_claim *claim,
			   struct weir_handle *coordinator)
{
	struct weir_group_partition *gpart = weir_group_coordinated(coordinator, 0, claim->cursor);
	struct weir_partition *part;
	struct weir_input *input;
	u64 end;

	if (IS_ERR(gpart))
		return PTR_ERR(gpart);
	part = gpart->part;
	spin_lock(&part->lock);
	weir_tail_observe(part);
	end = part->tail.end;
	spin_unlock(&part->lock);
	if (claim->offset > end)
		return -ERANGE;
	input = weir_transaction_add_input(commit->transaction, gpart);
	input->next = claim->offset;
	input->first = claim->offset;
	input->coordinated = true;
	input->tag = claim->tag;
	return check_topic(commit, part->topic);
}

static int take_input(struct commit *commit, u32 index)
{
	const struct weir_claim *claim = &commit->claims[index];
	struct weir_handle *consumer = weir_handle_from_fd(claim->fd);
	int err;

	if (IS_ERR(consumer))
		return PTR_ERR(consumer);
	commit->consumers[index] = consumer;
	err = weir_handle_lock(consumer);
	if (err)
		return err;
	if (weir_group_is_coordinator(&consumer->membership))
		err = add_coordinated(commit, claim, consumer);
	else
		err = add_input(commit, claim, consumer);
	mutex_unlock(&consumer->lock);
	return err;
}

static int take_inputs(struct commit *commit)
{
	u32 nr = commit->args->nr_claims;
	int err = 0;

	if (!nr)
		return 0;
	commit->claims = kvmalloc_array(nr, sizeof(*commit->claims), GFP_KERNEL_ACCOUNT);
	commit->consumers = kvcalloc(nr, sizeof(*commit->consumers), GFP_KERNEL_ACCOUNT);
	if (!commit->claims || !commit->consumers)
		return -ENOMEM;
	if (copy_from_user(commit->claims, u64_to_user_ptr(commit->args->claims),
			   nr * sizeof(*commit->claims)))
		return -EFAULT;
	for (u32 i = 0; i < nr && !err; i++)
		err = take_input(commit, i);
	return err;
}

/*
 * Sync the input's records, or a power cut could take them, and they would be sent and processed
 * again.
 */
static int sync_input(const struct weir_input *input)
{
	struct weir_group_partition *gpart = input->gpart;
	u64 end = input->first + input->count;
	int err = weir_flush_upto(gpart->part, end, TASK_KILLABLE);

	if (err)
		return err;
	spin_lock(&gpart->part->lock);
	weir_gpart_collect(gpart);
	if (weir_flush_may_repeat(gpart->part, input->count ? input->first : weir_gpart_next(gpart),
				  end))
		err = -EIO;
	spin_unlock(&gpart->part->lock);
	return err;
}

static int sync_inputs(struct weir_transaction *transaction)
{
	int err = 0;

	for (u32 i = 0; i < transaction->nr_inputs && !err; i++)
		if (weir_topic_on_disk(transaction->inputs[i].gpart->part->topic))
			err = sync_input(&transaction->inputs[i]);
	return err;
}

/*
 * Reserve room in every partition or in none. Returns the output that must be waited for, if any.
 */
static struct weir_output *reserve_all(struct weir_transaction *transaction)
{
	struct weir_output *lacking = NULL;

	/* Go on past one that lacks room, so that all the appenders prepare at once. */
	for (u32 i = 0; i < transaction->nr_outputs && !IS_ERR(lacking); i++) {
		struct weir_output *output = &transaction->outputs[i];
		int verdict = weir_pending_reserve(output->part, output->length,
						   !output->has_values, &output->ticket, true);

		if (verdict)
			lacking = verdict < 0 ? ERR_PTR(verdict) : output;
		else
			output->reserved = output->length;
	}
	if (lacking)
		weir_transaction_unreserve(transaction);
	return lacking;
}

static int check_name(struct commit *commit, bool begin)
{
	if (!commit->name)
		return commit->args->number || commit->args->sequence ? -EINVAL : 0;
	return weir_producer_name_check(commit->name, commit->producer, commit->args, begin);
}

static int reserve_room(struct commit *commit)
{
	for (;;) {
		struct weir_output *output = reserve_all(commit->transaction);
		long timeout = weir_deadline_timeout(commit->args->deadline);
		int err;

		if (IS_ERR_OR_NULL(output))
			return PTR_ERR_OR_ZERO(output);
		if (!timeout)
			return weir_deadline_missed(commit->args->deadline);
		/*
		 * Poll too, since nothing signals that another's reservation has lapsed, or that
		 * the name is lost.
		 */
		wait_event_interruptible_timeout(output->part->wait,
						 weir_pending_reserve(output->part, output->length,
								      !output->has_values,
								      &output->ticket, false) != 1,
						 min_t(long, timeout, HZ / 10));
		err = signal_pending(current) ? -EINTR : check_name(commit, false);
		if (err)
			return err;
		cond_resched();
	}
}

/*
 * A transaction is all or nothing. So if the rate allows one record it allows all, and the rest is
 * a debt.
 */
static int check_rate(struct commit *commit)
{
	struct weir_sender *sender = commit->sender;
	struct weir_transaction *transaction = commit->transaction;
	struct weir_chunk *chunk;

	for (u32 i = 0; i < transaction->nr_outputs; i++) {
		struct weir_topic *topic = transaction->outputs[i].part->topic;

		if (!weir_rate_limit_take(topic, sender, 1))
			return -ENOSR;
		weir_rate_limit_adjust(topic, sender, -1);
	}
	for (u32 i = 0; i < transaction->nr_outputs; i++)
		list_for_each_entry(chunk, &transaction->outputs[i].chunks, link)
			weir_rate_limit_adjust(transaction->outputs[i].part->topic, sender,
					       chunk->count);
	return 0;
}

static int reserve_inputs(struct commit *commit)
{
	int err = 0;

	for (u32 i = 0; i < commit->transaction->nr_inputs && !err; i++) {
		struct weir_handle *consumer = commit->consumers[i];
		struct weir_input *input = &commit->transaction->inputs[i];
		struct weir_cursor *cursor;

		if (input->coordinated) {
			err = weir_input_reserve_coordinated(input);
			/* Checked second, so that whoever takes its place finds the reservation. */
			if (!err && READ_ONCE(consumer->closed))
				err = -ESTALE;
			continue;
		}
		/*
		 * Do not wait: a thread can hold this lock across a user fault for as long as it
		 * likes, while the inputs that are reserved so far hold up other processes.
		 */
		if (!mutex_trylock(&consumer->lock))
			return -EBUSY;
		cursor = xa_load(&consumer->cursors, commit->claims[i].cursor);
		err = cursor ? weir_input_reserve(input, cursor) : -ESTALE;
		mutex_unlock(&consumer->lock);
	}
	return err;
}

static int take_sender(struct commit *commit)
{
	struct weir_sender *sender = weir_staging_sender(commit->producer);

	if (IS_ERR(sender))
		return PTR_ERR(sender);
	commit->sender = sender;
	return 0;
}

static int take_open(struct commit *commit)
{
	const struct weir_transact *args = commit->args;
	struct weir_open_transaction *open;

	if (!args->producer_id)
		return args->epoch ? -EINVAL : 0;
	if (commit->first_topic && !weir_topic_on_disk(commit->first_topic))
		return -EXDEV;
	open = weir_open_begin_commit(commit->producer->user, args->producer_id, args->epoch);
	if (IS_ERR(open))
		return PTR_ERR(open);
	commit->transaction->open = open;
	return weir_open_sync_records(open);
}

static int prepare(struct commit *commit)
{
	int err = check_name(commit, false) ?: take_sender(commit);

	err = err ?: take_inputs(commit) ?: take_parcels(commit);
	err = err ?: take_open(commit) ?: sync_inputs(commit->transaction) ?: reserve_room(commit);
	err = err ?: check_rate(commit) ?: check_name(commit, true);
	if (err)
		return err;
	commit->transaction->name = commit->name;
	err = reserve_inputs(commit);
	if (!err && commit->transaction->open)
		err = weir_open_prepare(commit->transaction->open);
	return err;
}

static void report_offsets(const struct commit *commit)
{
	struct weir_parcel __user *parcels = u64_to_user_ptr(commit->args->parcels);

	for (u32 i = 0; i < commit->transaction->nr_outputs; i++) {
		const struct weir_output *output = &commit->transaction->outputs[i];
		u64 first = atomic_read_acquire(&output->unappended) ? WEIR_NO_OFFSET :
								       output->first;

		/* It is committed, so a bad pointer is no longer a failure. */
		if (copy_to_user(&parcels[i].offset, &first, sizeof(first)))
			return;
	}
}

static int conclude(struct commit *commit, int err)
{
	struct weir_transaction *transaction = commit->transaction;

	if (!err && (commit->first_topic ? weir_topic_on_disk(commit->first_topic) :
					   commit->name || transaction->open)) {
		weir_journal_submit(transaction);
	} else {
		weir_transaction_decide(transaction, err);
		if (!err && commit->name)
			weir_journal_soon();
	}
	if (weir_wait_killable(transaction->wait, READ_ONCE(transaction->verdict) != 1))
		return -EINTR;
	/* Pairs with the release in weir_transaction_decide(). */
	err = smp_load_acquire(&transaction->verdict);
	if (!err) {
		weir_transaction_wait_appended(transaction);
		if (transaction->open)
			weir_open_wait_written(transaction->open);
		report_offsets(commit);
	}
	return err;
}

int weir_commit(struct weir_handle *producer, const struct weir_transact *args)
{
	/* Pairs with the release in take_name(). */
	struct commit commit = { producer, smp_load_acquire(&producer->name), args };
	int err;

	if (args->flags || args->reserved || !args->nr_relays != !args->relays)
		return -EINVAL;
	if (args->nr_relays && !capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (args->nr_parcels > WEIR_TRANSACTION_PARTS || args->nr_claims > WEIR_TRANSACTION_PARTS)
		return -EFBIG;
	if (READ_ONCE(producer->closed))
		return -EBADF;
	commit.transaction = weir_transaction_alloc(producer->user, args->nr_parcels,
						    args->nr_claims);
	if (IS_ERR(commit.transaction))
		return PTR_ERR(commit.transaction);
	commit.transaction->session = weir_journal_session();
	err = conclude(&commit, prepare(&commit));

	for (u32 i = 0; commit.consumers && i < args->nr_claims && commit.consumers[i]; i++)
		weir_handle_put(commit.consumers[i]);
	kvfree(commit.consumers);
	kvfree(commit.claims);
	weir_sender_put(commit.sender);
	weir_sender_put(commit.relayed);
	weir_transaction_put(commit.transaction);
	return err;
}
