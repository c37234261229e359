// SPDX-License-Identifier: MIT
/* The partitions that a consumer reads: adding, moving and removing their cursors. */
#include <stdlib.h>

#include "consumer.h"
#include "core/sys.h"

int weir_consumer_grow_topic(struct weir_consumer *consumer, uint32_t topic, uint32_t partitions)
{
	struct weir_consumer_topic *entry = &consumer->topics[topic];
	struct weir_cursor **cursors;

	if (partitions <= entry->partitions)
		return 0;
	cursors = reallocarray(entry->cursors, partitions, sizeof(void *));
	if (!cursors)
		return -ENOMEM;
	entry->cursors = cursors;
	while (entry->partitions < partitions)
		cursors[entry->partitions++] = NULL;
	return 0;
}

/* The kernel gives each cursor the lowest free number, so the pages are needed in order. */
int weir_consumer_map_position(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	size_t per_page = weir_page_size() / sizeof(struct weir_position);
	size_t page = cursor->id / per_page;

	while (consumer->position_page_count <= page) {
		uint32_t count = consumer->position_page_count;
		int error = weir_array_extend(&consumer->position_pages, count, sizeof(void *));
		void *mapping;

		if (!error)
			error = weir_sys_map(consumer->handle.fd, WEIR_MAP_POSITIONS(count),
					     weir_page_size(), true, &mapping);
		if (error)
			return error;
		consumer->position_pages[consumer->position_page_count++] = mapping;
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
	cursor->offset_retired = false;
	cursor->needs_seek = false;
	weir_cursor_forget(cursor);
	weir_cursor_publish(cursor);
	consumer->schedule.stale = true;
}

static void detach(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_attach detach = { .cursor = cursor->id };

	__atomic_store_n(&cursor->shared->next, WEIR_FOREVER, __ATOMIC_RELAXED);
	weir_mapping_release(&consumer->cursors.mappings, &cursor->mapping);
	weir_buffer_free(&consumer->cursors, cursor);
	weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH, &detach);
	consumer->topics[cursor->topic].cursors[cursor->partition] = NULL;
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

int weir_consumer_add_cursor(struct weir_consumer *consumer, const struct weir_attach *attach,
			     struct weir_seek seek)
{
	bool bounded = (consumer->options.flags & WEIR_CONSUMER_TO_END) &&
		       consumer->role != WEIR_WORKER;
	uint32_t topic_flags = consumer->handle.topics[attach->topic].info.flags;
	struct weir_consumer_topic *entry = &consumer->topics[attach->topic];
	struct weir_cursors *cursors = &consumer->cursors;
	struct weir_cursor *cursor = calloc(1, sizeof(*cursor));
	int error;

	if (!cursor)
		return -ENOMEM;
	cursor->id = attach->cursor;
	error = weir_schedule_reserve(&consumer->schedule);
	if (!error)
		error = weir_consumer_map_position(consumer, cursor);
	if (!error)
		error = weir_consumer_ask_seek(consumer, cursor, &seek);
	if (error) {
		free(cursor);
		return error;
	}
	cursor->topic = attach->topic;
	cursor->partition = attach->partition;
	cursor->checksummed = !(topic_flags & WEIR_TOPIC_NO_CHECKSUM);
	cursor->paused = entry->paused;
	cursor->end = bounded ? weir_min(seek.end, weir_cursor_limit(cursor)) : WEIR_FOREVER;
	move(consumer, cursor, seek.offset);
	cursors->all[cursors->count++] = cursor;
	entry->cursors[attach->partition] = cursor;
	return 0;
}

void weir_consumer_remove_cursors(struct weir_consumer *consumer, uint32_t topic,
				  uint32_t partition)
{
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cursors->count; i++) {
		struct weir_cursor *cursor = cursors->all[i];

		if (cursor->topic == topic &&
		    (partition == WEIR_ALL_PARTITIONS || cursor->partition == partition))
			detach(consumer, cursor);
		else
			cursors->all[kept++] = cursor;
	}
	cursors->count = kept;
	consumer->schedule.stale = true;
}

int weir_consumer_note_loss(struct weir_consumer *consumer, uint32_t topic,
			    const struct weir_gap *gap)
{
	consumer->loss = (struct weir_loss){
		.cause = gap->cause,
		.topic = topic,
		.partition = gap->partition,
		.first = gap->first,
		.count = gap->count,
	};
	if (gap->cause == WEIR_LOSS_REWOUND)
		return -ESTALE;
	return gap->cause == WEIR_LOSS_DAMAGE ? -EBADMSG : -EPIPE;
}

const struct weir_loss *weir_consumer_loss(struct weir_consumer *consumer)
{
	return weir_consumer_enter(consumer) ? NULL : &consumer->loss;
}
