/* SPDX-License-Identifier: GPL-2.0 */
/* How far weir apply may change who has access to a topic. */
#ifndef WEIR_APPLY_ACCESS_H
#define WEIR_APPLY_ACCESS_H

#include "../admin/settings.h"

/*
 * Change the owner, mode and grants of @wanted, which are the file's, to what may be set
 * on @topic. @store is the store's directory. False if they come to too many grants.
 */
bool access_limit(struct desired *wanted, const struct topic *topic, const char *store);
/* Add an "unset" entry for each denial of @topic that is to go. False as above. */
bool access_name_removals(struct desired *wanted, const struct topic *topic);
/* Note that the file's @settings have been applied to the topic with @id. 0 or an errno. */
int access_remember(const struct weir_settings *settings, uint64_t id, const char *store);

#endif /* WEIR_APPLY_ACCESS_H */
