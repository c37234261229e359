/* SPDX-License-Identifier: GPL-2.0 */
/* Paths of nodes, names of users and processes, and clocks. */
#ifndef WEIR_COMMON_SYSTEM_H
#define WEIR_COMMON_SYSTEM_H

#include "report.h"

#define NODE_DIRECTORY "/dev/weir"

/* The caller frees these two. */
char *node_path(const char *topic);
char *owner_name(uint32_t uid, uint32_t gid);
/* A number if there is no name. Each lasts until its next call. */
const char *user_name(uint32_t uid);
const char *unix_group_name(uint32_t gid);
/* Empty if the process is gone. Lasts until the next call. */
const char *process_name(uint32_t pid);
/* In nanoseconds, by CLOCK_REALTIME and CLOCK_MONOTONIC. */
int64_t wall_time(void);
int64_t steady_time(void);

#endif /* WEIR_COMMON_SYSTEM_H */
