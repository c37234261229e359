/* SPDX-License-Identifier: GPL-2.0 */
/* weir alter --restore-node */
#ifndef WEIR_ADMIN_RESTORE_NODE_H
#define WEIR_ADMIN_RESTORE_NODE_H

#include "../../common/util.h"

/*
 * Clear the place of the topic's node, and put the node back if it was renamed. Any alter
 * then makes one that is still missing. Returns an exit status.
 */
int restore_node(struct weir_admin *admin, const char *name);

#endif /* WEIR_ADMIN_RESTORE_NODE_H */
