/* SPDX-License-Identifier: GPL-2.0 */
/* The library's side of a partition. A mapping is a file's number, and outlives its lease. */

#define MAPPED segments[mapped]

inline touch_mapping()
{
	preempt();
	RUNNING;
	check(reused_in_use, MAPPED.id == segment_id)
}

/* @reference is the position of the last full batch plus 1, while short ones may follow it. */
inline weir_direct_see(value)
{
#ifndef NO_RIVAL_CHECK
	reference = (LENGTH(value) == LENGTH(seen) -> reference : 0);
#endif
	seen = value
}

#define IS_OURS(at) ((at) < LENGTH(claim) && (MAPPED.bytes[at] - 1) / RECORDS == _pid && \
		     told[MAPPED.bytes[at]] == base_offset + (at) + 1)

/* The ticker may have moved, and then the batch is a full one. */
inline weir_direct_may_be_short()
{
#if SHORT
	if
	:: reference ->
		check(wrong_reference, IS_OURS(reference - 1) && IS_OURS(LENGTH(claim) - 1))
	:: reference = 0
	fi;
#endif
	skip
}

/* weir_direct_swap(), to claim */
inline swap_in_holder()
{
	touch_mapping();
#ifdef NO_COMPARE
	MAPPED.tail = word;
#endif
	if
	:: MAPPED.tail == word ->
		check(appender_overtaken, !appender_in_line);
		claim = word | AS_HOLDER(ME);
		MAPPED.tail = claim;
		offset = base_offset + LENGTH(claim);
		intend_write(ME, mapped, LENGTH(claim))
	:: else ->
		word = MAPPED.tail
	fi
}

inline weir_direct_try_claim()
{
	if
	:: mapped && !(seen & TAKEN) && LENGTH(seen) < SEGMENT_SIZE ->
		word = seen;
		swap_in_holder();
		if
		:: !claim && word == (seen | WAITERS) ->
			swap_in_holder()
		:: else
		fi;
		weir_direct_see(word);
		word = 0
	:: else
	fi
}

/* A look that fails changes nothing shared, so one look stands for all. */
inline spin_for_claim()
{
	if
	:: mapped ->
		touch_mapping();
		weir_direct_see(MAPPED.tail);
		weir_direct_try_claim()
	:: else
	fi
}

/* lease() in lib/core/direct.c, around do_roll() */
inline lease()
{
#ifndef NO_FORGETTING
	reference = 0;
#endif
	do
	:: weir_direct_roll();
		if
		:: leases[ME] -> /* weir_mapping_move() */
			mapped = leases[ME];
			segment_id = MAPPED.id;
			base_offset = MAPPED.base;
			break
		:: else ->
			preempt()
		fi;
		if
		:: !(sleepers & BIT(ME))
		:: timeouts_left -> /* and the caller sends again */
			timeouts_left--;
#ifndef NO_MAPPING_RELEASE
			mapped = 0; /* weir_mapping_release() */
#endif
			break
		fi
	od
}

inline weir_direct_claim()
{
	do
	:: spin_for_claim();
		if
		:: claim ->
			break
		:: else ->
			lease()
		fi
	od
}

#ifdef NO_PUBLISH_BY_IOCTL
#define UNWATCHED true
#else
#define UNWATCHED !(claim & WAITERS)
#endif

inline weir_direct_publish_batch(count)
{
	seen = LENGTH(claim) + count;
	touch_mapping();
	if
	:: UNWATCHED && MAPPED.tail == claim ->
		MAPPED.tail = claim - AS_HOLDER(ME) + count;
		told[record] = (count -> offset + 1 : 0);
		claim = 0
	:: else
	fi;
	if
	:: claim -> /* weir_direct_publish_slowly() */
		weir_direct_publish(count)
	:: else
	fi
}

/* One round of send_direct(). With an abort, a reservation that the caller then sends again. */
inline send_direct()
{
	weir_direct_try_claim();
	if
	:: !claim ->
		weir_direct_claim()
	:: else
	fi;
	touch_mapping();
	weir_direct_may_be_short();
	write_batch(ME, mapped, LENGTH(claim), record); /* weir_encode() */
	if
	:: aborts_left ->
		aborts_left--;
		records = 0
	:: records = 1
	fi;
	weir_direct_publish_batch(records);
#if SHORT
#ifdef NO_PUBLISH_CHECK
	reference = (reference -> reference : offset - base_offset + 1);
#else
	reference = (reference || !told[record] -> reference : offset - base_offset + 1);
#endif
#endif
	claim = 0;
	offset = 0;
	records = 0;
	record = (told[record] -> record + 1 : record)
}

inline weir_cursor_look_at_tail()
{
	touch_mapping();
	in_hand = LENGTH(MAPPED.tail);
	watching = !(MAPPED.tail & SEALED)
}

inline lend()
{
	touch_mapping();
	check(published_changed, told[MAPPED.bytes[position]] == next_to_read + 1);
	position++;
	next_to_read++
}

/* fetch() in lib/core/cursor.c, with weir_cursor_forget() and adopt() */
inline fetch()
{
	mapped = 0;
	segment_id = 0;
	position = 0;
	in_hand = 0;
	fetch_once();
	drained = drained || mapped && position == in_hand && !watching
}

inline weir_consumer_sleep()
{
	weir_cursor_poll();
	!(sleepers & BIT(ME));
	drained = false
}
