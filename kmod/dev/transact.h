/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_COMMIT_H
#define WEIR_COMMIT_H

#include "handle.h"

/* WEIR_IOC_TRANSACT. Needs no lock. */
int weir_commit(struct weir_handle *producer, const struct weir_transact *args);

#endif /* WEIR_COMMIT_H */
