// SPDX-License-Identifier: MIT
/* What a consumer keeps for each of its topics, as they join, grow and end. */
#include <stdlib.h>

#include "consumer.h"
#include "core/sys.h"

static int attach(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		  struct weir_seek seek)
{
	struct weir_attach attached = { .topic = topic, .partition = partition };
	int error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_ATTACH, &attached);

	if (error)
		return error;
	/*
	 * A worker needs no position, since each take gives one. It still sends a query, which
	 * makes the kernel append what write() has accepted.
	 */
	if (consumer->role == WEIR_WORKER)
		seek = (struct weir_seek){ .flags = WEIR_SEEK_QUERY };
	error = weir_consumer_add_cursor(consumer, &attached, seek);
	if (error)
		weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH,
			       &(struct weir_attach){ .cursor = attached.cursor });
	return error;
}

/* Attach to the partitions that are new, each at @start. A member's are assigned to it instead. */
static int attach_new_partitions(struct weir_consumer *consumer, uint32_t topic,
				 struct weir_seek start)
{
	uint32_t partitions = consumer->handle.topics[topic].info.partitions;
	bool all = !(consumer->options.flags & WEIR_CONSUMER_ONE_PARTITION);
	struct weir_consumer_topic *entry = &consumer->topics[topic];
	uint32_t next = entry->partitions;
	int error;

	if (consumer->role == WEIR_MEMBER || consumer->role == WEIR_STEERED)
		return 0;
	error = weir_consumer_grow_topic(consumer, topic, partitions);
	for (; !error && next < partitions; next++) {
		if (all || next == consumer->options.partition)
			error = attach(consumer, topic, next, start);
		if (error)
			entry->partitions = next;
	}
	return error;
}

static void drop_topic(struct weir_consumer *consumer, uint32_t topic)
{
	if (consumer->role == WEIR_MEMBER)
		weir_member_lose_topic(consumer, topic);
	weir_consumer_remove_cursors(consumer, topic, WEIR_ALL_PARTITIONS);
	free(consumer->topics[topic].cursors);
	consumer->topics[topic] = (struct weir_consumer_topic){ .dropped = true };
}

/* A cursor that a trim has passed must not read on in what it has fetched. */
static void forget_trimmed(struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->cursors.count; i++) {
		struct weir_cursor *cursor = consumer->cursors.all[i];

		if (cursor->walk.next >=
		    __atomic_load_n(&cursor->shared->trimmed, __ATOMIC_RELAXED))
			continue;
		weir_cursor_forget(cursor);
		consumer->schedule.stale = true;
	}
}

int weir_consumer_refresh(struct weir_consumer *consumer)
{
	struct weir_handle *handle = &consumer->handle;
	int error = 0;

	if (weir_handle_changed(handle)) {
		consumer->out_of_date = true;
		error = weir_handle_refresh(handle);
		forget_trimmed(consumer);
	}
	for (uint32_t i = 0; !error && consumer->out_of_date && i < handle->topic_count; i++) {
		if (consumer->topics[i].dropped || handle->topics[i].error)
			continue;
		/*
		 * Start at offset 0, so that records which have retired already are reported as
		 * lost.
		 */
		error = attach_new_partitions(consumer, i,
					      (struct weir_seek){ .whence = WEIR_SEEK_OFFSET });
		if (weir_topic_is_gone(error)) {
			handle->topics[i].error = error;
			error = 0;
		}
	}
	return error;
}

static bool has_topics(const struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->handle.topic_count; i++)
		if (!consumer->topics[i].dropped)
			return true;
	return false;
}

int weir_consumer_catch_up(struct weir_consumer *consumer)
{
	struct weir_handle *handle = &consumer->handle;
	int error = weir_consumer_refresh(consumer);

	if (!error && consumer->role == WEIR_MEMBER && !consumer->ended)
		error = weir_member_catch_up(consumer);
	if (error)
		return error;
	for (uint32_t i = 0; i < handle->topic_count; i++) {
		if (!handle->topics[i].error || consumer->topics[i].dropped)
			continue;
		if (!consumer->batch.count)
			drop_topic(consumer, i);
		if (!has_topics(consumer))
			consumer->ended = handle->topics[i].error;
		return handle->topics[i].error;
	}
	if (consumer->ended)
		return consumer->ended;
	/* Store this last, so that the descriptor stays readable until every change is reported. */
	__atomic_store_n(&handle->control->changes_seen, handle->changes, __ATOMIC_RELAXED);
	consumer->out_of_date = false;
	return 0;
}

int weir_consumer_alloc_topic(struct weir_consumer *consumer)
{
	return weir_array_extend(&consumer->topics, consumer->handle.topic_count,
				 sizeof(*consumer->topics));
}

int weir_consumer_start_topic(struct weir_consumer *consumer, uint32_t topic)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_seek start = { .whence = options->whence, .value = options->from };
	int error = attach_new_partitions(consumer, topic, start);

	if (!error && (options->flags & WEIR_CONSUMER_ONE_PARTITION) &&
	    options->partition >= consumer->topics[topic].partitions)
		error = -ENXIO;
	if (error) {
		drop_topic(consumer, topic);
		return error;
	}
	consumer->ended = 0;
	consumer->out_of_date = true;
	return 0;
}

static int report_gap(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	int error = weir_consumer_note_loss(consumer, cursor->topic, &cursor->gap);

	weir_cursor_pass_gap(cursor);
	if (cursor->offset_retired)
		weir_member_start_over(consumer, cursor);
	return error;
}

/* Finish @cursor, whose writers have gone. Returns whether its whole topic is now finished. */
static bool hang_up(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	const struct weir_consumer_topic *entry = &consumer->topics[cursor->topic];

	cursor->end = cursor->walk.next;
	weir_cursor_publish(cursor);
	consumer->schedule.stale = true;
	for (uint32_t i = 0; i < entry->partitions; i++)
		if (entry->cursors[i] && !weir_cursor_finished(entry->cursors[i]))
			return false;
	return true;
}

int weir_consumer_fail(struct weir_consumer *consumer, struct weir_cursor *cursor, int error)
{
	if (cursor->gap.cause)
		return report_gap(consumer, cursor);
	if (error == -ENOTCONN && !hang_up(consumer, cursor))
		return 0;
	if (error != -ENOTCONN && !weir_topic_is_gone(error))
		return error;
	consumer->handle.topics[cursor->topic].error = error;
	consumer->out_of_date = true;
	return weir_consumer_catch_up(consumer);
}
