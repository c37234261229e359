/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOURNAL_H
#define WEIR_JOURNAL_H

#include "transaction.h"

/* The most that one transaction's batches may add up to, with their headers. */
#define WEIR_JOURNAL_BATCHES_MAX (176U << 20)

/* One file of the journal. */
struct weir_volume {
	struct list_head link;
	u64 first; /* the stamp that names it */
	struct list_head transactions; /* committed, and not known to be safe elsewhere */
	bool keep; /* the next attach needs it */
};

/* For a transaction to note before it looks at its topics. */
u32 weir_journal_session(void);
/* The journal decides it, and has a reference of its own meanwhile. */
void weir_journal_submit(struct weir_transaction *transaction);
/* A name has changed: have a checkpoint come. Neither of these sleeps. */
void weir_journal_soon(void);
/* Wait for a checkpoint, after which no replay can undo what has been forgotten so far. */
int weir_journal_settle(void);

/* The rest are the control worker's. Open, replay, serve; and close whatever came of those. */

int weir_journal_open(const struct path *root, struct weir_reason *why);
void weir_journal_serve(void);
void weir_journal_close(void);

struct weir_volume *weir_volume_alloc(u64 first);
void weir_volume_name(u64 first, char *name);
/* Let go of it, and leave its file. */
void weir_volume_free(struct weir_volume *volume);
/* Take a replayed @volume, whose stamps are below @next. -ENOSPC if too many are stuck. */
int weir_journal_adopt(struct weir_volume *volume, u64 next);

#endif /* WEIR_JOURNAL_H */
