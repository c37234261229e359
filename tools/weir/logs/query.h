/* SPDX-License-Identifier: GPL-2.0 */
/* Which lines weir logs shows. A bad value ends the program, as in parse.h. */
#ifndef WEIR_LOGS_QUERY_H
#define WEIR_LOGS_QUERY_H

#include <weir-filter.h>

#include "../filter/regex.h"
#include "../record/log_fields.h"

#define ALL_SEVERITIES ((1U << SEVERITIES) - 1)

struct query {
	int64_t since;
	int64_t until;
	unsigned int severities; /* a bit for each */
	char **units;
	size_t unit_count;
	const char **programs;
	size_t program_count;
	struct regex *grep;
	struct weir_filter *filter;

	/* A run of records has one sender, so the last cgroup's verdict is kept. */
	char cgroup[1024];
	size_t cgroup_length;
	bool cgroup_matches;
};

/* A name, a digit, or FROM..TO. */
unsigned int parse_severities(const char *option, const char *text);
/* A name or a glob. Without a type it is a service's. */
void query_add_unit(struct query *query, const char *text);
bool query_matches(struct query *query, const struct record_view *view);
void query_free(struct query *query);

#endif /* WEIR_LOGS_QUERY_H */
