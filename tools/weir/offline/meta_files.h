/* SPDX-License-Identifier: GPL-2.0 */
/* The metadata files of a salvaged store. Both calls return the error of a write. */
#ifndef WEIR_OFFLINE_META_FILES_H
#define WEIR_OFFLINE_META_FILES_H

#include "rewrite.h"

/* @partitions has one for each of @log's. */
int write_topic_settings(int dir, const struct log *log, const struct rewritten *partitions,
			 uint32_t minor);
int write_store_settings(int dir, const struct catalog *catalog, uint32_t next_minor);

#endif /* WEIR_OFFLINE_META_FILES_H */
