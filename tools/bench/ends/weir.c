// SPDX-License-Identifier: GPL-2.0
/*
 * weir, through its public interface. An address is a node.
 *
 *	way=write	write() a line; otherwise the library takes the topic's best way
 *	appended=1	ask for that acks level
 *	spin=0		sleep as soon as there is nothing to read
 *	partitions=N	the topic has so many, and one sender whose records have one size
 *	one-key=1	send every record with the same key, and so to the same partition
 */
#include <fcntl.h>
#include <unistd.h>
#include <weir.h>

#include "end.h"

struct sender {
	struct weir_producer *producer; /* NULL for write() */
	int node;
	bool direct;
	bool one_key;
};

struct receiver {
	struct weir_consumer *consumer;
	/* For one sender that takes several partitions in turn. */
	uint32_t partitions;
	uint32_t first_partition; /* the one that got its first record, once that is known */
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
	sender->one_key = number_option("one-key", 0);
	return sender;
}

static void write_line(int node, const struct sample *sample)
{
	for (size_t done = 0; done <= sample->length;)
		done += MUST(write(node, sample->record + done, sample->length + 1 - done));
}

static void send_with_key(struct weir_producer *producer, const struct sample *sample)
{
	const struct weir_message message = WEIR_INIT(weir_message, .key = "k", .key_length = 1,
						      .value = sample->record,
						      .value_length = sample->length);

	MUST(weir_producer_send_message(producer, &message));
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	struct weir_producer *producer = sender->producer;

	for (; sender->one_key && count; count--)
		send_with_key(producer, next_sample(progress));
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
	if (!number_option("one-key", 0))
		receiver->partitions = number_option("partitions", 0);
	receiver->first_partition = WEIR_ALL_PARTITIONS;
	return receiver;
}

/*
 * Order holds only within a partition. But the sender takes them in turn, so a record's partition
 * and offset say which number it must have. The first record to arrive shows where the turns began.
 */
static void check_in_turn(struct receiver *receiver, struct sink *sink,
			  const struct weir_record *record)
{
	uint32_t partitions = receiver->partitions, turn;

	if (receiver->first_partition == WEIR_ALL_PARTITIONS) {
		turn = sequence_number(record->value, record->value_length) % partitions;
		receiver->first_partition = (record->partition + partitions - turn) % partitions;
	}
	turn = (record->partition + partitions - receiver->first_partition) % partitions;
	sink->progress[0].sequence = sequence_of(record->offset * partitions + turn);
	check(sink, record->value, record->value_length);
}

static void receive_in_turn(struct receiver *receiver, struct sink *sink)
{
	while (sink->owed) {
		long count = MUST(weir_consumer_poll(receiver->consumer, 1, -1));

		for (long i = 0; i < count; i++)
			check_in_turn(receiver, sink, weir_consumer_record(receiver->consumer, i));
	}
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	struct weir_consumer *consumer = receiver->consumer;

	if (receiver->partitions)
		receive_in_turn(receiver, sink);
	while (sink->owed) {
		long count = MUST(weir_consumer_poll(consumer, 1, -1));

		for (long i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			check(sink, record->value, record->value_length);
		}
	}
}
