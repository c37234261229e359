/* SPDX-License-Identifier: GPL-2.0 */
/* Why a topic refused a line or an option, and what to do about it. Each returns EXIT_FAILURE. */
#ifndef WEIR_PRODUCE_REFUSE_H
#define WEIR_PRODUCE_REFUSE_H

#include <stdbool.h>

#include <weir.h>

#define OUTLASTS_AGE_LIMIT "would remove it before it is due; raise that with 'weir alter --retain'"

int refuse_direct(const char *topic);
int refuse_delay(const char *topic);
/* @named: the producer has a --name. */
int refuse_synced(const char *topic, bool named);
int refuse_line(const char *topic, const struct weir_topic_info *info, const char *file,
		uint64_t line, int error);

#endif /* WEIR_PRODUCE_REFUSE_H */
