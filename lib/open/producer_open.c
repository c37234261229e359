// SPDX-License-Identifier: MIT
/* Opening and closing a producer, with the extensions that its options ask for. */
#include <stdlib.h>

#include "core/node.h"
#include "ext/ext.h"

#define KNOWN_FLAGS (WEIR_PRODUCER_STAGED | WEIR_PRODUCER_NONBLOCK)

/* Check the arguments of an open, and leave *@producer NULL for the case that it fails. */
static int check_arguments(struct weir_producer **producer,
			   const struct weir_producer_options *options)
{
	int error;

	if (!producer)
		return -EINVAL;
	*producer = NULL;
	error = options ? weir_check_size(options, sizeof(*options)) : 0;
	if (error || !options)
		return error;
	if ((options->flags & ~KNOWN_FLAGS) || options->acks > WEIR_ACKS_REPLICATED ||
	    options->staging_bytes > WEIR_STAGING_MAX)
		return -EINVAL;
	return 0;
}

static void destroy(struct weir_ext_producer *ext)
{
	weir_producer_destroy(&ext->base);
	weir_transaction_free(&ext->transaction);
	free(ext->append_buffer.bytes);
	free(ext->chain.links);
	free(ext);
}

int weir_producer_open_fd(struct weir_producer **producer, int fd,
			  const struct weir_producer_options *options)
{
	int error = check_arguments(producer, options);
	struct weir_ext_producer *ext = error ? NULL : calloc(1, sizeof(*ext));

	if (!ext)
		return error ? error : -ENOMEM;
	weir_producer_init(&ext->base, options ? options : &WEIR_INIT(weir_producer_options));
	error = weir_intercept_producer(&ext->base);
	if (!error)
		error = weir_producer_start(&ext->base, fd);
	if (!error && ext->base.options.name)
		error = weir_transaction_take_name(&ext->base, ext->base.options.name);
	if (error)
		destroy(ext);
	else
		*producer = &ext->base;
	return error;
}

int weir_producer_open(struct weir_producer **producer, const char *topic,
		       const struct weir_producer_options *options)
{
	int error = check_arguments(producer, options);
	int fd = error ? error : weir_producer_open_node(topic, options ? options->flags : 0);

	return fd < 0 ? fd : weir_node_close(fd, weir_producer_open_fd(producer, fd, options));
}

int weir_producer_close(struct weir_producer *producer)
{
	int error = 0;

	if (!producer)
		return 0;
	if (weir_handle_is_ours(&producer->handle)) {
		if (producer->in_callback)
			return -EBUSY;
		weir_transaction_cancel(producer);
		error = weir_producer_finish(producer);
	}
	producer->in_callback = true;
	weir_chain_close(&weir_ext_producer(producer)->chain);
	destroy(weir_ext_producer(producer));
	return error;
}

int weir_producer_forget(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	if (!error)
		error = weir_transaction_forget_name(producer);
	weir_producer_close(producer);
	return error;
}
