// SPDX-License-Identifier: GPL-2.0
#include "history.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/check.h"
#include "common/topic.h"

#define LINE_SIZE 128
#define TOPICS_MAX 64
#define NAME_PREFIX "crash-"
/* A topic's stall limit is this plus its version, which is too long ever to run out. */
#define STALL_BASE_MS 600000

struct listing {
	uint32_t count;
	uint32_t topics[TOPICS_MAX];
	uint32_t versions[TOPICS_MAX];
};

static int history_fd = STDOUT_FILENO;
static const char *marked_device;
static char pending[4 * KIB];
static size_t pending_length;

void history_to_file(int fd)
{
	history_fd = fd;
}

void history_to_marks(const char *device)
{
	history_fd = MUST(open("/dev/mapper/control", O_RDWR | O_CLOEXEC));
	marked_device = device;
}

static void add_to_log(char *line)
{
	struct {
		struct dm_ioctl header;
		uint64_t sector;
		char text[LINE_SIZE + 8];
	} message = { .header = { .version = { DM_VERSION_MAJOR },
				  .data_size = sizeof(message),
				  .data_start = sizeof(message.header) } };

	for (char *space = strchr(line, ' '); space; space = strchr(space, ' '))
		*space = ',';
	snprintf(message.header.name, sizeof(message.header.name), "%s", marked_device);
	snprintf(message.text, sizeof(message.text), "mark %s", line);
	MUST(ioctl(history_fd, DM_TARGET_MSG, &message));
}

static void send_pending(void)
{
	if (pending_length)
		CHECK_EQ(pending_length, write(history_fd, pending, pending_length));
	pending_length = 0;
}

static void add_line(char *line)
{
	if (marked_device) {
		add_to_log(line);
		return;
	}
	if (pending_length + LINE_SIZE >= sizeof(pending))
		send_pending();
	pending_length += sprintf(pending + pending_length, "%s\n", line);
}

void history_say(const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	add_line(line);
	send_pending();
}

static void note_run(struct run *run)
{
	char line[LINE_SIZE];

	if (!run->count)
		return;
	snprintf(line, sizeof(line), "%s %u %u %llu %u %u %u %u", run->word, run->topic,
		 run->partition, (unsigned long long)run->offset, run->epoch, run->writer,
		 run->sequence, run->count);
	add_line(line);
	run->count = 0;
}

void run_end(struct run *run)
{
	note_run(run);
	send_pending();
}

/* Letters from 'a' to 'p' stand for four bits each, so that a record is one line of text. */
static void spell(char *text, uint32_t number)
{
	for (int i = 0; i < 8; i++)
		text[i] = 'a' + (number >> 4 * i & 15);
}

static uint32_t unspell(const char *text)
{
	uint32_t number = 0;

	for (int i = 0; i < 8; i++)
		number |= (uint32_t)((text[i] - 'a') & 15) << 4 * i;
	return number;
}

size_t history_record(char line[HISTORY_RECORD_MAX], uint32_t writer, uint32_t sequence)
{
	uint64_t state = (uint64_t)writer << 32 | (uint64_t)sequence << 6;
	size_t length = 24 + random_below(&state, HISTORY_RECORD_MAX - 32);

	spell(line, writer);
	spell(line + 8, sequence);
	for (size_t at = 16; at < length; at += 8) {
		uint64_t letters = (random_next(&state) & 0x0303030303030303) + 0x6161616161616161;

		memcpy(line + at, &letters, 8);
	}
	line[length] = '\n';
	return length;
}

void run_add(struct run *run, uint32_t topic, const struct weir_record *record)
{
	const char *value = record->value;
	char line[HISTORY_RECORD_MAX];
	uint32_t writer, sequence;

	CHECK(record->value_length >= 16);
	writer = unspell(value);
	sequence = unspell(value + 8);
	if (record->value_length != history_record(line, writer, sequence) ||
	    memcmp(line, value, record->value_length))
		FAIL("topic %u partition %u offset %llu is torn", topic, record->partition,
		     (unsigned long long)record->offset);
	if (topic != run->topic || record->partition != run->partition || writer != run->writer ||
	    record->epoch != run->epoch || record->offset != run->offset + run->count ||
	    sequence != run->sequence + run->count)
		note_run(run);
	if (!run->count)
		*run = (struct run){ .word = run->word,
				     .offset = record->offset,
				     .topic = topic,
				     .partition = record->partition,
				     .epoch = record->epoch,
				     .writer = writer,
				     .sequence = sequence };
	run->count++;
}

const char *history_topic_name(uint32_t topic)
{
	static char name[HISTORY_NAME_SIZE];

	snprintf(name, sizeof(name), NAME_PREFIX "%u", topic);
	return name;
}

struct weir_settings history_settings(uint32_t topic, uint32_t version)
{
	struct weir_settings settings =
		*SETTINGS(.partitions = 1, .budget = 128 * KIB, .max_record = KIB + version,
			  .flush_ms = 50 + version % 4 * 300, .stall_ms = STALL_BASE_MS + version,
			  .mode = 0600 + version % 64);

	if (topic == SMALL_TOPIC)
		settings.partitions = 2;
	else if (topic == DIRECT_TOPIC)
		settings.flags = WEIR_TOPIC_DIRECT;
	else if (topic == COMPRESSED_TOPIC)
		settings.flags = WEIR_TOPIC_COMPRESS;
	else if (topic == ROOMY_TOPIC)
		settings.budget = 16 * MIB;
	else
		settings.partitions = version;
	settings.budget *= settings.partitions;
	return settings;
}

static int list_topic(const struct weir_topic_status *status, void *context)
{
	const struct weir_settings *found = status->settings;
	uint32_t topic = strtoul(status->name + strlen(NAME_PREFIX), NULL, 10);
	uint32_t version = found->stall_ms - STALL_BASE_MS;
	struct weir_settings due = history_settings(topic, version);
	struct listing *listing = context;

	if (found->partitions != due.partitions || found->budget != due.budget ||
	    found->max_record != due.max_record || found->flush_ms != due.flush_ms ||
	    found->mode != due.mode || found->flags != due.flags || status->no_node)
		FAIL("%s is not wholly at version %u", status->name, version);
	CHECK(listing->count < TOPICS_MAX);
	listing->topics[listing->count] = topic;
	listing->versions[listing->count++] = version;
	return 0;
}

void history_each_topic(void (*each)(uint32_t topic, uint32_t version))
{
	struct listing listing = {};

	MUST(weir_admin_topics(admin(), NULL, list_topic, &listing));
	for (uint32_t i = 0; i < listing.count; i++)
		each(listing.topics[i], listing.versions[i]);
}
