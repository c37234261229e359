/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PAGE_PINS_H
#define WEIR_PAGE_PINS_H

#include "segment/segment.h"

struct weir_topic;
struct weir_user;

/* A run of a segment's cached pages, held for one reader. */
struct weir_page_pins {
	struct weir_user *user; /* the pages are charged to this user, and to @topic */
	struct weir_topic *topic;
	struct folio **folios;
	u32 nr;
	u32 capacity;
	u32 start; /* the bytes that they cover */
	u32 end;
};

/* The bytes of a segment that a reader wants: keep <= position <= needed <= published. */
struct weir_pin_range {
	u32 keep; /* those before this are no longer in use */
	u32 position; /* where it is */
	u32 needed; /* it cannot go on with less */
	u32 published;
};

/*
 * Move @pins along @segment, reading pages in as needed. Returns the position up to which the
 * segment is safe to read through a mapping, from @range.keep on. That falls short at a page that
 * cannot be read, at the file's end, and at the user's or the topic's limit.
 */
u32 weir_page_pins_move(struct weir_page_pins *pins, struct weir_segment *segment,
			struct weir_pin_range range);
void weir_page_pins_release(struct weir_page_pins *pins);

/*
 * Read in and hold the page in which a direct producer will write next, if it has earlier records.
 * Later pages are not on the disk yet. Takes @lock, the partition's. -EIO if it cannot be read.
 */
int weir_pin_last_page(struct weir_segment *segment, spinlock_t *lock);

#endif /* WEIR_PAGE_PINS_H */
