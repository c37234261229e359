/* SPDX-License-Identifier: MIT */
/* From a topic's name to its open node. */
#ifndef WEIR_NODE_H
#define WEIR_NODE_H

#include <fcntl.h>

#include "base.h"

/* @access is O_RDONLY, O_WRONLY or O_RDWR. Returns the descriptor. */
int weir_node_open(const char *topic, int access);
/* Open /dev/weir-control. */
int weir_node_open_control(void);
/* -ENOTTY if @fd is not a topic. */
int weir_node_info(int fd, struct weir_topic_info *info);
/* Open a topic's node and describe the topic. Returns the descriptor. */
int weir_node_open_info(const char *topic, int access, struct weir_topic_info *info);
/* Close @fd, and return @result, which is that of the last call that needed the node. */
int weir_node_close(int fd, int result);

#endif /* WEIR_NODE_H */
