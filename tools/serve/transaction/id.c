// SPDX-License-Identifier: MIT
/* Transactional ids: finding each one's status, saving it, and running its steps one at a time. */
#include "../../common/system.h"
#include "../base/log.h"
#include "../base/map.h"
#include "../offsets/names.h"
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

/* For an error of the kernel's or the state's. */
static int16_t coordinator_error(int error)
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

		unstable_count(group_name_of(offset->group_id).text, offset->topic_id,
			       offset->partition, holds ? 1 : -1);
	}
	id->holds_offsets = holds;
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
	if (bytes_equal(id->value, value))
		return;
	hold_offsets(id, false);
	arena_free(&id->arena);
	id->value = arena_copy(&id->arena, value);
	if (!decode(&id->arena, id->value, &id->saved))
		id->saved = (struct saved_transaction){ .status = STATUS_UNKNOWN_ID };
	id->status = (uint8_t)id->saved.status;
	id->has_caught_up = false;
	id->was_refused = false;
	id->is_synced &= id->status == STATUS_OPEN;
	hold_offsets(id, id->status == STATUS_OPEN);
}

struct bytes saved_encode(struct arena *arena, struct saved_transaction saved)
{
	saved.saved_at_ms = wall_time() / NS_PER_MS;
	return wire_encode_bytes(arena, saved_transaction_layout(), &saved);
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
		id->put_error = coordinator_error(error);
	id_resume(id);
}

static void finish_opening(int error, void *context)
{
	struct transactional_id *id = context;

	id->is_synced |= !error;
	finish_save(error, id);
}

void id_save(struct transactional_id *id, struct saved_transaction next, struct request *request,
	     void (*on_saved)(struct request *request, int16_t error))
{
	struct arena arena = {};
	struct bytes value = saved_encode(&arena, next);

	id->request = request;
	id->on_saved = on_saved;
	id_pause(id);
	if (next.status != STATUS_OPEN)
		state_put(STATE_TRANSACTION, id->name, value, finish_save, id);
	else if (!id->is_synced)
		state_put(STATE_TRANSACTION, id->name, value, finish_opening, id);
	else
		state_put_unsynced(STATE_TRANSACTION, id->name, value, finish_save, id);
	/* Its offsets are unstable from now on, since their member may be about to lose them. */
	if (next.status == STATUS_OPEN)
		set_saved(id, value);
	arena_free(&arena);
}

static void save_open(struct transactional_id *id)
{
	struct saved_transaction next = id->saved;

	next.status = STATUS_OPEN;
	id->is_synced = false;
	id_save(id, next, NULL, NULL);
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
	note_limited("the transaction '%.*s' of uid %u was aborted: it passed its time-out or a "
		     "topic's --open-transactions, or the store stopped",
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
	if (id->status == STATUS_UNKNOWN_ID || producer_id < 0)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (producer_id != id->saved.producer_id && producer_id != id->saved.last_producer_id)
		return KAFKA_INVALID_PRODUCER_ID_MAPPING;
	if (producer_id != id->saved.producer_id || epoch != id->saved.epoch)
		return KAFKA_PRODUCER_FENCED;
	return KAFKA_NONE;
}

/* A power cut may have taken the save that opened it. Its producer is then told as of a lapse. */
int16_t id_not_open_error(const struct transactional_id *id)
{
	return state_predates_crash(STATE_TRANSACTION, id->name) ? KAFKA_PRODUCER_FENCED :
								   KAFKA_INVALID_TXN_STATE;
}

bool id_drops_delayed(struct transactional_id *id, struct request *request)
{
	bool is_for_group = request->header.api->key == API_txn_offset_commit;
	uint64_t *newest = is_for_group ? &id->group_connection_id : &id->connection_id;

	if (request->connection_id >= *newest) {
		*newest = request->connection_id;
		return false;
	}
	request_disconnect(request, "the producer '%.*s' has moved to a newer one",
			   BYTES_ARGS(id->name));
	return true;
}

/* Work out the status. After an error, offsets that were unstable stay so. */
static int16_t load(struct transactional_id *id)
{
	int error = state_refresh();

	if (error)
		return coordinator_error(error);
	set_saved(id, state_get(STATE_TRANSACTION, id->name));
	if (id->status == STATUS_UNKNOWN_ID)
		return KAFKA_NONE;
	error = weir_open_transaction_query(state_producer(), id->saved.producer_id,
					    id->saved.epoch);
	if (error != -ECANCELED) {
		id->status = STATUS_OPEN;
		return coordinator_error(error);
	}
	id->status = id->saved.status == STATUS_OPEN ? STATUS_LAPSED : id->saved.status;
	hold_offsets(id, false);
	return KAFKA_NONE;
}

static void finish_catching_up(int error, void *context)
{
	struct transactional_id *id = context;

	id->has_caught_up = !error;
	id->put_error = coordinator_error(error);
	id_resume(id);
}

/* Whether a step can go by the status. If not, this sees to that, and pauses the id meanwhile. */
static bool confirm_status(struct transactional_id *id)
{
	/* Its save has failed, or was another worker's, which may have died before the sync. */
	if (id->status == STATUS_OPEN && !id->is_synced)
		save_open(id);
	/* It may have been committed, and the record that says so not be appended yet. */
	if (id->status == STATUS_LAPSED && !id->has_caught_up) {
		id_pause(id);
		state_catch_up(finish_catching_up, id);
	}
	return !id->is_busy;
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
		struct step *step = TAILQ_FIRST(&id->steps);
		int16_t error = load(id) ?: id->put_error;

		id->put_error = 0;
		if (!step) {
			if (id->status == STATUS_UNKNOWN_ID)
				free_id(id);
			else if (id->holds_offsets && id->saved.offsets.count)
				timer_start(id->wake, LAPSE_CHECK_MS);
			return;
		}
		if (!error && !confirm_status(id))
			return;
		TAILQ_REMOVE(&id->steps, step, link);
		step->id = NULL;
		step->run(id, step, error);
	}
}

static struct transactional_id *get_id(struct bytes name)
{
	struct transactional_id *id = map_get(&ids, name);

	if (id)
		return id;
	id = must(calloc(1, sizeof(*id)));
	id->name = bytes_copy(name);
	id->saved.status = STATUS_UNKNOWN_ID;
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
		if (!error && id->status == STATUS_LAPSED)
			error = KAFKA_PRODUCER_FENCED;
		else if (!error && id->status != STATUS_OPEN)
			error = id_not_open_error(id);
	}
	check->done(check, error == KAFKA_PRODUCER_FENCED ? KAFKA_INVALID_PRODUCER_EPOCH : error);
}

bool produce_check_start(struct produce_check *check, struct bytes transactional_id)
{
	struct transactional_id *id = get_id(transactional_id);

	check->step.run = check_produce;
	add_step(id, &check->step);
	return !id->is_synced;
}

void produce_check_cancel(struct produce_check *check)
{
	if (check->step.id)
		TAILQ_REMOVE(&check->step.id->steps, &check->step, link);
	check->step.id = NULL;
}

/* Have one that an earlier worker left open hold its offsets. */
static void adopt(struct bytes name, struct bytes value, void *context)
{
	struct saved_transaction saved;
	struct arena arena = {};

	if (!map_get(&ids, name) && decode(&arena, value, &saved) && saved.offsets.count) {
		struct transactional_id *id = get_id(name);

		set_saved(id, value);
		event_active(id->wake, 0, 0);
	}
	arena_free(&arena);
}

static void adopt_all(void)
{
	state_each(STATE_TRANSACTION, adopt, NULL);
}

static void finish_forgetting(int error, void *id)
{
	id_resume(id);
}

static void forget_if_idle(struct bytes name, struct bytes value, void *context)
{
	struct saved_transaction saved;
	struct arena arena = {};
	bool is_old = decode(&arena, value, &saved) &&
		      wall_time() / NS_PER_MS - saved.saved_at_ms > EXPIRY_MS;
	struct transactional_id *id = is_old ? get_id(name) : NULL;

	arena_free(&arena);
	if (!id || id->is_busy || !TAILQ_EMPTY(&id->steps))
		return;
	id_pause(id);
	state_put(STATE_TRANSACTION, name, (struct bytes){}, finish_forgetting, id);
}

static void sweep(int fd, short what, void *context)
{
	state_each(STATE_TRANSACTION, forget_if_idle, NULL);
}

void transactions_start(void)
{
	adopt_all();
	state_on_load(adopt_all);
	sweep(-1, 0, NULL);
	timer_start(must(event_new(event_loop, -1, EV_PERSIST, sweep, NULL)), SWEEP_MS);
}
