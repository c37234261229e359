/* SPDX-License-Identifier: MIT */
/* The kernel's name for a Kafka group, whose id may be any string. */
#ifndef WEIR_SERVE_NAMES_H
#define WEIR_SERVE_NAMES_H

#include "../base/arena.h"

struct group_name {
	char text[WEIR_NAME_MAX + 1];
	bool is_digest; /* the id was too long, so the name alone cannot give it back */
};

struct group_name group_name_of(struct bytes group_id);
/* Null if @name is a digest, or the name of no id. */
struct bytes group_id_of(struct arena *arena, const char *name);

#endif /* WEIR_SERVE_NAMES_H */
