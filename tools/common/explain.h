/* SPDX-License-Identifier: MIT */
/* Errors turned into advice. */
#ifndef WEIR_COMMON_EXPLAIN_H
#define WEIR_COMMON_EXPLAIN_H

#include "report.h"

/* These say what went wrong and what to do next, and return EXIT_FAILURE. */
int explain_node(const char *topic, int error, const char *action);
int explain_admin(struct weir_admin *admin, const char *topic, int error, const char *action);
int explain_partition(const char *topic, uint32_t partition, uint32_t partitions);
int explain_not_compacted(const char *topic, const char *action);
/* Says so, and is true, if the topic exists and its node is not in its place. */
bool explain_lost_node(const char *topic);
bool module_is_loaded(void);
/* Ends the program if the module cannot be reached. */
struct weir_admin *connect_admin(void);
/* Whether @candidate is a likelier meaning of @typed than any so far. *@best starts at 0. */
bool is_closer(const char *typed, const char *candidate, size_t *best);

#endif /* WEIR_COMMON_EXPLAIN_H */
