/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CHECKPOINT_H
#define WEIR_CHECKPOINT_H

#include <linux/types.h>

struct weir_group_offsets;
struct weir_topic;

void weir_checkpoint_init(struct weir_topic *topic);
/* Read the groups' files, once the partitions are recovered. */
int weir_offsets_load(struct weir_topic *topic);
/* Stop the offset checkpoint, after a last pass unless @discard. */
void weir_checkpoint_close(struct weir_topic *topic, bool discard);

/* Save one group now, for a worker, which must not wait for other work. */
int weir_offsets_save(struct weir_group_offsets *offsets);

/* In checkpoint_request.c. */

void weir_checkpoint_in(struct weir_topic *topic, unsigned long delay);
/* Schedule a checkpoint within the topic's flush interval. This and the next two do not sleep. */
void weir_checkpoint_soon(struct weir_topic *topic);
/* Schedule a checkpoint at once. */
void weir_checkpoint_now(struct weir_topic *topic);
/* Note a change to @offsets, and schedule its save. Returns how many changes there have been. */
u64 weir_offsets_changed(struct weir_group_offsets *offsets);
/* Wait until what has changed so far is saved. -ETIMEDOUT after @timeout jiffies. */
int weir_offsets_sync(struct weir_group_offsets *offsets, long timeout);
/* For a client that makes jobs wait or fail: keep the memory that they take within bounds. */
void weir_offsets_throttle(struct weir_group_offsets *offsets);

/* In offsets_file.c. */

/* Save a group durably. A group with no offset has no file. */
int weir_offsets_file_save(struct weir_group_offsets *offsets);
/*
 * Load every group's file. One that cannot be read fails the load, unless the topic accepts the
 * loss.
 */
int weir_offsets_files_load(struct weir_topic *topic);

#endif /* WEIR_CHECKPOINT_H */
