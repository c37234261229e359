/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The validator's rules for a staging ring, which its producer may be changing meanwhile.
 * A place @at is less than twice the ring's @size, and wraps around.
 */
#ifndef WEIR_STAGED_H
#define WEIR_STAGED_H

#include <weir/format.h>

#define WEIR_STAGED_MIN (sizeof(struct weir_staged) + sizeof(struct weir_record_header))

static inline void weir_staged_copy(const __u8 *ring, __u32 size, __u32 at, void *to, __u32 length)
{
	__u32 first;

	at -= at >= size ? size : 0;
	first = length < size - at ? length : size - at;
	memcpy(to, ring + at, first);
	memcpy((__u8 *)to + first, ring, length - first);
	/* The copy is what gets checked, and the ring is not read again. */
	weir_fetched(to);
}

/* Fetch the length, topic and partition of the entry at @at, which may be @room bytes long. */
static inline bool weir_staged_parse(const __u8 *ring, __u32 size, __u32 at, __u64 room,
				     struct weir_staged *header)
{
	weir_staged_copy(ring, size, at, header, offsetof(struct weir_staged, cookie));
	return header->length >= WEIR_STAGED_MIN && header->length % 8 == 0 &&
	       header->length <= room;
}

/* Copy that entry's record of @length bytes, and check the copy: 0, -EBADMSG or -EMSGSIZE. */
static inline int weir_staged_take(const __u8 *ring, __u32 size, __u32 at, void *to, __u32 length,
				   __u32 max_record)
{
	weir_staged_copy(ring, size, at + sizeof(struct weir_staged), to, length);
	return weir_record_check((struct weir_span){ to, length }, max_record);
}

#endif /* WEIR_STAGED_H */
