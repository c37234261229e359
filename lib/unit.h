/* SPDX-License-Identifier: MIT */
/* The systemd unit that a cgroup belongs to. */
#ifndef WEIR_UNIT_H
#define WEIR_UNIT_H

#include <stdbool.h>
#include <string.h>

#include "weir.h"

static inline bool weir_unit_has_type(const char *name, size_t length, const char *type)
{
	return length > strlen(type) && !memcmp(name + length - strlen(type), type, strlen(type));
}

/*
 * Points into the sender's cgroup; NULL if it has no unit. As for systemd, it is the first
 * name below the slices: deeper ones are the unit's own to choose, and so prove nothing.
 */
static inline const char *weir_sender_unit(const struct weir_sender *sender, size_t *length)
{
	static const char *const types[] = { ".service", ".scope", ".socket", ".mount", ".swap" };
	const char *name = sender->cgroup;
	size_t left = name ? sender->cgroup_length : 0, size = 0;

	*length = 0;
	do {
		const char *slash;

		if (left <= size + 1 || name[size] != '/')
			return NULL;
		name += size + 1;
		left -= size + 1;
		slash = memchr(name, '/', left);
		size = slash ? (size_t)(slash - name) : left;
	} while (weir_unit_has_type(name, size, ".slice"));

	/* systemd puts this before a name that could be taken for one of the kernel's files. */
	if (size && *name == '_') {
		name++;
		size--;
	}
	for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++)
		if (weir_unit_has_type(name, size, types[i]))
			*length = size;
	return *length ? name : NULL;
}

#endif /* WEIR_UNIT_H */
