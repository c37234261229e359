/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_INDEX_H
#define WEIR_INDEX_H

#include <linux/mutex.h>
#include <linux/weir_format.h>

/*
 * A segment's sparse index. Entries are only ever added, by the appender or by
 * whoever holds @scan_lock, so looking one up takes no lock.
 */
struct weir_index {
	struct weir_index_entry *entries;
	u32 nr;
	u32 capacity;
	u32 stride;
	struct mutex scan_lock; /* for segments that the kernel did not write itself */
	u32 length; /* how far the entries go, in bytes */
	u32 count; /* and in records */
	u64 max_time;
};

/* A place where a batch starts. */
struct weir_mark {
	u32 position;
	u32 count;
	bool guessed; /* see &weir_walk.guessed */
};

int weir_index_init(struct weir_index *index, u32 segment_size);
void weir_index_reset(struct weir_index *index);
void weir_index_free(struct weir_index *index);
/* Note a batch that starts at @at and ends at @next. */
void weir_index_note(struct weir_index *index, struct weir_mark at, struct weir_mark next,
		     u64 time);

/* The last indexed batch that starts at or before record @count of the segment. */
struct weir_mark weir_index_by_count(const struct weir_index *index, u32 count);
/* The last known place before which every record is older than @time. */
struct weir_mark weir_index_by_time(const struct weir_index *index, u64 time);
/* The first known place after @position, if there is one. */
bool weir_index_after(const struct weir_index *index, u32 position, struct weir_mark *mark);

#endif /* WEIR_INDEX_H */
