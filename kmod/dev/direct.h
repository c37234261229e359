/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DIRECT_H
#define WEIR_DIRECT_H

#include "cursor.h"

/* -EAGAIN if it has to wait; the cursor's wait queue will then be woken. */
int weir_direct_roll(struct weir_cursor *cursor, struct weir_roll *roll);
/* Would the roll that had to wait be answered now? */
bool weir_direct_ready(struct weir_cursor *cursor);
int weir_direct_publish(struct weir_cursor *cursor, const struct weir_publish *publish);

#endif /* WEIR_DIRECT_H */
