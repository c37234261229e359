// SPDX-License-Identifier: MIT
/* What a worker says of the records that it has taken. */
#include "consumer.h"
#include "sys.h"

#define BACKOFF_MAX_MS 3600000U

int weir_settle(struct weir_consumer *consumer, const struct weir_cursor *cursor,
		struct weir_settle settle)
{
	int error;

	settle.cursor = cursor->id;
	error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_SETTLE, &settle);
	if (error || settle.verdict != WEIR_ACK || !consumer->chain.count)
		return error;
	for (uint32_t i = 1; i <= settle.count; i++)
		weir_consumer_tell_commit(consumer, cursor->topic, cursor->partition,
					  settle.first + i);
	return 0;
}

static int enter(const struct weir_consumer *consumer, const struct weir_record *record)
{
	return record ? weir_consumer_enter_as(consumer, WEIR_WORKER) : -EINVAL;
}

static int settle_one(struct weir_consumer *consumer, const struct weir_record *record,
		      uint32_t verdict, uint32_t ms)
{
	struct weir_cursor *cursor = weir_consumer_cursor(consumer, record->topic,
							  record->partition);
	struct weir_settle settle = {
		.verdict = verdict, .first = record->offset, .count = 1, .ms = ms
	};

	return cursor ? weir_settle(consumer, cursor, settle) : -ESTALE;
}

int weir_consumer_ack(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = enter(consumer, record);

	return error ? error : settle_one(consumer, record, WEIR_ACK, 0);
}

int weir_consumer_return(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = enter(consumer, record);

	return error ? error : settle_one(consumer, record, WEIR_RETURN, 0);
}

int weir_consumer_extend(struct weir_consumer *consumer, const struct weir_record *record,
			 uint32_t lease_ms)
{
	int error = enter(consumer, record);

	if (error)
		return error;
	return settle_one(consumer, record, WEIR_EXTEND,
			  lease_ms ? lease_ms : consumer->options.lease_ms);
}

int weir_settle_reject(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = 0;

	if (consumer->worker.dead_letters) {
		/* One that is another's by now must not become a dead letter. */
		error = settle_one(consumer, record, WEIR_EXTEND, consumer->options.lease_ms);
		if (!error)
			error = weir_dead_letter_send(consumer, record);
	}
	return error ? error : settle_one(consumer, record, WEIR_ACK, 0);
}

/* @record may be a copy. What a reject can work from, or NULL if the bytes have gone back. */
static const struct weir_record *rejectable(const struct weir_consumer *consumer,
					    const struct weir_record *record)
{
	if (!consumer->worker.dead_letters)
		return record;
	for (uint32_t i = 0; i < consumer->loan.count; i++) {
		const struct weir_record *lent = &consumer->loan.slots[i].record;

		if (lent->offset == record->offset && lent->partition == record->partition &&
		    lent->topic == record->topic)
			return lent;
	}
	return NULL;
}

int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_record *record)
{
	int error = enter(consumer, record);

	if (error)
		return error;
	record = rejectable(consumer, record);
	return record ? weir_settle_reject(consumer, record) : -EINVAL;
}

static int release(struct weir_consumer *consumer, const struct weir_record *record, uint32_t ms)
{
	struct weir_worker *worker = &consumer->worker;
	int error = settle_one(consumer, record, WEIR_RELEASE, ms);

	if (!error)
		worker->due_by = weir_max(worker->due_by,
					  weir_now(CLOCK_MONOTONIC) + ms * NSEC_PER_MSEC);
	return error;
}

static uint32_t backoff(uint64_t first_ms, uint32_t deliveries)
{
	return weir_min(first_ms << weir_min(weir_max(deliveries, 1) - 1, 32), BACKOFF_MAX_MS);
}

int weir_consumer_release(struct weir_consumer *consumer, const struct weir_record *record,
			  int delay_ms)
{
	const struct weir_record *lent;
	int error = enter(consumer, record);

	if (error)
		return error;
	if (delay_ms >= 0)
		return release(consumer, record, delay_ms);
	if (!consumer->options.attempts || record->deliveries < consumer->options.attempts)
		return release(consumer, record,
			       backoff(consumer->options.backoff_ms, record->deliveries));
	/* Without its bytes, leave the rejecting to whoever takes it next. */
	lent = rejectable(consumer, record);
	return lent ? weir_settle_reject(consumer, lent) : release(consumer, record, 0);
}
