/* SPDX-License-Identifier: GPL-2.0 */
/* What to tell a user before a group joins a topic for the first time. */
#ifndef WEIR_ADMIN_NEW_GROUP_H
#define WEIR_ADMIN_NEW_GROUP_H

/*
 * If @group reads some of the topics that @patterns match, it was meant to get all of the
 * others too. Count what those have already removed. Returns an exit status.
 */
int report_earlier_losses(const char *group, char *const *patterns);
/* A mistyped name makes a new queue group, which does every job again. */
void mention_other_queues(const char *group, const char *topic);

#endif /* WEIR_ADMIN_NEW_GROUP_H */
