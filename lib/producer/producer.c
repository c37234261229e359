// SPDX-License-Identifier: MIT
/* A producer's life, from its options to its close. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "node.h"
#include "producer.h"
#include "sys.h"

#define KNOWN_FLAGS (WEIR_PRODUCER_STAGED | WEIR_PRODUCER_NONBLOCK)
#define DEFAULT_BATCH_BYTES (64U << 10)
#define DEFAULT_LINGER_US 5000
#define DEFAULT_STAGING_BYTES (512U << 10)

static int read_options(struct weir_producer_options *options,
			const struct weir_producer_options *given)
{
	int error = given ? weir_check_size(given, sizeof(*given)) : 0;

	if (error)
		return error;
	*options = given ? *given : WEIR_INIT(weir_producer_options);
	if ((options->flags & ~KNOWN_FLAGS) || options->acks > WEIR_ACKS_REPLICATED ||
	    options->staging_bytes > WEIR_STAGING_MAX)
		return -EINVAL;
	if (!options->linger_us)
		options->linger_us = DEFAULT_LINGER_US;
	if (!options->batch_bytes)
		options->batch_bytes = DEFAULT_BATCH_BYTES;
	if (!options->staging_bytes)
		options->staging_bytes =
			weir_min(weir_max(DEFAULT_STAGING_BYTES, 2ULL * options->batch_bytes),
				 WEIR_STAGING_MAX);
	/* Leave room to go on filling while a batch drains. */
	options->batch_bytes = weir_min(options->batch_bytes, options->staging_bytes / 2);
	/* From here on this is a time-out like any other. */
	if (options->timeout_ms <= 0)
		options->timeout_ms = -1;
	return 0;
}

static void destroy(struct weir_producer *producer)
{
	bool ours = weir_handle_is_ours(&producer->handle);

	for (uint32_t topic = 0; topic < producer->handle.topic_count; topic++) {
		struct weir_outlet *outlet = &producer->outlets[topic];

		for (uint32_t i = 0; i < outlet->lane_count; i++)
			free(outlet->lanes[i].runs);
		for (uint32_t i = 0; ours && i < outlet->lane_count; i++)
			weir_mapping_release(&producer->direct.mappings, &outlet->lanes[i].mapping);
		free(outlet->lanes);
	}
	if (ours) {
		weir_mappings_clear(&producer->direct.mappings);
		weir_staging_unmap(&producer->staging);
	}
	weir_handle_close(&producer->handle);
	if (producer->reservation.state == WEIR_RESERVED_RESCUED)
		free(producer->reservation.record);
	free(producer->receipts.held);
	weir_transaction_discard(producer, 0);
	weir_chain_free(&producer->hooks.chain);
	free(producer->outlets);
	free(producer);
}

static int ask_name(struct weir_producer *producer, uint32_t flags)
{
	struct weir_name_args arguments = { .flags = flags };
	int error;

	memcpy(arguments.name, producer->name, sizeof(producer->name));
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_NAME, &arguments);
	producer->progress.transactions = arguments.transactions;
	producer->progress.sequence = arguments.sequence;
	memcpy(producer->progress.note, arguments.note, WEIR_NOTE_SIZE);
	return error;
}

static int take_name(struct weir_producer *producer, const char *name)
{
	if (!weir_name_valid(name, sizeof(producer->name)))
		return -EINVAL;
	/* It could send nothing there, so it must not fence one who can. */
	if (producer->handle.topics->info.flags & WEIR_TOPIC_DIRECT)
		return -EOPNOTSUPP;
	strcpy(producer->name, name);
	producer->named = true;
	weir_producer_choose_paths(producer);
	return ask_name(producer, 0);
}

static int start(struct weir_producer *producer, int node)
{
	const struct weir_producer_options *options = &producer->options;
	struct weir_producer_args arguments = {
		.acks = options->acks,
		.linger_us = options->linger_us,
	};
	int error = weir_producer_make_outlet(producer);

	if (!error)
		error = weir_handle_open(&producer->handle, node, WEIR_IOC_PRODUCER, &arguments);
	if (error)
		return error;
	/* Without a callback no receipt is ever due. */
	if (!options->on_receipt)
		producer->handle.control->reaped = WEIR_FOREVER;
	producer->staging.handle = &producer->handle;
	producer->staging.batch_bytes = options->batch_bytes;
	producer->staging.first_size = options->staging_bytes;
	weir_direct_init(&producer->direct, &producer->handle);
	weir_producer_start_outlet(producer, node);
	return options->name ? take_name(producer, options->name) : 0;
}

int weir_producer_open_fd(struct weir_producer **producer, int fd,
			  const struct weir_producer_options *options)
{
	struct weir_producer *made;
	int error;

	if (!producer)
		return -EINVAL;
	*producer = NULL;
	made = calloc(1, sizeof(*made));
	if (!made)
		return -ENOMEM;
	made->handle.fd = -1;
	error = read_options(&made->options, options);
	if (!error)
		error = weir_hooks_start(&made->hooks, &made->options);
	if (!error)
		error = start(made, fd);
	if (error)
		destroy(made);
	else
		*producer = made;
	return error;
}

/* Ask for the right to read only where writing in place needs it. */
static int open_node(const char *topic, uint32_t flags)
{
	int fd = weir_node_open(topic, O_WRONLY);
	struct weir_topic_info info;
	int both;

	if (fd < 0 || (flags & WEIR_PRODUCER_STAGED) || weir_node_info(fd, &info) ||
	    !(info.flags & WEIR_TOPIC_DIRECT))
		return fd;
	both = weir_node_open(topic, O_RDWR);
	if (both < 0)
		return fd;
	close(fd);
	return both;
}

int weir_producer_open(struct weir_producer **producer, const char *topic,
		       const struct weir_producer_options *options)
{
	struct weir_producer_options checked;
	int fd, error;

	if (!producer)
		return -EINVAL;
	*producer = NULL;
	error = read_options(&checked, options);
	if (error)
		return error;
	fd = open_node(topic, checked.flags);
	if (fd < 0)
		return fd;
	error = weir_producer_open_fd(producer, fd, options);
	close(fd);
	return error;
}

int weir_producer_join_fd(struct weir_producer *producer, int fd)
{
	int error = weir_producer_enter(producer);
	int topic;

	if (!error)
		error = weir_producer_make_outlet(producer);
	if (error)
		return error;
	topic = weir_handle_join(&producer->handle, fd);
	if (topic >= 0)
		weir_producer_start_outlet(producer, fd);
	return topic;
}

int weir_producer_join(struct weir_producer *producer, const char *topic)
{
	int result = weir_producer_enter(producer);
	int fd;

	if (result)
		return result;
	fd = open_node(topic, producer->options.flags);
	if (fd < 0)
		return fd;
	result = weir_producer_join_fd(producer, fd);
	close(fd);
	return result;
}

int weir_producer_close(struct weir_producer *producer)
{
	int error = 0;

	if (!producer)
		return 0;
	if (weir_handle_is_ours(&producer->handle)) {
		if (producer->in_callback)
			return -EBUSY;
		if (producer->reservation.state)
			weir_producer_abort(producer);
		weir_intake_undo(&producer->transaction);
		weir_transaction_discard(producer, -ECANCELED);
		error = weir_producer_flush(producer, producer->options.timeout_ms);
		if (error)
			weir_receipts_abandon(producer, error);
	}
	producer->in_callback = true;
	weir_chain_close(&producer->hooks.chain);
	destroy(producer);
	return error;
}

const struct weir_progress *weir_producer_progress(struct weir_producer *producer)
{
	return weir_producer_enter(producer) || !producer->named ? NULL : &producer->progress;
}

int weir_producer_forget(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	if (!error)
		error = producer->named ? ask_name(producer, WEIR_NAME_FORGET) : -EINVAL;
	weir_producer_close(producer);
	return error;
}

int weir_producer_fd(struct weir_producer *producer)
{
	/* A topic's end is for poll() to tell, so there must still be something to poll. */
	int error = weir_producer_check(producer);

	if (error)
		return error;
	if (producer->options.acks <= WEIR_ACKS_APPENDED || !producer->options.on_receipt ||
	    (producer->options.flags & WEIR_PRODUCER_STAGED))
		return producer->handle.fd;

	/* The kernel can signal that a record is synced or confirmed only if it was staged. */
	if (producer->reservation.state)
		return -EBUSY;
	error = weir_receipts_settle(producer, 0, WEIR_FOREVER);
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
	return topic < producer->handle.topic_count ? producer->outlets[topic].direct : -EBADF;
}
