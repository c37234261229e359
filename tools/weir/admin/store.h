/* SPDX-License-Identifier: GPL-2.0 */
/* Making the store's directory when it is first needed. */
#ifndef WEIR_ADMIN_STORE_H
#define WEIR_ADMIN_STORE_H

#include "../../common/explain.h"

bool is_missing(const char *path);
/* Returns an exit status. */
int make_store_directory(const char *path);
/* Attaches the store if all it lacks is its directory; otherwise -ENOMEDIUM. */
int attach_first_store(struct weir_admin *admin);
/* After a stop: wait until a store is attached. False if a signal asked to stop. */
bool await_store(void);

#endif /* WEIR_ADMIN_STORE_H */
