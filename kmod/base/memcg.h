/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_MEMCG_H
#define WEIR_MEMCG_H

#include <linux/types.h>

struct file;
struct mem_cgroup;

/* The most bytes of memory topics that @memcg and those above it could hold. Takes NULL. */
u64 weir_memcg_capacity(struct mem_cgroup *memcg);
/*
 * Give the shmem @file its pages at the active cgroup's cost, or -ENOMEM. It kills nobody. In a
 * throttled cgroup it takes minutes, so it ends with any errno that appears at @cancel. Takes NULL.
 */
int weir_memcg_allocate(struct file *file, u64 size, const int *cancel);

#endif /* WEIR_MEMCG_H */
