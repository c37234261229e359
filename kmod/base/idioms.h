/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for brief critical sections and loops. The oldest kernels have no guard(). */
#ifndef WEIR_IDIOMS_H
#define WEIR_IDIOMS_H

#include <linux/spinlock.h>
#include <linux/xarray.h>

/* Run @statement with the spinlock @lock held. */
#define weir_with_lock(lock, statement) \
	do {                            \
		spin_lock(lock);        \
		statement;              \
		spin_unlock(lock);      \
	} while (0)

/* The value of @expr, evaluated with the spinlock @lock held. */
#define weir_locked(lock, expr)                         \
	({                                              \
		typeof(expr) __value;                   \
		weir_with_lock(lock, __value = (expr)); \
		__value;                                \
	})

/* xa_for_each(), for a loop that has no use for the index. */
#define weir_for_each(entry, xa) \
	for (unsigned long __at = 0; ((entry) = xa_find(xa, &__at, ULONG_MAX, XA_PRESENT)); __at++)

#endif /* WEIR_IDIOMS_H */
