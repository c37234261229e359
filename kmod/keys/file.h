/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEY_FILE_H
#define WEIR_KEY_FILE_H

#include <linux/siphash.h>

#include "keys/table.h"
#include "log/partition.h"

/* What is known of a partition's keys, besides the entries. */
struct weir_key_summary {
	siphash_key_t secrets[2];
	u64 end; /* the entries cover the records before this */
	u64 first_tombstone; /* or WEIR_NO_OFFSET */
	u64 damage_first; /* the last records that could not be read */
	u64 damage_end;
	u64 entries;
	u64 keys; /* those of the entries that are of a key with a value */
};

/* A partition's key file, which never changes once it is written. */
struct weir_key_file {
	refcount_t refs;
	struct file *file;
	struct work_struct reap;
	bool on_disk;
	u32 buckets;
	u64 id; /* random, and seeds the CRCs */
	struct weir_key_summary summary;
};

#define WEIR_KEY_BLOCK_ENTRIES 170

struct weir_key_block {
	u32 crc;
	u32 nr;
	u64 unused;
	struct weir_key_entry entries[WEIR_KEY_BLOCK_ENTRIES];
};

/* A place in a file that is being read or written in order. It starts as zeros, but for these two. */
struct weir_key_stream {
	struct weir_key_file *file;
	struct weir_key_block *block; /* the caller's buffer */
	u32 number; /* of the next block to read or write */
	u32 place; /* of the next entry to read in @block */
};

/* The file that @part's store has. NULL if it has none that can be trusted. */
struct weir_key_file *weir_key_file_load(struct weir_partition *part);
/* Remove the store's file. One that is open stays readable. */
int weir_key_file_remove(struct weir_partition *part);
/* Make an empty file for up to @entries, in place of the store's. */
struct weir_key_file *weir_key_file_create(struct weir_partition *part, u64 entries);
/* Safe anywhere, and takes NULL: a worker closes the file. */
void weir_key_file_put(struct weir_key_file *file);
/* The same for a worker, which closes it itself. */
void weir_key_file_put_now(struct weir_key_file *file);
u64 weir_key_file_size(const struct weir_key_file *file);

/* Add an entry with a higher hash than the last. */
int weir_key_stream_write(struct weir_key_stream *stream, const struct weir_key_entry *entry);
/* Write the remaining blocks, and the file's summary. */
int weir_key_stream_finish(struct weir_key_stream *stream, struct weir_partition *part);
/* The next entry, NULL at the end, or an error pointer. The stream's file may be NULL. */
const struct weir_key_entry *weir_key_stream_read(struct weir_key_stream *stream);
/* Complete @entry, which has only its hash. -ENOENT if the file lacks it. */
int weir_key_file_find(struct weir_key_file *file, struct weir_key_entry *entry);

#endif /* WEIR_KEY_FILE_H */
