/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_BOOKS_H
#define WEIR_BOOKS_H

#include <linux/types.h>

struct weir_ledger;
struct weir_topic;

void weir_books_init(struct weir_topic *topic);
/* Read the groups' files, once the partitions are recovered. */
int weir_books_load(struct weir_topic *topic);
/* Stop the bookkeeper, after a last pass unless @discard. */
void weir_books_close(struct weir_topic *topic, bool discard);

/* Have the bookkeeper come within the topic's flush window. None of these three sleeps. */
void weir_books_soon(struct weir_topic *topic);
/* Have it come now. */
void weir_books_hurry(struct weir_topic *topic);
/* Returns how many changes there have been. */
u64 weir_books_changed(struct weir_ledger *ledger);
/* Wait until what has changed so far is saved. -ETIMEDOUT after @timeout jiffies. */
int weir_books_sync(struct weir_ledger *ledger, long timeout);
/* The same for a worker, which does the saving itself rather than wait for other work. */
int weir_books_save(struct weir_ledger *ledger);
/* For a client that makes jobs wait or fail: keep the memory that they take within bounds. */
void weir_books_throttle(struct weir_ledger *ledger);

#endif /* WEIR_BOOKS_H */
