// SPDX-License-Identifier: GPL-2.0
/*
 * What a cache line allows: a ring of bare records behind one tail word, which is claimed and
 * published by compare-and-swap. No headers, no clock, no segments. An address is a file in
 * tmpfs, and the record size is a power of two.
 *
 *	patience=N	idle turns before each look at the tail word
 *	ahead=1		ask for cache lines ahead, as libweir does
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <weir/env.h>

#include "end.h"

#define RING_BYTES (8UL << 20)
#define HELD (1ULL << 63)
#define USUAL_SIZE 128
#define AHEAD 1024
#define CACHE_LINE 64

struct ring {
	_Alignas(128) uint64_t tail;
	_Alignas(128) uint64_t read;
	_Alignas(128) char bytes[RING_BYTES];
};

struct outlet {
	struct ring *ring;
	uint64_t room_until;
	uint64_t tail;
	bool ahead;
};

struct inlet {
	struct ring *ring;
	uint64_t at;
	long patience;
	bool ahead;
};

static struct ring *map_ring(const char *path)
{
	int fd = (int)MUST(open(path, O_RDWR));
	struct ring *ring;

	MUST(ftruncate(fd, sizeof(*ring)));
	ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (ring == MAP_FAILED)
		failed(-1, path);
	close(fd);
	return ring;
}

struct outlet *open_outlet(const char *address)
{
	struct outlet *outlet = need(calloc(1, sizeof(*outlet)));

	outlet->ring = map_ring(address);
	outlet->room_until = RING_BYTES;
	outlet->ahead = number_option("ahead", 0);
	return outlet;
}

static __always_inline void swap_tail(struct ring *ring, uint64_t from, uint64_t to)
{
	if (!__atomic_compare_exchange_n(&ring->tail, &from, to, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_RELAXED))
		failed(-EBUSY, "a second sender");
}

static __always_inline void fetch_line(const uint8_t *at, bool to_write)
{
	if (!to_write)
		__builtin_prefetch(at);
	else
#ifdef __x86_64__
		__asm__ __volatile__("prefetchw (%0)" : : "r"(at));
#else
		__builtin_prefetch(at, 1);
#endif
}

static __always_inline void fetch(struct ring *ring, uint64_t at, bool to_write)
{
	fetch_line((uint8_t *)ring->bytes + at % RING_BYTES, to_write);
	fetch_line((uint8_t *)ring->bytes + at % RING_BYTES + CACHE_LINE, to_write);
}

static __always_inline void send_sized(struct outlet *outlet, struct turn *turn, uint64_t count,
				       size_t size, bool ahead)
{
	struct ring *ring = outlet->ring;

	while (count--) {
		const struct card *card = draw(turn);
		uint64_t tail = ahead ? outlet->tail : weir_once(ring->tail);

		while (tail + size > outlet->room_until)
			outlet->room_until = __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) +
					     RING_BYTES;
		swap_tail(ring, tail, tail | HELD);
		memcpy(ring->bytes + tail % RING_BYTES, card->record, size);
		swap_tail(ring, tail | HELD, tail + size);
		if (ahead) {
			outlet->tail = tail + size;
			fetch(ring, tail + AHEAD, true);
		}
	}
}

void send_records(struct outlet *outlet, struct turn *turn, uint64_t count)
{
	/* A copy of a size that the compiler knows is the quickest. */
	if (turn->card->length != USUAL_SIZE)
		send_sized(outlet, turn, count, turn->card->length, outlet->ahead);
	else if (outlet->ahead)
		send_sized(outlet, turn, count, USUAL_SIZE, true);
	else
		send_sized(outlet, turn, count, USUAL_SIZE, false);
}

void flush_outlet(struct outlet *outlet)
{
	(void)outlet;
}

struct inlet *open_inlet(const char *address)
{
	struct inlet *inlet = need(calloc(1, sizeof(*inlet)));

	inlet->ring = map_ring(address);
	inlet->patience = number_option("patience", 0);
	inlet->ahead = number_option("ahead", 0);
	return inlet;
}

void receive_records(struct inlet *inlet, struct sink *sink)
{
	struct ring *ring = inlet->ring;
	size_t size = next_length(sink);
	uint64_t at = inlet->at;

	while (sink->owed) {
		uint64_t tail;

		for (volatile long i = 0; i < inlet->patience; i++)
			continue;
		tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) & ~HELD;
		if (tail == at)
			continue;
		for (; at < tail; at += size) {
			if (inlet->ahead && at + AHEAD < tail)
				fetch(ring, at + AHEAD, false);
			check(sink, ring->bytes + at % RING_BYTES, size);
		}
		__atomic_store_n(&ring->read, at, __ATOMIC_RELEASE);
	}
	inlet->at = at;
}
