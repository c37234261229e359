// SPDX-License-Identifier: GPL-2.0
/* An honest writer sends numbered records in bursts, none twice, and notes the fate of each. */
#include <inttypes.h>
#include <unistd.h>

#include "flow.h"

#define BURST_MAX 96
#define PAUSE_MS 200

struct writer {
	struct flow *flow;
	struct weir_producer *producer;
	int fd;
	uint64_t commits; /* that are known to have succeeded */
	uint64_t doubtful_commits;
};

static int open_writer(struct writer *writer)
{
	const struct flow *flow = writer->flow;
	struct weir_stream_options stream = WEIR_INIT(weir_stream_options);
	uint32_t acks = flow->acks;
	uint64_t commits;
	int error;

	/* tmpfs refuses to sync, so there a writer waits only for the append. */
	if (plan.on_tmpfs) {
		stream.acks = WEIR_ACKS_APPENDED;
		acks = acks == WEIR_ACKS_SYNCED ? WEIR_ACKS_APPENDED : acks;
	}
	if (flow->way_in == WRITES) {
		writer->fd = weir_stream_open(flow->topic, &stream);
		return writer->fd < 0 ? writer->fd : 0;
	}
	error = weir_producer_open(&writer->producer, flow->topic,
				   &WEIR_INIT(weir_producer_options, .acks = acks,
					      .name = flow->way_in == TRANSACTS ? "honest" : NULL));
	if (error || flow->way_in != TRANSACTS)
		return error;
	commits = weir_producer_progress(writer->producer)->transactions;
	if (commits < writer->commits || commits > writer->commits + writer->doubtful_commits)
		FAIL("%s: %" PRIu64 " commits succeeded, but the name has %" PRIu64, flow->topic,
		     writer->commits, commits);
	writer->commits = commits;
	return 0;
}

static void close_writer(struct writer *writer)
{
	if (writer->flow->way_in == WRITES)
		close(writer->fd);
	else
		weir_producer_close(writer->producer);
}

static int write_lines(struct writer *writer, uint64_t first, uint64_t end)
{
	char lines[BURST_MAX * NUMBERED_MAX];
	size_t length = 0;

	for (uint64_t number = first; number < end; number++)
		length += numbered_make(lines + length, writer->flow->index, number) + 1;
	for (size_t done = 0; done < length;) {
		long taken = write(writer->fd, lines + done, length - done);

		if (taken < 0)
			return -errno;
		done += taken;
	}
	return plan.on_tmpfs ? 0 : -ERRNO(fsync(writer->fd));
}

static int send_records(struct writer *writer, uint64_t first, uint64_t end)
{
	char line[NUMBERED_MAX];
	int error = 0;

	for (uint64_t number = first; number < end && !error; number++)
		error = weir_producer_send(writer->producer, line,
					   numbered_make(line, writer->flow->index, number));
	return error;
}

static int transact(struct writer *writer, uint64_t first, uint64_t end)
{
	int error = weir_transaction_begin(writer->producer) ?: send_records(writer, first, end);

	error = error ?: weir_transaction_commit(writer->producer, -1);
	writer->commits += !error;
	writer->doubtful_commits += error == -EIO;
	return error;
}

static int send_burst(struct writer *writer)
{
	struct flow *flow = writer->flow;
	uint64_t first = flow->judged;
	uint64_t end = first + 1 + random_below(&flow->writer_random, BURST_MAX);
	enum fate failure = UNSURE;
	int error;

	while (end - flow->accounted > FATES)
		sleep_ms(PAUSE_MS);
	if (flow->way_in == WRITES) {
		error = write_lines(writer, first, end);
	} else if (flow->way_in == TRANSACTS) {
		error = transact(writer, first, end);
		failure = error == -EIO ? UNSURE : REFUSED;
	} else {
		error = send_records(writer, first, end) ?:
							   weir_producer_flush(writer->producer, -1);
	}
	for (uint64_t number = first; number < end; number++)
		flow->fates[number % FATES] = error ? failure : STORED;
	flow->judged = end;
	return tally(OP_HONEST_SEND, error);
}

/* The last burst is one that was stored after the last outage, so the reader is sure to get it. */
static int write_until_trouble(struct writer *writer)
{
	struct flow *flow = writer->flow;
	int error = open_writer(writer);

	if (error)
		return error;
	while (!error && !flow->written && !board->vacate) {
		bool last = board->finish;

		error = send_burst(writer);
		flow->written = last && !error;
		sleep_ms(random_below(&flow->writer_random, PAUSE_MS));
	}
	close_writer(writer);
	return error;
}

void *flow_write(void *argument)
{
	struct writer writer = { .flow = argument };
	struct flow *flow = argument;

	while (!flow->written) {
		unsigned int outages = board->outages;
		int error;

		/*
		 * Set this before reading board->vacate, so that the reader stays while it may be
		 * needed.
		 */
		flow->writing = true;
		error = board->vacate ? 0 : write_until_trouble(&writer);
		flow->writing = false;
		if (error)
			flow_excuse(flow, error, outages);
		flow_pause(PAUSE_MS / 2);
	}
	return NULL;
}
