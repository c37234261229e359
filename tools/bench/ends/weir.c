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

struct outlet {
	struct weir_producer *producer; /* NULL for write() */
	int node;
	bool direct;
};

struct inlet {
	struct weir_consumer *consumer;
};

struct outlet *open_outlet(const char *address)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options);
	struct outlet *outlet = need(calloc(1, sizeof(*outlet)));
	bool by_write = !strcmp(text_option("way", ""), "write");

	if (number_option("appended", 0))
		options.acks = WEIR_ACKS_APPENDED;
	outlet->node = (int)MUST(open(address, by_write ? O_WRONLY : O_RDWR));
	if (by_write)
		return outlet;
	MUST(weir_producer_open_fd(&outlet->producer, outlet->node, &options));
	outlet->direct = weir_producer_is_direct(outlet->producer, 0) == 1;
	return outlet;
}

static void write_line(int node, const struct card *card)
{
	for (size_t done = 0; done <= card->length;)
		done += MUST(write(node, card->record + done, card->length + 1 - done));
}

void send_records(struct outlet *outlet, struct turn *turn, uint64_t count)
{
	struct weir_producer *producer = outlet->producer;

	while (count--) {
		const struct card *card = draw(turn);

		if (producer)
			MUST(weir_producer_send(producer, card->record, card->length));
		else
			write_line(outlet->node, card);
	}
}

void flush_outlet(struct outlet *outlet)
{
	if (outlet->producer)
		MUST(weir_producer_flush(outlet->producer, -1));
	if (outlet->direct && weir_producer_is_direct(outlet->producer, 0) != 1)
		failed(-EDQUOT, "the producer fell back to staging");
}

struct inlet *open_inlet(const char *address)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options);
	struct inlet *inlet = need(calloc(1, sizeof(*inlet)));
	int node = (int)MUST(open(address, O_RDONLY));

	if (!number_option("spin", 1))
		options.flags = WEIR_CONSUMER_NO_SPIN;
	MUST(weir_consumer_open_fd(&inlet->consumer, node, &options));
	close(node);
	return inlet;
}

void receive_records(struct inlet *inlet, struct sink *sink)
{
	struct weir_consumer *consumer = inlet->consumer;

	while (sink->owed) {
		long count = MUST(weir_consumer_poll(consumer, 1, -1));

		for (long i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			check(sink, record->value, record->value_length);
		}
	}
}
