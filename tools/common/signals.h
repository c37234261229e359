/* SPDX-License-Identifier: MIT */
/* Stopping in good order when a signal asks for it. */
#ifndef WEIR_COMMON_SIGNALS_H
#define WEIR_COMMON_SIGNALS_H

#include <poll.h>

#include "report.h"

/* From now on SIGINT, SIGTERM and SIGHUP only set what stop_signal() returns. */
void catch_stop_signals(void);
/* The same, but the first sets no limit on how long the stopping takes. */
void catch_stop_signals_without_deadline(void);
int stop_signal(void);
/* How often the program has been asked to stop. */
int stop_requests(void);
/* If one was caught: finish the output, and end as that signal would have ended us. */
void die_of_stop_signal(int status);
/* poll(), unless stop_requests() is above @known_requests or until it is. */
void wait_for_events(struct pollfd *watched, size_t count, int timeout_ms, int known_requests);
/* Flush the output, and sleep on @fd. False if there is no reason to go on. */
bool wait_for_input(int fd, int timeout_ms);

#endif /* WEIR_COMMON_SIGNALS_H */
