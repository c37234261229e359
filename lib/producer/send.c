// SPDX-License-Identifier: MIT
/*
 * Sending. A message is prepared (checked, measured and given a partition), room is found for it in
 * the segment or in the staging ring, and it is encoded there and published. A reservation takes
 * the same steps, but lets the caller write the value before the publish.
 */
#include <stdlib.h>

#include "fast_path.h"

/* A producer that is fenced this often for one batch is too slow to hold claims. */
#define FENCES_MAX 8

/* How long a send may wait. The clock is read only once it has to. */
struct timeout {
	uint64_t deadline;
	int timeout_ms;
	bool may_drop;
};

/* Where a message went: its offset if it was direct, or else its entry's position. */
struct placement {
	uint64_t at;
	bool direct;
};

/* Messages for one partition that go into one batch. */
struct run {
	const struct weir_prepared *first;
	const struct weir_message *rest; /* the messages after the first, which were checked too */
	size_t stride;
	uint32_t count;
	uint32_t length; /* of the records */
};

static struct timeout default_timeout(const struct weir_producer *producer)
{
	return (struct timeout){ .timeout_ms = weir_producer_timeout(producer), .may_drop = true };
}

static uint64_t deadline_of(struct timeout *timeout)
{
	if (!timeout->deadline)
		timeout->deadline = weir_deadline(timeout->timeout_ms);
	return timeout->deadline;
}

static bool drops(const struct weir_producer_topic *topic, const struct timeout *timeout)
{
	return topic->drops && timeout->may_drop;
}

static int drop(struct weir_producer *producer, const struct weir_prepared *prepared)
{
	weir_staging_count_drop(&producer->staging, prepared);
	return -ENOBUFS;
}

/* Tell the higher layer that a send has failed with @error, and return that. */
static __attribute__((noinline)) int fail(struct weir_producer *producer, int error)
{
	if (producer && producer->hooks.on_error)
		producer->hooks.on_error(producer, error);
	return error;
}

static __always_inline int enter_to_send(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	return !error && producer->reservation.state ? -EBUSY : error;
}

/* Such a topic takes no delayed job, since the kernel does not see what its producers write. */
static bool is_direct_topic(const struct weir_producer *producer, uint32_t topic)
{
	return producer->handle.topics[topic].info.flags & WEIR_TOPIC_DIRECT;
}

static int prepare(struct weir_producer *producer, const struct weir_message *message,
		   struct weir_prepared *prepared)
{
	int error = message ? weir_message_check(message) : -EINVAL;
	const struct weir_producer_topic *topic;

	if (error)
		return error;
	if (message->topic >= producer->handle.topic_count)
		return -EBADF;
	topic = &producer->topics[message->topic];
	error = producer->handle.topics[message->topic].error;
	if (!error)
		error = weir_prepare_record(prepared, message, topic->max_record);
	if (unlikely(error) && (error < 0 || is_direct_topic(producer, message->topic)))
		return error < 0 ? error : -EOPNOTSUPP;

	if (!message->key &&
	    unlikely(producer->handle.topics[message->topic].info.flags & WEIR_TOPIC_COMPACT))
		return -ENOKEY;

	prepared->topic = message->topic;
	if (message->flags & WEIR_TO_PARTITION) {
		if (message->partition >= topic->partitions)
			return -ENXIO;
		prepared->partition = message->partition;
	} else if (message->key && topic->partitions > 1) {
		prepared->partition = weir_key_partition(message->key, message->key_length,
							 topic->partitions);
	} else {
		prepared->partition = topic->turn;
		prepared->takes_turn = true;
	}
	return 0;
}

static __always_inline int rewrite_and_prepare(struct weir_producer *producer,
					       const struct weir_message *message,
					       struct weir_prepared *prepared)
{
	const struct weir_producer_hooks *hooks = &producer->hooks;
	int error = unlikely(hooks->rewrite) ? hooks->rewrite(producer, &message) : 0;

	return error ? error : prepare(producer, message, prepared);
}

static int find_staging_room(struct weir_producer *producer, const struct weir_prepared *prepared,
			     struct timeout *timeout)
{
	struct weir_staging *staging = &producer->staging;
	uint32_t length = weir_staged_length(prepared);
	uint64_t wanted = staging->head;
	int error;

	weir_receipts_deliver(producer, 0);
	if (weir_staging_fits(staging, length))
		return 0;

	if (length <= staging->size)
		wanted -= staging->size - length;
	__atomic_store_n(&producer->handle.control->wanted, wanted, __ATOMIC_RELAXED);
	if (drops(&producer->topics[prepared->topic], timeout)) {
		error = weir_receipts_wait(producer, 0, 0);
		if (staging->reusable < wanted && (!error || error == -EAGAIN))
			return drop(producer, prepared);
	} else {
		error = weir_receipts_wait(producer, wanted, deadline_of(timeout));
	}
	if (staging->reusable < wanted)
		return error ? error : -EPROTO;
	return length > staging->size ? weir_staging_grow(staging, length) : 0;
}

static __always_inline int make_staging_room(struct weir_producer *producer,
					     const struct weir_prepared *prepared,
					     struct timeout *timeout)
{
	if (likely(weir_staging_fits(&producer->staging, weir_staged_length(prepared))))
		return 0;
	return find_staging_room(producer, prepared, timeout);
}

/* Returns 0 with a claim, or -EDQUOT if the topic is staged from now on. */
static int make_direct_room(struct weir_producer *producer, const struct run *run,
			    struct timeout *timeout, uint64_t *claim)
{
	const struct weir_prepared *prepared = run->first;
	struct weir_producer_topic *topic = &producer->topics[prepared->topic];
	struct weir_direct_partition *part = &topic->parts[prepared->partition];
	uint32_t length = weir_direct_prefix(&producer->direct, topic->checksummed) + run->length;
	bool held_up = producer->receipts.count + run->count > WEIR_RECEIPTS_HELD;
	struct weir_roll roll;
	int error = 0;

	if (likely(!held_up && weir_direct_try_claim(part, length, run->count, claim)))
		return 0;
	roll = (struct weir_roll){
		.length = length,
		.count = run->count,
		.deadline = drops(topic, timeout) ? 0 : deadline_of(timeout),
	};
	if (held_up) {
		__atomic_store_n(&producer->handle.control->wanted, producer->staging.head,
				 __ATOMIC_RELAXED);
		error = weir_receipts_wait(producer, producer->staging.head, roll.deadline);
	}
	if (!error)
		error = weir_direct_claim(&producer->direct, part, prepared->topic,
					  prepared->partition, &roll, claim);
	if (error == -EDQUOT)
		weir_producer_stop_direct(producer, prepared->topic);
	return error == -EAGAIN && drops(topic, timeout) ? drop(producer, prepared) : error;
}

static const struct weir_message *message_at(const struct weir_message *messages, size_t stride,
					     size_t index)
{
	return (const void *)((const char *)messages + index * stride);
}

/* Prepare a run's later message again, which saves storing a whole run of prepared records. */
static void prepare_again(const struct run *run, uint32_t index, struct weir_prepared *prepared)
{
	weir_prepare_record(prepared, message_at(run->rest, run->stride, index - 1),
			    WEIR_RECORD_MAX);
	prepared->topic = run->first->topic;
	prepared->partition = run->first->partition;
}

/*
 * Finish and publish the batch whose records are at *@records. If they were placed for a short
 * batch, and its reference has grown too old since, they move up to make room for a header.
 */
static __always_inline int publish_run(struct weir_producer *producer, const struct run *run,
				       uint64_t claim, uint8_t **records)
{
	const struct weir_producer_topic *topic = &producer->topics[run->first->topic];
	struct weir_direct_partition *part = &topic->parts[run->first->partition];
	bool is_short = *records == weir_direct_batch(part, claim);
	struct weir_direct *direct = &producer->direct;
	struct weir_moment moment = { 0 };
	struct weir_prepared prepared;
	int error;

	if (!is_short || !weir_direct_same_tick(direct, part)) {
		moment = weir_direct_read_clock(direct);
		if (is_short &&
		    !(topic->checksummed && weir_direct_delay_fits(part, moment.time))) {
			*records =
				memmove(*records + weir_direct_prefix(direct, topic->checksummed),
					*records, run->length);
			is_short = false;
		}
	}
	if (is_short)
		error = weir_direct_publish_short(direct, part, claim, run->first->value_length,
						  run->first->info, moment.time,
						  topic->checksummed);
	else
		error = weir_direct_publish_full(direct, part, claim, run->length, run->count,
						 moment, topic->checksummed);
	if (error || topic->fast_limit)
		return error;
	weir_receipts_add(producer, run->first, weir_direct_offset(part, claim));
	for (uint32_t i = 1; i < run->count; i++) {
		prepare_again(run, i, &prepared);
		weir_receipts_add(producer, &prepared, weir_direct_offset(part, claim) + i);
	}
	return 0;
}

static uint8_t *place_run(struct weir_producer *producer, const struct run *run, uint64_t claim)
{
	const struct weir_producer_topic *topic = &producer->topics[run->first->topic];

	return weir_direct_place(&producer->direct, &topic->parts[run->first->partition], claim,
				 run->length, run->count, topic->checksummed);
}

/* -EDQUOT if the run must be staged instead. */
static int send_direct(struct weir_producer *producer, const struct run *run,
		       struct timeout *timeout, uint64_t *offset)
{
	const struct weir_prepared *first = run->first;
	const struct weir_producer_topic *topic = &producer->topics[first->topic];

	for (int fences = 0; fences < FENCES_MAX; fences++) {
		struct weir_prepared prepared;
		uint64_t claim;
		uint8_t *records, *at;
		int error = make_direct_room(producer, run, timeout, &claim);

		if (error)
			return error;
		records = place_run(producer, run, claim);
		at = weir_encode(records, first);
		for (uint32_t i = 1; i < run->count; i++) {
			prepare_again(run, i, &prepared);
			at = weir_encode(at, &prepared);
		}
		*offset = weir_direct_offset(&topic->parts[first->partition], claim);
		error = publish_run(producer, run, claim, &records);
		if (error != -ESTALE)
			return error;
	}
	weir_producer_stop_direct(producer, first->topic);
	return -EDQUOT;
}

static struct run run_of(const struct weir_prepared *first)
{
	return (struct run){ .first = first, .count = 1, .length = weir_prepared_length(first) };
}

/* Returns how many of @run were accepted. Staged ones are left for publish_and_deliver(). */
static int send_run(struct weir_producer *producer, const struct run *run, struct timeout *timeout,
		    struct placement *placement)
{
	const struct weir_prepared *prepared = run->first;
	struct weir_producer_topic *topic = &producer->topics[prepared->topic];
	int error = -EDQUOT;

	if (unlikely(producer->hooks.divert)) {
		error = producer->hooks.divert(producer, prepared);
		if (!error && prepared->takes_turn)
			weir_pass_turn(topic);
		return error ? fail(producer, error) : 1;
	}
	if (topic->direct)
		error = send_direct(producer, run, timeout, &placement->at);
	placement->direct = error != -EDQUOT;
	if (!placement->direct)
		error = make_staging_room(producer, prepared, timeout);
	if (error)
		return error;
	if (prepared->takes_turn)
		weir_pass_turn(topic);
	if (placement->direct)
		return (int)run->count;
	placement->at = producer->staging.head;
	weir_encode(weir_staging_record(&producer->staging), prepared);
	weir_staging_add(&producer->staging, prepared);
	return 1;
}

/* Publish the staged entries, and deliver due receipts. Every successful send ends with this. */
static void publish_and_deliver(struct weir_producer *producer)
{
	if (weir_once(producer->handle.control->head) != producer->staging.head)
		weir_staging_publish(&producer->staging);
	if (producer->options.on_receipt)
		weir_receipts_deliver(producer, 0);
}

/* End a send whose records may have been diverted. */
static int finish_send(struct weir_producer *producer, const struct timeout *timeout,
		       uint64_t *offset)
{
	if (likely(!producer->hooks.divert))
		publish_and_deliver(producer);
	else if (producer->hooks.store)
		return producer->hooks.store(producer, timeout->timeout_ms, offset);
	return 0;
}

static int send_prepared(struct weir_producer *producer, const struct weir_prepared *prepared,
			 struct timeout *timeout, struct placement *placement)
{
	struct run run = run_of(prepared);
	int sent = send_run(producer, &run, timeout, placement);

	return sent < 0 ? sent : finish_send(producer, timeout, &placement->at);
}

int weir_producer_send_message(struct weir_producer *producer, const struct weir_message *message)
{
	int error = enter_to_send(producer);
	struct placement placement;
	struct timeout timeout;
	struct weir_prepared prepared;

	if (!error)
		error = rewrite_and_prepare(producer, message, &prepared);
	if (error)
		return fail(producer, error);
	timeout = default_timeout(producer);
	return send_prepared(producer, &prepared, &timeout, &placement);
}

/* Add to @run those of the next @count messages that can share its batch. */
static void extend_run(struct weir_producer *producer, struct run *run, size_t count)
{
	const struct weir_prepared *first = run->first;
	const struct weir_producer_topic *topic = &producer->topics[first->topic];
	size_t most = producer->options.on_receipt ? WEIR_RECEIPTS_HELD : WEIR_BATCH_COUNT_MAX;
	struct weir_prepared prepared;

	/* A drop is counted as one message, so a run must not be dropped whole. */
	if (!topic->direct || topic->drops)
		return;
	/* A run's messages are prepared twice, but a hook must see each only once. */
	if (producer->hooks.rewrite || producer->hooks.divert)
		return;
	for (size_t i = 0; i < count && run->count < most; i++) {
		const struct weir_message *message = message_at(run->rest, run->stride, i);

		/* Every segment can hold max_record bytes, but perhaps no more. */
		if (message->size != run->stride || prepare(producer, message, &prepared) ||
		    prepared.topic != first->topic || prepared.partition != first->partition ||
		    (prepared.takes_turn && topic->partitions > 1) ||
		    run->length + weir_prepared_length(&prepared) > topic->max_record)
			return;
		run->length += weir_prepared_length(&prepared);
		run->count++;
	}
}

int weir_producer_send_batch(struct weir_producer *producer, const struct weir_message *messages,
			     size_t count)
{
	int result = enter_to_send(producer);
	struct timeout timeout;
	size_t sent = 0;
	uint64_t offset;

	if (!count)
		return result;
	if (result || !messages)
		return fail(producer, result ? result : -EINVAL);
	timeout = default_timeout(producer);
	count = weir_min(count, INT32_MAX);
	while (sent < count) {
		const struct weir_message *message = message_at(messages, messages->size, sent);
		struct placement placement;
		struct weir_prepared prepared;
		struct run run;

		result = -EINVAL;
		if (message->size == messages->size)
			result = rewrite_and_prepare(producer, message, &prepared);
		if (result) {
			fail(producer, result);
			break;
		}
		run = run_of(&prepared);
		run.stride = messages->size;
		run.rest = message_at(message, run.stride, 1);
		extend_run(producer, &run, count - sent - 1);
		/*
		 * After the first message the caller sees only a short count, and resends the rest.
		 * So a later message must not be counted as dropped.
		 */
		if (sent && producer->topics[prepared.topic].drops)
			result = send_run(producer, &run, &(struct timeout){ 0 }, &placement);
		else
			result = send_run(producer, &run, &timeout, &placement);
		if (result < 0)
			break;
		sent += result;
		/* Let the kernel drain the start of a long batch while we fill in the rest. */
		if (producer->staging.head - producer->staging.handed > producer->staging.size / 2)
			weir_staging_drain(&producer->staging, 0, 0);
	}
	if (!sent)
		return result;
	result = finish_send(producer, &timeout, &offset);
	return result ? result : (int)sent;
}

/* Wait for the acks level, and turn a staged @placement into its offset. */
static int await(struct weir_producer *producer, const struct weir_prepared *prepared,
		 struct placement *placement, struct timeout *timeout)
{
	struct weir_staging *staging = &producer->staging;
	int64_t result;
	int error;

	if (placement->direct) {
		if (producer->options.acks <= WEIR_ACKS_APPENDED)
			return 0;
		return weir_receipts_sync_partition(producer, prepared->topic, prepared->partition,
						    deadline_of(timeout));
	}
	error = weir_staging_drain(staging, staging->head, deadline_of(timeout));
	if (error)
		return error;
	result = weir_staging_entry(staging, placement->at)->result;
	placement->at = result;
	return result < 0 ? (int)result : 0;
}

int weir_producer_send_sync(struct weir_producer *producer, const struct weir_message *message,
			    int timeout_ms, uint64_t *offset, uint32_t *partition)
{
	struct timeout timeout = { .timeout_ms = timeout_ms };
	int error = enter_to_send(producer);
	struct placement placement;
	struct weir_prepared prepared;

	/* A record that stays diverted has no offset to wait for. */
	if (!error && producer->hooks.divert && !producer->hooks.store)
		error = -EBUSY;
	if (!error)
		error = rewrite_and_prepare(producer, message, &prepared);
	if (!error)
		error = send_prepared(producer, &prepared, &timeout, &placement);
	if (error)
		return fail(producer, error);
	if (!producer->hooks.divert)
		error = await(producer, &prepared, &placement, &timeout);
	weir_receipts_deliver(producer, 0);
	/* -EAGAIN would invite the caller to send it again. */
	if (error)
		return error == -EAGAIN ? -ETIMEDOUT : error;
	if (offset)
		*offset = placement.at;
	if (partition)
		*partition = prepared.partition;
	return 0;
}

static void point_into_heap(struct weir_reservation *reservation)
{
	struct weir_prepared *prepared = &reservation->prepared;

	prepared->extras = reservation->record + sizeof(struct weir_record_header);
	prepared->value = reservation->record + weir_prepared_value_at(prepared);
}

static int reserve_room(struct weir_producer *producer, struct weir_reservation *reservation)
{
	struct timeout timeout = default_timeout(producer);
	const struct weir_prepared *prepared = &reservation->prepared;
	struct run run = run_of(prepared);
	int error = -EDQUOT;

	if (producer->hooks.divert) {
		reservation->record = malloc(run.length);
		if (!reservation->record)
			return -ENOMEM;
		reservation->state = WEIR_RESERVED_HEAP;
		return 0;
	}
	if (producer->topics[prepared->topic].direct)
		error = make_direct_room(producer, &run, &timeout, &reservation->claim);
	if (!error) {
		reservation->record = place_run(producer, &run, reservation->claim);
		reservation->state = WEIR_RESERVED_CLAIMED;
	}
	if (error != -EDQUOT)
		return error;
	error = make_staging_room(producer, prepared, &timeout);
	if (error)
		return error;
	reservation->record = weir_staging_record(&producer->staging);
	reservation->state = WEIR_RESERVED_STAGED;
	return 0;
}

static int reserve_message(struct weir_producer *producer, const struct weir_message *message,
			   size_t length, void **value)
{
	struct weir_message sized = WEIR_INIT(weir_message);
	struct weir_reservation *reservation;
	int error = enter_to_send(producer);

	if (!error && message)
		error = weir_message_check(message);
	if (error || !value)
		return error ? error : -EINVAL;
	if (message)
		weir_message_copy(&sized, message);
	if (producer->hooks.rewrite) {
		message = &sized;
		sized.value = NULL;
		sized.value_length = 0;
		error = producer->hooks.rewrite(producer, &message);
		if (error)
			return error;
		sized = *message;
	}
	/* The value is present, but only its length is known yet. */
	sized.value = "";
	sized.value_length = length;
	reservation = &producer->reservation;
	error = prepare(producer, &sized, &reservation->prepared);
	if (!error)
		error = reserve_room(producer, reservation);
	if (!error) {
		reservation->prepared.value = NULL;
		weir_encode(reservation->record, &reservation->prepared);
		*value = reservation->record + weir_prepared_value_at(&reservation->prepared);
		if (reservation->state == WEIR_RESERVED_HEAP)
			point_into_heap(reservation);
	}
	reservation->prepared.message = NULL;
	return error;
}

int weir_producer_reserve(struct weir_producer *producer, const struct weir_message *message,
			  size_t length, void **value)
{
	int error;

	if (likely(!message && value && weir_has_fast_path(producer, length) &&
		   producer->topics->direct && weir_fast_reserve(producer, length, value)))
		return 0;
	error = reserve_message(producer, message, length, value);
	return error ? fail(producer, error) : 0;
}

/* Copy a record whose claim was fenced to the heap, while its segment is still leased. */
static int move_to_heap(struct weir_reservation *reservation)
{
	struct weir_prepared *prepared = &reservation->prepared;
	uint8_t *copy = malloc(weir_prepared_length(prepared));

	if (!copy)
		return -ENOMEM;
	reservation->record = memcpy(copy, reservation->record, weir_prepared_length(prepared));
	reservation->state = WEIR_RESERVED_HEAP;
	point_into_heap(reservation);
	return 0;
}

/* -ESTALE if the claim was fenced. */
static int commit_in_place(struct weir_producer *producer, struct weir_reservation *reservation)
{
	const struct weir_prepared *prepared = &reservation->prepared;
	uint32_t length = prepared->value_length;
	struct run run = run_of(prepared);
	int error = 0;

	weir_encode_header(reservation->record, length, prepared->info);
	if (length % 8)
		memset(reservation->record + weir_prepared_value_at(prepared) + length, 0,
		       weir_pad(length) - length);
	if (reservation->state == WEIR_RESERVED_CLAIMED)
		error = publish_run(producer, &run, reservation->claim, &reservation->record);
	else
		weir_staging_add(&producer->staging, prepared);
	if (error)
		return error;
	if (prepared->takes_turn)
		weir_pass_turn(&producer->topics[prepared->topic]);
	publish_and_deliver(producer);
	return 0;
}

static void end_reservation(struct weir_reservation *reservation)
{
	if (reservation->state == WEIR_RESERVED_HEAP)
		free(reservation->record);
	reservation->state = WEIR_RESERVED_NOTHING;
}

int weir_producer_commit(struct weir_producer *producer, size_t length)
{
	struct weir_reservation *reservation;
	int error = weir_producer_enter(producer);

	if (error)
		return fail(producer, error);
	reservation = &producer->reservation;
	if (!reservation->state || length > reservation->prepared.value_length)
		return fail(producer, -EINVAL);
	error = producer->handle.topics[reservation->prepared.topic].error;
	if (error) {
		weir_producer_abort(producer);
		return fail(producer, error);
	}

	reservation->prepared.value_length = length;
	if (reservation->state != WEIR_RESERVED_HEAP) {
		error = commit_in_place(producer, reservation);
		if (error == -ESTALE)
			error = move_to_heap(reservation);
	}
	if (reservation->state == WEIR_RESERVED_HEAP) {
		struct timeout timeout = default_timeout(producer);
		struct placement placement;

		error = send_prepared(producer, &reservation->prepared, &timeout, &placement);
		if (weir_wait_failed(error))
			return error;
	}
	end_reservation(reservation);
	return error;
}

int weir_producer_map(struct weir_producer *producer, void **value)
{
	const struct weir_prepared *prepared;
	const struct weir_direct_partition *part;
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	if (!producer->reservation.state || !value)
		return -EINVAL;
	if (producer->reservation.state != WEIR_RESERVED_CLAIMED)
		return -EOPNOTSUPP;
	prepared = &producer->reservation.prepared;
	part = &producer->topics[prepared->topic].parts[prepared->partition];
	return weir_mapping_repeat(&producer->direct.mappings, &part->mapping, part->cursor,
				   producer->reservation.record + weir_prepared_value_at(prepared),
				   prepared->value_length, value);
}

int weir_producer_abort(struct weir_producer *producer)
{
	struct weir_reservation *reservation;
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	reservation = &producer->reservation;
	if (!reservation->state)
		return -EINVAL;
	/* Ignore a failure, which means that the kernel has ended the claim already. */
	if (reservation->state == WEIR_RESERVED_CLAIMED) {
		const struct weir_prepared *prepared = &reservation->prepared;

		weir_direct_publish_batch(
			&producer->direct,
			&producer->topics[prepared->topic].parts[prepared->partition],
			reservation->claim, 0, 0);
	}
	end_reservation(reservation);
	return 0;
}
