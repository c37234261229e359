/* SPDX-License-Identifier: GPL-2.0 */
/* consume --format: a template with a % token for each part of a record. */
#ifndef WEIR_RECORD_FORMAT_H
#define WEIR_RECORD_FORMAT_H

#include "view.h"

/* Ends the program if @format has an unknown token. */
void check_format(const char *format);
void print_formatted(const char *format, const struct record_view *view, const char *topic);

#endif /* WEIR_RECORD_FORMAT_H */
