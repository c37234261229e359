// SPDX-License-Identifier: MIT
/*
 * Taking producers' batches to the kernel, in order for each partition, and without blocking.
 *
 *	waiting ---> started ---> done
 *	   ^            |
 *	   +- returned -+
 *
 * A batch usually starts at once, and many are in the kernel together, so they share flushes. It
 * waits while its sender is over the topic's rate, or the handle has too much unfinished. It is
 * returned if it found a topic full that is about to grow, and starts again once the partition has
 * nothing in the kernel. Until it is done it stays in its request, and each start converts it anew.
 *
 * No batch may overtake one that is returned. The kernel sees to that for a producer id, since it
 * finds a gap in the sequence. So where batches with no id overlap, they go under the writer's own.
 */
#include <endian.h>
#include <sys/param.h>

#include "../base/counters.h"
#include "../base/log.h"
#include "../base/map.h"
#include "originals.h"
#include "produce_handle.h"
#include "produce_queue.h"
#include "retries.h"

/* How long to convert batches before the loop gets a turn. */
#define TURN_MS 10
#define PAUSE_MAX_MS 256
#define STARTED_MAX 1024
#define RESULTS_AT_ONCE 64
#define UNBEGUN_MAX 1024
/* To Kafka 0 is a producer id, and to weir it is none. Kafka's never have this bit. */
#define PRODUCER_ID_ZERO (1ULL << 63)

struct append {
	struct produced_batch *produced; /* NULL if it was withdrawn after it had started */
	struct queue *queue;
	struct appends *list; /* the queue's list that has it */
	uint64_t producer_id; /* the client's, or 0 */
	uint32_t sequence;
	uint32_t length; /* of its records, once it has started */
	bool has_own_id;
	bool is_replicated;
	TAILQ_ENTRY(append) link;
};

TAILQ_HEAD(appends, append);
TAILQ_HEAD(queues, queue);

/* One partition's appends, each list oldest first. */
struct queue {
	struct writer *writer;
	uint32_t partition;
	struct appends waiting, started, returned;
	unsigned int started_count;
	bool is_draining; /* nothing starts until all that has started is back */
	bool uses_own_id;
	/* The own id's sequence numbers: the next to start, and the first that is not stored. */
	uint32_t next_sequence, unstored_sequence;
	struct queues *list; /* runnable, its writer's paused, or NULL */
	TAILQ_ENTRY(queue) link;
};

/* What Produce keeps for a topic. It outlives the topic until its last append is done. */
struct writer {
	struct topic_watch watch;
	struct topic *topic;
	struct produce_handle handle;
	struct queue **queues; /* by partition; NULL for one that has had no batch */
	uint32_t queue_count;
	size_t append_count;
	uint64_t own_id; /* 0 if it can have none */
	/* Producers whose first batch was not stored, by struct unbegun, oldest first. */
	struct map unbegun;
	struct event *timer; /* ends a pause, or frees the writer */
	struct queues paused;
	bool is_paused;
	int pause_error; /* why it last paused, until the next start */
	int32_t pause_ms;
};

struct unbegun {
	uint64_t producer_id;
	uint64_t partition;
};

/* The queues whose first batch may start, in turn. */
static struct queues runnable = TAILQ_HEAD_INITIALIZER(runnable);

static void move_append(struct append *append, struct appends *list)
{
	struct queue *queue = append->queue;

	if (append->list)
		TAILQ_REMOVE(append->list, append, link);
	if (list)
		TAILQ_INSERT_TAIL(list, append, link);
	queue->started_count += (list == &queue->started) - (append->list == &queue->started);
	append->list = list;
}

static void move_queue(struct queue *queue, struct queues *list)
{
	if (queue->list)
		TAILQ_REMOVE(queue->list, queue, link);
	if (list)
		TAILQ_INSERT_TAIL(list, queue, link);
	queue->list = list;
}

/* Call this whenever the queue's lists have changed. */
static void review_queue(struct queue *queue)
{
	struct append *append;

	if (!queue->started_count) {
		while ((append = TAILQ_LAST(&queue->returned, appends))) {
			move_append(append, NULL);
			TAILQ_INSERT_HEAD(&queue->waiting, append, link);
			append->list = &queue->waiting;
		}
		queue->next_sequence = queue->unstored_sequence;
		queue->is_draining = false;
	}
	if (TAILQ_EMPTY(&queue->waiting) || queue->is_draining ||
	    queue->started_count == STARTED_MAX)
		move_queue(queue, NULL);
	else if (!queue->list)
		move_queue(queue, &runnable);
}

/* Start nothing in this topic for a while, which doubles as long as nothing gets through. */
static void pause_writer(struct writer *writer, int error)
{
	if (error)
		writer->pause_error = error;
	if (!writer->is_paused)
		writer->pause_ms = MIN(2 * writer->pause_ms + 1, PAUSE_MAX_MS);
	if (!writer->is_paused || !error)
		timer_start(writer->timer, error ? writer->pause_ms : 1);
	writer->is_paused = true;
}

static void free_writer(struct writer *writer)
{
	for (uint32_t i = 0; i < writer->queue_count; i++)
		free(writer->queues[i]);
	free(writer->queues);
	map_clear(&writer->unbegun, NULL);
	produce_handle_close(&writer->handle);
	event_free(writer->timer);
	topic_put(writer->topic);
	free(writer);
}

static bool is_finished(const struct writer *writer)
{
	return !writer->watch.topic && !writer->append_count;
}

static void on_timer(int fd, short what, void *context)
{
	struct writer *writer = context;

	writer->is_paused = false;
	while (!TAILQ_EMPTY(&writer->paused))
		move_queue(TAILQ_FIRST(&writer->paused), &runnable);
	if (is_finished(writer))
		free_writer(writer);
	produce_queue_run();
}

/* Batches that were accepted go on, and the kernel says what became of the topic. */
static void on_gone(struct topic_watch *watch, struct topic *topic)
{
	struct writer *writer = topic->producer;

	topic->producer = NULL;
	if (!writer->append_count)
		free_writer(writer);
}

static int get_handle(struct topic_watch *watch)
{
	const struct writer *writer = watch->topic->producer;

	return writer->handle.readable ? event_get_fd(writer->handle.readable) : -1;
}

static struct writer *writer_of(struct topic *topic)
{
	struct writer *writer = topic->producer;

	if (writer)
		return writer;
	writer = topic->producer = must(calloc(1, sizeof(*writer)));
	writer->topic = topic_get(topic);
	writer->timer = must(evtimer_new(event_loop, on_timer, writer));
	TAILQ_INIT(&writer->paused);
	if (weir_producer_id_new(&writer->own_id))
		writer->own_id = 0;
	writer->watch.on_gone = on_gone;
	writer->watch.get_handle = get_handle;
	topic_watch(topic, &writer->watch);
	return writer;
}

static struct queue *queue_of(struct writer *writer, uint32_t partition)
{
	struct queue *queue;

	while (writer->queue_count <= partition)
		*APPEND(writer->queues, writer->queue_count) = NULL;
	if (writer->queues[partition])
		return writer->queues[partition];
	queue = writer->queues[partition] = must(calloc(1, sizeof(*queue)));
	queue->writer = writer;
	queue->partition = partition;
	TAILQ_INIT(&queue->waiting);
	TAILQ_INIT(&queue->started);
	TAILQ_INIT(&queue->returned);
	return queue;
}

void produce_queue_add(struct topic *topic, struct produced_batch *produced)
{
	struct queue *queue = queue_of(writer_of(topic), produced->response->index);
	int64_t producer_id = (int64_t)be64toh(header_of(produced)->producer_id);
	struct append *append = must(malloc(sizeof(*append)));

	*append = (struct append){ .produced = produced, .queue = queue };
	if (producer_id >= 0) {
		append->producer_id = (uint64_t)producer_id ?: PRODUCER_ID_ZERO;
		append->sequence = be32toh(header_of(produced)->base_sequence);
	}
	produced->append = append;
	queue->writer->append_count++;
	move_append(append, &queue->waiting);
	review_queue(queue);
}

#define UNBEGUN_KEY(append)                                                             \
	((struct bytes){ (const char *)&(struct unbegun){ (append)->producer_id,        \
							  (append)->queue->partition }, \
			 sizeof(struct unbegun) })

static void note_beginning(const struct append *append, bool is_stored)
{
	struct writer *writer = append->queue->writer;

	if (!append->producer_id || append->sequence)
		return;
	if (is_stored)
		map_remove(&writer->unbegun, UNBEGUN_KEY(append));
	else
		map_put(&writer->unbegun, UNBEGUN_KEY(append), writer);
	if (writer->unbegun.count > UNBEGUN_MAX)
		map_remove(&writer->unbegun, writer->unbegun.first->key);
}

/*
 * Kafka lets a producer that a partition does not know start at any sequence number. That must not
 * let a batch pass an earlier one that may yet fail, or that its client will send again.
 */
static bool may_start_anywhere(const struct append *append)
{
	const struct append *earlier;

	TAILQ_FOREACH_REVERSE(earlier, &append->queue->started, appends, link)
	if (earlier->producer_id == append->producer_id)
		return false;
	return !map_get(&append->queue->writer->unbegun, UNBEGUN_KEY(append)) &&
	       !retries_precede(append->produced);
}

static void free_append(struct append *append)
{
	struct writer *writer = append->queue->writer;

	move_append(append, NULL);
	review_queue(append->queue);
	free(append);
	if (--writer->append_count)
		return;
	produce_handle_idle(&writer->handle);
	/* The callers still use the writer. */
	if (is_finished(writer))
		event_active(writer->timer, 0, 0);
}

/* The response has all else. */
static void finish(struct append *append)
{
	struct produced_batch *produced = append->produced;
	struct queue *queue = append->queue;
	int error = produced ? produced->response->error_code : 0;

	/* Kafka gives it with the other errors too. */
	if (produced && produced->acks && error != KAFKA_MESSAGE_TOO_LARGE &&
	    error != KAFKA_CORRUPT_MESSAGE)
		produced->response->log_start_offset =
			produce_handle_log_start(&queue->writer->handle, queue->partition);
	free_append(append);
	if (produced) {
		produced->append = NULL;
		produced->on_done(produced);
	}
}

static int kafka_error_of(int error)
{
	switch (-error) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	case EACCES:
	case EPERM:
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	case EMSGSIZE:
	case EFBIG:
		return KAFKA_MESSAGE_TOO_LARGE;
	case ENOKEY:
	case EDOM:
	case ETIME:
		return KAFKA_INVALID_RECORD;
	case EBUSY:
	case ENOPROTOOPT:
		return KAFKA_INVALID_TXN_STATE;
	case ECANCELED:
	case EKEYREVOKED:
		return KAFKA_INVALID_PRODUCER_EPOCH;
	case EILSEQ:
	case EALREADY:
	case EIDRM:
		return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
	case EHOSTDOWN:
		return KAFKA_NOT_ENOUGH_REPLICAS;
	case ENOLINK:
		return KAFKA_NOT_ENOUGH_REPLICAS_AFTER_APPEND;
	/* Clients report this at once. One that they retry would end as a time-out with no cause. */
	case E2BIG:
	case ENOBUFS:
	case EUSERS:
		return KAFKA_POLICY_VIOLATION;
	default:
		return KAFKA_STORAGE_ERROR;
	}
}

static const char *message_of(int error)
{
	if (error == -ENOBUFS)
		return "the topic is full: see its size in \"weir describe\", and "
		       "its user's in \"weir quota\"";
	if (error == -E2BIG)
		return "the transaction has too many batches, bytes or partitions";
	return weir_strerror(error);
}

static void set_error(struct append *append, int error)
{
	struct produced_partition *response = append->produced->response;

	response->error_code = (int16_t)kafka_error_of(error);
	response->error_message = bytes_of(message_of(error));
	/* Not every client shows the message, and these causes are not the batch's own fault. */
	if (response->error_code == KAFKA_POLICY_VIOLATION ||
	    response->error_code == KAFKA_STORAGE_ERROR)
		note_limited("uid %u cannot produce to %s: %s", getuid(),
			     append->queue->writer->topic->name, response->error_message.data);
}

/* For an append that has found no room. The topic then tries to grow. */
static bool may_get_room(const struct writer *writer)
{
	return writer->watch.topic && topic_full(writer->topic);
}

/* For an append that the kernel did not store. */
static bool should_return(const struct append *append, int error)
{
	struct queue *queue = append->queue;

	if (!append->produced)
		return false;
	if (error == -EILSEQ || error == -EIDRM)
		return append->has_own_id || !TAILQ_EMPTY(&queue->returned);
	return error == -ENOBUFS && may_get_room(queue->writer);
}

static void answer_stored(struct append *append, const struct weir_append_result *result)
{
	struct produced_partition *response = append->produced->response;

	response->base_offset = (int64_t)result->offset;
	if (append->queue->writer->topic->log_append_time)
		response->log_append_time_ms = result->time / NS_PER_MS;
	/* Kafka answers a repeat with the batch's own time. */
	else if (result->flags & WEIR_APPENDED_DUPLICATE)
		response->log_append_time_ms =
			(int64_t)be64toh(header_of(append->produced)->max_timestamp);
}

static void take_result(const struct weir_append_result *result)
{
	struct append *append = (struct append *)(uintptr_t)result->cookie;
	bool is_stored = result->offset != WEIR_NO_OFFSET;
	struct queue *queue = append->queue;
	struct writer *writer = queue->writer;

	if (append->has_own_id && is_stored)
		queue->unstored_sequence = (queue->unstored_sequence + result->count) &
					   WEIR_SEQUENCE_MAX;
	else if (append->has_own_id)
		queue->is_draining = true;
	if (!is_stored && should_return(append, result->error)) {
		queue->is_draining = true;
		move_append(append, &queue->returned);
		pause_writer(writer, -ENOBUFS);
		review_queue(queue);
		return;
	}
	if (is_stored && !(result->flags & WEIR_APPENDED_DUPLICATE)) {
		counters->produced_records += result->count;
		writer->pause_ms /= 2;
		if (writer->watch.topic)
			topic_appended(writer->topic, append->length);
	}
	note_beginning(append, is_stored);
	if (append->produced && result->error)
		set_error(append, result->error);
	else if (append->produced)
		answer_stored(append, result);
	finish(append);
}

static void on_results(int fd, short what, void *context)
{
	struct weir_append_result results[RESULTS_AT_ONCE];
	struct writer *writer = context;
	int count = weir_producer_append_results(writer->handle.producer, results,
						 ARRAY_SIZE(results), 0);

	for (int i = 0; i < count; i++)
		take_result(&results[i]);
	produce_queue_run();
}

static uint32_t acks_of(const struct produced_batch *produced, const struct topic *topic)
{
	if (batch_is_transactional(produced->batch))
		return produced->syncs_early ? WEIR_ACKS_SYNCED : WEIR_ACKS_APPENDED;
	if (produced->acks < 0 && topic->followers)
		return WEIR_ACKS_REPLICATED;
	return produced->acks < 0 || topic->always_sync ? WEIR_ACKS_SYNCED : WEIR_ACKS_APPENDED;
}

static int start_converted(struct append *append, const struct converted *converted)
{
	struct queue *queue = append->queue;
	struct writer *writer = queue->writer;
	struct weir_append args = WEIR_INIT(weir_append, .records = converted->records,
					    .length = converted->length, .count = converted->count,
					    .partition = queue->partition,
					    .acks = acks_of(append->produced, writer->topic),
					    .cookie = (uintptr_t)append);
	int error;

	append->has_own_id = !append->producer_id && queue->uses_own_id;
	append->is_replicated = args.acks == WEIR_ACKS_REPLICATED;
	append->length = converted->length;
	if (append->producer_id) {
		args.producer_id = append->producer_id;
		args.epoch = be16toh(header_of(append->produced)->producer_epoch);
		args.sequence = append->sequence;
		if (args.epoch > WEIR_PRODUCER_EPOCH_MAX)
			return -EKEYREVOKED;
	} else if (append->has_own_id) {
		args.producer_id = writer->own_id;
		args.sequence = queue->next_sequence;
	}
	if (args.sequence && may_start_anywhere(append))
		args.flags = WEIR_APPEND_ANY_START;
	if (batch_is_transactional(append->produced->batch)) {
		if (!append->producer_id)
			return -ECANCELED;
		args.flags |= WEIR_APPEND_IN_TRANSACTION;
	}
	error = produce_handle_start(&writer->handle, &args);
	/* It is the transaction that is too large, so growing or splitting would not help. */
	if (error == -EFBIG && (args.flags & WEIR_APPEND_IN_TRANSACTION) &&
	    topic_could_take(writer->topic, converted->length))
		return -E2BIG;
	if (!error && append->has_own_id)
		queue->next_sequence = (args.sequence + converted->count) & WEIR_SEQUENCE_MAX;
	return error;
}

/* Returns 0, a negative errno, or 1 if the batch is at fault and the response says how. */
static int convert_and_start(struct append *append)
{
	struct produced_batch *produced = append->produced;
	struct topic *topic = append->queue->writer->topic;
	const struct batch_rules rules = {
		.max_bytes = topic->max_message_bytes,
		.before_max_ms = topic->timestamp_before_max_ms,
		.after_max_ms = topic->timestamp_after_max_ms,
		.log_append_time = topic->log_append_time,
		.needs_keys = topic->flags & WEIR_TOPIC_COMPACT,
	};
	struct converted converted;
	int result = 1;

	if (batch_convert(produced->batch, &rules, &converted, produced->arena, produced->response))
		result = topic_admit(topic, produced->batch.length, converted.length) ?:
				 start_converted(append, &converted);
	if (!result && converted.digest.length)
		original_keep(topic, append->queue->partition, produced->batch, &converted.digest);
	produced->unpacked = converted.unpacked;
	batch_release(&converted);
	return result;
}

/*
 * Whether a batch with no id has to wait for those that have started. It does so once, and the
 * partition then uses the own id. So producers that send one batch at a time cost no id.
 */
static bool must_drain_first(const struct append *append)
{
	const struct queue *queue = append->queue;

	return !append->producer_id && !queue->uses_own_id && queue->started_count &&
	       produce_handle_rejects(&queue->writer->handle);
}

static void start_first(struct queue *queue)
{
	struct append *append = TAILQ_FIRST(&queue->waiting);
	struct writer *writer = queue->writer;
	int result = produce_handle_use(&writer->handle, writer->topic, on_results, writer);

	if (!result && must_drain_first(append)) {
		queue->uses_own_id = writer->own_id;
		queue->is_draining = true;
		return;
	}
	result = result ?: convert_and_start(append);
	if (!result) {
		if (writer->pause_error == -ENOSR)
			append->produced->throttle_ms = MAX(writer->pause_ms, 1);
		writer->pause_error = 0;
		move_append(append, &queue->started);
	} else if (result == -EUSERS && append->has_own_id) {
		queue->uses_own_id = false;
	} else if (result == -ENOSR || result == -EAGAIN || result == -EDQUOT ||
		   (result == -EFBIG && may_get_room(writer))) {
		pause_writer(writer, result);
		/* It keeps its turn. */
		move_queue(queue, &writer->paused);
	} else {
		if (result < 0) {
			note_beginning(append, false);
			set_error(append, result);
		}
		finish(append);
	}
}

static void on_next_turn(int fd, short what, void *context)
{
	produce_queue_run();
}

void produce_queue_run(void)
{
	static struct event *next_turn;
	struct queue *queue;
	int64_t deadline;

	if (TAILQ_EMPTY(&runnable) || (next_turn && evtimer_pending(next_turn, NULL)))
		return;
	deadline = loop_now() + TURN_MS;
	while ((queue = TAILQ_FIRST(&runnable))) {
		if (queue->writer->is_paused) {
			move_queue(queue, &queue->writer->paused);
			continue;
		}
		move_queue(queue, NULL);
		start_first(queue);
		review_queue(queue);
		if (loop_now() >= deadline) {
			if (!next_turn)
				next_turn = must(evtimer_new(event_loop, on_next_turn, NULL));
			timer_start(next_turn, 0);
			return;
		}
	}
}

bool produce_is_started(const struct produced_batch *produced)
{
	return produced->append->list == &produced->append->queue->started;
}

const char *produce_wait_cause(const struct produced_batch *produced)
{
	const struct writer *writer = produced->append->queue->writer;
	bool is_started = produce_is_started(produced);

	if (!is_started && writer->pause_error == -ENOSR)
		return weir_strerror(-ENOSR);
	if (writer->handle.producer && produce_handle_blocks(&writer->handle))
		return "the topic is full, and waits for its readers";
	if (is_started)
		return produced->append->is_replicated ? "the topic's followers are behind" : NULL;
	if (writer->pause_error && writer->pause_error != -EAGAIN)
		return weir_strerror(writer->pause_error);
	return "earlier batches are unfinished";
}

void produce_withdraw(struct produced_batch *produced)
{
	struct append *append = produced->append;
	struct queue *queue = append->queue;

	if (produce_is_started(produced)) {
		/* Its client will send it again, and the copies must not pile up behind it. */
		queue->is_draining |= produce_handle_blocks(&queue->writer->handle);
		append->produced = NULL;
		review_queue(queue);
	} else {
		/* Later batches on a connection that is closing must be withdrawn before they start. */
		pause_writer(queue->writer, 0);
		note_beginning(append, false);
		free_append(append);
	}
	produced->append = NULL;
}
