// SPDX-License-Identifier: GPL-2.0
#include "writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/check.h"
#include "common/records.h"

struct writer writer_open(const struct topic *topic, enum write_path way, enum weir_acks acks)
{
	struct weir_stream_args stream = { .framing = WEIR_FRAMING_WRITES };
	struct writer writer = { .way = way, .acks = acks };

	if (way == BY_STAGING || way == BY_DIRECT) {
		writer.producer = PRODUCER(topic, .acks = acks,
					   .flags = way == BY_STAGING ? WEIR_PRODUCER_STAGED : 0);
		CHECK_EQ(way == BY_DIRECT, weir_producer_is_direct(writer.producer, 0));
	} else {
		writer.fd = topic_open(topic, O_WRONLY | (way == BY_O_SYNC ? O_SYNC : 0));
		MUST(ioctl(writer.fd, WEIR_IOC_STREAM, &stream));
	}
	return writer;
}

void writer_close(struct writer *writer)
{
	if (writer->producer)
		weir_producer_close(writer->producer);
	else
		close(writer->fd);
}

int writer_send(struct writer *writer, uint64_t number)
{
	char value[WRITER_RECORD];

	if (writer->producer)
		return send_numbered(writer->producer, number, sizeof(value));
	memset(value, (uint8_t)number, sizeof(value));
	memcpy(value, &number, sizeof(number));
	return -ERRNO(write(writer->fd, value, sizeof(value)));
}

int writer_wait(struct writer *writer)
{
	if (writer->producer)
		return weir_producer_flush(writer->producer, TIMEOUT_MS);
	if (writer->way == BY_WRITE && writer->acks == WEIR_ACKS_SYNCED)
		return -ERRNO(fsync(writer->fd));
	return 0;
}

int writer_put(struct writer *writer, uint64_t number)
{
	return writer_send(writer, number) ?: writer_wait(writer);
}

void expect_ring(const struct topic *topic, uint64_t end)
{
	struct weir_consumer *consumer;
	uint64_t start;
	int count;

	CHECK_EQ(end, topic_end(topic, 0));
	consumer = client_consumer(topic, NULL);
	MUST(weir_consumer_position(consumer, 0, 0, &start));
	count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);
	/* Preparing a spare may retire the oldest segment, until that is leased. */
	if (count == -EPIPE) {
		CHECK_EQ(start, weir_consumer_loss(consumer)->first);
		start += weir_consumer_loss(consumer)->count;
		CHECK_EQ(start, partition_status(topic, 0).start);
		count = weir_consumer_poll(consumer, 1, TIMEOUT_MS);
	}
	for (int i = 0; i < MUST(count); i++)
		CHECK_EQ(start++, number_in(weir_consumer_record(consumer, i)));
	expect_numbers(consumer, start, end - start);
	weir_consumer_close(consumer);
}
