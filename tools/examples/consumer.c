// SPDX-License-Identifier: GPL-2.0
/* consumer TOPIC: print what the topic holds. Without WEIR_CONSUMER_TO_END it would follow it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <weir.h>

static void print(const struct weir_record *record)
{
	const unsigned char *value = record->value;

	printf("%" PRIu32 ":%" PRIu64 " ", record->partition, record->offset);
	for (size_t i = 0; i < record->value_length; i++)
		putchar(value[i] >= ' ' && value[i] <= '~' ? value[i] : '.');
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							 .flags = WEIR_CONSUMER_TO_END);
	struct weir_consumer *consumer;
	int result, status = 0;

	if (argc != 2) {
		fprintf(stderr, "usage: %s TOPIC\n", argv[0]);
		return 2;
	}
	result = weir_consumer_open(&consumer, argv[1], &options);
	while (result >= 0 || result == -EPIPE || result == -EBADMSG) {
		result = weir_consumer_poll(consumer, 1, -1);
		if (result == -EPIPE || result == -EBADMSG) {
			fprintf(stderr, "lost %" PRIu64 "\n", weir_consumer_loss(consumer)->count);
			status = 1;
		}
		/* The records are read where they lie, and are ours until the next poll. */
		for (int i = 0; i < result; i++)
			print(weir_consumer_record(consumer, i));
	}
	weir_consumer_close(consumer);
	if (result != -ENODATA)
		fprintf(stderr, "%s: %s\n", argv[1], weir_strerror(result));
	if (fflush(stdout) || ferror(stdout)) {
		perror("standard output");
		status = 1;
	}
	return status || result != -ENODATA;
}
