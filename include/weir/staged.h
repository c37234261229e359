/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The validator's rules for a staging ring, which its producer may be changing meanwhile.
 * A place @at is less than twice the ring's @size, and wraps around.
 */
#ifndef WEIR_STAGED_H
#define WEIR_STAGED_H

#include <weir/format.h>

#define WEIR_STAGED_MIN (sizeof(struct weir_staged) + sizeof(struct weir_record_header))

/* A record up to the second length is copied in steps of the first, which beats a memcpy(). */
#define WEIR_STAGED_STEP 32
#define WEIR_STAGED_SMALL 320

static inline __u32 weir_staged_wrap(__u32 size, __u32 at)
{
	return at < size ? at : at - size;
}

/* Fetch the length, topic and partition of the entry at @at, which may be @room bytes long. */
static inline bool weir_staged_parse(const __u8 *ring, __u32 size, __u32 at, __u64 room,
				     struct weir_staged *header)
{
	/* Places and sizes are multiples of 8, so the ring cannot end among these fields. */
	const struct weir_staged *shared = (const void *)(ring + weir_staged_wrap(size, at));

	header->length = weir_once(shared->length);
	header->topic = weir_once(shared->topic);
	header->partition = weir_once(shared->partition);
	return header->length >= WEIR_STAGED_MIN && header->length % 8 == 0 &&
	       header->length <= room;
}

/* The kernel's memcpy() may be a string instruction, which takes twice as long for a log line. */
static inline void weir_staged_copy(__u8 *to, const __u8 *from, size_t length)
{
	size_t last = length - WEIR_STAGED_STEP;

	if (length < WEIR_STAGED_STEP || length > WEIR_STAGED_SMALL) {
		memcpy(to, from, length);
		return;
	}
	for (size_t done = 0; done < last; done += WEIR_STAGED_STEP)
		memcpy(to + done, from + done, WEIR_STAGED_STEP);
	memcpy(to + last, from + last, WEIR_STAGED_STEP);
}

/*
 * Copy that entry's record of @length bytes, and give weir_record_check() of the copy. If it has an
 * event time, set *@event_times.
 */
static inline int weir_staged_take(const __u8 *ring, __u32 size, __u32 at, void *to, __u32 length,
				   __u32 max_record, bool *event_times)
{
	const struct weir_record_header *header = to;
	__u32 value_length;

	at = weir_staged_wrap(size, at + sizeof(struct weir_staged));
	if (at + length <= size) {
		weir_staged_copy(to, ring + at, length);
	} else {
		memcpy(to, ring + at, size - at);
		memcpy((__u8 *)to + (size - at), ring, length - (size - at));
	}
	/* The copy is what gets checked, and the ring is not read again. */
	weir_fetched(to);

	/* Most records are a value and nothing else, which leaves only its length to check. */
	value_length = weir_le32(header->value_length);
	if (!header->info && value_length <= max_record &&
	    sizeof(*header) + weir_pad(value_length) == length)
		return 0;
	if (weir_le32(header->info) & WEIR_RECORD_EVENT_TIME)
		*event_times = true;
	return weir_record_check((struct weir_span){ to, length }, max_record);
}

#endif /* WEIR_STAGED_H */
