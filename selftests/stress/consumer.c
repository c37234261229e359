// SPDX-License-Identifier: GPL-2.0
/* Moves of a consumer: alone, as a group's member, and as a queue's worker. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <weir/format.h>

#include "actor.h"

static void open_consumer(struct actor *actor, enum weir_sharing sharing)
{
	struct weir_consumer_args args = { .flags = rarely(actor, 8), .sharing = sharing };
	struct kit *kit = actor->kit;

	if (sharing) {
		some_group(actor, args.group, sharing);
		args.format = WEIR_FORMAT_VERSION;
		args.filter[0] = rarely(actor, 12) ? 'f' : '\0';
		args.flags |= rarely(actor, 4) ? WEIR_READ_CHANGE_GROUP : 0;
		args.poll_interval_ms = rarely(actor, 2) ? below(actor, 500) : 0;
	}
	if (!adopt(kit, CONSUMER, call(actor, NODE, OP_CONSUMER, &args)))
		return;
	kit->sharing = sharing;
	kit->mapped[CONSUMER_POSITIONS] = 0;
	map_region(actor, CONSUMER_CONTROL, 0, getpagesize());
}

void move_new_consumer(struct actor *actor)
{
	open_consumer(actor, below(actor, WEIR_SHARE_QUEUE + 1));
}

static void follow_assignments(struct actor *actor)
{
	struct weir_assignment change = {};

	for (int left = 4; left && !call(actor, CONSUMER, OP_ASSIGNMENT, &change); left--) {
		struct weir_attach cursor = { .cursor = change.cursor };

		if (change.type == WEIR_GAINED)
			actor->kit->cursors[CONSUMER] = change.cursor + 1;
		else if (!rarely(actor, 4))
			call(actor, CONSUMER, OP_DETACH, &cursor);
	}
}

static uint32_t get_cursor(struct actor *actor)
{
	struct kit *kit = actor->kit;

	if (!kit->cursors[CONSUMER] || rarely(actor, 6)) {
		if (kit->sharing && kit->sharing != WEIR_SHARE_QUEUE)
			follow_assignments(actor);
		else
			attach_cursor(actor, CONSUMER);
	}
	return some_cursor(actor, CONSUMER);
}

/* A place not far from the end of one of the consumer's partitions. */
static struct weir_seek find_place(struct actor *actor)
{
	struct weir_seek seek = {
		.cursor = get_cursor(actor),
		.whence = WEIR_SEEK_LATEST,
		.flags = below(actor, 4),
		.value = below(actor, 1U << below(actor, 12)),
	};

	call(actor, CONSUMER, OP_SEEK, &seek);
	return seek;
}

static void read_lease(struct actor *actor, const struct weir_fetch *fetch)
{
	const atomic_char *bytes = window(actor->kit, CONSUMER_SEGMENT);

	if (fetch->extent.flags & WEIR_EXTENT_OPEN)
		map_region(actor, CONSUMER_TAIL, fetch->cursor, getpagesize());
	if (!map_region(actor, CONSUMER_SEGMENT, fetch->cursor, fetch->extent.size))
		return;
	for (uint32_t at = 0; at < fetch->extent.length && at < MAPPING_MAX; at += 4 * KIB)
		actor->buffer[0] = bytes[at];
}

static void ask_bounds_and_zone(struct actor *actor, uint32_t cursor)
{
	struct weir_bounds bounds = { .cursor = cursor, .flags = below(actor, 2) };
	struct weir_zone zone = { .cursor = cursor };

	if (call(actor, CONSUMER, OP_BOUNDS, &bounds))
		return;
	zone.offset = bounds.end - 1 - below(actor, 1U << below(actor, 12));
	call(actor, CONSUMER, OP_ZONE, &zone);
}

void move_fetch(struct actor *actor)
{
	struct weir_seek place = find_place(actor);
	struct weir_fetch fetch = {
		.cursor = place.cursor,
		.flags = rarely(actor, 3),
		.offset = rarely(actor, 8) ? 0 : place.offset,
		.buffer = some_address(actor, actor->buffer),
		.buffer_size = BUFFER_SIZE >> below(actor, 10),
	};
	struct weir_pin pin = { .cursor = place.cursor };

	if (rarely(actor, 2))
		ask_bounds_and_zone(actor, place.cursor);
	if (call(actor, CONSUMER, OP_FETCH, &fetch) || !(fetch.extent.flags & WEIR_EXTENT_LEASED))
		return;
	read_lease(actor, &fetch);
	pin.position = below(actor, fetch.extent.length / 8 + 1) * 8;
	pin.keep = below(actor, pin.position + 1);
	call(actor, CONSUMER, OP_PIN, &pin);
}

static int open_coordinator(struct actor *actor, struct weir_consumer_args *args)
{
	int control, fd;

	if (!rarely(actor, 4))
		return call(actor, NODE, OP_CONSUMER, args);
	control = open("/dev/weir-control", O_RDWR);
	fd = call_on(actor, control, OP_CONSUMER, args);
	close(control);
	if (fd >= 0 && rarely(actor, 2))
		call_on(actor, fd, OP_JOIN, &(struct weir_join){ .fd = actor->kit->fds[NODE] });
	return fd;
}

static void set_in_transaction(struct actor *actor, int coordinator,
			       const struct weir_set_offset *set)
{
	/* The second is refused, so that a garbled count stays within the array. */
	struct weir_claim claims[] = {
		{ .fd = coordinator,
		  .cursor = set->partition,
		  .offset = set->offset,
		  .tag = set->tag },
		{ .fd = -1 },
	};
	struct weir_transact args = { .nr_claims = 1,
				      .claims = some_address(actor, claims),
				      .deadline = some_deadline(actor) };

	call(actor, PRODUCER, OP_TRANSACT, &args);
}

static void coordinate(struct actor *actor)
{
	struct weir_consumer_args args = { .flags = WEIR_READ_COORDINATE };
	struct weir_committed committed = { .partition = some_partition(actor) };
	struct weir_set_offset set = { .partition = committed.partition };
	int fd;

	some_group(actor, args.group, 1 + below(actor, WEIR_SHARE_ROUND_ROBIN));
	memcpy(committed.group, args.group, sizeof(args.group));
	call(actor, NODE, OP_COMMITTED, &committed);
	fd = open_coordinator(actor, &args);
	if (fd < 0)
		return;
	set.offset = rarely(actor, 4) ? WEIR_NO_OFFSET : committed.end - below(actor, 100);
	set.tag = below(actor, 2);
	if (rarely(actor, 3))
		set_in_transaction(actor, fd, &set);
	else
		call_on(actor, fd, OP_SET_OFFSET, &set);
	/* One that stays meets every other move of a consumer. */
	if (rarely(actor, 4))
		adopt(actor->kit, CONSUMER, fd);
	else
		close(fd);
}

void move_commit(struct actor *actor)
{
	struct weir_commit commit = { .flags = rarely(actor, 3), .deadline = some_deadline(actor) };
	struct weir_position *positions = window(actor->kit, CONSUMER_POSITIONS);
	struct weir_seek place = find_place(actor);

	if (actor->kit->mapped[CONSUMER_POSITIONS] ||
	    map_region(actor, CONSUMER_POSITIONS, 0, getpagesize())) {
		struct weir_position *position = &positions[place.cursor % 64];

		position->next = place.offset;
		position->commit = rarely(actor, 2) ? place.end : place.offset;
	}
	if (rarely(actor, 4))
		call(actor, CONSUMER, OP_SKIP,
		     &(struct weir_skip){ .cursor = place.cursor,
					  .first = place.offset,
					  .count = place.end - place.offset });
	call(actor, CONSUMER, OP_COMMIT, &commit);
	if (rarely(actor, 2))
		coordinate(actor);
}

static bool take(struct actor *actor, struct weir_take *args)
{
	*args = (struct weir_take){ .cursor = get_cursor(actor),
				    .count = 1 + below(actor, 1U << below(actor, 8)),
				    .lease_ms = 1 + below(actor, 300),
				    .ticket = below(actor, 64) };
	return !call(actor, CONSUMER, OP_TAKE, args) && args->count;
}

void move_work(struct actor *actor)
{
	struct weir_take taken;

	if (actor->kit->sharing != WEIR_SHARE_QUEUE && rarely(actor, 3))
		open_consumer(actor, WEIR_SHARE_QUEUE);
	if (!take(actor, &taken))
		return;
	for (int left = below(actor, 4); left; left--) {
		uint32_t skipped = below(actor, taken.count);
		struct weir_settle settle = {
			.cursor = taken.cursor,
			.verdict = below(actor, WEIR_LOSE + 1),
			.first = taken.first + skipped,
			.count = 1 + below(actor, taken.count - skipped),
		};

		if (settle.verdict == WEIR_RELEASE || settle.verdict == WEIR_EXTEND)
			settle.ms = below(actor, 200);
		if (settle.verdict == WEIR_FAIL && rarely(actor, 2)) {
			settle.count = 1;
			settle.reason = some_address(actor, actor->buffer);
			settle.reason_length = 1 + below(actor, WEIR_REASON_MAX);
			settle.flags = rarely(actor, 4) ? WEIR_SETTLE_UNTRIED : 0;
		}
		call(actor, CONSUMER, OP_SETTLE, &settle);
	}
}

bool find_input(struct actor *actor, struct weir_claim *claim)
{
	struct weir_take taken;
	struct weir_seek place;

	claim->fd = actor->kit->fds[CONSUMER];
	if (actor->kit->sharing != WEIR_SHARE_QUEUE) {
		place = find_place(actor);
		claim->cursor = place.cursor;
		claim->offset = place.offset;
		return true;
	}
	if (!take(actor, &taken))
		return false;
	claim->cursor = taken.cursor;
	claim->offset = taken.first;
	claim->count = taken.count;
	return true;
}
