// SPDX-License-Identifier: MIT
/*
 * A user's state: a map that follows a compacted topic, and a queue of puts that are appended to it.
 *
 * One append is under way at a time, and takes all the puts that have gathered, so they share a sync.
 * Records are copied and never mapped, since a mapping would keep "weir stop" from finishing.
 */
#include <sys/queue.h>

#include "../base/counters.h"
#include "../base/log.h"
#include "../base/loop.h"
#include "../base/map.h"
#include "commit.h"
#include "state.h"
#include "state_name.h"
#include "state_topic.h"

#define KINDS 256

/* About what an entry takes beyond its key and value, in memory and also on disk. */
#define ENTRY_OVERHEAD 200
#define QUEUE_BYTES_MAX (32 << 20)
#define RETRY_MS 1000

struct value {
	uint64_t offset; /* of its record */
	size_t length;
	char bytes[];
};

struct put {
	struct bytes key; /* with its prefix */
	struct bytes value;
	void (*done)(int error, void *context);
	void *context;
	bool needs_sync;
	int error;

	STAILQ_ENTRY(put) link;
};

STAILQ_HEAD(puts, put);

static struct map entries[KINDS];
static size_t used_bytes;

static struct state_topic topic;
/* Why the topic is not open, or 0. */
static int closed = -ENOENT;
static int64_t retry_at;
static struct weir_consumer *consumer;
static struct weir_producer *producer;
static struct event *has_records, *has_result, *has_work;
static uint32_t acks;
static void (*on_load)(void);

static struct puts waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct puts appending = STAILQ_HEAD_INITIALIZER(appending);
static struct puts finished = STAILQ_HEAD_INITIALIZER(finished);
static size_t queue_bytes;

/* The thread has this to itself while @running. */
static struct {
	struct background thread;
	struct state_topic topic;
	int error;
	bool running;
	bool is_early; /* no put has asked for it, so none fails with it */
} creation;

const char *state_strerror(int error)
{
	switch (error) {
	case -EDQUOT:
		return "the gateway has no state topic for this user, and no room for one; "
		       "root can grant that with 'weir quota', or start the gateway itself";
	case -ENOSPC:
		return "this user's state topic or its disk is full; delete groups, "
		       "or raise the topic's size with 'weir alter'";
	case -EMSGSIZE:
		return "it is too large for the gateway's state topic";
	case -EPERM:
		return "this user's state topic has been altered; see the gateway's log";
	case -ESHUTDOWN:
		return "the store is stopped; see 'weir start'";
	case -EAGAIN:
		return "too many changes are waiting for the gateway's state topic";
	default:
		return weir_strerror(error);
	}
}

static size_t cost(size_t key_length, size_t value_length)
{
	return key_length + value_length + ENTRY_OVERHEAD;
}

static struct bytes without_prefix(struct bytes key)
{
	return (struct bytes){ key.data + STATE_KEY_PREFIX, key.length - STATE_KEY_PREFIX };
}

static struct map *map_of(struct bytes key)
{
	return &entries[(uint8_t)key.data[1]];
}

static void apply(const struct weir_record *record)
{
	struct bytes key = { record->key, record->key_length };
	struct value *value;

	if (key.length < STATE_KEY_PREFIX || key.data[0] != STATE_FORMAT)
		return;
	if (record->value) {
		value = must(malloc(sizeof(*value) + record->value_length));
		value->offset = record->offset;
		value->length = record->value_length;
		memcpy(value->bytes, record->value, value->length);
		used_bytes += cost(key.length, value->length);
		value = map_put(map_of(key), without_prefix(key), value);
	} else {
		value = map_remove(map_of(key), without_prefix(key));
	}
	if (value)
		used_bytes -= cost(key.length, value->length);
	free(value);
	counters->state_bytes = used_bytes;
}

static void forget_entries(void)
{
	for (size_t kind = 0; kind < KINDS; kind++)
		map_clear(&entries[kind], free);
	counters->state_bytes = used_bytes = 0;
}

/* The callbacks come later, from work(). */
static void finish_all(struct puts *puts, int error)
{
	struct put *put;

	STAILQ_FOREACH(put, puts, link)
		put->error = error;
	STAILQ_CONCAT(&finished, puts);
	event_active(has_work, 0, 0);
}

static void close_topic(int error)
{
	if (has_records) {
		event_free(has_records);
		event_free(has_result);
	}
	weir_consumer_close(consumer);
	weir_producer_close(producer);
	state_commit_close();
	has_records = has_result = NULL;
	consumer = NULL;
	producer = NULL;
	closed = error;
	if (error == -ENODEV)
		forget_entries();
	finish_all(&appending, error);
}

static int follow(void)
{
	for (;;) {
		int count = weir_consumer_poll(consumer, 1, 0);

		if (count == -EPIPE || count == -EBADMSG)
			note_limited("the state topic '%s' has lost %" PRIu64 " records: %s",
				     topic.name, weir_consumer_loss(consumer)->count,
				     weir_strerror(count));
		else if (count < 0 && count != -EINTR)
			return count == -EAGAIN ? 0 : count;
		for (int i = 0; i < count; i++)
			apply(weir_consumer_record(consumer, i));
	}
}

static void follow_or_close(void)
{
	int error = follow();

	if (!error)
		return;
	note_limited("cannot read the state topic '%s': %s", topic.name, weir_strerror(error));
	close_topic(error);
}

static void take_records(int fd, short what, void *context)
{
	follow_or_close();
}

static int append_error(int error)
{
	if (error)
		note_limited("cannot write to the state topic '%s': %s", topic.name,
			     weir_strerror(error));
	/* To our callers EDQUOT means that there is no topic. Here it is a limit that may pass. */
	return error == -ENOBUFS ? -ENOSPC : error == -EDQUOT ? -EAGAIN : error;
}

static void take_result(int fd, short what, void *context)
{
	struct weir_append_result result;
	int count = weir_producer_append_results(producer, &result, 1, 0);

	if (count > 0)
		finish_all(&appending, append_error(result.error));
	if (count < 0 && count != -EAGAIN && count != -EINTR)
		close_topic(count);
	else
		follow_or_close();
}

static int open_handles(void)
{
	int error = state_topic_open(topic.name, topic.id, &producer);
	int records, results;

	error = error ?:
			weir_consumer_open(&consumer, topic.name,
					   &WEIR_INIT(weir_consumer_options,
						      .flags = WEIR_CONSUMER_ONE_PARTITION |
							       WEIR_CONSUMER_COPY |
							       WEIR_CONSUMER_NO_SPIN));
	if (error)
		return error;
	/* The name may have passed to another's topic since its owner was checked. */
	if (weir_consumer_topic(consumer, 0)->id != topic.id)
		return -ENODEV;
	records = weir_consumer_fd(consumer);
	results = weir_producer_fd(producer);
	if (records < 0 || results < 0)
		return records < 0 ? records : results;
	has_records =
		must(event_new(event_loop, records, EV_READ | EV_PERSIST, take_records, NULL));
	has_result = must(event_new(event_loop, results, EV_READ | EV_PERSIST, take_result, NULL));
	event_add(has_records, NULL);
	event_add(has_result, NULL);
	return 0;
}

static void open_topic(void)
{
	int before = closed;

	closed = state_topic_find(geteuid(), &topic);
	retry_at = loop_now() + RETRY_MS;
	if (!closed) {
		int error = open_handles();

		if (error) {
			snprintf(topic.fault, sizeof(topic.fault), "%s", weir_strerror(error));
			/* These two would read as if the user had no topic. */
			close_topic(error == -ENOENT || error == -EDQUOT ? -EIO : error);
		}
	}
	if (!closed || closed == -ENOENT)
		forget_entries();
	else if (closed != before)
		note_limited("cannot open the state topic of uid %u: %s", geteuid(), topic.fault);
	acks = WEIR_ACKS_SYNCED;
	if (!closed)
		follow_or_close();
	if (!closed && on_load)
		on_load();
}

/* Having no state topic is normal, and a search lists all topics. So first see if any has come. */
static bool is_worth_a_search(void)
{
	static struct weir_admin *admin;
	static uint32_t topics, next_minor;
	const struct weir_store_status *store;
	bool is_same;

	if ((!admin && weir_admin_open(&admin)) || weir_admin_store(admin, &store))
		return true;
	is_same = store->id && store->topics == topics && store->next_minor == next_minor;
	topics = store->topics;
	next_minor = store->next_minor;
	return !is_same || loop_now() >= retry_at;
}

const char *state_own_name(void)
{
	return closed ? NULL : topic.name;
}

int state_refresh(void)
{
	if (!closed)
		follow_or_close();
	if (closed && (closed != -ENOENT || is_worth_a_search()))
		open_topic();
	return closed == -ENOENT ? 0 : closed;
}

void state_on_load(void (*loaded)(void))
{
	on_load = loaded;
}

struct weir_producer *state_producer(void)
{
	return producer;
}

struct bytes state_get(enum state_kind kind, struct bytes key)
{
	const struct value *value = map_get(&entries[kind], key);

	return value ? (struct bytes){ value->bytes, value->length } : (struct bytes){};
}

bool state_predates_crash(enum state_kind kind, struct bytes key)
{
	const struct value *value = map_get(&entries[kind], key);

	return value && value->offset < topic.epoch_start;
}

void state_each(enum state_kind kind,
		void (*each)(struct bytes key, struct bytes value, void *context), void *context)
{
	map_for_each(entry, &entries[kind]) {
		const struct value *value = entry->value;

		each(entry->key, (struct bytes){ value->bytes, value->length }, context);
	}
}

static size_t growth(const struct put *put)
{
	const struct value *old = map_get(map_of(put->key), without_prefix(put->key));

	if (!put->value.data || (old && old->length >= put->value.length))
		return 0;
	return old ? put->value.length - old->length : cost(put->key.length, put->value.length);
}

static bool has_room(size_t more)
{
	struct state_topic now;

	if (!more || used_bytes + more <= state_room(topic.budget))
		return true;
	if (loop_now() >= retry_at) {
		retry_at = loop_now() + RETRY_MS;
		if (!state_topic_find(geteuid(), &now) && now.id == topic.id)
			topic.budget = now.budget;
	}
	return used_bytes + more <= state_room(topic.budget);
}

/*
 * Move the next puts to @appending, and return how many. Deletions go apart from values, since a
 * full topic still takes those.
 */
static size_t gather(void)
{
	bool deletes = !STAILQ_FIRST(&waiting)->value.data;
	size_t count = 0, bytes = 0, more = 0;
	struct put *put;

	while ((put = STAILQ_FIRST(&waiting)) && !put->value.data == deletes) {
		bytes += cost(put->key.length, put->value.length);
		if (count && bytes > STATE_ENTRY_MAX)
			break;
		STAILQ_REMOVE_HEAD(&waiting, link);
		if (growth(put) && !has_room(more + growth(put))) {
			note_limited("'%s': %s", topic.name, state_strerror(-ENOSPC));
			put->error = -ENOSPC;
			STAILQ_INSERT_TAIL(&finished, put, link);
			continue;
		}
		more += growth(put);
		count++;
		STAILQ_INSERT_TAIL(&appending, put, link);
	}
	return count;
}

static void append(size_t count)
{
	struct weir_message *messages = must(calloc(count, sizeof(*messages))), *next = messages;
	struct weir_append all = WEIR_INIT(weir_append, .messages = messages, .count = count,
					   .acks = WEIR_ACKS_APPENDED);
	const struct put *put;
	int error;

	STAILQ_FOREACH(put, &appending, link) {
		if (put->needs_sync)
			all.acks = acks;
		*next++ = WEIR_INIT(weir_message, .key = put->key.data,
				    .key_length = put->key.length, .value = put->value.data,
				    .value_length = put->value.length);
	}
	error = weir_producer_append_start(producer, &all);
	/* A store on tmpfs has nothing to sync. */
	if (error == -EOPNOTSUPP) {
		all.acks = acks = WEIR_ACKS_APPENDED;
		error = weir_producer_append_start(producer, &all);
	}
	if (error)
		finish_all(&appending, append_error(error));
	free(messages);
}

static void create_topic(void *context)
{
	creation.error = state_topic_make(geteuid(), &creation.topic);
}

static void topic_created(void *context)
{
	creation.running = false;
	if (creation.error)
		note_limited(
			"uid %u has no state topic for its groups and their commits' metadata: %s",
			geteuid(), creation.topic.fault);
	else if (closed)
		open_topic();
	if (closed && !creation.is_early)
		finish_all(&waiting, creation.error ?: closed);
	creation.is_early = false;
	event_active(has_work, 0, 0);
}

void state_create_early(void)
{
	static bool has_tried;

	if (closed != -ENOENT || creation.running || has_tried)
		return;
	has_tried = true;
	creation.running = true;
	creation.is_early = true;
	background_run(&creation.thread, create_topic, topic_created, NULL);
}

static void start_waiting(void)
{
	struct put *put;
	int error = state_refresh();

	if (error) {
		finish_all(&waiting, error);
		return;
	}
	while (!closed && STAILQ_EMPTY(&appending) && !STAILQ_EMPTY(&waiting)) {
		size_t count = gather();

		if (count)
			append(count);
	}
	/* With no topic there is nothing to delete, and no reason to make one. */
	while (closed && (put = STAILQ_FIRST(&waiting)) && !put->value.data) {
		STAILQ_REMOVE_HEAD(&waiting, link);
		STAILQ_INSERT_TAIL(&finished, put, link);
	}
	if (closed && !STAILQ_EMPTY(&waiting)) {
		creation.running = true;
		background_run(&creation.thread, create_topic, topic_created, NULL);
	}
}

static void work(int fd, short what, void *context)
{
	struct put *put;

	if (what & EV_TIMEOUT)
		state_refresh();
	if (!STAILQ_EMPTY(&waiting) && STAILQ_EMPTY(&appending) && !creation.running)
		start_waiting();
	while ((put = STAILQ_FIRST(&finished))) {
		STAILQ_REMOVE_HEAD(&finished, link);
		queue_bytes -= cost(put->key.length, put->value.length);
		if (put->done)
			put->done(put->error, put->context);
		free(put);
	}
	if (closed && closed != -ENOENT)
		timer_start(has_work, RETRY_MS);
}

static struct put *add_put(enum state_kind kind, struct bytes key, struct bytes value,
			   void (*done)(int error, void *context), void *context)
{
	int error = key.length + value.length > STATE_ENTRY_MAX ? -EMSGSIZE :
		    queue_bytes > QUEUE_BYTES_MAX		? -EAGAIN :
								  0;
	struct put *put;
	char *bytes;

	if (error) {
		note_limited("cannot change the state of uid %u: %s", geteuid(),
			     state_strerror(error));
		key = value = (struct bytes){};
	}
	put = must(malloc(sizeof(*put) + STATE_KEY_PREFIX + key.length + value.length));
	bytes = (char *)(put + 1);
	*put = (struct put){ .key = { bytes, STATE_KEY_PREFIX + key.length },
			     .done = done,
			     .context = context,
			     .error = error };
	bytes = state_key_write(bytes, kind, key);
	if (value.data)
		put->value = (struct bytes){ memcpy(bytes, value.data, value.length),
					     value.length };
	queue_bytes += cost(put->key.length, put->value.length);
	STAILQ_INSERT_TAIL(error ? &finished : &waiting, put, link);
	event_active(has_work, 0, 0);
	return put;
}

void state_put(enum state_kind kind, struct bytes key, struct bytes value,
	       void (*done)(int error, void *context), void *context)
{
	add_put(kind, key, value, done, context)->needs_sync = true;
}

void state_put_unsynced(enum state_kind kind, struct bytes key, struct bytes value,
			void (*done)(int error, void *context), void *context)
{
	add_put(kind, key, value, done, context);
}

/* Appends keep their order, and even a full topic takes a deletion. */
void state_catch_up(void (*done)(int error, void *context), void *context)
{
	add_put(STATE_NONE, bytes_of(""), (struct bytes){}, done, context);
}

void state_start(void)
{
	has_work = must(evtimer_new(event_loop, work, NULL));
	open_topic();
	event_active(has_work, 0, 0);
}
