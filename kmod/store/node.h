/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_NODE_H
#define WEIR_NODE_H

#include <linux/fs.h>

#include "topic/config.h"

#define WEIR_CONTROL_MINOR 0

struct weir_node;

int weir_nodes_init(const struct file_operations *fops);
void weir_nodes_exit(void);
/* Give topics the major number @wanted, if it is free and the module was given none. */
void weir_nodes_prefer_major(u32 wanted);
u32 weir_nodes_major(void);

/* -EEXIST if some file is where the node of topic @name would go. */
int weir_node_check_free(const char *name, struct weir_reason *why);
struct weir_node *weir_node_add(const char *name, u32 minor, const struct weir_config *config,
				struct weir_reason *why);
void weir_node_remove(struct weir_node *node);
int weir_node_set_access(struct weir_node *node, const struct weir_config *config);
/* False if its file has been moved or removed. */
bool weir_node_find(const struct weir_node *node, struct path *found);
/* Take the owner, mode and grants from a node's @inode. The result is as for weir_acl_get(). */
bool weir_node_read_access(struct inode *inode, struct weir_config *config);
/* The same from @node's file, if that is there. */
void weir_node_follow(struct weir_node *node, struct weir_config *config);

/*
 * These go by the node as it is now, after any chmod or chown. The first is
 * false, and leaves @config alone, if there is no such node.
 */
bool weir_node_get_access(const char *name, u32 minor, struct weir_config *config);
/* Has the caller the rights in @mask, which is MAY_READ or MAY_WRITE? */
bool weir_node_permits(const char *name, u32 minor, int mask);
/* Give inotify an IN_ATTRIB, which tells any user that the topic's settings have changed. */
void weir_node_announce(const struct weir_node *node);
/* Raise IN_MODIFY, which nothing else does: the node stays, but its topic's handles have ended. */
void weir_node_announce_stop(const struct weir_node *node);

/* In node_watch.c. */

int weir_node_watch_init(void);
void weir_node_watch_exit(void);

/* Both need @change_lock. From the start on, changes to the access of @topic's node are saved. */
int weir_node_watch_start(struct weir_topic *topic);
/* Harmless if it is not watched. */
void weir_node_watch_stop(struct weir_topic *topic);

/* In acl.c. */

/* Set the node's ACL from @config's mode and grants. */
int weir_acl_set(const struct path *node, const struct weir_config *config);
/*
 * The reverse, for a @config that has the inode's mode. False if the ACL has too many entries:
 * @config then gives some less than the ACL does, and nobody more.
 */
bool weir_acl_get(struct inode *inode, struct weir_config *config);

#endif /* WEIR_NODE_H */
