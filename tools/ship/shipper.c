// SPDX-License-Identifier: GPL-2.0
/*
 * One batch is under way at a time, so the order holds, and an outage takes no more memory than
 * that: the backlog stays in the topics.
 */
#include <sys/param.h>
#include <sys/random.h>

#include "../common/group.h"
#include "../common/signals.h"
#include "../common/system.h"
#include "../weir/record/drop_notice.h"
#include "refused.h"
#include "shipper.h"

#define BACKOFF_MIN_MS 500
#define BACKOFF_MAX_MS 30000
/* While it waits, it answers its group this often. */
#define HEARTBEAT_MS 500

static struct weir_consumer *consumer_of(const struct shipper *shipper)
{
	return shipper->tail.sources.consumer;
}

static struct item *add_item(struct shipper *shipper, const struct record_view *view)
{
	uint32_t topic = view->record->topic;
	struct item item = { .entry = entry_copy(view, view->record->offset),
			     .topic = shipper->tail.sources.names[topic],
			     .topic_id = weir_consumer_topic(consumer_of(shipper), topic)->id };

	if (!shipper->count)
		shipper->send_at = steady_time() + shipper->linger_ms * NS_PER_MS;
	if (shipper->count == shipper->capacity) {
		shipper->capacity = 2 * shipper->capacity + 64;
		shipper->items =
			must(reallocarray(shipper->items, shipper->capacity, sizeof(item)));
	}
	shipper->items[shipper->count] = item;
	shipper->bytes += item.entry->size;
	return &shipper->items[shipper->count++];
}

/* A commit covers every earlier offset, so it stops before the pieces of an unfinished line. */
static void on_line(const struct record_view *view, uint64_t last_offset, void *context)
{
	struct shipper *shipper = context;

	add_item(shipper, view)->commit_to =
		MIN(last_offset + 1, pieces_first_held(&shipper->tail.pieces, view->record));
}

/* Those downstream hear of a loss by a drop notice, like the module's. */
static void on_loss(const struct weir_loss *loss, void *context)
{
	static const char *const causes[] = { [WEIR_LOSS_OVERRUN] = "overrun",
					      [WEIR_LOSS_DAMAGE] = "damage",
					      [WEIR_LOSS_TRIMMED] = "trimmed" };
	struct shipper *shipper = context;
	const char *topic = shipper->tail.sources.names[loss->topic];
	const char *cause = loss->cause < ARRAY_SIZE(causes) ? causes[loss->cause] : NULL;
	const struct words count = format_words("%" PRIu64, (uint64_t)loss->count);
	const struct weir_sender self = own_sender("weir-ship");
	struct weir_header headers[DROP_HEADERS];
	struct weir_record notice = { .offset = loss->first,
				      .time = wall_time(),
				      .topic = loss->topic,
				      .partition = loss->partition,
				      .header_count = DROP_HEADERS };
	char *text;

	report_loss(topic, loss);
	/* A rewind skips nothing. */
	if (!cause)
		return;
	text = format_text(
		"weir: lost %s records of '%s' partition %u before they were shipped: %s",
		count.text, topic, loss->partition, cause);
	drop_headers(headers, count.text, cause);
	notice.value = text;
	notice.value_length = strlen(text);
	add_item(shipper,
		 &(struct record_view){ .record = &notice, .headers = headers, .sender = &self })
		->is_notice = true;
	free(text);
	shipper->metrics->lost += loss->count;
	if (!shipper->tail.sources.follow)
		shipper->tail.status = EXIT_FAILURE;
}

/* The partition's next owner reads an unfinished line's pieces again. */
static void on_assignment(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
			  uint32_t partition, void *context)
{
	struct shipper *shipper = context;
	struct split_line *line;

	(void)consumer;
	if (type == WEIR_GAINED)
		return;
	pieces_give_up(&shipper->tail.pieces, topic, partition);
	while ((line = pieces_take(&shipper->tail.pieces)))
		split_line_free(line);
}

static void set_paused(const struct shipper *shipper, bool paused)
{
	const struct sources *sources = &shipper->tail.sources;

	for (size_t i = 0; i < sources->count; i++)
		if (sources->all[i].number >= 0)
			(paused ? weir_consumer_pause :
				  weir_consumer_resume)(sources->consumer, sources->all[i].number,
							WEIR_ALL_PARTITIONS);
}

/* Wait, and keep polling with every partition paused: a member that does not poll is expelled. */
static void wait_in_group(struct shipper *shipper, int64_t ms)
{
	int64_t until = steady_time() + ms * NS_PER_MS, left;

	set_paused(shipper, true);
	do {
		int result;

		shipper->tail.paused_at = steady_time();
		result = tail_step(&shipper->tail);
		shipper->stopped |= result == -ESHUTDOWN;
		shipper->deleted |= result == -ENODEV;
		left = MAX(until - steady_time(), 0) / NS_PER_MS;
		wait_for_events(NULL, 0, (int)MIN(left, HEARTBEAT_MS), 0);
	} while (left && !stop_signal());
	set_paused(shipper, false);
}

/* It doubles, and is spread so that many hosts do not come back at one moment. */
static int64_t backoff_ms(unsigned int attempt)
{
	int64_t most = MIN((int64_t)BACKOFF_MIN_MS << MIN(attempt, 16), BACKOFF_MAX_MS);
	uint16_t chance = 0;

	if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) < 0)
		return most;
	return most / 2 + chance % (most / 2 + 1);
}

/* Send until the answer is not UNAVAILABLE, or the time for that is over. */
static struct answer send_patiently(struct shipper *shipper, size_t count)
{
	for (unsigned int attempt = 0;; attempt++) {
		struct answer answer = { ACCEPTED };
		int64_t wait_ms, waited_ms;

		shipper->sink->send(shipper->sink, shipper->items, count, &answer);
		shipper->metrics->failures += answer.verdict >= UNAVAILABLE;
		if (answer.verdict != UNAVAILABLE || stop_signal())
			return answer;
		shipper->outage_began = shipper->outage_began ?: steady_time();
		wait_ms = MAX(backoff_ms(attempt), answer.retry_after_ms);
		waited_ms = (steady_time() - shipper->outage_began) / NS_PER_MS;
		if (shipper->retry_ms >= 0 && waited_ms + wait_ms > shipper->retry_ms)
			return answer;
		if (!attempt)
			note("cannot ship for now, and will try again: %s", answer.reason);
		wait_in_group(shipper, wait_ms);
		if (stop_signal())
			return answer;
	}
}

/* A commit fails only if the partition has gone to another member, who then repeats its lines. */
static void settle(struct shipper *shipper, size_t count)
{
	for (const struct item *item = shipper->items; item < shipper->items + count; item++) {
		struct weir_record upto = item->entry->record;

		upto.offset = item->commit_to - 1;
		if (item->commit_to && consumer_of(shipper))
			weir_consumer_commit_record(consumer_of(shipper), &upto);
		shipper->bytes -= item->entry->size;
		free(item->entry);
	}
	shipper->count -= count;
	memmove(shipper->items, shipper->items + count, shipper->count * sizeof(*shipper->items));
}

static void count_accepted(struct shipper *shipper, size_t count, const struct answer *answer)
{
	static char last_warning[sizeof(answer->reason)];

	if (shipper->outage_began)
		note("shipping again, after %s",
		     seconds_words((steady_time() - shipper->outage_began) / NS_PER_MS).text);
	shipper->outage_began = 0;
	if (!answer->rejected && *answer->reason && strcmp(answer->reason, last_warning) != 0)
		note("the receiver warns: %s", strcpy(last_warning, answer->reason));
	for (size_t i = 0; i < count; i++)
		shipper->metrics->bytes += shipper->items[i].entry->record.value_length;
	shipper->metrics->records += count - answer->rejected;
	shipper->metrics->last_success = wall_time() / NS_PER_SECOND;
}

static int keep(struct shipper *shipper, size_t count, uint64_t refused, const char *reason)
{
	int status = keep_refused(shipper->refused_topic, shipper->tail.sources.options.group,
				  shipper->items, count, reason);

	shipper->metrics->refused += status ? 0 : refused;
	return status;
}

/* Settle the first @count items. A batch that is refused is halved, until its fault stands alone. */
static int deliver(struct shipper *shipper, size_t count)
{
	struct answer answer = send_patiently(shipper, count);
	int status = EXIT_SUCCESS;

	if (answer.verdict == REFUSED && count > 1) {
		wait_in_group(shipper, 0);
		return stop_signal() || deliver(shipper, count / 2) ||
		       deliver(shipper, count - count / 2);
	}
	if (answer.verdict >= UNAVAILABLE)
		return stop_signal() ? EXIT_FAILURE :
				       fail("cannot ship: %s. Nothing of this batch is committed",
					    answer.reason);
	if (answer.verdict == ACCEPTED)
		count_accepted(shipper, count, &answer);
	if (answer.verdict == REFUSED) {
		status = keep(shipper, 1, 1, answer.reason);
	} else if (answer.rejected) {
		/* It must not be sent again, and the answer does not say which were rejected. */
		char *reason = format_text("the receiver rejected %" PRIu64 " of %zu records%s%s",
					   answer.rejected, count, *answer.reason ? ": " : "",
					   answer.reason);

		status = keep(shipper, count, answer.rejected, reason);
		free(reason);
	}
	if (!status)
		settle(shipper, count);
	return status;
}

static size_t next_batch(const struct shipper *shipper)
{
	size_t count = 1, bytes = shipper->items->entry->size;

	for (; count < MIN(shipper->count, shipper->batch_records); count++) {
		bytes += shipper->items[count].entry->size;
		if (bytes > shipper->batch_bytes)
			break;
	}
	return count;
}

static bool is_due(const struct shipper *shipper)
{
	return shipper->count >= shipper->batch_records || shipper->bytes >= shipper->batch_bytes ||
	       steady_time() >= shipper->send_at;
}

/* Send the batches that are due, or with @all every one. Returns an exit status. */
static int flush(struct shipper *shipper, bool all)
{
	while (shipper->count && (all || is_due(shipper)))
		if (stop_signal() || deliver(shipper, next_batch(shipper)))
			return EXIT_FAILURE;
	/* This covers what a filter left out, and losses. */
	if (!shipper->count && !shipper->tail.pieces.count && consumer_of(shipper))
		weir_consumer_commit(consumer_of(shipper));
	return EXIT_SUCCESS;
}

static void await_lines(const struct shipper *shipper)
{
	struct weir_consumer *consumer = consumer_of(shipper);
	struct pollfd ready = { .fd = consumer ? weir_consumer_fd(consumer) : -1,
				.events = POLLIN };
	unsigned int timeout_ms = tail_timeout(&shipper->tail);

	if (shipper->count)
		timeout_ms = MIN(timeout_ms,
				 MAX(shipper->send_at - steady_time(), 0) / NS_PER_MS + 1);
	wait_for_events(&ready, 1, (int)timeout_ms, 0);
}

static void drop_items(struct shipper *shipper)
{
	while (shipper->count)
		free(shipper->items[--shipper->count].entry);
	shipper->bytes = 0;
}

/* Returns 1 to go on, 0 at the end, and -1 after a failure. */
static int step(struct shipper *shipper)
{
	struct tail *tail = &shipper->tail;
	int result = shipper->stopped ? -ESHUTDOWN : shipper->deleted ? -ENODEV : tail_step(tail);

	shipper->deleted = false;
	/* Nothing can be committed now, and the group will be given these lines again. */
	if (result == -ESHUTDOWN) {
		drop_items(shipper);
		shipper->stopped = false;
		return tail_reopen(tail) ? -1 : 1;
	}
	/* A line that is still being written is left for the next run, but not one that was abandoned. */
	for (size_t i = 0; result == -ENODATA && i < tail->pieces.count; i++)
		if (llabs(wall_time() - split_line_last(tail->pieces.lines[i])->time) >
		    PIECE_WAIT_NS)
			tail->pieces.lines[i]->ended = true;
	if (result == -ENODATA)
		tail_give_ended(tail);
	if (flush(shipper, result < 0 && result != -EAGAIN))
		return -1;
	if (shipper->stopped)
		return 1;
	if (result == -ENODEV)
		tail->status |= sources_drop_deleted(&tail->sources);
	else if (result == -EAGAIN)
		await_lines(shipper);
	else if (result < 0)
		return 0;
	return sources_rescan(&tail->sources) ? -1 : 1;
}

int shipper_run(struct shipper *shipper)
{
	struct tail *tail = &shipper->tail;
	struct weir_consumer_options *options = &tail->sources.options;
	int state = 1;

	tail->on_line = on_line;
	tail->on_loss = on_loss;
	tail->context = shipper;
	options->on_assignment = on_assignment;
	options->context = shipper;
	options->flags |= WEIR_CONSUMER_MANUAL_COMMIT | WEIR_CONSUMER_MERGE |
			  (tail->sources.follow ? 0 : WEIR_CONSUMER_TO_END);
	if (sources_open(&tail->sources))
		return EXIT_FAILURE | tail_close(tail);
	shipper->metrics = service_metrics_open(SERVICE_SHIP, options->group);
	notify_ready();
	while (state > 0 && !stop_signal())
		state = step(shipper);
	if (state < 0 && !stop_signal())
		tail->status = EXIT_FAILURE;
	drop_items(shipper);
	free(shipper->items);
	if (consumer_of(shipper) && !shipper->stopped)
		tail->status |= sync_group(consumer_of(shipper), options->group);
	return tail_close(tail);
}
