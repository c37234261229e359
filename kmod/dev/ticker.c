// SPDX-License-Identifier: GPL-2.0
/*
 * The ticker: one word that changes every WEIR_TICK_NS while any direct producer streams.
 *
 * Reading even the coarse clock is a large part of a direct send. While this word stays the same, a
 * producer knows that its last reading is still fresh. The ticker stops by itself, so an idle host
 * has no timer running, and it reads nothing that a client can write.
 */

#include <linux/hrtimer.h>
#include <linux/weir.h>

#include "dev/ticker.h"

#define RUN_TICKS (NSEC_PER_SEC / WEIR_TICK_NS)

static struct hrtimer timer;
static u64 *word;
/* Raw, since the timer runs in hard interrupts: a deferred tick would leave a time stale. */
static DEFINE_RAW_SPINLOCK(ticker_lock);
static u64 ticks;
static u32 ticks_left;

static enum hrtimer_restart tick(struct hrtimer *unused)
{
	unsigned long flags;
	bool runs;

	raw_spin_lock_irqsave(&ticker_lock, flags);
	runs = --ticks_left;
	WRITE_ONCE(*word, runs ? ++ticks : 0);
	if (runs)
		hrtimer_forward_now(&timer, WEIR_TICK_NS);
	raw_spin_unlock_irqrestore(&ticker_lock, flags);
	return runs ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

void weir_ticker_start(void)
{
	raw_spin_lock_irq(&ticker_lock);
	if (!ticks_left) {
		hrtimer_start(&timer, WEIR_TICK_NS, HRTIMER_MODE_REL_HARD);
		WRITE_ONCE(*word, ++ticks);
	}
	ticks_left = RUN_TICKS;
	raw_spin_unlock_irq(&ticker_lock);
}

void *weir_ticker_page(void)
{
	return word;
}

int weir_ticker_init(void)
{
	/* This clock counts a suspend, so the word changes as soon as the host resumes. */
	hrtimer_setup(&timer, tick, CLOCK_BOOTTIME, HRTIMER_MODE_REL_HARD);
	word = (u64 *)get_zeroed_page(GFP_KERNEL);
	return word ? 0 : -ENOMEM;
}

void weir_ticker_exit(void)
{
	hrtimer_cancel(&timer);
	free_page((unsigned long)word);
}
