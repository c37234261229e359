/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_GRANTS_H
#define WEIR_GRANTS_H

#include <linux/path.h>

#include "config.h"

/* Make the node's ACL say @config's mode and grants. Needs its inode's lock. */
int weir_grants_set(const struct path *node, const struct weir_config *config);
/*
 * The reverse, for a @config that has the inode's mode. False if the ACL has too many entries:
 * @config then gives some less than the ACL does, and nobody more.
 */
bool weir_grants_get(struct inode *inode, struct weir_config *config);

#endif /* WEIR_GRANTS_H */
