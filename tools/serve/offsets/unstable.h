/* SPDX-License-Identifier: MIT */
/*
 * The offsets that open transactions are about to commit. A partition's next owner waits for them.
 * Groups go by the kernel's names.
 */
#ifndef WEIR_SERVE_UNSTABLE_H
#define WEIR_SERVE_UNSTABLE_H

#include "../base/bytes.h"

/* A map's key for a group's place in a partition. It lasts until the next call. */
struct bytes offset_key(const char *group, uint64_t topic_id, int32_t partition);

/* @change is 1 for a transaction that has such an offset, and -1 once it no longer does. */
void unstable_count(const char *group, uint64_t topic_id, int32_t partition, int change);
bool is_unstable(const char *group, uint64_t topic_id, int32_t partition);

#endif /* WEIR_SERVE_UNSTABLE_H */
