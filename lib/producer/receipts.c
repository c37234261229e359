// SPDX-License-Identifier: MIT
/*
 * What became of a producer's messages. A staged message's result is in its ring
 * entry and a direct one's is held here; the two are delivered in sending order.
 */
#include "core/sys.h"
#include "producer.h"

/* The most ranges of offsets that are kept for one partition between two flushes. */
#define RUNS_MAX 65536

static struct weir_held_receipt *held_at(struct weir_receipts *receipts, uint32_t index)
{
	return &receipts->held[(receipts->first + index) % WEIR_RECEIPTS_HELD];
}

/*
 * Note that @offset is ours. If no new range can be added, the last one grows to cover other
 * producers' records, and may then fail because of them.
 */
static void add_to_runs(struct weir_direct_partition *part, uint64_t offset)
{
	if (!part->unsynced) {
		part->run_count = 0;
		part->run.first = offset;
	} else if (offset != part->run.end && part->run_count < RUNS_MAX &&
		   !weir_array_extend(&part->runs, part->run_count, sizeof(part->run))) {
		part->runs[part->run_count++] = part->run;
		part->run.first = offset;
	}
	part->run.end = offset + 1;
}

void weir_receipts_add(struct weir_producer *producer, const struct weir_prepared *prepared,
		       uint64_t offset)
{
	struct weir_direct_partition *part =
		&producer->topics[prepared->topic].parts[prepared->partition];
	struct weir_receipts *receipts = &producer->receipts;

	if (producer->options.acks == WEIR_ACKS_REPLICATED)
		add_to_runs(part, offset);
	if (producer->options.acks > WEIR_ACKS_APPENDED && !part->unsynced) {
		part->first_unsynced = offset;
		part->unsynced = true;
		receipts->unsynced = true;
	}
	if (!producer->options.on_receipt)
		return;
	*held_at(receipts, receipts->count++) = (struct weir_held_receipt){
		.receipt.cookie = prepared->cookie,
		.receipt.offset = offset,
		.receipt.topic = prepared->topic,
		.receipt.partition = prepared->partition,
		.after = producer->staging.head,
	};
}

static bool awaits_sync(const struct weir_producer *producer, const struct weir_receipt *receipt)
{
	const struct weir_direct_partition *part =
		&producer->topics[receipt->topic].parts[receipt->partition];

	return part->unsynced && receipt->offset >= part->first_unsynced;
}

/*
 * These two take the oldest receipt of their kind if it is due. With an @error they take it even if
 * it is not, with that as its result.
 */
static bool take_held(struct weir_producer *producer, int error, struct weir_receipt *receipt)
{
	struct weir_receipts *receipts = &producer->receipts;

	*receipt = held_at(receipts, 0)->receipt;
	if (awaits_sync(producer, receipt)) {
		if (!error)
			return false;
		receipt->error = error;
	}
	receipts->first++;
	receipts->count--;
	return true;
}

static bool take_staged(struct weir_staging *staging, int error, struct weir_receipt *receipt)
{
	const struct weir_staged *entry;
	int64_t result;
	bool done;

	if (staging->reusable >= staging->head)
		return false;
	done = staging->reusable < weir_staging_done(staging);
	if (!done && !error)
		return false;
	entry = weir_staging_entry(staging, staging->reusable);
	result = done ? entry->result : error;
	*receipt = (struct weir_receipt){
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the cookie was the caller's pointer */
		.cookie = (void *)(uintptr_t)entry->cookie,
		.offset = result < 0 ? 0 : result,
		.topic = entry->topic,
		.partition = entry->partition,
		.error = result < 0 ? (int)result : 0,
	};
	staging->reusable += entry->length;
	return true;
}

void weir_receipts_deliver(struct weir_producer *producer, int error)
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

		if (!(held ? take_held(producer, error, &receipt) :
			     take_staged(staging, error, &receipt)))
			break;
		receipts->delivered++;
		producer->options.on_receipt(&receipt, producer->options.context);
	}
	producer->in_callback = false;
	__atomic_store_n(&producer->handle.control->reaped, staging->reusable, __ATOMIC_RELAXED);
}

static int confirm(struct weir_producer *producer, struct weir_sync sync, struct weir_run run)
{
	sync.first = run.first;
	sync.end = run.end;
	return weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync);
}

/*
 * The followers have not confirmed everything from our first unsynced offset on. The fault may lie
 * with another producer's record, or with only one of ours, so ask about ours one by one. Returns
 * the outcome of our last record.
 */
static int confirm_singly(struct weir_producer *producer, struct weir_direct_partition *part,
			  struct weir_sync sync)
{
	struct weir_receipts *receipts = &producer->receipts;
	int error, failure = 0;

	for (uint32_t i = 0; i <= part->run_count; i++) {
		error = confirm(producer, sync, i < part->run_count ? part->runs[i] : part->run);
		if (weir_wait_failed(error))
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
		if (weir_wait_failed(error))
			return error;
		receipt->error = error ? -ENOLINK : 0;
	}
	error = confirm(producer, sync, (struct weir_run){ part->run.end - 1, part->run.end });
	if (weir_wait_failed(error))
		return error;
	if (failure)
		receipts->sync_error = failure;
	part->unsynced = false;
	return error ? -ENOLINK : 0;
}

int weir_receipts_sync_partition(struct weir_producer *producer, uint32_t topic, uint32_t partition,
				 uint64_t deadline)
{
	struct weir_direct_partition *part = &producer->topics[topic].parts[partition];
	struct weir_receipts *receipts = &producer->receipts;
	struct weir_sync sync = {
		.topic = topic,
		.partition = partition,
		.first = part->first_unsynced,
		.deadline = deadline,
	};
	int error;

	if (!part->unsynced)
		return 0;
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync);
	if (weir_wait_failed(error))
		return error;
	if (error == -ENOLINK && producer->options.acks == WEIR_ACKS_REPLICATED)
		return confirm_singly(producer, part, sync);
	for (uint32_t i = 0; error && i < receipts->count; i++) {
		struct weir_receipt *receipt = &held_at(receipts, i)->receipt;

		if (receipt->topic == topic && receipt->partition == partition &&
		    awaits_sync(producer, receipt))
			receipt->error = error;
	}
	if (error)
		receipts->sync_error = error;
	part->unsynced = false;
	return error;
}

/* Sync every direct partition. Only a failed wait is returned: other errors go in receipts. */
static int sync_partitions(struct weir_producer *producer, uint64_t deadline)
{
	if (!producer->receipts.unsynced)
		return 0;
	for (uint32_t topic = 0; topic < producer->handle.topic_count; topic++) {
		for (uint32_t i = 0; i < producer->topics[topic].part_count; i++) {
			int error = weir_receipts_sync_partition(producer, topic, i, deadline);

			if (weir_wait_failed(error))
				return error;
		}
	}
	producer->receipts.unsynced = false;
	return 0;
}

int weir_receipts_wait(struct weir_producer *producer, uint64_t position, uint64_t deadline)
{
	int error = weir_staging_drain(&producer->staging, position, deadline);

	if (!error)
		error = sync_partitions(producer, deadline);
	weir_receipts_deliver(producer, 0);
	return error;
}

int weir_producer_flush(struct weir_producer *producer, int timeout_ms)
{
	int error = weir_producer_enter(producer);
	struct weir_receipts *receipts;
	uint64_t failures;

	if (!error)
		error = weir_receipts_wait(producer, producer->staging.head,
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
	weir_receipts_deliver(producer, 0);
	if (receipts->delivered != before)
		return (int)(receipts->delivered - before);

	oldest_end = staging->reusable;
	if (oldest_end < staging->head)
		oldest_end += weir_staging_entry(staging, oldest_end)->length;
	else if (!receipts->count)
		return 0;
	/*
	 * A poll that does not wait must not force a drain, which would cut the linger time short.
	 */
	if (!timeout_ms && !receipts->unsynced)
		return -EAGAIN;
	error = weir_receipts_wait(producer, oldest_end, weir_deadline(timeout_ms));
	return receipts->delivered != before ? (int)(receipts->delivered - before) : error;
}
