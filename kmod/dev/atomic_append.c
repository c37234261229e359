// SPDX-License-Identifier: GPL-2.0
/*
 * WEIR_IOC_APPEND: records that get consecutive offsets, or none.
 *
 * The caller's context copies them into one chunk, as batches of the usual size:
 *
 *	| header, CONTINUES | records | header, CONTINUES | records | header | records |
 *
 * The appender writes a chunk into one segment and publishes it in one step, and a load drops
 * batches at the end that promise another. So it takes no journal. With a producer id, the appender
 * first asks idempotence/ whether the chunk is the next, a repeat or neither.
 */

#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "base/user.h"
#include "dev/handle.h"
#include "dev/user_records.h"
#include "txn/open.h"

#define BATCH_ROOM (WEIR_BATCH_LIMIT - SZ_2K)
/* Any two neighbouring batches have more records than would fit in one. */
#define BATCHES_FOR(length) (2 * ((length) / BATCH_ROOM) + 2)

static_assert(BATCHES_FOR(WEIR_APPEND_MAX) <= U16_MAX);
static_assert(WEIR_APPEND_MAX + BATCHES_FOR(WEIR_APPEND_MAX) * WEIR_BATCH_OVERHEAD <=
	      WEIR_SEGMENT_MAX);
static_assert(WEIR_APPEND_COUNT_MAX <= WEIR_TAIL_COUNT_MAX);

/* Who will take an append's result. */
enum taker {
	TAKER_LATER_CALL,
	TAKER_CALLER,
	TAKER_NONE, /* the caller has stopped waiting */
};

struct request {
	struct list_head link; /* in &weir_appends.due */
	struct weir_handle *handle;
	struct weir_partition *part;
	struct weir_sequenced sequenced;
	struct weir_open_part *open_part; /* with WEIR_APPEND_IN_TRANSACTION */
	struct weir_append_result result;
	u32 length; /* counted in &weir_appends.bytes */
	u32 charge; /* for its chunk, to the handle's user */
	bool rated; /* its records count against the sender's rate */
	bool finished; /* this and @taker are under &weir_appends.lock */
	enum taker taker;
};

void weir_appends_init(struct weir_appends *appends)
{
	spin_lock_init(&appends->lock);
	INIT_LIST_HEAD(&appends->due);
}

static void free_request(struct weir_handle *handle, struct request *request)
{
	weir_user_free(handle->user, request, sizeof(*request));
}

void weir_appends_free(struct weir_handle *handle)
{
	struct request *request, *next;

	list_for_each_entry_safe(request, next, &handle->appends.due, link)
		free_request(handle, request);
}

/* Wait until @ready is true. It may have side effects, and is not called again after that. */
static int await(struct weir_handle *handle, bool (*ready)(struct weir_appends *, void *),
		 void *context, u64 deadline)
{
	struct weir_appends *appends = &handle->appends;
	bool done = false;
	long left;

	do
		left = wait_event_interruptible_timeout(
			handle->wait,
			(done = done || weir_locked(&appends->lock, ready(appends, context))) ||
				READ_ONCE(handle->closed),
			weir_deadline_timeout(deadline));
	while (!left && weir_deadline_timeout(deadline));
	if (done)
		return 0;
	return left > 0 ? -EBADF : (left ?: weir_deadline_missed(deadline));
}

static bool admit(struct weir_appends *appends, void *context)
{
	const struct request *request = context;
	bool owed = request->taker == TAKER_LATER_CALL;

	if (appends->bytes >= WEIR_APPENDS_BYTES_MAX ||
	    (owed && appends->owed >= WEIR_APPENDS_OWED_MAX))
		return false;
	appends->bytes += request->length;
	appends->owed += owed;
	return true;
}

/* Give back all that @request holds but itself. @chunk may be NULL. */
static void release(struct request *request, struct weir_chunk *chunk)
{
	struct weir_partition *part = request->part;

	if (chunk && request->rated && (!chunk->time || request->sequenced.duplicate))
		weir_rate_limit_adjust(part->topic, chunk->sender, -chunk->count);
	if (chunk) {
		weir_open_append_free(chunk->open_append);
		weir_chunk_free(chunk);
	}
	if (request->open_part)
		weir_open_append_done(request->open_part);
	weir_user_uncharge(request->handle->user, WEIR_MEMORY, request->charge);
	if (request->sequenced.producer)
		weir_producer_id_unpin(&part->producer_ids, request->sequenced.producer);
}

static void chunk_done(struct weir_chunk *chunk, int err)
{
	struct request *request = chunk->owner;
	struct weir_handle *handle = request->handle;
	struct weir_appends *appends = &handle->appends;
	enum taker taker;

	request->result.error = err;
	request->result.offset = chunk->time ? chunk->offset : WEIR_NO_OFFSET;
	request->result.time = chunk->time;
	request->result.flags = request->sequenced.duplicate ? WEIR_APPENDED_DUPLICATE : 0;
	release(request, chunk);

	spin_lock(&appends->lock);
	appends->bytes -= request->length;
	request->finished = true;
	taker = request->taker;
	if (taker == TAKER_LATER_CALL)
		list_add_tail(&request->link, &appends->due);
	spin_unlock(&appends->lock);
	if (taker == TAKER_NONE)
		free_request(handle, request);
	wake_up_all(&handle->wait);
	weir_handle_put(handle);
}

static u32 prefix_length(const struct weir_sender *sender, const struct weir_append_args *args)
{
	return sender->length + (args->producer_id ? sizeof(struct weir_batch_producer) : 0);
}

/* Add all of batch @number that comes before its records. */
static struct weir_batch_header *begin_batch(struct weir_chunk *chunk,
					     const struct weir_append_args *args, u32 number)
{
	struct weir_batch_header *header = (void *)(chunk->data + chunk->length);
	const struct weir_sender *sender = chunk->sender;
	struct weir_batch_producer *mark = (void *)(header + 1);

	*header = sender->prefix.header;
	if (args->flags & WEIR_APPEND_IN_TRANSACTION)
		header->flags |= cpu_to_le16(WEIR_BATCH_OPEN);
	if (args->producer_id) {
		header->flags |= cpu_to_le16(WEIR_BATCH_TRANSACTION | WEIR_BATCH_PRODUCER);
		*mark++ = (struct weir_batch_producer){
			.id = cpu_to_le64(args->producer_id),
			.sequence = cpu_to_le32(args->sequence),
			.epoch = cpu_to_le16(args->epoch),
			.batch = cpu_to_le16(number),
		};
	}
	memcpy(mark, (const u8 *)&sender->prefix + sizeof(*header),
	       sender->length - sizeof(*header));
	chunk->length += prefix_length(sender, args);
	return header;
}

static int fill(struct weir_chunk *chunk, const struct weir_topic *topic,
		const struct weir_append_args *args)
{
	const void __user *records = u64_to_user_ptr(args->records);
	const struct weir_batch_header *first = (void *)chunk->data;
	u32 at = 0;

	chunk->length = 0;
	chunk->count = 0;
	/* Only a caller who changes the records meanwhile can run out of batches. */
	for (u32 number = 0; at < args->length && number < BATCHES_FOR(args->length); number++) {
		u32 start = chunk->length, before = chunk->count;
		struct weir_batch_header *header = begin_batch(chunk, args, number);
		int taken = weir_user_records_room(topic, records + at, args->length - at,
						   BATCH_ROOM);

		if (taken > 0)
			taken = weir_user_records_take(topic, records + at, taken, chunk);
		if (taken < 0)
			return taken;
		at += taken;
		header->length = cpu_to_le32(chunk->length - start);
		header->count = cpu_to_le16(chunk->count - before);
		/* weir_delay_admit() marks only the chunk's first batch. */
		header->flags |= first->flags & cpu_to_le16(WEIR_BATCH_DELAYED);
		if (at < args->length) {
			header->flags |= cpu_to_le16(WEIR_BATCH_CONTINUES);
			chunk->several = true;
		}
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return at == args->length && chunk->count == args->count ? 0 : -EBADMSG;
}

static struct weir_chunk *alloc_chunk(struct request *request, const struct weir_append_args *args)
{
	struct weir_sender *sender = weir_staging_sender(request->handle);
	struct weir_chunk *chunk;
	u32 room;
	int err;

	if (IS_ERR(sender))
		return ERR_CAST(sender);
	room = args->length + BATCHES_FOR(args->length) * prefix_length(sender, args);
	err = weir_user_charge(request->handle->user, WEIR_MEMORY, sizeof(*chunk) + room);
	request->charge = err ? 0 : sizeof(*chunk) + room;
	chunk = err ? NULL : weir_chunk_alloc(sender, room);
	weir_sender_put(sender);
	if (!chunk)
		return ERR_PTR(err ?: -ENOMEM);
	chunk->count = args->count;
	chunk->acks = args->acks;
	chunk->done = chunk_done;
	chunk->owner = request;
	return chunk;
}

/* The id belongs to the user whom the batch will name, so that a load can tell whose it is. */
static int identify(struct request *request, struct weir_chunk *chunk,
		    const struct weir_append_args *args)
{
	struct weir_producer_id *producer;

	producer = weir_producer_id_pin(&request->part->producer_ids,
					le32_to_cpu(chunk->sender->prefix.header.uid),
					args->producer_id, false);
	if (IS_ERR(producer))
		return PTR_ERR(producer);
	request->sequenced = (struct weir_sequenced){
		.producer = producer,
		.sequence = args->sequence,
		.epoch = args->epoch,
		.any_start = args->flags & WEIR_APPEND_ANY_START,
	};
	chunk->sequenced = &request->sequenced;
	return 0;
}

static int join_transaction(struct request *request, struct weir_chunk *chunk,
			    const struct weir_append_args *args)
{
	struct weir_open_part *open_part = weir_open_admit(request->handle->user, args,
							   request->part);
	struct weir_open_append *append;

	if (IS_ERR(open_part))
		return PTR_ERR(open_part);
	request->open_part = open_part;
	append = weir_open_append_alloc(open_part, BATCHES_FOR(args->length));
	if (IS_ERR(append))
		return PTR_ERR(append);
	chunk->open_append = append;
	return 0;
}

/* It is all or nothing. So if the rate allows one record it allows all, and the rest is a debt. */
static int charge_rate(struct request *request, struct weir_chunk *chunk)
{
	if (!weir_rate_limit_take(request->part->topic, chunk->sender, 1))
		return -ENOSR;
	weir_rate_limit_adjust(request->part->topic, chunk->sender, chunk->count - 1);
	request->rated = true;
	return 0;
}

/* Hand the records to the partition, after which chunk_done() is sure to be called. */
static int submit(struct request *request, const struct weir_append_args *args)
{
	struct weir_chunk *chunk = alloc_chunk(request, args);
	struct weir_partition *part = request->part;
	int err = PTR_ERR_OR_ZERO(chunk);

	if (!err && (args->flags & WEIR_APPEND_IN_TRANSACTION))
		err = join_transaction(request, chunk, args);
	if (!err && args->producer_id) {
		err = identify(request, chunk, args);
		/*
		 * A repeat needs no room and no rate, so it is answered even where those have run
		 * out. Any other verdict may change with the appends that are pending.
		 */
		if (!err && weir_producer_id_check(&part->producer_ids, chunk) > 0) {
			weir_handle_get(request->handle);
			weir_append_repeat(part, chunk);
			return 0;
		}
	}
	err = err ?: fill(chunk, part->topic, args) ?: charge_rate(request, chunk);
	if (err) {
		release(request, IS_ERR(chunk) ? NULL : chunk);
		return err;
	}
	weir_handle_get(request->handle);
	weir_pending_submit(part, chunk);
	return 0;
}

static int check_args(const struct weir_append_args *args, const struct weir_topic *topic)
{
	const u32 need_id = WEIR_APPEND_ANY_START | WEIR_APPEND_IN_TRANSACTION;

	if ((args->flags & ~(need_id | WEIR_APPEND_WAIT)) || !args->count ||
	    args->acks > WEIR_ACKS_REPLICATED || args->epoch > WEIR_PRODUCER_EPOCH_MAX ||
	    args->sequence > WEIR_SEQUENCE_MAX)
		return -EINVAL;
	if (!args->producer_id && (args->epoch || args->sequence || (args->flags & need_id)))
		return -EINVAL;
	if ((args->flags & WEIR_APPEND_IN_TRANSACTION) && args->acks == WEIR_ACKS_REPLICATED)
		return -EINVAL;
	if (args->producer_id && topic->direct)
		return -EMEDIUMTYPE;
	if (args->acks == WEIR_ACKS_SYNCED && !topic->durable)
		return -EOPNOTSUPP;
	if (args->length > WEIR_APPEND_MAX || args->count > WEIR_APPEND_COUNT_MAX ||
	    !weir_user_records_fit(topic, args->length))
		return -EFBIG;
	return 0;
}

static bool is_finished(struct weir_appends *appends, void *request)
{
	return ((struct request *)request)->finished;
}

static int await_result(struct request *request, struct weir_append_args *args)
{
	struct weir_handle *handle = request->handle;
	int err = await(handle, is_finished, request, args->deadline);
	bool finished;

	spin_lock(&handle->appends.lock);
	finished = request->finished;
	request->taker = TAKER_NONE;
	spin_unlock(&handle->appends.lock);
	/* EAGAIN would say that it has not started. */
	if (!finished)
		return err == -EAGAIN ? -ETIMEDOUT : err;
	args->result = request->result;
	free_request(handle, request);
	return 0;
}

static void withdraw(struct request *request)
{
	struct weir_appends *appends = &request->handle->appends;

	spin_lock(&appends->lock);
	appends->bytes -= request->length;
	appends->owed -= request->taker == TAKER_LATER_CALL;
	spin_unlock(&appends->lock);
	wake_up_all(&request->handle->wait);
}

int weir_appends_start(struct weir_handle *handle, struct weir_append_args *args)
{
	struct weir_partition *part = weir_handle_partition(handle, args->topic, args->partition);
	bool waits = args->flags & WEIR_APPEND_WAIT;
	struct request *request;
	int err = PTR_ERR_OR_ZERO(part) ?: check_args(args, part->topic);

	if (err || READ_ONCE(handle->closed))
		return err ?: -EBADF;
	request = weir_user_alloc(handle->user, sizeof(*request), GFP_KERNEL_ACCOUNT);
	if (IS_ERR(request))
		return PTR_ERR(request);
	*request = (struct request){
		.handle = handle,
		.part = part,
		.result = { .cookie = args->cookie,
			    .topic = args->topic,
			    .partition = args->partition,
			    .count = args->count },
		/* A tiny append takes more memory than its records. */
		.length = max_t(u32, args->length, WEIR_BATCH_OVERHEAD),
		.taker = waits ? TAKER_CALLER : TAKER_LATER_CALL,
	};
	err = await(handle, admit, request, args->deadline);
	if (!err) {
		err = submit(request, args);
		if (err)
			withdraw(request);
	}
	if (err) {
		free_request(handle, request);
		return err;
	}
	return waits ? await_result(request, args) : 0;
}

/* Take the oldest result into *@taken, which is NULL if none is owed. */
static bool take_due(struct weir_appends *appends, void *taken)
{
	struct request *request = list_first_entry_or_null(&appends->due, struct request, link);

	*(struct request **)taken = request;
	if (request)
		list_del(&request->link);
	return request || !appends->owed;
}

int weir_appends_take_results(struct weir_handle *handle, const struct weir_append_results *args)
{
	struct weir_append_result __user *results = u64_to_user_ptr(args->results);
	struct weir_appends *appends = &handle->appends;
	struct request *request;
	u32 nr = 0;
	int err;

	if (!args->count || args->reserved)
		return -EINVAL;
	err = await(handle, take_due, &request, args->deadline);
	while (!err && request) {
		if (copy_to_user(&results[nr], &request->result, sizeof(*results))) {
			weir_with_lock(&appends->lock, list_add(&request->link, &appends->due));
			err = -EFAULT;
			break;
		}
		free_request(handle, request);
		request = NULL;
		spin_lock(&appends->lock);
		appends->owed--;
		if (++nr < min_t(u32, args->count, WEIR_APPENDS_OWED_MAX))
			take_due(appends, &request);
		spin_unlock(&appends->lock);
	}
	/* Another thread may be waiting to start an append, or for a result that is now taken. */
	if (nr || err == -EFAULT)
		wake_up_all(&handle->wait);
	return nr ?: err;
}
