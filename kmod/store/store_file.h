/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_STORE_FILE_H
#define WEIR_STORE_FILE_H

#include "store/quota.h"

/* Read the file in @root, or start one, and give the store's @id. For an attach. */
int weir_store_file_load(const struct path *root, bool accept_loss, u64 *id,
			 struct weir_reason *why);
/* A topic that an attach has found has the number @minor, so no new one may. */
void weir_store_file_note_minor(u32 minor);
u32 weir_store_file_next_minor(void);

/* These are durable on return. After a failure nothing has changed. */

/* Returns a minor number for a topic of @creator's, and counts it against that user's quota. */
int weir_store_file_take_minor(u32 creator, struct weir_reason *why);
int weir_store_file_set_quota(const struct weir_quota_change *change, struct weir_reason *why);
int weir_store_file_remove_quota(u32 uid, struct weir_reason *why);

#endif /* WEIR_STORE_FILE_H */
