/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RETENTION_H
#define WEIR_RETENTION_H

#include <linux/types.h>

struct weir_partition;

/*
 * A reader's or a group's need for a partition's records. This is all that the log knows of
 * either. Unless the topic overwrites, a segment retires only when every pin has passed it.
 */
struct weir_retention_pin {
	struct list_head link; /* empty while it holds nothing back */
	const struct weir_retention_ops *ops;
	/* The rest is a group's. */
	u64 reset_end; /* below this, what a rewrite removed is no loss to it */
	bool consumes; /* it is not just a follower */
	bool filtered; /* it passes over some records without doing them */
};

/* These are called under the partition's lock. */
struct weir_retention_ops {
	/* The oldest offset needed. If that is below @wanted, run the appender once it is not. */
	u64 (*next)(struct weir_retention_pin *pin, u64 wanted);
	/* Has it unfinished jobs, between which a rewrite might free finished ones? */
	bool (*has_jobs)(struct weir_retention_pin *pin);
	/* For groups: would it be past @end after a power cut? If not, run the appender when so. */
	bool (*saved)(struct weir_retention_pin *pin, u64 end);
	/* For groups: a delayed job has been appended. */
	void (*delayed)(struct weir_retention_pin *pin);
};

struct weir_retention {
	struct list_head groups; /* the pins of holding groups and followers */
	struct list_head readers; /* these count only if weir_retention_by_readers() */
	u64 unclaimed; /* see struct weir_disk_unclaimed; or WEIR_NO_OFFSET */
	u64 last_read; /* where an anonymous topic's last reader left off */
};

void weir_retention_unpin(struct weir_partition *part, struct weir_retention_pin *pin);
/* A reader that had come as far as @next has closed. */
void weir_retention_reader_left(struct weir_partition *part, u64 next);
/* Does every attached reader hold this ring? */
bool weir_retention_by_readers(const struct weir_partition *part);
/* Does a group but @other_than consume the ring? With @all, only one with no filter counts. */
bool weir_retention_has_consumer(const struct weir_partition *part, bool all,
				 const struct weir_retention_pin *other_than);
/* Is the ring held for a group that has yet to come? */
bool weir_retention_awaited(const struct weir_partition *part);
/* Do groups hold the ring that between them are known to want every record? */
bool weir_retention_complete(const struct weir_partition *part);
/* Has every group's pin passed all before @end? If not, the appender will run when it has. */
bool weir_retention_groups_passed(struct weir_partition *part, u64 end);
/* The same for the readers' pins too. No pin holds what is trimmed. */
bool weir_retention_passed(struct weir_partition *part, u64 end);
/* Would the groups be past @end after a power cut? If not, the appender will run when so. */
bool weir_retention_saved(struct weir_partition *part, u64 end);
bool weir_retention_has_jobs(struct weir_partition *part);
/* Tell the groups that a delayed job has been appended. */
void weir_retention_delayed(struct weir_partition *part);
/* The records from @first on are leaving the ring. True if the topic must be saved before. */
bool weir_retention_retire(struct weir_partition *part, u64 first);
/* A group has counted the @unclaimed records as its loss. Forget them, unless another may come. */
void weir_retention_inherited(struct weir_partition *part);

#endif /* WEIR_RETENTION_H */
