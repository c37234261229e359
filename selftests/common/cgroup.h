/* SPDX-License-Identifier: GPL-2.0 */
/* Memory cgroups. They are named after topics, so that no two tests share one. */
#ifndef COMMON_CGROUP_H
#define COMMON_CGROUP_H

#include "topic.h"

#define CGROUPS "/sys/fs/cgroup"

/* The path of one of the cgroup's files. It lasts until the next call. */
const char *cgroup_file(const struct topic *group, const char *file);
void cgroup_make(struct topic *group);
void cgroup_enter(const struct topic *group);
uint64_t cgroup_memory(const struct topic *group);

#endif /* COMMON_CGROUP_H */
