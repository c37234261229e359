/* SPDX-License-Identifier: MIT */
/*
 * The topics that this worker's user may read or write, cached by name.
 *
 * inotify on /dev/weir keeps the cache current, whoever creates, alters or deletes a topic. Use
 * all of this from the event loop's thread only.
 */
#ifndef WEIR_SERVE_TOPIC_H
#define WEIR_SERVE_TOPIC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include <weir-admin.h>

#include "../base/bytes.h"

/* Kafka's transaction.max.timeout.ms, and what a topic that a client makes allows. */
#define TRANSACTION_TIMEOUT_MAX_MS (15 * 60 * 1000)

enum topic_access {
	TOPIC_DESCRIBE = 0, /* either of the two below will do */
	TOPIC_READ = 1 << 0,
	TOPIC_WRITE = 1 << 1,
};

/* A partition's leader epochs, oldest first. They never change while its topic is cached. */
struct topic_epochs {
	struct weir_epoch *items;
	uint32_t count;
};

struct topic;

/*
 * Embed this beside a handle on a topic. The callbacks run from the event loop, and never inside a
 * call to this header. They may unwatch their own watch, or any other.
 */
struct topic_watch {
	/*
	 * The topic was deleted, its store was stopped, or the user's access changed: close the
	 * handle. The watch has ended already. Look the name up again to see what is there now.
	 */
	void (*on_gone)(struct topic_watch *watch, struct topic *topic);
	/* Optional: its settings or its number of partitions may have changed. */
	void (*on_change)(struct topic_watch *watch, struct topic *topic);
	/* The handle's descriptor, or -1 while it is closed. */
	int (*get_handle)(struct topic_watch *watch);
	struct topic *topic; /* NULL unless it is watching */
	LIST_ENTRY(topic_watch) link;
};

/* Read-only outside topic/, apart from the two attachments. */
struct topic {
	char name[WEIR_NAME_MAX + 1];
	uint64_t id; /* weir's: random, and fixed for the topic's life */
	uint32_t partitions;
	uint32_t flags; /* WEIR_TOPIC_* */
	uint32_t followers; /* if there are any, acks=all means WEIR_ACKS_REPLICATED */
	uint32_t transaction_ms; /* 0 if it takes no transactions */
	unsigned int access; /* enum topic_access */
	bool internal; /* a state topic */
	bool gone; /* it has left the cache, and only references keep it */

	/* Kafka's configs that bear on Produce and Fetch. */
	int32_t max_message_bytes; /* of one batch, as it was sent */
	bool keeps_codec; /* compression.type is "producer" */
	bool log_append_time; /* message.timestamp.type */
	int64_t timestamp_before_max_ms;
	int64_t timestamp_after_max_ms;
	bool always_sync; /* flush.messages or flush.ms=0: acks=1 waits for the disk too */

	/* They start as NULL. Whoever sets one also watches the topic, to free it. */
	void *producer; /* for Produce */
	void *reader; /* for Fetch and ListOffsets */
};

/* Its name for clients. The user's own state topic takes the place of Kafka's __consumer_offsets. */
const char *topic_shown_name(const char *name);

/*
 * Find a topic that the user has @access to. It is never created: only Metadata does that. Returns
 * 0 or one of Kafka's errors:
 *
 *	UNKNOWN_TOPIC_OR_PARTITION	also for a name that no topic can have
 *	TOPIC_AUTHORIZATION_FAILED
 *	INVALID_TOPIC_EXCEPTION		TOPIC_WRITE on a state topic
 *	KAFKA_STORAGE_ERROR		the kernel could not be asked
 *
 * *@topic is valid until control returns to the event loop, unless it is referenced or watched.
 */
int topic_find(struct bytes name, enum topic_access access, struct topic **topic);
/* The same, and UNKNOWN_TOPIC_OR_PARTITION if the topic has no such @partition. */
int topic_find_partition(struct bytes name, int32_t partition, enum topic_access access,
			 struct topic **topic);

/* Whether the topic may well exist despite that @error, as it does while the store is stopped. */
bool topic_is_out_of_reach(int error);
/* That @error, but one that a coordinator's clients retry if the topic is out of reach. */
int16_t topic_error_for_coordinator(int error);

struct topic *topic_get(struct topic *topic);
/* NULL is fine. */
void topic_put(struct topic *topic);

/* @topic must not be gone. Unwatching what is not watching does nothing. */
void topic_watch(struct topic *topic, struct topic_watch *watch);
void topic_unwatch(struct topic_watch *watch);

/* Empty, and -1, for a user who may only write the topic. */
const struct topic_epochs *topic_epochs(const struct topic *topic, uint32_t partition);
int32_t topic_leader_epoch(const struct topic *topic, uint32_t partition);
/* Check a request's current_leader_epoch: 0, FENCED_LEADER_EPOCH or UNKNOWN_LEADER_EPOCH. */
int topic_check_epoch(const struct topic *topic, uint32_t partition, int32_t epoch);

/*
 * Under a quota, a topic starts small and grows as it fills. So Produce reports the bytes that it
 * appends, uncompressed, which costs an addition, and reports each ENOBUFS. After an ENOBUFS the
 * client should get an error that it retries if topic_full() returns true: there may soon be room.
 */
void topic_appended(struct topic *topic, size_t bytes);
bool topic_full(struct topic *topic);
/* Whether its partitions are surely large enough for an append of @bytes. */
bool topic_could_take(const struct topic *topic, size_t bytes);
/*
 * Produce asks before it appends a batch that came in @sent bytes and will take @stored. Returns 0,
 * -EAGAIN while the topic grows to keep its retention.bytes, or -ENOBUFS if it could not.
 */
int topic_admit(struct topic *topic, size_t sent, size_t stored);

/* The event loop's own netlink socket, for calls that are quick. NULL if the module is not there. */
struct weir_admin *topic_admin(void);
/* Whether it is attached, and not stopping. Any thread may ask. */
bool store_is_running(struct weir_admin *admin);

#endif /* WEIR_SERVE_TOPIC_H */
