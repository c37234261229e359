/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

#include <linux/types.h>
#include <linux/weir.h>
#include <linux/weir_netlink.h>

struct weir_hold {
	u32 uid; /* in a change, U32_MAX for the topic's owner */
	char name[WEIR_NAME_MAX + 1];
};

/* The groups that a topic declares. */
struct weir_holds {
	u32 nr;
	struct weir_hold groups[WEIR_HOLDS_MAX];
};

bool weir_holds_include(const struct weir_holds *holds, u32 uid, const char *name);

/* A topic's settings, as weir.yaml describes them. */
struct weir_config {
	u64 size;
	u64 retain_ms;
	u32 flags;
	u32 when_full;
	u32 partitions;
	u32 max_record;
	u32 flush_ms;
	u32 stall_ms;
	u32 uid;
	u32 gid;
	u32 mode;
	struct weir_holds *holds; /* the topic's own or a request's, or NULL */
};

/* The settings that a request names. */
struct weir_change {
	struct weir_config to;
	u32 flags_mask;
	unsigned long given; /* a bit for each WEIR_A_TOPIC_* */
};

/* Why a request was refused, in words for the person who made it. */
struct weir_reason {
	char text[512];
};

/* Words the reason and returns @err. */
__printf(3, 4) int weir_refuse(struct weir_reason *why, int err, const char *format, ...);

int weir_config_new(struct weir_config *config, const struct weir_change *change,
		    struct weir_reason *why);
int weir_config_alter(struct weir_config *config, const struct weir_change *change,
		      struct weir_reason *why);
int weir_config_check(const struct weir_config *config, struct weir_reason *why);
u64 weir_config_budget(const struct weir_config *config);
u32 weir_config_segment_size(const struct weir_config *config);

#endif /* WEIR_CONFIG_H */
