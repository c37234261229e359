// SPDX-License-Identifier: GPL-2.0
/* Each refusal of each ioctl and mapping, with its exact errno, and how structs grow. */
#include "common/kernel.h"

#define PAGE ((uint32_t)getpagesize())

/* One record in partition 0 of 2. The producer and the consumer each have cursor 0 there. */
FIXTURE(abi)
{
	struct topic topic;
	int node, read_only, write_only, producer, consumer;
};

FIXTURE_SETUP(abi)
{
	scratch_begin();
	topic_create(&self->topic, SETTINGS(SMALL_RING, .partitions = 2,
					    .flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT));
	self->node = topic_open(&self->topic, O_RDWR);
	self->read_only = topic_open(&self->topic, O_RDONLY);
	self->write_only = topic_open(&self->topic, O_WRONLY);
	self->producer = raw_producer(&self->topic, O_RDWR);
	self->consumer = raw_consumer(&self->topic);
	raw_attach(self->producer, 0);
	raw_attach(self->consumer, 0);
	topic_append(&self->topic, 1);
}

FIXTURE_TEARDOWN_PARENT(abi)
{
	scratch_end();
}

/* Each gives the errno of one ioctl, whose struct has the fields given. */
#define CALL(fd, command, type, ...) ERRNO(ioctl(fd, command, &(struct type){ __VA_ARGS__ }))
#define INFO(fd, ...) CALL(fd, WEIR_IOC_INFO, weir_topic_info, __VA_ARGS__)
#define STREAM(fd, ...) CALL(fd, WEIR_IOC_STREAM, weir_stream_args, __VA_ARGS__)
#define SEEK(fd, ...) CALL(fd, WEIR_IOC_SEEK, weir_seek, __VA_ARGS__)
#define GAP(fd, ...) CALL(fd, WEIR_IOC_GAP, weir_gap, __VA_ARGS__)
#define PRODUCER(fd, ...) CALL(fd, WEIR_IOC_PRODUCER, weir_producer_args, __VA_ARGS__)
#define CONSUMER(fd, ...) CALL(fd, WEIR_IOC_CONSUMER, weir_consumer_args, __VA_ARGS__)
#define JOIN(fd, ...) CALL(fd, WEIR_IOC_JOIN, weir_join, __VA_ARGS__)
#define ATTACH(fd, ...) CALL(fd, WEIR_IOC_ATTACH, weir_attach, __VA_ARGS__)
#define DETACH(fd, ...) CALL(fd, WEIR_IOC_DETACH, weir_attach, __VA_ARGS__)
#define STAGE(fd, ...) CALL(fd, WEIR_IOC_STAGE, weir_stage, __VA_ARGS__)
#define DRAIN(fd, ...) CALL(fd, WEIR_IOC_DRAIN, weir_drain, __VA_ARGS__)
#define ROLL(fd, ...) CALL(fd, WEIR_IOC_ROLL, weir_roll, __VA_ARGS__)
#define PUBLISH(fd, ...) CALL(fd, WEIR_IOC_PUBLISH, weir_publish, __VA_ARGS__)
#define SYNC(fd, ...) CALL(fd, WEIR_IOC_SYNC, weir_sync, __VA_ARGS__)
#define FETCH(fd, ...) CALL(fd, WEIR_IOC_FETCH, weir_fetch, __VA_ARGS__)
#define PIN(fd, ...) CALL(fd, WEIR_IOC_PIN, weir_pin, __VA_ARGS__)
#define BATCH .length = 64, .count = 1

/* clang-format off */
#define REFUSAL(name, error, call) TEST_F(abi, name) { EXPECT_EQ(error, call); }

REFUSAL(unknown_command, ENOTTY, ERRNO(ioctl(self->node, _IO(WEIR_IOC_MAGIC, 0x7f), NULL)))
REFUSAL(foreign_command, ENOTTY, ERRNO(ioctl(self->consumer, TIOCGWINSZ, NULL)))
REFUSAL(handle_command_on_a_node, ENOTTY, ATTACH(self->node))
REFUSAL(node_command_on_a_handle, ENOTTY, PRODUCER(self->producer))
REFUSAL(producer_command_on_a_consumer, ENOTTY, ROLL(self->consumer, BATCH))
REFUSAL(consumer_command_on_a_producer, ENOTTY, FETCH(self->producer))
REFUSAL(bad_address, EFAULT, ERRNO(ioctl(self->node, WEIR_IOC_INFO, NULL)))

REFUSAL(info_topic_on_a_node, EBADF, INFO(self->node, .topic = 1))
REFUSAL(info_unknown_topic, EBADF, INFO(self->consumer, .topic = 1))

REFUSAL(stream_read_only, EBADF, STREAM(self->read_only))
REFUSAL(stream_unknown_framing, EINVAL, STREAM(self->node, .framing = 3))
REFUSAL(stream_unknown_partition, ENXIO, STREAM(self->node, .partition = 2))

REFUSAL(seek_write_only, EBADF, SEEK(self->write_only))
REFUSAL(seek_unknown_whence, EINVAL, SEEK(self->node, .whence = 4))
REFUSAL(seek_unknown_flag, EINVAL, SEEK(self->node, .flags = 1U << 31))
REFUSAL(seek_unknown_partition, ENXIO, SEEK(self->node, .cursor = 2))
REFUSAL(seek_unknown_cursor, EBADF, SEEK(self->consumer, .cursor = 1))
REFUSAL(seek_past_the_end, ERANGE, SEEK(self->consumer, .whence = WEIR_SEEK_OFFSET, .value = 2))
REFUSAL(gap_write_only, EBADF, GAP(self->write_only))

REFUSAL(producer_read_only, EBADF, PRODUCER(self->read_only))
REFUSAL(producer_unknown_flag, EINVAL, PRODUCER(self->node, .flags = 1))
REFUSAL(producer_unknown_acks, EINVAL, PRODUCER(self->node, .acks = 9))
REFUSAL(producer_long_linger, EINVAL, PRODUCER(self->node, .linger_us = 60000001))
REFUSAL(producer_reserved, EINVAL, PRODUCER(self->node, .reserved = 1))
REFUSAL(producer_synced_in_memory, EOPNOTSUPP, PRODUCER(self->node, .acks = WEIR_ACKS_SYNCED))

REFUSAL(consumer_write_only, EBADF, CONSUMER(self->write_only))
REFUSAL(consumer_unknown_flag, EINVAL, CONSUMER(self->node, .flags = 2))
REFUSAL(consumer_reserved, EINVAL, CONSUMER(self->node, .reserved = 1))

REFUSAL(join_closed_descriptor, EBADF, JOIN(self->consumer, .fd = -1))
REFUSAL(join_another_kind_of_file, EBADF, JOIN(self->consumer, .fd = self->producer))
REFUSAL(join_consumer_write_only, EBADF, JOIN(self->consumer, .fd = self->write_only))
REFUSAL(join_producer_read_only, EBADF, JOIN(self->producer, .fd = self->read_only))
REFUSAL(join_twice, EEXIST, JOIN(self->consumer, .fd = self->node))

REFUSAL(attach_unknown_topic, EBADF, ATTACH(self->consumer, .topic = 1))
REFUSAL(attach_unknown_partition, ENXIO, ATTACH(self->consumer, .partition = 2))
REFUSAL(attach_reserved, EINVAL, ATTACH(self->consumer, .reserved = 1))
REFUSAL(detach_unknown_cursor, EBADF, DETACH(self->consumer, .cursor = 1))

REFUSAL(stage_nothing, EINVAL, STAGE(self->producer))
REFUSAL(stage_odd_size, EINVAL, STAGE(self->producer, .size = PAGE + 8))
REFUSAL(stage_too_much, EINVAL, STAGE(self->producer, .size = WEIR_STAGING_MAX + PAGE))
REFUSAL(stage_reserved, EINVAL, STAGE(self->producer, .size = PAGE, .reserved = 1))

REFUSAL(drain_unknown_flag, EINVAL, DRAIN(self->producer, .flags = 2))
REFUSAL(drain_reserved, EINVAL, DRAIN(self->producer, .reserved = 1))
REFUSAL(drain_past_the_head, EINVAL, DRAIN(self->producer, .position = 8))

REFUSAL(roll_unknown_cursor, EBADF, ROLL(self->producer, BATCH, .cursor = 1))
REFUSAL(roll_reserved, EINVAL, ROLL(self->producer, BATCH, .reserved = 1))
REFUSAL(roll_odd_length, EINVAL, ROLL(self->producer, .length = 65, .count = 1))
REFUSAL(roll_no_record, EINVAL, ROLL(self->producer, .length = 64))
REFUSAL(roll_too_long, EMSGSIZE, ROLL(self->producer, .length = MIB, .count = 1))

REFUSAL(publish_unknown_cursor, EBADF, PUBLISH(self->producer, BATCH, .cursor = 1))
REFUSAL(publish_reserved, EINVAL, PUBLISH(self->producer, BATCH, .reserved = 1))
REFUSAL(publish_without_a_lease, ESTALE, PUBLISH(self->producer, BATCH))

REFUSAL(sync_unknown_topic, EBADF, SYNC(self->producer, .topic = 1))
REFUSAL(sync_unknown_partition, ENXIO, SYNC(self->producer, .partition = 2))
REFUSAL(sync_in_memory, EOPNOTSUPP, SYNC(self->producer))

REFUSAL(fetch_unknown_cursor, EBADF, FETCH(self->consumer, .cursor = 1))
REFUSAL(fetch_unknown_flag, EINVAL, FETCH(self->consumer, .flags = 2))
REFUSAL(fetch_reserved, EINVAL, FETCH(self->consumer, .reserved = 1))
REFUSAL(fetch_past_the_end, ERANGE, FETCH(self->consumer, .offset = 2))
REFUSAL(fetch_bad_buffer, EFAULT,
	FETCH(self->consumer, .flags = WEIR_FETCH_COPY, .buffer_size = MIB))

REFUSAL(pin_unknown_cursor, EBADF, PIN(self->consumer, .cursor = 1))
REFUSAL(pin_without_a_lease, ENXIO, PIN(self->consumer))
REFUSAL(pin_backwards, EINVAL, FETCH(self->consumer) ?: PIN(self->consumer, .keep = 8))
REFUSAL(pin_past_the_end, EINVAL, FETCH(self->consumer) ?: PIN(self->consumer, .position = MIB))
/* clang-format on */

TEST_F(abi, stream_to_another_partition_after_a_write)
{
	EXPECT_EQ(0, STREAM(self->node, .partition = 1));
	write_text(self->node, "settled\n");
	EXPECT_EQ(EBUSY, STREAM(self->node, .partition = 0));
}

TEST_F(abi, fetch_small_buffer)
{
	char bytes[4 * KIB];
	struct weir_fetch fetch = { .flags = WEIR_FETCH_COPY,
				    .buffer = (uintptr_t)bytes,
				    .buffer_size = 8 };

	EXPECT_EQ(EMSGSIZE, ERRNO(ioctl(self->consumer, WEIR_IOC_FETCH, &fetch)));
	ASSERT_LE(fetch.buffer_size, sizeof(bytes));
	EXPECT_EQ(0, ERRNO(ioctl(self->consumer, WEIR_IOC_FETCH, &fetch)));
	ASSERT_TRUE(fetch.extent.flags & WEIR_EXTENT_COPIED);
}

TEST_F(abi, attach_to_a_topic_that_is_not_direct)
{
	struct topic plain;

	topic_create(&plain, NULL);
	EXPECT_EQ(EOPNOTSUPP, ATTACH(raw_producer(&plain, O_RDWR)));
}

TEST_F(abi, stage_with_entries_left)
{
	struct raw_ring ring = raw_ring_open(&self->topic);

	raw_stage(&ring, "pending");
	EXPECT_EQ(EBUSY, STAGE(ring.fd, .size = PAGE));
}

/* Claim cursor 0's segment, as a direct producer does. */
static struct weir_extent claim(int producer)
{
	struct weir_extent extent = raw_roll(producer, 0);
	uint64_t *tail = raw_map(producer, WEIR_MAP_TAIL(0), PAGE, PROT_READ | PROT_WRITE);

	__atomic_fetch_or(tail, WEIR_TAIL(0, 0, extent.holder), __ATOMIC_ACQUIRE);
	return extent;
}

TEST_F(abi, roll_behind_a_claim)
{
	uint32_t other = raw_attach(self->producer, 0);

	topic_alter(&self->topic, SETTINGS(.stall_ms = TIMEOUT_MS));
	claim(self->producer);
	EXPECT_EQ(EAGAIN, ROLL(self->producer, BATCH, .cursor = other));
	EXPECT_EQ(ETIMEDOUT,
		  ROLL(self->producer, BATCH, .cursor = other, .deadline = deadline_in(10)));
	EXPECT_EQ(0, PUBLISH(self->producer));
	ASSERT_EQ(POLLOUT, poll_events(self->producer, POLLOUT, TIMEOUT_MS));
	EXPECT_EQ(0, ROLL(self->producer, BATCH, .cursor = other));
}

TEST_F(abi, publish_past_the_segment)
{
	uint32_t size = claim(self->producer).size;

	EXPECT_EQ(EMSGSIZE, PUBLISH(self->producer, .length = size, .count = 1));
	ASSERT_EQ(1, partition_status(&self->topic, 0).end);
}

TEST_F(abi, publish_after_a_fence)
{
	topic_alter(&self->topic, SETTINGS(.stall_ms = 10));
	claim(self->producer);
	topic_append(&self->topic, 1);
	EXPECT_EQ(ESTALE, PUBLISH(self->producer, BATCH));
}

TEST_F(abi, a_deleted_topic)
{
	char byte;

	topic_delete(&self->topic);
	EXPECT_EQ(ENODEV, ERRNO(read(self->node, &byte, 1)));
	EXPECT_EQ(ENODEV, ERRNO(write(self->node, "\n", 1)));
	EXPECT_TRUE(poll_events(self->node, POLLIN, 0) & (POLLERR | POLLHUP));
	EXPECT_EQ(ENODEV, INFO(self->node));
	EXPECT_EQ(ENODEV, SEEK(self->node));
	EXPECT_EQ(ENODEV, PRODUCER(self->node));
	EXPECT_EQ(ENODEV, CONSUMER(self->node));
	EXPECT_EQ(ENODEV, ATTACH(self->consumer));
	EXPECT_EQ(ENODEV, FETCH(self->consumer));
	EXPECT_EQ(ENODEV, ROLL(self->producer, BATCH));
	EXPECT_EQ(0, DETACH(self->consumer));
}

static int map_error(int fd, uint64_t region, size_t size)
{
	return ERRNO(mmap(NULL, size, PROT_READ, MAP_SHARED, fd, region));
}

TEST_F(abi, mappings_of_what_is_not_there)
{
	EXPECT_EQ(ENODEV, map_error(self->node, 0, PAGE));
	EXPECT_EQ(EINVAL, map_error(self->consumer, WEIR_MAP(7, 0), PAGE));
	EXPECT_EQ(ENXIO, map_error(self->consumer, WEIR_MAP_STAGING, PAGE));
	EXPECT_EQ(ENXIO, map_error(self->producer, WEIR_MAP_STAGING, PAGE));
	EXPECT_EQ(ENXIO, map_error(self->consumer, WEIR_MAP_POSITIONS(1), PAGE));
	EXPECT_EQ(ENXIO, map_error(self->consumer, WEIR_MAP_SEGMENT(0), PAGE));
	EXPECT_EQ(ENXIO, map_error(self->consumer, WEIR_MAP_TAIL(0), PAGE));
}

TEST_F(abi, mappings_larger_than_their_region)
{
	struct weir_extent extent = raw_fetch(self->consumer, 0, 0);
	char *segment = raw_map(self->consumer, WEIR_MAP_SEGMENT(0), extent.size + PAGE, PROT_READ);
	struct raw_ring ring = raw_ring_open(&self->topic);

	EXPECT_EQ(EINVAL, map_error(self->consumer, WEIR_MAP_CONTROL, 2 * PAGE));
	EXPECT_EQ(EINVAL, map_error(self->consumer, WEIR_MAP_TAIL(0), 2 * PAGE));
	EXPECT_FALSE(is_readable(segment + extent.size));
	EXPECT_EQ(EINVAL, map_error(ring.fd, WEIR_MAP_STAGING, 2 * ring.size + PAGE));
	EXPECT_EQ(EFAULT, ERRNO(mremap(ring.control, PAGE, 2 * PAGE, MREMAP_MAYMOVE)));
}

static unsigned long resized(unsigned long command, size_t size)
{
	return _IOC(_IOC_DIR(command), _IOC_TYPE(command), _IOC_NR(command), size);
}

TEST_F(abi, a_longer_struct_works_while_its_new_bytes_are_zero)
{
	struct {
		struct weir_topic_info info;
		uint64_t future;
	} grown = {};

	EXPECT_EQ(0, ERRNO(ioctl(self->node, resized(WEIR_IOC_INFO, sizeof(grown)), &grown)));
	EXPECT_EQ(WEIR_ABI_VERSION, grown.info.abi_version);
	EXPECT_EQ(topic_status(&self->topic).id, grown.info.id);
	EXPECT_STREQ(self->topic.name, grown.info.name);
	EXPECT_EQ(0, grown.future);
	grown.future = 1;
	EXPECT_EQ(E2BIG, ERRNO(ioctl(self->node, resized(WEIR_IOC_INFO, sizeof(grown)), &grown)));
}

TEST_F(abi, every_command_checks_its_size)
{
	const struct {
		int fd;
		unsigned long command;
	} calls[] = {
		{ self->node, WEIR_IOC_STREAM },     { self->node, WEIR_IOC_SEEK },
		{ self->node, WEIR_IOC_PRODUCER },   { self->node, WEIR_IOC_CONSUMER },
		{ self->consumer, WEIR_IOC_JOIN },   { self->consumer, WEIR_IOC_ATTACH },
		{ self->consumer, WEIR_IOC_DETACH }, { self->consumer, WEIR_IOC_FETCH },
		{ self->producer, WEIR_IOC_STAGE },  { self->producer, WEIR_IOC_DRAIN },
		{ self->producer, WEIR_IOC_ROLL },   { self->producer, WEIR_IOC_PUBLISH },
		{ self->producer, WEIR_IOC_SYNC },   { self->node, WEIR_IOC_JOBS },
		{ self->consumer, WEIR_IOC_TAKE },   { self->consumer, WEIR_IOC_SETTLE },
	};
	uint64_t argument[64] = { [63] = 1 };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		EXPECT_EQ(E2BIG,
			  ERRNO(ioctl(calls[i].fd, resized(calls[i].command, sizeof(argument)),
				      argument)));
		EXPECT_EQ(EINVAL,
			  ERRNO(ioctl(calls[i].fd, resized(calls[i].command, 4), argument)));
	}
}

TEST_HARNESS_MAIN
