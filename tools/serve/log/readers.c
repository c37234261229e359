// SPDX-License-Identifier: MIT
/* The partitions that clients are reading, and the cursors in them. */
#include "../base/log.h"
#include "../wire/errors.h"
#include "readers.h"

/* A cursor pins pages and may hold its ring, so one that is unused for this long is closed. */
#define IDLE_MS 2000
/* Records retire by age with no wake-up, so bounds are not believed for longer than this. */
#define BOUNDS_MS 10000
/*
 * Past these the least recently used reader is moved or closed. They leave most of the module's
 * cursors and pinned pages to the user's other programs.
 */
#define PARTITION_READERS 128
#define WORKER_READERS 1024

struct open_topic {
	struct topic_watch watch; /* first, for its callbacks */
	struct weir_consumer *consumer;
	struct event *readable;
	bool replicated;
	struct partition **partitions; /* by index; NULL for one that is not open */
	uint32_t slots, count;
};

/* Least recently used first. */
static TAILQ_HEAD(, partition) unawaited = TAILQ_HEAD_INITIALIZER(unawaited);
static TAILQ_HEAD(, reader) readers = TAILQ_HEAD_INITIALIZER(readers);
static unsigned int reader_count;
static struct event *expiry;

int consumer_open(struct weir_consumer **consumer, const char *name, uint64_t id, bool replicated)
{
	uint32_t flags = WEIR_CONSUMER_CURSORS | (replicated ? WEIR_CONSUMER_REPLICATED : 0);
	int error = weir_consumer_open(consumer, name,
				       &WEIR_INIT(weir_consumer_options, .flags = flags,
						  .max_records = RECORDS_IN_READ));

	if (error || weir_consumer_topic(*consumer, 0)->id == id)
		return error;
	weir_consumer_close(*consumer);
	*consumer = NULL;
	return -ENODEV;
}

int read_error(const struct topic *topic, uint32_t index, int error)
{
	switch (error) {
	case 0:
		return 0;
	case -ENOENT:
	case -ENODEV:
	case -ENXIO:
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	case -EACCES:
	case -EPERM:
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	case -ERANGE:
		return KAFKA_OFFSET_OUT_OF_RANGE;
	default:
		note_limited("%s: cannot read partition %u: %s", topic->name, index,
			     weir_strerror(error));
		return KAFKA_STORAGE_ERROR;
	}
}

static void close_reader(struct reader *reader)
{
	weir_cursor_close(reader->cursor);
	TAILQ_REMOVE(&reader->partition->readers, reader, in_partition);
	reader->partition->reader_count--;
	TAILQ_REMOVE(&readers, reader, in_worker);
	reader_count--;
	free(reader);
}

static void wake_waiters(struct partition *partition)
{
	struct waiter *waiter;

	while ((waiter = LIST_FIRST(&partition->waiters))) {
		event_active(waiter->event, EV_READ, 0);
		waiter_stop(waiter);
	}
}

static void close_partition(struct open_topic *open, struct partition *partition)
{
	wake_waiters(partition);
	for (struct reader *reader = TAILQ_FIRST(&partition->readers), *next; reader;
	     reader = next) {
		next = TAILQ_NEXT(reader, in_partition);
		close_reader(reader);
	}
	weir_cursor_close(partition->watch);
	TAILQ_REMOVE(&unawaited, partition, link);
	open->partitions[partition->index] = NULL;
	open->count--;
	free(partition);
}

static void close_topic(struct topic_watch *watch, struct topic *topic)
{
	struct open_topic *open = topic->reader;

	for (uint32_t i = 0; i < open->slots; i++)
		if (open->partitions[i])
			close_partition(open, open->partitions[i]);
	event_free(open->readable);
	weir_consumer_close(open->consumer);
	topic->reader = NULL;
	topic_unwatch(&open->watch);
	free(open->partitions);
	free(open);
}

static void check_followers(struct topic_watch *watch, struct topic *topic)
{
	if (((struct open_topic *)watch)->replicated != !!topic->followers)
		close_topic(watch, topic);
}

static int get_handle(struct topic_watch *watch)
{
	return event_get_fd(((struct open_topic *)watch)->readable);
}

static void expire(int fd, short what, void *context)
{
	int64_t before = loop_now() - IDLE_MS;
	struct partition *partition;
	struct reader *reader;

	while ((reader = TAILQ_FIRST(&readers)) && reader->used_at <= before)
		close_reader(reader);
	while ((partition = TAILQ_FIRST(&unawaited)) && partition->used_at <= before) {
		struct topic *topic = partition->topic;
		struct open_topic *open = topic->reader;

		close_partition(open, partition);
		if (!open->count)
			close_topic(&open->watch, topic);
	}
	if (!TAILQ_EMPTY(&readers) || !TAILQ_EMPTY(&unawaited))
		timer_start(expiry, IDLE_MS / 2);
}

/* The time, for a use that will have to expire. */
static int64_t note_use(void)
{
	if (!expiry)
		expiry = must(evtimer_new(event_loop, expire, NULL));
	if (!evtimer_pending(expiry, NULL))
		timer_start(expiry, IDLE_MS);
	return loop_now();
}

static void add_unawaited(struct partition *partition)
{
	partition->used_at = note_use();
	TAILQ_INSERT_TAIL(&unawaited, partition, link);
}

void waiter_start(struct waiter *waiter, struct partition *partition)
{
	if (LIST_EMPTY(&partition->waiters))
		TAILQ_REMOVE(&unawaited, partition, link);
	LIST_INSERT_HEAD(&partition->waiters, waiter, link);
	waiter->partition = partition;
}

void waiter_stop(struct waiter *waiter)
{
	if (!waiter->partition)
		return;
	LIST_REMOVE(waiter, link);
	if (LIST_EMPTY(&waiter->partition->waiters))
		add_unawaited(waiter->partition);
	waiter->partition = NULL;
}

int partition_measure(struct partition *partition)
{
	struct weir_bounds old = partition->bounds;
	int error = weir_cursor_watch(partition->watch, &partition->bounds);

	partition->measured_at = loop_now();
	if (error || old.readable != partition->bounds.readable ||
	    old.start != partition->bounds.start)
		wake_waiters(partition);
	return read_error(partition->topic, partition->index, error);
}

/* A partition that nobody waits for is left muted, so that its producers wake nobody. */
static void find_changes(int fd, short what, void *context)
{
	struct open_topic *open = context;

	for (uint32_t i = 0; i < open->slots; i++) {
		struct partition *partition = open->partitions[i];
		int changed = partition ? weir_cursor_changed(partition->watch) : 0;

		if (changed < 0) {
			close_topic(&open->watch, partition->topic);
			return;
		}
		if (changed && !LIST_EMPTY(&partition->waiters))
			partition_measure(partition);
	}
}

static int open_topic(struct topic *topic)
{
	struct weir_consumer *consumer;
	struct open_topic *open;
	int error = consumer_open(&consumer, topic->name, topic->id, topic->followers);

	if (error)
		return error;
	open = must(calloc(1, sizeof(*open)));
	open->watch.on_gone = close_topic;
	open->watch.on_change = check_followers;
	open->watch.get_handle = get_handle;
	open->consumer = consumer;
	open->replicated = topic->followers;
	open->readable = must(event_new(event_loop, weir_consumer_fd(consumer),
					EV_READ | EV_PERSIST, find_changes, open));
	event_add(open->readable, NULL);
	topic->reader = open;
	topic_watch(topic, &open->watch);
	return 0;
}

static int open_partition(struct topic *topic, uint32_t index)
{
	int error = topic->reader ? 0 : open_topic(topic);
	struct open_topic *open = topic->reader;
	struct partition *partition;
	struct weir_cursor *watch;

	if (error)
		return error;
	error = weir_cursor_open(&watch, open->consumer, 0, index);
	if (error) {
		if (!open->count)
			close_topic(&open->watch, topic);
		return error;
	}
	if (index >= open->slots) {
		open->partitions =
			must(reallocarray(open->partitions, topic->partitions, sizeof(void *)));
		while (open->slots < topic->partitions)
			open->partitions[open->slots++] = NULL;
	}
	partition = must(malloc(sizeof(*partition)));
	*partition = (struct partition){
		.topic = topic, .index = index, .consumer = open->consumer, .watch = watch
	};
	TAILQ_INIT(&partition->readers);
	add_unawaited(partition);
	open->partitions[index] = partition;
	open->count++;
	return 0;
}

int partition_find(struct topic *topic, uint32_t index, struct partition **found)
{
	struct open_topic *open = topic->reader;
	struct partition *partition;
	int error = 0;

	if (!open || index >= open->slots || !open->partitions[index]) {
		error = open_partition(topic, index);
		if (error)
			return read_error(topic, index, error);
		open = topic->reader;
	}
	*found = partition = open->partitions[index];
	if (LIST_EMPTY(&partition->waiters)) {
		TAILQ_REMOVE(&unawaited, partition, link);
		add_unawaited(partition);
	}
	if (weir_cursor_changed(partition->watch) ||
	    partition->measured_at < loop_now() - BOUNDS_MS)
		error = partition_measure(partition);
	/* The store has started again, and the cache of topics has yet to hear of it. */
	if (!error && (int32_t)partition->bounds.epoch != topic_leader_epoch(topic, index))
		return KAFKA_NOT_LEADER_OR_FOLLOWER;
	return error;
}

/* One that stopped at @offset, or else one that has just passed it for another client. */
static struct reader *nearest_reader(struct partition *partition, uint64_t offset)
{
	struct reader *reader, *passed = NULL;

	TAILQ_FOREACH(reader, &partition->readers, in_partition) {
		if (reader->next == offset)
			return reader;
		if (reader->first <= offset && offset < reader->next)
			passed = reader;
	}
	if (!passed && partition->reader_count == PARTITION_READERS)
		return TAILQ_FIRST(&partition->readers);
	return passed;
}

int partition_reader(struct partition *partition, uint64_t offset, struct reader **found)
{
	struct reader *reader = nearest_reader(partition, offset);

	if (reader) {
		TAILQ_REMOVE(&partition->readers, reader, in_partition);
		TAILQ_REMOVE(&readers, reader, in_worker);
	} else {
		struct weir_cursor *cursor;
		int error;

		if (reader_count == WORKER_READERS)
			close_reader(TAILQ_FIRST(&readers));
		error = weir_cursor_open(&cursor, partition->consumer, 0, partition->index);
		if (error)
			return read_error(partition->topic, partition->index, error);
		reader = must(malloc(sizeof(*reader)));
		*reader = (struct reader){ .cursor = cursor, .partition = partition };
		partition->reader_count++;
		reader_count++;
	}
	reader->first = reader->next = offset;
	reader->used_at = note_use();
	TAILQ_INSERT_TAIL(&partition->readers, reader, in_partition);
	TAILQ_INSERT_TAIL(&readers, reader, in_worker);
	*found = reader;
	return 0;
}
