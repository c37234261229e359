/* SPDX-License-Identifier: MIT */
/* What the rest of topic/ knows of the cache, beyond topic.h. */
#ifndef WEIR_SERVE_CACHE_H
#define WEIR_SERVE_CACHE_H

#include "../../common/system.h"
#include "../wire/messages.h"
#include "configs.h"
#include "topic.h"

struct cached_topic {
	struct topic topic;
	unsigned int references;
	ino_t inode; /* of its node, which is new after each attach of the store */
	uint32_t creator;
	struct weir_settings settings; /* without the lists; its annotation is the cache's copy */
	struct topic_epochs *epochs; /* for the first @epoch_partitions */
	uint32_t epoch_partitions;
	LIST_HEAD(, topic_watch) watches;

	/* For growth.c. */
	bool may_grow;
	int64_t byte_limit; /* retention.bytes, or -1 */
	bool growing;
	bool has_tried; /* an attempt to grow has ended since the last batch came */
	bool growth_failed; /* the kernel refused the last attempt */
	uint64_t sent, stored; /* the bytes of the latest batches, in Kafka's form and in weir's */
	/* It grows once a partition holds this much. The other thread reads it. */
	uint64_t threshold;
};

static inline struct cached_topic *cached(const struct topic *topic)
{
	return (struct cached_topic *)topic;
}

struct topic_names {
	struct bytes *items;
	size_t count;
};

/* Take in the changes that inotify has reported so far. It runs the watches' callbacks. */
void topics_sync(void);
/* Every topic's name, whether or not the user may use it. */
struct topic_names topics_list(struct arena *arena);
/* Only among those that have been found by name. NULL if there is none. */
struct topic *topic_by_uuid(struct uuid uuid);
/* For a topic's id or a store's. */
struct uuid uuid_of(uint64_t id);
bool uuid_is_null(struct uuid uuid);

/* These give 0 or one of Kafka's errors. */
int topic_check_name(struct bytes name, struct refusal *why);
/* For an @error of topic_find(): an administrator must not hear that such a topic does not exist. */
int topic_check_reach(int error, struct refusal *why);
/* Find a topic that the user may alter, trim and delete. */
int topic_find_own(struct bytes name, struct topic **topic, struct refusal *why);
bool topic_is_own(const struct topic *topic);

/* The quota of @uid, or NULL if it has none or the user may not see it. Lasts until the next call. */
const struct weir_quota_status *quota_of(uint32_t uid);

#endif /* WEIR_SERVE_CACHE_H */
