// SPDX-License-Identifier: GPL-2.0
/* producer TOPIC VALUE...: send each value as a record. */
#include <stdio.h>
#include <string.h>

#include <weir.h>

int main(int argc, char **argv)
{
	struct weir_producer_options options = WEIR_INIT(weir_producer_options,
							 .acks = WEIR_ACKS_APPENDED);
	struct weir_producer *producer;
	int error, flushed;

	if (argc < 3) {
		fprintf(stderr, "usage: %s TOPIC VALUE...\n", argv[0]);
		return 2;
	}
	error = weir_producer_open(&producer, argv[1], &options);
	for (int i = 2; !error && i < argc; i++)
		error = weir_producer_send(producer, argv[i], strlen(argv[i]));

	/* Closing waits for what was sent, and says whether all of it was stored. */
	flushed = weir_producer_close(producer);
	if (error || flushed) {
		fprintf(stderr, "%s: %s\n", argv[1], weir_strerror(error ? error : flushed));
		return 1;
	}
	return 0;
}
