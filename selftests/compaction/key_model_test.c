// SPDX-License-Identifier: GPL-2.0
/*
 * A compacted topic against a plain map, under random produces, compactions, trims, reads, commits
 * and reloads. WEIR_SEED chooses the steps, and WEIR_STEPS says how many.
 */
#include <sys/mman.h>
#include <sys/param.h>

#include "common/kernel.h"

#include "common/members.h"
#include "crash/key_log.h"

#define PARTITIONS_MAX 3
#define PARTITION_BUDGET (256 * KIB)
#define BATCH_MAX 64
/* Of values. A transaction or an append may take only half of a partition. */
#define BATCH_BYTES_MAX (40 * KIB)
#define HOT_KEYS 24
#define PRODUCER_IDS 2
#define SHORT_TOMBSTONE_MS 40
#define LONG_TOMBSTONE_MS 3600000

enum mix {
	MIXED,
	LARGE_VALUES,
	HOT_VALUES,
	DELETIONS
};

struct batch {
	uint32_t count;
	struct keyed records[BATCH_MAX];
	int64_t sent_at;
	uint32_t sequence; /* these two are for an idempotent append */
	struct weir_append_result answer;
};

/* What a producer id has stored in one partition. */
struct appends {
	uint32_t count;
	uint32_t sequence;
	struct batch kept[WEIR_APPENDS_KEPT];
};

/* A consumer of every partition. */
struct reader {
	struct weir_consumer *consumer;
	struct key_reading readings[PARTITIONS_MAX];
	int lent; /* records of its last poll */
};

static struct topic topic;
static uint32_t topic_flags, partitions, serial;
static uint64_t dice;
static struct key_log logs[PARTITIONS_MAX];
static struct appends appends[PARTITIONS_MAX][PRODUCER_IDS];
static uint64_t committed[PARTITIONS_MAX];
static struct weir_producer *producer;
/* These stay open from step to step. One maps, and one copies. */
static struct reader standing[2];
static struct {
	unsigned long stored, refused, repeated, expired, rounds, asked;
} tally;

#define for_each_log(log) for (struct key_log *log = logs; log < logs + partitions; log++)

static uint32_t below(uint32_t limit)
{
	return random_below(&dice, limit);
}

static struct key_log *any_log(void)
{
	return &logs[below(partitions)];
}

static struct key_log *log_of(uint16_t key)
{
	return &logs[keyed_partition(key, partitions)];
}

/* Anywhere from a little before the start to the end. */
static uint64_t any_offset(const struct key_log *log)
{
	uint64_t first = below(4) ? log->start : log->start - below(MIN(log->start, 50) + 1);

	return below(2) ? first : first + below(log->end - first + 1);
}

static int16_t any_length(enum mix mix)
{
	static const uint32_t limits[] = { 16, 16, 100, 100, 100, 600, 600, KEYED_VALUE_MAX };
	uint32_t kind = below(20);

	if (mix == DELETIONS || (mix == MIXED && kind < 4))
		return KEYED_TOMBSTONE;
	if (mix == LARGE_VALUES)
		return KEYED_VALUE_MAX - below(KEYED_VALUE_MAX / 2);
	return kind == 4 ? 0 : KEYED_VALUE_MIN + below(limits[below(8)] - KEYED_VALUE_MIN + 1);
}

/* With @log, only keys of that partition. */
static struct batch make_batch(enum mix mix, const struct key_log *log)
{
	uint32_t count = mix == MIXED ? 1 + below(below(3) ? BATCH_MAX : 3) : BATCH_MAX;
	struct batch batch = { .sent_at = wall_ns() };

	for (size_t bytes = 0; batch.count < count && bytes < BATCH_BYTES_MAX;) {
		bool hot = mix == HOT_VALUES || (mix == MIXED && below(2));
		struct keyed record = { ++serial, below(hot ? HOT_KEYS : KEY_LOG_KEYS),
					any_length(mix) };

		if (log && log_of(record.key) != log)
			continue;
		batch.records[batch.count++] = record;
		bytes += MAX(record.length, 0);
	}
	return batch;
}

/* They last until the next call. */
static const struct weir_message *messages_of(struct batch *batch)
{
	static char values[BATCH_MAX][KEYED_VALUE_MAX];
	static struct weir_message messages[BATCH_MAX];

	for (uint32_t i = 0; i < batch->count; i++)
		messages[i] = keyed_message(batch->records[i], values[i]);
	return messages;
}

static uint64_t live_bytes(const struct key_log *log)
{
	uint64_t bytes = 0;

	for (uint32_t key = 0; key < KEY_LOG_KEYS; key++)
		if (log->latest[key] > log->start)
			bytes += 64 + MAX(log->records[log->latest[key] - 1].record.length, 0);
	return bytes;
}

/* Only a partition whose live keys take a good part of its budget may refuse anything. */
static void note_refusal(int error, const struct key_log *log)
{
	uint64_t most = 0;

	CHECK_EQ(-ENOBUFS, error);
	for_each_log(each)
		if (!log || each == log)
			most = MAX(most, live_bytes(each));
	if (most + BATCH_BYTES_MAX < PARTITION_BUDGET / 2)
		FAIL("a record is refused with only %llu live bytes", (unsigned long long)most);
	tally.refused++;
}

static void store(struct keyed record, uint64_t offset, int64_t sent_at, int64_t stored_at)
{
	CHECK_EQ(log_of(record.key)->end, offset);
	key_log_add(log_of(record.key), record, sent_at, stored_at);
	tally.stored++;
}

static struct weir_receipt receipts[BATCH_MAX];
static uint32_t receipt_count;

static void keep_receipt(const struct weir_receipt *receipt, void *context __attribute__((unused)))
{
	CHECK(receipt_count < BATCH_MAX);
	receipts[receipt_count++] = *receipt;
}

static void send_batch(struct batch *batch)
{
	receipt_count = 0;
	CHECK_EQ(batch->count,
		 weir_producer_send_batch(producer, messages_of(batch), batch->count));
}

/* Wait for the receipts. With @whole, they are a transaction's. */
static void settle(const struct batch *batch, bool whole)
{
	int error = weir_producer_flush(producer, TIMEOUT_MS);
	int64_t now = wall_ns();

	CHECK(!error || (!whole && error == -ENOBUFS));
	CHECK_EQ(batch->count, receipt_count);
	for (uint32_t i = 0; i < batch->count; i++) {
		struct keyed record = batch->records[i];

		if (!receipts[i].error) {
			CHECK_EQ(log_of(record.key)->partition, receipts[i].partition);
			store(record, receipts[i].offset, batch->sent_at, now);
			continue;
		}
		CHECK(error && record.length != KEYED_TOMBSTONE);
		note_refusal(receipts[i].error, log_of(record.key));
	}
}

static void stage_mix(enum mix mix, const struct key_log *log)
{
	struct batch batch = make_batch(mix, log);

	send_batch(&batch);
	settle(&batch, false);
}

static void stage(void)
{
	stage_mix(MIXED, NULL);
}

/* Replace so much that a round begins unasked. */
static void overwrite(void)
{
	for (int i = 0; i < 4; i++)
		stage_mix(HOT_VALUES, NULL);
}

static void fill(void)
{
	const struct key_log *log = any_log();
	unsigned long refused = tally.refused;

	while (tally.refused == refused) {
		/* Values shrink to about a third. */
		CHECK(live_bytes(log) <
		      PARTITION_BUDGET * (topic_flags & WEIR_TOPIC_COMPRESS ? 6 : 2));
		stage_mix(LARGE_VALUES, log);
	}
}

/* Delete about half of a partition's values, however full it is. */
static void delete_keys(void)
{
	const struct key_log *log = any_log();
	struct batch batch = { .sent_at = wall_ns() };

	for (uint16_t key = 0; key < KEY_LOG_KEYS; key++) {
		if (log->latest[key] > log->start &&
		    log->records[log->latest[key] - 1].record.length >= 0 && below(2))
			batch.records[batch.count++] = (struct keyed){ ++serial, key,
								       KEYED_TOMBSTONE };
		if (batch.count == BATCH_MAX || (batch.count && key == KEY_LOG_KEYS - 1)) {
			send_batch(&batch);
			settle(&batch, false);
			batch.count = 0;
		}
	}
}

static void transact(void)
{
	enum mix mix = below(5) ? MIXED : DELETIONS;
	struct batch batch = make_batch(mix, NULL);

	MUST(weir_transaction_begin(producer));
	send_batch(&batch);
	if (below(8)) {
		int error = weir_transaction_commit(producer, TIMEOUT_MS);

		if (!error) {
			settle(&batch, true);
			return;
		}
		CHECK(mix != DELETIONS);
		note_refusal(error, NULL);
	}
	MUST(weir_transaction_abort(producer));
	weir_producer_flush(producer, TIMEOUT_MS);
	CHECK_EQ(batch.count, receipt_count);
}

static int send_append(const struct key_log *log, uint64_t id, struct batch *batch,
		       struct weir_append_result *result)
{
	bool synced = !(topic_flags & WEIR_TOPIC_MEMORY) && !below(8);

	return weir_producer_append(producer,
				    &WEIR_INIT(weir_append, .messages = messages_of(batch),
					       .count = batch->count, .partition = log->partition,
					       .producer_id = id, .sequence = batch->sequence,
					       .acks = synced ? WEIR_ACKS_SYNCED :
								WEIR_ACKS_APPENDED),
				    TIMEOUT_MS, result);
}

/* Id 0 stands for an append that is only atomic. */
static void append(void)
{
	const struct key_log *log = any_log();
	enum mix mix = below(5) ? MIXED : DELETIONS;
	struct batch batch = make_batch(mix, log);
	uint32_t id = below(PRODUCER_IDS + 1);
	struct appends *earlier = id ? &appends[log->partition][id - 1] : NULL;
	int error;

	batch.sequence = earlier ? earlier->sequence : 0;
	error = send_append(log, id, &batch, &batch.answer);
	if (error) {
		CHECK(mix != DELETIONS);
		note_refusal(error, log);
		return;
	}
	CHECK_EQ(0, batch.answer.flags);
	for (uint32_t i = 0; i < batch.count; i++)
		store(batch.records[i], batch.answer.offset + i, batch.answer.time,
		      batch.answer.time);
	if (earlier) {
		earlier->kept[earlier->count++ % WEIR_APPENDS_KEPT] = batch;
		earlier->sequence += batch.count;
	}
}

static void repeat_appends(void)
{
	for_each_log(log) {
		for (uint32_t id = 1; id <= PRODUCER_IDS; id++) {
			struct appends *earlier = &appends[log->partition][id - 1];
			struct weir_append_result result;
			struct batch *batch;

			if (!earlier->count)
				continue;
			batch = &earlier->kept[below(MIN(earlier->count, WEIR_APPENDS_KEPT))];
			CHECK_EQ(0, send_append(log, id, batch, &result));
			CHECK_EQ(WEIR_APPENDED_DUPLICATE, result.flags);
			CHECK_EQ(batch->answer.offset, result.offset);
			CHECK_EQ(batch->answer.time, result.time);
			tally.repeated++;
		}
	}
}

static void close_reader(struct reader *reader)
{
	if (reader->consumer)
		MUST(weir_consumer_close(reader->consumer));
	*reader = (struct reader){};
}

static void compact(void)
{
	int64_t due = wall_ns() - logs->tombstone_ms * MS;

	if (below(2)) {
		close_reader(&standing[0]);
		close_reader(&standing[1]);
	}
	CHECK_EQ(0, weir_compact(topic.name, TIMEOUT_MS));
	tally.asked += partitions;
	for_each_log(log) {
		/* A reader that is behind a tombstone keeps it for longer. */
		key_log_compacted(log, standing[0].consumer || standing[1].consumer ? 0 : due);
		key_log_read(log, log->start, 0);
	}
}

/* The next steps race with it. */
static void start_compaction(void)
{
	int error = weir_compact(topic.name, 0);

	CHECK(!error || error == -EAGAIN || error == -ETIMEDOUT);
	tally.asked += partitions;
}

static void keep_tombstones(uint64_t ms)
{
	topic_alter(&topic,
		    &WEIR_INIT(weir_settings, .set = WEIR_SET_TOMBSTONES, .tombstone_ms = ms));
	for_each_log(log)
		key_log_keep_tombstones(log, ms);
}

static void alter(void)
{
	keep_tombstones(below(3) ? SHORT_TOMBSTONE_MS : LONG_TOMBSTONE_MS);
}

static void trim(void)
{
	struct key_log *log = any_log();
	uint64_t length = log->end - log->start;
	uint64_t offset = below(12) ? log->start + below(length / 3 + 1) : log->end;

	MUST(weir_admin_trim(admin(), topic.name, log->partition, WEIR_SEEK_OFFSET, offset));
	log->start = offset;
}

static void get(void)
{
	int node = topic_open(&topic, O_RDONLY);

	for (int i = 0; i < 24; i++) {
		const struct key_log *log = any_log();
		uint16_t key = below(below(2) ? HOT_KEYS : KEY_LOG_KEYS);

		if (log->end && below(2))
			key = log->records[log->end - 1 - below(MIN(log->end, 500))].record.key;
		log = log_of(key);
		key_log_get(log, node, below(2) ? log->partition : WEIR_ALL_PARTITIONS, key);
	}
	close(node);
}

static void consume(void)
{
	struct key_log *log = any_log();

	key_log_read(log, any_offset(log), below(2) ? WEIR_CONSUMER_COPY : 0);
}

/* One poll. False if it had nothing to give. */
static bool poll_reader(struct reader *reader)
{
	int count;

	for (int i = 0; i < reader->lent; i++) {
		const struct weir_record *record = weir_consumer_record(reader->consumer, i);

		key_log_check(&logs[record->partition], record);
	}
	count = weir_consumer_poll(reader->consumer, 1, 0);
	reader->lent = MAX(count, 0);
	if (count == -EPIPE) {
		const struct weir_loss *loss = weir_consumer_loss(reader->consumer);

		key_reading_lose(&reader->readings[loss->partition], loss->first, loss->count);
		CHECK_EQ(WEIR_LOSS_TRIMMED, loss->cause);
	} else if (count != -EAGAIN) {
		MUST(count);
	}
	for (int i = 0; i < count; i++) {
		const struct weir_record *record = weir_consumer_record(reader->consumer, i);

		key_reading_take(&reader->readings[record->partition], record);
	}
	for_each_log(log) {
		uint64_t position = log->end;

		if (count != -EAGAIN)
			MUST(weir_consumer_position(reader->consumer, 0, log->partition,
						    &position));
		key_reading_skip(&reader->readings[log->partition], position);
	}
	return count != -EAGAIN;
}

/* It stops with records lent, whose bytes must outlast whatever the next steps do. */
static void read_on(void)
{
	bool copies = below(2);
	struct reader *reader = &standing[copies];

	if (!reader->consumer) {
		reader->consumer = CONSUMER(&topic, .max_records = 1 + below(40),
					    .flags = copies ? WEIR_CONSUMER_COPY : 0);
		for_each_log(log)
			reader->readings[log->partition] = key_reading_begin(log, log->start);
	} else if (!below(4)) {
		struct key_log *log = any_log();
		uint64_t offset = any_offset(log);

		MUST(weir_consumer_seek(reader->consumer, 0, log->partition, WEIR_SEEK_OFFSET,
					offset));
		reader->readings[log->partition] = key_reading_begin(log, offset);
		reader->lent = 0;
	}
	for (uint32_t polls = 1 + below(12); polls && poll_reader(reader);)
		polls--;
}

/* A new member goes on from the last commit, whatever has been removed since. */
static void read_as_member(void)
{
	struct reader member = { .consumer = MEMBER(&topic, .max_records = 1 + below(60),
						    .flags = WEIR_CONSUMER_MANUAL_COMMIT) };

	for_each_log(log)
		member.readings[log->partition] = key_reading_begin(log, committed[log->partition]);
	for (uint32_t polls = 1 + below(10); polls && poll_reader(&member); polls--) {
		const struct weir_record *record;

		if (below(3) == 0) {
			MUST(weir_consumer_commit(member.consumer));
			for_each_log(log)
				committed[log->partition] = member.readings[log->partition].next;
		} else if (member.lent && below(2)) {
			record = weir_consumer_record(member.consumer, below(member.lent));
			MUST(weir_consumer_commit_record(member.consumer, record));
			committed[record->partition] = record->offset + 1;
		}
	}
	close_reader(&member);
	for_each_log(log)
		CHECK_EQ(committed[log->partition],
			 group_place(&topic, GROUP, log->partition).offset);
}

/*
 * read() gives no offsets, and an empty line for an empty value or a tombstone. So this goes on to
 * the record that has @line, or with NULL to the end, and checks how many @blanks came before.
 */
static void take_line(struct key_reading *reading, const char *line, size_t length, uint32_t blanks)
{
	struct key_log *log = reading->log;
	uint32_t least = 0, most = 0;

	for (;;) {
		uint64_t offset = reading->next;
		struct keyed record = log->records[offset].record;

		CHECK(offset >= log->start);
		if (offset == log->end) {
			CHECK(!line);
			break;
		}
		if (record.length <= 0) {
			least += !key_log_may_go(log, offset);
			most += !key_reading_is_gone(reading, offset);
			reading->next++;
			continue;
		}
		if (line && keyed_value_is(record, line, length)) {
			CHECK(!key_reading_is_gone(reading, reading->next++));
			break;
		}
		key_reading_skip(reading, offset + 1);
	}
	CHECK(blanks >= least && blanks <= most);
}

static void read_node(void)
{
	static char text[8 * PARTITION_BUDGET];
	struct key_log *log = any_log();
	struct key_reading reading = key_reading_begin(log, any_offset(log));
	struct weir_seek all = { .cursor = WEIR_ALL_PARTITIONS, .whence = WEIR_SEEK_LATEST };
	struct weir_seek one = { log->partition, WEIR_SEEK_OFFSET, .value = reading.next };
	int node = topic_open(&topic, O_RDONLY | O_NONBLOCK);
	size_t size = 1000 + below(100 * KIB), length = 0;
	uint32_t blanks = 0;
	struct weir_gap gap;
	ssize_t got;

	MUST(ioctl(node, WEIR_IOC_SEEK, &all));
	MUST(ioctl(node, WEIR_IOC_SEEK, &one));
	if (reading.next < log->start) {
		CHECK_EQ(EPIPE, ERRNO(read(node, text, size)));
		MUST(ioctl(node, WEIR_IOC_GAP, &gap));
		CHECK(gap.cause == WEIR_LOSS_TRIMMED && gap.partition == log->partition);
		key_reading_lose(&reading, gap.first, gap.count);
	}
	while ((got = read(node, text + length, MIN(size, sizeof(text) - length))) > 0)
		length += got;
	CHECK_EQ(EAGAIN, ERRNO(got));
	close(node);

	for (const char *line = text, *end; line < text + length; line = end + 1) {
		end = memchr(line, '\n', text + length - line);
		CHECK(end);
		if (end > line)
			take_line(&reading, line, end - line, blanks);
		blanks = end > line ? 0 : blanks + 1;
	}
	take_line(&reading, NULL, 0, blanks);
}

/* Take the whole batches in @bytes. Format 1 knows no placeholder, so each offset has a record. */
static void take_batches(struct key_reading *reading, struct weir_span bytes, uint64_t offset)
{
	struct weir_batch_parts parts;
	struct weir_batch_view batch;
	struct weir_record_view view;

	while (weir_batch_parse(bytes.at, bytes.left, &batch)) {
		CHECK(weir_batch_follows(&batch, offset));
		CHECK(weir_batch_open(weir_take(&bytes, batch.length), &batch, &parts));
		for (offset = batch.offset; offset < batch.offset + batch.count; offset++) {
			CHECK(weir_record_next(&parts.records, &view) &&
			      !weir_record_removed(&view));
			CHECK(offset >= reading->log->start);
			if (offset >= reading->next)
				key_reading_take(reading,
						 &(struct weir_record){
							 view.value, view.value_length, view.key,
							 view.key_length, offset,
							 .partition = reading->log->partition });
		}
	}
}

static void fetch_in_format_1(struct key_reading *reading, int handle, uint32_t cursor)
{
	static uint8_t copy[PARTITION_BUDGET] __attribute__((aligned(8)));
	struct weir_fetch fetch = { cursor, below(2) ? WEIR_FETCH_COPY : 0, reading->next,
				    (uintptr_t)copy, .buffer_size = sizeof(copy) };
	const struct weir_extent *extent = &fetch.extent;
	struct weir_span bytes = { .at = copy };
	uint8_t *map = NULL;

	MUST(ioctl(handle, WEIR_IOC_FETCH, &fetch));
	if (fetch.gap.count) {
		CHECK_EQ(WEIR_LOSS_OVERRUN, fetch.gap.cause);
		if (reading->next < reading->log->start) {
			key_reading_lose(reading, fetch.gap.first, fetch.gap.count);
			return;
		}
		/* Format 1 has no other way to pass removed records that nothing follows. */
		CHECK_EQ(reading->log->end, fetch.gap.first + fetch.gap.count);
		key_reading_skip(reading, reading->log->end);
		return;
	}
	if (!(extent->flags & WEIR_EXTENT_COPIED)) {
		map = raw_map(handle, WEIR_MAP_SEGMENT(cursor), extent->size, PROT_READ);
		bytes.at = map + extent->position;
	}
	bytes.left = extent->length - extent->position;
	take_batches(reading, bytes, extent->batch_offset);
	CHECK(reading->next > fetch.offset);
	if (map)
		MUST(munmap(map, extent->size));
}

static void read_in_format_1(void)
{
	struct key_log *log = any_log();
	struct key_reading reading = key_reading_begin(log, any_offset(log));
	int handle = raw_consumer_of_format(&topic, 0);
	uint32_t cursor = raw_attach(handle, log->partition);

	while (reading.next < log->end)
		fetch_in_format_1(&reading, handle, cursor);
	close(handle);
}

static void open_clients(void)
{
	producer = PRODUCER(&topic, .on_receipt = keep_receipt, .staging_bytes = 128 * KIB);
}

static void close_clients(void)
{
	for_each_log(log)
		tally.rounds += partition_status(&topic, log->partition).compactions;
	close_reader(&standing[0]);
	close_reader(&standing[1]);
	MUST(weir_producer_close(producer));
}

static void create_topic(void)
{
	topic_create(&topic,
		     SETTINGS(.flags = WEIR_TOPIC_COMPACT | topic_flags, .partitions = partitions,
			      .max_record = 4 * KIB, .budget = partitions * PARTITION_BUDGET));
	for (uint32_t i = 0; i < partitions; i++) {
		tally.expired += logs[i].expired;
		key_log_init(&logs[i], &topic, i);
	}
	memset(appends, 0, sizeof(appends));
	memset(committed, 0, sizeof(committed));
	MUST(weir_group_reset(topic.name, GROUP, OWN_USER, WEIR_ALL_PARTITIONS, WEIR_SEEK_OFFSET,
			      0));
	keep_tombstones(SHORT_TOMBSTONE_MS);
}

/* A memory topic comes back empty, and a new one then takes its place. */
static void reload(void)
{
	close_clients();
	if (below(8)) {
		MUST(weir_admin_detach(admin()));
		MUST(weir_admin_attach(admin(), STORE));
	} else {
		module_reload();
	}
	if (topic_flags & WEIR_TOPIC_MEMORY) {
		CHECK_EQ(0, topic_status(&topic).records);
		for_each_log(log)
			log->start = log->end;
		get();
		topic_delete(&topic);
		create_topic();
	}
	open_clients();
	repeat_appends();
}

static const struct step {
	const char *name;
	void (*take)(void);
	uint32_t weight;
} steps[] = {
	{ "stage", stage, 14 },
	{ "overwrite", overwrite, 4 },
	{ "fill", fill, 2 },
	{ "delete", delete_keys, 5 },
	{ "transact", transact, 6 },
	{ "append", append, 12 },
	{ "repeat", repeat_appends, 3 },
	{ "compact", compact, 4 },
	{ "start compaction", start_compaction, 4 },
	{ "alter", alter, 2 },
	{ "trim", trim, 4 },
	{ "get", get, 7 },
	{ "consume", consume, 6 },
	{ "read on", read_on, 10 },
	{ "member", read_as_member, 6 },
	{ "read()", read_node, 5 },
	{ "format 1", read_in_format_1, 4 },
	{ "reload", reload, 2 },
};

static const struct step *choose_step(void)
{
	const struct step *step = steps;

	for (uint32_t choice = below(100); choice >= step->weight; step++)
		choice -= step->weight;
	return step;
}

static void take_step(const struct step *step)
{
	if (getenv("WEIR_VERBOSE"))
		fprintf(stderr, "# %llu ms: %s\n", now_ns() / MS, step->name);
	alarm(TEST_SECONDS);
	step->take();
	for_each_log(log) {
		struct weir_partition_status status = partition_status(&topic, log->partition);

		CHECK_EQ(log->start, status.start);
		CHECK_EQ(log->end, status.end);
		CHECK_EQ(0, status.damaged);
	}
}

TOPIC_FIXTURE(key_model)

FIXTURE_VARIANT(key_model)
{
	uint32_t flags;
	uint32_t partitions;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(key_model, disk) { 0, 1 };
FIXTURE_VARIANT_ADD(key_model, disk_3) { 0, 3 };
FIXTURE_VARIANT_ADD(key_model, compressed) { WEIR_TOPIC_COMPRESS, 1 };
FIXTURE_VARIANT_ADD(key_model, compressed_2) { WEIR_TOPIC_COMPRESS, 2 };
FIXTURE_VARIANT_ADD(key_model, memory) { WEIR_TOPIC_MEMORY, 1 };
FIXTURE_VARIANT_ADD(key_model, memory_3) { WEIR_TOPIC_MEMORY, 3 };
/* clang-format on */

TEST_F_TIMEOUT(key_model, a_topic_agrees_with_a_map, 24 * 3600)
{
	unsigned long total = strtoul(getenv("WEIR_STEPS") ?: "40", NULL, 10);

	topic_flags = variant->flags;
	partitions = variant->partitions;
	dice = strtoull(getenv("WEIR_SEED") ?: "1", NULL, 10) << 40 |
	       (uint64_t)(topic_flags * 4 + partitions) << 32;
	create_topic();
	open_clients();
	for (unsigned long i = 0; i < total; i++)
		take_step(choose_step());
	/* However short the run, it has each kind of step. */
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		take_step(&steps[i]);
	compact();
	close_clients();
	for_each_log(log)
		tally.expired += log->expired;
	TH_LOG("%lu stored, %lu refused, %lu repeats, %lu rounds (%lu asked for), %lu tombstones expired",
	       tally.stored, tally.refused, tally.repeated, tally.rounds, tally.asked,
	       tally.expired);
	ASSERT_GT(tally.refused, 0);
}

TEST_HARNESS_MAIN
