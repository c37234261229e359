/* SPDX-License-Identifier: MIT */
/* The kernel's calls about a group, by topic. */
#ifndef WEIR_SERVE_KERNEL_H
#define WEIR_SERVE_KERNEL_H

#include "../topic/topic.h"

/* These two give a negative errno, and the first logs it. With no @topic, it joins in none. */
int kernel_coordinate(const char *group, const struct topic *topic);
int kernel_committed(const char *group, const struct topic *topic, uint32_t partition,
		     struct weir_committed *committed);

/* Tells a topic that does not exist from one that is only out of reach. It starts zeroed. */
struct absence {
	bool has_looked, has_broken;
};

/*
 * For a name that topic_find() does not know: is that because no such topic exists? Its groups keep
 * their offsets if it is broken, has lost its node, or is in a store that is stopped.
 */
bool topic_is_absent(struct absence *absence, struct bytes name);

#endif /* WEIR_SERVE_KERNEL_H */
