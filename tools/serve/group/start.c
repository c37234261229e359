// SPDX-License-Identifier: MIT
/* What the coordinator does unasked: it restores groups, and forgets those that have nothing. */
#include "../offsets/offsets.h"
#include "../state/state.h"
#include "group.h"
#include "restore.h"
#include "save.h"

/* As Kafka's offsets.retention.check.interval.ms. */
#define SWEEP_INTERVAL_MS 600000

static struct event *sweep_timer;

static void add_id_if_active(struct bytes id, struct bytes value, void *context)
{
	struct saved_group saved;
	struct arena arena = {};

	if (saved_group_decode(&arena, value, &saved) && saved.members.count)
		map_put(context, id, context);
	arena_free(&arena);
}

static void sweep(int16_t error, const struct stored_groups *stored, void *context)
{
	struct map ids = {};

	timer_start(sweep_timer, SWEEP_INTERVAL_MS);
	if (error)
		return;
	groups_collect_ids(&ids);
	map_for_each(entry, &ids) {
		struct group *group;

		if (!stored_group_find(stored, entry->key) && !group_find(entry->key, &group) &&
		    group && group_is_idle(group))
			group_erase(group, NULL, NULL);
	}
	map_clear(&ids, NULL);
}

static void begin_sweep(int fd, short what, void *context)
{
	offsets_list(sweep, NULL);
}

/* Restoring a group starts its members' sessions, so that those who died meanwhile are removed. */
void groups_start(void)
{
	struct map ids = {};
	struct group *group;

	state_each(STATE_GROUP, add_id_if_active, &ids);
	map_for_each(entry, &ids)
		group_find(entry->key, &group);
	map_clear(&ids, NULL);
	sweep_timer = must(evtimer_new(event_loop, begin_sweep, NULL));
	timer_start(sweep_timer, SWEEP_INTERVAL_MS);
}
