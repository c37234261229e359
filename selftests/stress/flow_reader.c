// SPDX-License-Identifier: GPL-2.0
/* An honest reader holds every record, and every loss, to what the writer was told. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/disk.h"
#include "flow.h"

#define WAIT_MS 200
/* More records than the smallest ring holds. */
#define OVERTAKEN 600

#define REQUIRE(condition, fault)                                                       \
	((condition) ?                                                                  \
		 (void)0 :                                                              \
		 FAIL("%s: at offset %" PRIu64 ", with record %" PRIu64 " due: " fault, \
		      reader->flow->topic, reader->offset, (uint64_t)reader->flow->accounted))

struct reader {
	struct flow *flow;
	uint64_t offset; /* that is due from the open descriptor */
	uint64_t reached; /* the highest that @offset has been */
	uint64_t synced; /* the group's offset is at least this */
	uint64_t lost; /* by the kernel's word, since the last record */
	bool placed; /* @offset is known */
	bool forgetful; /* the topic may have started over */
};

/* A group resumes at a commit that was saved, which need not be its last. */
static void arrive_at(struct reader *reader, uint64_t offset)
{
	if (!reader->placed) {
		reader->offset = offset;
		if (reader->forgetful)
			reader->reached = offset;
		else
			REQUIRE(offset >= reader->synced && offset <= reader->reached,
				"the group resumed in the wrong place");
	}
	reader->placed = true;
	REQUIRE(offset == reader->offset, "another offset came");
}

static void accept_loss(struct reader *reader, uint32_t cause, uint64_t first, uint64_t count)
{
	arrive_at(reader, first);
	REQUIRE(cause == WEIR_LOSS_OVERRUN && count, "a loss is no overrun");
	reader->offset += count;
	if (reader->offset <= reader->reached)
		return;
	REQUIRE(reader->flow->way_out != JOINS_GROUP, "a declared group was overrun");
	reader->lost += reader->offset - reader->reached;
	reader->reached = reader->offset;
	tally(OP_HONEST_OVERRUN, 0);
}

static void account_up_to(struct reader *reader, uint64_t number)
{
	struct flow *flow = reader->flow;
	uint64_t skipped[REFUSED + 1] = {};

	REQUIRE(number >= flow->accounted, "a record is repeated or out of order");
	WAIT_UNTIL(flow->judged > number);
	REQUIRE(flow->fates[number % FATES] != REFUSED, "a record that was refused is there");
	for (uint64_t i = flow->accounted; i < number; i++)
		skipped[flow->fates[i % FATES]]++;
	REQUIRE(reader->forgetful || skipped[STORED] <= reader->lost, "records were lost silently");
	REQUIRE(reader->lost <= skipped[STORED] + skipped[UNSURE], "a loss was overstated");
	reader->lost = 0;
	reader->forgetful = false;
	flow->accounted = number + 1;
	board->checked[flow->index]++;
}

static void accept_record(struct reader *reader, uint64_t offset, const char *value, size_t length)
{
	char digits[11] = "";
	uint64_t number;

	arrive_at(reader, offset);
	if (length >= sizeof(digits))
		memcpy(digits, value + 1, sizeof(digits) - 1);
	number = strtoull(digits, NULL, 10);
	REQUIRE(numbered_is(value, length, reader->flow->index, number), "a record is wrong");
	if (offset == reader->reached) {
		account_up_to(reader, number);
		reader->reached++;
	}
	reader->offset++;
}

static bool goes_on(const struct flow *flow)
{
	return !(board->vacate && !flow->writing) &&
	       !(flow->written && flow->accounted == flow->judged);
}

static void dawdle(struct flow *flow)
{
	if (!flow->overrun || !one_in(&flow->reader_random, 32))
		return;
	while (flow->judged < flow->accounted + OVERTAKEN && flow->writing)
		sleep_ms(WAIT_MS);
}

static int poll_once(struct reader *reader, struct weir_consumer *consumer)
{
	int count = weir_consumer_poll(consumer, 1, WAIT_MS), error;
	const struct weir_loss *loss = weir_consumer_loss(consumer);

	if (count == -EPIPE)
		accept_loss(reader, loss->cause, loss->first, loss->count);
	if (count < 0)
		return count == -EPIPE || count == -ETIMEDOUT ? 0 : count;
	/* Borrowed bytes must not change, even once the ring has moved on. */
	dawdle(reader->flow);
	for (int i = 0; i < count; i++) {
		const struct weir_record *record = weir_consumer_record(consumer, i);

		accept_record(reader, record->offset, record->value, record->value_length);
	}
	if (reader->flow->way_out != JOINS_GROUP)
		return 0;
	error = weir_consumer_commit(consumer);
	if (error || !one_in(&reader->flow->reader_random, 4))
		return error;
	error = weir_consumer_sync(consumer, -1);
	if (!error)
		reader->synced = reader->offset;
	return error;
}

static int consume_until_trouble(struct reader *reader)
{
	struct weir_consumer_options options = WEIR_INIT(weir_consumer_options,
							 .flags = WEIR_CONSUMER_NO_SPIN);
	const struct flow *flow = reader->flow;
	struct weir_consumer *consumer;
	int error;

	/* A stop that cannot save a memory topic's end has its offsets given out again. */
	reader->forgetful = plan.faults && (flow->flags & WEIR_TOPIC_MEMORY);
	reader->placed = !reader->forgetful && flow->way_out != JOINS_GROUP;
	if (reader->placed) {
		options.whence = WEIR_SEEK_OFFSET;
		options.from = reader->offset;
	}
	if (flow->way_out == COPIES)
		options.flags |= WEIR_CONSUMER_COPY;
	if (flow->way_out == JOINS_GROUP) {
		options.flags |= WEIR_CONSUMER_MANUAL_COMMIT;
		options.group = FLOW_GROUP;
	}
	error = weir_consumer_open(&consumer, flow->topic, &options);
	if (error)
		return error;
	while (!error && goes_on(flow))
		error = poll_once(reader, consumer);
	weir_consumer_close(consumer);
	return error;
}

struct text {
	char bytes[4 * KIB];
	size_t length;
};

static int read_once(struct reader *reader, int fd, struct text *text)
{
	long got = read(fd, text->bytes + text->length, sizeof(text->bytes) - text->length);
	char *line = text->bytes, *newline;
	struct weir_gap gap;

	if (got < 0 && errno == EAGAIN) {
		poll_events(fd, POLLIN, WAIT_MS);
		return 0;
	}
	if (got < 0) {
		if (errno != EPIPE || ioctl(fd, WEIR_IOC_GAP, &gap))
			return -errno;
		REQUIRE(!text->length, "a loss came in the middle of a line");
		accept_loss(reader, gap.cause, gap.first, gap.count);
		return 0;
	}
	REQUIRE(got, "the file ended");
	text->length += got;
	while ((newline = memchr(line, '\n', text->length))) {
		accept_record(reader, reader->offset, line, newline - line);
		text->length -= newline + 1 - line;
		line = newline + 1;
	}
	memmove(text->bytes, line, text->length);
	return 0;
}

static int read_until_trouble(struct reader *reader)
{
	int fd = open(path_of("/dev/weir/%s", reader->flow->topic).text, O_RDONLY | O_NONBLOCK);
	struct weir_seek seek = { .whence = WEIR_SEEK_OFFSET, .value = reader->offset };
	struct text text = {};
	int error;

	if (fd < 0)
		return -errno;
	reader->placed = true;
	error = -ERRNO(ioctl(fd, WEIR_IOC_SEEK, &seek));
	while (!error && goes_on(reader->flow))
		error = read_once(reader, fd, &text);
	close(fd);
	return error;
}

void *flow_read(void *argument)
{
	struct reader reader = { .flow = argument };
	struct flow *flow = argument;

	while (!flow->written || flow->accounted < flow->judged) {
		unsigned int outages = board->outages;
		int error = 0;

		if (goes_on(flow))
			error = flow->way_out == READS ? read_until_trouble(&reader) :
							 consume_until_trouble(&reader);
		if (error)
			flow_excuse(flow, error, outages);
		/* Wait until the reload is over, or a memory topic would be read a second time. */
		do
			flow_pause(WAIT_MS / 2);
		while (board->vacate && !flow->writing);
	}
	return NULL;
}
