/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOURNAL_H
#define WEIR_JOURNAL_H

#include <linux/xarray.h>

#include "txn/transaction.h"

/* The most that one transaction's batches may add up to, with their headers. */
#define WEIR_JOURNAL_BATCHES_MAX (176U << 20)

/* One file of the journal. */
struct weir_journal_file {
	struct list_head link;
	u64 first; /* the stamp that names it */
	u64 key; /* see struct weir_disk_synced; also in its name */
	u64 end; /* above its last stamp, once it is closed */
	struct list_head transactions; /* committed, and not known to be safe elsewhere */
	struct xarray input_topics; /* the topics that it has inputs from, by minor number */
	bool keep; /* the next attach needs it */
	bool damaged; /* so it is set aside, not removed */
};

/* A count of attaches. A transaction notes it before it looks at its topics, to detect a detach. */
u32 weir_journal_session(void);
/* Have the journal write and decide @transaction. It takes a reference of its own meanwhile. */
void weir_journal_submit(struct weir_transaction *transaction);
/* A name has changed: have a checkpoint come. Neither of these sleeps. */
void weir_journal_soon(void);
/* Wait for a checkpoint, after which no replay can undo what has been forgotten so far. */
int weir_journal_checkpoint(void);

/* The rest are the control worker's. Open, replay, serve; and close whatever came of those. */

int weir_journal_open(const struct path *root, bool accept_loss, struct weir_reason *why);
void weir_journal_serve(void);
void weir_journal_close(void);
/* Once it is closed for a fault: give -EIO to transactions and names until the next close. */
void weir_journal_refuse(void);

struct weir_journal_file *weir_journal_file_alloc(u64 first, u64 key);
void weir_journal_file_name(const struct weir_journal_file *jfile, char *name);
int weir_journal_file_note_input(struct weir_journal_file *jfile, struct weir_topic *topic);
/* Free @jfile, and leave its file in the store. */
void weir_journal_file_free(struct weir_journal_file *jfile);
/* Take a replayed @jfile, whose stamps are below @next. -ENOSPC if too many are stuck. */
int weir_journal_adopt(struct weir_journal_file *jfile, u64 next);

#endif /* WEIR_JOURNAL_H */
