/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CLOCK_H
#define WEIR_CLOCK_H

#include <linux/ktime.h>

/* How long the machine has been suspended since it booted. */
static inline ktime_t weir_time_suspended(void)
{
	return ktime_mono_to_any(0, TK_OFFS_BOOT);
}

/* CLOCK_REALTIME less CLOCK_BOOTTIME. It changes only when the clock is set. */
static inline ktime_t weir_wall_offset(void)
{
	ktime_t suspended, offset;

	do {
		suspended = weir_time_suspended();
		offset = ktime_mono_to_real(0) - suspended;
	} while (suspended != weir_time_suspended());
	return offset;
}

#endif /* WEIR_CLOCK_H */
