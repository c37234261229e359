/* SPDX-License-Identifier: MIT */
/*
 * A request that is worked through one item at a time, such as each topic that it names.
 *
 * The loop serves other clients between items, and the slow calls run on another thread.
 */
#ifndef WEIR_SERVE_TASK_H
#define WEIR_SERVE_TASK_H

#include "../base/map.h"
#include "../net/request.h"
#include "cache.h"
#include "settings.h"

struct task {
	/* The caller fills these in. */
	struct request *request; /* it is answered after the last item; may be NULL */
	size_t count;
	void (*step)(struct task *task); /* deals with the item at @index */
	/* Its steps plan a change from what a topic has, so none runs while another change does. */
	bool exclusive;
	bool by_uuid; /* its steps call topic_by_uuid(), so every topic is looked up first */
	void *context;

	size_t index;
	/* A step may use these as it likes. */
	char name[WEIR_NAME_MAX + 1];
	struct plan plan;
	/* @code is 0 when a step starts. task_change() puts its outcome here. */
	struct refusal why;

	/* The rest is for task.c. */
	int (*change)(struct task *task, struct weir_admin *admin);
	void (*changed)(struct task *task);
	struct map uses;
	struct topic_names unloaded;
	struct event *timer;
	size_t memory;
	bool waiting, abandoned;

	TAILQ_ENTRY(task) link;
};

/* A zeroed task, which is freed when it ends. */
struct task *task_new(struct request *request, size_t count, void (*step)(struct task *task));
void task_start(struct task *task);

/*
 * From a step: call @change on the other thread, and then @changed in the loop, where the cache shows
 * the change. @change returns 0 or what libweir-admin gave it, and may not use the arena.
 */
void task_change(struct task *task, int (*change)(struct task *task, struct weir_admin *admin),
		 void (*changed)(struct task *task));
/* A @change that alters the topic @name by @plan. */
int task_alter(struct task *task, struct weir_admin *admin);
void task_name(struct task *task, struct bytes name);
/* Kafka's error for one of libweir-admin's. */
int16_t admin_error_code(int error);
/* The reason in @why, or null after success. */
struct bytes task_reason(struct task *task);

/* Would the quota refuse @plan for @topic? A request that only validates cannot ask the kernel. */
int task_check_growth(struct task *task, const struct topic *topic);

/* Count the uses of each @key in the request, to tell which are repeated. */
void task_note(struct task *task, struct bytes key);
size_t task_uses(struct task *task, struct bytes key);
/* False the first time for each @key, and true from then on. */
bool task_was_answered(struct task *task, struct bytes key);

#endif /* WEIR_SERVE_TASK_H */
