// SPDX-License-Identifier: GPL-2.0
#include "inlet.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "check.h"
#include "records.h"

struct inlet inlet_open(const struct topic *topic, enum inlet_way way, enum weir_acks acks)
{
	struct weir_stream_args stream = { .framing = WEIR_FRAMING_WRITES };
	struct inlet inlet = { .way = way, .acks = acks };

	if (way == BY_STAGING || way == BY_DIRECT) {
		inlet.producer = PRODUCER(topic, .acks = acks,
					  .flags = way == BY_STAGING ? WEIR_PRODUCER_STAGED : 0);
		CHECK_EQ(way == BY_DIRECT, weir_producer_is_direct(inlet.producer, 0));
	} else {
		inlet.fd = topic_open(topic, O_WRONLY | (way == BY_O_SYNC ? O_SYNC : 0));
		MUST(ioctl(inlet.fd, WEIR_IOC_STREAM, &stream));
	}
	return inlet;
}

void inlet_close(struct inlet *inlet)
{
	if (inlet->producer)
		weir_producer_close(inlet->producer);
	else
		close(inlet->fd);
}

int inlet_send(struct inlet *inlet, uint64_t number)
{
	char value[INLET_RECORD];

	if (inlet->producer)
		return send_numbered(inlet->producer, number, sizeof(value));
	memset(value, (uint8_t)number, sizeof(value));
	memcpy(value, &number, sizeof(number));
	return -ERRNO(write(inlet->fd, value, sizeof(value)));
}

int inlet_wait(struct inlet *inlet)
{
	if (inlet->producer)
		return weir_producer_flush(inlet->producer, PATIENCE_MS);
	if (inlet->way == BY_WRITE && inlet->acks == WEIR_ACKS_SYNCED)
		return -ERRNO(fsync(inlet->fd));
	return 0;
}

int inlet_put(struct inlet *inlet, uint64_t number)
{
	return inlet_send(inlet, number) ?: inlet_wait(inlet);
}

void expect_ring(const struct topic *topic, uint64_t end)
{
	struct weir_consumer *consumer;
	uint64_t start;
	int count;

	CHECK_EQ(end, topic_end(topic, 0));
	consumer = client_consumer(topic, NULL);
	MUST(weir_consumer_position(consumer, 0, 0, &start));
	count = weir_consumer_poll(consumer, 1, PATIENCE_MS);
	/* Preparing a spare may retire the oldest segment, until that is leased. */
	if (count == -EPIPE) {
		CHECK_EQ(start, weir_consumer_loss(consumer)->first);
		start += weir_consumer_loss(consumer)->count;
		CHECK_EQ(start, partition_status(topic, 0).start);
		count = weir_consumer_poll(consumer, 1, PATIENCE_MS);
	}
	for (int i = 0; i < MUST(count); i++)
		CHECK_EQ(start++, number_in(weir_consumer_record(consumer, i)));
	expect_numbers(consumer, start, end - start);
	weir_consumer_close(consumer);
}
