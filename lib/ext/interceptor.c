// SPDX-License-Identifier: MIT
/* Calling the program's interceptors and its partitioner, from the lower layers' hooks. */
#include <stdlib.h>

#include "ext.h"

/* Every link of @given must state the same size, which is the array's stride. */
static int copy_chain(struct weir_chain *chain, const struct weir_interceptor *given, size_t count)
{
	if (!count)
		return 0;
	if (!given || given->size % __alignof__(*given))
		return -EINVAL;
	chain->links = calloc(count, sizeof(*given));
	if (!chain->links)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct weir_interceptor *link = (const void *)given + i * given->size;
		int error = -EINVAL;

		if (link->size == given->size)
			error = weir_check_size(link, sizeof(*link));
		if (error)
			return error;
		chain->links[i] = *link;
	}
	chain->count = count;
	return 0;
}

void weir_chain_close(const struct weir_chain *chain)
{
	for (size_t i = 0; i < chain->count; i++)
		if (chain->links[i].on_close)
			chain->links[i].on_close(chain->links[i].context);
}

/* Run each on_send on a copy of the message, and then the partitioner. */
static int rewrite(struct weir_producer *producer, const struct weir_message **message)
{
	struct weir_ext_producer *ext = weir_ext_producer(producer);
	struct weir_message *copy = &ext->message;
	int error = *message ? weir_message_check(*message) : -EINVAL;

	if (error)
		return error;
	weir_message_copy(copy, *message);
	producer->in_callback = true;
	for (size_t i = 0; i < ext->chain.count && error >= 0; i++)
		if (ext->chain.links[i].on_send)
			error = ext->chain.links[i].on_send(copy, ext->chain.links[i].context);
	if (error >= 0 && producer->options.partitioner && !(copy->flags & WEIR_TO_PARTITION) &&
	    copy->topic < producer->handle.topic_count) {
		copy->partition = producer->options.partitioner(
			copy, producer->topics[copy->topic].partitions, ext->context);
		copy->flags |= WEIR_TO_PARTITION;
	}
	producer->in_callback = false;
	copy->size = sizeof(*copy);
	*message = copy;
	return error < 0 ? error : 0;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	const struct weir_ext_producer *ext = context;

	for (size_t i = 0; i < ext->chain.count; i++)
		if (ext->chain.links[i].on_receipt)
			ext->chain.links[i].on_receipt(receipt, ext->chain.links[i].context);
	if (ext->on_receipt)
		ext->on_receipt(receipt, ext->context);
}

int weir_intercept_producer(struct weir_producer *producer)
{
	struct weir_ext_producer *ext = weir_ext_producer(producer);
	struct weir_producer_options *options = &producer->options;
	int error = copy_chain(&ext->chain, options->interceptors, options->interceptor_count);

	ext->on_receipt = options->on_receipt;
	ext->context = options->context;
	producer->hooks.rewrite = options->partitioner ? rewrite : NULL;
	for (size_t i = 0; i < ext->chain.count; i++) {
		if (ext->chain.links[i].on_send)
			producer->hooks.rewrite = rewrite;
		/* The producer has one receipt callback, so the chain takes its place. */
		if (ext->chain.links[i].on_receipt) {
			options->on_receipt = on_receipt;
			options->context = ext;
		}
	}
	return error;
}

static void on_batch(struct weir_consumer *consumer)
{
	const struct weir_chain *chain = &weir_ext_consumer(consumer)->chain;

	for (uint32_t i = 0; i < consumer->batch.count; i++)
		for (size_t j = 0; j < chain->count; j++)
			if (chain->links[j].on_consume)
				chain->links[j].on_consume(&consumer->batch.slots[i].record,
							   chain->links[j].context);
}

static void on_commit(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		      uint64_t next)
{
	const struct weir_chain *chain = &weir_ext_consumer(consumer)->chain;

	for (size_t i = 0; i < chain->count; i++)
		if (chain->links[i].on_commit)
			chain->links[i].on_commit(topic, partition, next, chain->links[i].context);
}

int weir_intercept_consumer(struct weir_consumer *consumer)
{
	const struct weir_consumer_options *options = &consumer->options;

	if (options->interceptor_count) {
		consumer->hooks.on_batch = on_batch;
		consumer->hooks.on_commit = on_commit;
	}
	return copy_chain(&weir_ext_consumer(consumer)->chain, options->interceptors,
			  options->interceptor_count);
}
