/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A staging ring and its WEIR_NEED_WAKEUP handshake. Stores to the entries, the head and the flag
 * wait in buffers, and reach memory in any order, unless a release or a barrier waits for them.
 */

#include "properties.pml"

#define RECORDS BOUND(4, 12)
#define RING_SIZE 3

/* Shared memory. An entry is its record's number, from 1. */
byte ring[RING_SIZE];
byte head;
byte done;
bool need_wakeup = true;

/* Stores on their way there; 0 is none. */
byte buffered_entries[RING_SIZE];
byte buffered_head;
byte buffered_flag; /* the value plus 1 */

/* struct weir_staging in the module */
byte drained;
bool locked;
bool work_queued;
bool orphaned;

byte accepted;
bool dead;
bool in_kernel;

#define ENTRIES_STORED !(buffered_entries[0] || buffered_entries[1] || buffered_entries[2])

active proctype memory()
{
	do
	:: atomic { buffered_entries[0] -> ring[0] = buffered_entries[0]; buffered_entries[0] = 0 }
	:: atomic { buffered_entries[1] -> ring[1] = buffered_entries[1]; buffered_entries[1] = 0 }
	:: atomic { buffered_entries[2] -> ring[2] = buffered_entries[2]; buffered_entries[2] = 0 }
	:: atomic { buffered_head -> head = buffered_head; buffered_head = 0 }
	:: atomic { buffered_flag -> need_wakeup = buffered_flag - 1; buffered_flag = 0 }
	od
}

inline mutex_lock()
{
	atomic {
		!locked;
		locked = true
	}
}

inline mutex_unlock()
{
	atomic {
		!buffered_flag;
		locked = false
	}
}

inline set_need_wakeup(need)
{
	buffered_flag = need + 1
}

inline drain()
{
	limit = head; /* read_head() */
	do
	:: atomic { drained < limit -> /* copy_records() */
		check(record_doubled, !ring[drained % RING_SIZE] ||
				      ring[drained % RING_SIZE] > drained);
		check(record_lost, ring[drained % RING_SIZE] == drained + 1);
		drained++
	}
	:: else ->
		break
	od;
	limit = 0
}

active proctype linger_work()
{
	byte before, limit;
	bool again;

	do
	:: atomic { work_queued ->
		work_queued = false
	};
		mutex_lock();
		before = drained;
		if
		:: !orphaned ->
			drain()
		:: else
		fi;
		again = drained != before;
		if
		:: !again ->
			set_need_wakeup(true);
#ifndef NO_KERNEL_BARRIER
			!buffered_flag; /* smp_mb() */
#endif
#ifndef NO_SECOND_HEAD
			again = head != before
#endif
		:: else
		fi;
		if
		:: again && !orphaned ->
			set_need_wakeup(false);
			work_queued = true /* drain_later() */
		:: else
		fi;
		mutex_unlock()
	od
}

active proctype round_put()
{
	do
	:: atomic { done < drained ->
		done++
	}
	od
}

/* weir_staging_drain() in the module. A system call sees its own caller's stores. */
inline ioctl_drain(linger)
{
	atomic {
		!dead && ENTRIES_STORED && !buffered_head;
		in_kernel = true
	};
	mutex_lock();
	if
	:: linger ->
		set_need_wakeup(false);
		work_queued = true
	:: else ->
		drain()
	fi;
	mutex_unlock();
	in_kernel = false
}

inline weir_staging_publish()
{
#ifndef NO_HEAD_RELEASE
	ENTRIES_STORED; /* the release */
#endif
	atomic {
		!dead;
		buffered_head = staged
	};
#ifndef NO_PRODUCER_BARRIER
	!buffered_head; /* the load of the flag cannot pass this store */
#endif
	if
	:: true -> /* weir_staging_drain(), at any batch size */
		ioctl_drain(false)
#ifdef NO_RING
	:: true
#else
	:: need_wakeup -> /* weir_staging_notify() */
		ioctl_drain(true)
	:: !need_wakeup
#endif
	fi
}

inline find_staging_room()
{
	reusable = done;
	if
	:: staged - reusable == RING_SIZE ->
		ioctl_drain(false);
		done > reusable;
		reusable = done
	:: else
	fi
}

active proctype producer()
{
	byte staged, reusable, limit;

	do
	:: staged < RECORDS ->
#ifndef NO_ROOM_CHECK
		if
		:: staged - reusable == RING_SIZE ->
			find_staging_room()
		:: else
		fi;
#endif
		atomic { /* weir_staging_add() */
			!dead;
			buffered_entries[staged % RING_SIZE] = staged + 1;
			staged++
		};
		weir_staging_publish();
		atomic {
			!dead;
			accepted = staged
		}
	:: else ->
		break
	od
}

/* The producer lives on, or is killed at any step outside the kernel. */
active proctype mishap()
{
	byte limit;

	if
	:: skip
	:: atomic { !in_kernel ->
		dead = true
	};
		ENTRIES_STORED && !buffered_head;
		/* weir_staging_hand_over() */
		mutex_lock();
		orphaned = true;
		work_queued = false;
#ifndef NO_LAST_DRAIN
		drain();
#endif
		mutex_unlock()
	fi
}

active proctype judge()
{
accept_while_others_run:
	timeout;
	check(lost_wake_up, dead || done == RECORDS);
	check(record_lost, !dead || done >= accepted)
}
