/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RESTART_H
#define WEIR_RESTART_H

#include "topic/topic.h"

/*
 * Held for reading while an open node joins or leaves a topic's clients, and for writing while
 * a topic leaves the catalog at a stop or takes over its open nodes at a start.
 */
extern struct rw_semaphore weir_restart_lock;

/* The stopped topic whose node has this @minor, with a reference; or NULL. Needs the lock. */
struct weir_topic *weir_restart_find(u32 minor);

/* The rest are for the control worker. */

/*
 * At a stop, under the lock: if @topic has open nodes, keep it for the next start. True if one
 * is open to write, and so its node must stay.
 */
bool weir_restart_keep(struct weir_topic *topic);
/* At a start, under the lock: give @topic the node, clients and records of the one that it was. */
void weir_restart_resume(struct weir_topic *topic);
/* Give up each kept topic for which @find has no loaded one that can take its place. */
void weir_restart_give_up(struct weir_topic *(*find)(u64 id));

#endif /* WEIR_RESTART_H */
