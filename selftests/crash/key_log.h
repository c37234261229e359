/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A plain model of a partition whose records have keys: all that was ever appended, and each key's
 * latest. It judges what readers are given and what they are not. A failed check aborts.
 */
#ifndef CRASH_KEY_LOG_H
#define CRASH_KEY_LOG_H

#include <stdbool.h>

#include "common/topic.h"

#define KEY_LOG_KEYS 1024
#define KEY_LOG_RECORDS (1 << 19)
#define KEYED_VALUE_MAX 4000
/* A value is empty, or starts with this many letters that spell its serial number. */
#define KEYED_VALUE_MIN 8
#define KEYED_TOMBSTONE (-1)

/* Every byte of a record follows from these. */
struct keyed {
	uint32_t serial;
	uint16_t key;
	int16_t length; /* of its value, or KEYED_TOMBSTONE */
};

struct logged {
	struct keyed record;
	uint32_t previous; /* one more than the offset of the key's record before it, or 0 */
	uint32_t gone_at; /* the log's @readings when it was first known to be removed, or 0 */
	int64_t sent_at; /* it was appended no earlier, by the wall clock */
	int64_t stored_at; /* and no later */
};

struct key_log {
	const struct topic *topic;
	uint32_t partition;
	bool compacted;
	uint64_t tombstone_ms;
	int64_t due_before; /* a tombstone that was sent by then has had its time */
	uint64_t start;
	uint64_t end;
	uint32_t readings; /* how many have begun */
	uint64_t expired; /* tombstones that were found to be removed */
	uint32_t latest[KEY_LOG_KEYS]; /* one more than the offset, or 0 */
	struct logged *records;
};

/* One reader's way through a log. It may be given what was removed only after it began. */
struct key_reading {
	struct key_log *log;
	uint32_t number;
	uint64_t next;
};

int64_t wall_ns(void);

/* The result points into memory that lasts. A value goes into @value. */
struct weir_message keyed_message(struct keyed record, char value[KEYED_VALUE_MAX]);
bool keyed_value_is(struct keyed record, const void *value, size_t length);
/* The partition that a producer chooses for @key. */
uint32_t keyed_partition(uint16_t key, uint32_t partitions);

/* Make @log empty. Later children share its records. */
void key_log_init(struct key_log *log, const struct topic *topic, uint32_t partition);
void key_log_add(struct key_log *log, struct keyed record, int64_t sent_at, int64_t stored_at);
/* A power cut took the records from @end on. */
void key_log_truncate(struct key_log *log, uint64_t end);
/* The topic now keeps tombstones for this long. */
void key_log_keep_tombstones(struct key_log *log, uint64_t ms);
bool key_log_is_latest(const struct key_log *log, uint64_t offset);
/* Could compaction have removed this record by now? */
bool key_log_may_go(struct key_log *log, uint64_t offset);
/* weir_compact() has returned: all that was replaced is gone, as are tombstones from before @due. */
void key_log_compacted(struct key_log *log, int64_t due);
/* @record is what was sent at its offset. */
void key_log_check(const struct key_log *log, const struct weir_record *record);
/* A lookup on @node in @partition, which may be WEIR_ALL_PARTITIONS, gives the key's latest. */
void key_log_get(const struct key_log *log, int node, uint32_t partition, uint16_t key);

struct key_reading key_reading_begin(struct key_log *log, uint64_t offset);
/* Was this record known to be removed before the reading began? */
bool key_reading_is_gone(const struct key_reading *reading, uint64_t offset);
/* The reader has come to @offset, with no record and no word of a loss. */
void key_reading_skip(struct key_reading *reading, uint64_t offset);
void key_reading_take(struct key_reading *reading, const struct weir_record *record);
/* The reader was told that it has lost these, which must be just what trims took from it. */
void key_reading_lose(struct key_reading *reading, uint64_t first, uint64_t count);
/* Read from @offset to the end, with a consumer that has these WEIR_CONSUMER_* @flags. */
void key_log_read(struct key_log *log, uint64_t offset, uint32_t flags);

#endif /* CRASH_KEY_LOG_H */
