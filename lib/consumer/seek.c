// SPDX-License-Identifier: MIT
/* The calls that steer a consumer's partitions: seek, find, position, pause and resume. */
#include "consumer.h"

/* Point *@cursors at the cursors that a call names, and return their count. Some may be NULL. */
static int select_cursors(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			  struct weir_cursor ***cursors)
{
	int error = weir_consumer_enter(consumer);
	const struct weir_consumer_topic *entry;

	if (!error)
		error = weir_consumer_refresh(consumer);
	if (error < 0)
		return error;
	if (topic >= consumer->handle.topic_count)
		return -EBADF;
	error = consumer->handle.topics[topic].error;
	if (error < 0)
		return error;
	entry = &consumer->topics[topic];
	if (entry->dropped)
		return -EBADF;
	*cursors = entry->cursors;
	if (partition == WEIR_ALL_PARTITIONS)
		return (int)entry->partitions;
	if (partition >= entry->partitions || !entry->cursors[partition])
		return -ENXIO;
	*cursors += partition;
	return 1;
}

static int select_one(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		      struct weir_cursor **cursor)
{
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);

	if (count < 0)
		return count;
	if (partition == WEIR_ALL_PARTITIONS || !cursors)
		return -ENXIO;
	*cursor = *cursors;
	return 0;
}

static int seek_each(struct weir_consumer *consumer, struct weir_cursor **cursors, int count,
		     struct weir_seek request)
{
	for (int i = 0; i < count; i++) {
		struct weir_seek seek = request;
		int error;

		if (!cursors[i])
			continue;
		if (seek.flags & WEIR_SEEK_QUERY)
			error = weir_consumer_ask_seek(consumer, cursors[i], &seek);
		else
			error = weir_consumer_move(consumer, cursors[i], seek);
		if (error)
			return error;
	}
	return 0;
}

int weir_consumer_seek(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value)
{
	struct weir_seek seek = { .whence = whence, .value = value, .flags = WEIR_SEEK_QUERY };
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);
	int error;

	if (count < 0)
		return count;
	if (consumer->role == WEIR_WORKER)
		return -EINVAL;
	weir_consumer_take_back(consumer);
	/* Ask first, so that no cursor moves if one of the partitions lacks the offset. */
	if (count > 1 && whence == WEIR_SEEK_OFFSET) {
		error = seek_each(consumer, cursors, count, seek);
		if (error)
			return error;
	}
	seek.flags = 0;
	return seek_each(consumer, cursors, count, seek);
}

int weir_consumer_find(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value, uint64_t *offset)
{
	struct weir_seek seek = { .whence = whence, .value = value, .flags = WEIR_SEEK_QUERY };
	struct weir_cursor *cursor;
	int error = offset ? select_one(consumer, topic, partition, &cursor) : -EINVAL;

	if (!error)
		error = weir_consumer_ask_seek(consumer, cursor, &seek);
	if (!error)
		*offset = seek.offset;
	return error;
}

int weir_consumer_position(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			   uint64_t *offset)
{
	struct weir_cursor *cursor;
	int error = offset ? select_one(consumer, topic, partition, &cursor) : -EINVAL;

	if (!error)
		*offset = cursor->walk.next;
	return error;
}

static int set_paused(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		      bool paused)
{
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);

	if (count < 0)
		return count;
	if (partition == WEIR_ALL_PARTITIONS)
		consumer->topics[topic].paused = paused;
	for (int i = 0; i < count; i++) {
		if (!cursors[i])
			continue;
		cursors[i]->paused = paused;
		weir_cursor_publish(cursors[i]);
	}
	consumer->schedule.stale = true;
	return 0;
}

int weir_consumer_pause(struct weir_consumer *consumer, uint32_t topic, uint32_t partition)
{
	return set_paused(consumer, topic, partition, true);
}

int weir_consumer_resume(struct weir_consumer *consumer, uint32_t topic, uint32_t partition)
{
	return set_paused(consumer, topic, partition, false);
}
