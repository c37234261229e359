// SPDX-License-Identifier: GPL-2.0
/*
 * The topic and the pipe get the same work: the sender fills each record and sends it alone, and
 * the receiver checks every byte and the order. The pipe has a large buffer and is read in large
 * pieces, which is its fastest use.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../../common/explain.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "transfer.h"

#define PIPE_BYTES (1 << 20)

struct request {
	uint64_t channel;
	uint64_t records;
};

static void fill(uint64_t *words, size_t size, uint64_t sequence)
{
	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = sequence + i;
}

static bool is_next(struct transfer *transfer, const uint64_t *words, size_t size)
{
	uint64_t sequence = transfer->sequence++, difference = size ^ transfer->record_size;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		difference |= words[i] ^ (sequence + i);
	return !difference;
}

static int receive_from_topic(struct transfer *transfer, struct weir_consumer *consumer,
			      uint64_t end)
{
	while (transfer->sequence < end) {
		int count = weir_consumer_poll(consumer, 1, -1);

		if (count == -EPIPE)
			return fail("the receiver was overrun; use a topic made with --preset ipc");
		if (count < 0 && count != -EINTR)
			return explain_node(transfer->topic, count, "consume");
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			if (!is_next(transfer, record->value, record->value_length))
				return fail("offset %" PRIu64 " is not what was sent; %s",
					    record->offset, "has the topic another producer?");
		}
	}
	return EXIT_SUCCESS;
}

static int receive_from_pipe(struct transfer *transfer, char *buffer, uint64_t end)
{
	size_t size = transfer->record_size, filled = 0;

	while (transfer->sequence < end) {
		ssize_t got = read(transfer->pipe, buffer + filled, PIPE_BYTES + size - filled);
		size_t used = 0;

		if (got <= 0)
			return fail("the pipe ended early");
		for (filled += got; filled - used >= size; used += size)
			if (!is_next(transfer, (const uint64_t *)(buffer + used), size))
				return fail("the pipe's record is not what was sent");
		filled -= used;
		memmove(buffer, buffer + used, filled);
	}
	return EXIT_SUCCESS;
}

static NORETURN void receive(struct transfer *transfer)
{
	const struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							       .whence = WEIR_SEEK_LATEST);
	char *buffer = must(malloc(PIPE_BYTES + transfer->record_size));
	struct weir_consumer *consumer;
	struct request request;
	int status, error;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	error = weir_consumer_open(&consumer, transfer->topic, &options);
	status = error ? explain_node(transfer->topic, error, "consume") : EXIT_SUCCESS;
	while (!status && write(transfer->control, "", 1) == 1 &&
	       read(transfer->control, &request, sizeof(request)) == sizeof(request)) {
		uint64_t end = transfer->sequence + request.records;

		status = request.channel == CHANNEL_PIPE ?
				 receive_from_pipe(transfer, buffer, end) :
				 receive_from_topic(transfer, consumer, end);
	}
	_exit(status);
}

/* Waits for the receiver to confirm. One that fails prints its own reason before it exits. */
static int await_receiver(const struct transfer *transfer)
{
	char word;

	return read(transfer->control, &word, 1) == 1 ? EXIT_SUCCESS : fail("the receiver gave up");
}

static int fork_receiver(struct transfer *transfer)
{
	int control[2], data[2];
	bool is_receiver;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control) || pipe(data))
		return fail("cannot make a pipe: %s", strerror(errno));
	fcntl(data[0], F_SETPIPE_SZ, PIPE_BYTES);
	transfer->receiver = fork();
	if (transfer->receiver < 0)
		return fail("cannot start the receiver: %s", strerror(errno));

	is_receiver = !transfer->receiver;
	transfer->control = control[is_receiver];
	transfer->pipe = data[!is_receiver];
	close(control[!is_receiver]);
	close(data[is_receiver]);
	if (is_receiver)
		receive(transfer);
	return await_receiver(transfer);
}

static int open_node(struct transfer *transfer)
{
	const struct weir_stream_args stream = { .framing = WEIR_FRAMING_WRITES };
	char *path = node_path(transfer->topic);
	int error;

	transfer->node = open(path, O_WRONLY | O_CLOEXEC);
	error = transfer->node < 0 || ioctl(transfer->node, WEIR_IOC_STREAM, &stream) ? -errno : 0;
	free(path);
	return error;
}

int transfer_start(struct transfer *transfer)
{
	const struct weir_producer_options options =
		WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_APPENDED,
			  .flags = transfer->way == WAY_DIRECT ? 0 : WEIR_PRODUCER_STAGED);
	const struct weir_topic_info *info;
	int error;

	transfer->control = transfer->pipe = transfer->node = -1;
	transfer->record = must(malloc(transfer->record_size));
	error = weir_producer_open(&transfer->producer, transfer->topic, &options);
	if (!error && transfer->way == WAY_WRITE)
		error = open_node(transfer);
	if (error)
		return explain_node(transfer->topic, error, "produce to");

	if (transfer->way == WAY_DIRECT && weir_producer_is_direct(transfer->producer, 0) != 1)
		return fail("'%s' cannot be written in place; use --way staged, or --preset ipc",
			    transfer->topic);
	info = weir_producer_topic(transfer->producer, 0);
	if (info->partitions != 1)
		return fail("bench checks the order, so '%s' must have one partition",
			    transfer->topic);
	if (info->max_record < transfer->record_size)
		return fail("'%s' takes records of up to %u bytes", transfer->topic,
			    info->max_record);
	return fork_receiver(transfer);
}

static int send_in_place(struct transfer *transfer, uint64_t end)
{
	for (; transfer->sequence < end && !stop_signal(); transfer->sequence++) {
		void *value;
		int error = weir_producer_reserve(transfer->producer, NULL, transfer->record_size,
						  &value);

		if (!error) {
			fill(value, transfer->record_size, transfer->sequence);
			error = weir_producer_commit(transfer->producer, transfer->record_size);
		}
		if (error)
			return error;
	}
	return weir_producer_flush(transfer->producer, -1);
}

static int send_by_write(struct transfer *transfer, int fd, uint64_t end)
{
	for (; transfer->sequence < end && !stop_signal(); transfer->sequence++) {
		fill(transfer->record, transfer->record_size, transfer->sequence);
		for (size_t done = 0; done < transfer->record_size;) {
			ssize_t put = write(fd, (char *)transfer->record + done,
					    transfer->record_size - done);

			if (put < 0)
				return -errno;
			done += put;
		}
	}
	return 0;
}

int transfer_run(struct transfer *transfer, enum channel channel, uint64_t records, double *rate)
{
	const struct request request = { channel, records };
	uint64_t end = transfer->sequence + records;
	int64_t started = steady_time();
	int error;

	if (write(transfer->control, &request, sizeof(request)) < 0)
		error = -errno;
	else if (channel == CHANNEL_PIPE)
		error = send_by_write(transfer, transfer->pipe, end);
	else if (transfer->way == WAY_WRITE)
		error = send_by_write(transfer, transfer->node, end);
	else
		error = send_in_place(transfer, end);

	if (stop_signal())
		return fail("interrupted");
	if (error)
		return fail("cannot send: %s", weir_strerror(error));
	if (await_receiver(transfer))
		return EXIT_FAILURE;
	*rate = (double)records * NS_PER_SECOND / (double)(steady_time() - started);
	return EXIT_SUCCESS;
}

void transfer_end(struct transfer *transfer)
{
	const int fds[] = { transfer->control, transfer->pipe, transfer->node };

	if (transfer->receiver > 0) {
		kill(transfer->receiver, SIGKILL);
		waitpid(transfer->receiver, NULL, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	weir_producer_close(transfer->producer);
	free(transfer->record);
}
