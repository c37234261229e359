/* SPDX-License-Identifier: GPL-2.0 */
/* Corrupts a store's files, in the same way for the same seed. */
#ifndef STORAGE_CORRUPT_H
#define STORAGE_CORRUPT_H

#include "common/disk.h"

/* How many cases there are: each way to corrupt a file, for each kind of file. */
extern const unsigned int corruption_cases;

/* Copy the topic in @model to one of @store that has @number for its id and minor, and @name. */
struct path clone_topic(struct path model, const char *store, uint32_t number, const char *name);

enum corruption {
	CORRUPT_SETTINGS,
	CORRUPT_SEGMENT,
	/*
	 * The same, but readers may differ in how much of it they get: one that maps it
	 * need not heed a forged index, and versions of zstd refuse different bad frames.
	 */
	CORRUPT_SEGMENT_LOOSELY,
};

/* Corrupt a topic that has .log and .pack files in partition 0. Other partitions are spared. */
enum corruption corrupt_topic(struct path dir, unsigned int which, uint64_t *state);

#endif /* STORAGE_CORRUPT_H */
