// SPDX-License-Identifier: MIT
/*
 * What a worker does with a job that failed: release it to be tried again after a delay, or
 * reject it once its attempts are spent.
 */
#include <stdio.h>

#include "ext.h"

#define BACKOFF_MAX_MS 3600000U

/* How many bytes of @text the kernel keeps, without splitting a UTF-8 character. */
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
	return weir_settle_record(consumer, record, settle);
}

/* Move the job to the dead-letter topic, drop it, or keep it. @flags are WEIR_SETTLE_*. */
static int reject(struct weir_consumer *consumer, const struct weir_record *record,
		  const char *reason, uint32_t flags)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_producer *dead_letters = weir_ext_consumer(consumer)->dead_letter.producer;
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
		error = weir_consumer_ack(consumer, record);
	if (!error && options->on_reject)
		options->on_reject(record, outcome, reason, options->context);
	return error;
}

int weir_consumer_reject_because(struct weir_consumer *consumer, const struct weir_record *record,
				 const char *reason)
{
	int error = weir_worker_enter(consumer, record);

	return error ? error : reject(consumer, record, reason ? reason : "", 0);
}

int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_record *record)
{
	return weir_consumer_reject_because(consumer, record, NULL);
}

static int release(struct weir_consumer *consumer, const struct weir_record *record, uint32_t ms)
{
	struct weir_worker *worker = &consumer->worker;
	struct weir_settle settle = { .verdict = WEIR_RELEASE, .ms = ms };
	int error = weir_settle_record(consumer, record, settle);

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
	int error = weir_worker_enter(consumer, record);
	uint32_t attempt;

	if (error)
		return error;
	attempt = weir_attempt_of(record);
	if (!consumer->options.attempts || attempt < consumer->options.attempts)
		return release(consumer, record, backoff(consumer->options.backoff_ms, attempt));
	return reject(consumer, record, reason ? reason : "its attempts are spent", 0);
}

int weir_consumer_release(struct weir_consumer *consumer, const struct weir_record *record,
			  int delay_ms)
{
	int error = weir_worker_enter(consumer, record);

	if (delay_ms < 0)
		return weir_consumer_retry(consumer, record, NULL);
	return error ? error : release(consumer, record, delay_ms);
}

/* Reject the jobs that were just taken, rather than lend them, if they have no attempt left. */
static int reject_spent(struct weir_consumer *consumer, uint32_t first,
			const struct weir_take *take)
{
	const char *reason = take->flags & WEIR_TAKE_ABANDONED ?
				     "its worker died or stalled during the last attempt" :
				     "its attempts are spent";
	struct weir_poll_batch *batch = &consumer->batch;
	int error = 0;

	if (weir_attempt_of(&batch->slots[first].record) <= consumer->options.attempts)
		return 0;
	for (uint32_t i = first; (!error || error == -ESTALE) && i < batch->count; i++)
		error = reject(consumer, &batch->slots[i].record, reason, WEIR_SETTLE_UNTRIED);
	batch->count = first;
	if (!first)
		weir_consumer_take_back(consumer);
	/* -ESTALE means only that another worker has the job by now. */
	return error && error != -ESTALE ? error : 1;
}

int weir_retry_start(struct weir_consumer *consumer, int node)
{
	struct weir_dead_letter *dead_letter = &weir_ext_consumer(consumer)->dead_letter;
	const char *topic = consumer->options.dead_letter;

	consumer->hooks.on_take = consumer->options.attempts ? reject_spent : NULL;
	return topic ? weir_dead_letter_open(dead_letter, topic, node) : 0;
}
