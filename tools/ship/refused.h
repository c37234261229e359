/* SPDX-License-Identifier: GPL-2.0 */
/* The topic that keeps the records which a sink has refused for good. */
#ifndef WEIR_SHIP_REFUSED_H
#define WEIR_SHIP_REFUSED_H

#include "sink.h"

/*
 * Store copies of @items durably in @topic, or with NULL in the user's own, and say so. Returns an
 * exit status.
 */
int keep_refused(const char *topic, const char *group, const struct item *items, size_t count,
		 const char *reason);

#endif /* WEIR_SHIP_REFUSED_H */
