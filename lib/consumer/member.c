// SPDX-License-Identifier: MIT
/* Partitions that a group's member gains and gives up. */
#include "consumer.h"
#include "core/sys.h"

/* Numbers the assignments of the whole process, so that no two consumers share a generation. */
static uint64_t generations;

static void call_on_assignment(struct weir_consumer *consumer, uint32_t type,
			       const struct weir_cursor *cursor)
{
	const struct weir_consumer_options *options = &consumer->options;

	if (!options->on_assignment)
		return;
	consumer->member.in_callback = true;
	weir_member_heartbeat(consumer->handle.control, false);
	options->on_assignment(consumer, type, cursor->topic, cursor->partition, options->context);
	weir_member_heartbeat(consumer->handle.control, true);
	consumer->member.in_callback = false;
}

/* Start a cursor whose group has no valid offset at @whence, or else make the caller seek. */
static void reset_offset(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_seek seek = { .whence = options->whence, .value = options->from };

	if ((options->flags & WEIR_CONSUMER_NEED_OFFSET) ||
	    weir_consumer_move(consumer, cursor, seek)) {
		cursor->needs_seek = true;
		consumer->out_of_date = true;
	} else {
		/*
		 * Commit the start, or the partition's next owner would choose its own and miss
		 * records.
		 */
		weir_commit_start(consumer, cursor);
	}
}

void weir_member_start_over(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	cursor->offset_retired = false;
	/*
	 * Otherwise go on from the oldest record, since @whence could skip more than was reported.
	 */
	if (consumer->options.flags & WEIR_CONSUMER_NEED_OFFSET)
		reset_offset(consumer, cursor);
}

static int gain(struct weir_consumer *consumer, const struct weir_assignment *change)
{
	struct weir_attach given = {
		.topic = change->topic,
		.partition = change->partition,
		.cursor = change->cursor,
	};
	bool known = change->offset != WEIR_NO_OFFSET;
	struct weir_seek seek = {
		.whence = WEIR_SEEK_OFFSET,
		.value = known ? change->offset : change->start,
	};
	struct weir_cursor *cursor;
	int error = weir_consumer_grow_topic(consumer, change->topic, change->partition + 1);

	if (!error)
		error = weir_consumer_add_cursor(consumer, &given, seek);
	if (error)
		return error;
	cursor = weir_consumer_cursor(consumer, change->topic, change->partition);
	cursor->generation = __atomic_add_fetch(&generations, 1, __ATOMIC_RELAXED);
	cursor->committed = change->offset;
	cursor->offset_retired = known && change->offset < change->start;
	if (!known)
		reset_offset(consumer, cursor);
	call_on_assignment(consumer, WEIR_GAINED, cursor);
	return 0;
}

static void give_up(struct weir_consumer *consumer, struct weir_cursor *cursor, uint32_t type)
{
	if (type == WEIR_LOST)
		cursor->generation = 0;
	call_on_assignment(consumer, type, cursor);
	/* The poll or the close has committed already, but the callback may have sought. */
	if (type == WEIR_REVOKED && consumer->options.on_assignment)
		weir_commit_automatically(consumer, false);
	weir_consumer_remove_cursors(consumer, cursor->topic, cursor->partition);
}

static int apply(struct weir_consumer *consumer, const struct weir_assignment *change)
{
	struct weir_cursor *cursor = weir_consumer_cursor(consumer, change->topic,
							  change->partition);
	int error;

	if (change->type != WEIR_GAINED) {
		if (cursor && cursor->id == change->cursor)
			give_up(consumer, cursor, change->type);
		return 0;
	}
	if (cursor)
		give_up(consumer, cursor, WEIR_LOST);
	error = gain(consumer, change);
	if (!weir_topic_is_gone(error))
		return error;
	/* The topic went before the caller heard of the gain. */
	weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH,
		       &(struct weir_attach){ .cursor = change->cursor });
	return 0;
}

static int check_offsets(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		const struct weir_cursor *cursor = consumer->cursors.all[i];

		if (!cursor->needs_seek || consumer->handle.topics[cursor->topic].error)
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
	struct weir_assignment *change = &member->change;

	/* End the poll with the records that it has. The next poll applies the change. */
	if (consumer->batch.count)
		return -EAGAIN;
	for (;;) {
		int error = 0;

		if (!member->change_pending)
			error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_ASSIGNMENT, change);
		if (error)
			return error == -EAGAIN ? check_offsets(consumer) : error;
		error = apply(consumer, change);
		member->change_pending = error;
		if (error)
			return error;
		if (change->type == WEIR_GAINED && change->gap.cause)
			return weir_consumer_note_loss(consumer, change->topic, &change->gap);
	}
}

void weir_member_lose_topic(struct weir_consumer *consumer, uint32_t topic)
{
	const struct weir_consumer_topic *entry = &consumer->topics[topic];

	for (uint32_t i = 0; i < entry->partitions; i++)
		if (entry->cursors[i])
			give_up(consumer, entry->cursors[i], WEIR_LOST);
}

/* Move each cursor back to its first record that the caller never asked for. */
static void give_back_unreached(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->batch.count; i++) {
		const struct weir_slot *slot = &consumer->batch.slots[i];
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
	weir_commit_automatically(consumer, false);
	error = weir_commit_collect(consumer);
	/* Do not detach: the kernel would assign the partition to this member again. */
	for (uint32_t i = 0; i < cursors->count; i++)
		call_on_assignment(consumer, error == -ESTALE ? WEIR_LOST : WEIR_REVOKED,
				   cursors->all[i]);
	weir_commit_automatically(consumer, false);
	return error == -ESTALE ? error : 0;
}

void weir_member_begin_poll(struct weir_consumer *consumer)
{
	const struct weir_cursors *cursors = &consumer->cursors;

	/* Ignore a failure: the poll goes on to find its cause, and reports that. */
	weir_commit_automatically(consumer, false);
	if (!consumer->member.gave_records)
		return;
	for (uint32_t i = 0; i < cursors->count; i++)
		cursors->all[i]->poll_start = cursors->all[i]->walk.next;
}

void weir_member_end_poll(struct weir_consumer *consumer)
{
	const struct weir_poll_batch *batch = &consumer->batch;

	for (uint32_t i = 0; i < batch->count; i++) {
		struct weir_record *record = &batch->slots[i].record;

		record->generation =
			consumer->topics[record->topic].cursors[record->partition]->generation;
	}
	consumer->member.gave_records = batch->count;
	weir_member_heartbeat(consumer->handle.control, !batch->count);
}
