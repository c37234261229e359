// SPDX-License-Identifier: GPL-2.0
#include "records.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SHOWN(length) ((int)((length) < 40 ? (length) : 40))

struct weir_producer *open_producer(const struct topic *topic,
				    const struct weir_producer_options *options)
{
	struct weir_producer *producer;

	MUST(weir_producer_open(&producer, topic->name, options));
	return producer;
}

struct weir_consumer *open_consumer(const struct topic *topic,
				    const struct weir_consumer_options *options)
{
	struct weir_consumer *consumer;

	MUST(weir_consumer_open(&consumer, topic->name, options));
	return consumer;
}

size_t numbered_make(char line[NUMBERED_MAX], unsigned int writer, uint64_t sequence)
{
	uint64_t state = (uint64_t)writer << 56 | sequence << 8;
	size_t length = 64 + random_below(&state, 128);

	for (size_t at = 0; at < length; at += 8) {
		uint64_t letters = (random_next(&state) & 0x0f0f0f0f0f0f0f0f) + 0x6161616161616161;

		memcpy(line + at, &letters, 8);
	}
	line[0] = 'A' + writer;
	for (int digit = 10; digit; digit--, sequence /= 10)
		line[digit] = '0' + sequence % 10;
	line[length] = '\n';
	return length;
}

bool numbered_is(const void *value, size_t length, unsigned int writer, uint64_t sequence)
{
	char line[NUMBERED_MAX];

	return length == numbered_make(line, writer, sequence) && !memcmp(line, value, length);
}

static void check_numbered(const char *value, size_t length, unsigned int writer, uint64_t sequence)
{
	if (!numbered_is(value, length, writer, sequence))
		FAIL("record %c%010llu was due, but %zu bytes came: %.*s", 'A' + writer,
		     (unsigned long long)sequence, length, SHOWN(length), value);
}

static void write_all(int fd, const char *bytes, size_t length)
{
	for (size_t done = 0; done < length;)
		done += MUST(write(fd, bytes + done, length - done));
}

void numbered_write(int fd, unsigned int writer, uint64_t first, uint64_t count)
{
	char lines[8 * KIB];
	size_t used = 0;

	for (uint64_t i = 0; i < count; i++) {
		used += numbered_make(lines + used, writer, first + i) + 1;
		if (i + 1 == count || used + NUMBERED_MAX > sizeof(lines)) {
			write_all(fd, lines, used);
			used = 0;
		}
	}
}

void numbered_send(struct weir_producer *producer, unsigned int writer, uint64_t first,
		   uint64_t count)
{
	char line[NUMBERED_MAX];

	for (uint64_t i = 0; i < count; i++)
		MUST(weir_producer_send(producer, line, numbered_make(line, writer, first + i)));
}

void order_accept(struct order *order, const struct weir_record *record)
{
	unsigned int writer;

	CHECK(record->value_length);
	writer = *(const char *)record->value - 'A';
	CHECK(writer < WRITERS_MAX);
	check_numbered(record->value, record->value_length, writer, order->next[writer]++);
}

int order_poll(struct order *order, struct weir_consumer *consumer)
{
	int count = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

	for (int i = 0; i < count; i++)
		order_accept(order, weir_consumer_record(consumer, i));
	return count;
}

void order_consume(struct order *order, struct weir_consumer *consumer, uint64_t count)
{
	uint64_t seen = 0;

	while (seen < count)
		seen += order_poll(order, consumer);
	CHECK_EQ(count, seen);
}

void topic_append(const struct topic *topic, uint64_t count)
{
	struct weir_stream_args stream = { .partition = 0 };
	uint64_t first = topic_end(topic, 0);
	int fd = topic_open(topic, O_WRONLY);

	MUST(ioctl(fd, WEIR_IOC_STREAM, &stream));
	numbered_write(fd, 0, first, count);
	close(fd);
	WAIT_UNTIL(topic_end(topic, 0) == first + count);
}

uint64_t numbered_read(int fd, uint64_t first, uint64_t end)
{
	char line[NUMBERED_MAX];
	struct weir_gap gap;
	uint64_t lost = 0;

	while (first < end) {
		long length = read(fd, line, numbered_make(line, 0, first) + 1);

		if (length < 0 && errno == EPIPE) {
			MUST(ioctl(fd, WEIR_IOC_GAP, &gap));
			CHECK_EQ(WEIR_LOSS_OVERRUN, gap.cause);
			CHECK_EQ(first, gap.first);
			CHECK(gap.count);
			first += gap.count;
			lost += gap.count;
			continue;
		}
		CHECK(MUST(length) && line[length - 1] == '\n');
		check_numbered(line, length - 1, 0, first++);
	}
	CHECK_EQ(end, first);
	return lost;
}

uint64_t numbered_consume(struct weir_consumer *consumer, uint64_t first, uint64_t end)
{
	uint64_t lost = 0;

	while (first < end) {
		int count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);

		if (count == -EPIPE) {
			const struct weir_loss *loss = weir_consumer_loss(consumer);

			CHECK_EQ(WEIR_LOSS_OVERRUN, loss->cause);
			CHECK_EQ(first, loss->first);
			CHECK(loss->count);
			first += loss->count;
			lost += loss->count;
			continue;
		}
		MUST(count);
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			CHECK_EQ(first, record->offset);
			check_numbered(record->value, record->value_length, 0, first++);
		}
	}
	CHECK_EQ(end, first);
	return lost;
}

void write_text(int fd, const char *text)
{
	CHECK_EQ(strlen(text), write(fd, text, strlen(text)));
}

const char *read_text(int fd)
{
	static char text[64 * KIB];
	int flags = MUST(fcntl(fd, F_GETFL));
	size_t used = 0;
	long length;

	MUST(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
	while ((length = read(fd, text + used, sizeof(text) - 1 - used)) > 0)
		used += length;
	CHECK_EQ(EAGAIN, ERRNO(length));
	MUST(fcntl(fd, F_SETFL, flags));
	text[used] = '\0';
	return text;
}

const char *topic_text(const struct topic *topic)
{
	int fd = topic_open(topic, O_RDONLY);
	const char *text = read_text(fd);

	close(fd);
	return text;
}

const struct weir_record *topic_record(const struct topic *topic, uint64_t offset)
{
	static struct weir_consumer *consumer;

	if (consumer)
		weir_consumer_close(consumer);
	WAIT_UNTIL(topic_end(topic, 0) > offset);
	consumer = OPEN_CONSUMER(topic, .flags = WEIR_CONSUMER_ONE_PARTITION,
				 .whence = WEIR_SEEK_OFFSET, .from = offset);
	MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHECK_EQ(offset, weir_consumer_record(consumer, 0)->offset);
	return weir_consumer_record(consumer, 0);
}

bool value_is(const struct weir_record *record, const char *text)
{
	return record->value_length == strlen(text) && !memcmp(record->value, text, strlen(text));
}

uint64_t node_seek(int fd, uint32_t whence, uint64_t value)
{
	struct weir_seek seek = { .whence = whence, .value = value };

	MUST(ioctl(fd, WEIR_IOC_SEEK, &seek));
	return seek.offset;
}

uint64_t topic_end(const struct topic *topic, uint32_t partition)
{
	struct weir_seek seek = { .cursor = partition,
				  .whence = WEIR_SEEK_LATEST,
				  .flags = WEIR_SEEK_QUERY };
	int fd = topic_open(topic, O_RDONLY);

	MUST(ioctl(fd, WEIR_IOC_SEEK, &seek));
	close(fd);
	return seek.end;
}

int poll_events(int fd, int events, int timeout_ms)
{
	struct pollfd watched = { .fd = fd, .events = events };

	MUST(poll(&watched, 1, timeout_ms));
	return watched.revents;
}

uint64_t topic_stored(const struct topic *topic)
{
	struct weir_consumer *consumer = OPEN_CONSUMER(topic, .flags = WEIR_CONSUMER_TO_END);
	uint64_t notices = 0, end;
	int count;

	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) > 0 || count == -EPIPE)
		for (int i = 0; i < count; i++)
			notices += !!weir_consumer_record(consumer, i)->header_count;
	CHECK_EQ(-ENODATA, count);
	CHECK_EQ(0, weir_consumer_position(consumer, 0, 0, &end));
	weir_consumer_close(consumer);
	return end - notices;
}
