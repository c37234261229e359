/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TOPIC_FILE_H
#define WEIR_TOPIC_FILE_H

#include "topic.h"

/* For workers only. */

/* Read the topic in @dir, named @id, with its partitions' state. -ENOENT if there never was one. */
struct weir_topic *weir_topic_read(const struct path *dir, u64 id, struct mem_cgroup *memcg,
				   struct weir_reason *why);
void weir_topic_set_dir(struct weir_topic *topic, const struct path *dir);
int weir_topic_save(struct weir_topic *topic);
/* Durably become @state with @config, or stay as it was. */
int weir_topic_commit(struct weir_topic *topic, const struct weir_config *config,
		      enum weir_disk_state state);

static inline enum weir_section_type weir_duty_section(enum weir_duty duty)
{
	return duty == WEIR_DUTY_FOLLOW ? WEIR_SECTION_FOLLOWER : WEIR_SECTION_GROUP;
}

#endif /* WEIR_TOPIC_FILE_H */
