// SPDX-License-Identifier: GPL-2.0
/* Short batches, with which a stream of direct records shares one header and one clock read. */
#include <sys/mman.h>
#include <time.h>
#include <weir/short_batch.h>

#include "common/kernel.h"
#include "common/members.h"

#define SEGMENT (8 * MIB)
#define CREATE(...)                \
	topic_create(&self->topic, \
		     SETTINGS(.flags = variant->flags, .budget = 8 * SEGMENT, __VA_ARGS__))
#define CHECKSUMMED (!(variant->flags & WEIR_TOPIC_NO_CHECKSUM))
/* Longer than any wait, so that no claim is ever fenced. */
#define NEVER_STALLED .stall_ms = (2 * TIMEOUT_MS)

TOPIC_FIXTURE(short_batch);

FIXTURE_VARIANT(short_batch)
{
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(short_batch, plain){ IPC_FLAGS };
FIXTURE_VARIANT_ADD(short_batch, checksummed){ IPC_FLAGS & ~WEIR_TOPIC_NO_CHECKSUM };

/* A producer of numbered records, and a second view of its first segment that can write. */
struct stream {
	struct weir_producer *producer;
	const uint64_t *tail;
	const uint64_t *tick;
	uint8_t *bytes;
	uint64_t segment_id;
	uint64_t sent;
};

static struct stream open_stream(const struct topic *topic)
{
	int handle = raw_producer(topic, O_RDWR);
	uint32_t cursor = raw_attach(handle, 0);
	struct weir_extent extent = raw_roll(handle, cursor);

	return (struct stream){
		.producer = OPEN_PRODUCER(topic),
		.tail = raw_map(handle, WEIR_MAP_TAIL(cursor), getpagesize(), PROT_READ),
		.tick = raw_map(handle, WEIR_MAP_TICK, getpagesize(), PROT_READ),
		.bytes = raw_map(handle, WEIR_MAP_SEGMENT(cursor), topic_status(topic).segment_size,
				 PROT_READ | PROT_WRITE),
		.segment_id = extent.segment_id,
	};
}

static uint32_t published(const struct stream *stream)
{
	return WEIR_TAIL_LENGTH(weir_once(*stream->tail));
}

static bool is_short_at(const struct stream *stream, uint32_t position)
{
	return weir_header_word(stream->bytes + position) >> 32 & WEIR_SHORT_BATCH;
}

/* Returns the batch's position. */
static uint32_t send_next(struct stream *stream)
{
	uint32_t position = published(stream);

	numbered_send(stream->producer, 0, stream->sent++, 1);
	CHECK(published(stream) > position);
	return position;
}

/* Send until the last @count batches are short. Returns the position of the first of them. */
static uint32_t send_shorts(struct stream *stream, uint32_t count)
{
	uint32_t first = 0;

	for (uint32_t run = 0; run < count;) {
		uint32_t position = send_next(stream);

		run = is_short_at(stream, position) ? run + 1 : 0;
		first = run == 1 ? position : first;
	}
	return first;
}

static void wait_for_tick(const struct stream *stream)
{
	uint64_t tick = weir_once(*stream->tick);

	WAIT_UNTIL(!tick || weir_once(*stream->tick) != tick);
}

static int64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* A message of any kind, which follows from @number. It lasts until the next call. */
static struct weir_message *varied_message(uint64_t number)
{
	static const struct weir_header header = { "name", 4, "value", 5 };
	static struct weir_message message;
	static char bytes[300];
	/* Neighbours often have one length, as a reader's innermost loop likes. */
	uint64_t seed = number / 3, kind = random_below(&seed, 20);

	message = WEIR_INIT(weir_message, .value = bytes,
			    .value_length = random_below(&seed, sizeof(bytes)));
	seed = number;
	random_fill(&seed, bytes, sizeof(bytes));
	if (kind == 0)
		message = WEIR_INIT(weir_message, .key = bytes, .key_length = 3);
	if (kind == 1) {
		message.headers = &header;
		message.header_count = 1;
	}
	if (kind == 2) {
		message.flags = WEIR_HAS_EVENT_TIME;
		message.event_time = (int64_t)number;
	}
	return &message;
}

static void send_varied(struct weir_producer *producer, uint64_t number)
{
	const struct weir_message *message = varied_message(number);
	void *value;

	if (!message->value || message->header_count || message->flags) {
		MUST(weir_producer_send_message(producer, message));
	} else if (number % 7) {
		MUST(weir_producer_send(producer, message->value, message->value_length));
	} else {
		MUST(weir_producer_reserve(producer, NULL, message->value_length + 20, &value));
		memcpy(value, message->value, message->value_length);
		MUST(weir_producer_commit(producer, message->value_length));
	}
}

static void check_varied(const struct weir_record *record, uint64_t number)
{
	const struct weir_message *message = varied_message(number);
	struct weir_header header;
	size_t place = 0;

	CHECK_EQ(number, record->offset);
	CHECK_EQ(message->value_length, record->value_length);
	CHECK_EQ(!message->value, !record->value);
	CHECK(!record->value || !memcmp(record->value, message->value, record->value_length));
	CHECK_EQ(message->key_length, record->key_length);
	CHECK_EQ(!message->key, !record->key);
	CHECK_EQ(message->flags, record->flags);
	CHECK_EQ(message->event_time, record->event_time);
	CHECK_EQ(message->header_count, record->header_count);
	CHECK_EQ(message->header_count, weir_record_header(record, &place, &header));
	CHECK_EQ(getpid(), weir_record_sender(record)->pid);
}

TEST_F(short_batch, mapped_and_copied_records_are_the_same)
{
	static int64_t times[20000];
	struct weir_consumer *consumer;
	uint64_t shorts = 0, seed = 1;
	struct stream stream;

	CREATE();
	stream = open_stream(&self->topic);
	for (uint64_t i = 0; i < ARRAY_SIZE(times); i++) {
		uint32_t position = published(&stream);

		send_varied(stream.producer, i);
		shorts += is_short_at(&stream, position);
	}
	ASSERT_GT(shorts, ARRAY_SIZE(times) / 2);
	for (int copies = 0; copies < 2; copies++) {
		consumer = OPEN_CONSUMER(&self->topic, .flags = copies ? WEIR_CONSUMER_COPY : 0);
		for (uint64_t next = 0; next < ARRAY_SIZE(times);) {
			int count = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

			for (int i = 0; i < count; i++, next++) {
				const struct weir_record *record = weir_consumer_record(consumer,
											i);

				check_varied(record, next);
				times[next] = copies ? times[next] : record->time;
				ASSERT_EQ(times[next], record->time);
				ASSERT_EQ(CHECKSUMMED, !!weir_record_sender(record)->comm);
			}
		}
		for (int i = 0; i < 50; i++) {
			uint64_t offset = random_below(&seed, ARRAY_SIZE(times)), found;

			MUST(weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, offset));
			MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
			check_varied(weir_consumer_record(consumer, 0), offset);
			MUST(weir_consumer_find(consumer, 0, 0, WEIR_SEEK_TIME, times[offset],
						&found));
			ASSERT_EQ(times[offset], times[found]);
			ASSERT_TRUE(!found || times[found - 1] < times[offset]);
		}
	}
}

TEST_F(short_batch, each_record_can_be_read_at_once_and_never_changes)
{
	struct weir_consumer *mapped, *copying;
	uint8_t *seen = malloc(SEGMENT);
	struct stream stream;
	int node;

	CREATE();
	stream = open_stream(&self->topic);
	mapped = OPEN_CONSUMER(&self->topic);
	copying = OPEN_CONSUMER(&self->topic, .flags = WEIR_CONSUMER_COPY);
	node = topic_open(&self->topic, O_RDONLY);
	for (uint32_t round = 0, length = 0; round < 200; round++) {
		uint64_t first = stream.sent;

		send_shorts(&stream, 1);
		memcpy(seen + length, stream.bytes + length, published(&stream) - length);
		length = published(&stream);
		ASSERT_EQ(0, numbered_consume(mapped, first, stream.sent));
		ASSERT_EQ(0, numbered_consume(copying, first, stream.sent));
		ASSERT_EQ(0, numbered_read(node, first, stream.sent));
	}
	ASSERT_EQ(0, memcmp(seen, stream.bytes, published(&stream)));
	free(seen);
}

TEST_F(short_batch, no_time_is_older_than_the_last_tick)
{
	struct stream stream;

	CREATE();
	stream = open_stream(&self->topic);
	for (int round = 0; round < 10; round++) {
		char line[NUMBERED_MAX];
		int64_t before, after;
		size_t length;
		void *value;

		send_shorts(&stream, 3);
		length = numbered_make(line, 0, stream.sent++);
		if (round % 2) {
			MUST(weir_producer_reserve(stream.producer, NULL, length, &value));
			memcpy(value, line, length);
		}
		/* With checksums a time is exact, so it needs no tick. */
		if (!CHECKSUMMED)
			wait_for_tick(&stream);
		before = wall_clock();
		MUST(round % 2 ? weir_producer_commit(stream.producer, length) :
				 weir_producer_send(stream.producer, line, length));
		after = wall_clock();
		ASSERT_LE(before, topic_record(&self->topic, stream.sent - 1)->time);
		ASSERT_GE(after, topic_record(&self->topic, stream.sent - 1)->time);
	}
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, stream.sent));
}

TEST_F(short_batch, the_ticker_runs_only_when_asked)
{
	struct stream stream;
	uint64_t first;
	int handle;

	CREATE();
	stream = open_stream(&self->topic);
	handle = raw_producer(&self->topic, O_WRONLY);
	ASSERT_EQ(MAP_FAILED,
		  mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, handle, WEIR_MAP_TICK));
	ASSERT_EQ(EACCES, ERRNO(mprotect((void *)stream.tick, getpagesize(), PROT_WRITE)));
	ASSERT_EQ(ENOTTY, ERRNO(ioctl(raw_consumer(&self->topic), WEIR_IOC_TICK)));
	WAIT_UNTIL(!weir_once(*stream.tick));
	for (int i = 0; i < 20; i++)
		send_next(&stream);
	ASSERT_EQ(0, weir_once(*stream.tick));
	WAIT_UNTIL(!ioctl(handle, WEIR_IOC_TICK) && (first = weir_once(*stream.tick)));
	WAIT_UNTIL(!weir_once(*stream.tick));
	WAIT_UNTIL(!ioctl(handle, WEIR_IOC_TICK) && weir_once(*stream.tick) > first);
}

TEST_F(short_batch, writers_take_turns_with_no_wait_and_no_seal)
{
	struct weir_consumer *consumer;
	struct stream one, other;
	int64_t last_time = 0;
	uint64_t next = 0;
	int node;

	CREATE(NEVER_STALLED);
	one = open_stream(&self->topic);
	other = open_stream(&self->topic);
	node = topic_open(&self->topic, O_WRONLY);
	for (int round = 0; round < 10; round++) {
		send_shorts(&one, 10);
		other.sent = one.sent;
		ASSERT_FALSE(is_short_at(&other, send_next(&other)));
		send_shorts(&other, 10);
		numbered_write(node, 0, other.sent, 1);
		one.sent = topic_end(&self->topic, 0);
		ASSERT_EQ(other.sent + 1, one.sent);
	}
	ASSERT_FALSE(*one.tail & WEIR_TAIL_SEALED);
	ASSERT_EQ(0, partition_status(&self->topic, 0).fences);
	consumer = OPEN_CONSUMER(&self->topic, .max_records = 1);
	for (; next < one.sent; next++) {
		struct weir_record record = next_record(consumer);

		ASSERT_TRUE(numbered_is(record.value, record.value_length, 0, next));
		ASSERT_LE(last_time, record.time);
		last_time = record.time;
	}
}

TEST_F(short_batch, a_kill_loses_no_accepted_record)
{
	uint64_t *accepted = shared_memory(sizeof(*accepted)), end = 0;
	pid_t pid;

	CREATE(NEVER_STALLED);
	for (int round = 0; round < 5; round++) {
		CHILD(pid) {
			struct weir_producer *producer = OPEN_PRODUCER(&self->topic);

			for (uint64_t i = end; i < end + 50000; i++) {
				numbered_send(producer, 0, i, 1);
				__atomic_store_n(accepted, i + 1, __ATOMIC_RELAXED);
			}
			pause();
		}
		WAIT_UNTIL(weir_once(*accepted) > end + 1000);
		kill_child(pid);
		end = topic_end(&self->topic, 0);
		ASSERT_LE(end - *accepted, 1);
	}
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, end));
}

TEST_F(short_batch, a_fenced_one_is_sent_again_whole)
{
	char line[NUMBERED_MAX];
	struct stream stream;
	size_t length;
	void *value;

	CREATE(.stall_ms = 20);
	stream = open_stream(&self->topic);
	send_shorts(&stream, 3);
	length = numbered_make(line, 0, stream.sent + 1);
	MUST(weir_producer_reserve(stream.producer, NULL, length, &value));
	memcpy(value, line, length);
	numbered_send(OPEN_PRODUCER(&self->topic), 0, stream.sent, 1);
	MUST(weir_producer_commit(stream.producer, length));
	numbered_send(stream.producer, 0, stream.sent + 2, 500);
	ASSERT_EQ(1, partition_status(&self->topic, 0).fences);
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, stream.sent + 502));
}

/* Read full batches from @offset on, as a program of format 1 does. Returns the next offset. */
static uint64_t read_as_format_1(const uint8_t *at, const struct weir_extent *extent,
				 uint64_t offset, bool checksummed)
{
	struct weir_record_view record;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	for (uint32_t position = extent->position;
	     weir_batch_parse(at, extent->length - position, &batch);
	     position += batch.length, at += batch.length) {
		CHECK_EQ(offset, batch.offset);
		CHECK(!checksummed ||
		      batch.crc == weir_batch_crc(at, batch.length, extent->segment_id, position));
		CHECK(weir_batch_open(at, &batch, &parts));
		CHECK(weir_records_valid(parts.records, batch.count));
		while (weir_record_next(&parts.records, &record))
			CHECK(numbered_is(record.value, record.value_length, 0, offset++));
	}
	return offset;
}

TEST_F(short_batch, a_reader_of_format_1_gets_full_batches)
{
	static uint64_t buffer[4 * KIB];
	struct stream stream;
	uint32_t cursor, copies = 0;
	int handle;

	CREATE();
	stream = open_stream(&self->topic);
	for (int i = 0; i < 20; i++)
		send_shorts(&stream, 50);
	handle = raw_consumer_of_format(&self->topic, 0);
	cursor = raw_attach(handle, 0);
	for (uint64_t offset = 0; offset < stream.sent;) {
		struct weir_fetch fetch = { .cursor = cursor,
					    .offset = offset,
					    .buffer = (uintptr_t)buffer,
					    .buffer_size = sizeof(buffer) };
		bool copied;

		MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
		copied = fetch.extent.flags & WEIR_EXTENT_COPIED;
		copies += copied;
		offset = read_as_format_1(copied ? (uint8_t *)buffer :
						   stream.bytes + fetch.extent.position,
					  &fetch.extent, offset, CHECKSUMMED);
		ASSERT_GT(offset, fetch.offset);
	}
	ASSERT_GT(copies, 0);
}

/* Read to @end. Returns how many records were reported as damaged; the others must be right. */
static uint64_t count_damage(const struct topic *topic, uint32_t flags, uint64_t end, bool exact)
{
	struct weir_consumer *consumer = OPEN_CONSUMER(topic, .flags = flags);
	uint64_t lost = 0, next = 0;

	while (next < end) {
		int count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);

		if (count == -EBADMSG) {
			CHECK_EQ(next, weir_consumer_loss(consumer)->first);
			lost += weir_consumer_loss(consumer)->count;
			next += weir_consumer_loss(consumer)->count;
			continue;
		}
		for (int i = 0; i < MUST(count); i++, next++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK_EQ(next, record->offset);
			CHECK(!exact || numbered_is(record->value, record->value_length, 0, next));
		}
	}
	MUST(weir_consumer_close(consumer));
	return lost;
}

TEST_F(short_batch, a_wrong_distance_costs_one_record)
{
	struct weir_short_header *header;
	struct stream stream;

	CREATE();
	stream = open_stream(&self->topic);
	header = (void *)(stream.bytes + send_shorts(&stream, 5));
	header->distance = weir_to_le16(weir_le16(header->distance) - 8);
	if (weir_le16(header->distance) < WEIR_FULL_BATCH_MIN)
		FAIL("the reference is shorter than any numbered record");
	ASSERT_EQ(1, count_damage(&self->topic, 0, stream.sent, true));
	ASSERT_EQ(1, count_damage(&self->topic, WEIR_CONSUMER_COPY, stream.sent, true));
}

TEST_F(short_batch, no_scribble_stops_a_reader_or_passes_a_checksum)
{
	struct stream stream;
	uint64_t seed = 15;
	uint32_t length;

	CREATE();
	stream = open_stream(&self->topic);
	for (int i = 0; i < 5; i++)
		send_shorts(&stream, 20);
	length = published(&stream);
	/* Sound batches at the end show a reader that has miscounted where it is. */
	wait_for_tick(&stream);
	numbered_send(OPEN_PRODUCER(&self->topic), 0, stream.sent++, 1);
	for (int round = 0; round < 150; round++) {
		uint32_t at = length - 1 - random_below(&seed, 110 * 128),
			 bit = random_below(&seed, 8);

		/* Most bytes are values, so aim at a header in two rounds of three. */
		while (round % 3 && at > 8 && !is_short_at(&stream, at & ~7U))
			at -= 8;
		stream.bytes[at] ^= 1 << bit;
		for (int copies = 0; copies < 2; copies++) {
			uint64_t lost = count_damage(&self->topic, copies ? WEIR_CONSUMER_COPY : 0,
						     stream.sent, CHECKSUMMED);

			ASSERT_TRUE(lost || !CHECKSUMMED);
		}
		stream.bytes[at] ^= 1 << bit;
	}
}

TEST_F(short_batch, a_disk_topic_has_none)
{
	struct stream stream;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT, .budget = 8 * SEGMENT));
	stream = open_stream(&self->topic);
	for (int i = 0; i < 2000; i++)
		ASSERT_FALSE(is_short_at(&stream, send_next(&stream)));
}

TEST_HARNESS_MAIN
