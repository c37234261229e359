// SPDX-License-Identifier: GPL-2.0
/* Stopping in good order when a signal asks for it. */
#include <poll.h>
#include <signal.h>

#include "command.h"

#define STOP_GRACE_SECONDS 5

static volatile sig_atomic_t caught_signal;
static sigset_t stop_signals;

static void on_stop_signal(int number)
{
	caught_signal = number;
	/* Ends a process that cannot stop in good order, since nobody takes its output. */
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
		/* nohup(1) has asked for this. */
		if (numbers[i] == SIGHUP && before.sa_handler == SIG_IGN)
			signal(SIGHUP, SIG_IGN);
	}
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

bool wait_for_input(int fd, int timeout_ms)
{
	const struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * NS_PER_MS };
	/* Standard output is watched for its reader's leaving, which needs no event bit. */
	struct pollfd watched[] = { { .fd = fd, .events = POLLIN }, { .fd = STDOUT_FILENO } };
	sigset_t usual;

	if (!output_flush())
		return false;
	/* A signal between the check and the sleep would otherwise be slept through. */
	sigprocmask(SIG_BLOCK, &stop_signals, &usual);
	if (!caught_signal)
		ppoll(watched, ARRAY_SIZE(watched), timeout_ms < 0 ? NULL : &timeout, &usual);
	sigprocmask(SIG_SETMASK, &usual, NULL);
	return !caught_signal && !watched[1].revents;
}
