// SPDX-License-Identifier: GPL-2.0
/*
 * Both lanes do the same work: the sender fills each record and sends it alone,
 * and the receiver checks every byte and the order. The pipe is given a large
 * buffer and is read in large pieces, which is as fast as it gets.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "race.h"

#define PIPE_BYTES (1 << 20)

struct order {
	uint64_t lane;
	uint64_t records;
};

static void fill(uint64_t *words, size_t size, uint64_t sequence)
{
	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = sequence + i;
}

static bool is_next(struct race *race, const uint64_t *words, size_t size)
{
	uint64_t sequence = race->sequence++, difference = size ^ race->record_size;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		difference |= words[i] ^ (sequence + i);
	return !difference;
}

static int receive_from_topic(struct race *race, struct weir_consumer *consumer, uint64_t end)
{
	while (race->sequence < end) {
		int count = weir_consumer_poll(consumer, 1, -1);

		if (count == -EPIPE)
			return fail("the receiver was overrun; use a topic made with --preset ipc");
		if (count < 0 && count != -EINTR)
			return explain_node(race->topic, count, "consume");
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			if (!is_next(race, record->value, record->value_length))
				return fail("offset %" PRIu64 " is not what was sent; %s",
					    record->offset, "has the topic another producer?");
		}
	}
	return EXIT_SUCCESS;
}

static int receive_from_pipe(struct race *race, char *buffer, uint64_t end)
{
	size_t size = race->record_size, filled = 0;

	while (race->sequence < end) {
		ssize_t got = read(race->pipe, buffer + filled, PIPE_BYTES + size - filled);
		size_t used = 0;

		if (got <= 0)
			return fail("the pipe ended early");
		for (filled += got; filled - used >= size; used += size)
			if (!is_next(race, (const uint64_t *)(buffer + used), size))
				return fail("the pipe's record is not what was sent");
		filled -= used;
		memmove(buffer, buffer + used, filled);
	}
	return EXIT_SUCCESS;
}

static NORETURN void receive(struct race *race)
{
	const struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							       .whence = WEIR_SEEK_LATEST);
	char *buffer = must(malloc(PIPE_BYTES + race->record_size));
	struct weir_consumer *consumer;
	struct order order;
	int status, error;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	error = weir_consumer_open(&consumer, race->topic, &options);
	status = error ? explain_node(race->topic, error, "consume") : EXIT_SUCCESS;
	while (!status && write(race->control, "", 1) == 1 &&
	       read(race->control, &order, sizeof(order)) == sizeof(order)) {
		uint64_t end = race->sequence + order.records;

		status = order.lane == LANE_PIPE ? receive_from_pipe(race, buffer, end) :
						   receive_from_topic(race, consumer, end);
	}
	_exit(status);
}

/* A receiver that fails has said why. */
static int await_receiver(const struct race *race)
{
	char word;

	return read(race->control, &word, 1) == 1 ? EXIT_SUCCESS : fail("the receiver gave up");
}

static int fork_receiver(struct race *race)
{
	int control[2], data[2];
	bool is_receiver;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control) || pipe(data))
		return fail("cannot make a pipe: %s", strerror(errno));
	fcntl(data[0], F_SETPIPE_SZ, PIPE_BYTES);
	race->receiver = fork();
	if (race->receiver < 0)
		return fail("cannot start the receiver: %s", strerror(errno));

	is_receiver = !race->receiver;
	race->control = control[is_receiver];
	race->pipe = data[!is_receiver];
	close(control[!is_receiver]);
	close(data[is_receiver]);
	if (is_receiver)
		receive(race);
	return await_receiver(race);
}

static int open_node(struct race *race)
{
	const struct weir_stream_args stream = { .framing = WEIR_FRAMING_WRITES };
	char *path = node_path(race->topic);
	int error;

	race->node = open(path, O_WRONLY | O_CLOEXEC);
	error = race->node < 0 || ioctl(race->node, WEIR_IOC_STREAM, &stream) ? -errno : 0;
	free(path);
	return error;
}

int race_start(struct race *race)
{
	const struct weir_producer_options options =
		WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_APPENDED,
			  .flags = race->way == WAY_DIRECT ? 0 : WEIR_PRODUCER_STAGED);
	const struct weir_topic_info *info;
	int error;

	race->control = race->pipe = race->node = -1;
	race->record = must(malloc(race->record_size));
	error = weir_producer_open(&race->producer, race->topic, &options);
	if (!error && race->way == WAY_WRITE)
		error = open_node(race);
	if (error)
		return explain_node(race->topic, error, "produce to");

	if (race->way == WAY_DIRECT && weir_producer_is_direct(race->producer, 0) != 1)
		return fail("'%s' cannot be written in place; use --way staged, or --preset ipc",
			    race->topic);
	info = weir_producer_topic(race->producer, 0);
	if (info->partitions != 1)
		return fail("bench checks the order, so '%s' must have one partition", race->topic);
	if (info->max_record < race->record_size)
		return fail("'%s' takes records of up to %u bytes", race->topic, info->max_record);
	return fork_receiver(race);
}

static int send_in_place(struct race *race, uint64_t end)
{
	for (; race->sequence < end && !stop_signal(); race->sequence++) {
		void *value;
		int error = weir_producer_reserve(race->producer, NULL, race->record_size, &value);

		if (!error) {
			fill(value, race->record_size, race->sequence);
			error = weir_producer_commit(race->producer, race->record_size);
		}
		if (error)
			return error;
	}
	return weir_producer_flush(race->producer, -1);
}

static int send_by_write(struct race *race, int fd, uint64_t end)
{
	for (; race->sequence < end && !stop_signal(); race->sequence++) {
		fill(race->record, race->record_size, race->sequence);
		for (size_t done = 0; done < race->record_size;) {
			ssize_t put = write(fd, (char *)race->record + done,
					    race->record_size - done);

			if (put < 0)
				return -errno;
			done += put;
		}
	}
	return 0;
}

int race_run(struct race *race, enum lane lane, uint64_t records, double *rate)
{
	const struct order order = { lane, records };
	uint64_t end = race->sequence + records;
	int64_t started = steady_time();
	int error;

	if (write(race->control, &order, sizeof(order)) < 0)
		error = -errno;
	else if (lane == LANE_PIPE)
		error = send_by_write(race, race->pipe, end);
	else if (race->way == WAY_WRITE)
		error = send_by_write(race, race->node, end);
	else
		error = send_in_place(race, end);

	if (stop_signal())
		return fail("interrupted");
	if (error)
		return fail("cannot send: %s", weir_strerror(error));
	if (await_receiver(race))
		return EXIT_FAILURE;
	*rate = (double)records * NS_PER_SECOND / (double)(steady_time() - started);
	return EXIT_SUCCESS;
}

void race_end(struct race *race)
{
	const int fds[] = { race->control, race->pipe, race->node };

	if (race->receiver > 0) {
		kill(race->receiver, SIGKILL);
		waitpid(race->receiver, NULL, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	weir_producer_close(race->producer);
	free(race->record);
}
