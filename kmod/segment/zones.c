// SPDX-License-Identifier: GPL-2.0
/* The zone map, which lets a search by event time pass over most of a partition unread. */

#include "base/idioms.h"
#include "segment/zones.h"

static struct weir_times merge(struct weir_times a, struct weir_times b)
{
	return (struct weir_times){ min(a.min, b.min), max(a.max, b.max) };
}

struct weir_times weir_times_add(struct weir_times times, struct weir_span records, u64 time)
{
	struct weir_record_view record;

	while (records.left && weir_record_next(&records, &record)) {
		s64 own = record.flags & WEIR_RECORD_EVENT_TIME ? record.event_time : time;

		if (!weir_record_removed(&record))
			times = merge(times, (struct weir_times){ own, own });
	}
	return times;
}

static struct weir_times times_of(const struct weir_disk_zone *zone)
{
	return (struct weir_times){ le64_to_cpu(zone->min_time), le64_to_cpu(zone->max_time) };
}

/* Where the first @nr zones end. */
static struct weir_mark end_of(const struct weir_zones *map, u32 nr)
{
	if (!nr)
		return (struct weir_mark){};
	return (struct weir_mark){ le32_to_cpu(map->zones[nr - 1].length),
				   le32_to_cpu(map->zones[nr - 1].count) };
}

static void set_last(struct weir_zones *map, struct weir_mark end, struct weir_times times)
{
	map->zones[map->nr - 1] = (struct weir_disk_zone){
		.length = cpu_to_le32(end.position),
		.count = cpu_to_le32(end.count),
		.max_time = cpu_to_le64(times.max),
		.min_time = cpu_to_le64(times.min),
	};
}

struct weir_mark weir_zones_end(struct weir_zones *map)
{
	return weir_locked(&map->lock, end_of(map, map->nr));
}

void weir_zones_note(struct weir_zones *map, u32 size, struct weir_mark at, struct weir_mark next,
		     struct weir_times times)
{
	spin_lock(&map->lock);
	if (end_of(map, map->nr).position == at.position) {
		if (!map->nr ||
		    (map->nr < WEIR_ZONES_MAX &&
		     at.position - end_of(map, map->nr - 1).position >= size / WEIR_ZONES_MAX))
			map->nr++;
		else
			times = merge(times, times_of(&map->zones[map->nr - 1]));
		set_last(map, next, times);
	}
	spin_unlock(&map->lock);
}

bool weir_zones_find(struct weir_zones *map, u32 count, u32 *end, struct weir_times *times)
{
	bool found = false;

	spin_lock(&map->lock);
	for (u32 i = 0; i < map->nr && !found; i++) {
		found = count < le32_to_cpu(map->zones[i].count);
		if (found) {
			*end = le32_to_cpu(map->zones[i].count);
			*times = times_of(&map->zones[i]);
		}
	}
	spin_unlock(&map->lock);
	return found;
}

void weir_zones_save(struct weir_zones *map, struct weir_disk_zone *disk)
{
	weir_with_lock(&map->lock, memcpy(disk, map->zones, map->nr * sizeof(*disk)));
}

void weir_zones_load(struct weir_zones *map, const struct weir_disk_zone *disk,
		     struct weir_mark upto)
{
	for (map->nr = 0; map->nr < WEIR_ZONES_MAX; disk++) {
		struct weir_mark last = end_of(map, map->nr);
		struct weir_mark end = { le32_to_cpu(disk->length), le32_to_cpu(disk->count) };

		if (end.position > upto.position)
			end = upto;
		if (end.position <= last.position || end.position % 8 || end.count < last.count ||
		    end.count > upto.count)
			break;
		map->nr++;
		set_last(map, end, times_of(disk));
	}
}
