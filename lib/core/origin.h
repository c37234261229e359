/* SPDX-License-Identifier: MIT */
/* Who a direct producer says it is. */
#ifndef WEIR_ORIGIN_H
#define WEIR_ORIGIN_H

#include "base.h"

/* Laid out as in a batch. */
struct weir_origin {
	struct weir_batch_origin fixed;
	char cgroup[WEIR_CGROUP_MAX];
};

/* Returns how much of @origin a batch carries. What cannot be learnt is left empty. */
uint32_t weir_origin_read(struct weir_origin *origin);

#endif /* WEIR_ORIGIN_H */
