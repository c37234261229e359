// SPDX-License-Identifier: GPL-2.0
#include "key_log.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/check.h"
#include "common/client.h"
#include "common/process.h"

#define KEY_SIZE 40
#define FILLER_PLACES 4096

#define REQUIRE(condition, log, offset, what) ((condition) ? (void)0 : fail(log, offset, what))

static void fail(const struct key_log *log, uint64_t offset, const char *what)
{
	const struct keyed *record = &log->records[MIN(offset, log->end)].record;

	FAIL("%s partition %u, from %llu to %llu: offset %llu %s (key %u, length %d, latest at %d)",
	     log->topic->name, log->partition, (unsigned long long)log->start,
	     (unsigned long long)log->end, (unsigned long long)offset, what, record->key,
	     record->length, (int)log->latest[record->key] - 1);
}

int64_t wall_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Keys differ in length, and key 0 is empty. */
static const char *key_text(uint16_t key)
{
	static char texts[KEY_LOG_KEYS][KEY_SIZE];

	if (key && !*texts[key])
		snprintf(texts[key], KEY_SIZE, "%0*u", key % (KEY_SIZE - 1), key);
	return texts[key];
}

/* The rest of a value. It has only four letters, so it compresses, and has no newline. */
static const char *filler(uint32_t serial)
{
	static char text[FILLER_PLACES + KEYED_VALUE_MAX];
	uint64_t dice = 0;

	for (size_t i = *text ? sizeof(text) : 0; i < sizeof(text); i++)
		text[i] = 'a' + random_below(&dice, 4);
	return text + serial * 61 % FILLER_PLACES;
}

static void spell(char text[KEYED_VALUE_MIN], uint32_t serial)
{
	for (int i = 0; i < KEYED_VALUE_MIN; i++)
		text[i] = 'a' + (serial >> 4 * i & 15);
}

struct weir_message keyed_message(struct keyed record, char value[KEYED_VALUE_MAX])
{
	const char *key = key_text(record.key);

	if (record.length > 0) {
		spell(value, record.serial);
		memcpy(value + KEYED_VALUE_MIN, filler(record.serial),
		       record.length - KEYED_VALUE_MIN);
	}
	return *MESSAGE(.key = key, .key_length = strlen(key),
			.value = record.length == KEYED_TOMBSTONE ? NULL : value,
			.value_length = MAX(record.length, 0));
}

bool keyed_value_is(struct keyed record, const void *value, size_t length)
{
	char start[KEYED_VALUE_MIN];

	if (record.length <= 0)
		return !length && !value == (record.length == KEYED_TOMBSTONE);
	spell(start, record.serial);
	return length == (size_t)record.length && !memcmp(value, start, sizeof(start)) &&
	       !memcmp((const char *)value + sizeof(start), filler(record.serial),
		       length - sizeof(start));
}

uint32_t keyed_partition(uint16_t key, uint32_t partitions)
{
	return weir_key_partition(key_text(key), strlen(key_text(key)), partitions);
}

void key_log_init(struct key_log *log, const struct topic *topic, uint32_t partition)
{
	struct logged *records = log->records ?: shared_memory(KEY_LOG_RECORDS * sizeof(*records));

	*log = (struct key_log){ topic, partition, .compacted = true, .readings = 1,
				 .records = records };
}

void key_log_add(struct key_log *log, struct keyed record, int64_t sent_at, int64_t stored_at)
{
	CHECK(log->end + 1 < KEY_LOG_RECORDS);
	log->records[log->end] = (struct logged){ record, log->latest[record.key],
						  .sent_at = sent_at, .stored_at = stored_at };
	log->latest[record.key] = ++log->end;
}

void key_log_truncate(struct key_log *log, uint64_t end)
{
	while (log->end > end) {
		const struct logged *last = &log->records[--log->end];

		log->latest[last->record.key] = last->previous;
	}
}

static void update_due(struct key_log *log)
{
	log->due_before = MAX(log->due_before, wall_ns() - (int64_t)(log->tombstone_ms * MS));
}

void key_log_keep_tombstones(struct key_log *log, uint64_t ms)
{
	if (log->end)
		update_due(log);
	log->tombstone_ms = ms;
}

bool key_log_is_latest(const struct key_log *log, uint64_t offset)
{
	return log->latest[log->records[offset].record.key] == offset + 1;
}

bool key_log_may_go(struct key_log *log, uint64_t offset)
{
	const struct logged *logged = &log->records[offset];

	if (!log->compacted || !key_log_is_latest(log, offset))
		return log->compacted;
	if (logged->record.length != KEYED_TOMBSTONE)
		return false;
	if (logged->sent_at > log->due_before)
		update_due(log);
	return logged->sent_at <= log->due_before;
}

/* A key's latest record may go only after all of its others, or one of those would stand for it. */
static void note_gone(struct key_log *log, uint64_t offset)
{
	struct logged *logged = &log->records[offset];

	if (logged->gone_at)
		return;
	logged->gone_at = log->readings;
	if (!key_log_is_latest(log, offset))
		return;
	log->expired++;
	while (logged->previous) {
		logged = &log->records[logged->previous - 1];
		logged->gone_at = logged->gone_at ?: log->readings;
	}
}

void key_log_compacted(struct key_log *log, int64_t due)
{
	for (uint64_t offset = log->start; offset < log->end; offset++) {
		const struct logged *logged = &log->records[offset];

		if (!key_log_is_latest(log, offset) ||
		    (logged->record.length == KEYED_TOMBSTONE && logged->stored_at < due))
			note_gone(log, offset);
	}
}

void key_log_check(const struct key_log *log, const struct weir_record *record)
{
	uint64_t offset = record->offset;
	const char *key;

	CHECK_EQ(log->partition, record->partition);
	REQUIRE(offset < log->end, log, offset, "was never sent");
	key = key_text(log->records[offset].record.key);
	REQUIRE(record->key && record->key_length == strlen(key) &&
			!memcmp(record->key, key, record->key_length),
		log, offset, "has another key");
	REQUIRE(keyed_value_is(log->records[offset].record, record->value, record->value_length),
		log, offset, "has another value");
}

void key_log_get(const struct key_log *log, int node, uint32_t partition, uint16_t key)
{
	uint64_t latest = log->latest[key] - 1ULL;
	bool has_value = log->latest[key] > log->start &&
			 log->records[latest].record.length != KEYED_TOMBSTONE;
	struct weir_record *record;

	if (!MUST(weir_get_fd(node, partition, key_text(key), strlen(key_text(key)), &record))) {
		REQUIRE(!has_value, log, latest, "is its key's latest, but a lookup finds none");
		return;
	}
	key_log_check(log, record);
	REQUIRE(has_value, log, record->offset, "is found by a lookup of a deleted key");
	REQUIRE(record->offset == latest, log, record->offset, "is found, but is not the latest");
	weir_record_free(record);
}

struct key_reading key_reading_begin(struct key_log *log, uint64_t offset)
{
	return (struct key_reading){ log, ++log->readings, offset };
}

bool key_reading_is_gone(const struct key_reading *reading, uint64_t offset)
{
	uint32_t gone_at = reading->log->records[offset].gone_at;

	return gone_at && gone_at < reading->number;
}

void key_reading_skip(struct key_reading *reading, uint64_t offset)
{
	struct key_log *log = reading->log;

	REQUIRE(offset >= reading->next, log, offset, "comes again, or out of order");
	REQUIRE(offset <= log->end, log, offset, "is past the end");
	for (; reading->next < offset; reading->next++) {
		REQUIRE(reading->next >= log->start, log, reading->next,
			"was trimmed, and the reader was not told");
		REQUIRE(key_log_may_go(log, reading->next), log, reading->next, "is missing");
		note_gone(log, reading->next);
	}
}

void key_reading_take(struct key_reading *reading, const struct weir_record *record)
{
	struct key_log *log = reading->log;

	key_log_check(log, record);
	REQUIRE(record->offset >= log->start, log, record->offset, "is given after its trim");
	key_reading_skip(reading, record->offset);
	REQUIRE(!key_reading_is_gone(reading, record->offset), log, record->offset,
		"is there, but should be gone");
	reading->next++;
}

void key_reading_lose(struct key_reading *reading, uint64_t first, uint64_t count)
{
	struct key_log *log = reading->log;

	if (!count || first != reading->next || first + count != log->start)
		FAIL("%s partition %u starts at %llu, but a reader at %llu lost %llu from %llu",
		     log->topic->name, log->partition, (unsigned long long)log->start,
		     (unsigned long long)reading->next, (unsigned long long)count,
		     (unsigned long long)first);
	reading->next = log->start;
}

void key_log_read(struct key_log *log, uint64_t offset, uint32_t flags)
{
	struct key_reading reading = key_reading_begin(log, offset);
	struct weir_consumer *consumer = CONSUMER(log->topic, .partition = log->partition,
						  .whence = WEIR_SEEK_OFFSET, .from = offset,
						  .flags = flags | WEIR_CONSUMER_ONE_PARTITION |
							   WEIR_CONSUMER_TO_END);
	int count;

	while ((count = weir_consumer_poll(consumer, 1, TIMEOUT_MS)) != -ENODATA) {
		if (count == -EPIPE) {
			const struct weir_loss *loss = weir_consumer_loss(consumer);

			key_reading_lose(&reading, loss->first, loss->count);
			CHECK_EQ(WEIR_LOSS_TRIMMED, loss->cause);
			continue;
		}
		REQUIRE(count > 0, log, reading.next, weir_strerror(count));
		for (int i = 0; i < count; i++)
			key_reading_take(&reading, weir_consumer_record(consumer, i));
	}
	key_reading_skip(&reading, log->end);
	MUST(weir_consumer_close(consumer));
}
