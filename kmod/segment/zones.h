/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ZONES_H
#define WEIR_ZONES_H

#include <linux/spinlock.h>
#include <weir/format.h>

#include "segment/index.h"

/*
 * A segment's zone map: the range of the records' times in each part of it. See struct weir_zone.
 * It covers the segment from its start, and may stop short of its end.
 */
struct weir_zones {
	spinlock_t lock; /* covers the rest */
	u32 nr;
	struct weir_disk_zone zones[WEIR_ZONES_MAX];
};

/* From the earliest of some times to the latest. */
struct weir_times {
	s64 min;
	s64 max;
};

#define WEIR_NO_TIMES ((struct weir_times){ S64_MAX, S64_MIN })
#define WEIR_ANY_TIMES ((struct weir_times){ S64_MIN, S64_MAX })

/* Widen @times to those of @records, which were appended at @time. */
struct weir_times weir_times_add(struct weir_times times, struct weir_span records, u64 time);

/* Where the map ends. */
struct weir_mark weir_zones_end(struct weir_zones *map);
/* Add the records from @at to @next in a segment of @size bytes, if the map ends at @at. */
void weir_zones_note(struct weir_zones *map, u32 size, struct weir_mark at, struct weir_mark next,
		     struct weir_times times);
/* The zone with record @count of the segment, and how many records end with it. False if none. */
bool weir_zones_find(struct weir_zones *map, u32 count, u32 *end, struct weir_times *times);

/* Both arrays have WEIR_ZONES_MAX elements. A load keeps only what lies within @upto. */
void weir_zones_save(struct weir_zones *map, struct weir_disk_zone *disk);
void weir_zones_load(struct weir_zones *map, const struct weir_disk_zone *disk,
		     struct weir_mark upto);

#endif /* WEIR_ZONES_H */
