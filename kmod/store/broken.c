// SPDX-License-Identifier: GPL-2.0
/* The topics that could not be loaded. Each keeps its name, so that no new topic can take it. */

#include <linux/slab.h>
#include <linux/xarray.h>
#include <weir/meta.h>

#include "base/idioms.h"
#include "store/catalog.h"

/* In the order of their loading. Its lock covers the entries' contents too. */
static DEFINE_XARRAY_ALLOC(topics);
static u32 nr_topics;

u32 weir_broken_count(void)
{
	return READ_ONCE(nr_topics);
}

static bool unlock_with_copy(const struct weir_broken *broken, struct weir_broken *copy)
	__releases(&topics.xa_lock)
{
	if (broken)
		*copy = *broken;
	xa_unlock(&topics);
	if (broken && !copy->name[0])
		snprintf(copy->name, sizeof(copy->name), "%016llx", copy->id);
	return broken;
}

bool weir_broken_next(unsigned long *index, struct weir_broken *copy)
{
	xa_lock(&topics);
	return unlock_with_copy(xa_find(&topics, index, ULONG_MAX, XA_PRESENT), copy);
}

/* For an attach, or under the lock. */
static struct weir_broken *by_name(const char *name)
{
	struct weir_broken *broken;
	const char *rest;
	u64 id;

	rest = weir_id_parse(name, &id);
	weir_for_each(broken, &topics)
		if (!strcmp(broken->name, name) || (rest && !*rest && broken->id == id))
			break;
	return broken;
}

bool weir_broken_find(const char *name, struct weir_broken *copy)
{
	xa_lock(&topics);
	return unlock_with_copy(by_name(name), copy);
}

int weir_broken_add(const struct weir_broken *broken)
{
	struct weir_broken *kept = kmemdup(broken, sizeof(*broken), GFP_KERNEL);
	u32 index;

	if (kept && by_name(kept->name))
		kept->name[0] = '\0';
	if (!kept || xa_alloc(&topics, &index, kept, xa_limit_31b, GFP_KERNEL)) {
		kfree(kept);
		return -ENOMEM;
	}
	WRITE_ONCE(nr_topics, nr_topics + 1);
	return 0;
}

void weir_broken_yield(const char *name)
{
	struct weir_broken *broken;

	xa_lock(&topics);
	broken = by_name(name);
	if (broken)
		broken->name[0] = '\0';
	xa_unlock(&topics);
}

/* Needs the lock. */
static void remove_at(unsigned long index)
{
	kfree(__xa_erase(&topics, index));
	WRITE_ONCE(nr_topics, nr_topics - 1);
}

void weir_broken_remove(u64 id)
{
	struct weir_broken *broken;
	unsigned long index;

	xa_lock(&topics);
	xa_for_each(&topics, index, broken)
		if (broken->id == id)
			remove_at(index);
	xa_unlock(&topics);
}

void weir_broken_clear(void)
{
	struct weir_broken *broken;
	unsigned long index;

	xa_for_each(&topics, index, broken)
		weir_with_lock(&topics.xa_lock, remove_at(index));
}
