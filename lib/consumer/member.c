// SPDX-License-Identifier: MIT
/* Partitions that a group's member gains and gives up. */
#include "consumer.h"
#include "sys.h"

/* Process-wide, so that no consumer takes another's record for its own. */
static uint64_t generations;

static void announce(struct weir_consumer *consumer, uint32_t type,
		     const struct weir_cursor *cursor)
{
	const struct weir_consumer_options *options = &consumer->options;

	if (!options->on_assignment)
		return;
	consumer->member.in_callback = true;
	weir_member_pulse(consumer->handle.control, false);
	options->on_assignment(consumer, type, cursor->topic, cursor->partition, options->context);
	weir_member_pulse(consumer->handle.control, true);
	consumer->member.in_callback = false;
}

/* Place a cursor that has no valid offset. Where @whence cannot, the caller must. */
static void place(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_seek seek = { .whence = options->whence, .value = options->from };

	if ((options->flags & WEIR_CONSUMER_NEED_OFFSET) ||
	    weir_consumer_move(consumer, cursor, seek)) {
		cursor->unplaced = true;
		consumer->behind = true;
	} else {
		/* Otherwise the next owner would start afresh, and not know what had been lost. */
		weir_commit_start(consumer, cursor);
	}
}

void weir_member_start_over(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	cursor->outrun = false;
	/* Any other place than the oldest record would skip more than was reported. */
	if (consumer->options.flags & WEIR_CONSUMER_NEED_OFFSET)
		place(consumer, cursor);
}

static int gain(struct weir_consumer *consumer, const struct weir_assignment *news)
{
	struct weir_attach given = {
		.topic = news->topic,
		.partition = news->partition,
		.cursor = news->cursor,
	};
	bool known = news->offset != WEIR_NO_OFFSET;
	struct weir_seek seek = {
		.whence = WEIR_SEEK_OFFSET,
		.value = known ? news->offset : news->start,
	};
	struct weir_cursor *cursor;
	int error = weir_consumer_make_places(consumer, news->topic, news->partition + 1);

	if (!error)
		error = weir_consumer_add_cursor(consumer, &given, seek);
	if (error)
		return error;
	cursor = weir_consumer_cursor(consumer, news->topic, news->partition);
	cursor->generation = __atomic_add_fetch(&generations, 1, __ATOMIC_RELAXED);
	cursor->committed = news->offset;
	cursor->outrun = known && news->offset < news->start;
	if (!known)
		place(consumer, cursor);
	announce(consumer, WEIR_GAINED, cursor);
	return 0;
}

static void give_up(struct weir_consumer *consumer, struct weir_cursor *cursor, uint32_t type)
{
	if (type == WEIR_LOST)
		cursor->generation = 0;
	announce(consumer, type, cursor);
	/* The poll or the close has committed already, but the callback may have sought. */
	if (type == WEIR_REVOKED && consumer->options.on_assignment)
		weir_commit_automatically(consumer);
	weir_consumer_remove_cursor(consumer, cursor);
}

static int apply(struct weir_consumer *consumer, const struct weir_assignment *news)
{
	struct weir_cursor *cursor = weir_consumer_cursor(consumer, news->topic, news->partition);
	int error;

	if (news->type != WEIR_GAINED) {
		if (cursor && cursor->id == news->cursor)
			give_up(consumer, cursor, news->type);
		return 0;
	}
	if (cursor)
		give_up(consumer, cursor, WEIR_LOST);
	error = gain(consumer, news);
	if (!weir_topic_is_gone(error))
		return error;
	/* The topic went before the caller heard of the gain. */
	weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH,
		       &(struct weir_attach){ .cursor = news->cursor });
	return 0;
}

static int check_places(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		const struct weir_cursor *cursor = consumer->cursors.all[i];

		if (!cursor->unplaced || consumer->handle.topics[cursor->topic].error)
			continue;
		consumer->loss = (struct weir_loss){
			.topic = cursor->topic,
			.partition = cursor->partition,
		};
		return -ERANGE;
	}
	return 0;
}

int weir_member_catch_up(struct weir_consumer *consumer)
{
	struct weir_member *member = &consumer->member;
	struct weir_assignment *news = &member->news;

	/* This ends the poll, with the records that it has. */
	if (consumer->loan.count)
		return -EAGAIN;
	for (;;) {
		int error = 0;

		if (!member->news_held)
			error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_ASSIGNMENT, news);
		if (error)
			return error == -EAGAIN ? check_places(consumer) : error;
		error = apply(consumer, news);
		member->news_held = error;
		if (error)
			return error;
		if (news->type == WEIR_GAINED && news->gap.cause)
			return weir_consumer_note_loss(consumer, news->topic, &news->gap);
	}
}

void weir_member_lose_topic(struct weir_consumer *consumer, uint32_t topic)
{
	const struct weir_inlet *inlet = &consumer->inlets[topic];

	for (uint32_t i = 0; i < inlet->partitions; i++)
		if (inlet->cursors[i])
			give_up(consumer, inlet->cursors[i], WEIR_LOST);
}

/* Move each cursor back to its first record that the caller never asked for. */
static void give_back_unreached(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->loan.count; i++) {
		const struct weir_slot *slot = &consumer->loan.slots[i];
		struct weir_cursor *cursor = weir_consumer_cursor(consumer, slot->record.topic,
								  slot->record.partition);
		uint64_t offset = slot->record.offset;

		if (!cursor || slot->reached == consumer->cursors.poll ||
		    offset >= cursor->walk.next)
			continue;
		/* What the caller has committed by hand stays so. */
		if (cursor->committed <= offset || cursor->committed > cursor->walk.next)
			cursor->walk.next = offset;
	}
}

int weir_member_leave(struct weir_consumer *consumer)
{
	const struct weir_cursors *cursors = &consumer->cursors;
	int error;

	if (!cursors->count)
		return 0;
	give_back_unreached(consumer);
	weir_commit_automatically(consumer);
	error = weir_commit_collect(consumer);
	/* No detach: the kernel would only give the partition back to a member that is still there. */
	for (uint32_t i = 0; i < cursors->count; i++)
		announce(consumer, error == -ESTALE ? WEIR_LOST : WEIR_REVOKED, cursors->all[i]);
	weir_commit_automatically(consumer);
	return error == -ESTALE ? error : 0;
}

void weir_member_begin_poll(struct weir_consumer *consumer)
{
	const struct weir_cursors *cursors = &consumer->cursors;

	/* Whatever makes this fail, the poll goes on to find and to report. */
	weir_commit_automatically(consumer);
	if (!consumer->member.gave)
		return;
	for (uint32_t i = 0; i < cursors->count; i++)
		cursors->all[i]->poll_start = cursors->all[i]->walk.next;
}

void weir_member_end_poll(struct weir_consumer *consumer)
{
	const struct weir_loan *loan = &consumer->loan;

	for (uint32_t i = 0; i < loan->count; i++) {
		struct weir_record *record = &loan->slots[i].record;

		record->generation =
			consumer->inlets[record->topic].cursors[record->partition]->generation;
	}
	consumer->member.gave = loan->count;
	weir_member_pulse(consumer->handle.control, !loan->count);
}
