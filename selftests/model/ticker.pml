/* SPDX-License-Identifier: GPL-2.0 */
/* Two producers share clock reads while the ticker runs. Either may stall or die at any step. */

#include "properties.pml"

#define RECORDS BOUND(2, 3)
#define PERIODS BOUND(4, 5)
#define RUN_TICKS 2

byte now; /* in the ticker's periods */
byte word, ticks, ticks_left;
bool timer_pending;
byte stamped[2]; /* the time in each producer's last full batch */

inline weir_ticker_start()
{
	d_step {
		if
		:: !ticks_left ->
			ticks++;
			word = ticks;
			timer_pending = true
		:: else
		fi;
		ticks_left = RUN_TICKS
	}
}

inline tick()
{
	ticks_left--;
	ticks++;
	word = ticks;
	timer_pending = ticks_left > 0;
#ifndef NO_STOP_MARK
	word = (ticks_left -> word : 0);
#endif
	skip
}

active [2] proctype producer()
{
	byte sent, seen;

	do
	:: atomic { /* weir_direct_may_be_short() */
		sent < RECORDS && seen && word == seen;
		check(stale_time, stamped[_pid] == now);
		sent++
	}
	:: sent < RECORDS -> /* weir_direct_read_clock() */
#ifdef NO_TICK_FIRST
		stamped[_pid] = now;
		seen = word;
#else
		seen = word;
		stamped[_pid] = now;
#endif
		sent++;
		if
		:: !seen ->
			weir_ticker_start()
		:: true
		fi
	:: break
	od
}

active proctype clock()
{
	do
	:: d_step {
		now < PERIODS;
		now++;
		if
		:: timer_pending ->
			tick()
		:: else
		fi
	}
	:: else ->
		break
	od
}

active proctype judge()
{
accept_while_others_run:
	timeout;
	check(lost_wake_up, !word || timer_pending)
}
