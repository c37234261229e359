// SPDX-License-Identifier: GPL-2.0
/* Arguments that are mostly valid, since a call that is refused at once tests little. */
#include <stdio.h>
#include <string.h>
#include <weir/format.h>

#include "actor.h"

uint32_t odd_number(struct actor *actor, uint32_t old)
{
	uint32_t power = 1U << below(actor, 32);

	switch (below(actor, 8)) {
	case 0:
		return 0;
	case 1:
		return ~0U - below(actor, 9);
	case 2:
		return power - below(actor, 2);
	case 3:
		return old ^ power;
	case 4:
		return old + 8 * below(actor, 9) - 32;
	case 5:
		return old + below(actor, 3) - 1;
	case 6:
		return below(actor, 8);
	default:
		return random_next(&actor->random);
	}
}

void garble(struct actor *actor, void *bytes, size_t size)
{
	char *at = (char *)bytes + below(actor, size / 4) * 4;
	uint32_t word;

	memcpy(&word, at, sizeof(word));
	word = odd_number(actor, word);
	memcpy(at, &word, sizeof(word));
}

void *some_pointer(struct actor *actor, void *valid)
{
	if (!rarely(actor, 24))
		return valid;
	switch (below(actor, 5)) {
	case 0:
		return NULL;
	case 1:
		return (void *)-4096L;
	case 2:
		return actor->buffer + BUFFER_SIZE - 1 - below(actor, 64);
	default:
		/* The module then faults on its own pages, under whatever locks it holds. */
		return window(actor->kit, below(actor, REGIONS));
	}
}

uint64_t some_address(struct actor *actor, void *valid)
{
	return (uintptr_t)some_pointer(actor, valid);
}

uint64_t some_deadline(struct actor *actor)
{
	if (rarely(actor, 4))
		return 0;
	return rarely(actor, 4) ? WEIR_FOREVER : deadline_in(below(actor, 100));
}

uint32_t some_partition(struct actor *actor)
{
	return below(actor, rarely(actor, 8) ? 4 : 2);
}

uint32_t some_cursor(struct actor *actor, enum role role)
{
	return below(actor, actor->kit->cursors[role] ?: 1);
}

int some_descriptor(struct actor *actor)
{
	return actor->kit->fds[below(actor, ROLES)];
}

/* A group keeps to one way of sharing, or most who join it would be refused. */
void some_group(struct actor *actor, char *name, enum weir_sharing sharing)
{
	sprintf(name, "group-%u", rarely(actor, 16) ? below(actor, 8) : sharing);
}

static char *add_bytes(struct actor *actor, char *at, uint32_t length)
{
	memset(at, 'a' + below(actor, 26), length);
	return at + length;
}

static char *add_number(char *at, uint32_t number)
{
	__le32 word = weir_to_le32(number);

	return mempcpy(at, &word, sizeof(word));
}

static char *add_padding(char *at, const char *start)
{
	size_t length = weir_pad(at - start) - (at - start);

	return (char *)memset(at, 0, length) + length;
}

/* One header that makes a job due soon, in the past, in years or at no valid time. */
static char *add_delay(struct actor *actor, char *at)
{
	static const char *const values[] = { "1", "50", "900", "60000", "4000000000000", "x", "" };
	const char *value = values[below(actor, sizeof(values) / sizeof(*values))];
	const char *name = rarely(actor, 3) ? WEIR_HEADER_AT : WEIR_HEADER_DELAY;

	at = add_number(add_number(add_number(at, 1), strlen(name)), strlen(value));
	return mempcpy(mempcpy(at, name, strlen(name)), value, strlen(value));
}

uint32_t some_record(struct actor *actor, void *start)
{
	uint32_t extras = WEIR_RECORD_EVENT_TIME | WEIR_RECORD_KEY | WEIR_RECORD_HEADERS;
	uint32_t flags = rarely(actor, 2) ? below(actor, 16) & extras : 0;
	uint32_t length = below(actor, rarely(actor, 2) ? 32 : RECORD_ROOM - 128);
	uint32_t word = below(actor, 16);
	char *first = (char *)start + sizeof(struct weir_record_header), *at = first;

	if ((flags & WEIR_RECORD_KEY) && rarely(actor, 4)) {
		flags |= WEIR_RECORD_NO_VALUE;
		length = 0;
	}
	if (flags & WEIR_RECORD_EVENT_TIME)
		at = add_bytes(actor, at, 8);
	if (flags & WEIR_RECORD_KEY)
		at = add_bytes(actor, add_number(at, word), word);
	if ((flags & WEIR_RECORD_HEADERS) && rarely(actor, 2))
		at = add_delay(actor, at);
	else if (flags & WEIR_RECORD_HEADERS)
		at = add_bytes(actor, add_number(add_number(add_number(at, 1), 4), word), 4 + word);
	at = add_padding(at, first);
	add_number(add_number(start, length), flags | (at - first) / 8 << WEIR_RECORD_EXTRAS_SHIFT);
	if (rarely(actor, 48))
		garble(actor, start, at - (char *)start);
	return add_padding(add_bytes(actor, at, length), first) - (char *)start;
}
