// SPDX-License-Identifier: MIT
/* A consumer's life, from its options to its close. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "consumer.h"
#include "filter.h"
#include "node.h"
#include "sys.h"

#define MEMBER_FLAGS (WEIR_CONSUMER_MANUAL_COMMIT | WEIR_CONSUMER_NEED_OFFSET)
#define KNOWN_FLAGS                                                                              \
	(WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_MERGE | WEIR_CONSUMER_COPY |                \
	 WEIR_CONSUMER_NO_SPIN | WEIR_CONSUMER_TO_END | WEIR_CONSUMER_REPLICATED |               \
	 WEIR_CONSUMER_ACCEPT_FILTERS | WEIR_CONSUMER_DROP_FAILED | WEIR_CONSUMER_CHANGE_GROUP | \
	 MEMBER_FLAGS)
#define FIRST_OPTIONS_SIZE offsetof(struct weir_consumer_options, on_reject)
#define DEFAULT_MAX_RECORDS 256
#define DEFAULT_SPIN_US 50

/* With one CPU, spinning only keeps the producer from running. */
static bool has_one_cpu(void)
{
	cpu_set_t cpus;

	return !sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1;
}

static enum weir_role role_for(const struct weir_consumer_options *options)
{
	if (!options->group)
		return WEIR_ALONE;
	return options->sharing == WEIR_SHARE_QUEUE ? WEIR_WORKER : WEIR_MEMBER;
}

static bool suits_role(const struct weir_consumer_options *options)
{
	bool for_queue = options->lease_ms || options->attempts || options->backoff_ms ||
			 options->dead_letter || options->on_reject ||
			 (options->flags & WEIR_CONSUMER_DROP_FAILED);

	if (!options->group)
		return !for_queue &&
		       !(options->flags & (MEMBER_FLAGS | WEIR_CONSUMER_CHANGE_GROUP)) &&
		       !options->sharing && !options->poll_interval_ms;
	if (!weir_name_valid(options->group, WEIR_NAME_MAX + 1))
		return false;
	if (role_for(options) == WEIR_WORKER)
		return !(options->flags & (MEMBER_FLAGS | WEIR_CONSUMER_MERGE));
	return !for_queue && !(options->flags & WEIR_CONSUMER_ONE_PARTITION);
}

static int read_options(struct weir_consumer_options *options,
			const struct weir_consumer_options *given)
{
	*options = WEIR_INIT(weir_consumer_options);
	if (given) {
		size_t size = weir_max(weir_min(given->size, sizeof(*given)), FIRST_OPTIONS_SIZE);
		int error = weir_check_size(given, size);

		if (error)
			return error;
		memcpy(options, given, size);
	}
	if ((options->flags & ~KNOWN_FLAGS) || options->whence > WEIR_SEEK_TIME ||
	    options->max_records > INT32_MAX || !suits_role(options))
		return -EINVAL;
	if ((options->flags & WEIR_CONSUMER_ACCEPT_FILTERS) && !options->accept)
		return -EINVAL;
	if (!options->max_records)
		options->max_records = role_for(options) == WEIR_WORKER ? 1 : DEFAULT_MAX_RECORDS;
	if (options->flags & WEIR_CONSUMER_NO_SPIN)
		options->spin_us = 0;
	else if (!options->spin_us && !has_one_cpu())
		options->spin_us = DEFAULT_SPIN_US;
	return 0;
}

/* A module of the first ABI takes no format, knows no group's filter, and keeps no failed job. */
static int open_handle(struct weir_consumer *consumer, int node)
{
	const struct weir_consumer_options *options = &consumer->options;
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
		if (options->group && options->filter)
			memcpy(arguments.filter, options->filter->name, sizeof(arguments.filter));
	} else if (consumer->role == WEIR_WORKER) {
		return -EPROTONOSUPPORT;
	}
	return weir_handle_open(&consumer->handle, node, WEIR_IOC_CONSUMER, &arguments);
}

static int start(struct weir_consumer *consumer, int node)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_loan *loan = &consumer->loan;
	int error;

	consumer->role = role_for(options);
	if (options->group)
		memcpy(consumer->group, options->group, strlen(options->group));
	consumer->spin_ns = options->spin_us * NSEC_PER_USEC;
	consumer->schedule.merge = options->flags & WEIR_CONSUMER_MERGE;
	consumer->cursors.copy = options->flags & WEIR_CONSUMER_COPY;
	if (weir_gate_init(&consumer->gate, options))
		consumer->cursors.gate = &consumer->gate;
	error = weir_chain_copy(&consumer->chain, options->interceptors,
				options->interceptor_count);
	if (error)
		return error;
	consumer->plain = !options->group && !consumer->cursors.gate && !consumer->chain.count;
	loan->capacity = options->max_records;
	loan->slots = calloc(loan->capacity, sizeof(*loan->slots));
	if (!loan->slots)
		return -ENOMEM;
	for (uint32_t i = 0; i < loan->capacity; i++)
		loan->slots[i].consumer = consumer;
	error = weir_consumer_make_inlet(consumer);
	if (!error && consumer->role == WEIR_WORKER)
		error = weir_worker_start(consumer, node);
	if (!error)
		error = open_handle(consumer, node);
	return error ? error : weir_consumer_start_inlet(consumer, 0);
}

int weir_consumer_open_fd(struct weir_consumer **consumer, int fd,
			  const struct weir_consumer_options *options)
{
	struct weir_consumer *made;
	int error;

	if (!consumer)
		return -EINVAL;
	*consumer = NULL;
	made = calloc(1, sizeof(*made));
	if (!made)
		return -ENOMEM;
	made->handle.fd = -1;
	made->schedule.cursors = &made->cursors;
	made->cursors.handle = &made->handle;
	made->cursors.mappings.handle = &made->handle;
	made->cursors.poll = 1;
	error = read_options(&made->options, options);
	if (!error)
		error = start(made, fd);
	if (error) {
		weir_chain_free(&made->chain);
		weir_consumer_close(made);
		return error;
	}
	*consumer = made;
	return 0;
}

int weir_consumer_open(struct weir_consumer **consumer, const char *topic,
		       const struct weir_consumer_options *options)
{
	int fd, error;

	if (!consumer)
		return -EINVAL;
	*consumer = NULL;
	fd = weir_node_open(topic, O_RDONLY);
	if (fd < 0)
		return fd;
	error = weir_consumer_open_fd(consumer, fd, options);
	close(fd);
	return error;
}

int weir_consumer_join_fd(struct weir_consumer *consumer, int fd)
{
	int error = weir_consumer_enter(consumer);
	int topic;

	if (!error && consumer->member.in_callback)
		error = -EBUSY;
	if (!error)
		error = weir_consumer_make_inlet(consumer);
	if (error)
		return error;
	topic = weir_handle_join(&consumer->handle, fd);
	if (topic < 0)
		return topic;
	error = weir_consumer_start_inlet(consumer, topic);
	return error ? error : topic;
}

int weir_consumer_join(struct weir_consumer *consumer, const char *topic)
{
	int result = weir_consumer_enter(consumer);
	int fd;

	if (result)
		return result;
	fd = weir_node_open(topic, O_RDONLY);
	if (fd < 0)
		return fd;
	result = weir_consumer_join_fd(consumer, fd);
	close(fd);
	return result;
}

int weir_consumer_close(struct weir_consumer *consumer)
{
	struct weir_cursors *cursors;
	int error = 0;

	if (!consumer)
		return 0;
	cursors = &consumer->cursors;
	if (weir_handle_is_ours(&consumer->handle)) {
		if (consumer->member.in_callback)
			return -EBUSY;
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
		free(consumer->inlets[i].cursors);
	if (cursors->gate)
		weir_gate_free(cursors->gate);
	weir_handle_close(&consumer->handle);
	weir_dead_letter_close(&consumer->worker);
	weir_schedule_free(&consumer->schedule);
	free(consumer->position_pages);
	free(consumer->loan.slots);
	free(consumer->inlets);
	weir_chain_close(&consumer->chain);
	weir_chain_free(&consumer->chain);
	consumer->closed = true;
	if (!consumer->intakes)
		free(consumer);
	return error;
}

int weir_consumer_fd(struct weir_consumer *consumer)
{
	int error = weir_consumer_enter(consumer);

	if (error)
		return error;
	consumer->polled = true;
	if (consumer->cursors.gate)
		return weir_gate_fd(consumer->cursors.gate, consumer->handle.fd);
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
