/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_APPEND_H
#define WEIR_APPEND_H

#include "base/work.h"

struct weir_chunk;
struct weir_partition;

/* How the appender's last pass ended, from best to worst. */
enum weir_append_state {
	WEIR_APPEND_OK,
	WEIR_APPEND_WAITING, /* briefly: for the cleaner, a group's save or a direct producer */
	WEIR_APPEND_BLOCKED, /* the ring is full until a retention pin advances */
	WEIR_APPEND_REJECTING, /* the same, on a topic that refuses records rather than wait */
	WEIR_APPEND_FAILED, /* the disk is full or faulty, or memory is short */
};

/* What the partition's queues need to know of its delayed jobs. */
struct weir_delays {
	u64 end; /* no record from here on is one */
	/* Those from @since on were appended under this weir_wall_offset(). 0 if it is not known. */
	ktime_t wall_offset;
	u64 since;
};

/* The work that appends pending writes, and makes room for them. */
struct weir_appender {
	struct weir_work work;
	enum weir_append_state state;
	int error; /* the errno for @state from WEIR_APPEND_BLOCKED on, and otherwise 0 */
	/* The last write to a segment failed, so room is no promise of progress. */
	bool write_failing;
	u32 wanted; /* somebody waits for this much room */
	u64 asked; /* requests for room so far */
	u64 answered; /* the last pass saw the requests up to this one */
	unsigned long last_append;
	u32 last_length; /* of the last batch, as a guess at the next */
	struct weir_delays delays;
};

/* One pass: retire what is due, append what is pending, and answer requests for room. */
void weir_append_run(struct weir_partition *part);
/* Finish @chunk, which is a duplicate, once the first has reached the acks that @chunk asks for. */
void weir_append_repeat(struct weir_partition *part, struct weir_chunk *chunk);

/* Ask for @length bytes of room. The appender has tried once @answered reaches the result. */
static inline u64 weir_append_ask(struct weir_appender *appender, u32 length)
{
	appender->wanted = max(appender->wanted, length);
	weir_work_kick(&appender->work);
	return ++appender->asked;
}

/* The error to give a producer if there will be no room, or 0 if there may yet be. */
static inline int weir_append_refusal(const struct weir_appender *appender)
{
	return appender->state >= WEIR_APPEND_REJECTING ? appender->error : 0;
}

#endif /* WEIR_APPEND_H */
