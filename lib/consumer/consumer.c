// SPDX-License-Identifier: MIT
/* A consumer's set-up and tear-down, and the calls that add or describe its topics. */
#include <sched.h>
#include <stdlib.h>

#include "consumer.h"
#include "core/node.h"
#include "core/sys.h"

#define DEFAULT_MAX_RECORDS 256
#define DEFAULT_SPIN_US 50
#define DEFAULT_LEASE_MS 30000

static uint32_t count_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

/*
 * With one CPU, spinning only keeps the producer from running. A caller that says how long to spin
 * has a CPU to spare, and gets no naps.
 */
static void choose_waiting(struct weir_consumer *consumer)
{
	struct weir_consumer_options *options = &consumer->options;

	if (!options->spin_us)
		consumer->crowd.cpus = count_cpus();
	if (consumer->crowd.cpus > 1)
		options->spin_us = DEFAULT_SPIN_US;
	if (options->flags & WEIR_CONSUMER_NO_SPIN)
		options->spin_us = 0;
	consumer->spin_ns = options->spin_us * NSEC_PER_USEC;
}

void weir_consumer_init(struct weir_consumer *consumer, const struct weir_consumer_options *given)
{
	struct weir_consumer_options *options = &consumer->options;

	*consumer = (struct weir_consumer){ .handle.fd = -1, .options = *given, .cursors.poll = 1 };
	consumer->schedule.cursors = &consumer->cursors;
	consumer->schedule.merge = options->flags & WEIR_CONSUMER_MERGE;
	consumer->cursors.handle = &consumer->handle;
	consumer->cursors.mappings.handle = &consumer->handle;
	consumer->cursors.copy = options->flags & WEIR_CONSUMER_COPY;
	consumer->worker.next_ticket = 1;
	if (options->group) {
		consumer->role = options->sharing == WEIR_SHARE_QUEUE ? WEIR_WORKER : WEIR_MEMBER;
		memcpy(consumer->group, options->group, strlen(options->group));
	}
	if (options->flags & WEIR_CONSUMER_CURSORS)
		consumer->role = WEIR_STEERED;
	if (!options->max_records)
		options->max_records = consumer->role == WEIR_WORKER ? 1 : DEFAULT_MAX_RECORDS;
	if (!options->lease_ms)
		options->lease_ms = DEFAULT_LEASE_MS;
	choose_waiting(consumer);
}

/* A module with ABI 1 knows only the oldest arguments, and lacks calls that some roles need. */
static int open_handle(struct weir_consumer *consumer, int node)
{
	const struct weir_consumer_options *options = &consumer->options;
	const struct weir_admission *admission = consumer->cursors.admission;
	struct weir_consumer_args arguments = {
		.sharing = options->sharing,
		.poll_interval_ms = options->poll_interval_ms,
	};
	struct weir_topic_info info;
	int error = weir_node_info(node, &info);

	if (error)
		return error;
	if (options->flags & WEIR_CONSUMER_REPLICATED)
		arguments.flags |= WEIR_READ_REPLICATED;
	if (options->flags & WEIR_CONSUMER_CHANGE_GROUP)
		arguments.flags |= WEIR_READ_CHANGE_GROUP;
	memcpy(arguments.group, consumer->group, sizeof(consumer->group));
	if (info.abi_version >= 2) {
		arguments.format = WEIR_FORMAT_VERSION;
		if (options->group && admission && admission->name)
			memcpy(arguments.filter, admission->name, sizeof(arguments.filter));
	} else if (consumer->role == WEIR_WORKER || consumer->role == WEIR_STEERED) {
		return -EPROTONOSUPPORT;
	}
	return weir_handle_open(&consumer->handle, node, WEIR_IOC_CONSUMER, &arguments);
}

int weir_consumer_start(struct weir_consumer *consumer, int node)
{
	struct weir_poll_batch *batch = &consumer->batch;
	int error;

	consumer->plain = consumer->role == WEIR_STANDALONE && !consumer->cursors.admission &&
			  !consumer->hooks.on_batch;
	batch->capacity = consumer->options.max_records;
	batch->slots = calloc(batch->capacity, sizeof(*batch->slots));
	if (!batch->slots)
		return -ENOMEM;
	for (uint32_t i = 0; i < batch->capacity; i++)
		batch->slots[i].cursors = &consumer->cursors;
	error = weir_consumer_alloc_topic(consumer);
	if (!error)
		error = open_handle(consumer, node);
	return error ? error : weir_consumer_start_topic(consumer, 0);
}

int weir_consumer_join_fd(struct weir_consumer *consumer, int fd)
{
	int error = weir_consumer_enter(consumer);
	int topic;

	if (!error && consumer->member.in_callback)
		error = -EBUSY;
	if (!error)
		error = weir_consumer_alloc_topic(consumer);
	if (error)
		return error;
	topic = weir_handle_join(&consumer->handle, fd);
	if (topic < 0)
		return topic;
	error = weir_consumer_start_topic(consumer, topic);
	return error ? error : topic;
}

int weir_consumer_join(struct weir_consumer *consumer, const char *topic)
{
	int error = weir_consumer_enter(consumer);
	int fd = error ? error : weir_node_open(topic, O_RDONLY);

	return fd < 0 ? fd : weir_node_close(fd, weir_consumer_join_fd(consumer, fd));
}

int weir_consumer_fd(struct weir_consumer *consumer)
{
	int error = weir_consumer_enter(consumer);

	if (error)
		return error;
	consumer->fd_in_use = true;
	if (consumer->cursors.admission)
		return consumer->cursors.admission->fd(consumer->cursors.admission,
						       consumer->handle.fd);
	return consumer->handle.fd;
}

const struct weir_topic_info *weir_consumer_topic(struct weir_consumer *consumer, uint32_t topic)
{
	if (weir_consumer_enter(consumer) || topic >= consumer->handle.topic_count)
		return NULL;
	/* If this fails, the next poll says so. */
	weir_consumer_refresh(consumer);
	return &consumer->handle.topics[topic].info;
}

int weir_consumer_destroy(struct weir_consumer *consumer)
{
	struct weir_cursors *cursors = &consumer->cursors;
	int error = 0;

	if (weir_handle_is_ours(&consumer->handle)) {
		if (consumer->role == WEIR_MEMBER)
			error = weir_member_leave(consumer);
		for (uint32_t i = 0; i < cursors->count; i++)
			weir_mapping_release(&cursors->mappings, &cursors->all[i]->mapping);
		weir_mappings_clear(&cursors->mappings);
		for (uint32_t i = 0; i < consumer->position_page_count; i++)
			weir_sys_unmap(consumer->position_pages[i], weir_page_size());
	}
	for (uint32_t i = 0; i < cursors->count; i++) {
		weir_buffer_free(cursors, cursors->all[i]);
		free(cursors->all[i]);
	}
	for (uint32_t i = 0; i < consumer->handle.topic_count; i++)
		free(consumer->topics[i].cursors);
	weir_handle_close(&consumer->handle);
	weir_schedule_free(&consumer->schedule);
	free(consumer->position_pages);
	free(consumer->batch.slots);
	free(consumer->topics);
	return error;
}
