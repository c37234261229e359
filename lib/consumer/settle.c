// SPDX-License-Identifier: MIT
/* What a worker says of the records that it has taken. */
#include <stdio.h>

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

static int settle_record(struct weir_consumer *consumer, const struct weir_record *record,
			 struct weir_settle settle)
{
	struct weir_cursor *cursor = weir_consumer_cursor(consumer, record->topic,
							  record->partition);
	int error;

	settle.first = record->offset;
	settle.count = 1;
	error = cursor ? weir_settle(consumer, cursor, settle) : -ESTALE;
	if (!error && settle.verdict != WEIR_EXTEND &&
	    weir_ticket_of(record) >= consumer->worker.first_ticket)
		consumer->worker.settled++;
	return error;
}

static int settle_one(struct weir_consumer *consumer, const struct weir_record *record,
		      uint32_t verdict, uint32_t ms)
{
	return settle_record(consumer, record,
			     (struct weir_settle){ .verdict = verdict, .ms = ms });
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

/* How much of @text the kernel keeps, without a part of a UTF-8 character. */
static uint32_t kept_length(const char *text)
{
	uint32_t length = strnlen(text, WEIR_REASON_MAX);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

static int keep_as_failed(struct weir_consumer *consumer, const struct weir_record *record,
			  const char *reason, uint32_t flags)
{
	struct weir_settle settle = { .verdict = WEIR_FAIL,
				      .reason_length = kept_length(reason),
				      .flags = flags };

	if (settle.reason_length)
		settle.reason = (uintptr_t)reason;
	return settle_record(consumer, record, settle);
}

int weir_settle_reject(struct weir_consumer *consumer, const struct weir_record *record,
		       const char *reason, uint32_t flags)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_producer *dead_letters = consumer->worker.dead_letters;
	uint32_t outcome = WEIR_REJECTION_KEPT;
	char longer[WEIR_REASON_MAX + 2];
	int error;

	if (dead_letters) {
		error = weir_dead_letter_send(consumer, record, reason);
		if (error == -ESTALE)
			return error;
		if (error) {
			const struct weir_topic_info *info = weir_producer_topic(dead_letters, 0);

			(void)snprintf(longer, sizeof(longer),
				       "the dead-letter topic '%s' did not take it (%s)%s%s",
				       info ? info->name : "", weir_strerror(error),
				       *reason ? "; " : "", reason);
			reason = longer;
		} else {
			outcome = WEIR_REJECTION_MOVED;
		}
	} else if (options->flags & WEIR_CONSUMER_DROP_FAILED) {
		outcome = WEIR_REJECTION_DROPPED;
	}
	if (outcome == WEIR_REJECTION_KEPT)
		error = keep_as_failed(consumer, record, reason, flags);
	else
		error = settle_one(consumer, record, WEIR_ACK, 0);
	if (!error && options->on_reject)
		options->on_reject(record, outcome, reason, options->context);
	return error;
}

int weir_consumer_reject_because(struct weir_consumer *consumer, const struct weir_record *record,
				 const char *reason)
{
	int error = enter(consumer, record);

	return error ? error : weir_settle_reject(consumer, record, reason ? reason : "", 0);
}

int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_record *record)
{
	return weir_consumer_reject_because(consumer, record, NULL);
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

int weir_consumer_retry(struct weir_consumer *consumer, const struct weir_record *record,
			const char *reason)
{
	int error = enter(consumer, record);
	uint32_t attempt;

	if (error)
		return error;
	attempt = weir_attempt_of(record);
	if (!consumer->options.attempts || attempt < consumer->options.attempts)
		return release(consumer, record, backoff(consumer->options.backoff_ms, attempt));
	return weir_settle_reject(consumer, record, reason ? reason : "its attempts are spent", 0);
}

int weir_consumer_release(struct weir_consumer *consumer, const struct weir_record *record,
			  int delay_ms)
{
	int error = enter(consumer, record);

	if (error)
		return error;
	return delay_ms < 0 ? weir_consumer_retry(consumer, record, NULL) :
			      release(consumer, record, delay_ms);
}
