// SPDX-License-Identifier: MIT
/* Sleeping on the handle, for both a reader's poll and a worker's. */
#include "consumer.h"
#include "core/sys.h"

/*
 * If the kernel wakes us this often and we find no record, a direct producer has put a false
 * length in a tail word. Pause before each further wait, so as not to spin.
 */
#define FALSE_WAKEUPS_MAX 4
#define FALSE_WAKEUP_PAUSE_NS NSEC_PER_MSEC

int weir_consumer_sleep(struct weir_consumer *consumer, struct weir_wait *wait)
{
	int error;

	if (wait->wakeups >= FALSE_WAKEUPS_MAX) {
		struct timespec pause = { .tv_nsec = FALSE_WAKEUP_PAUSE_NS };

		if (!wait->deadline)
			return -EAGAIN;
		if (weir_now(CLOCK_MONOTONIC) >= wait->deadline)
			return -ETIMEDOUT;
		if (nanosleep(&pause, NULL))
			return -errno;
	}
	error = weir_sys_wait(consumer->handle.fd, wait->deadline);
	wait->effort = wait->wakeups++ ? WEIR_INSIST : WEIR_PROBE;
	return error;
}
