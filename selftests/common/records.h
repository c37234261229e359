/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Numbered records: lines of 64 to 191 bytes that follow from a writer's number and a sequence
 * number, so that a reader can tell one that is torn, lost, repeated or out of order.
 */
#ifndef COMMON_RECORDS_H
#define COMMON_RECORDS_H

#include "check.h"
#include "topic.h"

#define NUMBERED_MAX 192
#define WRITERS_MAX 16

/* Settings for a ring of many small segments, which LAP numbered records more than fill. */
#define SMALL_RING .budget = (256 * KIB), .max_record = (2 * KIB)
/*
 * A ring of that size with too few segments to keep a spare, so its start moves only in an append.
 */
#define STEADY_RING .budget = (256 * KIB), .max_record = (64 * KIB)
#define LAP 2500ULL

#define OPEN_PRODUCER(topic, ...) \
	open_producer(topic, &WEIR_INIT(weir_producer_options, __VA_ARGS__))
#define OPEN_CONSUMER(topic, ...) \
	open_consumer(topic, &WEIR_INIT(weir_consumer_options, __VA_ARGS__))

/* The sequence number that is due from each writer. */
struct order {
	uint64_t next[WRITERS_MAX];
};

struct weir_producer *open_producer(const struct topic *topic,
				    const struct weir_producer_options *options);
struct weir_consumer *open_consumer(const struct topic *topic,
				    const struct weir_consumer_options *options);

/* Make a numbered record, and return its length. A newline follows, which is not counted. */
size_t numbered_make(char line[NUMBERED_MAX], unsigned int writer, uint64_t sequence);
bool numbered_is(const void *value, size_t length, unsigned int writer, uint64_t sequence);
void numbered_write(int fd, unsigned int writer, uint64_t first, uint64_t count);
void numbered_send(struct weir_producer *producer, unsigned int writer, uint64_t first,
		   uint64_t count);
/* Check that a record is intact and the next of its writer's. */
void order_accept(struct order *order, const struct weir_record *record);
/* The same for one poll's records. Returns how many there were. */
int order_poll(struct order *order, struct weir_consumer *consumer);
/* Poll until exactly @count have come. */
void order_consume(struct order *order, struct weir_consumer *consumer, uint64_t count);

/*
 * For a partition in which each record is writer 0's, numbered by its offset.
 * Add @count such records to partition 0, and wait until they are appended.
 */
void topic_append(const struct topic *topic, uint64_t count);
/* Account for each offset from @first to before @end. Returns how many an overrun took. */
uint64_t numbered_read(int fd, uint64_t first, uint64_t end);
uint64_t numbered_consume(struct weir_consumer *consumer, uint64_t first, uint64_t end);

void write_text(int fd, const char *text);
/* All that read() gives without waiting. It lasts until the next call. */
const char *read_text(int fd);
const char *topic_text(const struct topic *topic);
/* The record at @offset of partition 0, once it is there. It lasts until the next call. */
const struct weir_record *topic_record(const struct topic *topic, uint64_t offset);
bool value_is(const struct weir_record *record, const char *text);

/* Move an open node in partition 0, and return the offset reached. */
uint64_t node_seek(int fd, uint32_t whence, uint64_t value);
/* The next offset, counting all that write() has accepted. */
uint64_t topic_end(const struct topic *topic, uint32_t partition);
/* The same for partition 0, less the drop notices that it holds. */
uint64_t topic_stored(const struct topic *topic);
/* What poll() reports within @timeout_ms. */
int poll_events(int fd, int events, int timeout_ms);

#endif /* COMMON_RECORDS_H */
