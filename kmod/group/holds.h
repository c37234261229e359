/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_HOLDS_H
#define WEIR_HOLDS_H

#include "ledger.h"

/* Whom a topic with @config is held for, other than the groups that it declares. */
enum weir_default_hold weir_default_hold(const struct weir_config *config);
/* Would the group hold the ring under @config, either way? */
bool weir_holds_under(const struct weir_ledger *ledger, const struct weir_config *config);
/* Before @config is committed: let the groups that it declares hold the ring. */
int weir_ledgers_declare(struct weir_topic *topic, const struct weir_config *config);
/* Afterwards, whatever the outcome: have exactly those hold it that the topic's settings say. */
void weir_ledgers_review(struct weir_topic *topic);
/*
 * A rewrite keeps only what the holding groups needed when it began. So if a group with this
 * @sharing would hold the ring, take the topic's @rewrite_lock and return 1. Else 0, or -EINTR.
 */
int weir_holds_lock_rewrites(struct weir_ledger *ledger, enum weir_sharing sharing);

/* These need the topic's @ledgers_lock. */

/* Would a group with this @sharing take the records of a topic that is not held for it? */
bool weir_holds_exclude(const struct weir_ledger *ledger, enum weir_sharing sharing);
/* A member has come. From here on, whatever the group does not get is its loss. */
void weir_holds_begin(struct weir_ledger *ledger);

/* These need the partition's lock. */

/* Is it held for a group that has yet to come? */
bool weir_holds_awaited(const struct weir_partition *part);
/* Do groups hold it that between them are known to want every record? */
bool weir_holds_complete(const struct weir_partition *part);
/* The holding group that is furthest behind, or NULL. */
struct weir_share *weir_holds_slowest(struct weir_partition *part);
/* Has every holding group finished with all before @end? If not, the keeper will hear when. */
bool weir_holds_passed(struct weir_partition *part, u64 end);
/* Would that still be so after a power cut? If not, the keeper will hear when. */
bool weir_holds_saved(struct weir_partition *part, u64 end);
/* The records from @first on are leaving the ring. True if the topic must be saved before. */
bool weir_holds_retire(struct weir_partition *part, u64 first);

#endif /* WEIR_HOLDS_H */
