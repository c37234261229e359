// SPDX-License-Identifier: GPL-2.0
#include "raw.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/format.h>

#include "check.h"

static int producer_on(int node)
{
	struct weir_producer_args args = { .acks = WEIR_ACKS_APPENDED, .linger_us = 60000000 };
	int handle = MUST(ioctl(node, WEIR_IOC_PRODUCER, &args));

	close(node);
	return handle;
}

int raw_producer(const struct topic *topic, int open_flags)
{
	return producer_on(topic_open(topic, open_flags));
}

int raw_consumer(const struct topic *topic)
{
	return raw_consumer_of_format(topic, WEIR_FORMAT_VERSION);
}

int raw_consumer_of_format(const struct topic *topic, uint32_t format)
{
	struct weir_consumer_args args = { .format = format };
	int node = topic_open(topic, O_RDONLY);
	int handle = MUST(ioctl(node, WEIR_IOC_CONSUMER, &args));

	close(node);
	return handle;
}

uint32_t raw_attach(int handle, uint32_t partition)
{
	struct weir_attach attach = { .partition = partition };

	MUST(ioctl(handle, WEIR_IOC_ATTACH, &attach));
	return attach.cursor;
}

void *raw_map(int handle, uint64_t region, size_t size, int protection)
{
	void *address = mmap(NULL, size, protection, MAP_SHARED, handle, region);

	if (address == MAP_FAILED)
		FAIL("cannot map %zu bytes of region %#llx: %m", size, (unsigned long long)region);
	return address;
}

struct weir_extent raw_fetch(int handle, uint32_t cursor, uint64_t offset)
{
	static char copy[64 * KIB];
	struct weir_fetch fetch = { .cursor = cursor,
				    .offset = offset,
				    .buffer = (uintptr_t)copy,
				    .buffer_size = sizeof(copy) };

	MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
	CHECK_EQ(0, fetch.gap.count);
	return fetch.extent;
}

struct weir_extent raw_roll(int handle, uint32_t cursor)
{
	struct weir_roll roll = {
		.cursor = cursor, .length = 256, .count = 1, .deadline = deadline_in(TIMEOUT_MS)
	};

	MUST(ioctl(handle, WEIR_IOC_ROLL, &roll));
	return roll.extent;
}

bool is_readable(const void *address)
{
	int ends[2], error;

	MUST(pipe(ends));
	error = ERRNO(write(ends[1], address, 1));
	close(ends[0]);
	close(ends[1]);
	CHECK(!error || error == EFAULT);
	return !error;
}

struct raw_ring raw_ring_on(int node)
{
	struct raw_ring ring = { .fd = producer_on(node), .size = 64 * KIB };
	struct weir_stage stage = { .size = ring.size };

	MUST(ioctl(ring.fd, WEIR_IOC_STAGE, &stage));
	ring.control = raw_map(ring.fd, WEIR_MAP_CONTROL, getpagesize(), PROT_READ | PROT_WRITE);
	ring.bytes = raw_map(ring.fd, WEIR_MAP_STAGING, 2 * ring.size, PROT_READ | PROT_WRITE);
	return ring;
}

struct raw_ring raw_ring_open(const struct topic *topic)
{
	return raw_ring_on(topic_open(topic, O_WRONLY));
}

struct weir_staged *raw_stage(struct raw_ring *ring, const char *value)
{
	struct weir_staged *entry = (void *)(ring->bytes + ring->control->head % ring->size);
	struct weir_record_header *record = (void *)(entry + 1);
	size_t length = sizeof(*entry) + sizeof(*record) + weir_pad(strlen(value));

	memset(entry, 0, length);
	entry->length = length;
	record->value_length = weir_to_le32(strlen(value));
	memcpy(record + 1, value, strlen(value));
	__atomic_store_n(&ring->control->head, ring->control->head + length, __ATOMIC_RELEASE);
	return entry;
}

int raw_drain(struct raw_ring *ring)
{
	struct weir_drain drain = { .position = ring->control->head,
				    .deadline = deadline_in(TIMEOUT_MS) };

	return ERRNO(ioctl(ring->fd, WEIR_IOC_DRAIN, &drain));
}
