/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ENDS_H
#define WEIR_ENDS_H

#include "topic.h"

/* These do nothing for a named topic. An end that has gone cannot be had again (-EPIPE). */
int weir_end_get(struct weir_topic *topic, enum weir_end end);
void weir_end_put(struct weir_topic *topic, enum weir_end end);
/* The keeper has appended the last of a partition whose writers have gone. */
void weir_end_drained(struct weir_topic *topic);

#endif /* WEIR_ENDS_H */
