// SPDX-License-Identifier: MIT
/* A producer's set-up and tear-down, and the calls that add or describe its topics. */
#include <stdlib.h>

#include "core/node.h"
#include "core/sys.h"
#include "producer.h"

#define DEFAULT_BATCH_BYTES (64U << 10)
#define DEFAULT_LINGER_US 5000
#define DEFAULT_STAGING_BYTES (512U << 10)

void weir_producer_init(struct weir_producer *producer, const struct weir_producer_options *given)
{
	struct weir_producer_options *options = &producer->options;
	uint32_t batch_bytes = given->batch_bytes ? given->batch_bytes : DEFAULT_BATCH_BYTES;

	*producer = (struct weir_producer){ .handle.fd = -1, .options = *given };
	if (!options->linger_us)
		options->linger_us = DEFAULT_LINGER_US;
	if (!options->staging_bytes)
		options->staging_bytes = weir_min(
			weir_max(DEFAULT_STAGING_BYTES, 2ULL * batch_bytes), WEIR_STAGING_MAX);
	producer->staging.first_size = options->staging_bytes;
	weir_staging_raise_batch(&producer->staging, batch_bytes);
	/* In the options 0 means no limit, but to weir_deadline() it means no waiting. */
	if (options->timeout_ms <= 0)
		options->timeout_ms = -1;
}

int weir_producer_start(struct weir_producer *producer, int node)
{
	const struct weir_producer_options *options = &producer->options;
	struct weir_producer_args arguments = {
		.acks = options->acks,
		.linger_us = options->linger_us,
	};
	int error = weir_producer_alloc_topic(producer);

	if (!error)
		error = weir_handle_open(&producer->handle, node, WEIR_IOC_PRODUCER, &arguments);
	if (error)
		return error;
	/* Without a callback no receipt is ever due. */
	if (!options->on_receipt)
		producer->handle.control->reaped = WEIR_FOREVER;
	producer->staging.handle = &producer->handle;
	weir_direct_init(&producer->direct, &producer->handle);
	weir_producer_start_topic(producer, node);
	return 0;
}

/* Ask for read access only to a direct topic, whose segments the producer must map. */
int weir_producer_open_node(const char *topic, uint32_t flags)
{
	int fd = weir_node_open(topic, O_WRONLY);
	struct weir_topic_info info;
	int both;

	if (fd < 0 || (flags & WEIR_PRODUCER_STAGED) || weir_node_info(fd, &info) ||
	    !(info.flags & WEIR_TOPIC_DIRECT))
		return fd;
	both = weir_node_open(topic, O_RDWR);
	return both < 0 ? fd : weir_node_close(fd, both);
}

int weir_producer_join_fd(struct weir_producer *producer, int fd)
{
	int error = weir_producer_enter(producer);
	int topic;

	if (!error)
		error = weir_producer_alloc_topic(producer);
	if (error)
		return error;
	topic = weir_handle_join(&producer->handle, fd);
	if (topic >= 0)
		weir_producer_start_topic(producer, fd);
	return topic;
}

int weir_producer_join(struct weir_producer *producer, const char *topic)
{
	int error = weir_producer_enter(producer);
	int fd = error ? error : weir_producer_open_node(topic, producer->options.flags);

	return fd < 0 ? fd : weir_node_close(fd, weir_producer_join_fd(producer, fd));
}

int weir_producer_fd(struct weir_producer *producer)
{
	/*
	 * Do not refresh: even if a topic is gone, the caller needs a descriptor that reports it.
	 */
	int error = weir_producer_check(producer);

	if (error)
		return error;
	if (producer->options.acks <= WEIR_ACKS_APPENDED || !producer->options.on_receipt ||
	    (producer->options.flags & WEIR_PRODUCER_STAGED))
		return producer->handle.fd;

	/* The kernel can signal that a record is synced or confirmed only if it was staged. */
	if (producer->reservation.state)
		return -EBUSY;
	error = weir_receipts_wait(producer, 0, WEIR_FOREVER);
	if (error)
		return error;
	producer->options.flags |= WEIR_PRODUCER_STAGED;
	for (uint32_t topic = 0; topic < producer->handle.topic_count; topic++)
		weir_producer_stop_direct(producer, topic);
	return producer->handle.fd;
}

const struct weir_topic_info *weir_producer_topic(struct weir_producer *producer, uint32_t topic)
{
	if (weir_producer_enter(producer) || topic >= producer->handle.topic_count)
		return NULL;
	return &producer->handle.topics[topic].info;
}

int weir_producer_is_direct(struct weir_producer *producer, uint32_t topic)
{
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	return topic < producer->handle.topic_count ? producer->topics[topic].direct : -EBADF;
}

int weir_producer_finish(struct weir_producer *producer)
{
	int error = weir_producer_flush(producer, producer->options.timeout_ms);

	if (error)
		weir_receipts_deliver(producer, error);
	return error;
}

void weir_producer_destroy(struct weir_producer *producer)
{
	bool ours = weir_handle_is_ours(&producer->handle);

	for (uint32_t index = 0; index < producer->handle.topic_count; index++) {
		struct weir_producer_topic *topic = &producer->topics[index];

		for (uint32_t i = 0; i < topic->part_count; i++)
			free(topic->parts[i].runs);
		for (uint32_t i = 0; ours && i < topic->part_count; i++)
			weir_mapping_release(&producer->direct.mappings, &topic->parts[i].mapping);
		free(topic->parts);
	}
	weir_direct_destroy(&producer->direct);
	if (ours) {
		weir_mappings_clear(&producer->direct.mappings);
		weir_staging_unmap(&producer->staging);
	}
	weir_handle_close(&producer->handle);
	if (producer->reservation.state == WEIR_RESERVED_HEAP)
		free(producer->reservation.record);
	free(producer->receipts.held);
	free(producer->topics);
}
