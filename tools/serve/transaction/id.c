// SPDX-License-Identifier: MIT
/* Transactional ids: finding each one's status, saving it, and running its steps one at a time. */
#include "../../common/system.h"
#include "../base/log.h"
#include "../base/map.h"
#include "../offsets/unstable.h"
#include "../state/state.h"
#include "id.h"

#define TABLE "../transaction/layouts.def"
#include "../wire/layouts.def"

/* Kafka's transactional.id.expiration.ms, and how often it looks. */
#define EXPIRY_MS (7 * 24 * 3600 * 1000LL)
#define SWEEP_MS (3600 * 1000)
/* How often to look whether a transaction that keeps consumers from their offsets has lapsed. */
#define LAPSE_CHECK_MS 1000
/* As in Kafka, the last epoch is never given out. */
#define EPOCH_MAX (INT16_MAX - 1)

struct served_step {
	struct step step;
	struct request *request;
	void (*run)(struct transactional_id *id, struct request *request, int16_t error);
};

static struct map ids;

int16_t coordinator_error(int error)
{
	switch (error) {
	case 0:
		return KAFKA_NONE;
	case -EBUSY:
	case -EEXIST:
		return KAFKA_CONCURRENT_TRANSACTIONS;
	/* Only an administrator can help, and clients give up at once at this error. */
	case -EDQUOT:
	case -EPERM:
		return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
	case -EMSGSIZE:
		return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
	default:
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	}
}

int16_t error_for_version(const struct request *request, int16_t error, int16_t knows_fenced)
{
	if (error == KAFKA_PRODUCER_FENCED && request->header.version < knows_fenced)
		return KAFKA_INVALID_PRODUCER_EPOCH;
	return error;
}

static void hold_offsets(struct transactional_id *id, bool holds)
{
	for (size_t i = 0; holds != id->holds_offsets && i < id->saved.offsets.count; i++) {
		const struct saved_offset *offset = &id->saved.offsets.items[i];

		unstable_count(offset->group_id, offset->topic_id, offset->partition,
			       holds ? 1 : -1);
	}
	id->holds_offsets = holds;
	if (holds && id->saved.offsets.count)
		timer_start(id->wake, LAPSE_CHECK_MS);
}

static bool decode(struct arena *arena, struct bytes value, struct saved_transaction *saved)
{
	return value.data &&
	       !wire_decode(arena, &value, saved_transaction_layout(), (struct wire_version){},
			    saved) &&
	       saved->status >= 0 && saved->status <= STATUS_ABORTED;
}

static void set_saved(struct transactional_id *id, struct bytes value)
{
	hold_offsets(id, false);
	arena_free(&id->arena);
	if (!decode(&id->arena, arena_copy(&id->arena, value), &id->saved))
		id->saved = (struct saved_transaction){ .status = STATUS_UNKNOWN_ID };
	id->status = id->saved.status;
	hold_offsets(id, id->status == STATUS_OPEN);
}

struct bytes saved_encode(struct arena *arena, struct saved_transaction saved)
{
	struct wire_output output;

	saved.saved_at_ms = wall_time() / NS_PER_MS;
	output = wire_encode(arena, 0, saved_transaction_layout(), (struct wire_version){}, &saved);
	return (struct bytes){ output.pieces->iov_base, output.length };
}

struct saved_transaction id_with_status(const struct transactional_id *id, enum status status)
{
	struct saved_transaction next = id->saved;

	next.status = status;
	next.offsets.count = 0;
	return next;
}

void id_pause(struct transactional_id *id)
{
	id->is_busy = true;
}

void id_resume(struct transactional_id *id)
{
	id->is_busy = false;
	event_active(id->wake, 0, 0);
}

static void finish_save(int error, void *context)
{
	struct transactional_id *id = context;

	if (error)
		note_limited("cannot save the transactional id '%.*s' of uid %u: %s",
			     BYTES_ARGS(id->name), getuid(), state_strerror(error));
	if (id->on_saved)
		id->on_saved(id->request, coordinator_error(error));
	else
		id->begin_error = coordinator_error(error);
	id_resume(id);
}

void id_save(struct transactional_id *id, struct saved_transaction next, struct request *request,
	     void (*on_saved)(struct request *request, int16_t error))
{
	struct arena arena = {};
	struct bytes value = saved_encode(&arena, next);

	id->request = request;
	id->on_saved = on_saved;
	id_pause(id);
	state_put(STATE_TRANSACTION, id->name, value, finish_save, id);
	/* Its offsets are unstable from now on, since their member may be about to lose them. */
	if (next.status == STATUS_OPEN)
		set_saved(id, value);
	arena_free(&arena);
}

static void save_open(struct transactional_id *id)
{
	id_save(id, id_with_status(id, STATUS_OPEN), NULL, NULL);
}

int16_t id_begin(struct transactional_id *id)
{
	int error = weir_open_transaction_begin(state_producer(), id->saved.producer_id,
						id->saved.epoch, id->saved.timeout_ms,
						id->name.data);

	if (!error)
		save_open(id);
	return coordinator_error(error == -EDQUOT ? -EAGAIN : error);
}

int16_t id_abort(struct transactional_id *id)
{
	int error = weir_open_transaction_abort(state_producer(), id->saved.producer_id,
						id->saved.epoch);

	return coordinator_error(error == -ECANCELED ? 0 : error);
}

int16_t next_epoch(struct saved_transaction *next)
{
	uint64_t producer_id;

	if (next->producer_id && next->epoch < EPOCH_MAX) {
		next->epoch++;
		return KAFKA_NONE;
	}
	if (weir_producer_id_new(&producer_id))
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	next->producer_id = (int64_t)producer_id;
	next->epoch = 0;
	return KAFKA_NONE;
}

void id_fence_lapsed(struct transactional_id *id, struct request *request,
		     void (*answer)(struct request *request, int16_t error))
{
	struct saved_transaction next = id_with_status(id, STATUS_ABORTED);
	int16_t error = next_epoch(&next);

	next.last_producer_id = id->saved.producer_id;
	next.last_epoch = id->saved.epoch;
	note_limited(
		"the transaction '%.*s' of uid %u was aborted: it timed out, or the store stopped",
		BYTES_ARGS(id->name), getuid());
	/* If the save fails it is still lapsed, so the answer need not wait. */
	if (!error)
		id_save(id, next, NULL, NULL);
	answer(request, KAFKA_PRODUCER_FENCED);
}

int16_t id_check_producer(const struct transactional_id *id, int64_t producer_id, int16_t epoch)
{
	if (!id->name.length)
		return KAFKA_INVALID_REQUEST;
	if (id->status == STATUS_UNKNOWN_ID)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (producer_id != id->saved.producer_id && producer_id != id->saved.last_producer_id)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (producer_id != id->saved.producer_id || epoch != id->saved.epoch)
		return KAFKA_PRODUCER_FENCED;
	return KAFKA_NONE;
}

bool id_drops_delayed(struct transactional_id *id, struct request *request)
{
	if (request->connection_id >= id->connection_id) {
		id->connection_id = request->connection_id;
		return false;
	}
	request_disconnect(request, "the producer '%.*s' has moved to a newer one",
			   BYTES_ARGS(id->name));
	return true;
}

static int query(const struct transactional_id *id)
{
	if (id->status == STATUS_UNKNOWN_ID)
		return -ECANCELED;
	return weir_open_transaction_query(state_producer(), id->saved.producer_id,
					   id->saved.epoch);
}

static int read_state(struct transactional_id *id, int error)
{
	if (!error)
		set_saved(id, state_get(STATE_TRANSACTION, id->name));
	return error ?: query(id);
}

/* Work out the status. This may start a save, which the next step must then wait for. */
static int16_t load(struct transactional_id *id)
{
	int error = read_state(id, state_refresh());

	/* A gateway that was killed may have committed it, and that record not be appended yet. */
	if (error == -ECANCELED && id->status == STATUS_OPEN)
		error = read_state(id, state_catch_up());
	if (error == -ECANCELED) {
		hold_offsets(id, false);
		if (id->status == STATUS_OPEN)
			id->status = STATUS_LAPSED;
		return KAFKA_NONE;
	}
	if (error || id->status == STATUS_OPEN)
		return coordinator_error(error);
	if (id->begin_error)
		return id->begin_error;
	save_open(id);
	return KAFKA_NONE;
}

static void free_id(struct transactional_id *id)
{
	map_remove(&ids, id->name);
	hold_offsets(id, false);
	arena_free(&id->arena);
	event_free(id->wake);
	bytes_free(&id->name);
	free(id);
}

static void run_steps(int fd, short what, void *context)
{
	struct transactional_id *id = context;

	while (!id->is_busy) {
		int16_t error = load(id);
		struct step *step = TAILQ_FIRST(&id->steps);

		if (id->is_busy)
			return;
		if (!step) {
			if (id->status == STATUS_UNKNOWN_ID)
				free_id(id);
			else if (error && id->holds_offsets)
				timer_start(id->wake, LAPSE_CHECK_MS);
			return;
		}
		TAILQ_REMOVE(&id->steps, step, link);
		step->id = NULL;
		id->begin_error = 0;
		step->run(id, step, error);
		if (TAILQ_EMPTY(&id->steps) && id->status != STATUS_UNKNOWN_ID)
			return;
	}
}

static struct transactional_id *get_id(struct bytes name)
{
	struct transactional_id *id = map_get(&ids, name);

	if (id)
		return id;
	id = must(calloc(1, sizeof(*id)));
	id->name = bytes_copy(name);
	id->status = STATUS_UNKNOWN_ID;
	id->wake = must(evtimer_new(event_loop, run_steps, id));
	TAILQ_INIT(&id->steps);
	map_put(&ids, name, id);
	return id;
}

static void add_step(struct transactional_id *id, struct step *step)
{
	step->id = id;
	TAILQ_INSERT_TAIL(&id->steps, step, link);
	event_active(id->wake, 0, 0);
}

static void run_served(struct transactional_id *id, struct step *step, int16_t error)
{
	struct served_step *served = (struct served_step *)step;

	served->run(id, served->request, error);
}

void id_serve(struct bytes name, struct request *request,
	      void (*run)(struct transactional_id *id, struct request *request, int16_t error))
{
	struct served_step *served = arena_alloc(&request->arena, sizeof(*served));

	*served = (struct served_step){ .step.run = run_served, .request = request, .run = run };
	add_step(get_id(name), &served->step);
}

static void check_produce(struct transactional_id *id, struct step *step, int16_t error)
{
	struct produce_check *check = (struct produce_check *)step;

	if (error) {
		/* Producers retry this one, and the repeat finds its batch stored. */
		error = KAFKA_NOT_ENOUGH_REPLICAS;
	} else {
		error = id_check_producer(id, check->producer_id, check->epoch);
		if (error == KAFKA_PRODUCER_FENCED || (!error && id->status == STATUS_LAPSED))
			error = KAFKA_INVALID_PRODUCER_EPOCH;
		else if (!error && id->status != STATUS_OPEN)
			error = KAFKA_INVALID_TXN_STATE;
	}
	check->done(check, error);
}

void produce_check_start(struct produce_check *check, struct bytes transactional_id)
{
	check->step.run = check_produce;
	add_step(get_id(transactional_id), &check->step);
}

void produce_check_cancel(struct produce_check *check)
{
	if (check->step.id)
		TAILQ_REMOVE(&check->step.id->steps, &check->step, link);
	check->step.id = NULL;
}

static void forget(int error, void *id)
{
	id_resume(id);
}

/* Have an open one hold its offsets, and forget one that has been idle for too long. */
static void review(struct bytes name, struct bytes value, void *context)
{
	struct transactional_id *id = get_id(name);

	if (id->is_busy || !TAILQ_EMPTY(&id->steps))
		return;
	set_saved(id, value);
	if (wall_time() / NS_PER_MS - id->saved.saved_at_ms > EXPIRY_MS) {
		id_pause(id);
		state_put(STATE_TRANSACTION, name, (struct bytes){}, forget, id);
	} else if (id->status == STATUS_OPEN) {
		event_active(id->wake, 0, 0);
	}
}

static void sweep(int fd, short what, void *context)
{
	state_each(STATE_TRANSACTION, review, NULL);
}

void transactions_start(void)
{
	sweep(-1, 0, NULL);
	timer_start(must(event_new(event_loop, -1, EV_PERSIST, sweep, NULL)), SWEEP_MS);
}
