// SPDX-License-Identifier: GPL-2.0
/* exactly_once FROM TO: copy each record once, however often this is killed and started again. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <weir.h>

static uint64_t lost;

/* One batch: its output and its offsets are stored together, or not at all. */
static int step(struct weir_consumer *in, struct weir_producer *out)
{
	int count = weir_consumer_poll(in, 1, -1);
	int error;

	/* After a loss, or a rewind by a power cut, the next poll goes on with what is there. */
	if (count == -EPIPE || count == -EBADMSG)
		lost += weir_consumer_loss(in)->count;
	if (count == -EPIPE || count == -EBADMSG || count == -ESTALE)
		return 0;
	error = count < 0 ? count : weir_transaction_begin(out);
	if (!error)
		error = weir_transaction_consume(out, in, NULL);
	for (int i = 0; !error && i < count; i++) {
		const struct weir_record *record = weir_consumer_record(in, i);

		error = weir_producer_send(out, record->value, record->value_length);
	}
	if (error)
		return error;
	error = weir_transaction_commit(out, -1);
	/* A partition has gone to another member. Nothing was stored, and all is read again. */
	return error == -ESTALE ? 0 : error;
}

int main(int argc, char **argv)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options, .group = "copiers");
	struct weir_consumer *in = NULL;
	struct weir_producer *out = NULL;
	int error;

	if (argc != 3) {
		fprintf(stderr, "usage: %s FROM TO\n", argv[0]);
		return 2;
	}
	options.flags = WEIR_CONSUMER_MANUAL_COMMIT | WEIR_CONSUMER_TO_END;
	error = weir_consumer_open(&in, argv[1], &options);
	if (!error)
		error = weir_producer_open(&out, argv[2], NULL);
	while (!error)
		error = step(in, out);
	weir_producer_close(out);
	weir_consumer_close(in);
	if (error != -ENODATA)
		fprintf(stderr, "%s to %s: %s\n", argv[1], argv[2], weir_strerror(error));
	if (lost)
		fprintf(stderr, "%s: %" PRIu64 " records were lost unread\n", argv[1], lost);
	return lost || error != -ENODATA;
}
