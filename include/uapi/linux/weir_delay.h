/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Delayed jobs. A queue keeps a record that has one of these headers from its workers until it
 * is due. Other readers get it at once. The value is milliseconds in decimal, and of several such
 * headers the last counts.
 *
 * A record is refused with EDOM if that value is no number within its limit, with ETIME if the
 * topic's age limit would remove it before it is due, and with EOPNOTSUPP by a direct topic.
 * WEIR_IOC_STREAM and WEIR_IOC_RELAY give EOPNOTSUPP too.
 */
#ifndef _UAPI_LINUX_WEIR_DELAY_H
#define _UAPI_LINUX_WEIR_DELAY_H

/* It is due this long after its append. Time in a suspend counts, and setting the clock does not. */
#define WEIR_HEADER_DELAY "weir.delay"
/* Ten years. */
#define WEIR_DELAY_MS_MAX 315576000000ULL

/* It is due when CLOCK_REALTIME reads this. */
#define WEIR_HEADER_AT "weir.at"
/* The start of 2100. */
#define WEIR_AT_MS_MAX 4102444800000ULL

#endif /* _UAPI_LINUX_WEIR_DELAY_H */
