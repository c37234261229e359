// SPDX-License-Identifier: GPL-2.0
/*
 * Open transactions: finding one by its producer id, and ending it in all of its partitions.
 *
 * Nothing of one is on disk but its batches, which log/stable.h describes. Its commit is an
 * ordinary transaction in the journal, which also lists the CRCs that those batches must be given.
 */

#include <linux/sched/signal.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "txn/open.h"

/* An appender that is stuck on its disk may not hold up a committer, or a checkpoint, for longer. */
#define WRITE_TIMEOUT (5 * HZ)

/* Covers these three, and each transaction's state. The tree has a reference to each. */
static DEFINE_SPINLOCK(open_lock);
static struct rb_root transactions;
static LIST_HEAD(doubtful);
static bool serving;

static int compare_owners(const void *key, const struct rb_node *node)
{
	const struct weir_open_owner *a = key;
	const struct weir_open_owner *b =
		&rb_entry(node, struct weir_open_transaction, node)->owner;

	if (a->user != b->user)
		return a->user < b->user ? -1 : 1;
	return (a->producer_id > b->producer_id) - (a->producer_id < b->producer_id);
}

static int compare_transactions(struct rb_node *left, const struct rb_node *right)
{
	return compare_owners(&rb_entry(left, struct weir_open_transaction, node)->owner, right);
}

static int compare_partitions(const void *part, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct weir_open_part, node)->part;

	return (part > other) - (part < other);
}

static bool part_is_less(struct rb_node *left, const struct rb_node *right)
{
	return compare_partitions(rb_entry(left, struct weir_open_part, node)->part, right) < 0;
}

void weir_open_put(struct weir_open_transaction *open)
{
	struct weir_open_part *open_part, *next;
	struct weir_user *user;

	if (!open || !refcount_dec_and_test(&open->refs))
		return;
	user = open->owner.user;
	rbtree_postorder_for_each_entry_safe(open_part, next, &open->parts, node) {
		weir_topic_put(open_part->part->topic);
		weir_user_free(user, open_part, sizeof(*open_part));
	}
	weir_user_free(user, open, sizeof(*open));
	weir_user_put(user);
	weir_unload_unblock();
}

/* The work has a reference while it is pending. */
static void arm_timeout(struct weir_open_transaction *open)
{
	unsigned long left = weir_open_time_left(&open->owner);

	lockdep_assert_held(&open_lock);
	/*
	 * A timer may be late by an eighth, so this one is early, and the work arms it again. The work
	 * takes the lock before it gives the reference up.
	 */
	if (!mod_delayed_work(weir_memory_wq, &open->timeout, left - left / 8))
		refcount_inc(&open->refs);
}

/* The caller gets the tree's reference, for finish(). */
static void end(struct weir_open_transaction *open)
{
	lockdep_assert_held(&open_lock);
	open->state = WEIR_OPEN_ENDED;
	rb_erase(&open->node, &transactions);
	list_del_init(&open->doubtful);
	if (cancel_delayed_work(&open->timeout))
		refcount_dec(&open->refs);
}

static void finish(struct weir_open_transaction *open, void (*decide)(struct weir_open_part *))
{
	struct weir_open_part *open_part;

	weir_for_each_open_part(open_part, open) {
		decide(open_part);
		cond_resched();
	}
	weir_open_put(open);
}

static void time_out(struct work_struct *work)
{
	struct weir_open_transaction *open = container_of(to_delayed_work(work),
							  struct weir_open_transaction, timeout);
	bool expired;

	spin_lock(&open_lock);
	expired = open->state <= WEIR_OPEN_SYNCING && !weir_open_time_left(&open->owner);
	if (expired)
		end(open);
	else if (open->state <= WEIR_OPEN_SYNCING)
		arm_timeout(open);
	spin_unlock(&open_lock);
	if (expired)
		finish(open, weir_stable_abort);
	weir_open_put(open);
}

/* One that takes appends. */
static struct weir_open_transaction *find(struct weir_user *user, u64 producer_id, u32 epoch)
{
	struct weir_open_transaction *open;
	struct weir_open_owner key;

	lockdep_assert_held(&open_lock);
	key.user = user;
	key.producer_id = producer_id;
	open = rb_entry_safe(rb_find(&key, &transactions, compare_owners), typeof(*open), node);
	if (!open)
		return ERR_PTR(-ECANCELED);
	if (open->state != WEIR_OPEN_APPENDING)
		return ERR_PTR(-EBUSY);
	return open->epoch == epoch ? open : ERR_PTR(-EKEYREVOKED);
}

static int begin(struct weir_user *user, const struct weir_open_args *args)
{
	struct weir_open_transaction *open;
	int err = 0;

	if (!args->timeout_ms || args->timeout_ms > WEIR_TIMER_MS_MAX ||
	    !memchr(args->label, 0, sizeof(args->label)))
		return -EINVAL;
	open = weir_user_alloc(user, sizeof(*open), GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (IS_ERR(open))
		return PTR_ERR(open);
	weir_unload_block();
	refcount_set(&open->refs, 1);
	open->owner.user = weir_user_get(user);
	open->owner.producer_id = args->producer_id;
	open->owner.began = jiffies;
	open->owner.deadline = jiffies + msecs_to_jiffies(args->timeout_ms);
	strscpy(open->owner.label, args->label, sizeof(open->owner.label));
	open->epoch = args->epoch;
	INIT_LIST_HEAD(&open->doubtful);
	INIT_DELAYED_WORK(&open->timeout, time_out);

	spin_lock(&open_lock);
	if (!serving)
		err = -ESHUTDOWN;
	else if (rb_find_add(&open->node, &transactions, compare_transactions))
		err = -EEXIST;
	else
		arm_timeout(open);
	spin_unlock(&open_lock);
	if (err)
		weir_open_put(open);
	return err;
}

int weir_open_act(struct weir_user *user, const struct weir_open_args *args)
{
	struct weir_open_transaction *open;
	bool aborts;

	if (!args->action || args->action > WEIR_OPEN_QUERY || !args->producer_id ||
	    args->epoch > WEIR_PRODUCER_EPOCH_MAX || args->reserved)
		return -EINVAL;
	if (args->action == WEIR_OPEN_BEGIN)
		return begin(user, args);
	spin_lock(&open_lock);
	open = find(user, args->producer_id, args->epoch);
	aborts = !IS_ERR(open) && args->action == WEIR_OPEN_ABORT;
	if (aborts)
		end(open);
	spin_unlock(&open_lock);
	if (aborts)
		finish(open, weir_stable_abort);
	return PTR_ERR_OR_ZERO(open);
}

static void shorten(struct weir_open_transaction *open, u32 limit_ms)
{
	if (weir_open_time_left(&open->owner) > msecs_to_jiffies(limit_ms)) {
		WRITE_ONCE(open->owner.deadline, jiffies + msecs_to_jiffies(limit_ms));
		arm_timeout(open);
	}
}

/* All that come after @key match it, so rb_find_first() finds the next. */
static int compare_to_later(const void *key, const struct rb_node *node)
{
	return compare_owners(key, node) >= 0;
}

/* Deal with the transaction after @last, which then names that one. False if there is none. */
static bool limit_next(struct weir_open_owner *last, const struct weir_topic *topic)
{
	struct rb_node *node = rb_find_first(last, &transactions, compare_to_later);
	struct weir_open_transaction *open = rb_entry_safe(node, typeof(*open), node);
	struct weir_open_part *open_part;

	if (!open)
		return false;
	*last = open->owner;
	weir_for_each_open_part(open_part, open)
		if (open_part->part->topic == topic)
			shorten(open, READ_ONCE(topic->config.transaction_ms));
	return true;
}

void weir_open_limit(const struct weir_topic *topic)
{
	struct weir_open_owner last = {};

	while (weir_locked(&open_lock, limit_next(&last, topic)))
		cond_resched();
}

static void add_part(struct weir_open_transaction *open, struct weir_open_part *open_part,
		     struct weir_partition *part, u32 limit_ms)
{
	*open_part = (struct weir_open_part){ .part = part, .owner = &open->owner };
	INIT_LIST_HEAD(&open_part->appends);
	weir_topic_get(part->topic);
	rb_add(&open_part->node, &open->parts, part_is_less);
	open->nr_parts++;
	shorten(open, limit_ms);
}

/* NULL if the transaction has no part in @part yet, and there is no *@spare for one. */
static struct weir_open_part *try_admit(struct weir_user *user, const struct weir_append_args *args,
					struct weir_partition *part, struct weir_open_part **spare)
{
	struct weir_open_transaction *open = find(user, args->producer_id, args->epoch);
	u32 limit_ms = READ_ONCE(part->topic->config.transaction_ms);
	struct weir_open_part *open_part;

	if (!limit_ms)
		return ERR_PTR(-ENOPROTOOPT);
	if (IS_ERR(open))
		return ERR_CAST(open);
	open_part = rb_entry_safe(rb_find(part, &open->parts, compare_partitions),
				  struct weir_open_part, node);
	if (open->appends == WEIR_OPEN_APPENDS_MAX ||
	    open->bytes + args->length > WEIR_OPEN_BYTES_MAX ||
	    (!open_part && open->nr_parts == WEIR_OPEN_PARTITIONS_MAX))
		return ERR_PTR(-EFBIG);
	if (!open_part) {
		if (!*spare)
			return NULL;
		swap(open_part, *spare);
		add_part(open, open_part, part, limit_ms);
	}
	open->appends++;
	open->bytes += args->length;
	open->unfinished++;
	refcount_inc(&open->refs);
	return open_part;
}

struct weir_open_part *weir_open_admit(struct weir_user *user, const struct weir_append_args *args,
				       struct weir_partition *part)
{
	struct weir_open_part *open_part, *spare = NULL;

	while (!(open_part = weir_locked(&open_lock, try_admit(user, args, part, &spare)))) {
		spare = weir_user_alloc(user, sizeof(*spare), GFP_KERNEL_ACCOUNT);
		if (IS_ERR(spare))
			return spare;
	}
	if (spare)
		weir_user_free(user, spare, sizeof(*spare));
	return open_part;
}

void weir_open_append_done(struct weir_open_part *open_part)
{
	struct weir_open_transaction *open = container_of(open_part->owner,
							  struct weir_open_transaction, owner);

	weir_with_lock(&open_lock, open->unfinished--);
	weir_open_put(open);
}

struct weir_open_transaction *weir_open_begin_commit(struct weir_user *user, u64 producer_id,
						     u32 epoch)
{
	struct weir_open_transaction *open;

	spin_lock(&open_lock);
	open = find(user, producer_id, epoch);
	if (!IS_ERR(open) && open->unfinished)
		open = ERR_PTR(-EBUSY);
	if (!IS_ERR(open)) {
		open->state = WEIR_OPEN_SYNCING;
		refcount_inc(&open->refs);
	}
	spin_unlock(&open_lock);
	return open;
}

int weir_open_sync_records(struct weir_open_transaction *open)
{
	struct weir_open_part *open_part;

	weir_for_each_open_part(open_part, open)
		weir_flush_start(open_part->part, open_part->end);
	weir_for_each_open_part(open_part, open) {
		int err = weir_flush_await(open_part->part, open_part->first, open_part->end);

		if (weir_topic_unless_deleted(open_part->part->topic, err))
			return err;
	}
	return 0;
}

int weir_open_prepare(struct weir_open_transaction *open)
{
	bool in_time;

	spin_lock(&open_lock);
	in_time = open->state == WEIR_OPEN_SYNCING && weir_open_time_left(&open->owner);
	if (in_time)
		open->state = WEIR_OPEN_COMMITTING;
	spin_unlock(&open_lock);
	return in_time ? 0 : -ECANCELED;
}

void weir_open_decide(struct weir_open_transaction *open, int err)
{
	spin_lock(&open_lock);
	if (!err) {
		end(open);
	} else if (open->state == WEIR_OPEN_COMMITTING && err == -EIO) {
		open->state = WEIR_OPEN_IN_DOUBT;
		list_add_tail(&open->doubtful, &doubtful);
	} else if (open->state != WEIR_OPEN_ENDED) {
		open->state = WEIR_OPEN_APPENDING;
		arm_timeout(open);
	}
	spin_unlock(&open_lock);
	if (!err)
		finish(open, weir_stable_commit);
}

void weir_open_wait_written(struct weir_open_transaction *open)
{
	struct weir_open_part *open_part;

	weir_for_each_open_part(open_part, open) {
		int err = weir_partition_await(open_part->part, weir_stable_is_written, 0,
					       open_part->ticket, WRITE_TIMEOUT, TASK_KILLABLE);

		if (err == -ETIMEDOUT || err == -EINTR)
			return;
	}
}

int weir_open_sync(struct weir_open_transaction *open, bool *lost)
{
	struct weir_open_part *open_part;

	/* Ask all of them first, so that their syncs overlap. */
	weir_for_each_open_part(open_part, open)
		weir_stable_is_synced(open_part->part, 0, open_part->ticket);
	weir_for_each_open_part(open_part, open) {
		struct weir_partition *part = open_part->part;
		int err = weir_partition_await(part, weir_stable_is_written, 0, open_part->ticket,
					       WRITE_TIMEOUT, TASK_IDLE);

		if (err == -ETIMEDOUT)
			return -EAGAIN;
		if (!err)
			err = weir_partition_await(part, weir_stable_is_synced, 0,
						   open_part->ticket, MAX_SCHEDULE_TIMEOUT,
						   TASK_IDLE);
		*lost |= !!weir_topic_unless_deleted(part->topic, err);
	}
	return 0;
}

/* End the first that is in doubt, or with @any the first of all. */
static struct weir_open_transaction *end_first(bool any)
{
	struct weir_open_transaction *open;

	spin_lock(&open_lock);
	open = any ? rb_entry_safe(rb_first(&transactions), typeof(*open), node) :
		     list_first_entry_or_null(&doubtful, typeof(*open), doubtful);
	if (open)
		end(open);
	spin_unlock(&open_lock);
	return open;
}

void weir_open_abort_doubtful(void)
{
	struct weir_open_transaction *open;

	while ((open = end_first(false)))
		finish(open, weir_stable_abort);
}

void weir_open_serve(void)
{
	weir_with_lock(&open_lock, serving = true);
}

void weir_open_stop(void)
{
	struct weir_open_transaction *open;

	weir_with_lock(&open_lock, serving = false);
	while ((open = end_first(true)))
		finish(open, weir_stable_abort);
}
