// SPDX-License-Identifier: MIT
/* Adding, moving and removing a consumer's cursors. */
#include <stdlib.h>

#include "consumer.h"
#include "sys.h"

int weir_consumer_make_places(struct weir_consumer *consumer, uint32_t topic, uint32_t partitions)
{
	struct weir_inlet *inlet = &consumer->inlets[topic];
	struct weir_cursor **cursors;

	if (partitions <= inlet->partitions)
		return 0;
	cursors = reallocarray(inlet->cursors, partitions, sizeof(void *));
	if (!cursors)
		return -ENOMEM;
	inlet->cursors = cursors;
	while (inlet->partitions < partitions)
		cursors[inlet->partitions++] = NULL;
	return 0;
}

/* Cursors get the lowest free number, so their pages are needed in order. */
static int map_position(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	size_t per_page = weir_page_size() / sizeof(struct weir_position);
	size_t page = cursor->id / per_page;

	while (consumer->position_page_count <= page) {
		uint32_t count = consumer->position_page_count;
		struct weir_position **pages;
		void *mapping;
		int error;

		pages = reallocarray(consumer->position_pages, count + 1, sizeof(void *));
		if (!pages)
			return -ENOMEM;
		consumer->position_pages = pages;
		error = weir_sys_map(consumer->handle.fd, WEIR_MAP_POSITIONS(count),
				     weir_page_size(), true, &mapping);
		if (error)
			return error;
		pages[consumer->position_page_count++] = mapping;
	}
	cursor->shared = &consumer->position_pages[page][cursor->id % per_page];
	return 0;
}

int weir_consumer_ask_seek(struct weir_consumer *consumer, const struct weir_cursor *cursor,
			   struct weir_seek *seek)
{
	seek->cursor = cursor->id;
	return weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_SEEK, seek);
}

/* Follow a seek that the kernel has made. */
static void move(struct weir_consumer *consumer, struct weir_cursor *cursor, uint64_t offset)
{
	weir_mapping_release(&consumer->cursors.mappings, &cursor->mapping);
	cursor->walk.next = offset;
	cursor->poll_start = offset;
	cursor->gap.cause = WEIR_LOSS_NONE;
	cursor->outrun = false;
	cursor->unplaced = false;
	weir_cursor_forget(cursor);
	weir_cursor_share(cursor);
	consumer->schedule.stale = true;
}

static void detach(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_attach detach = { .cursor = cursor->id };

	__atomic_store_n(&cursor->shared->next, WEIR_FOREVER, __ATOMIC_RELAXED);
	weir_mapping_release(&consumer->cursors.mappings, &cursor->mapping);
	weir_buffer_free(&consumer->cursors, cursor);
	weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH, &detach);
	free(cursor);
}

int weir_consumer_move(struct weir_consumer *consumer, struct weir_cursor *cursor,
		       struct weir_seek seek)
{
	int error = weir_consumer_ask_seek(consumer, cursor, &seek);

	if (error)
		return error;
	/* If the group is a follower, its next commit must not confirm what it never read. */
	if (consumer->role == WEIR_MEMBER && seek.offset > cursor->walk.next)
		weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_SKIP,
			       &(struct weir_skip){ .cursor = cursor->id,
						    .first = cursor->walk.next,
						    .count = seek.offset - cursor->walk.next });
	move(consumer, cursor, seek.offset);
	return 0;
}

int weir_consumer_add_cursor(struct weir_consumer *consumer, const struct weir_attach *place,
			     struct weir_seek seek)
{
	bool bounded = (consumer->options.flags & WEIR_CONSUMER_TO_END) &&
		       consumer->role != WEIR_WORKER;
	uint32_t topic_flags = consumer->handle.topics[place->topic].info.flags;
	struct weir_inlet *inlet = &consumer->inlets[place->topic];
	struct weir_cursors *cursors = &consumer->cursors;
	struct weir_cursor *cursor = calloc(1, sizeof(*cursor));
	int error;

	if (!cursor)
		return -ENOMEM;
	cursor->id = place->cursor;
	error = weir_schedule_reserve(&consumer->schedule, cursors->count + 1);
	if (!error)
		error = map_position(consumer, cursor);
	if (!error)
		error = weir_consumer_ask_seek(consumer, cursor, &seek);
	if (error) {
		free(cursor);
		return error;
	}
	cursor->topic = place->topic;
	cursor->partition = place->partition;
	cursor->checksummed = !(topic_flags & WEIR_TOPIC_NO_CHECKSUM);
	cursor->paused = inlet->paused;
	cursor->end = bounded ? weir_min(seek.end, weir_cursor_limit(cursor)) : WEIR_FOREVER;
	move(consumer, cursor, seek.offset);
	cursors->all[cursors->count++] = cursor;
	inlet->cursors[place->partition] = cursor;
	return 0;
}

void weir_consumer_remove_cursor(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cursors->count; i++)
		if (cursors->all[i] != cursor)
			cursors->all[kept++] = cursors->all[i];
	cursors->count = kept;
	consumer->inlets[cursor->topic].cursors[cursor->partition] = NULL;
	consumer->schedule.stale = true;
	detach(consumer, cursor);
}

void weir_consumer_remove_topic(struct weir_consumer *consumer, uint32_t topic)
{
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cursors->count; i++) {
		if (cursors->all[i]->topic == topic)
			detach(consumer, cursors->all[i]);
		else
			cursors->all[kept++] = cursors->all[i];
	}
	cursors->count = kept;
	free(consumer->inlets[topic].cursors);
	consumer->inlets[topic] = (struct weir_inlet){ .dropped = true };
	consumer->schedule.stale = true;
}
