/* SPDX-License-Identifier: GPL-2.0 */
/* --format log: a record as a line of a log, for people. */
#ifndef WEIR_LOG_LINE_H
#define WEIR_LOG_LINE_H

#include "command.h"

/* Whether it came from weir syslog or weir run, or is a drop notice. */
bool is_log_record(const struct weir_record *record);
/* @topic may be NULL. Always escaped, since a pager may pass it on to a terminal. */
void print_log_line(const struct weir_record *record, const char *topic,
		    const struct weir_sender *sender, bool colour);

#endif /* WEIR_LOG_LINE_H */
