/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_GROUP_FILE_H
#define WEIR_GROUP_FILE_H

struct weir_ledger;
struct weir_topic;

/* Durable on return. A group with no offset has no file. Needs the topic's @groups_save_lock. */
int weir_group_file_save(struct weir_ledger *ledger);
/* One that cannot be read fails the load, unless the topic accepts the loss. */
int weir_group_files_load(struct weir_topic *topic);

#endif /* WEIR_GROUP_FILE_H */
