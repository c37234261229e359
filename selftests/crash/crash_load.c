// SPDX-License-Identifier: GPL-2.0
/* A load that writes by every path at once, and notes each acknowledgement in the history. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/check.h"
#include "common/client.h"
#include "common/process.h"
#include "common/records.h"
#include "crash.h"
#include "history.h"

/* Writers and passing topics are numbered from round * IDS_PER_ROUND on. */
#define IDS_PER_ROUND 1000
#define BURST_MAX 96

enum way {
	STAGED,
	DIRECT,
	WRITE,
	WRITE_O_SYNC
};

struct role {
	uint32_t topic;
	uint32_t partition;
	enum way way;
	bool synced;
};

struct writer {
	struct role role;
	struct weir_producer *producer;
	int fd;
	int reader_fd;
	uint32_t id;
	uint32_t sent;
};

static const struct role roles[] = {
	{ SMALL_TOPIC, 0, STAGED, true },	{ SMALL_TOPIC, 0, WRITE, false },
	{ SMALL_TOPIC, 1, WRITE, true },	{ SMALL_TOPIC, 1, STAGED, false },
	{ DIRECT_TOPIC, 0, DIRECT, true },	{ DIRECT_TOPIC, 0, DIRECT, false },
	{ DIRECT_TOPIC, 0, WRITE, true },	{ COMPRESSED_TOPIC, 0, WRITE_O_SYNC, true },
	{ COMPRESSED_TOPIC, 0, STAGED, false }, { ROOMY_TOPIC, 0, STAGED, true },
};

#define ROLES (sizeof(roles) / sizeof(*roles))

static uint32_t versions[STANDING_TOPICS];
static uint64_t dice;

static void open_node(struct writer *writer, const char *name)
{
	struct weir_stream_args stream = { .partition = writer->role.partition };
	char path[HISTORY_NAME_SIZE + 16];

	snprintf(path, sizeof(path), "/dev/weir/%s", name);
	writer->fd = MUST(open(path, O_WRONLY | (writer->role.way == WRITE_O_SYNC ? O_SYNC : 0)));
	writer->reader_fd = MUST(open(path, O_RDONLY));
	MUST(ioctl(writer->fd, WEIR_IOC_STREAM, &stream));
}

static struct writer open_writer(struct role role, uint32_t id)
{
	const char *name = history_topic_name(role.topic);
	struct writer writer = { .role = role, .id = id };

	history_say("writer %u %u %u", id, role.topic, role.partition);
	if (role.way >= WRITE) {
		open_node(&writer, name);
		return writer;
	}
	MUST(weir_producer_open(&writer.producer, name,
				&WEIR_INIT(weir_producer_options, .staging_bytes = 64 * KIB,
					   .flags = role.way == STAGED ? WEIR_PRODUCER_STAGED : 0,
					   .acks = role.synced ? WEIR_ACKS_SYNCED :
								 WEIR_ACKS_APPENDED)));
	CHECK_EQ(role.way == DIRECT, weir_producer_is_direct(writer.producer, 0));
	return writer;
}

/* Returns the last record's offset, if it was synced. */
static uint64_t send_burst(struct writer *writer, uint32_t count)
{
	char line[HISTORY_RECORD_MAX];
	struct weir_message *message = MESSAGE(.value = line, .flags = WEIR_TO_PARTITION,
					       .partition = writer->role.partition);
	uint64_t offset = 0;

	while (count--) {
		message->value_length = history_record(line, writer->id, writer->sent++);
		if (count || !writer->role.synced)
			MUST(weir_producer_send_message(writer->producer, message));
		else
			MUST(weir_producer_send_sync(writer->producer, message, -1, &offset, NULL));
	}
	return offset;
}

/* write() gives no offset, so this returns the least that the last record can have. */
static uint64_t write_burst(struct writer *writer, uint32_t count)
{
	struct weir_seek seek = { .cursor = writer->role.partition,
				  .whence = WEIR_SEEK_LATEST,
				  .flags = WEIR_SEEK_QUERY };
	char lines[BURST_MAX * HISTORY_RECORD_MAX];
	size_t length = 0;

	if (writer->role.synced)
		MUST(ioctl(writer->reader_fd, WEIR_IOC_SEEK, &seek));
	for (uint32_t i = 0; i < count; i++)
		length += history_record(lines + length, writer->id, writer->sent++) + 1;
	for (size_t done = 0; done < length;)
		done += MUST(write(writer->fd, lines + done, length - done));
	if (writer->role.synced && writer->role.way == WRITE)
		MUST(fsync(writer->fd));
	return seek.end + count - 1;
}

static void burst(struct writer *writer)
{
	uint32_t count = 1 + random_below(&dice, writer->role.synced ? 16 : BURST_MAX);
	uint64_t offset;

	history_say("sending %u %u", writer->id, writer->sent + count);
	offset = writer->producer ? send_burst(writer, count) : write_burst(writer, count);
	if (writer->role.synced)
		history_say("synced %u %u %llu %d", writer->id, writer->sent,
			    (unsigned long long)offset, !!writer->producer);
}

static void keep_writing(struct role role, uint32_t id)
{
	struct writer writer = open_writer(role, id);

	for (;;) {
		burst(&writer);
		sleep_ms(random_below(&dice, role.synced ? 10 : 60));
	}
}

/*
 * Read under load. This sees records that a crash will take, so the judge can tell if their offsets
 * are given out again in the same epoch.
 */
static void keep_reading(void)
{
	struct weir_consumer *consumer;
	struct run run = { .word = "saw" };

	MUST(weir_consumer_open(&consumer, history_topic_name(0),
				&WEIR_INIT(weir_consumer_options, .whence = WEIR_SEEK_LATEST,
					   .flags = WEIR_CONSUMER_NO_SPIN)));
	for (uint32_t topic = 1; topic < STANDING_TOPICS; topic++)
		CHECK_EQ(topic, weir_consumer_join(consumer, history_topic_name(topic)));
	for (;;) {
		int count = weir_consumer_poll(consumer, 1, -1);

		if (count != -EPIPE)
			MUST(count);
		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			run_add(&run, record->topic, record);
		}
		run_end(&run);
	}
}

static void change_topic(uint32_t topic, uint32_t version)
{
	struct weir_settings settings = history_settings(topic, version);
	const char *name = history_topic_name(topic);

	settings.set |= WEIR_SET_DISCARD;
	history_say("will %u %u", topic, version);
	if (!version)
		MUST(weir_admin_delete(admin(), name));
	else if (version == 1)
		MUST(weir_admin_create(admin(), name, &settings));
	else
		MUST(weir_admin_alter(admin(), name, &settings));
	history_say("did %u %u", topic, version);
}

static void note_version(uint32_t topic, uint32_t version)
{
	if (topic < STANDING_TOPICS)
		versions[topic] = version;
}

static void delete_if_passing(uint32_t topic, uint32_t version)
{
	if (topic >= STANDING_TOPICS && version)
		change_topic(topic, 0);
}

static void keep_changing_topics(uint32_t first, uint32_t end)
{
	for (uint32_t id = first; id < end; id++) {
		uint32_t standing = random_below(&dice, STANDING_TOPICS);
		struct writer writer;

		if (random_below(&dice, 2))
			history_each_topic(delete_if_passing);
		change_topic(id, 1);
		if (random_below(&dice, 2))
			change_topic(standing, ++versions[standing]);
		change_topic(id, 2);
		writer = open_writer((struct role){ id, 1, STAGED, true }, id);
		burst(&writer);
		MUST(weir_producer_close(writer.producer));
	}
	pause();
}

void crash_load(uint64_t seed, uint32_t round)
{
	uint32_t first = round * IDS_PER_ROUND;

	history_each_topic(note_version);
	for (uint32_t topic = 0; topic < STANDING_TOPICS; topic++)
		if (!versions[topic])
			change_topic(topic, ++versions[topic]);
	for (uint32_t i = 0; i < ROLES + 2; i++) {
		dice = random_next(&seed);
		if (fork_child())
			continue;
		if (i == 0)
			keep_reading();
		else if (i == 1)
			keep_changing_topics(first + ROLES, first + IDS_PER_ROUND);
		else
			keep_writing(roles[i - 2], first + i - 2);
		_exit(1);
	}
}
