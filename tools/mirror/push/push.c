// SPDX-License-Identifier: GPL-2.0
/* weir mirror push: read as a group's member, as far as the buffer allows. */
#include <poll.h>
#include <sys/eventfd.h>

#include "../../common/group.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "push.h"

/* The buffer can be exceeded by one poll. */
#define POLL_RECORDS 32
#define POLLS_IN_A_ROW 32
#define TICK_MS 200
#define STOP_GRACE_NS (10 * NS_PER_SECOND)
/*
 * One of several topics may fill only this fraction of the buffer, so that a topic which Kafka will
 * not take leaves room for the others.
 */
#define SHARES_OF_BUFFER 4

static void on_assignment(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
			  uint32_t partition, void *context)
{
	struct push *push = context;
	struct local_partition *part = partition_find(push, topic, partition);

	(void)consumer;
	if (part) {
		/*
		 * Close the producer first: it points into these entries, and must not send
		 * alongside the partition's next owner.
		 */
		if (part->first != part->unsent)
			producer_close(push);
		partition_close(push, part);
	}
	if (type == WEIR_GAINED)
		partition_open(push, topic, partition);
}

/*
 * Pause the topics that have filled their share of the buffer, so that we can keep polling and stay
 * in the group. Returns whether any is paused.
 */
static bool pause_full_topics(struct push *push)
{
	size_t share = options.buffer / (push->sources.live > 1 ? SHARES_OF_BUFFER : 1);
	bool full = push->held >= options.buffer || stop_signal(), any = false;

	for (struct local_partition *part = push->parts; part; part = part->next) {
		struct local_topic *local = part->local;
		bool pause = full || local->held > share;

		if (pause && !local->paused)
			weir_consumer_pause(push->sources.consumer, part->topic,
					    WEIR_ALL_PARTITIONS);
		else if (!pause && local->paused)
			weir_consumer_resume(push->sources.consumer, part->topic,
					     WEIR_ALL_PARTITIONS);
		local->paused = pause;
		any |= pause;
	}
	return any;
}

static void take_batch(struct push *push, int count)
{
	struct local_partition *part = NULL;

	for (int i = 0; i < count; i++) {
		const struct weir_record *record = weir_consumer_record(push->sources.consumer, i);

		if (!part || part->topic != record->topic || part->partition != record->partition)
			part = partition_find(push, record->topic, record->partition);
		buffer_add(push, part, record);
	}
}

static void take_loss(struct push *push)
{
	const struct weir_loss *loss = weir_consumer_loss(push->sources.consumer);

	report_loss(push->sources.names[loss->topic], loss);
	if (loss->cause == WEIR_LOSS_REWOUND)
		return;
	push->lost += loss->count;
	push->loss_uncommitted = true;
	push->status = EXIT_FAILURE;
}

/* Returns -ENODATA at the end, -EAGAIN when it is time to sleep, and otherwise 0. */
static int read_records(struct push *push)
{
	for (int i = 0; i < POLLS_IN_A_ROW && push->sources.consumer; i++) {
		bool paused = pause_full_topics(push);
		int result = weir_consumer_poll(push->sources.consumer, 1, 0);

		if (result == -EAGAIN || result == -ENODATA || result == -EINTR)
			return result == -ENODATA && !paused ? -ENODATA : -EAGAIN;
		if (result > 0) {
			take_batch(push, result);
		} else if (result == -EPIPE || result == -EBADMSG || result == -ESTALE) {
			take_loss(push);
		} else if (result == -ENODEV) {
			push->status |= sources_drop_deleted(&push->sources);
			push->fatal = !push->sources.live && !push->sources.next_scan;
		} else {
			note("cannot read: %s", weir_strerror(result));
			push->fatal = true;
			return 0;
		}
	}
	return push->sources.consumer ? 0 : -EAGAIN;
}

/* Numbers start again in the consumer that follows one whose topics were all deleted. */
static void forget_topics(struct push *push)
{
	for (size_t i = 0; i < ARRAY_SIZE(push->locals); i++) {
		free(push->locals[i]);
		push->locals[i] = NULL;
	}
}

static void wait_for_work(struct push *push, bool for_records)
{
	struct pollfd watched[] = {
		{ .fd = push->wake_fd, .events = POLLIN },
		{ .fd = -1, .events = POLLIN },
	};
	eventfd_t count;

	if (for_records && push->sources.consumer)
		watched[1].fd = weir_consumer_fd(push->sources.consumer);
	poll(watched, ARRAY_SIZE(watched), TICK_MS);
	if (watched[0].revents)
		eventfd_read(push->wake_fd, &count);
}

/* No record may follow a loss, as after a trim, and the next run must not meet that loss again. */
static void commit_losses(struct push *push)
{
	if (!push->loss_uncommitted || push->held)
		return;
	weir_consumer_commit(push->sources.consumer);
	push->loss_uncommitted = false;
}

/* Returns whether all that was read is committed. */
static bool copy_records(struct push *push)
{
	int64_t stop_by = INT64_MAX;

	while (!push->fatal) {
		int result = read_records(push);
		size_t held = push->held;
		bool busy = producer_work(push) || !result;

		if (!push->sources.consumer)
			forget_topics(push);
		else
			commit_losses(push);
		if (!push->held && (result == -ENODATA || stop_signal()))
			return true;
		if (stop_signal() && stop_by == INT64_MAX)
			stop_by = steady_time() + STOP_GRACE_NS;
		if (steady_time() >= stop_by) {
			note("stopping before Kafka has confirmed everything; the next run sends that");
			break;
		}
		if ((push->held && has_timed_out(push->last_progress)) ||
		    sources_rescan(&push->sources))
			break;
		warn_of_backlog(push);
		/* Room that was just made may let a paused topic go on. */
		if (!busy && push->held == held)
			wait_for_work(push, result != -ENODATA);
	}
	return false;
}

/* Root's own group would confirm nothing for a follower that is declared as another user's. */
static int check_group(void)
{
	uint32_t other = other_user_of_group(options.group, options.topics);

	if (!other)
		return EXIT_SUCCESS;
	return fail("the group '%s' belongs to %s: push as that user, or declare root's with "
		    "'weir alter TOPIC --follower root:%s'",
		    options.group, user_name(other), options.group);
}

int run_push(void)
{
	static struct push push;
	struct weir_consumer_options *reading = &push.sources.options;

	push.sources.patterns = options.topics;
	push.sources.follow = options.follow;
	*reading = WEIR_INIT(weir_consumer_options, .group = options.group);
	reading->flags = WEIR_CONSUMER_MANUAL_COMMIT | (options.follow ? 0 : WEIR_CONSUMER_TO_END);
	reading->max_records = POLL_RECORDS;
	reading->poll_interval_ms = options.poll_interval_ms;
	reading->on_assignment = on_assignment;
	reading->context = &push;
	push.batch_size = settings_number("batch.size");
	push.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (push.wake_fd < 0)
		return fail("cannot make an eventfd: %s", strerror(errno));
	/* Bad settings show before joining the group takes partitions from anyone. */
	producer_work(&push);
	if (check_group() || dead_letters_open(&push) || sources_open(&push.sources))
		return EXIT_FAILURE;

	if (!copy_records(&push))
		push.status = EXIT_FAILURE;
	producer_close(&push);
	if (push.sources.consumer)
		push.status |= sync_group(push.sources.consumer, options.group);
	push.status |= sources_close(&push.sources);
	weir_producer_close(push.dead_letters);
	note("pushed %" PRIu64 ", skipped %" PRIu64 ", set aside %" PRIu64 ", lost %" PRIu64,
	     push.pushed, push.skipped, push.set_aside, push.lost);
	return push.status;
}
