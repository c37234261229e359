/* SPDX-License-Identifier: GPL-2.0 */
/* A record on standard output, in the form that the options chose. */
#ifndef WEIR_PRINT_H
#define WEIR_PRINT_H

#include "command.h"

struct record_style {
	const char *format;
	bool json;
	bool raw;
	char separator;
};

/* Ends the program if the options contradict each other. */
void check_style(const struct record_style *style);
/* Only JSON and a format look at @sender. */
void print_record(const struct record_style *style, const struct weir_record *record,
		  const char *topic, const struct weir_sender *sender);

#endif /* WEIR_PRINT_H */
