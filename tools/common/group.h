/* SPDX-License-Identifier: MIT */
/* What the commands that deal with groups share. A bad value ends the program, as in parse.h. */
#ifndef WEIR_COMMON_GROUP_H
#define WEIR_COMMON_GROUP_H

#include "util.h"

/* Returns @text. */
const char *parse_group(const char *option, const char *text);
/* @option is NULL for an operand. */
uint32_t parse_user(const char *option, const char *text);
uint32_t parse_gid(const char *option, const char *text);
/* Reads earliest, latest, OFFSET or -N. False if @text is none of them. */
bool parse_position(const char *option, const char *text, uint32_t *whence, uint64_t *value);

const char *sharing_name(uint32_t sharing);

/* Stands for a user whom no option has named. */
#define UNNAMED_USER UINT32_MAX

/* For root: a user who has @group in one of @topics where root has not. Otherwise 0. */
uint32_t other_user_of_group(const char *group, char *const *topics);
/*
 * Refuse to start a group for root where another user has one of that name, since that is usually a
 * mistake. Returns an exit status. @topics has names or globs, and ends with NULL. @advice says
 * what --user does.
 */
int check_whose_group(const char *group, char *const *topics, const char *advice);
/* For a command that joins @group: become the @user that --user named, or else check as above. */
int act_as_user(uint32_t user, const char *group, char *const *topics);
/* Why a consumer could not join @topic. Returns EXIT_FAILURE. */
int explain_join(const char *topic, const char *group, int error, const char *action);
/* Tell of the loss that a poll reported. Returns EXIT_FAILURE for damage. */
int report_loss(const char *topic, const struct weir_loss *loss);
/* Wait until the group's progress is on stable storage. Returns an exit status. */
int sync_group(struct weir_consumer *consumer, const char *group);

#endif /* WEIR_COMMON_GROUP_H */
