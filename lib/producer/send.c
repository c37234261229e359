// SPDX-License-Identifier: MIT
/* Sending: place a message, find room for it in the segment or in staging, and hand it over. */
#include <stdlib.h>

#include "shortcut.h"

/* A producer that is fenced this often for one batch is too slow to hold claims. */
#define FENCES_MAX 8

/* How long a send may wait. The clock is read only once it has to. */
struct patience {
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
	const struct weir_draft *first;
	const struct weir_message *rest; /* the others, which were checked too */
	size_t stride;
	uint32_t count;
	uint32_t length; /* of the records */
};

static struct patience usual_patience(const struct weir_producer *producer)
{
	return (struct patience){ .timeout_ms = weir_producer_patience(producer),
				  .may_drop = true };
}

static uint64_t deadline_of(struct patience *patience)
{
	if (!patience->deadline)
		patience->deadline = weir_deadline(patience->timeout_ms);
	return patience->deadline;
}

static bool drops(const struct weir_outlet *outlet, const struct patience *patience)
{
	return outlet->drops && patience->may_drop;
}

static int drop(struct weir_producer *producer, const struct weir_draft *draft)
{
	weir_staging_count_drop(&producer->staging, draft);
	return -ENOBUFS;
}

static __always_inline int enter_to_send(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	return !error && producer->reservation.state ? -EBUSY : error;
}

static int prepare(struct weir_producer *producer, const struct weir_message *message,
		   struct weir_draft *draft)
{
	int error = message ? weir_check_size(message, sizeof(*message)) : -EINVAL;
	const struct weir_outlet *outlet;

	if (error)
		return error;
	if (message->topic >= producer->handle.topic_count)
		return -EBADF;
	outlet = &producer->outlets[message->topic];
	error = producer->handle.topics[message->topic].error;
	if (!error)
		error = weir_draft_measure(draft, message, outlet->max_record);
	if (error)
		return error;

	draft->topic = message->topic;
	if (message->flags & WEIR_TO_PARTITION) {
		if (message->partition >= outlet->partitions)
			return -ENXIO;
		draft->partition = message->partition;
	} else if (message->key && outlet->partitions > 1) {
		draft->partition = weir_key_partition(message->key, message->key_length,
						      outlet->partitions);
	} else {
		draft->partition = outlet->turn;
		draft->takes_turn = true;
	}
	return 0;
}

static __always_inline int steer_and_prepare(struct weir_producer *producer,
					     const struct weir_message *message,
					     struct weir_draft *draft)
{
	int error = unlikely(producer->hooks.steer) ? weir_hooks_steer(producer, &message) : 0;

	return error ? error : prepare(producer, message, draft);
}

static int find_staging_room(struct weir_producer *producer, const struct weir_draft *draft,
			     struct patience *patience)
{
	struct weir_staging *staging = &producer->staging;
	uint32_t length = weir_staged_length(draft);
	uint64_t wanted = staging->head;
	int error;

	weir_receipts_deliver(producer);
	if (weir_staging_fits(staging, length))
		return 0;

	if (length <= staging->size)
		wanted -= staging->size - length;
	__atomic_store_n(&producer->handle.control->wanted, wanted, __ATOMIC_RELAXED);
	if (drops(&producer->outlets[draft->topic], patience)) {
		error = weir_receipts_settle(producer, 0, 0);
		if (staging->reusable < wanted && (!error || error == -EAGAIN))
			return drop(producer, draft);
	} else {
		error = weir_receipts_settle(producer, wanted, deadline_of(patience));
	}
	if (staging->reusable < wanted)
		return error ? error : -EPROTO;
	return length > staging->size ? weir_staging_grow(staging, length) : 0;
}

static __always_inline int make_staging_room(struct weir_producer *producer,
					     const struct weir_draft *draft,
					     struct patience *patience)
{
	if (likely(weir_staging_fits(&producer->staging, weir_staged_length(draft))))
		return 0;
	return find_staging_room(producer, draft, patience);
}

/* Returns 0 with a claim, or -EDQUOT if the topic is staged from now on. */
static int make_direct_room(struct weir_producer *producer, const struct run *run,
			    struct patience *patience, uint64_t *claim)
{
	const struct weir_draft *draft = run->first;
	struct weir_outlet *outlet = &producer->outlets[draft->topic];
	struct weir_lane *lane = &outlet->lanes[draft->partition];
	uint32_t length = weir_direct_prefix(&producer->direct, outlet->checksummed) + run->length;
	bool held_up = producer->receipts.count + run->count > WEIR_RECEIPTS_HELD;
	struct weir_roll roll;
	int error = 0;

	if (likely(!held_up && weir_lane_try_claim(lane, length, run->count, claim)))
		return 0;
	roll = (struct weir_roll){
		.length = length,
		.count = run->count,
		.deadline = drops(outlet, patience) ? 0 : deadline_of(patience),
	};
	if (held_up) {
		__atomic_store_n(&producer->handle.control->wanted, producer->staging.head,
				 __ATOMIC_RELAXED);
		error = weir_receipts_settle(producer, producer->staging.head, roll.deadline);
	}
	if (!error)
		error = weir_lane_claim(&producer->direct, lane, draft->topic, draft->partition,
					&roll, claim);
	if (error == -EDQUOT)
		weir_producer_stop_direct(producer, draft->topic);
	return error == -EAGAIN && drops(outlet, patience) ? drop(producer, draft) : error;
}

static const struct weir_message *message_at(const struct weir_message *messages, size_t stride,
					     size_t index)
{
	return (const void *)((const char *)messages + index * stride);
}

/* The draft of a run's later message, made again rather than stored. */
static void redraft(const struct run *run, uint32_t index, struct weir_draft *draft)
{
	weir_draft_measure(draft, message_at(run->rest, run->stride, index - 1), WEIR_RECORD_MAX);
	draft->topic = run->first->topic;
	draft->partition = run->first->partition;
}

/* Finish and publish the batch whose records are in place. */
static __always_inline int publish_run(struct weir_producer *producer, const struct run *run,
				       uint64_t claim)
{
	const struct weir_outlet *outlet = &producer->outlets[run->first->topic];
	struct weir_lane *lane = &outlet->lanes[run->first->partition];
	struct weir_direct *direct = &producer->direct;
	uint32_t length = weir_direct_prefix(direct, outlet->checksummed) + run->length;
	struct weir_draft draft;
	int error;

	weir_lane_stamp(direct, lane, claim, length, run->count,
			weir_direct_time(outlet->checksummed), outlet->checksummed);
	if (outlet->checksummed)
		weir_lane_checksum(lane, claim, length);
	error = weir_lane_publish(direct, lane, claim, length, run->count);
	if (error || outlet->bare)
		return error;
	weir_receipts_add(producer, run->first, weir_lane_offset(lane, claim));
	for (uint32_t i = 1; i < run->count; i++) {
		redraft(run, i, &draft);
		weir_receipts_add(producer, &draft, weir_lane_offset(lane, claim) + i);
	}
	return 0;
}

static uint8_t *first_record(struct weir_producer *producer, const struct weir_draft *draft,
			     uint64_t claim)
{
	const struct weir_outlet *outlet = &producer->outlets[draft->topic];

	return weir_lane_batch(&outlet->lanes[draft->partition], claim) +
	       weir_direct_prefix(&producer->direct, outlet->checksummed);
}

/* -EDQUOT if the run must be staged instead. */
static int send_direct(struct weir_producer *producer, const struct run *run,
		       struct patience *patience, uint64_t *offset)
{
	const struct weir_draft *first = run->first;

	for (int fences = 0; fences < FENCES_MAX; fences++) {
		struct weir_draft draft;
		uint64_t claim;
		uint8_t *at;
		int error = make_direct_room(producer, run, patience, &claim);

		if (error)
			return error;
		at = weir_encode(first_record(producer, first, claim), first);
		for (uint32_t i = 1; i < run->count; i++) {
			redraft(run, i, &draft);
			at = weir_encode(at, &draft);
		}
		*offset = weir_lane_offset(&producer->outlets[first->topic].lanes[first->partition],
					   claim);
		error = publish_run(producer, run, claim);
		if (error != -ESTALE)
			return error;
	}
	weir_producer_stop_direct(producer, first->topic);
	return -EDQUOT;
}

static struct run run_of(const struct weir_draft *draft)
{
	return (struct run){ .first = draft, .count = 1, .length = weir_draft_length(draft) };
}

/* Returns how many of @run were accepted. Staged ones are left for hand_over(). */
static int send_run(struct weir_producer *producer, const struct run *run,
		    struct patience *patience, struct placement *placement)
{
	const struct weir_draft *draft = run->first;
	struct weir_outlet *outlet = &producer->outlets[draft->topic];
	int error = -EDQUOT;

	if (unlikely(producer->transacting)) {
		error = weir_transaction_add(producer, draft);
		if (!error && draft->takes_turn)
			weir_outlet_pass_turn(outlet);
		return error ? weir_transaction_fail(producer, error) : 1;
	}
	if (outlet->direct)
		error = send_direct(producer, run, patience, &placement->at);
	placement->direct = error != -EDQUOT;
	if (!placement->direct)
		error = make_staging_room(producer, draft, patience);
	if (error)
		return error;
	if (draft->takes_turn)
		weir_outlet_pass_turn(outlet);
	if (placement->direct)
		return (int)run->count;
	placement->at = producer->staging.head;
	weir_encode(weir_staging_record(&producer->staging), draft);
	weir_staging_add(&producer->staging, draft);
	return 1;
}

/* Every call that accepted a message ends with this. */
static void hand_over(struct weir_producer *producer)
{
	if (weir_once(producer->handle.control->head) != producer->staging.head)
		weir_staging_publish(&producer->staging);
	if (producer->options.on_receipt)
		weir_receipts_deliver(producer);
}

/* The same for messages that may have gone into a transaction. */
static int finish_send(struct weir_producer *producer, const struct patience *patience,
		       uint64_t *offset)
{
	if (likely(!producer->transacting))
		hand_over(producer);
	else if (!producer->transaction.open)
		return weir_transaction_commit_alone(producer, patience->timeout_ms, offset);
	return 0;
}

static int send_draft(struct weir_producer *producer, const struct weir_draft *draft,
		      struct patience *patience, struct placement *placement)
{
	struct run run = run_of(draft);
	int sent = send_run(producer, &run, patience, placement);

	return sent < 0 ? sent : finish_send(producer, patience, &placement->at);
}

int weir_producer_send_message(struct weir_producer *producer, const struct weir_message *message)
{
	int error = enter_to_send(producer);
	struct placement placement;
	struct patience patience;
	struct weir_draft draft;

	if (!error)
		error = steer_and_prepare(producer, message, &draft);
	if (error)
		return weir_transaction_fail(producer, error);
	patience = usual_patience(producer);
	return send_draft(producer, &draft, &patience, &placement);
}

static __attribute__((noinline)) int send_value(struct weir_producer *producer, const void *value,
						size_t length)
{
	return weir_producer_send_message(producer, &WEIR_INIT(weir_message, .value = value,
							       .value_length = length));
}

static __attribute__((noinline)) int send_checksummed(struct weir_producer *producer,
						      const void *value, size_t length)
{
	if (likely(weir_shortcut_direct(producer, value, length, true)))
		return 0;
	return send_value(producer, value, length);
}

static __attribute__((noinline)) int send_staged(struct weir_producer *producer, const void *value,
						 size_t length)
{
	if (likely(weir_shortcut_staged(producer, value, length)))
		return 0;
	return send_value(producer, value, length);
}

static __always_inline bool has_shortcut(const struct weir_producer *producer, size_t length)
{
	return producer && *producer->handle.owned && !producer->in_callback &&
	       !weir_handle_changed(&producer->handle) && !producer->reservation.state &&
	       producer->outlets->bare && length <= producer->outlets->max_record;
}

int weir_producer_send(struct weir_producer *producer, const void *value, size_t length)
{
	if (unlikely(!has_shortcut(producer, length) || !value))
		return send_value(producer, value, length);
	if (!producer->outlets->direct)
		return send_staged(producer, value, length);
	if (producer->outlets->checksummed)
		return send_checksummed(producer, value, length);
	if (likely(weir_shortcut_direct(producer, value, length, false)))
		return 0;
	return send_value(producer, value, length);
}

/* Add to @run those of the next @count messages that can share its batch. */
static void extend_run(struct weir_producer *producer, struct run *run, size_t count)
{
	const struct weir_draft *first = run->first;
	const struct weir_outlet *outlet = &producer->outlets[first->topic];
	size_t most = producer->options.on_receipt ? WEIR_RECEIPTS_HELD : WEIR_BATCH_COUNT_MAX;
	struct weir_draft draft;

	/* A drop is counted as one message, so a run must not be dropped whole. */
	if (!outlet->direct || outlet->drops)
		return;
	/* A run's messages are looked at twice, and hooks must see each once. */
	if (producer->hooks.steer || producer->transacting)
		return;
	for (size_t i = 0; i < count && run->count < most; i++) {
		const struct weir_message *message = message_at(run->rest, run->stride, i);

		/* Every segment can hold max_record bytes, but perhaps no more. */
		if (message->size != run->stride || prepare(producer, message, &draft) ||
		    draft.topic != first->topic || draft.partition != first->partition ||
		    (draft.takes_turn && outlet->partitions > 1) ||
		    run->length + weir_draft_length(&draft) > outlet->max_record)
			return;
		run->length += weir_draft_length(&draft);
		run->count++;
	}
}

int weir_producer_send_batch(struct weir_producer *producer, const struct weir_message *messages,
			     size_t count)
{
	int result = enter_to_send(producer);
	struct patience patience;
	size_t sent = 0;
	uint64_t offset;

	if (!count)
		return result;
	if (result || !messages)
		return weir_transaction_fail(producer, result ? result : -EINVAL);
	patience = usual_patience(producer);
	count = weir_min(count, INT32_MAX);
	while (sent < count) {
		const struct weir_message *message = message_at(messages, messages->size, sent);
		struct placement placement;
		struct weir_draft draft;
		struct run run;

		result = -EINVAL;
		if (message->size == messages->size)
			result = steer_and_prepare(producer, message, &draft);
		if (result) {
			weir_transaction_fail(producer, result);
			break;
		}
		run = run_of(&draft);
		run.stride = messages->size;
		run.rest = message_at(message, run.stride, 1);
		extend_run(producer, &run, count - sent - 1);
		/* Only a drop that the caller hears of may be counted: it resends the rest. */
		if (sent && producer->outlets[draft.topic].drops)
			result = send_run(producer, &run, &(struct patience){ 0 }, &placement);
		else
			result = send_run(producer, &run, &patience, &placement);
		if (result < 0)
			break;
		sent += result;
		/* Let the kernel drain the start of a long batch while we fill in the rest. */
		if (producer->staging.head - producer->staging.handed > producer->staging.size / 2)
			weir_staging_drain(&producer->staging, 0, 0);
	}
	if (!sent)
		return result;
	result = finish_send(producer, &patience, &offset);
	return result ? result : (int)sent;
}

/* Wait for the acks level, and turn a staged @placement into its offset. */
static int await(struct weir_producer *producer, const struct weir_draft *draft,
		 struct placement *placement, struct patience *patience)
{
	struct weir_staging *staging = &producer->staging;
	int64_t result;
	int error;

	if (placement->direct) {
		if (producer->options.acks <= WEIR_ACKS_APPENDED)
			return 0;
		return weir_receipts_sync_lane(producer, draft->topic, draft->partition,
					       deadline_of(patience));
	}
	error = weir_staging_drain(staging, staging->head, deadline_of(patience));
	if (error)
		return error;
	result = weir_staging_entry(staging, placement->at)->result;
	placement->at = result;
	return result < 0 ? (int)result : 0;
}

int weir_producer_send_sync(struct weir_producer *producer, const struct weir_message *message,
			    int timeout_ms, uint64_t *offset, uint32_t *partition)
{
	struct patience patience = { .timeout_ms = timeout_ms };
	int error = enter_to_send(producer);
	struct placement placement;
	struct weir_draft draft;

	if (!error)
		error = producer->transaction.open ? -EBUSY :
						     steer_and_prepare(producer, message, &draft);
	if (!error)
		error = send_draft(producer, &draft, &patience, &placement);
	if (error)
		return weir_transaction_fail(producer, error);
	if (!producer->named)
		error = await(producer, &draft, &placement, &patience);
	weir_receipts_deliver(producer);
	/* -EAGAIN would invite the caller to send it again. */
	if (error)
		return error == -EAGAIN ? -ETIMEDOUT : error;
	if (offset)
		*offset = placement.at;
	if (partition)
		*partition = draft.partition;
	return 0;
}

static void point_into_heap(struct weir_reservation *reservation)
{
	struct weir_draft *draft = &reservation->draft;

	draft->extras = reservation->record + sizeof(struct weir_record_header);
	draft->value = reservation->record + weir_draft_value_at(draft);
}

static int reserve_room(struct weir_producer *producer, struct weir_reservation *reservation)
{
	struct patience patience = usual_patience(producer);
	const struct weir_draft *draft = &reservation->draft;
	struct run run = run_of(draft);
	int error = -EDQUOT;

	if (producer->transacting) {
		reservation->record = malloc(run.length);
		if (!reservation->record)
			return -ENOMEM;
		reservation->state = WEIR_RESERVED_RESCUED;
		return 0;
	}
	if (producer->outlets[draft->topic].direct)
		error = make_direct_room(producer, &run, &patience, &reservation->claim);
	if (!error) {
		reservation->record = first_record(producer, draft, reservation->claim);
		reservation->state = WEIR_RESERVED_CLAIMED;
	}
	if (error != -EDQUOT)
		return error;
	error = make_staging_room(producer, draft, &patience);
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
		error = weir_check_size(message, sizeof(*message));
	if (error || !value)
		return error ? error : -EINVAL;
	if (message)
		sized = *message;
	sized.size = sizeof(sized);
	if (producer->hooks.steer) {
		message = &sized;
		sized.value = NULL;
		sized.value_length = 0;
		error = weir_hooks_steer(producer, &message);
		if (error)
			return error;
		sized = *message;
	}
	/* The value is present, but only its length is known yet. */
	sized.value = "";
	sized.value_length = length;
	reservation = &producer->reservation;
	error = prepare(producer, &sized, &reservation->draft);
	if (!error)
		error = reserve_room(producer, reservation);
	if (!error) {
		reservation->draft.value = NULL;
		weir_encode(reservation->record, &reservation->draft);
		*value = reservation->record + weir_draft_value_at(&reservation->draft);
		if (reservation->state == WEIR_RESERVED_RESCUED)
			point_into_heap(reservation);
	}
	reservation->draft.message = NULL;
	return error;
}

int weir_producer_reserve(struct weir_producer *producer, const struct weir_message *message,
			  size_t length, void **value)
{
	int error;

	if (likely(!message && value && has_shortcut(producer, length) &&
		   producer->outlets->direct && weir_shortcut_reserve(producer, length, value)))
		return 0;
	error = reserve_message(producer, message, length, value);
	return error ? weir_transaction_fail(producer, error) : 0;
}

/* Copy a fenced record out while its segment is still leased. */
static int rescue(struct weir_reservation *reservation)
{
	struct weir_draft *draft = &reservation->draft;
	uint8_t *copy = malloc(weir_draft_length(draft));

	if (!copy)
		return -ENOMEM;
	reservation->record = memcpy(copy, reservation->record, weir_draft_length(draft));
	reservation->state = WEIR_RESERVED_RESCUED;
	point_into_heap(reservation);
	return 0;
}

/* -ESTALE if the claim was fenced. */
static int commit_in_place(struct weir_producer *producer, struct weir_reservation *reservation)
{
	const struct weir_draft *draft = &reservation->draft;
	uint32_t length = draft->value_length;
	struct run run = run_of(draft);
	int error = 0;

	weir_encode_header(reservation->record, length, draft->info);
	if (length % 8)
		memset(reservation->record + weir_draft_value_at(draft) + length, 0,
		       weir_pad(length) - length);
	if (reservation->state == WEIR_RESERVED_CLAIMED)
		error = publish_run(producer, &run, reservation->claim);
	else
		weir_staging_add(&producer->staging, draft);
	if (error)
		return error;
	if (draft->takes_turn)
		weir_outlet_pass_turn(&producer->outlets[draft->topic]);
	hand_over(producer);
	return 0;
}

static void end_reservation(struct weir_reservation *reservation)
{
	if (reservation->state == WEIR_RESERVED_RESCUED)
		free(reservation->record);
	reservation->state = WEIR_RESERVED_NOTHING;
}

int weir_producer_commit(struct weir_producer *producer, size_t length)
{
	struct weir_reservation *reservation;
	int error = weir_producer_enter(producer);

	if (error)
		return weir_transaction_fail(producer, error);
	reservation = &producer->reservation;
	if (!reservation->state || length > reservation->draft.value_length)
		return weir_transaction_fail(producer, -EINVAL);
	error = producer->handle.topics[reservation->draft.topic].error;
	if (error) {
		weir_producer_abort(producer);
		return weir_transaction_fail(producer, error);
	}

	reservation->draft.value_length = length;
	if (reservation->state != WEIR_RESERVED_RESCUED) {
		error = commit_in_place(producer, reservation);
		if (error == -ESTALE)
			error = rescue(reservation);
	}
	if (reservation->state == WEIR_RESERVED_RESCUED) {
		struct patience patience = usual_patience(producer);
		struct placement placement;

		error = send_draft(producer, &reservation->draft, &patience, &placement);
		if (weir_gave_up(error))
			return error;
	}
	end_reservation(reservation);
	return error;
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
	/* If this fails, the claim has been ended for us. */
	if (reservation->state == WEIR_RESERVED_CLAIMED) {
		const struct weir_draft *draft = &reservation->draft;

		weir_lane_publish(&producer->direct,
				  &producer->outlets[draft->topic].lanes[draft->partition],
				  reservation->claim, 0, 0);
	}
	end_reservation(reservation);
	return 0;
}
