/* SPDX-License-Identifier: GPL-2.0 */
/* Who acts on the partition. The model that includes this says how many, and what befalls them. */

#include "state.pml"
#include "kernel.pml"
#include "library.pml"

active [PRODUCERS] proctype producer()
{
	byte record = _pid * RECORDS + 1;
	byte mapped, segment_id, base_offset, seen, reference; /* struct weir_direct_partition */
	byte word, claim, offset, records, flags;

	atomic {
		do
		:: record <= ME * RECORDS ->
			send_direct()
		:: else ->
			break
		od;
		finished = finished | BIT(ME)
	}
}

#if READER
active proctype reader()
{
	byte mapped, segment_id, position, in_hand; /* struct weir_cursor */
	bool watching, drained;

	/* fill_batch() and weir_cursor_advance() */
	atomic {
		do
		:: position < in_hand ->
			lend()
		:: position >= in_hand && (watching || drained) ->
			if
			:: watching ->
				weir_cursor_look_at_tail()
			:: else
			fi;
			if
			:: position >= in_hand && (watching || drained) ->
				weir_consumer_sleep()
			:: else
			fi
		:: else ->
			fetch()
		od
	}
}
#endif

active proctype appender()
{
	byte record = PRODUCERS * RECORDS + 1;
	byte ages_left = AGES;
	byte due, segment, position, offset, flags;
	bool held;

	atomic {
		do
		:: appender_kicked && !lock_owner ->
			appender_kicked = false;
			unseen = 0;
			due = queued;
			weir_append_run();
			preempt()
		:: ages_left && OPEN.length -> /* weir_space_expire() */
			ages_left--;
			spin_lock();
			catch_up();
			weir_tail_seal();
			spin_unlock();
			preempt()
		od
	}
}

#if CHUNKS
active proctype submitter()
{
	byte chunks_left = CHUNKS;

	do
	:: atomic { /* weir_pending_submit() */
		chunks_left && !lock_owner;
		chunks_left--;
		queued++;
		appender_kicked = true
	}
	od
}
#endif

/*
 * The stall limit runs out for a holder that is stopped, and STALLS times for one that is only
 * slow.
 */
active proctype stall_timer()
{
	do
	:: atomic {
		contended && !overdue &&
			(stalls_left || fate == STOPPED && HOLDER(contended) == VICTIM);
		stalls_left = (stalls_left -> stalls_left - 1 : 0);
		overdue = true;
#ifndef NO_STALL_TIMER
		appender_kicked = true /* weir_work_due() */
#endif
	}
	od
}

#if MISHAP
/* At any step outside the lock, the first producer stops for good, or dies. */
active proctype mishap()
{
	atomic {
		lock_owner != VICTIM;
		if
		:: fate = STOPPED
		:: fate = DEAD;
			about_to_write[VICTIM] = 0;
			/* weir_cursor_close() */
			spin_lock();
			end_lease(VICTIM);
			sleepers = sleepers & ~BIT(VICTIM);
			spin_unlock()
		fi
	}
}
#endif

active proctype scheduler()
{
	do
	:: cpu?_
	od
}

active proctype judge()
{
	byte record;

accept_while_others_run:
	timeout;
	atomic {
		catch_up();
		for (record : 1 .. ALL_RECORDS) {
			check(record_lost, !told[record] || log[told[record] - 1] == record)
		};
		check(lost_wake_up, !lock_owner && !queued);
		check(lost_wake_up, (finished | (fate == ALIVE -> 0 : BIT(VICTIM))) ==
				    BIT(PRODUCERS + 1) - 2);
		check(lost_wake_up, !READER || next_to_read == ring_end)
	}
}
