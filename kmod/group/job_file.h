/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOB_FILE_H
#define WEIR_JOB_FILE_H

#include <linux/ktime.h>
#include <weir/format.h>

struct weir_metabuf;
struct weir_group_offsets;
struct weir_group_partition;
struct weir_job_block;

/*
 * The job file, for blocks that are too large for the group's own file. Only a checkpoint writes
 * it.
 */
struct weir_job_file {
	struct file *file; /* clients take a reference under their queue's lock */
	unsigned long *used; /* a bit for each place that the group's file may name */
	u32 places;
};

/*
 * weir_table_find(), with that block loaded; call weir_block_tidy() when done with it. It has no
 * @jobs if they cannot be read. This drops the queue's lock to read.
 */
struct weir_job_block *weir_block_open(struct weir_group_partition *gpart, u64 offset);

/* The rest are for whoever saves or loads the group. */

/* Store what has changed. Whatever this fails to store goes in the group's own file. */
void weir_job_file_write(struct weir_group_offsets *offsets);
/* Add a section for each block, with times that count from @now. */
int weir_job_file_describe(struct weir_group_partition *gpart, struct weir_metabuf *buf,
			   ktime_t now);
/* Both copies of the group's file now have @payload, so all other places are free. */
int weir_job_file_commit(struct weir_group_offsets *offsets, struct weir_span payload);
/* Add the blocks that @payload describes to their group partitions. Its times count from @then. */
int weir_job_file_load(struct weir_group_offsets *offsets, struct weir_span payload, ktime_t then);
/* From here on, loading a block gives -ESHUTDOWN. */
void weir_job_file_close(struct weir_group_offsets *offsets);

#endif /* WEIR_JOB_FILE_H */
