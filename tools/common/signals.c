// SPDX-License-Identifier: MIT
/* Stopping in good order when a signal asks for it. */
#include <poll.h>
#include <signal.h>

#include "signals.h"
#include "system.h"

#define STOP_GRACE_SECONDS 5

/* timeout(1) signals its command and then its whole process group, and means one request. */
#define SAME_REQUEST_NS (50 * NS_PER_MS)

static volatile sig_atomic_t caught_signal, requests, requests_without_deadline;
static sigset_t stop_signals;

static void on_stop_signal(int number)
{
	static int64_t last;
	int64_t now = steady_time();

	caught_signal = number;
	if (!requests || now - last >= SAME_REQUEST_NS)
		requests++;
	last = now;
	/* The alarm kills a process that is stuck writing output which nobody reads. */
	if (requests > requests_without_deadline)
		alarm(STOP_GRACE_SECONDS);
}

void catch_stop_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction action = { .sa_handler = on_stop_signal, .sa_flags = SA_RESTART };
	struct sigaction before;

	sigemptyset(&stop_signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		sigaddset(&stop_signals, numbers[i]);
		sigaction(numbers[i], &action, &before);
		/* Keep SIGHUP ignored under nohup(1). */
		if (numbers[i] == SIGHUP && before.sa_handler == SIG_IGN)
			signal(SIGHUP, SIG_IGN);
	}
}

void catch_stop_signals_without_deadline(void)
{
	requests_without_deadline = 1;
	catch_stop_signals();
}

int stop_requests(void)
{
	return requests;
}

int stop_signal(void)
{
	return caught_signal;
}

void die_of_stop_signal(int status)
{
	if (!caught_signal)
		return;
	output_finish(status);
	signal(caught_signal, SIG_DFL);
	raise(caught_signal);
}

void wait_for_events(struct pollfd *watched, size_t count, int timeout_ms, int known_requests)
{
	const struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * NS_PER_MS };
	sigset_t usual;

	/* A signal between the check and the sleep would otherwise be slept through. */
	sigprocmask(SIG_BLOCK, &stop_signals, &usual);
	if (requests == known_requests)
		ppoll(watched, count, timeout_ms < 0 ? NULL : &timeout, &usual);
	sigprocmask(SIG_SETMASK, &usual, NULL);
}

bool wait_for_input(int fd, int timeout_ms)
{
	/* Standard output is watched for its reader's leaving, which needs no event bit. */
	struct pollfd watched[] = { { .fd = fd, .events = POLLIN }, { .fd = STDOUT_FILENO } };

	if (!output_flush())
		return false;
	wait_for_events(watched, ARRAY_SIZE(watched), timeout_ms, 0);
	return !caught_signal && !watched[1].revents;
}
