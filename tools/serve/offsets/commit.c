// SPDX-License-Identifier: MIT
/*
 * Changing groups' offsets durably.
 *
 * Requests run in rounds, one at a time, and a round takes all that have gathered, so they share
 * its syncs. It first joins each group in each topic as a coordinator, which fails if others have
 * the group and keeps them out until the end. Then it stores what the state must have, and last
 * a thread gives the kernel the offsets and waits for them to be saved.
 */
#include "../base/config.h"
#include "../base/log.h"
#include "../base/loop.h"
#include "../base/map.h"
#include "../state/state.h"
#include "../wire/errors.h"
#include "expiry.h"
#include "kernel.h"
#include "member.h"
#include "names.h"
#include "stored.h"

/* A round takes no further request once it has this many changes. */
#define ROUND_CHANGES 4096

/* One group in one topic. */
struct target {
	struct group_name group;
	struct topic *topic; /* with a reference */
	int coordinator; /* or why there is none */
	struct map writes; /* by partition */
	const struct change_request
		*longest; /* of its commits, the one with the highest @keep_ms */
	int error; /* of the sync, or of a put that all of its writes need */
};

/* What a round does to one partition. Of several changes, the last counts and all share its fate. */
struct write {
	struct target *target;
	uint32_t partition;
	const struct commit *commit; /* NULL to forget the offset */
	struct stored_commit stored;
	bool is_needed;
	int error;
};

/* A change that waits for its write. */
struct waiter {
	const struct write *write;
	enum change_type type;
	int16_t *error;
	struct waiter *next;
};

STAILQ_HEAD(change_requests, change_request);

static struct change_requests waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct event *has_waiting;
static struct background thread;

static struct {
	struct change_requests requests; /* empty between rounds */
	struct arena arena;
	struct map targets; /* by the two names */
	struct waiter *waiters;
	size_t puts; /* that are unfinished */
} current = { .requests = STAILQ_HEAD_INITIALIZER(current.requests) };

/* Kafka's offset.metadata.max.bytes, which in fact counts UTF-16 units. */
#define METADATA_MAX 4096

bool metadata_is_too_long(struct bytes metadata)
{
	size_t units = 0;

	if (metadata.length > 3 * METADATA_MAX)
		return true;
	for (size_t i = 0; i < metadata.length; i++) {
		unsigned char byte = metadata.data[i];

		units += ((byte & 0xc0) != 0x80) + (byte >= 0xf0);
	}
	return units > METADATA_MAX;
}

int16_t change_error(int error, enum change_type type)
{
	bool commits = type == CHANGE_COMMIT;

	switch (error) {
	case -EPROTOTYPE:
	case -ENOMSG:
		return commits ? KAFKA_UNKNOWN_MEMBER_ID : KAFKA_NON_EMPTY_GROUP;
	case -EBUSY:
		return commits ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NON_EMPTY_GROUP;
	case -ECONNREFUSED:
		return KAFKA_GROUP_AUTHORIZATION_FAILED;
	case -EACCES:
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	case -ENODEV:
	case -ENXIO:
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	case -EDQUOT:
		return KAFKA_POLICY_VIOLATION;
	default:
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	}
}

static void free_target(void *value)
{
	struct target *target = value;

	if (target->coordinator >= 0)
		close(target->coordinator);
	map_clear(&target->writes, NULL);
	topic_put(target->topic);
}

static void finish_round(void *context)
{
	struct change_request *request;

	for (const struct waiter *waiter = current.waiters; waiter; waiter = waiter->next) {
		const struct target *target = waiter->write->target;
		int error = waiter->write->error ?: target->error;

		if (!error)
			continue;
		*waiter->error = change_error(error, waiter->type);
		note_limited("cannot store an offset of the group '%s' in %s: %s",
			     target->group.text, target->topic->name, state_strerror(error));
	}
	current.waiters = NULL;
	map_clear(&current.targets, free_target);
	arena_free(&current.arena);
	while ((request = STAILQ_FIRST(&current.requests))) {
		STAILQ_REMOVE_HEAD(&current.requests, link);
		request->done(request->context);
	}
	if (!STAILQ_EMPTY(&waiting))
		event_active(has_waiting, 0, 0);
}

static void write_target(struct target *target)
{
	map_for_each(entry, &target->writes) {
		struct write *write = entry->value;

		if (write->is_needed && !write->error)
			write->error =
				weir_coordinator_commit(target->coordinator, write->partition,
							write->stored.offset, write->stored.tag);
	}
	/* This only starts the save, so that the topics' saves overlap. */
	weir_coordinator_sync(target->coordinator, 0);
}

static void write_offsets(void *context)
{
	map_for_each(entry, &current.targets) {
		struct target *target = entry->value;

		if (!target->error)
			write_target(target);
	}
	map_for_each(entry, &current.targets) {
		struct target *target = entry->value;

		if (target->error)
			continue;
		do
			target->error = weir_coordinator_sync(target->coordinator, -1);
		while (target->error == -EINTR);
	}
}

static void put_done(int error, void *context)
{
	int *result = context;

	if (error)
		*result = error;
	if (--current.puts)
		return;
	if (current.targets.count)
		background_run(&thread, write_offsets, finish_round, NULL);
	else
		finish_round(NULL);
}

/* A commit must outlast the time at which its group was to expire, and a digest needs its id. */
static void postpone_expiry(struct target *target)
{
	const struct change_request *request = target->longest;

	if (expiry_is_set(target->group.text) || target->group.is_digest ||
	    request->keep_ms > config.offsets_retention_ms)
		current.puts += expiry_postpone(request->group_id, request->keep_ms, put_done,
						&target->error);
}

static struct target *get_target(const struct group_name *group, struct topic *topic)
{
	char names[2 * (WEIR_NAME_MAX + 1)];
	struct bytes key = { names, sprintf(names, "%s/%s", group->text, topic->name) };
	struct target *target = map_get(&current.targets, key);

	if (target)
		return target;
	target = arena_alloc(&current.arena, sizeof(*target));
	target->group = *group;
	target->topic = topic_get(topic);
	target->coordinator = kernel_coordinate(group->text, topic);
	map_put(&current.targets, key, target);
	if (target->coordinator < 0)
		target->error = target->coordinator;
	else
		group_resubscribe(group->text, topic);
	return target;
}

static bool may_expire(const struct target *target, uint32_t partition)
{
	struct weir_committed committed;

	return expiry_is_due(target->group.text) && !group_has_joined(target->group.text) &&
	       !kernel_committed(target->group.text, target->topic, partition, &committed) &&
	       (committed.flags & WEIR_COMMITTED_COORDINATED);
}

static int16_t add_change(const struct change_request *request, const struct group_name *group,
			  struct offset_change *change)
{
	struct bytes key = { (char *)&change->partition, sizeof(change->partition) };
	struct topic *topic;
	int error = topic_find_partition(change->topic, change->partition, TOPIC_READ, &topic);
	struct target *target = error ? NULL : get_target(group, topic);
	struct waiter *waiter;
	struct write *write;

	if (error || target->coordinator < 0)
		return error ? topic_error_for_coordinator(error) :
			       change_error(target->coordinator, request->type);
	write = map_get(&target->writes, key);
	if (request->type == CHANGE_EXPIRE && (write || !may_expire(target, change->partition)))
		return KAFKA_NONE;
	if (!write) {
		write = arena_alloc(&current.arena, sizeof(*write));
		*write = (struct write){ .target = target, .partition = change->partition };
		map_put(&target->writes, key, write);
	}
	write->commit = request->type == CHANGE_COMMIT ? &change->commit : NULL;
	if (write->commit && (!target->longest || request->keep_ms > target->longest->keep_ms))
		target->longest = request;
	waiter = arena_alloc(&current.arena, sizeof(*waiter));
	*waiter = (struct waiter){ write, request->type, change->error, current.waiters };
	current.waiters = waiter;
	return KAFKA_NONE;
}

static void prepare(struct write *write)
{
	const struct target *target = write->target;
	struct weir_committed old;

	write->error = kernel_committed(target->group.text, target->topic, write->partition, &old);
	if (write->error)
		return;
	write->is_needed = write->commit || old.offset != WEIR_NO_OFFSET;
	write->stored.offset = WEIR_NO_OFFSET;
	if (write->commit)
		write->stored = stored_prepare(&current.arena, target->topic, &old, *write->commit);
	if (!write->stored.value.data)
		return;
	current.puts++;
	state_put(STATE_COMMIT, write->stored.key, write->stored.value, put_done, &write->error);
}

static void start_round(int fd, short what, void *context)
{
	struct change_request *request;
	size_t changes = 0;

	if (!STAILQ_EMPTY(&current.requests) || STAILQ_EMPTY(&waiting))
		return;
	current.puts = 1;
	while (changes < ROUND_CHANGES && (request = STAILQ_FIRST(&waiting))) {
		struct group_name group = group_name_of(request->group_id);

		STAILQ_REMOVE_HEAD(&waiting, link);
		STAILQ_INSERT_TAIL(&current.requests, request, link);
		for (size_t i = 0; i < request->count; i++) {
			int16_t error = add_change(request, &group, &request->changes[i]);

			if (error)
				*request->changes[i].error = error;
		}
		changes += request->count;
	}
	map_for_each(entry, &current.targets) {
		struct target *target = entry->value;

		if (target->longest)
			postpone_expiry(target);
		map_for_each(each, &target->writes)
			prepare(each->value);
	}
	put_done(0, NULL);
}

void offsets_change(struct change_request *request)
{
	has_waiting = has_waiting ?: must(evtimer_new(event_loop, start_round, NULL));
	STAILQ_INSERT_TAIL(&waiting, request, link);
	event_active(has_waiting, 0, 0);
}
