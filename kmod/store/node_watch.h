/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_NODE_WATCH_H
#define WEIR_NODE_WATCH_H

struct weir_topic;

int weir_node_watch_init(void);
void weir_node_watch_exit(void);

/* For the control worker. From the start on, changes to the access of @topic's node are saved. */
int weir_node_watch_start(struct weir_topic *topic);
/* Harmless if it is not watched. */
void weir_node_watch_stop(struct weir_topic *topic);

#endif /* WEIR_NODE_WATCH_H */
