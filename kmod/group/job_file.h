/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TASK_FILE_H
#define WEIR_TASK_FILE_H

#include <linux/ktime.h>
#include <weir/format.h>

struct weir_image;
struct weir_ledger;
struct weir_share;
struct weir_task_block;

/* Where a group keeps the blocks that are too large for its own file. The bookkeeper's. */
struct weir_task_file {
	struct file *file; /* clients take a reference under their share's tasks lock */
	unsigned long *used; /* a bit for each place that the group's file may name */
	u32 places;
};

/*
 * weir_table_find(), with that block loaded; call weir_block_tidy() when done with it. It
 * has no @tasks if they cannot be read. Needs the tasks' lock, and drops it to read.
 */
struct weir_task_block *weir_block_open(struct weir_share *share, u64 offset);

/* The rest are for whoever saves or loads the group. */

/* Store what has changed. Whatever this fails to store goes in the group's own file. */
void weir_task_file_write(struct weir_ledger *ledger);
/* Add a section for each block, with times that count from @now. Needs the tasks' lock. */
int weir_task_file_describe(struct weir_share *share, struct weir_image *image, ktime_t now);
/* Both copies of the group's file now have @payload, so all other places are free. */
int weir_task_file_commit(struct weir_ledger *ledger, struct weir_span payload);
/* Add the blocks that @payload describes to their shares. Its times count from @then. */
int weir_task_file_load(struct weir_ledger *ledger, struct weir_span payload, ktime_t then);
/* From here on, loading a block gives -ESHUTDOWN. */
void weir_task_file_close(struct weir_ledger *ledger);

#endif /* WEIR_TASK_FILE_H */
