// SPDX-License-Identifier: GPL-2.0
/* A producer's handle: the ioctls for staging, direct writing, transactions and atomic appends. */

#include <linux/sched/signal.h>

#include "dev/handle.h"
#include "dev/ticker.h"
#include "txn/journal.h"
#include "txn/producer_names.h"

static int do_stage(void *handle, union weir_args *args)
{
	return weir_staging_resize(handle, &args->stage);
}

static int do_drain(void *handle, union weir_args *args)
{
	return weir_staging_drain(handle, &args->drain);
}

static int do_attach(void *object, union weir_args *args)
{
	struct weir_attach *attach = &args->attach;
	struct weir_handle *handle = object;
	struct weir_partition *part = weir_handle_partition(handle, attach->topic,
							    attach->partition);
	struct weir_handle_topic *htopic = xa_load(&handle->topics, attach->topic);

	if (attach->reserved)
		return -EINVAL;
	if (IS_ERR(part))
		return PTR_ERR(part);
	if (!part->topic->direct)
		return -EOPNOTSUPP;
	/* A direct producer's mapping shows the whole segment, so it needs the right to read. */
	if (!htopic->readable)
		return -EACCES;
	attach->offset = 0;
	return weir_handle_add_cursor(handle,
				      weir_cursor_open(part, handle->user, &handle->wait, true),
				      &attach->cursor);
}

static int try_roll(struct weir_handle *handle, struct weir_roll *roll)
{
	struct weir_cursor *cursor;
	int err = weir_handle_lock(handle);

	if (err)
		return err;
	cursor = xa_load(&handle->cursors, roll->cursor);
	err = cursor ? weir_direct_roll(cursor, roll) : -EBADF;
	mutex_unlock(&handle->lock);
	return err;
}

static int do_roll(void *object, union weir_args *args)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	struct weir_handle *handle = object;
	long timeout;
	int err;

	add_wait_queue(&handle->wait, &wait);
	for (;;) {
		timeout = weir_deadline_timeout(args->roll.deadline);
		err = try_roll(handle, &args->roll);
		if (err != -EAGAIN || !timeout || signal_pending(current))
			break;
		wait_woken(&wait, TASK_INTERRUPTIBLE, timeout);
	}
	remove_wait_queue(&handle->wait, &wait);
	if (err != -EAGAIN)
		return err;
	return timeout ? -EINTR : weir_deadline_missed(args->roll.deadline);
}

static int do_publish(void *object, union weir_args *args)
{
	struct weir_handle *handle = object;
	struct weir_cursor *cursor = xa_load(&handle->cursors, args->publish.cursor);

	return cursor ? weir_direct_publish(cursor, &args->publish) : -EBADF;
}

static int do_tick(void *handle, union weir_args *args)
{
	weir_ticker_start();
	return 0;
}

static int await_safety(struct weir_handle *handle, struct weir_partition *part,
			const struct weir_sync *sync)
{
	long timeout = weir_deadline_timeout(sync->deadline);

	if (handle->staging.acks == WEIR_ACKS_REPLICATED)
		return weir_replication_wait(part, sync->first, sync->end, timeout,
					     TASK_INTERRUPTIBLE);
	if (sync->end)
		return -EINVAL;
	if (part->topic->durable)
		return weir_flush_wait(part, sync->first, timeout, TASK_INTERRUPTIBLE);
	return -EOPNOTSUPP;
}

static int do_sync(void *object, union weir_args *args)
{
	const struct weir_sync *sync = &args->sync;
	struct weir_handle *handle = object;
	struct weir_partition *part = weir_handle_partition(handle, sync->topic, sync->partition);
	int err;

	if (IS_ERR(part))
		return PTR_ERR(part);
	do
		err = await_safety(handle, part, sync);
	while (err == -ETIMEDOUT && weir_deadline_timeout(sync->deadline));
	return err == -ETIMEDOUT ? weir_deadline_missed(sync->deadline) : err;
}

static int take_name(struct weir_handle *handle, const struct weir_name_args *args)
{
	struct weir_producer_name *name;
	int err = weir_handle_lock(handle);

	if (err)
		return err;
	if (handle->name) {
		err = weir_producer_name_is(handle->name, args->name) ? 0 : -EBUSY;
	} else {
		name = weir_producer_name_take(handle->user, args->name, handle);
		err = PTR_ERR_OR_ZERO(name);
		/* Pairs with the acquire in weir_commit(). */
		smp_store_release(&handle->name, err ? NULL : name);
	}
	mutex_unlock(&handle->lock);
	return err;
}

static int do_name(void *object, union weir_args *args)
{
	struct weir_name_args *name = &args->name;
	bool forget = name->flags & WEIR_NAME_FORGET;
	struct weir_handle *handle = object;
	int err;

	if ((name->flags & ~WEIR_NAME_FORGET) || name->reserved ||
	    !weir_name_valid(name->name, sizeof(name->name)))
		return -EINVAL;
	/* A name takes room in the store, where an anonymous topic gives no right to any. */
	if (weir_topic_is_anonymous(weir_handle_topic_at(handle, 0)))
		return -EOPNOTSUPP;
	err = take_name(handle, name);
	if (!err)
		err = weir_producer_name_progress(handle->name, handle, name, forget);
	return err || !forget ? err : weir_journal_checkpoint();
}

static int do_transact(void *handle, union weir_args *args)
{
	return weir_commit(handle, &args->transact);
}

static int do_open_transaction(void *object, union weir_args *args)
{
	const struct weir_handle *handle = object;

	/* An anonymous topic gives no right to anything in the store. */
	if (weir_topic_is_anonymous(weir_handle_topic_at(object, 0)))
		return -EOPNOTSUPP;
	return weir_open_act(handle->user, &args->open);
}

static int do_append(void *handle, union weir_args *args)
{
	return weir_appends_start(handle, &args->append);
}

static int do_append_results(void *handle, union weir_args *args)
{
	return weir_appends_take_results(handle, &args->append_results);
}

static const struct weir_ioctl producer_ioctls[] = {
	{ WEIR_IOC_STAGE, 0, do_stage },
	{ WEIR_IOC_DRAIN, WEIR_UNLOCKED, do_drain },
	{ WEIR_IOC_ATTACH, 0, do_attach },
	{ WEIR_IOC_ROLL, WEIR_UNLOCKED, do_roll },
	{ WEIR_IOC_PUBLISH, 0, do_publish },
	{ WEIR_IOC_TICK, 0, do_tick },
	{ WEIR_IOC_SYNC, WEIR_UNLOCKED, do_sync },
	{ WEIR_IOC_NAME, WEIR_UNLOCKED, do_name },
	{ WEIR_IOC_TRANSACT, WEIR_UNLOCKED, do_transact },
	{ WEIR_IOC_OPEN_TRANSACTION, WEIR_UNLOCKED, do_open_transaction },
	{ WEIR_IOC_APPEND, WEIR_UNLOCKED, do_append },
	{ WEIR_IOC_APPEND_RESULTS, WEIR_UNLOCKED, do_append_results },
	{},
};

static int producer_join(struct weir_handle *handle, struct weir_handle_topic *htopic)
{
	if (handle->staging.acks == WEIR_ACKS_SYNCED && !htopic->client.topic->durable)
		return -EOPNOTSUPP;
	weir_handle_add_topic(handle, htopic);
	return 0;
}

/* Has the only topic lost its reader? With a second topic, an error would only make poll() spin. */
static bool reader_has_gone(struct weir_handle *handle)
{
	struct weir_topic *topic = weir_handle_topic_at(handle, 0);

	/*
	 * Wait until the change shows in the control page, or a send could still succeed after the
	 * error.
	 */
	return topic && READ_ONCE(topic->dead) == -EPIPE && !weir_handle_topic_at(handle, 1) &&
	       READ_ONCE(handle->control->changes);
}

static __poll_t producer_poll(struct weir_handle *handle)
{
	u64 done = weir_staging_done(handle);
	bool room = done >= READ_ONCE(handle->control->wanted);
	struct weir_cursor *cursor;
	__poll_t events = 0;

	weir_for_each(cursor, &handle->cursors)
		room &= weir_direct_ready(cursor);
	if (room)
		events |= EPOLLOUT | EPOLLWRNORM;
	if (done > READ_ONCE(handle->control->reaped) || weir_appends_any_due(&handle->appends))
		events |= EPOLLIN | EPOLLRDNORM;
	if (READ_ONCE(handle->staging.broken) || reader_has_gone(handle))
		events |= EPOLLERR;
	return events;
}

static void producer_stopping(struct weir_handle *handle)
{
	weir_staging_hand_over(handle, false);
}

static void producer_close(struct weir_handle *handle)
{
	weir_staging_hand_over(handle, true);
}

static void producer_free(struct weir_handle *handle)
{
	weir_producer_name_drop(handle->name, handle);
	weir_appends_free(handle);
	weir_staging_free(handle);
}

static const struct weir_role producer_role = {
	.name = "[weir-producer]",
	.end = WEIR_PIPE_WRITE,
	.ioctls = producer_ioctls,
	.join = producer_join,
	.poll = producer_poll,
	.stopping = producer_stopping,
	.close = producer_close,
	.free = producer_free,
};

int weir_producer_create(struct file *node, const struct weir_producer_args *args)
{
	struct weir_handle *handle = weir_handle_alloc(&producer_role);

	if (IS_ERR(handle))
		return PTR_ERR(handle);
	weir_appends_init(&handle->appends);
	return weir_handle_install(handle, node, weir_staging_init(handle, args));
}
