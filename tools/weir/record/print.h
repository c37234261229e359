/* SPDX-License-Identifier: GPL-2.0 */
/* A record on standard output, in the form that the options chose. */
#ifndef WEIR_RECORD_PRINT_H
#define WEIR_RECORD_PRINT_H

#include "../../common/util.h"
#include "view.h"

struct record_style {
	const char *format;
	bool json;
	bool raw;
	char separator;
	/* The log format for records that look like logs, although no @format was given. */
	bool detect_logs;
	/* These two are for the log format. */
	bool colour;
	bool hide_topic;
};

/* For --format, which takes json, log or tokens. Anything else ends the program. */
void set_format(struct record_style *style, const char *text);
/* Ends the program if the options contradict each other. */
void check_style(const struct record_style *style);
/* Only JSON, a format and @detect_logs need the sender. */
void print_record(const struct record_style *style, const struct record_view *view,
		  const char *topic);

#endif /* WEIR_RECORD_PRINT_H */
