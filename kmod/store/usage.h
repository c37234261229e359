/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_USAGE_H
#define WEIR_USAGE_H

#include "topic/config.h"

/* What counts against a quota. */
struct weir_usage {
	u64 size;
	u64 memory; /* the part of @size that is in memory topics */
	u32 topics;
	u32 partitions;
};

/* What a topic takes if it has the settings @config. @topic is NULL for one that is yet to be. */
struct weir_usage weir_usage_of_topic(struct weir_topic *topic, const struct weir_config *config);
/* What all the topics that @uid created take. */
int weir_usage_of_user(u32 uid, struct weir_usage *usage);

#endif /* WEIR_USAGE_H */
