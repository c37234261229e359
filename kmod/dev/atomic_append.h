/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ATOMIC_APPEND_H
#define WEIR_ATOMIC_APPEND_H

#include <linux/list.h>
#include <linux/spinlock.h>
#include <linux/weir.h>

struct weir_handle;

/* A producer's atomic appends, from their start until their results are taken. */
struct weir_appends {
	spinlock_t lock; /* covers the rest */
	struct list_head due; /* those that have a result, oldest first */
	u32 owed; /* results that are in @due, or will be */
	size_t bytes; /* of the records of those that have no result yet */
};

void weir_appends_init(struct weir_appends *appends);
void weir_appends_free(struct weir_handle *handle);
/* WEIR_IOC_APPEND and WEIR_IOC_APPEND_RESULTS. They need no lock. */
int weir_appends_start(struct weir_handle *handle, struct weir_append_args *args);
int weir_appends_take_results(struct weir_handle *handle, const struct weir_append_results *args);

static inline bool weir_appends_any_due(struct weir_appends *appends)
{
	return !list_empty_careful(&appends->due);
}

#endif /* WEIR_ATOMIC_APPEND_H */
