/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEY_INDEX_H
#define WEIR_KEY_INDEX_H

#include "keys/file.h"

/*
 * A compacted partition's key index, which says where each key's latest record is.
 *
 *	offsets	|<------------ file ------------>|<---- table ---->|<-- not yet read -->|
 *					  file->summary.end     summary.end         tail.end
 *
 * The cleaner reads new records into the table. When that is full, or a round of compaction begins,
 * it merges the table and the file into a new file. So memory is bounded by the table's limit, at
 * any number of keys. Only the cleaner changes the index, and it needs no lock to read it.
 */
struct weir_keys {
	spinlock_t lock;
	struct weir_key_table *table; /* or NULL */
	struct weir_key_file *file; /* or NULL */
	struct weir_key_summary summary; /* of both. Its secrets never change. */
	bool broken; /* the file could not be read */

	/* The cleaner's own. */
	size_t table_size;
	u64 unmerged; /* bytes of records that the table has taken since the last merge */
};

/* Called for each entry of a merge or a pass. A result other than 0 ends it with that error. */
typedef int weir_key_visitor(void *context, const struct weir_key_entry *entry);

/* The rest is for the cleaner, but for weir_keys_find(). */

/* Give @part its index, unless it has one. */
struct weir_keys *weir_keys_open(struct weir_partition *part);
/* Forget every entry, so that the log is read again from its start. */
void weir_keys_clear(struct weir_keys *keys);
/* Read the records before @end. -ENOSPC if the table is full first. */
int weir_keys_read(struct weir_partition *part, u64 end, struct weir_pace *pace);
/*
 * Make a new file, with no entry below @start and no tombstone below @tombstones_from, and call
 * @visit for those that it has.
 */
int weir_keys_merge(struct weir_partition *part, u64 start, u64 tombstones_from,
		    weir_key_visitor *visit, void *context);
/* Call @visit for every entry of the file. */
int weir_keys_each(struct weir_keys *keys, weir_key_visitor *visit, void *context);

/*
 * Give @summary of what the index covers, and the offset of @key's latest record there, or else
 * WEIR_NO_OFFSET. An index that is missing or broken covers nothing.
 */
int weir_keys_find(struct weir_partition *part, struct weir_span key,
		   struct weir_key_summary *summary, u64 *offset);

#endif /* WEIR_KEY_INDEX_H */
