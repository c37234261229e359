// SPDX-License-Identifier: MIT
/* The caller's code in a producer's path: its interceptors and its partitioner. */
#include "producer.h"

static void tell_receipt(const struct weir_receipt *receipt, void *context)
{
	const struct weir_hooks *hooks = context;

	for (size_t i = 0; i < hooks->chain.count; i++)
		if (hooks->chain.links[i].on_receipt)
			hooks->chain.links[i].on_receipt(receipt, hooks->chain.links[i].context);
	if (hooks->on_receipt)
		hooks->on_receipt(receipt, hooks->context);
}

int weir_hooks_start(struct weir_hooks *hooks, struct weir_producer_options *options)
{
	int error = weir_chain_copy(&hooks->chain, options->interceptors,
				    options->interceptor_count);

	hooks->on_receipt = options->on_receipt;
	hooks->context = options->context;
	hooks->steer = options->partitioner;
	for (size_t i = 0; i < hooks->chain.count; i++) {
		hooks->steer |= !!hooks->chain.links[i].on_send;
		/* The rest of the producer knows of one callback. */
		if (hooks->chain.links[i].on_receipt) {
			options->on_receipt = tell_receipt;
			options->context = hooks;
		}
	}
	return error;
}

int weir_hooks_steer(struct weir_producer *producer, const struct weir_message **message)
{
	struct weir_hooks *hooks = &producer->hooks;
	struct weir_message *copy = &hooks->message;
	int error = *message ? weir_check_size(*message, sizeof(*copy)) : -EINVAL;

	if (error)
		return error;
	*copy = **message;
	copy->size = sizeof(*copy);
	producer->in_callback = true;
	for (size_t i = 0; i < hooks->chain.count && error >= 0; i++)
		if (hooks->chain.links[i].on_send)
			error = hooks->chain.links[i].on_send(copy, hooks->chain.links[i].context);
	if (error >= 0 && producer->options.partitioner && !(copy->flags & WEIR_TO_PARTITION) &&
	    copy->topic < producer->handle.topic_count) {
		copy->partition = producer->options.partitioner(
			copy, producer->outlets[copy->topic].partitions, hooks->context);
		copy->flags |= WEIR_TO_PARTITION;
	}
	producer->in_callback = false;
	copy->size = sizeof(*copy);
	*message = copy;
	return error < 0 ? error : 0;
}
