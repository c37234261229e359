// SPDX-License-Identifier: MIT
/*
 * The periodic sweep, which expires idle groups' offsets and removes the state's stale entries.
 *
 * Offsets expire only in a topic where the group has always been Kafka's. weir's own groups keep
 * theirs for good, even if a Kafka client has used them too.
 */
#include <sys/param.h>

#include "../base/config.h"
#include "../base/loop.h"
#include "../base/map.h"
#include "../state/state.h"
#include "../wire/errors.h"
#include "expiry.h"
#include "kernel.h"
#include "list.h"
#include "member.h"
#include "names.h"
#include "stored.h"
#include "unstable.h"

#define FIRST_MS (60 * 1000)
#define INTERVAL_MS (10 * 60 * 1000)
/* Each takes one of the user's handles. If there are more, the next sweep comes soon. */
#define GROUPS_HELD_MAX 256
#define SOON_MS 1000

static struct event *timer;

static struct {
	struct map listed; /* the names of the groups that the kernel has */
	struct map held; /* groups with stale entries: pointers to their coordinators */
	struct absence absence;
	size_t puts; /* that are unfinished */
	bool has_more;
} sweep;

static void schedule(int64_t ms)
{
	timer_start(timer, MIN(ms, MAX(config.offsets_retention_ms / 4, 100)));
}

static void release_group(void *coordinator)
{
	close(*(int *)coordinator);
	free(coordinator);
}

static void put_done(int error, void *context)
{
	if (--sweep.puts)
		return;
	map_clear(&sweep.held, release_group);
	map_clear(&sweep.listed, NULL);
	schedule(sweep.has_more && !error ? SOON_MS : INTERVAL_MS);
}

/* Otherwise another gateway could write an entry anew, just before its deletion arrives. */
static void hold_group(const char *group)
{
	int coordinator;

	if (map_get(&sweep.held, bytes_of(group)))
		return;
	sweep.has_more = sweep.held.count == GROUPS_HELD_MAX;
	coordinator = sweep.has_more ? -1 : weir_coordinator_open(-1, group);
	if (coordinator >= 0)
		map_put(&sweep.held, bytes_of(group),
			memcpy(must(malloc(sizeof(coordinator))), &coordinator,
			       sizeof(coordinator)));
}

static void delete_entry(enum state_kind kind, struct bytes key)
{
	sweep.puts++;
	state_put(kind, key, (struct bytes){}, put_done, NULL);
}

static bool is_stale(const struct stored_place *place, struct bytes value)
{
	struct weir_committed committed;
	struct topic *topic;
	int error = topic_find(bytes_of(place->topic), TOPIC_READ, &topic);

	if (error)
		return error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
		       topic_is_absent(&sweep.absence, bytes_of(place->topic));
	/* A transaction's commit may write the entry anew, and so ahead of its deletion. */
	if (is_unstable(place->group, topic->id, (int32_t)place->partition))
		return false;
	error = kernel_committed(place->group, topic, place->partition, &committed);
	return error == -ENXIO || (!error && !stored_is_current(value, &committed));
}

static void find_stale_commit(struct bytes key, struct bytes value, void *context)
{
	struct stored_place place;

	if (stored_place_of(key, &place) && is_stale(&place, value))
		hold_group(place.group);
}

static void delete_stale_commit(struct bytes key, struct bytes value, void *context)
{
	struct stored_place place;

	if (stored_place_of(key, &place) && map_get(&sweep.held, bytes_of(place.group)) &&
	    is_stale(&place, value))
		delete_entry(STATE_COMMIT, key);
}

static void delete_stale_expiry(struct bytes key, struct bytes value, void *context)
{
	if (!map_get(&sweep.listed, key) && expiry_is_due(key.data))
		delete_entry(STATE_EXPIRY, key);
}

/* This runs between two rounds of commits, so no entry is waiting for its offset. */
static void delete_stale_entries(void *context)
{
	sweep.puts = 1;
	sweep.absence = (struct absence){};
	sweep.has_more = false;
	if (!state_refresh())
		state_each(STATE_COMMIT, find_stale_commit, NULL);
	/* Another gateway may have changed those groups' entries until they were held. */
	if (!state_refresh()) {
		state_each(STATE_COMMIT, delete_stale_commit, NULL);
		state_each(STATE_EXPIRY, delete_stale_expiry, NULL);
	}
	put_done(0, NULL);
}

static bool is_coordinated(const char *group, struct bytes topic_name)
{
	struct weir_committed committed;
	struct topic *topic;

	return !topic_find(topic_name, TOPIC_READ, &topic) &&
	       !kernel_committed(group, topic, 0, &committed) &&
	       (committed.flags & WEIR_COMMITTED_COORDINATED);
}

static void sweep_group(const struct stored_group *group)
{
	struct group_name name = group_name_of(group->id);
	struct stored_group expiring = { .id = group->id };

	map_put(&sweep.listed, bytes_of(name.text), &sweep);
	for (size_t i = 0; i < group->topic_count && !group->has_other_members; i++)
		if (is_coordinated(name.text, group->topics[i]))
			*APPEND(expiring.topics, expiring.topic_count) = group->topics[i];
	if (!expiring.topic_count)
		return;
	if (group_has_joined(name.text) || !expiry_is_set(name.text))
		expiry_postpone(group->id, 0, NULL, NULL);
	else if (expiry_is_due(name.text))
		forget_group(&expiring, CHANGE_EXPIRE, NULL, NULL);
	free(expiring.topics);
}

static void sweep_groups(int16_t error, const struct stored_groups *groups, void *context)
{
	static struct change_request barrier = { .done = delete_stale_entries };

	if (error || state_refresh()) {
		schedule(FIRST_MS);
		return;
	}
	for (size_t i = 0; i < groups->count; i++)
		sweep_group(&groups->items[i]);
	offsets_change(&barrier);
}

static void start_sweep(int fd, short what, void *context)
{
	offsets_list(sweep_groups, NULL);
}

void offsets_start(void)
{
	timer = must(evtimer_new(event_loop, start_sweep, NULL));
	schedule(FIRST_MS);
}
