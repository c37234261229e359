/* SPDX-License-Identifier: MIT */
/* Topics that the module could not load. */
#ifndef WEIR_COMMON_BROKEN_H
#define WEIR_COMMON_BROKEN_H

#include <weir-admin.h>

#include <stdbool.h>

struct broken_topic {
	char name[WEIR_NAME_MAX + 1];
	char reason[512];
	uint64_t id;
	uint32_t error;
};

/* @all is sorted by name, and the caller frees it. */
struct broken_topics {
	struct broken_topic *all;
	size_t count;
};

/* The list is empty if the module cannot be asked. */
struct broken_topics broken_topics(struct weir_admin *admin);
/* NULL unless @name is a broken topic's. */
const struct broken_topic *broken_find(const struct broken_topics *topics, const char *name);
void warn_of_broken(const struct broken_topic *topic);
/* If @name is a broken topic's, say so. */
bool explain_broken(const char *name);

#endif /* WEIR_COMMON_BROKEN_H */
