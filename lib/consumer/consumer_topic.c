// SPDX-License-Identifier: MIT
/* A consumer's view of each of its topics, as they join, grow and go. */
#include <stdlib.h>

#include "consumer.h"
#include "sys.h"

static int attach(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		  struct weir_seek seek)
{
	struct weir_attach place = { .topic = topic, .partition = partition };
	int error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_ATTACH, &place);

	if (error)
		return error;
	/* Each take says where a worker reads. Asking brings in what write() has accepted. */
	if (consumer->role == WEIR_WORKER)
		seek = (struct weir_seek){ .flags = WEIR_SEEK_QUERY };
	error = weir_consumer_add_cursor(consumer, &place, seek);
	if (error)
		weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH,
			       &(struct weir_attach){ .cursor = place.cursor });
	return error;
}

/* Attach to the partitions that are new to us, each at @start. A member is given its own. */
static int widen(struct weir_consumer *consumer, uint32_t topic, struct weir_seek start)
{
	uint32_t partitions = consumer->handle.topics[topic].info.partitions;
	bool all = !(consumer->options.flags & WEIR_CONSUMER_ONE_PARTITION);
	struct weir_inlet *inlet = &consumer->inlets[topic];
	uint32_t next = inlet->partitions;
	int error;

	if (consumer->role == WEIR_MEMBER)
		return 0;
	error = weir_consumer_make_places(consumer, topic, partitions);
	for (; !error && next < partitions; next++) {
		if (all || next == consumer->options.partition)
			error = attach(consumer, topic, next, start);
		if (error)
			inlet->partitions = next;
	}
	return error;
}

static void drop_inlet(struct weir_consumer *consumer, uint32_t topic)
{
	if (consumer->role == WEIR_MEMBER)
		weir_member_lose_topic(consumer, topic);
	weir_consumer_remove_topic(consumer, topic);
}

int weir_consumer_refresh(struct weir_consumer *consumer)
{
	struct weir_handle *handle = &consumer->handle;
	int error = 0;

	if (weir_handle_changed(handle)) {
		consumer->behind = true;
		error = weir_handle_refresh(handle);
	}
	for (uint32_t i = 0; !error && consumer->behind && i < handle->topic_count; i++) {
		if (consumer->inlets[i].dropped || handle->topics[i].error)
			continue;
		/* From 0, not from the oldest: what it has lost already is a loss to report. */
		error = widen(consumer, i, (struct weir_seek){ .whence = WEIR_SEEK_OFFSET });
		if (weir_topic_is_gone(error)) {
			handle->topics[i].error = error;
			error = 0;
		}
	}
	return error;
}

static bool has_topics(const struct weir_consumer *consumer)
{
	for (uint32_t i = 0; i < consumer->handle.topic_count; i++)
		if (!consumer->inlets[i].dropped)
			return true;
	return false;
}

int weir_consumer_catch_up(struct weir_consumer *consumer)
{
	struct weir_handle *handle = &consumer->handle;
	int error = weir_consumer_refresh(consumer);

	if (!error && consumer->role == WEIR_MEMBER && !consumer->ended)
		error = weir_member_catch_up(consumer);
	if (error)
		return error;
	for (uint32_t i = 0; i < handle->topic_count; i++) {
		if (!handle->topics[i].error || consumer->inlets[i].dropped)
			continue;
		if (!consumer->loan.count)
			drop_inlet(consumer, i);
		if (!has_topics(consumer))
			consumer->ended = handle->topics[i].error;
		return handle->topics[i].error;
	}
	if (consumer->ended)
		return consumer->ended;
	/* Only now, so that the descriptor stays readable until all has been reported. */
	__atomic_store_n(&handle->control->changes_seen, handle->changes, __ATOMIC_RELAXED);
	consumer->behind = false;
	return 0;
}

int weir_consumer_make_inlet(struct weir_consumer *consumer)
{
	uint32_t count = consumer->handle.topic_count;
	struct weir_inlet *inlets = reallocarray(consumer->inlets, count + 1, sizeof(*inlets));

	if (!inlets)
		return -ENOMEM;
	inlets[count] = (struct weir_inlet){ 0 };
	consumer->inlets = inlets;
	return 0;
}

int weir_consumer_start_inlet(struct weir_consumer *consumer, uint32_t topic)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_seek start = { .whence = options->whence, .value = options->from };
	int error = widen(consumer, topic, start);

	if (!error && (options->flags & WEIR_CONSUMER_ONE_PARTITION) &&
	    options->partition >= consumer->inlets[topic].partitions)
		error = -ENXIO;
	if (error) {
		drop_inlet(consumer, topic);
		return error;
	}
	consumer->ended = 0;
	consumer->behind = true;
	return 0;
}
