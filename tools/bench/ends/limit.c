// SPDX-License-Identifier: GPL-2.0
/*
 * What a cache line allows: a ring of bare records behind one tail word, which is claimed and
 * published by compare-and-swap. No headers, no clock, no segments. An address is a file in
 * tmpfs, and the record size is a power of two.
 *
 *	backoff=N	idle turns before each look at the tail word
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

struct sender {
	struct ring *ring;
	uint64_t room_until;
	uint64_t tail;
	bool ahead;
};

struct receiver {
	struct ring *ring;
	uint64_t at;
	long backoff;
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

struct sender *open_sender(const char *address)
{
	struct sender *sender = need(calloc(1, sizeof(*sender)));

	sender->ring = map_ring(address);
	sender->room_until = RING_BYTES;
	sender->ahead = number_option("ahead", 0);
	return sender;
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

static __always_inline void send_sized(struct sender *sender, struct progress *progress,
				       uint64_t count, size_t size, bool ahead)
{
	struct ring *ring = sender->ring;

	while (count--) {
		const struct sample *sample = next_sample(progress);
		uint64_t tail = ahead ? sender->tail : weir_once(ring->tail);

		while (tail + size > sender->room_until)
			sender->room_until = __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE) +
					     RING_BYTES;
		swap_tail(ring, tail, tail | HELD);
		memcpy(ring->bytes + tail % RING_BYTES, sample->record, size);
		swap_tail(ring, tail | HELD, tail + size);
		if (ahead) {
			sender->tail = tail + size;
			fetch(ring, tail + AHEAD, true);
		}
	}
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	/* A copy of a size that the compiler knows is the quickest. */
	if (progress->sample->length != USUAL_SIZE)
		send_sized(sender, progress, count, progress->sample->length, sender->ahead);
	else if (sender->ahead)
		send_sized(sender, progress, count, USUAL_SIZE, true);
	else
		send_sized(sender, progress, count, USUAL_SIZE, false);
}

void flush_sender(struct sender *sender)
{
	(void)sender;
}

struct receiver *open_receiver(const char *address)
{
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));

	receiver->ring = map_ring(address);
	receiver->backoff = number_option("backoff", 0);
	receiver->ahead = number_option("ahead", 0);
	return receiver;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	struct ring *ring = receiver->ring;
	size_t size = next_length(sink);
	uint64_t at = receiver->at;

	while (sink->owed) {
		uint64_t tail;

		for (volatile long i = 0; i < receiver->backoff; i++)
			continue;
		tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) & ~HELD;
		if (tail == at)
			continue;
		for (; at < tail; at += size) {
			if (receiver->ahead && at + AHEAD < tail)
				fetch(ring, at + AHEAD, false);
			check(sink, ring->bytes + at % RING_BYTES, size);
		}
		__atomic_store_n(&ring->read, at, __ATOMIC_RELEASE);
	}
	receiver->at = at;
}
