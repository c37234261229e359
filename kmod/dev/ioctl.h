/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_IOCTL_H
#define WEIR_IOCTL_H

#include <linux/fs.h>
#include <linux/weir.h>

union weir_args {
	struct weir_topic_info info;
	struct weir_stream_args stream;
	struct weir_relay relay;
	struct weir_seek seek;
	struct weir_gap gap;
	struct weir_producer_args producer;
	struct weir_consumer_args consumer;
	struct weir_join join;
	struct weir_attach attach;
	struct weir_stage stage;
	struct weir_drain drain;
	struct weir_roll roll;
	struct weir_publish publish;
	struct weir_sync sync;
	struct weir_name_args name;
	struct weir_transact transact;
	struct weir_append_args append;
	struct weir_append_results append_results;
	struct weir_open_args open;
	struct weir_fetch fetch;
	struct weir_pin pin;
	struct weir_bounds bounds;
	struct weir_zone zone;
	struct weir_assignment assignment;
	struct weir_commit commit;
	struct weir_skip skip;
	struct weir_take take;
	struct weir_settle settle;
	struct weir_reset reset;
	struct weir_set_offset set_offset;
	struct weir_committed committed;
	struct weir_jobs jobs;
	struct weir_get get;
	struct weir_compact compact;
	struct weir_anonymous anonymous;
};

struct weir_ioctl {
	unsigned int cmd;
	unsigned int needs; /* bits of the caller's own choosing */
	int (*call)(void *object, union weir_args *args);
};

/* The entry of @table, which ends with zeros, for @cmd with a struct of any size; or NULL. */
const struct weir_ioctl *weir_ioctl_find(const struct weir_ioctl *table, unsigned int cmd);
/* Copy in, call, and copy out. No lock is held across a copy. */
long weir_ioctl_call(const struct weir_ioctl *ioctl, void *object, unsigned int cmd,
		     unsigned long arg);

/*
 * Jiffies until a deadline in the caller's CLOCK_MONOTONIC, rounded up. They can lag
 * that clock and then leap, so ask again after a wait: only 0 means that it has passed.
 */
long weir_deadline_timeout(u64 deadline);
/* The error for a wait that gave up. */
int weir_deadline_missed(u64 deadline);

/*
 * For ->flush(), which every close of every copy calls: is the caller letting
 * go of its last descriptor for @file?
 */
bool weir_is_last_close(struct file *file, fl_owner_t table);

#endif /* WEIR_IOCTL_H */
