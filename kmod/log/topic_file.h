/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TOPIC_FILE_H
#define WEIR_TOPIC_FILE_H

#include "topic/topic.h"

struct weir_trim;

/* For workers only. */

void weir_topic_set_dir(struct weir_topic *topic, const struct path *dir);
int weir_topic_save(struct weir_topic *topic);
/*
 * Save the topic with @config and @state, and put them in force. After a failure nothing has
 * changed.
 */
int weir_topic_commit(struct weir_topic *topic, const struct weir_config *config,
		      enum weir_disk_state state);
/*
 * Save the topic with @trims for the @count partitions from @first on. On success they become those
 * partitions' @saved_trim, and @trims has the old ones.
 */
int weir_topic_save_trims(struct weir_topic *topic, u32 first, u32 count, struct weir_trim *trims);

/* These two are for the journal. They save the topic, unless it has stopped or is deleted. */
int weir_topic_mark_journaled(struct weir_topic *topic);
/*
 * Every transaction input below @stamp has reached its group's file, except in unread partitions.
 */
int weir_topic_raise_input_floor(struct weir_topic *topic, u64 stamp);

/* A number that no copy of @dir shares, even one that gets the same inode number. */
static inline u64 weir_directory_identity(const struct path *dir)
{
	const struct inode *inode = d_inode(dir->dentry);

	return inode->i_ino ^ (u64)inode->i_generation << 32;
}

static inline enum weir_section_type weir_duty_section(enum weir_duty duty)
{
	return duty == WEIR_DUTY_FOLLOW ? WEIR_SECTION_FOLLOWER : WEIR_SECTION_GROUP;
}

#endif /* WEIR_TOPIC_FILE_H */
