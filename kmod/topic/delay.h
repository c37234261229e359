/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TOPIC_DELAY_H
#define WEIR_TOPIC_DELAY_H

#include <weir/format.h>

struct weir_chunk;
struct weir_topic;

/*
 * Does @topic take the delay, if any, among these @headers of a record that is joining @chunk? If
 * so this flags the batch, which is how queues learn of it. <linux/weir_delay.h> has the errors.
 */
int weir_delay_admit(const struct weir_topic *topic, struct weir_span headers,
		     struct weir_chunk *chunk);

#endif /* WEIR_TOPIC_DELAY_H */
