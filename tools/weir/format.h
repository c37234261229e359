/* SPDX-License-Identifier: GPL-2.0 */
/* consume --format: a template with a % token for each part of a record. */
#ifndef WEIR_FORMAT_TEMPLATE_H
#define WEIR_FORMAT_TEMPLATE_H

#include <weir.h>

/* Ends the program if @format has an unknown token. */
void check_format(const char *format);
void print_formatted(const char *format, const struct weir_record *record, const char *topic,
		     const struct weir_sender *sender);

#endif /* WEIR_FORMAT_TEMPLATE_H */
