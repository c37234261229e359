/* SPDX-License-Identifier: GPL-2.0 */
/* Handles without the library, for tests that do what it never would. */
#ifndef COMMON_RAW_H
#define COMMON_RAW_H

#include <stdbool.h>

#include "topic.h"

struct raw_ring {
	int fd;
	uint32_t size;
	struct weir_control *control;
	char *bytes;
};

int raw_producer(const struct topic *topic, int open_flags);
int raw_consumer(const struct topic *topic);
/* A @format of 0 is what a program of format 1 states. */
int raw_consumer_of_format(const struct topic *topic, uint32_t format);
/* Returns a new cursor in the handle's first topic. */
uint32_t raw_attach(int handle, uint32_t partition);
void *raw_map(int handle, uint64_t region, size_t size, int protection);
/* Both fail on a gap or an error. */
struct weir_extent raw_fetch(int handle, uint32_t cursor, uint64_t offset);
struct weir_extent raw_roll(int handle, uint32_t cursor);
/* Would a load from @address succeed? */
bool is_readable(const void *address);

/* A producer with an empty ring of 64 KiB, and the longest linger. */
struct raw_ring raw_ring_open(const struct topic *topic);
/* The same on an open @node, which it closes. */
struct raw_ring raw_ring_on(int node);
/* Add an entry for partition 0, which the caller may corrupt before the drain. */
struct weir_staged *raw_stage(struct raw_ring *ring, const char *value);
/* Wait for every entry. Returns 0 or an errno. */
int raw_drain(struct raw_ring *ring);

#endif /* COMMON_RAW_H */
