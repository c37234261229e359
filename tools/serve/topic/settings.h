/* SPDX-License-Identifier: MIT */
/* Translating between Kafka's configs and a topic's settings in the kernel. */
#ifndef WEIR_SERVE_SETTINGS_H
#define WEIR_SERVE_SETTINGS_H

#include "configs.h"

/* The kernel's limit for one partition. */
#define PARTITION_SIZE_MAX (2ULL << 40)

/* What to send to the kernel. @settings points into it, so it must not move. */
struct plan {
	struct weir_settings settings;
	char annotation[WEIR_ANNOTATION_SIZE];
};

/* The configs that a client set, corrected wherever @settings have since been altered natively. */
void configs_in_force(struct configs *configs, const struct weir_settings *settings);
/* retention.bytes where it applies, or -1. One that no partition can reach is no limit. */
int64_t byte_limit_of(const struct configs *configs);
/* The limit on a batch as it is sent. */
int32_t batch_limit(const struct configs *configs, const struct weir_settings *settings);

/*
 * These give 0 or one of Kafka's errors. @quota is that of the topic's creator, or NULL if it has
 * none. @now is what the topic has.
 */
int plan_creation(struct plan *plan, struct configs *configs, uint32_t partitions,
		  const struct weir_quota_status *quota, struct refusal *why);
int plan_configs(struct plan *plan, const struct weir_settings *now, struct configs *configs,
		 const struct weir_quota_status *quota, struct refusal *why);
/* Each new partition gets as much room as the others have. */
int plan_partitions(struct plan *plan, const struct weir_settings *now, uint32_t partitions,
		    struct refusal *why);
/* False if the topic has no size of the gateway's choosing, or the quota no room for more. */
bool plan_growth(struct plan *plan, const struct weir_settings *now,
		 const struct weir_quota_status *quota);
/*
 * Grow towards a size at which each partition keeps @bytes, in weir's form. It at most doubles,
 * apart from room for @recent bytes. False if it is large enough, or has a size of someone's choosing.
 */
bool plan_retention(struct plan *plan, const struct weir_settings *now, uint64_t bytes,
		    uint64_t recent);

#endif /* WEIR_SERVE_SETTINGS_H */
