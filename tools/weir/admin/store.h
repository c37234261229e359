/* SPDX-License-Identifier: GPL-2.0 */
/* Making the store's directory when it is first needed, and waiting for a stopped store. */
#ifndef WEIR_ADMIN_STORE_H
#define WEIR_ADMIN_STORE_H

#include "../../common/explain.h"

bool is_missing(const char *path);
/* Returns an exit status. */
int make_store_directory(const char *path);
/* Attaches the store if all it lacks is its directory; otherwise -ENOMEDIUM. */
int attach_first_store(struct weir_admin *admin);
/* A command that follows begins with this. False if a signal asked to stop. */
bool await_store_at_start(void);
/* After a stop: wait until a store is attached. -EINTR for a signal; other errors are reported. */
int await_store(void);

#endif /* WEIR_ADMIN_STORE_H */
