/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of weir mirror pull share. */
#ifndef WEIR_MIRROR_PULL_H
#define WEIR_MIRROR_PULL_H

#include "../headers.h"

#define TICK_MS 200

/* Enough about the records that were read from a partition to recognise that partition. */
struct fingerprint {
	/* One past the last record's offset, or 0 if there was none. */
	int64_t end;
	/* The latest timestamp among all of them. */
	int64_t time;
	/* Of the last record. */
	uint32_t checksum;
};

enum comparison {
	PARTITION_SAME,
	PARTITION_RECREATED,
	PARTITION_UNANSWERED,
};

/* recreated.c */
void fingerprint_add(struct fingerprint *fingerprint, const rd_kafka_message_t *message);
/* Ask Kafka whether this is the partition in which all before offset @next was read. */
enum comparison fingerprint_compare(const struct fingerprint *fingerprint, const char *topic,
				    int32_t partition, int64_t next);

/* delay.c. @limit_ms keeps @topic's limit between calls, and starts as 0. */
bool outlasts_age_limit(const struct weir_message *message, const char *topic, uint64_t *limit_ms);

/* Local records that pull has found in place, but which a power cut could still take. */
struct unsynced {
	struct weir_sync *partitions;
	size_t count;
};

/* own_records.c. 1 if @topic has the record or has retired it, 0 if it lost it, or an error. */
int own_record_find(const struct weir_topic_info *topic, const struct origin *origin,
		    struct unsynced *unsynced);
/* Close the reader that the search opened, since it may hold the topic's ring. */
void own_records_release(void);
int own_records_sync(struct unsynced *unsynced, struct weir_producer *producer);

#endif /* WEIR_MIRROR_PULL_H */
