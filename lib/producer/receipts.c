// SPDX-License-Identifier: MIT
/*
 * What became of a producer's messages. A staged message's result is in its ring
 * entry and a direct one's is held here; the two are delivered in sending order.
 */
#include "array.h"
#include "producer.h"
#include "sys.h"

/* Of one partition, between two flushes. */
#define RUNS_MAX 65536

static struct weir_held_receipt *held_at(struct weir_receipts *receipts, uint32_t index)
{
	return &receipts->held[(receipts->first + index) % WEIR_RECEIPTS_HELD];
}

/* Without room for another run, this one takes in others' records, and may fail with them. */
static void add_to_runs(struct weir_lane *lane, uint64_t offset)
{
	if (!lane->unsynced) {
		lane->run_count = 0;
		lane->run.first = offset;
	} else if (offset != lane->run.end && lane->run_count < RUNS_MAX &&
		   !weir_array_extend(&lane->runs, lane->run_count, sizeof(lane->run))) {
		lane->runs[lane->run_count++] = lane->run;
		lane->run.first = offset;
	}
	lane->run.end = offset + 1;
}

void weir_receipts_add(struct weir_producer *producer, const struct weir_draft *draft,
		       uint64_t offset)
{
	struct weir_lane *lane = &producer->outlets[draft->topic].lanes[draft->partition];
	struct weir_receipts *receipts = &producer->receipts;

	if (producer->options.acks == WEIR_ACKS_REPLICATED)
		add_to_runs(lane, offset);
	if (producer->options.acks > WEIR_ACKS_APPENDED && !lane->unsynced) {
		lane->first_unsynced = offset;
		lane->unsynced = true;
		receipts->unsynced = true;
	}
	if (!producer->options.on_receipt)
		return;
	*held_at(receipts, receipts->count++) = (struct weir_held_receipt){
		.receipt.cookie = draft->cookie,
		.receipt.offset = offset,
		.receipt.topic = draft->topic,
		.receipt.partition = draft->partition,
		.after = producer->staging.head,
	};
}

static bool awaits_sync(const struct weir_producer *producer, const struct weir_receipt *receipt)
{
	const struct weir_lane *lane = &producer->outlets[receipt->topic].lanes[receipt->partition];

	return lane->unsynced && receipt->offset >= lane->first_unsynced;
}

/* These two take the oldest receipt of their kind if it is due, or else if there is a @fate. */
static bool take_held(struct weir_producer *producer, int fate, struct weir_receipt *receipt)
{
	struct weir_receipts *receipts = &producer->receipts;

	*receipt = held_at(receipts, 0)->receipt;
	if (awaits_sync(producer, receipt)) {
		if (!fate)
			return false;
		receipt->error = fate;
	}
	receipts->first++;
	receipts->count--;
	return true;
}

static bool take_staged(struct weir_staging *staging, int fate, struct weir_receipt *receipt)
{
	const struct weir_staged *entry;
	int64_t result;
	bool done;

	if (staging->reusable >= staging->head)
		return false;
	done = staging->reusable < weir_staging_done(staging);
	if (!done && !fate)
		return false;
	entry = weir_staging_entry(staging, staging->reusable);
	result = done ? entry->result : fate;
	*receipt = (struct weir_receipt){
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the caller's pointer, come back */
		.cookie = (void *)(uintptr_t)entry->cookie,
		.offset = result < 0 ? 0 : result,
		.topic = entry->topic,
		.partition = entry->partition,
		.error = result < 0 ? (int)result : 0,
	};
	staging->reusable += entry->length;
	return true;
}

static void deliver(struct weir_producer *producer, int fate)
{
	struct weir_receipts *receipts = &producer->receipts;
	struct weir_staging *staging = &producer->staging;
	struct weir_receipt receipt;

	if (!producer->options.on_receipt) {
		staging->reusable = weir_staging_done(staging);
		return;
	}
	producer->in_callback = true;
	for (;;) {
		bool held = receipts->count && held_at(receipts, 0)->after <= staging->reusable;

		if (!(held ? take_held(producer, fate, &receipt) :
			     take_staged(staging, fate, &receipt)))
			break;
		receipts->delivered++;
		producer->options.on_receipt(&receipt, producer->options.context);
	}
	producer->in_callback = false;
	__atomic_store_n(&producer->handle.control->reaped, staging->reusable, __ATOMIC_RELAXED);
}

void weir_receipts_deliver(struct weir_producer *producer)
{
	deliver(producer, 0);
}

void weir_receipts_abandon(struct weir_producer *producer, int error)
{
	deliver(producer, error);
}

static int confirm(struct weir_producer *producer, struct weir_sync sync, struct weir_run run)
{
	sync.first = run.first;
	sync.end = run.end;
	return weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync);
}

/*
 * Not all from the lane's first record on is confirmed, but the fault may lie with another's
 * record, or with only one of ours. Returns the outcome of the lane's last record.
 */
static int confirm_singly(struct weir_producer *producer, struct weir_lane *lane,
			  struct weir_sync sync)
{
	struct weir_receipts *receipts = &producer->receipts;
	int error, failure = 0;

	for (uint32_t i = 0; i <= lane->run_count; i++) {
		error = confirm(producer, sync, i < lane->run_count ? lane->runs[i] : lane->run);
		if (weir_gave_up(error))
			return error;
		if (error)
			failure = -ENOLINK;
	}
	for (uint32_t i = 0; failure && i < receipts->count; i++) {
		struct weir_receipt *receipt = &held_at(receipts, i)->receipt;

		if (receipt->topic != sync.topic || receipt->partition != sync.partition ||
		    !awaits_sync(producer, receipt))
			continue;
		error = confirm(producer, sync,
				(struct weir_run){ receipt->offset, receipt->offset + 1 });
		if (weir_gave_up(error))
			return error;
		receipt->error = error ? -ENOLINK : 0;
	}
	error = confirm(producer, sync, (struct weir_run){ lane->run.end - 1, lane->run.end });
	if (weir_gave_up(error))
		return error;
	if (failure)
		receipts->sync_error = failure;
	lane->unsynced = false;
	return error ? -ENOLINK : 0;
}

int weir_receipts_sync_lane(struct weir_producer *producer, uint32_t topic, uint32_t partition,
			    uint64_t deadline)
{
	struct weir_lane *lane = &producer->outlets[topic].lanes[partition];
	struct weir_receipts *receipts = &producer->receipts;
	struct weir_sync sync = {
		.topic = topic,
		.partition = partition,
		.first = lane->first_unsynced,
		.deadline = deadline,
	};
	int error;

	if (!lane->unsynced)
		return 0;
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync);
	if (weir_gave_up(error))
		return error;
	if (error == -ENOLINK && producer->options.acks == WEIR_ACKS_REPLICATED)
		return confirm_singly(producer, lane, sync);
	for (uint32_t i = 0; error && i < receipts->count; i++) {
		struct weir_receipt *receipt = &held_at(receipts, i)->receipt;

		if (receipt->topic == topic && receipt->partition == partition &&
		    awaits_sync(producer, receipt))
			receipt->error = error;
	}
	if (error)
		receipts->sync_error = error;
	lane->unsynced = false;
	return error;
}

/* Fails only if the wait does: a failed sync belongs to the messages that it lost. */
static int sync_lanes(struct weir_producer *producer, uint64_t deadline)
{
	if (!producer->receipts.unsynced)
		return 0;
	for (uint32_t topic = 0; topic < producer->handle.topic_count; topic++) {
		for (uint32_t i = 0; i < producer->outlets[topic].lane_count; i++) {
			int error = weir_receipts_sync_lane(producer, topic, i, deadline);

			if (weir_gave_up(error))
				return error;
		}
	}
	producer->receipts.unsynced = false;
	return 0;
}

int weir_receipts_settle(struct weir_producer *producer, uint64_t position, uint64_t deadline)
{
	int error = weir_staging_drain(&producer->staging, position, deadline);

	if (!error)
		error = sync_lanes(producer, deadline);
	weir_receipts_deliver(producer);
	return error;
}

int weir_producer_flush(struct weir_producer *producer, int timeout_ms)
{
	int error = weir_producer_enter(producer);
	struct weir_receipts *receipts;
	uint64_t failures;

	if (!error)
		error = weir_receipts_settle(producer, producer->staging.head,
					     weir_deadline(timeout_ms));
	if (error)
		return error;
	receipts = &producer->receipts;
	failures = weir_once(producer->handle.control->failed);
	error = receipts->sync_error;
	if (failures != receipts->failures_seen)
		error = weir_once(producer->handle.control->error);
	receipts->failures_seen = failures;
	receipts->sync_error = 0;
	return error;
}

int weir_producer_poll(struct weir_producer *producer, int timeout_ms)
{
	int error = weir_producer_enter(producer);
	struct weir_receipts *receipts;
	struct weir_staging *staging;
	uint64_t before, oldest_end;

	if (error || !producer->options.on_receipt)
		return error;
	receipts = &producer->receipts;
	staging = &producer->staging;
	before = receipts->delivered;
	weir_receipts_deliver(producer);
	if (receipts->delivered != before)
		return (int)(receipts->delivered - before);

	oldest_end = staging->reusable;
	if (oldest_end < staging->head)
		oldest_end += weir_staging_entry(staging, oldest_end)->length;
	else if (!receipts->count)
		return 0;
	/* A mere look must not cut the linger time short. */
	if (!timeout_ms && !receipts->unsynced)
		return -EAGAIN;
	error = weir_receipts_settle(producer, oldest_end, weir_deadline(timeout_ms));
	return receipts->delivered != before ? (int)(receipts->delivered - before) : error;
}
