// SPDX-License-Identifier: GPL-2.0
/*
 * weir, through its public interface. An address is a node.
 *
 *	way=write	write() a line; otherwise the library takes the topic's best way
 *	appended=1	ask for that acks level
 *	spin=0		sleep as soon as there is nothing to read
 */
#include <fcntl.h>
#include <unistd.h>
#include <weir.h>

#include "end.h"

struct sender {
	struct weir_producer *producer; /* NULL for write() */
	int node;
	bool direct;
};

struct receiver {
	struct weir_consumer *consumer;
};

struct sender *open_sender(const char *address)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options);
	struct sender *sender = need(calloc(1, sizeof(*sender)));
	bool by_write = !strcmp(text_option("way", ""), "write");

	if (number_option("appended", 0))
		options.acks = WEIR_ACKS_APPENDED;
	sender->node = (int)MUST(open(address, by_write ? O_WRONLY : O_RDWR));
	if (by_write)
		return sender;
	MUST(weir_producer_open_fd(&sender->producer, sender->node, &options));
	sender->direct = weir_producer_is_direct(sender->producer, 0) == 1;
	return sender;
}

static void write_line(int node, const struct sample *sample)
{
	for (size_t done = 0; done <= sample->length;)
		done += MUST(write(node, sample->record + done, sample->length + 1 - done));
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	struct weir_producer *producer = sender->producer;

	while (count--) {
		const struct sample *sample = next_sample(progress);

		if (producer)
			MUST(weir_producer_send(producer, sample->record, sample->length));
		else
			write_line(sender->node, sample);
	}
}

void flush_sender(struct sender *sender)
{
	if (sender->producer)
		MUST(weir_producer_flush(sender->producer, -1));
	if (sender->direct && weir_producer_is_direct(sender->producer, 0) != 1)
		failed(-EDQUOT, "the producer fell back to staging");
}

struct receiver *open_receiver(const char *address)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options);
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));
	int node = (int)MUST(open(address, O_RDONLY));

	if (!number_option("spin", 1))
		options.flags = WEIR_CONSUMER_NO_SPIN;
	MUST(weir_consumer_open_fd(&receiver->consumer, node, &options));
	close(node);
	return receiver;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	struct weir_consumer *consumer = receiver->consumer;

	while (sink->owed) {
		long count = MUST(weir_consumer_poll(consumer, 1, -1));

		for (long i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			check(sink, record->value, record->value_length);
		}
	}
}
