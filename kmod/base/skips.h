/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_SKIPS_H
#define WEIR_SKIPS_H

#include <linux/rbtree.h>

/* Offsets from @first to before @end. */
struct weir_skipped {
	struct rb_node node;
	u64 first;
	u64 end;
};

/* A set of offsets, which may hold more than were added but never fewer. Zeros are empty. */
struct weir_skips {
	struct rb_root ranges; /* no two touch */
	u32 nr;
	/* One range that spans all for which the tree had no room. */
	u64 coarse_first;
	u64 coarse_end;
};

/*
 * Does not sleep. Takes over @range, which is memory for the new range, or NULL if there was
 * none. Past @most ranges, the oldest joins the coarse one.
 */
void weir_skips_add(struct weir_skips *skips, u64 first, u64 end, struct weir_skipped *range,
		    u32 most);
bool weir_skips_any(const struct weir_skips *skips, u64 first, u64 end);
/* May say no where the coarse range has some of them. */
bool weir_skips_all(const struct weir_skips *skips, u64 first, u64 end);
void weir_skips_free(struct weir_skips *skips);

#endif /* WEIR_SKIPS_H */
