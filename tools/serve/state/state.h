/* SPDX-License-Identifier: MIT */
/*
 * A user's state: a durable map, kept in a compacted topic that only that user can open.
 *
 * The map in memory follows the topic. So a put shows in it by the time of its callback and not at
 * once, and so do the puts of another gateway that serves the same user. Puts take effect in the
 * order of the calls. Errors are negative errnos, and their causes are logged here.
 */
#ifndef WEIR_SERVE_STATE_H
#define WEIR_SERVE_STATE_H

#include <stdbool.h>
#include <sys/types.h>

#include "../base/bytes.h"

/* The most that a key and its value may take together. */
#define STATE_ENTRY_MAX (2U << 20)

/*
 * Each kind has its own keys. These numbers and the layouts of the values are on disk, and
 * docs/reference/format.md describes them. A layout that changes other than by growing at its end
 * takes a new number.
 */
enum state_kind {
	STATE_NONE = 0, /* has no entries */
	STATE_GROUP = 1,
	STATE_COMMIT = 2,
	STATE_EXPIRY = 3,
	STATE_TRANSACTION = 4,
};

/* As root, before a worker drops its rights: make that user's state topic if there is none. */
void state_prepare(uid_t uid);
/* Load the map. A user who has no state topic starts with an empty one. */
void state_start(void);
/* Whether @name is spelled like a state topic. Kafka clients must not make, change or fill those. */
bool state_is_topic_name(struct bytes name);
/* Begin to make the user's state topic if there is none, without waiting for the first put. */
void state_create_early(void);
/* The name of this user's state topic, or NULL while that is not open. */
const char *state_own_name(void);

/*
 * Bring the map up to date, and load it again if the store was stopped. 0, or why the map may lack
 * entries: -ESHUTDOWN while the store is stopped.
 */
int state_refresh(void);
/*
 * Call @done, as state_put() does, once the map has all that was committed before now. A commit's
 * records are appended after its verdict, and on a stalled disk long after.
 */
void state_catch_up(void (*done)(int error, void *context), void *context);
/* Have @loaded called whenever the map has been loaded anew. It may get, but not refresh. */
void state_on_load(void (*loaded)(void));
/* The loop's handle on the state topic, which is there while the map has an entry and no error. */
struct weir_producer *state_producer(void);

/* NULL data if there is none. The bytes last until state_refresh(), or the return to the loop. */
struct bytes state_get(enum state_kind kind, struct bytes key);
/* Whether the entry was put before the store's last unclean stop, which may have taken records. */
bool state_predates_crash(enum state_kind kind, struct bytes key);
/* Call @each for every entry of @kind, in no order. It may get and put, but not refresh. */
void state_each(enum state_kind kind,
		void (*each)(struct bytes key, struct bytes value, void *context), void *context);

/*
 * Store a copy of @value, or with NULL data delete the key. @done, which may be NULL, is called
 * exactly once, from the loop and never from within this call. After 0 the change is on stable
 * storage. Otherwise:
 *
 * -EDQUOT: the user has no state topic, and no quota that has room for one.
 * -ENOSPC: the state topic or its disk is full. -EMSGSIZE: over STATE_ENTRY_MAX.
 * Any other error, such as -ESHUTDOWN, may pass, and the change may have been stored.
 */
void state_put(enum state_kind kind, struct bytes key, struct bytes value,
	       void (*done)(int error, void *context), void *context);
/* The same, for a change that must outlast the gateway, but that a power cut may take. */
void state_put_unsynced(enum state_kind kind, struct bytes key, struct bytes value,
			void (*done)(int error, void *context), void *context);

/* For a client's eyes: what went wrong, and the command that helps. The text is static. */
const char *state_strerror(int error);

#endif /* WEIR_SERVE_STATE_H */
