/* SPDX-License-Identifier: MIT */
/* Finding and making a user's state topic. Any thread may call these. */
#ifndef WEIR_SERVE_STATE_TOPIC_H
#define WEIR_SERVE_STATE_TOPIC_H

#include "../base/bytes.h"

/* A record's key is this byte, its entry's kind, and then the entry's own key. */
#define STATE_FORMAT 1
#define STATE_KEY_PREFIX 2

/* Returns the end of what it wrote. */
static inline char *state_key_write(char *to, int kind, struct bytes key)
{
	*to++ = STATE_FORMAT;
	*to++ = (char)kind;
	return mempcpy(to, key.data ?: "", key.length);
}

struct state_topic {
	char name[WEIR_NAME_MAX + 1];
	uint64_t id;
	uint64_t budget;
	uint64_t epoch_start; /* the offset at which its latest epoch starts */
	char fault[512]; /* after an error, its cause in words */
};

/* -ENOENT if @uid has none, -EPERM if that is no longer private, or -ESHUTDOWN with no store. */
int state_topic_find(uid_t uid, struct state_topic *topic);
/* The same, but make it if there is none: -EDQUOT if the caller may not. This waits for the disk. */
int state_topic_make(uid_t uid, struct state_topic *topic);
/* -ENODEV if the name has passed to a topic other than @id. Close *@producer even then. */
int state_topic_open(const char *name, uint64_t id, struct weir_producer **producer);

#endif /* WEIR_SERVE_STATE_TOPIC_H */
