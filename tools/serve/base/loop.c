// SPDX-License-Identifier: MIT
/* The process's one event loop, and threads for the calls that would block it. */
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "../../common/system.h"
#include "loop.h"

#define CALLBACKS_BETWEEN_POLLS 1024

struct job {
	void (*work)(void *context);
	void (*done)(void *context);
	void *context;
	STAILQ_ENTRY(job) link;
};

STAILQ_HEAD(jobs, job);

struct background_queue {
	pthread_mutex_t lock; /* for both lists */
	pthread_cond_t has_waiting;
	struct jobs waiting, finished;
	int has_finished; /* an eventfd */
};

struct event_base *event_loop;

void loop_init(void)
{
	struct event_config *options = must(event_config_new());

	event_config_set_flag(options, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
	/* Callbacks can keep waking each other, as fetches do on a busy partition. */
	event_config_set_max_dispatch_interval(options, NULL, CALLBACKS_BETWEEN_POLLS, 0);
	event_loop = event_base_new_with_config(options);
	event_config_free(options);
	if (!event_loop)
		exit(fail("cannot make an event loop: %m"));
}

int64_t loop_now(void)
{
	return steady_time() / NS_PER_MS;
}

void timer_start(struct event *event, int64_t ms)
{
	ms = MAX(ms, 0);
	event_add(event, &(struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

static NORETURN void *run_jobs(void *context)
{
	struct background_queue *queue = context;

	for (;;) {
		struct job *job;

		pthread_mutex_lock(&queue->lock);
		while (!(job = STAILQ_FIRST(&queue->waiting)))
			pthread_cond_wait(&queue->has_waiting, &queue->lock);
		STAILQ_REMOVE_HEAD(&queue->waiting, link);
		pthread_mutex_unlock(&queue->lock);

		job->work(job->context);

		pthread_mutex_lock(&queue->lock);
		STAILQ_INSERT_TAIL(&queue->finished, job, link);
		pthread_mutex_unlock(&queue->lock);
		eventfd_write(queue->has_finished, 1);
	}
}

static void finish_jobs(int fd, short what, void *context)
{
	struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
	struct background_queue *queue = context;
	eventfd_t count;

	eventfd_read(fd, &count);
	pthread_mutex_lock(&queue->lock);
	STAILQ_CONCAT(&finished, &queue->finished);
	pthread_mutex_unlock(&queue->lock);
	for (struct job *job = STAILQ_FIRST(&finished), *next; job; job = next) {
		next = STAILQ_NEXT(job, link);
		if (job->done)
			job->done(job->context);
		free(job);
	}
}

static struct background_queue *start_thread(void)
{
	struct background_queue *queue = must(calloc(1, sizeof(*queue)));
	pthread_t thread;

	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->has_waiting, NULL);
	STAILQ_INIT(&queue->waiting);
	STAILQ_INIT(&queue->finished);
	queue->has_finished = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (queue->has_finished >= 0)
		errno = pthread_create(&thread, NULL, run_jobs, queue);
	if (queue->has_finished < 0 || errno)
		exit(fail("cannot start a thread: %m"));
	event_add(must(event_new(event_loop, queue->has_finished, EV_READ | EV_PERSIST, finish_jobs,
				 queue)),
		  NULL);
	return queue;
}

void background_run(struct background *thread, void (*work)(void *context),
		    void (*done)(void *context), void *context)
{
	struct job *job = must(malloc(sizeof(*job)));

	*job = (struct job){ .work = work, .done = done, .context = context };
	if (!thread->queue)
		thread->queue = start_thread();
	pthread_mutex_lock(&thread->queue->lock);
	STAILQ_INSERT_TAIL(&thread->queue->waiting, job, link);
	pthread_mutex_unlock(&thread->queue->lock);
	pthread_cond_signal(&thread->queue->has_waiting);
}
