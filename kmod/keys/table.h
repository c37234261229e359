/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEY_TABLE_H
#define WEIR_KEY_TABLE_H

#include <linux/bits.h>
#include <linux/types.h>

#define WEIR_KEY_TOMBSTONE BIT(31)
/* It stands for damaged records, whose keys are unknown, so that they are not taken for old ones. */
#define WEIR_KEY_DAMAGE BIT(30)
#define WEIR_KEY_SIZE_MASK (WEIR_KEY_DAMAGE - 1)

/*
 * Where a key's latest record is. The key is known only by 96 bits of a keyed hash, so that every
 * entry has one size. No client can make two keys collide, and among a billion keys the chance
 * that any two do is under 1 in 10^11.
 */
struct weir_key_entry {
	u64 hash;
	u32 more_hash;
	u32 info; /* the record's size, and WEIR_KEY_* flags; 0 in an empty slot */
	u64 offset;
};

static inline int weir_key_compare(const struct weir_key_entry *a, const struct weir_key_entry *b)
{
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return (a->more_hash > b->more_hash) - (a->more_hash < b->more_hash);
}

/* Which of @buckets an entry belongs in. It never falls as the hash rises. */
static inline u32 weir_key_bucket(const struct weir_key_entry *entry, u32 buckets)
{
	return ((entry->hash >> 32) * buckets) >> 32;
}

/* A hash table in memory. Its entries lie in the order of their hashes, so it needs no sorting. */
struct weir_key_table {
	u32 nr;
	u32 buckets;
	u32 nr_slots; /* the buckets, and more for the last to spill into */
	struct weir_key_entry slots[];
};

/* A table of @size bytes, for kvfree(), with the entries of @old if any. NULL if memory is short. */
struct weir_key_table *weir_key_table_make(size_t size, const struct weir_key_table *old);
/* Add @entry, or replace its key's. False if the table is full. */
bool weir_key_table_put(struct weir_key_table *table, const struct weir_key_entry *entry);
/* Complete @entry, which has only its hash. False if the table lacks it. */
bool weir_key_table_find(const struct weir_key_table *table, struct weir_key_entry *entry);
/* The first entry from slot *@place on, which moves past it; or NULL. @table may be NULL. */
const struct weir_key_entry *weir_key_table_next(const struct weir_key_table *table, u32 *place);

#endif /* WEIR_KEY_TABLE_H */
