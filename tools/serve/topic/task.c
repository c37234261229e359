// SPDX-License-Identifier: MIT
/* A request that is worked through one item at a time. */
#include "../base/loop.h"
#include "task.h"

/* How long a task runs before the loop turns to others. */
#define SLICE_MS 2
/*
 * A short request can ask for a huge answer. While the unfinished ones together are over the first
 * limit, those that are over the second lose their connections.
 */
#define ALL_MEMORY_MAX (96 << 20)
#define SMALL_MEMORY_MAX (1 << 20)

static TAILQ_HEAD(, task) queued = TAILQ_HEAD_INITIALIZER(queued);
static struct background thread;
static bool exclusive_change_runs;
static size_t all_memory;

static void end(struct task *task)
{
	all_memory -= task->memory;
	map_clear(&task->uses, NULL);
	event_free(task->timer);
	free(task);
}

static bool is_too_large(struct task *task)
{
	size_t memory = task->request ? task->request->arena.bytes : 0;

	all_memory += memory - task->memory;
	task->memory = memory;
	return all_memory > ALL_MEMORY_MAX && memory > SMALL_MEMORY_MAX;
}

/* False if the task has to wait, in which case something will run it again. */
static bool advance(struct task *task)
{
	struct topic *topic;

	if (task->unloaded.count) {
		topic_find(task->unloaded.items[--task->unloaded.count], TOPIC_DESCRIBE, &topic);
		return true;
	}
	if (task->exclusive && exclusive_change_runs) {
		TAILQ_INSERT_TAIL(&queued, task, link);
		return false;
	}
	task->why.code = 0;
	task->step(task);
	task->index += !task->waiting;
	return !task->waiting;
}

static void run(struct task *task)
{
	int64_t slice_end = loop_now() + SLICE_MS;

	topics_sync();
	while (task->index < task->count && !task->abandoned) {
		if (is_too_large(task)) {
			request_disconnect(task->request, "the answer would be too large");
			end(task);
			return;
		}
		if (!advance(task))
			return;
		if (task->index < task->count && loop_now() > slice_end) {
			timer_start(task->timer, 0);
			return;
		}
	}
	if (task->abandoned)
		request_omit_reply(task->request);
	else if (task->request)
		request_reply(task->request);
	end(task);
}

static void on_timer(int fd, short what, void *task)
{
	run(task);
}

static void abandon(struct request *request)
{
	struct task *task = request->context;

	task->abandoned = true;
}

struct task *task_new(struct request *request, size_t count, void (*step)(struct task *task))
{
	struct task *task = must(calloc(1, sizeof(*task)));

	task->request = request;
	task->count = count;
	task->step = step;
	task->timer = must(evtimer_new(event_loop, on_timer, task));
	return task;
}

void task_start(struct task *task)
{
	struct request *request = task->request;

	/* Without a request, the caller may be one that watches' callbacks must not interrupt. */
	if (!request) {
		timer_start(task->timer, 0);
		return;
	}
	/* As in Kafka, changes that were asked for are made even if their client goes. */
	request->on_close = task->exclusive ? NULL : abandon;
	request->on_evict = abandon;
	request->context = task;
	if (task->by_uuid)
		task->unloaded = topics_list(&request->arena);
	run(task);
}

int16_t admin_error_code(int error)
{
	switch (-error) {
	case 0:
		return KAFKA_NONE;
	case ENOENT:
	case ENXIO:
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	case EEXIST:
		return KAFKA_TOPIC_ALREADY_EXISTS;
	case EPERM:
	case EACCES:
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	case EDQUOT:
		return KAFKA_POLICY_VIOLATION;
	case EINVAL:
	case ERANGE:
	case ENOTEMPTY:
	case EOPNOTSUPP:
		return KAFKA_INVALID_CONFIG;
	default:
		return KAFKA_STORAGE_ERROR;
	}
}

static void make_change(void *context)
{
	static struct weir_admin *admin;
	struct task *task = context;
	int error = admin ? 0 : weir_admin_open(&admin);

	error = error ?: task->change(task, admin);
	if (error)
		refuse(&task->why, admin_error_code(error), "%s",
		       admin ? weir_admin_error(admin) : weir_strerror(error));
}

static void after_change(void *context)
{
	struct task *task = context, *next;

	topics_sync();
	task->changed(task);
	task->waiting = false;
	task->index++;
	if (task->exclusive)
		exclusive_change_runs = false;
	/* The others go first, so that a request with many items holds nobody up. */
	while (!exclusive_change_runs && (next = TAILQ_FIRST(&queued))) {
		TAILQ_REMOVE(&queued, next, link);
		run(next);
	}
	run(task);
}

void task_change(struct task *task, int (*change)(struct task *task, struct weir_admin *admin),
		 void (*changed)(struct task *task))
{
	task->change = change;
	task->changed = changed;
	task->waiting = true;
	exclusive_change_runs |= task->exclusive;
	background_run(&thread, make_change, after_change, task);
}

int task_alter(struct task *task, struct weir_admin *admin)
{
	return weir_admin_alter(admin, task->name, &task->plan.settings);
}

void task_name(struct task *task, struct bytes name)
{
	snprintf(task->name, sizeof(task->name), "%.*s", BYTES_ARGS(name));
}

struct bytes task_reason(struct task *task)
{
	return arena_copy(&task->request->arena, bytes_of(task->why.code ? task->why.text : NULL));
}

int task_check_growth(struct task *task, const struct topic *topic)
{
	const struct weir_settings *now = &cached(topic)->settings, *next = &task->plan.settings;
	uint32_t partitions = next->partitions - now->partitions;
	uint64_t bytes = next->budget > now->budget ? next->budget - now->budget : 0;
	const struct weir_quota_status *quota;

	if (!geteuid() || (!bytes && !partitions))
		return 0;
	quota = quota_of(geteuid());
	if (quota && (!bytes || quota->used_budget + bytes <= quota->budget) &&
	    (!partitions || quota->used_partitions + partitions <= quota->partitions))
		return 0;
	return refuse(&task->why, KAFKA_POLICY_VIOLATION,
		      "The quota has no room for %u more partitions and %" PRIu64
		      " more bytes; see 'weir quota'",
		      partitions, bytes);
}

struct uses {
	size_t count;
	bool answered;
};

static struct uses *uses_of(struct task *task, struct bytes key)
{
	struct uses *uses = map_get(&task->uses, key);

	if (!uses) {
		uses = arena_alloc(&task->request->arena, sizeof(*uses));
		map_put(&task->uses, key, uses);
	}
	return uses;
}

void task_note(struct task *task, struct bytes key)
{
	uses_of(task, key)->count++;
}

size_t task_uses(struct task *task, struct bytes key)
{
	return uses_of(task, key)->count;
}

bool task_was_answered(struct task *task, struct bytes key)
{
	struct uses *uses = uses_of(task, key);
	bool answered = uses->answered;

	uses->answered = true;
	return answered;
}
