// SPDX-License-Identifier: MIT
/* Handing connections over as fast as their process takes them. */
#include <signal.h>

#include "backlog.h"

struct waiting {
	STAILQ_ENTRY(waiting) link;
	int fd;
	struct client client;
};

static void remove_first(struct backlog *backlog)
{
	struct waiting *first = STAILQ_FIRST(&backlog->waiting);

	STAILQ_REMOVE_HEAD(&backlog->waiting, link);
	backlog->count--;
	close(first->fd);
	free(first);
}

static void remove_all(struct backlog *backlog)
{
	backlog->dropped += backlog->count;
	while (backlog->count)
		remove_first(backlog);
}

static void count_drop(struct backlog *backlog, const char *reason)
{
	backlog->dropped++;
	note_within(&backlog->drop_limit, "closed a connection for %s: %s", backlog->role.name,
		    reason);
}

static void send_waiting(struct backlog *backlog)
{
	while (backlog->count) {
		struct waiting *first = STAILQ_FIRST(&backlog->waiting);
		int error = handover_send(backlog->child->channel, first->fd, &first->client);

		if (error == -EAGAIN) {
			event_add(backlog->writable, NULL);
			return;
		}
		/* It is dead, or of no more use. These wait for the one that follows it. */
		if (error == -EPIPE || error == -ECONNRESET) {
			kill(backlog->child->pid, SIGKILL);
			return;
		}
		if (error)
			count_drop(backlog, strerror(-error));
		remove_first(backlog);
	}
}

static void start_when_due(struct backlog *backlog)
{
	int64_t now = loop_now();
	struct child *child;

	if (now < backlog->next_start) {
		timer_start(backlog->restart, backlog->next_start - now);
		return;
	}
	backlog->next_start = now + backlog->restart_ms;
	child = backlog->start(backlog);
	if (child)
		backlog_set_child(backlog, child);
	else
		remove_all(backlog);
}

static void advance(struct backlog *backlog)
{
	if (backlog->child)
		send_waiting(backlog);
	else if (backlog->count)
		start_when_due(backlog);
}

static void on_event(int fd, short what, void *backlog)
{
	advance(backlog);
}

static void detach_child(struct backlog *backlog)
{
	if (!backlog->child)
		return;
	backlog->detach(backlog);
	event_free(backlog->writable);
	backlog->child->ended = NULL;
	child_close_channel(backlog->child);
	backlog->child = NULL;
}

static void on_ended(void *context)
{
	struct backlog *backlog = context;

	detach_child(backlog);
	timer_start(backlog->restart, 0);
}

void backlog_init(struct backlog *backlog)
{
	STAILQ_INIT(&backlog->waiting);
	backlog->role.log_limit.lines = ROLE_LOG_LINES;
	backlog->restart = must(evtimer_new(event_loop, on_event, backlog));
}

void backlog_add(struct backlog *backlog, int fd, const struct client *client)
{
	struct waiting *waiting;

	backlog->added++;
	if (backlog->count == backlog->limit) {
		count_drop(backlog, "too many are waiting for that process");
		close(fd);
		return;
	}
	waiting = must(malloc(sizeof(*waiting)));
	*waiting = (struct waiting){ .fd = fd, .client = *client };
	STAILQ_INSERT_TAIL(&backlog->waiting, waiting, link);
	/* Behind others, it moves when the event that they wait for comes. */
	if (!backlog->count++)
		advance(backlog);
}

void backlog_set_child(struct backlog *backlog, struct child *child)
{
	detach_child(backlog);
	backlog->starts++;
	backlog->child = child;
	backlog->writable =
		must(event_new(event_loop, child->channel, EV_WRITE, on_event, backlog));
	child->ended = on_ended;
	child->context = backlog;
	if (backlog->attach)
		backlog->attach(backlog);
	send_waiting(backlog);
}

void backlog_stop(struct backlog *backlog)
{
	remove_all(backlog);
	detach_child(backlog);
}
