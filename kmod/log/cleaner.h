/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CLEANER_H
#define WEIR_CLEANER_H

#include "base/work.h"

struct weir_partition;

/* Pauses after a look that found nothing, and after one that copied much to free little. */
#define WEIR_RECLAIM_SHORT_PAUSE (HZ / 10)
#define WEIR_RECLAIM_LONG_PAUSE HZ

/* When the cleaner next looks for finished jobs to free: see clean/reclaim.c. */
struct weir_reclaim {
	bool due; /* a group has moved on since the last look */
	bool urgent; /* the ring is full */
	bool exhausted; /* the last look was an urgent one, which tries harder */
	unsigned long paused_at;
	unsigned long pause;
};

/* The last round of compaction that removed all that it could. */
struct weir_thorough_round {
	u64 start; /* of the partition, when it began */
	u64 end; /* likewise */
	u64 held_end; /* with -EBUSY: the retention pins must pass this before another can do more */
	unsigned long ended_at;
	int error; /* why some dead records are left */
};

/* What the log knows of a partition's compaction, which clean/compact.c does. */
struct weir_compaction {
	struct weir_keys *keys; /* set once, and freed with the partition */
	struct weir_compactor *compactor; /* the cleaner's own, as is the next */
	bool file_removed; /* the store has no key file for it */

	u64 asked; /* requests for a thorough round so far */
	u64 answered;
	struct weir_thorough_round last;
	bool waiting; /* for the flusher or the followers */
	bool full; /* the last value was refused, since live keys fill the budget */
	bool blocked; /* the next append waits for a retention pin, although a segment has room */
	int error; /* of the last round */
	u64 indexed_end;
	u64 index_bytes;
	u64 nr_unmerged; /* records appended since the store was attached, and not in the key file */
	u64 least_full; /* the fewest bytes that it has held since it last had room, or 0 */
	u64 nr_keys; /* as of the last round */
	u64 rounds;
	u64 written; /* bytes of segments and key files */
};

/* When long work of the cleaner's last gave way to producers. */
struct weir_pace {
	unsigned long since;
};

/*
 * The work that compresses and rewrites segments. cleaner.c schedules it, and clean/ is its pass.
 */
struct weir_cleaner {
	struct weir_work work;
	void (*run)(struct weir_partition *part);
	struct weir_segment *busy; /* may not retire until the pass ends */
	struct weir_reclaim reclaim;
	u64 rewrites; /* rises with each; those of earlier loads count as the first */
	bool cannot_rewrite; /* a failed rewrite may have left a whole segment in the store */
};

/* The oldest segment that should be compressed, or NULL. */
struct weir_segment *weir_compress_next(struct weir_partition *part);
/* Schedule compression, if any is due. True if a segment will shrink, and the appender then run. */
bool weir_compress_soon(struct weir_partition *part);

/* Should a pass that begins now look for finished jobs? */
bool weir_reclaim_is_due(struct weir_partition *part);
/* A group has moved on, so there may be more to free. */
void weir_reclaim_progress(struct weir_partition *part);
/* Schedule a look, if anything has changed since the last. True if it will come at once. */
bool weir_reclaim_soon(struct weir_partition *part);
/* The same for a full ring, where any gain is worth a rewrite, until weir_reclaim_relax(). */
bool weir_reclaim_urge(struct weir_partition *part);
void weir_reclaim_relax(struct weir_partition *part);

/* The calls from here on are in compaction.c. */

/* After the appender's pass: note any new room, and schedule a step if there are new records. */
void weir_compaction_soon(struct weir_partition *part);
/* The bytes that a compacted partition holds, without the space that is still free. */
u64 weir_compaction_used(struct weir_partition *part);
/* Does a retention pin keep compaction from the records before @end? */
bool weir_compaction_held(struct weir_partition *part, u64 end);
/*
 * May a compacted partition take @length more bytes, which are @all_tombstones or not? If not, the
 * error is as for weir_space_prepare().
 */
int weir_compaction_admit(struct weir_partition *part, u64 length, bool all_tombstones);

/* The rest take the partition's lock themselves. */

/* Ask for a thorough round. Returns a ticket for the next. */
u64 weir_compaction_ask(struct weir_partition *part);
/* What became of the round with this @ticket; 1 while that is not yet known. */
int weir_compaction_verdict(struct weir_partition *part, u64 unused, u64 ticket);

#define WEIR_PACE_SLICE DIV_ROUND_UP(HZ, 125)
int weir_pace_yield(struct weir_partition *part, struct weir_pace *pace);

/* Call this often in long work, with no lock held. It may sleep. An error means give up. */
static inline int weir_pace(struct weir_partition *part, struct weir_pace *pace)
{
	return likely(jiffies - pace->since < WEIR_PACE_SLICE) ? 0 : weir_pace_yield(part, pace);
}

#endif /* WEIR_CLEANER_H */
