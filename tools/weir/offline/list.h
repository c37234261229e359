/* SPDX-License-Identifier: GPL-2.0 */
/* weir dump --list */
#ifndef WEIR_OFFLINE_LIST_H
#define WEIR_OFFLINE_LIST_H

#include "log.h"

/* @partition may be WEIR_ALL_PARTITIONS. */
void list_logs(const struct log *logs, size_t count, uint32_t partition, bool json);

#endif /* WEIR_OFFLINE_LIST_H */
