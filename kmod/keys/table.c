// SPDX-License-Identifier: GPL-2.0
/* The recent keys of a partition: linear probing, with each cluster kept in order. */

#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "keys/table.h"

/* The very last of these stays empty, which ends every search. */
#define SPILL_SLOTS 64

struct weir_key_table *weir_key_table_make(size_t size, const struct weir_key_table *old)
{
	/* A larger table only saves work, so it is not worth an OOM kill. */
	gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN | (old ? __GFP_NORETRY : 0);
	struct weir_key_table *table = __vmalloc(size, gfp | __GFP_ZERO);
	const struct weir_key_entry *entry;
	u32 place = 0;

	if (!table)
		return NULL;
	table->nr_slots = (size - sizeof(*table)) / sizeof(*entry);
	table->buckets = table->nr_slots - SPILL_SLOTS;
	while ((entry = weir_key_table_next(old, &place))) {
		if (!weir_key_table_put(table, entry)) {
			kvfree(table);
			return NULL;
		}
	}
	return table;
}

/* The slot that has @entry's key, or else where it would go. */
static u32 place_of(const struct weir_key_table *table, const struct weir_key_entry *entry)
{
	u32 place = weir_key_bucket(entry, table->buckets);

	while (table->slots[place].info && weir_key_compare(&table->slots[place], entry) < 0)
		place++;
	return place;
}

bool weir_key_table_put(struct weir_key_table *table, const struct weir_key_entry *entry)
{
	struct weir_key_entry *slot = &table->slots[place_of(table, entry)], *empty = slot;

	if (!slot->info || weir_key_compare(slot, entry)) {
		while (empty->info)
			empty++;
		if (table->nr >= table->buckets / 4 * 3 ||
		    empty == &table->slots[table->nr_slots - 1])
			return false;
		for (; empty > slot; empty--)
			empty[0] = empty[-1];
		table->nr++;
	}
	*slot = *entry;
	return true;
}

bool weir_key_table_find(const struct weir_key_table *table, struct weir_key_entry *entry)
{
	const struct weir_key_entry *slot = &table->slots[place_of(table, entry)];

	if (!slot->info || weir_key_compare(slot, entry))
		return false;
	*entry = *slot;
	return true;
}

const struct weir_key_entry *weir_key_table_next(const struct weir_key_table *table, u32 *place)
{
	while (table && *place < table->nr_slots)
		if (table->slots[(*place)++].info)
			return &table->slots[*place - 1];
	return NULL;
}
