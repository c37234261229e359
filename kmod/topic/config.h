/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

#include <linux/types.h>
#include <weir/settings.h>

struct weir_topic;

/* What a topic can declare a group to be. Either way it holds the ring. */
enum weir_duty {
	WEIR_DUTY_HOLD = 1,
	WEIR_DUTY_FOLLOW = 2,
};

struct weir_hold {
	u32 uid; /* in a change, U32_MAX for the topic's owner */
	enum weir_duty duty;
	char name[WEIR_NAME_MAX + 1];
};

/* The groups that a topic declares. */
struct weir_holds {
	u32 nr;
	struct weir_hold groups[WEIR_HOLDS_MAX];
};

/* A bit for each of that group's duties. */
unsigned int weir_holds_duties(const struct weir_holds *holds, u32 uid, const char *name);

/* The settings that a request names. */
struct weir_change {
	struct weir_config to;
	u32 flags_mask;
	bool discard; /* the change is allowed to discard records */
	u64 given; /* a bit for each WEIR_A_TOPIC_* */
};

/* Why a request was refused, in words for the person who made it. */
struct weir_reason {
	char text[512];
};

/* Format the reason into @why, and return @err. */
__printf(3, 4) int weir_refuse(struct weir_reason *why, int err, const char *format, ...);

int weir_config_new(struct weir_config *config, const struct weir_change *change,
		    struct weir_reason *why);
int weir_config_alter(struct weir_config *config, const struct weir_change *change,
		      struct weir_reason *why);
int weir_config_check(const struct weir_config *config, struct weir_reason *why);
u64 weir_config_budget(const struct weir_config *config);
u32 weir_config_segment_size(const struct weir_config *config);
/* Put @config in force, under @save_lock or before the topic is shared. */
void weir_topic_configure(struct weir_topic *topic, const struct weir_config *config);

#endif /* WEIR_CONFIG_H */
