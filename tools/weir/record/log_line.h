/* SPDX-License-Identifier: GPL-2.0 */
/* --format log: a record as a line of a log, for people. */
#ifndef WEIR_RECORD_LOG_LINE_H
#define WEIR_RECORD_LOG_LINE_H

#include "../../common/util.h"
#include "view.h"

/* Whether it came from weir syslog or weir run, or is a drop notice. */
bool is_log_record(const struct record_view *view);
/* @topic may be NULL. Always escaped, since a pager may pass it on to a terminal. */
void print_log_line(const struct record_view *view, int64_t time, const char *topic, bool colour);
/* A message alone: as in the log format on a terminal, and otherwise exact. */
void print_lines(const char *text, size_t length);

#endif /* WEIR_RECORD_LOG_LINE_H */
