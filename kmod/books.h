/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_BOOKS_H
#define WEIR_BOOKS_H

#include <linux/types.h>

struct weir_ledger;
struct weir_topic;

void weir_books_init(struct weir_topic *topic);
/* Read the groups' files, once the partitions are recovered. A damaged one is left out. */
int weir_books_load(struct weir_topic *topic);
/* Stop the bookkeeper, after a last pass unless @discard. */
void weir_books_close(struct weir_topic *topic, bool discard);

/* Have the bookkeeper come within the topic's flush window. Neither of these sleeps. */
void weir_books_soon(struct weir_topic *topic);
/* Returns how many changes there have been. */
u64 weir_books_changed(struct weir_ledger *ledger);
/* Wait until what has changed so far is saved. -ETIMEDOUT after @timeout jiffies. */
int weir_books_sync(struct weir_ledger *ledger, long timeout);

#endif /* WEIR_BOOKS_H */
