/* SPDX-License-Identifier: GPL-2.0 */
/* The module's side of a partition. */

#define OPEN segments[open]

inline spin_lock()
{
	preempt();
	!lock_owner && RUNNING;
	lock_owner = ME
}

/* Clients change the tail word without the lock. */
inline before_tail_access()
{
	if
	:: open ->
		preempt()
	:: else
	fi
}

inline spin_unlock()
{
	room = 0;
	must_wait = false;
	lock_owner = 0
}

/* Wait until the lock is free. That stands for holding it, up to the next preemption. */
inline look_under_lock()
{
	preempt();
	!lock_owner
}

inline weir_partition_wake()
{
	sleepers = 0
}

inline weir_partition_arm()
{
	sleepers = sleepers | BIT(ME)
}

inline forget_claim()
{
	contended = 0;
	overdue = false
}

inline weir_segment_put(file)
{
	if
	:: file ->
		segments[file].refs--;
		segments[file].id = (segments[file].refs -> segments[file].id : 0)
	:: else
	fi
}

inline grow(file)
{
	check(record_doubled, !(logged & BIT(segments[file].bytes[segments[file].length])));
	log[ring_end] = segments[file].bytes[segments[file].length];
	logged = logged | BIT(log[ring_end]);
	segments[file].length++;
	ring_end++
}

/* With honest clients this is all of weir_tail_observe() too. */
inline catch_up()
{
	before_tail_access();
	do
	:: !kernel_writing && OPEN.length < LENGTH(OPEN.tail) ->
		grow(open)
	:: else ->
		break
	od
}

inline weir_tail_seal()
{
	if
	:: open ->
#ifndef NO_SEALED_FLAG
		preempt();
		OPEN.tail = OPEN.tail | SEALED;
#endif
#ifndef NO_LAST_CATCH_UP
		catch_up();
#endif
		preempt();
		OPEN.tail = OPEN.length | SEALED;
		open = 0;
		appender_in_line = false;
		forget_claim();
		weir_partition_wake();
		appender_kicked = appender_kicked || queued
	:: else
	fi
}

inline weir_tail_watch()
{
#ifndef NO_WAITERS
	before_tail_access();
	OPEN.tail = (open -> OPEN.tail | WAITERS : 0);
#endif
#ifndef NO_SECOND_LOOK
	catch_up();
#endif
	skip
}

inline weir_tail_publish(file, count, holder)
{
	preempt();
#ifdef NO_KEPT_WANTS
	flags = segments[file].tail & (count -> 0 : WAITERS);
#else
	flags = segments[file].tail & ((holder -> KERNEL_WANTS : 0) | (count -> 0 : WAITERS));
#endif
	preempt();
	if
	:: count ->
		told[record] = offset + 1;
		grow(file)
	:: else
	fi;
	segments[file].tail = segments[file].length | flags;
	appender_in_line = appender_in_line && holder;
	kernel_writing = false;
	forget_claim();
#ifndef NO_WAKE
	weir_partition_wake();
#endif
#ifndef NO_APPENDER_KICK
	appender_kicked = appender_kicked || (flags & KERNEL_WANTS);
#endif
	flags = 0
}

inline weir_tail_fence()
{
#ifdef NO_SEAL_AT_FENCE
	OPEN.tail = OPEN.tail & ~AS_HOLDER(3);
	forget_claim()
#else
	weir_tail_seal()
#endif
}

inline weir_tail_contend()
{
	weir_tail_watch();
	before_tail_access();
	if
	:: HOLDER(OPEN.tail) ->
		overdue = overdue && contended == (OPEN.length | OPEN.tail & AS_HOLDER(3));
		contended = OPEN.length | OPEN.tail & AS_HOLDER(3);
		must_wait = !overdue
	:: else ->
		forget_claim()
	fi;
	if
	:: contended && !must_wait ->
		weir_tail_fence()
	:: else
	fi
}

inline activate_spare()
{
	open = spare;
	spare = 0;
	OPEN.base = ring_end;
#ifndef NO_TAIL_RESET
	OPEN.tail = (sleepers -> WAITERS : 0);
#endif
	ring[nr] = open;
	nr++;
	appender_kicked = true;
	room = open
}

inline weir_tail_make_room()
{
	catch_up();
	if
	:: open && OPEN.length < SEGMENT_SIZE ->
		room = open
	:: !(open && OPEN.length < SEGMENT_SIZE) && spare ->
		weir_tail_seal();
		activate_spare()
	:: else
	fi
}

/* weir_cursor_lease(), but for its fence */
inline move_lease(cursor, file)
{
	segments[file].refs = (file -> segments[file].refs + 1 : 0);
	weir_segment_put(leases[cursor]);
	leases[cursor] = file
}

/* All of it, for a producer that lets go */
inline end_lease(cursor)
{
#ifndef NO_FENCE_AT_CLOSE
	before_tail_access();
	if
	:: leases[cursor] == open && HOLDER(OPEN.tail) == cursor ->
		weir_tail_fence()
	:: else
	fi;
#endif
	move_lease(cursor, 0)
}

inline weir_append_ask()
{
	room_wanted = true;
	appender_kicked = true;
	tickets = tickets | BIT(ME);
	unseen = unseen | BIT(ME);
	unanswered = unanswered | BIT(ME)
}

inline find_room()
{
	catch_up();
	before_tail_access();
	if
	:: HOLDER(OPEN.tail) ->
		weir_tail_contend()
	:: else
	fi;
	if
	:: !must_wait ->
		catch_up();
		before_tail_access();
		if
		:: kernel_writing
		:: !kernel_writing && (OPEN.tail & KERNEL_WANTS) ->
			appender_kicked = true
		:: else ->
			weir_tail_make_room();
			if
			:: !room && (!(tickets & BIT(ME)) ||
				     !(unanswered & BIT(ME)) && !room_wanted) ->
				weir_append_ask()
			:: else
			fi
		fi
	:: else
	fi
}

/* Leaves the caller with a lease, or armed. */
inline weir_direct_roll()
{
	spin_lock();
	end_lease(ME);
	find_room();
	if
	:: room ->
		tickets = tickets & ~BIT(ME);
		move_lease(ME, room)
	:: else ->
		weir_partition_arm()
	fi;
	spin_unlock()
}

inline weir_direct_publish(count)
{
	spin_lock();
	catch_up();
	before_tail_access();
	if
#ifdef NO_HOLDER_CHECK
	:: open && OPEN.length < SEGMENT_SIZE ->
#else
	:: open && open == leases[ME] && !kernel_writing && HOLDER(OPEN.tail) == ME ->
#endif
		weir_tail_publish(open, count, ME)
	:: else
	fi;
	spin_unlock()
}

#define HAS_NEWS (next_to_read < ring_end || leases[ME] && leases[ME] != open)

inline weir_cursor_poll()
{
	spin_lock();
	catch_up();
	if
	:: !HAS_NEWS ->
		weir_tail_watch()
	:: else
	fi;
	if
	:: !HAS_NEWS ->
		weir_partition_arm();
#ifdef NO_HELD_CHECK
		appender_kicked = appender_kicked || queued
#else
		appender_kicked = appender_kicked || queued && !appender_held
#endif
	:: else
	fi;
	spin_unlock()
}

/* weir_locate() and find_segment(). An overrun moves the reader on at once. */
inline weir_locate()
{
	spin_lock();
	catch_up();
	if
	:: nr && next_to_read < segments[ring[0]].base ->
		next_to_read = segments[ring[0]].base
	:: nr && next_to_read >= segments[ring[0]].base ->
		position = nr - 1;
		do
		:: segments[ring[position]].base > next_to_read ->
			position--
		:: else ->
			break
		od;
		mapped = (next_to_read < ring_end || open -> ring[position] : 0);
		position = (mapped -> next_to_read - segments[mapped].base : 0);
		segment_id = segments[mapped].id;
		drained = !mapped
	:: else ->
		drained = true
	fi;
#ifndef NO_WALK_REFERENCE
	segments[mapped].refs = (mapped -> segments[mapped].refs + 1 : 0);
#endif
	if
	:: leases[ME] != mapped ->
		move_lease(ME, 0)
	:: else
	fi;
	spin_unlock()
}

inline fetch_once()
{
	weir_locate();
	spin_lock();
	move_lease(ME, mapped);
	in_hand = segments[mapped].length;
	watching = mapped && mapped == open;
	spin_unlock();
#ifndef NO_WALK_REFERENCE
	preempt();
	weir_segment_put(mapped); /* weir_walk_end() */
#endif
	skip
}

inline retire_oldest()
{
	segment = ring[0];
	for (position : 1 .. BUDGET - 1) {
		ring[position - 1] = ring[position]
	};
	position = 0;
	nr--;
	ring[nr] = 0
}

inline make_way()
{
	spin_lock();
	if
	:: nr == BUDGET ->
		retire_oldest()
	:: else
	fi;
	spin_unlock();
#ifndef NO_LEASE_CHECK
	preempt();
	if
	:: segments[segment].refs > 1 ->
		weir_segment_put(segment);
		segment = 0
	:: else
	fi;
#endif
	skip
}

inline prepare()
{
	look_under_lock();
	if
	:: !spare ->
		make_way();
		if
		:: segment -> /* weir_segment_recycle() */
			segments[segment].length = 0
		:: else -> /* weir_segment_create() */
			check(model_too_small, last_file_id < FILES);
			last_file_id++;
			segment = last_file_id;
			segments[segment].refs = 1
		fi;
		last_id++;
		segments[segment].id = last_id;
		spin_lock();
		spare = segment;
		segment = 0;
		spin_unlock()
	:: else
	fi
}

inline set_kernel_wants()
{
	preempt();
#ifndef NO_KERNEL_WANTS
	OPEN.tail = OPEN.tail | KERNEL_WANTS;
#endif
	appender_in_line = true
}

/* claim() in kmod/log/append.c */
inline appender_claim()
{
	catch_up();
	if
	:: open ->
		set_kernel_wants();
#ifndef NO_CONTEND
		weir_tail_contend()
#endif
	:: else
	fi;
	if
	:: !must_wait ->
		weir_tail_make_room();
		if
		:: room ->
			set_kernel_wants();
			kernel_writing = true
		:: else ->
			weir_tail_seal()
		fi
	:: else
	fi
}

inline append_once()
{
	spin_lock();
	appender_claim();
	held = must_wait;
	segment = room;
	if
	:: segment ->
		position = OPEN.length;
		offset = ring_end;
		intend_write(APPENDER, segment, position)
	:: else
	fi;
	spin_unlock();
	if
	:: held
	:: !held && !segment ->
		prepare()
	:: segment ->
		preempt();
		write_batch(APPENDER, segment, position, record); /* weir_file_write() */
		spin_lock();
		weir_tail_publish(segment, 1, 0);
		spin_unlock();
		spin_lock();
		queued--; /* weir_pending_appended() */
		spin_unlock();
		due--;
		record++;
		segment = 0;
		position = 0;
		offset = 0
	fi
}

inline answer()
{
	spin_lock();
	appender_held = held;
	unanswered = unseen;
	room_wanted = room_wanted && (held || unseen);
	if
	:: contended ->
		weir_tail_contend()
	:: else
	fi;
	weir_partition_wake();
	spin_unlock()
}

inline weir_append_run()
{
	/* append_pending() */
	do
	:: due && !held ->
		append_once()
	:: else ->
		break
	od;
	/* provide_room() */
	look_under_lock();
	if
	:: !held && room_wanted ->
		prepare()
	:: else
	fi;
	answer();
#if SPARE_AHEAD
	/* weir_space_prepare_ahead() */
	if
	:: !held ->
		spin_lock();
		catch_up();
		held = !open || spare;
		spin_unlock();
		if
		:: !held ->
			prepare()
		:: else
		fi
	:: else
	fi;
#endif
	held = false
}
