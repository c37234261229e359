// SPDX-License-Identifier: GPL-2.0
/* crash-judge <HISTORY: hold each survey to what was promised before it. See crash/history.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/check.h"

#define PARTITIONS_MAX 2
#define IDS_MAX (1 << 20)
#define NUMBERS_MAX 7

#define REQUIRE(condition, ...)                                   \
	do {                                                      \
		if (!(condition)) {                               \
			printf("history line %lu: ", line_count); \
			printf(__VA_ARGS__);                      \
			puts("");                                 \
			exit(1);                                  \
		}                                                 \
	} while (0)

/* The last that was known of an offset. Writer 0 is nobody. */
struct slot {
	unsigned long writer, sequence, epoch;
	bool epoch_known;
	bool gone; /* a crash took it */
};

struct partition {
	struct slot *slots;
	unsigned long capacity;
	unsigned long start, end, epoch; /* at the last survey */
	unsigned long reach; /* the end, had all that was sent arrived */
	unsigned long safe_end; /* the end may never fall below this */
	unsigned long next; /* the offset that the survey must find next */
};

struct topic {
	struct topic *next;
	unsigned long id, version, intended;
	bool listed;
	struct partition partitions[PARTITIONS_MAX];
};

struct writer {
	struct writer *next;
	struct topic *topic;
	struct partition *partition;
	unsigned long id, sent, synced;
	unsigned long first_offset, synced_offset; /* both are lower bounds */
	unsigned long found; /* one past its last record in this survey */
};

static struct topic *topics;
static struct writer *writers, *writer_by_id[IDS_MAX];
static struct partition *surveying;
static unsigned long line_count, surveys, synced_records, found_records, taken_records, changes,
	retired_records;

static struct topic *topic_of(unsigned long id)
{
	struct topic *topic = topics;

	while (topic && topic->id != id)
		topic = topic->next;
	if (topic)
		return topic;
	topic = calloc(1, sizeof(*topic));
	CHECK(topic);
	topic->id = id;
	topic->next = topics;
	topics = topic;
	return topic;
}

static struct partition *partition_of(unsigned long topic, unsigned long index)
{
	REQUIRE(index < PARTITIONS_MAX, "partition %lu was never made", index);
	return &topic_of(topic)->partitions[index];
}

static struct writer *writer_of(unsigned long id)
{
	REQUIRE(id < IDS_MAX && writer_by_id[id], "writer %lu never was", id);
	return writer_by_id[id];
}

static struct slot *slot_of(struct partition *part, unsigned long offset)
{
	REQUIRE(offset < part->reach, "offset %lu is beyond all that was sent", offset);
	if (offset >= part->capacity) {
		part->slots = reallocarray(part->slots, 2 * part->reach, sizeof(*part->slots));
		CHECK(part->slots);
		memset(part->slots + part->capacity, 0,
		       (2 * part->reach - part->capacity) * sizeof(*part->slots));
		part->capacity = 2 * part->reach;
	}
	return &part->slots[offset];
}

static void place(struct partition *part, unsigned long offset, struct slot record)
{
	struct slot *slot = slot_of(part, offset);

	if (slot->gone) {
		REQUIRE(!slot->epoch_known || !record.epoch_known || record.epoch > slot->epoch,
			"epoch %lu, offset %lu was given out twice", record.epoch, offset);
	} else if (slot->writer) {
		REQUIRE(slot->writer == record.writer && slot->sequence == record.sequence,
			"offset %lu held another record before", offset);
		if (!record.epoch_known)
			return;
		REQUIRE(!slot->epoch_known || slot->epoch == record.epoch,
			"offset %lu changed its epoch", offset);
	}
	*slot = record;
}

static void on_will(const unsigned long *n)
{
	topic_of(n[0])->intended = n[1];
}

static void on_did(const unsigned long *n)
{
	topic_of(n[0])->version = n[1];
	changes++;
}

static void on_writer(const unsigned long *n)
{
	struct writer *writer = calloc(1, sizeof(*writer));

	CHECK(writer && n[0] < IDS_MAX && !writer_by_id[n[0]]);
	writer->id = n[0];
	writer->topic = topic_of(n[1]);
	writer->partition = partition_of(n[1], n[2]);
	writer->first_offset = writer->partition->end;
	writer->next = writers;
	writers = writer;
	writer_by_id[n[0]] = writer;
}

static void on_sending(const unsigned long *n)
{
	struct writer *writer = writer_of(n[0]);

	writer->partition->reach += n[1] - writer->sent;
	writer->sent = n[1];
}

static void on_synced(const unsigned long *n)
{
	struct writer *writer = writer_of(n[0]);
	struct partition *part = writer->partition;

	synced_records += n[1] - writer->synced;
	writer->synced = n[1];
	writer->synced_offset = n[2];
	if (part->safe_end <= n[2])
		part->safe_end = n[2] + 1;
	if (n[3])
		place(part, n[2], (struct slot){ .writer = n[0], .sequence = n[1] - 1 });
}

static void place_run(const unsigned long *n)
{
	struct partition *part = partition_of(n[0], n[1]);
	const struct writer *writer = writer_of(n[4]);

	REQUIRE(writer->partition == part, "writer %lu never wrote here", writer->id);
	REQUIRE(n[5] + n[6] <= writer->sent, "stale: a record of writer %lu came back", writer->id);
	for (unsigned long i = 0; i < n[6]; i++)
		place(part, n[2] + i, (struct slot){ writer->id, n[5] + i, n[3], true, false });
}

static void on_saw(const unsigned long *n)
{
	unsigned long epoch = partition_of(n[0], n[1])->epoch;

	REQUIRE(n[3] == epoch, "a new record is of epoch %lu, not %lu", n[3], epoch);
	place_run(n);
}

static void on_cut(const unsigned long *n __attribute__((unused)))
{
	surveying = NULL;
	for (struct topic *topic = topics; topic; topic = topic->next)
		topic->listed = false;
	for (struct writer *writer = writers; writer; writer = writer->next)
		writer->found = 0;
}

static void settle_topic(struct topic *topic, unsigned long version)
{
	REQUIRE(version == topic->version || version == topic->intended,
		"lost change: topic %lu is at version %lu, not %lu or %lu", topic->id, version,
		topic->version, topic->intended);
	topic->version = version;
	topic->intended = version;
}

static void on_topic(const unsigned long *n)
{
	settle_topic(topic_of(n[0]), n[1]);
	topic_of(n[0])->listed = true;
}

static void end_partition(void)
{
	REQUIRE(!surveying || surveying->next == surveying->end, "offset %lu cannot be read",
		surveying->next);
	surveying = NULL;
}

static void on_partition(const unsigned long *n)
{
	unsigned long start = n[2], end = n[3], epoch = n[4], keeps = n[5];
	struct partition *part = partition_of(n[0], n[1]);

	end_partition();
	REQUIRE(end >= part->safe_end, "lost records: topic %lu ends at %lu, but %lu were synced",
		n[0], end, part->safe_end);
	REQUIRE(end <= part->reach, "topic %lu ends beyond all that was sent", n[0]);
	REQUIRE(start <= part->start || start + keeps <= part->reach,
		"lost records: topic %lu starts at %lu, which retention does not explain", n[0],
		start);
	REQUIRE(epoch > part->epoch, "topic %lu is still in epoch %lu", n[0], epoch);
	for (unsigned long offset = end; offset < part->reach; offset++) {
		struct slot *slot = slot_of(part, offset);

		taken_records += slot->writer && !slot->gone;
		slot->gone = true;
	}
	if (start > part->start) {
		retired_records += start - part->start;
		part->start = start;
	}
	part->next = start;
	part->end = end;
	part->safe_end = end;
	part->epoch = epoch;
	surveying = part;
}

static void on_found(const unsigned long *n)
{
	struct writer *writer = writer_of(n[4]);
	struct partition *part = surveying;

	CHECK(part == partition_of(n[0], n[1]));
	REQUIRE(n[2] == part->next, "offset %lu came in place of %lu", n[2], part->next);
	REQUIRE(n[3] < part->epoch, "an old record is of the new epoch");
	REQUIRE(n[5] == writer->found ||
			(!writer->found && writer->first_offset + n[5] <= part->start),
		"writer %lu's record %lu came in place of %lu", writer->id, n[5], writer->found);
	place_run(n);
	writer->found = n[5] + n[6];
	part->next += n[6];
	found_records += n[6];
}

static void on_surveyed(const unsigned long *n __attribute__((unused)))
{
	end_partition();
	for (struct topic *topic = topics; topic; topic = topic->next) {
		if (!topic->listed)
			settle_topic(topic, 0);
		for (int i = 0; i < PARTITIONS_MAX; i++)
			topic->partitions[i].reach = topic->partitions[i].end;
	}
	for (struct writer *writer = writers; writer; writer = writer->next) {
		bool retired = !writer->found && writer->synced_offset < writer->partition->start;

		REQUIRE(writer->found >= writer->synced || retired || !writer->topic->version,
			"lost records: writer %lu has %lu, but %lu were synced", writer->id,
			writer->found, writer->synced);
		/* What this crash took must stay away. A retired segment may come back. */
		if (writer->found || writer->first_offset >= writer->partition->start)
			writer->sent = writer->found;
	}
	surveys++;
}

static const struct {
	const char *word;
	int numbers;
	void (*act)(const unsigned long *numbers);
} entries[] = {
	{ "will", 2, on_will },
	{ "did", 2, on_did },
	{ "writer", 3, on_writer },
	{ "sending", 2, on_sending },
	{ "synced", 4, on_synced },
	{ "saw", 7, on_saw },
	{ "cut", 0, on_cut },
	{ "recovering", 0, NULL },
	{ "recovered", 0, NULL },
	{ "topic", 2, on_topic },
	{ "partition", 6, on_partition },
	{ "found", 7, on_found },
	{ "surveyed", 0, on_surveyed },
};

static void judge_line(char *line)
{
	const char *word = strtok(line, " ,\n"), *text;
	unsigned long numbers[NUMBERS_MAX];
	int count = 0;

	while (count < NUMBERS_MAX && (text = strtok(NULL, " ,\n")))
		numbers[count++] = strtoul(text, NULL, 10);
	for (size_t i = 0; word && i < sizeof(entries) / sizeof(*entries); i++) {
		if (strcmp(word, entries[i].word) || count != entries[i].numbers)
			continue;
		if (entries[i].act)
			entries[i].act(numbers);
		return;
	}
	REQUIRE(false, "it makes no sense");
}

int main(void)
{
	char line[256];

	while (fgets(line, sizeof(line), stdin)) {
		line_count++;
		judge_line(line);
	}
	REQUIRE(surveys, "there was no survey");
	printf("%lu synced, %lu read back, %lu retired, %lu unsynced seen and lost, %lu topic changes\n",
	       synced_records, found_records, retired_records, taken_records, changes);
	return 0;
}
