// SPDX-License-Identifier: MIT
/* Pointers by key, over the C library's tree. */
#include <search.h>

#include "map.h"

/* An entry starts with its key, so either argument may be a bare key. */
static int compare_keys(const void *a, const void *b)
{
	return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

static struct map_entry *find_entry(const struct map *map, struct bytes key)
{
	struct map_entry **node = tfind(&key, &map->tree, compare_keys);

	return node ? *node : NULL;
}

void *map_get(const struct map *map, struct bytes key)
{
	struct map_entry *entry = find_entry(map, key);

	return entry ? entry->value : NULL;
}

static struct map_entry *add_entry(struct map *map, struct bytes key)
{
	struct map_entry *entry = must(calloc(1, sizeof(*entry) + key.length + 1));

	entry->key = (struct bytes){ memcpy(entry + 1, key.data ?: "", key.length), key.length };
	must(tsearch(entry, &map->tree, compare_keys));
	entry->previous = map->last;
	*(map->last ? &map->last->next : &map->first) = entry;
	map->last = entry;
	map->count++;
	return entry;
}

void *map_put(struct map *map, struct bytes key, void *value)
{
	struct map_entry *entry = find_entry(map, key) ?: add_entry(map, key);
	void *old = entry->value;

	entry->value = value;
	return old;
}

void *map_remove(struct map *map, struct bytes key)
{
	struct map_entry *entry = find_entry(map, key);
	void *value;

	if (!entry)
		return NULL;
	tdelete(entry, &map->tree, compare_keys);
	*(entry->previous ? &entry->previous->next : &map->first) = entry->next;
	*(entry->next ? &entry->next->previous : &map->last) = entry->previous;
	map->count--;
	value = entry->value;
	free(entry);
	return value;
}

void map_clear(struct map *map, void (*release)(void *value))
{
	for (struct map_entry *entry = map->first; release && entry; entry = entry->next)
		release(entry->value);
	tdestroy(map->tree, free);
	*map = (struct map){};
}
