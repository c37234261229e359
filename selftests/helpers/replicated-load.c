// SPDX-License-Identifier: GPL-2.0
/*
 * replicated-load TOPIC FIRST: send the numbers from FIRST on until killed, and print
 * "acked TOPIC NUMBER" for each that is acknowledged as replicated.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <weir.h>

#define BURST 10
#define PAUSE_US 100000

static void on_receipt(const struct weir_receipt *receipt, void *topic)
{
	if (!receipt->error)
		printf("acked %s %lu\n", (char *)topic, (unsigned long)receipt->cookie);
}

int main(int argc, char **argv)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options,
							 .acks = WEIR_ACKS_REPLICATED);
	struct weir_producer *producer;
	char text[32];
	int error;

	if (argc != 3)
		errx(2, "usage: replicated-load TOPIC FIRST");
	options.on_receipt = on_receipt;
	options.context = argv[1];
	error = weir_producer_open(&producer, argv[1], &options);
	if (error)
		errx(1, "%s: %s", argv[1], weir_strerror(error));
	setlinebuf(stdout);
	for (unsigned long number = strtoul(argv[2], NULL, 10);; number++) {
		struct weir_message message = WEIR_INIT(weir_message, .value = text);

		message.value_length = snprintf(text, sizeof(text), "%lu", number);
		message.cookie = (void *)number;
		/* A record that fails is simply never printed. */
		weir_producer_send_message(producer, &message);
		if (number % BURST)
			continue;
		usleep(PAUSE_US);
		weir_producer_poll(producer, 0);
	}
}
