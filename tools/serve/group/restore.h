/* SPDX-License-Identifier: MIT */
/* Finding a group, in memory or in the user's state. */
#ifndef WEIR_SERVE_GROUP_RESTORE_H
#define WEIR_SERVE_GROUP_RESTORE_H

#include "layouts.h"
#include "members.h"

/*
 * *@group is NULL if there is none. An idle one lasts only until another is found or made.
 * COORDINATOR_NOT_AVAILABLE: the store is stopped, or another gateway has the group.
 */
int16_t group_find(struct bytes id, struct group **group);
/* The same, but it makes an empty one if need be, or else gives GROUP_MAX_SIZE_REACHED. */
int16_t group_find_or_create(struct bytes id, struct group **group);
/* What is in memory, without a look at the state. */
struct group *group_peek(struct bytes id);
/* What the state has, unless that is being deleted. Its strings last as state_get()'s do. */
bool group_peek_saved(struct arena *arena, struct bytes id, struct saved_group *saved);
/* Add to @ids, as keys, those of all groups in memory and in the state. */
void groups_collect_ids(struct map *ids);

#endif /* WEIR_SERVE_GROUP_RESTORE_H */
