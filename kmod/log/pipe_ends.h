/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PIPE_ENDS_H
#define WEIR_PIPE_ENDS_H

#include "topic/topic.h"

/* These do nothing for a named topic. An end that has gone cannot be had again (-EPIPE). */
int weir_pipe_end_get(struct weir_topic *topic, enum weir_pipe_end end);
void weir_pipe_end_put(struct weir_topic *topic, enum weir_pipe_end end);
/* The appender has appended the last record of a partition whose writers have gone. */
void weir_pipe_drained(struct weir_topic *topic);

#endif /* WEIR_PIPE_ENDS_H */
