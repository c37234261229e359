/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SEGMENT_H
#define WEIR_SEGMENT_H

#include <linux/refcount.h>
#include <linux/workqueue.h>
#include <weir/meta.h>

#include "base/dir.h"
#include "segment/zones.h"

/* As in struct weir_disk_rewrite. All zeros for a segment that was never rewritten. */
struct weir_rewrite_info {
	u64 last_sequence;
	u64 generation;
	u32 records;
	u32 needed;
	u64 serial; /* the partition's count of rewrites, this one included */
	bool compacted; /* see WEIR_SEGMENT_COMPACTED */
};

/* Those of a segment's records that are their key's latest. */
struct weir_live {
	u32 records;
	u32 bytes;
};

/* One file of a partition's ring. The ring, each lease and each walk hold a reference. */
struct weir_segment {
	refcount_t refs;
	u64 id;
	u64 file_id;
	u64 sequence;
	u32 partition;
	bool on_disk;
	bool checksums;
	bool compressed;
	/* Fixed once it is in the ring. */
	u64 base;
	u32 epoch;
	struct weir_rewrite_info rewrite;

	/* Under the partition's lock. A direct segment's tail word may be ahead of these. */
	u32 size; /* the space that its file has */
	u32 max_size; /* to which @size may be extended while it is not sealed */
	u32 length;
	u32 count;
	u32 failed_end; /* a write that failed may have left bytes up to here */
	u32 charge; /* against the budget */
	u32 leases; /* cursors that may have it mapped */
	u32 writer_leases; /* those of them that are direct producers */
	bool sealed;
	bool kernel_writing; /* the appender has claimed it, so the tail word is ignored */
	bool retired; /* it has left the ring, so its bytes go with its last reference */
	bool finalized; /* it is sealed and synced, and its index file is complete */
	bool delayed; /* see WEIR_SEGMENT_DELAYED */
	bool has_producer_ids; /* WEIR_SEGMENT_PRODUCERS */
	bool has_open_batches; /* WEIR_SEGMENT_OPEN_BATCHES */
	bool commits_unsynced; /* some CRC in it has changed, wherever @synced_length is */
	bool commits_lost; /* a sync of such a change has failed */
	bool incompressible;
	bool damaged; /* a rewrite met damage in it; only the cleaner uses this */
	u32 overflow_jobs; /* likewise: how many jobs it had when a rewrite ran out of room, or 0 */
	struct weir_live live; /* likewise, in a round of compaction */
	bool cache_suspect; /* its cache may have records that the disk lacks */
	bool reused; /* past @length it still has records from an earlier use */
	bool scrub_wanted;
	u64 oldest_leftover; /* none of those old records is below this offset */
	u64 max_time;
	u64 time_ceiling; /* the highest @max_time up to here in the ring */
	u64 stamp; /* the highest among its batches that a journal may still hold */
	ktime_t first_grew; /* both by CLOCK_BOOTTIME */
	ktime_t last_grew;

	/* The flusher's own. */
	u32 synced_length;
	u32 synced_count;
	u32 noted_length; /* what the index file says is synced */
	bool name_synced;
	bool bad; /* a flush failed, from @synced_count on */

	/* msync() would consume @file's writeback error, so clients map the other two. */
	struct file *file;
	struct file *reader_file;
	struct file *writer_file; /* NULL unless direct producers may write the segment */
	struct file *index_file;
	struct weir_link link; /* of @file */
	struct page *tail_page;
	struct folio *last_page; /* see weir_pin_last_page() */
	u32 last_page_at;
	struct weir_index index;
	struct weir_zones zones;
	/* A compressed one's table of frames; NULL if that is damaged. */
	struct weir_disk_pack *pack;

	struct list_head detached_link;
	struct list_head undeleted; /* see &weir_space.undeleted */
	struct work_struct reap;
};

/* After a failed sync, a committed batch may be read back from the disk as if it were aborted. */
static inline bool weir_segment_may_lack_commits(const struct weir_segment *segment)
{
	return READ_ONCE(segment->commits_lost) ||
	       (READ_ONCE(segment->bad) && READ_ONCE(segment->commits_unsynced));
}

static inline atomic64_t *weir_segment_tail(const struct weir_segment *segment)
{
	return page_address(segment->tail_page);
}

static inline u64 weir_segment_end(const struct weir_segment *segment)
{
	return segment->base + segment->count;
}

/* Where its published batches end. */
static inline struct weir_mark weir_segment_mark(const struct weir_segment *segment)
{
	return (struct weir_mark){ segment->length, segment->count };
}

/* May it have short batches? See struct weir_short_header. */
static inline bool weir_segment_allows_short(const struct weir_segment *segment)
{
	return segment->writer_file && !segment->on_disk;
}

static inline u32 weir_segment_records(const struct weir_segment *segment)
{
	return segment->rewrite.generation ? segment->rewrite.records : segment->count;
}

static inline struct weir_segment *weir_segment_get(struct weir_segment *segment)
{
	refcount_inc(&segment->refs);
	return segment;
}

/* Safe anywhere: a worker closes the files. Takes NULL. */
void weir_segment_put(struct weir_segment *segment);
/* The same for a worker, which closes the files itself so that their space is free on return. */
void weir_segment_put_now(struct weir_segment *segment);

/*
 * Make a segment, and allocate @size of its @max_size bytes. @flags are the topic's. @dir is NULL
 * for one in memory, whose two sizes must be equal; @cancel is then as for weir_memcg_allocate().
 */
struct weir_segment *weir_segment_create_partial(const struct path *dir, u32 flags, u32 partition,
						 u64 sequence, u32 size, u32 max_size,
						 const int *cancel);

/* The same, with all of its space. */
static inline struct weir_segment *weir_segment_create(const struct path *dir, u32 flags,
						       u32 partition, u64 sequence, u32 size,
						       const int *cancel)
{
	return weir_segment_create_partial(dir, flags, partition, sequence, size, size, cancel);
}

/* Allocate the file's bytes from @from to before @to. A failure may leave some of them allocated. */
int weir_segment_extend(struct weir_segment *segment, u32 from, u32 to);
/*
 * Open a segment in the store, without reading its index. A missing .pack counts as an empty one.
 */
struct weir_segment *weir_segment_open(const struct path *dir, const struct weir_segment_name *name,
				       bool compressed);
/* Make an unleased memory segment as new, but for its file and its tail page. */
void weir_segment_recycle(struct weir_segment *segment, u64 sequence);
struct file *weir_segment_file(const struct path *dir, const struct weir_segment_name *name,
			       const char *suffix, bool create);
int weir_segment_remove_file(const struct path *dir, const struct weir_segment_name *name,
			     const char *suffix);
/* Remove all of its files. */
int weir_segment_unlink(const struct path *dir, const struct weir_segment_name *name);
struct weir_segment_name weir_segment_name(const struct weir_segment *segment);
/* Give back the space past @length, unless a lease from before a detach may need it. */
int weir_segment_truncate(struct weir_segment *segment, u32 length);
/* Its store is being detached, and it may outlive that in a lease. */
void weir_segment_detach(struct weir_segment *segment);

/* Record durably that @upto is synced, and with @sealed that nothing follows. */
int weir_segment_save_index(struct weir_segment *segment, struct weir_mark upto, bool sealed);
/* -EBADMSG if the index file says nothing of use. */
int weir_segment_load_index(struct weir_segment *segment);

/* In decompress.c. */

/* How a compressed segment's file starts. */
struct weir_pack_head {
	struct weir_meta_header header;
	struct weir_disk_pack pack;
	__le32 ends[];
};

static inline u32 weir_pack_head_size(u32 slices)
{
	return weir_pad(sizeof(struct weir_pack_head) + slices * sizeof(__le32));
}

/*
 * Read the table of a compressed segment that was just opened. If it is damaged, so is every slice.
 */
int weir_decompress_open(struct weir_segment *segment);
/* The table, which is read now if it could not be before. */
const struct weir_disk_pack *weir_decompress_table(struct weir_segment *segment);
/* Decompress slice @number into WEIR_PACK_SLICE bytes at @to. Returns its length. */
int weir_decompress_slice(struct weir_segment *segment, u32 number, void *to);

#endif /* WEIR_SEGMENT_H */
