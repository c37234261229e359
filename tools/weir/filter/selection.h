/* SPDX-License-Identifier: GPL-2.0 */
/* --tag, --where and --rate. A bad value ends the program, as in parse.h. */
#ifndef WEIR_FILTER_SELECTION_H
#define WEIR_FILTER_SELECTION_H

#include <weir-filter.h>

#include "../../common/util.h"

struct selection {
	const char *tags;
	const char *sql;
};

/* Keep @text in *@expression, which no earlier @option may have set. */
void set_expression(const char *option, const char *text, const char **expression);
/* NULL if there is no expression. The caller frees it. */
struct weir_filter *compile_selection(const struct selection *selection);
/* N/s is of records, and SIZE/s with a unit is of bytes. */
void parse_rate(const char *option, const char *text, struct weir_consumer_options *options);
/* Show where @option's expression is wrong. */
NORETURN void refuse_filter(const char *option, const struct weir_filter_error *error);

#endif /* WEIR_FILTER_SELECTION_H */
