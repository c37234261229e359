// SPDX-License-Identifier: GPL-2.0
/*
 * The offsets that a partition's followers have passed without storing them. They are kept after
 * the commit, since a direct producer may ask about its records at any later time.
 */

#include <linux/minmax.h>
#include <linux/slab.h>

#include "base/skips.h"

static struct weir_skipped *range_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weir_skipped, node);
}

static int compare(const void *key, const struct rb_node *node)
{
	const struct weir_skipped *wanted = key, *range = range_of(node);

	if (wanted->end <= range->first)
		return -1;
	return wanted->first >= range->end;
}

static bool is_before(struct rb_node *a, const struct rb_node *b)
{
	return range_of(a)->first < range_of(b)->first;
}

static struct weir_skipped *find_overlap(const struct weir_skips *skips, u64 first, u64 end)
{
	struct weir_skipped wanted = { .first = first, .end = end };

	return range_of(rb_find(&wanted, &skips->ranges, compare));
}

static void take_out(struct weir_skips *skips, struct weir_skipped *range)
{
	rb_erase(&range->node, &skips->ranges);
	skips->nr--;
}

static void add_coarsely(struct weir_skips *skips, u64 first, u64 end)
{
	skips->coarse_first = skips->coarse_end ? min(skips->coarse_first, first) : first;
	skips->coarse_end = max(skips->coarse_end, end);
}

void weir_skips_add(struct weir_skips *skips, u64 first, u64 end, struct weir_skipped *range,
		    u32 most)
{
	struct weir_skipped *other;

	while ((other = find_overlap(skips, first ? first - 1 : 0, end + 1))) {
		first = min(first, other->first);
		end = max(end, other->end);
		take_out(skips, other);
		kfree(range);
		range = other;
	}
	if (!range) {
		add_coarsely(skips, first, end);
		return;
	}
	range->first = first;
	range->end = end;
	rb_add(&range->node, &skips->ranges, is_before);
	if (++skips->nr <= most)
		return;
	other = range_of(rb_first(&skips->ranges));
	add_coarsely(skips, other->first, other->end);
	take_out(skips, other);
	kfree(other);
}

bool weir_skips_any(const struct weir_skips *skips, u64 first, u64 end)
{
	return (first < skips->coarse_end && end > skips->coarse_first) ||
	       find_overlap(skips, first, end);
}

bool weir_skips_all(const struct weir_skips *skips, u64 first, u64 end)
{
	const struct weir_skipped *range = find_overlap(skips, first, end);

	return range && range->first <= first && range->end >= end;
}

void weir_skips_free(struct weir_skips *skips)
{
	struct weir_skipped *range, *next;

	rbtree_postorder_for_each_entry_safe(range, next, &skips->ranges, node)
		kfree(range);
}
