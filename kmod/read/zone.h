/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ZONE_H
#define WEIR_ZONE_H

#include "read/cursor.h"

/* Answer WEIR_IOC_ZONE. */
int weir_zone_find(const struct weir_cursor *cursor, struct weir_zone *zone);

#endif /* WEIR_ZONE_H */
