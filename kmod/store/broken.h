/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_BROKEN_H
#define WEIR_BROKEN_H

#include "topic/config.h"

/* A topic that is in the store, but could not be loaded. */
struct weir_broken {
	u64 id;
	int err;
	char name[WEIR_NAME_MAX + 1]; /* empty if it cannot be read, or is another's */
	struct weir_reason why;
};

u32 weir_broken_count(void);
/* These give a copy, whose name is the id in hex if it has no other. */
bool weir_broken_next(unsigned long *index, struct weir_broken *copy);
/* It answers to its id as well as to its name. */
bool weir_broken_find(const char *name, struct weir_broken *copy);

/* The rest are the control worker's. */

int weir_broken_add(const struct weir_broken *broken);
/* A topic of this name has loaded, so a broken one goes by its id. */
void weir_broken_yield(const char *name);
void weir_broken_remove(u64 id);
void weir_broken_clear(void);

#endif /* WEIR_BROKEN_H */
