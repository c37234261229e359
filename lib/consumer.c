// SPDX-License-Identifier: MIT
/* A consumer's life, its topics and its cursors. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "consumer.h"
#include "node.h"
#include "sys.h"

#define MEMBER_FLAGS (WEIR_CONSUMER_MANUAL_COMMIT | WEIR_CONSUMER_NEED_OFFSET)
#define KNOWN_FLAGS                                                               \
	(WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_MERGE | WEIR_CONSUMER_COPY | \
	 WEIR_CONSUMER_NO_SPIN | WEIR_CONSUMER_TO_END | WEIR_CONSUMER_REPLICATED | MEMBER_FLAGS)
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
			 options->dead_letter;

	if (!options->group)
		return !for_queue && !(options->flags & MEMBER_FLAGS) && !options->sharing &&
		       !options->poll_interval_ms;
	if (!weir_name_valid(options->group, WEIR_NAME_MAX + 1))
		return false;
	if (role_for(options) == WEIR_WORKER)
		return !(options->flags & (MEMBER_FLAGS | WEIR_CONSUMER_MERGE));
	return !for_queue && !(options->flags & WEIR_CONSUMER_ONE_PARTITION);
}

static int read_options(struct weir_consumer_options *options,
			const struct weir_consumer_options *given)
{
	int error = given ? weir_check_size(given, sizeof(*given)) : 0;

	if (error)
		return error;
	*options = given ? *given : WEIR_INIT(weir_consumer_options);
	if ((options->flags & ~KNOWN_FLAGS) || options->whence > WEIR_SEEK_TIME ||
	    options->max_records > INT32_MAX || !suits_role(options))
		return -EINVAL;
	if (!options->max_records)
		options->max_records = role_for(options) == WEIR_WORKER ? 1 : DEFAULT_MAX_RECORDS;
	if (options->flags & WEIR_CONSUMER_NO_SPIN)
		options->spin_us = 0;
	else if (!options->spin_us && !has_one_cpu())
		options->spin_us = DEFAULT_SPIN_US;
	return 0;
}

/* Cursors get the lowest free number, so their pages are needed in order. */
static int map_position(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	size_t per_page = weir_page_size() / sizeof(struct weir_position);
	size_t page = cursor->id / per_page;

	while (consumer->position_page_count <= page) {
		uint32_t count = consumer->position_page_count;
		struct weir_position **pages;
		void *mapping;
		int error;

		pages = reallocarray(consumer->position_pages, count + 1, sizeof(void *));
		if (!pages)
			return -ENOMEM;
		consumer->position_pages = pages;
		error = weir_sys_map(consumer->handle.fd, WEIR_MAP_POSITIONS(count),
				     weir_page_size(), true, &mapping);
		if (error)
			return error;
		pages[consumer->position_page_count++] = mapping;
	}
	cursor->shared = &consumer->position_pages[page][cursor->id % per_page];
	return 0;
}

static int ask_seek(struct weir_consumer *consumer, const struct weir_cursor *cursor,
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
	cursor->outrun = false;
	cursor->unplaced = false;
	weir_cursor_forget(cursor);
	weir_cursor_share(cursor);
	consumer->schedule.stale = true;
}

static void detach(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_attach detach = { .cursor = cursor->id };

	__atomic_store_n(&cursor->shared->next, WEIR_FOREVER, __ATOMIC_RELAXED);
	weir_mapping_release(&consumer->cursors.mappings, &cursor->mapping);
	weir_buffer_free(&consumer->cursors, cursor);
	weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_DETACH, &detach);
	free(cursor);
}

int weir_consumer_move(struct weir_consumer *consumer, struct weir_cursor *cursor,
		       struct weir_seek seek)
{
	int error = ask_seek(consumer, cursor, &seek);

	if (!error)
		move(consumer, cursor, seek.offset);
	return error;
}

int weir_consumer_add_cursor(struct weir_consumer *consumer, const struct weir_attach *place,
			     struct weir_seek seek)
{
	bool bounded = (consumer->options.flags & WEIR_CONSUMER_TO_END) &&
		       consumer->role != WEIR_WORKER;
	uint32_t topic_flags = consumer->handle.topics[place->topic].info.flags;
	struct weir_inlet *inlet = &consumer->inlets[place->topic];
	struct weir_cursors *cursors = &consumer->cursors;
	struct weir_cursor *cursor = calloc(1, sizeof(*cursor));
	int error;

	if (!cursor)
		return -ENOMEM;
	cursor->id = place->cursor;
	error = weir_schedule_reserve(&consumer->schedule, cursors->count + 1);
	if (!error)
		error = map_position(consumer, cursor);
	if (!error)
		error = ask_seek(consumer, cursor, &seek);
	if (error) {
		free(cursor);
		return error;
	}
	cursor->topic = place->topic;
	cursor->partition = place->partition;
	cursor->checksummed = !(topic_flags & WEIR_TOPIC_NO_CHECKSUM);
	cursor->paused = inlet->paused;
	cursor->end = bounded ? weir_min(seek.end, weir_cursor_limit(cursor)) : WEIR_FOREVER;
	move(consumer, cursor, seek.offset);
	cursors->all[cursors->count++] = cursor;
	inlet->cursors[place->partition] = cursor;
	return 0;
}

void weir_consumer_remove_cursor(struct weir_consumer *consumer, struct weir_cursor *cursor)
{
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < cursors->count; i++)
		if (cursors->all[i] != cursor)
			cursors->all[kept++] = cursors->all[i];
	cursors->count = kept;
	consumer->inlets[cursor->topic].cursors[cursor->partition] = NULL;
	consumer->schedule.stale = true;
	detach(consumer, cursor);
}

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

int weir_consumer_make_places(struct weir_consumer *consumer, uint32_t topic, uint32_t partitions)
{
	struct weir_inlet *inlet = &consumer->inlets[topic];
	struct weir_cursor **cursors;

	if (partitions <= inlet->partitions)
		return 0;
	cursors = reallocarray(inlet->cursors, partitions, sizeof(void *));
	if (!cursors)
		return -ENOMEM;
	inlet->cursors = cursors;
	while (inlet->partitions < partitions)
		cursors[inlet->partitions++] = NULL;
	return 0;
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
	struct weir_cursors *cursors = &consumer->cursors;
	uint32_t kept = 0;

	if (consumer->role == WEIR_MEMBER)
		weir_member_lose_topic(consumer, topic);
	for (uint32_t i = 0; i < cursors->count; i++) {
		if (cursors->all[i]->topic == topic)
			detach(consumer, cursors->all[i]);
		else
			cursors->all[kept++] = cursors->all[i];
	}
	cursors->count = kept;
	free(consumer->inlets[topic].cursors);
	consumer->inlets[topic] = (struct weir_inlet){ .dropped = true };
	consumer->schedule.stale = true;
}

/* Take in new settings and partitions. A topic that is gone is left for a poll to report. */
static int refresh(struct weir_consumer *consumer)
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
	int error = refresh(consumer);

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

static int make_inlet(struct weir_consumer *consumer)
{
	uint32_t count = consumer->handle.topic_count;
	struct weir_inlet *inlets = reallocarray(consumer->inlets, count + 1, sizeof(*inlets));

	if (!inlets)
		return -ENOMEM;
	inlets[count] = (struct weir_inlet){ 0 };
	consumer->inlets = inlets;
	return 0;
}

static int start_inlet(struct weir_consumer *consumer, uint32_t topic)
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

static int start(struct weir_consumer *consumer, int node)
{
	const struct weir_consumer_options *options = &consumer->options;
	struct weir_consumer_args arguments = {
		.flags = options->flags & WEIR_CONSUMER_REPLICATED ? WEIR_READ_REPLICATED : 0,
		.sharing = options->sharing,
		.poll_interval_ms = options->poll_interval_ms,
	};
	struct weir_loan *loan = &consumer->loan;
	int error;

	consumer->role = role_for(options);
	if (options->group) {
		memcpy(consumer->group, options->group, strlen(options->group));
		memcpy(arguments.group, consumer->group, sizeof(consumer->group));
	}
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
	error = make_inlet(consumer);
	if (!error && consumer->role == WEIR_WORKER)
		error = weir_worker_start(consumer, node);
	if (!error)
		error = weir_handle_open(&consumer->handle, node, WEIR_IOC_CONSUMER, &arguments);
	return error ? error : start_inlet(consumer, 0);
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
		error = make_inlet(consumer);
	if (error)
		return error;
	topic = weir_handle_join(&consumer->handle, fd);
	if (topic < 0)
		return topic;
	error = start_inlet(consumer, topic);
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
	weir_producer_close(consumer->worker.dead_letters);
	weir_schedule_free(&consumer->schedule);
	free(consumer->position_pages);
	free(consumer->loan.slots);
	free(consumer->inlets);
	weir_chain_close(&consumer->chain);
	weir_chain_free(&consumer->chain);
	free(consumer);
	return error;
}

/* Find the cursors that a call names. Returns how many places there are; some may be NULL. */
static int select_cursors(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			  struct weir_cursor ***cursors)
{
	int error = weir_consumer_enter(consumer);
	const struct weir_inlet *inlet;

	if (!error)
		error = refresh(consumer);
	if (error < 0)
		return error;
	if (topic >= consumer->handle.topic_count)
		return -EBADF;
	error = consumer->handle.topics[topic].error;
	if (error < 0)
		return error;
	inlet = &consumer->inlets[topic];
	if (inlet->dropped)
		return -EBADF;
	*cursors = inlet->cursors;
	if (partition == WEIR_ALL_PARTITIONS)
		return (int)inlet->partitions;
	if (partition >= inlet->partitions || !inlet->cursors[partition])
		return -ENXIO;
	*cursors += partition;
	return 1;
}

static int select_one(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		      struct weir_cursor **cursor)
{
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);

	if (count < 0)
		return count;
	if (partition == WEIR_ALL_PARTITIONS || !cursors)
		return -ENXIO;
	*cursor = *cursors;
	return 0;
}

static int seek_each(struct weir_consumer *consumer, struct weir_cursor **cursors, int count,
		     struct weir_seek request)
{
	for (int i = 0; i < count; i++) {
		struct weir_seek seek = request;
		int error;

		if (!cursors[i])
			continue;
		error = ask_seek(consumer, cursors[i], &seek);
		if (error)
			return error;
		if (!(request.flags & WEIR_SEEK_QUERY))
			move(consumer, cursors[i], seek.offset);
	}
	return 0;
}

int weir_consumer_seek(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value)
{
	struct weir_seek seek = { .whence = whence, .value = value, .flags = WEIR_SEEK_QUERY };
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);
	int error;

	if (count < 0)
		return count;
	if (consumer->role == WEIR_WORKER)
		return -EINVAL;
	weir_consumer_take_back(consumer);
	/* An offset that one partition lacks must move none. */
	if (count > 1 && whence == WEIR_SEEK_OFFSET) {
		error = seek_each(consumer, cursors, count, seek);
		if (error)
			return error;
	}
	seek.flags = 0;
	return seek_each(consumer, cursors, count, seek);
}

int weir_consumer_find(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		       uint32_t whence, uint64_t value, uint64_t *offset)
{
	struct weir_seek seek = { .whence = whence, .value = value, .flags = WEIR_SEEK_QUERY };
	struct weir_cursor *cursor;
	int error = offset ? select_one(consumer, topic, partition, &cursor) : -EINVAL;

	if (!error)
		error = ask_seek(consumer, cursor, &seek);
	if (!error)
		*offset = seek.offset;
	return error;
}

int weir_consumer_position(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
			   uint64_t *offset)
{
	struct weir_cursor *cursor;
	int error = offset ? select_one(consumer, topic, partition, &cursor) : -EINVAL;

	if (!error)
		*offset = cursor->walk.next;
	return error;
}

static int set_paused(struct weir_consumer *consumer, uint32_t topic, uint32_t partition,
		      bool paused)
{
	struct weir_cursor **cursors = NULL;
	int count = select_cursors(consumer, topic, partition, &cursors);

	if (count < 0)
		return count;
	if (partition == WEIR_ALL_PARTITIONS)
		consumer->inlets[topic].paused = paused;
	for (int i = 0; i < count; i++) {
		if (!cursors[i])
			continue;
		cursors[i]->paused = paused;
		weir_cursor_share(cursors[i]);
	}
	consumer->schedule.stale = true;
	return 0;
}

int weir_consumer_pause(struct weir_consumer *consumer, uint32_t topic, uint32_t partition)
{
	return set_paused(consumer, topic, partition, true);
}

int weir_consumer_resume(struct weir_consumer *consumer, uint32_t topic, uint32_t partition)
{
	return set_paused(consumer, topic, partition, false);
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
	refresh(consumer);
	return &consumer->handle.topics[topic].info;
}
