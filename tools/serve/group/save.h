/* SPDX-License-Identifier: MIT */
/* Writing a group to the user's state. The group is not freed before @done, which may be NULL. */
#ifndef WEIR_SERVE_GROUP_SAVE_H
#define WEIR_SERVE_GROUP_SAVE_H

#include "members.h"

/*
 * After 0, no earlier generation can come back with a restart. The other result is
 * COORDINATOR_NOT_AVAILABLE.
 */
typedef void save_done(struct group *group, int16_t error, void *context);

void group_save(struct group *group, save_done *done, void *context);
/* Hold back the reply to @request until the group_save() that has just been called has ended. */
void group_reply_when_saved(struct group *group, struct request *request);
/* Delete an empty group, with its pending members. */
void group_erase(struct group *group, save_done *done, void *context);

#endif /* WEIR_SERVE_GROUP_SAVE_H */
