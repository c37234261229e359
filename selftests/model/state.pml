/* SPDX-License-Identifier: GPL-2.0 */
/* One partition of a direct memory topic. A batch is one record, and takes one unit of length. */

#include "properties.pml"

/* A model gives PRODUCERS (1 or 2), RECORDS for each, and any of these. */
#ifndef CHUNKS
#define CHUNKS 0 /* that the appender appends */
#endif
#ifndef READER
#define READER 0
#endif
#ifndef BUDGET
#define BUDGET FILES /* in segments */
#endif
#ifndef SPARE_AHEAD
#define SPARE_AHEAD 0
#endif
#ifndef STALLS
#define STALLS 0 /* holders that outstay the stall limit */
#endif
#ifndef AGES
#define AGES 0 /* segments sealed by age */
#endif
#ifndef MISHAP
#define MISHAP 0 /* a producer stops or dies */
#endif
#ifndef ABORTS
#define ABORTS 0
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 0 /* rolls that give up */
#endif
#ifndef SHORT
#define SHORT 0 /* producers write short batches */
#endif
#ifndef SEGMENT_SIZE
#define SEGMENT_SIZE 2 /* at most 3 */
#endif

#define FILES 6
#define ALL_RECORDS (PRODUCERS * RECORDS + CHUNKS)

/* The tail word. Its count is its length. */
#define LENGTH(word) ((word) & 3)
#define HOLDER(word) ((word) >> 2 & 3)
#define AS_HOLDER(number) ((number) << 2)
#define KERNEL_WANTS 16
#define WAITERS 32
#define SEALED 64
#define TAKEN (SEALED | KERNEL_WANTS | AS_HOLDER(3))

/* Producers start first and the reader next, so this numbers cursors and holders too. */
#define ME (_pid + 1)
#define APPENDER 0
#define VICTIM 1
#define BIT(number) (1 << (number))
#define RUNNING (ME != VICTIM || fate == ALIVE)

#define ALIVE 0
#define STOPPED 1
#define DEAD 2

typedef Segment {
	byte tail;
	byte bytes[SEGMENT_SIZE];
	byte id; /* 0 once it is truncated */
	byte base;
	byte length;
	byte refs
};

/* By file_id, which is all that a mapping, kept or new, knows. 0 is none. */
Segment segments[FILES + 1];

/* struct weir_partition and its cursors */
byte lock_owner;
byte ring[BUDGET];
byte nr;
byte open; /* open_segment(): every other one in the ring is sealed */
byte spare;
byte last_file_id;
byte last_id;
byte ring_end;
byte queued;
byte sleepers;
byte leases[PRODUCERS + 2];
byte contended; /* part->claim */
bool overdue; /* that claim has outstayed the stall limit */
bool kernel_writing;
bool appender_kicked;
bool appender_held; /* part->error is -EINPROGRESS */
bool room_wanted;
/* A bit for each cursor stands for the counters cursor->ticket, part->asked and part->answered. */
byte tickets;
byte unseen;
byte unanswered;

/* Results of calls under the lock. */
byte room;
bool must_wait;

/* What may still happen. */
byte fate = ALIVE;
byte stalls_left = STALLS;
byte aborts_left = ABORTS;
byte timeouts_left = TIMEOUTS;

/* Only for the checks. */
byte log[ALL_RECORDS + 1];
byte logged;
byte told[ALL_RECORDS + 1]; /* for each accepted record, its offset plus 1 */
byte about_to_write[PRODUCERS + 1];
byte finished;
byte next_to_read;
bool appender_in_line;

/*
 * Each process is one atomic sequence, which a rendezvous interrupts. There is one before each
 * lock, and before each access to what others reach without it. More would only add states.
 */
chan cpu = [0] of { bit };

inline preempt()
{
	cpu!0
}

#define PLACE(file, at) ((file) * SEGMENT_SIZE + (at))

inline intend_write(writer, file, at)
{
	check(two_writers, about_to_write[APPENDER] != PLACE(file, at) &&
			   about_to_write[1] != PLACE(file, at) &&
			   about_to_write[PRODUCERS] != PLACE(file, at));
	about_to_write[writer] = PLACE(file, at)
}

inline write_batch(writer, file, at, value)
{
	check(published_changed, at >= LENGTH(segments[file].tail) && at >= segments[file].length);
	segments[file].bytes[at] = value;
	about_to_write[writer] = 0
}
