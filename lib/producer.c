// SPDX-License-Identifier: MIT
/* A producer's life, and its topics. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "node.h"
#include "producer.h"
#include "sys.h"

#define KNOWN_FLAGS (WEIR_PRODUCER_STAGED | WEIR_PRODUCER_NONBLOCK | WEIR_PRODUCER_NO_LINGER)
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
	if (options->flags & WEIR_PRODUCER_NO_LINGER)
		options->batch_bytes = 1;
	/* From here on this is a time-out like any other. */
	if (options->timeout_ms <= 0)
		options->timeout_ms = -1;
	return 0;
}

static void choose_path(struct weir_producer *producer, uint32_t index)
{
	struct weir_outlet *outlet = &producer->outlets[index];

	outlet->bare = !producer->handle.topics[index].error && !producer->options.on_receipt &&
		       (!outlet->direct || producer->options.acks <= WEIR_ACKS_APPENDED) &&
		       !producer->transacting && !producer->hooks.steer;
}

void weir_producer_choose_paths(struct weir_producer *producer)
{
	producer->transacting = producer->named || producer->transaction.open;
	for (uint32_t i = 0; i < producer->handle.topic_count; i++)
		choose_path(producer, i);
}

static int update_outlet(struct weir_producer *producer, uint32_t index)
{
	const struct weir_topic *topic = &producer->handle.topics[index];
	struct weir_outlet *outlet = &producer->outlets[index];
	uint32_t partitions = topic->info.partitions;

	if (outlet->direct && partitions > outlet->partitions) {
		struct weir_lane *lanes = reallocarray(outlet->lanes, partitions, sizeof(*lanes));

		if (!lanes)
			return -ENOMEM;
		memset(lanes + outlet->partitions, 0,
		       (partitions - outlet->partitions) * sizeof(*lanes));
		outlet->lanes = lanes;
		outlet->lane_count = partitions;
	}
	outlet->partitions = partitions;
	outlet->max_record = topic->info.max_record;
	outlet->drops = (topic->info.flags & WEIR_TOPIC_DROP) &&
			producer->options.acks == WEIR_ACKS_NONE;
	choose_path(producer, index);
	return 0;
}

int weir_producer_refresh(struct weir_producer *producer)
{
	uint32_t before = producer->handle.changes;
	int error = weir_handle_refresh(&producer->handle);

	for (uint32_t i = 0; !error && i < producer->handle.topic_count; i++)
		error = update_outlet(producer, i);
	if (error)
		producer->handle.changes = before;
	return error;
}

/* For good: a later direct message could overtake a staged one. */
void weir_producer_stop_direct(struct weir_producer *producer, uint32_t topic)
{
	struct weir_outlet *outlet = &producer->outlets[topic];

	for (uint32_t i = 0; i < outlet->lane_count; i++)
		weir_lane_detach(&producer->direct, &outlet->lanes[i]);
	outlet->direct = false;
	choose_path(producer, topic);
}

/* Set up the outlet of the topic that has just joined by @node. */
static void start_outlet(struct weir_producer *producer, int node)
{
	uint32_t index = producer->handle.topic_count - 1;
	const struct weir_topic_info *info = &producer->handle.topics[index].info;
	struct weir_outlet *outlet = &producer->outlets[index];
	struct weir_receipts *receipts = &producer->receipts;

	/* Short-lived producers must not all start at the same partition. */
	outlet->turn = ((weir_now(CLOCK_MONOTONIC) * 0x9e3779b97f4a7c15ULL) >> 32) %
		       info->partitions;
	outlet->checksummed = !(info->flags & WEIR_TOPIC_NO_CHECKSUM);
	outlet->direct = (info->flags & WEIR_TOPIC_DIRECT) &&
			 !(producer->options.flags & WEIR_PRODUCER_STAGED) &&
			 weir_sys_is_read_write(node);
	if (outlet->direct && outlet->checksummed && !producer->direct.origin_length)
		producer->direct.origin_length = weir_origin_read(&producer->direct.origin);
	if (outlet->direct && producer->options.on_receipt && !receipts->held) {
		receipts->held = calloc(WEIR_RECEIPTS_HELD, sizeof(*receipts->held));
		outlet->direct = receipts->held;
	}
	/* The topic has joined and cannot leave, so if memory is short, it stages. */
	if (update_outlet(producer, index)) {
		outlet->direct = false;
		update_outlet(producer, index);
	}
}

static int make_outlet(struct weir_producer *producer)
{
	uint32_t count = producer->handle.topic_count;
	struct weir_outlet *outlets = reallocarray(producer->outlets, count + 1, sizeof(*outlets));

	if (!outlets)
		return -ENOMEM;
	outlets[count] = (struct weir_outlet){ 0 };
	producer->outlets = outlets;
	return 0;
}

static void destroy(struct weir_producer *producer)
{
	bool ours = weir_handle_is_ours(&producer->handle);

	for (uint32_t topic = 0; topic < producer->handle.topic_count; topic++) {
		struct weir_outlet *outlet = &producer->outlets[topic];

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
	producer->progress = (struct weir_progress){ arguments.transactions, arguments.sequence };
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
	int error = make_outlet(producer);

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
	start_outlet(producer, node);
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
		error = make_outlet(producer);
	if (error)
		return error;
	topic = weir_handle_join(&producer->handle, fd);
	if (topic >= 0)
		start_outlet(producer, fd);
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
	int error = weir_producer_enter(producer);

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
