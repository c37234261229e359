/* SPDX-License-Identifier: GPL-2.0 */
/*
 * weir mirror push. It keeps a copy of each record until Kafka has confirmed it, so every failure
 * is handled alike: close the producer, open another, and resend what is still buffered.
 */
#ifndef WEIR_MIRROR_PUSH_H
#define WEIR_MIRROR_PUSH_H

#include "../../common/sources.h"
#include "../mirror.h"

enum entry_state {
	ENTRY_WAITING,
	ENTRY_SENT,
	ENTRY_DELIVERED, /* with --exactly-once, only as far as the open transaction */
	ENTRY_SKIPPED, /* it needs no sending */
};

/* Where the timestamp for Kafka comes from. Each is tried if Kafka refuses the one before. */
enum timestamp_source {
	TIMESTAMP_OWN,
	TIMESTAMP_NOW,
	TIMESTAMP_NONE,
};

struct entry {
	struct entry *next;
	struct local_partition *part;
	/* Its key and value point into @bytes. */
	struct weir_record record;
	rd_kafka_headers_t *headers;
	/* About what it takes in one of Kafka's batches. */
	size_t size;
	/* How many transactions had begun when it was read. */
	uint64_t round;
	enum entry_state state;
	uint32_t target_partition;
	/* It was in a batch that Kafka refused, so it must go alone. */
	bool suspect;
	bool alone;
	enum timestamp_source timestamp_source;
	/* By how many milliseconds its own timestamp was ahead of the clock when it was sent. */
	int64_t ahead;
	rd_kafka_resp_err_t refusal;
	char bytes[];
};

/* One of Kafka's partitions, as the present producer knows it. */
struct target_partition {
	uint32_t in_flight;
	/* Kafka has accepted a record of this producer here, and so keeps its batches in order. */
	bool proven;
	/* A record that must go alone is in flight. */
	bool reserved;
	/* The records and bytes of the first batch that Kafka refused as too large. */
	uint32_t refused;
	size_t refused_size;
};

/* How far from this host's clock timestamps may be, in milliseconds. */
struct time_limits {
	int64_t ahead, behind;
	bool clock_refused;
	/* When they are forgotten, by steady_time(). */
	int64_t until;
};

/* One of Kafka's topics. */
struct target_topic {
	struct target_topic *next;
	char *name;
	struct target_partition *parts;
	uint32_t partitions;
	int64_t next_lookup;
	rd_kafka_resp_err_t last_error;
	struct time_limits time_limits;
};

/* A local topic. */
struct local_topic {
	struct weir_topic_info info;
	struct target_topic *target;
	size_t held;
	bool paused;
};

/* Kafka has all of a partition that comes before this. */
struct position {
	uint64_t next;
	uint32_t epoch;
	/* The latest append time among those records. */
	int64_t time;
};

/* A local partition that is ours, and what was read from it but is not yet committed. */
struct local_partition {
	struct local_partition *next;
	struct local_topic *local;
	uint32_t topic;
	uint32_t partition;
	struct entry *first, *last, *unsent;
	struct position position;
	bool has_position;
	bool warned;
};

enum stage {
	STAGE_CLOSED,
	STAGE_FENCING,
	STAGE_READY,
	STAGE_IN_TRANSACTION,
	STAGE_COMMITTING,
};

struct push {
	struct sources sources;
	struct local_topic *locals[WEIR_HANDLE_TOPICS_MAX];
	struct local_partition *parts;
	struct target_topic *targets;
	/* The memory that entries take. */
	size_t held;
	int64_t last_progress;
	int status;
	bool loss_uncommitted;
	/* The push cannot go on, and the reason has been printed. */
	bool fatal;
	uint64_t pushed, skipped, set_aside, lost;
	struct weir_producer *dead_letters;

	rd_kafka_t *producer;
	enum stage stage;
	/* Readable when the producer has news. */
	int wake_fd;
	uint64_t in_flight;
	uint64_t round;
	size_t batch_size;
	int64_t next_start;
	/* The producer must be replaced. */
	bool broken;
	/* Of the latest record that was delivered to the topic of positions. */
	int64_t position_offset;
};

/* buffer.c */
struct local_partition *partition_open(struct push *push, uint32_t topic, uint32_t partition);
struct local_partition *partition_find(struct push *push, uint32_t topic, uint32_t partition);
void partition_close(struct push *push, struct local_partition *part);
void buffer_add(struct push *push, struct local_partition *part, const struct weir_record *record);
/* Commit in weir, and free, each partition's entries up to the first that Kafka does not have. */
void buffer_commit(struct push *push);
/* Mark every entry that Kafka may lack as waiting to be sent again. */
void buffer_rewind(struct push *push);

/* refused.c */
int dead_letters_open(struct push *push);
/* Returns whether the error was a refusal of what @entry's batch held. */
bool note_refusal(struct push *push, struct entry *entry, rd_kafka_resp_err_t error);
/* Returns whether @entry is now skipped. If not, nothing after it may be sent. */
bool set_aside(struct push *push, struct entry *entry);

/* timestamps.c */
int64_t timestamp_choose(struct entry *entry);
/* Returns whether @entry has another to try. */
bool timestamp_refused(struct entry *entry);

/* producer.c. Do all that can be done now. Returns whether there may be more at once. */
bool producer_work(struct push *push);
void producer_close(struct push *push);
/* Note the first failure of this producer. */
void producer_fail(struct push *push, const char *action, const char *reason);

/* positions.c */
char *transactional_id(void);
/* One step towards a transaction that is open, or one that is committed. True if it is. */
bool transaction_open(struct push *push);
bool transaction_commit(struct push *push);
bool position_covers(const struct position *position, const struct weir_record *record);

/* backlog.c */
void warn_of_backlog(struct push *push);

#endif /* WEIR_MIRROR_PUSH_H */
