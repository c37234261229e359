/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ANONYMOUS_H
#define WEIR_ANONYMOUS_H

#include "topic.h"

/* Fills in the two descriptors. */
int weir_anonymous_create(const struct weir_anonymous *args);
/* Its maker is charged until the last handle has gone, since a lease can keep its segments. */
void weir_anonymous_free(struct weir_topic *topic);

/* These do nothing for a named topic. An end that has gone cannot be had again (-EPIPE). */
int weir_end_get(struct weir_topic *topic, enum weir_end end);
void weir_end_put(struct weir_topic *topic, enum weir_end end);
/* The keeper has appended the last of a partition whose writers have gone. */
void weir_end_drained(struct weir_topic *topic);

#endif /* WEIR_ANONYMOUS_H */
