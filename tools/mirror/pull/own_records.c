// SPDX-License-Identifier: GPL-2.0
/*
 * Records that this host pushed, when pull meets them again. Push does not wait for the local
 * disk, so after a power cut Kafka may have some that their own topic has lost.
 */
#include <sys/ioctl.h>

#include "../../common/report.h"
#include "pull.h"

/* The consumer that looks records up. It reads one partition at a time, with the others paused. */
static struct {
	struct weir_consumer *consumer;
	uint64_t topic_id;
	uint32_t partition;
} reader;

void own_records_release(void)
{
	if (reader.consumer)
		weir_consumer_close(reader.consumer);
	reader.consumer = NULL;
}

static int turn_to(const struct weir_topic_info *topic, uint32_t partition)
{
	struct weir_consumer_options wanted =
		WEIR_INIT(weir_consumer_options, .whence = WEIR_SEEK_LATEST, .max_records = 1);
	int error = 0;

	if (reader.topic_id != topic->id)
		own_records_release();
	if (reader.consumer && reader.partition == partition)
		return 0;
	if (!reader.consumer)
		error = weir_consumer_open(&reader.consumer, topic->name, &wanted);
	if (!error)
		error = weir_consumer_pause(reader.consumer, 0, WEIR_ALL_PARTITIONS);
	if (!error)
		error = weir_consumer_resume(reader.consumer, 0, partition);
	reader.topic_id = topic->id;
	reader.partition = partition;
	if (error)
		own_records_release();
	return error;
}

static void note_unsynced(struct unsynced *unsynced, const struct origin *origin)
{
	for (size_t i = 0; i < unsynced->count; i++)
		if (unsynced->partitions[i].partition == origin->partition)
			return;
	*APPEND(unsynced->partitions, unsynced->count) = (struct weir_sync){
		.partition = origin->partition,
		.first = origin->offset,
		.deadline = WEIR_FOREVER,
	};
}

/* 1 if a record that a reader has passed over is gone for a good reason, and else 0. */
static int explain_gap(const struct weir_topic_info *topic, const struct origin *origin)
{
	uint64_t start;
	int error;

	/*
	 * Only queues, compacted topics and those that never overwrite have records cleaned out of
	 * them. In any other, the hole is a loss that a salvage left.
	 */
	if (topic->flags & (WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_COMPACT) ||
	    topic->when_full != WEIR_FULL_OVERWRITE)
		return 1;
	error = weir_consumer_find(reader.consumer, 0, origin->partition, WEIR_SEEK_EARLIEST, 0,
				   &start);
	return error ?: origin->offset < start;
}

int own_record_find(const struct weir_topic_info *topic, const struct origin *origin,
		    struct unsynced *unsynced)
{
	const struct weir_record *record;
	uint64_t start, end, position;
	int result = turn_to(topic, origin->partition);

	/* A store that was restored from a backup may lack even the partition. */
	if (result)
		return result == -ENXIO ? 0 : result;
	result = weir_consumer_find(reader.consumer, 0, origin->partition, WEIR_SEEK_EARLIEST, 0,
				    &start);
	if (!result)
		result = weir_consumer_find(reader.consumer, 0, origin->partition, WEIR_SEEK_LATEST,
					    0, &end);
	if (!result)
		result = weir_consumer_position(reader.consumer, 0, origin->partition, &position);
	if (result || origin->offset >= end)
		return result;
	if (origin->offset < start)
		return 1;
	if (position != origin->offset)
		result = weir_consumer_seek(reader.consumer, 0, origin->partition, WEIR_SEEK_OFFSET,
					    origin->offset);
	if (!result)
		result = weir_consumer_poll(reader.consumer, 1, 0);
	if (result == -EBADMSG)
		return 0;
	if (result < 0)
		return result == -EPIPE || result == -EAGAIN ? explain_gap(topic, origin) : result;
	record = weir_consumer_record(reader.consumer, 0);
	if (record->offset != origin->offset)
		return explain_gap(topic, origin);
	if (record->epoch != origin->epoch || record->time != origin->time)
		return 0;
	if (!(topic->flags & WEIR_TOPIC_MEMORY))
		note_unsynced(unsynced, origin);
	return 1;
}

int own_records_sync(struct unsynced *unsynced, struct weir_producer *producer)
{
	int error = 0;

	for (size_t i = 0; i < unsynced->count; i++)
		if (ioctl(weir_producer_fd(producer), WEIR_IOC_SYNC, &unsynced->partitions[i]))
			error = -errno;
	free(unsynced->partitions);
	*unsynced = (struct unsynced){ 0 };
	return error;
}
