// SPDX-License-Identifier: GPL-2.0
/* libweir's producer, by each way in. */
#include "common/harness.h"

#include <sys/mman.h>

#include "common/client.h"

#define RECEIPTS_MAX 16384

static struct weir_receipt receipts[RECEIPTS_MAX];
static int receipt_count;

static void keep_receipt(const struct weir_receipt *receipt, void *context)
{
	CHECK(receipt_count < RECEIPTS_MAX);
	receipts[receipt_count++] = *receipt;
	if (context)
		CHECK_EQ(-EBUSY, weir_producer_flush(*(struct weir_producer **)context, 0));
}

static bool is_ready(int fd, short events, int timeout_ms)
{
	struct pollfd watch = { .fd = fd, .events = events };

	return MUST(poll(&watch, 1, timeout_ms)) && (watch.revents & events);
}

static const struct weir_record *only_record(struct weir_consumer *consumer)
{
	CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	return weir_consumer_record(consumer, 0);
}

static bool holds(const void *bytes, size_t length, const char *text)
{
	return bytes && length == strlen(text) && !memcmp(bytes, text, length);
}

TOPIC_FIXTURE(way)

FIXTURE_VARIANT(way)
{
	uint32_t flags;
};

FIXTURE_VARIANT_ADD(way, staged){ 0 };
FIXTURE_VARIANT_ADD(way, direct){ WEIR_TOPIC_DIRECT };
FIXTURE_VARIANT_ADD(way, ipc){ IPC_FLAGS };

TEST_F(way, every_length_comes_back)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .budget = 8 * MIB));
	producer = PRODUCER(&self->topic, .staging_bytes = 12 * KIB);
	CHECK_EQ(!!variant->flags, weir_producer_is_direct(producer, 0));
	for (int i = 0; i < 2000; i++)
		CHECK_EQ(0, send_numbered(producer, i, 8 + i));
	CHECK_EQ(0, weir_producer_close(producer));

	consumer = CONSUMER(&self->topic, .max_records = 1);
	for (int i = 0; i < 2000; i++) {
		const struct weir_record *record = only_record(consumer);

		CHECK_EQ(i, number_in(record));
		CHECK_EQ(i, record->offset);
		CHECK_EQ(8 + i, record->value_length);
	}
}

TEST_F(way, extras_and_absence_come_back)
{
	const struct weir_header headers[] = { { "a", 1, "one", 3 },
					       { "empty", 5, "", 0 },
					       { "absent", 6, NULL, 0 } };
	const struct weir_record *record;
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	struct weir_header header;
	size_t place = 0;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags));
	producer = PRODUCER(&self->topic);
	consumer = CONSUMER(&self->topic, .max_records = 1);
	MUST(weir_producer_send_message(
		producer, MESSAGE(.value = "v", .value_length = 1, .key = "key", .key_length = 3,
				  .headers = headers, .header_count = 3, .event_time = -5,
				  .flags = WEIR_HAS_EVENT_TIME | WEIR_CONTINUED)));
	MUST(weir_producer_send_message(producer, MESSAGE(.key = "")));
	MUST(weir_producer_send(producer, "", 0));

	record = only_record(consumer);
	CHECK(holds(record->value, record->value_length, "v"));
	CHECK(holds(record->key, record->key_length, "key"));
	CHECK_EQ(WEIR_HAS_EVENT_TIME | WEIR_CONTINUED, record->flags);
	CHECK_EQ(-5, record->event_time);
	CHECK_EQ(3, record->header_count);
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(1, weir_record_header(record, &place, &header));
		CHECK(holds(header.name, header.name_length, headers[i].name));
		CHECK(headers[i].value ?
			      holds(header.value, header.value_length, headers[i].value) :
			      !header.value);
	}
	CHECK_EQ(0, weir_record_header(record, &place, &header));
	record = only_record(consumer);
	CHECK(!record->value && holds(record->key, record->key_length, ""));
	record = only_record(consumer);
	CHECK(!record->key && holds(record->value, record->value_length, ""));
	CHECK_EQ(0, record->header_count);
}

TEST_F(way, sender_is_named)
{
	const struct weir_sender *sender;
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .mode = 0666));
	become(ALICE);
	producer = PRODUCER(&self->topic);
	MUST(send_numbered(producer, 0, 8));
	sender = weir_record_sender(only_record(CONSUMER(&self->topic)));
	CHECK_EQ(getpid(), sender->pid);
	CHECK_EQ(ALICE, sender->uid);
	CHECK_EQ(ALICE, sender->gid);
	CHECK_EQ(!variant->flags, sender->attested);
	if (variant->flags & WEIR_TOPIC_NO_CHECKSUM) {
		CHECK(!sender->comm && !sender->cgroup && !sender->boot_id);
	} else {
		const char *boot_id = file_text("/proc/sys/kernel/random/boot_id");

		CHECK_EQ(strtoul(boot_id + 34, NULL, 16), sender->boot_id[15]);
		CHECK(holds(sender->comm, sender->comm_length, "producer_test"));
	}
}

TEST_F(way, reserve_commit_and_abort)
{
	const struct weir_record *record;
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	void *value;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags));
	producer = PRODUCER(&self->topic);
	consumer = CONSUMER(&self->topic);
	CHECK_EQ(-EINVAL, weir_producer_commit(producer, 0));
	CHECK_EQ(-EINVAL, weir_producer_abort(producer));

	CHECK_EQ(0, weir_producer_reserve(producer, NULL, 500, &value));
	memset(value, 0xff, 500);
	CHECK_EQ(-EBUSY, weir_producer_send(producer, "x", 1));
	CHECK_EQ(-EBUSY, weir_producer_reserve(producer, NULL, 1, &value));
	CHECK_EQ(0, weir_producer_abort(producer));

	CHECK_EQ(0, weir_producer_reserve(producer, MESSAGE(.key = "k", .key_length = 1), 100,
					  &value));
	CHECK((uintptr_t)value % 8 == 0);
	memset(value, 'a', 100);
	CHECK_EQ(-EINVAL, weir_producer_commit(producer, 101));
	CHECK_EQ(0, weir_producer_commit(producer, 3));
	record = only_record(consumer);
	CHECK_EQ(0, record->offset);
	CHECK_EQ(3, record->value_length);
	/* The padding shows nothing of what lay there. */
	CHECK(!memcmp(record->key, "k\0\0\0", 4) && !memcmp(record->value, "aaa\0\0\0\0\0", 8));
	MUST(weir_producer_send(producer, "b", 1));
	CHECK(!memcmp(only_record(consumer)->value, "b\0\0\0\0\0\0\0", 8));

	CHECK_EQ(0, weir_producer_reserve(producer, NULL, 8, &value));
	CHECK_EQ(0, weir_producer_close(producer));
	CHECK_EQ(2, partition_status(&self->topic, 0).end);
}

static void unmap_value(void *value, size_t length)
{
	size_t offset = (uintptr_t)value % getpagesize();

	MUST(munmap((char *)value - offset, offset + length));
}

TEST_F(way, a_value_is_mapped_a_second_time)
{
	bool direct = variant->flags & WEIR_TOPIC_DIRECT;
	const size_t length = 20 * KIB;
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	const struct weir_record *record;
	void *value, *again;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags));
	producer = PRODUCER(&self->topic);
	CHECK_EQ(0, send_numbered(producer, 0, length));
	CHECK_EQ(-EINVAL, weir_producer_map(producer, &again));
	CHECK_EQ(0, weir_producer_reserve(producer, NULL, length, &value));
	CHECK_EQ(direct ? 0 : -EOPNOTSUPP, weir_producer_map(producer, &again));
	memset(direct ? again : value, 'v', length);
	if (direct)
		unmap_value(again, length);
	CHECK_EQ(0, weir_producer_commit(producer, length));
	CHECK_EQ(0, weir_producer_close(producer));

	consumer = CONSUMER(&self->topic, .flags = WEIR_CONSUMER_COPY);
	CHECK(weir_consumer_poll(consumer, 1, TIMEOUT_MS) > 0);
	CHECK_EQ(-EOPNOTSUPP, weir_record_map(weir_consumer_record(consumer, 0), &again));
	CHECK_EQ(-EINVAL, weir_record_map(NULL, &again));

	consumer = CONSUMER(&self->topic);
	MUST(weir_consumer_seek(consumer, 0, 0, WEIR_SEEK_OFFSET, 1));
	record = only_record(consumer);
	CHECK_EQ(0, weir_record_map(record, &again));
	CHECK(again != record->value);
	for (size_t i = 0; i < length; i++)
		CHECK_EQ('v', ((char *)again)[i]);
	unmap_value(again, length);
}

TEST_F(way, batches_stop_at_the_first_refusal)
{
	static struct weir_message messages[6000];
	static uint64_t numbers[6000];
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .max_record = 16 * KIB));
	producer = PRODUCER(&self->topic, .staging_bytes = 8 * KIB, .on_receipt = keep_receipt);
	for (int i = 0; i < 6000; i++) {
		numbers[i] = i;
		messages[i] = *MESSAGE(.value = &numbers[i], .value_length = 8,
				       .cookie = &numbers[i]);
	}
	messages[5990].topic = 9;
	CHECK_EQ(0, weir_producer_send_batch(producer, NULL, 0));
	CHECK_EQ(5990, weir_producer_send_batch(producer, messages, 6000));
	CHECK_EQ(-EBADF, weir_producer_send_batch(producer, messages + 5990, 10));
	CHECK_EQ(0, weir_producer_close(producer));
	expect_numbers(CONSUMER(&self->topic), 0, 5990);
	CHECK_EQ(5990, receipt_count);
	for (int i = 0; i < receipt_count; i++)
		CHECK(receipts[i].cookie == &numbers[i] && receipts[i].offset == numbers[i]);
}

TEST_F(way, partitions_by_choice_key_and_turn)
{
	struct weir_message *chosen = MESSAGE(.flags = WEIR_TO_PARTITION, .partition = 2);
	struct weir_producer *producer;
	uint32_t partition, previous;
	uint64_t offset;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .partitions = 3));
	producer = PRODUCER(&self->topic);
	for (int i = 0; i < 3; i++) {
		CHECK_EQ(0, weir_producer_send_sync(producer, chosen, -1, &offset, &partition));
		CHECK_EQ(i, offset);
		CHECK_EQ(2, partition);
	}
	MUST(weir_producer_send_sync(producer, MESSAGE(.key = "21", .key_length = 2), -1, NULL,
				     &partition));
	CHECK_EQ(weir_key_partition("21", 2, 3), partition);
	MUST(weir_producer_send_sync(producer, MESSAGE(), -1, NULL, &previous));
	for (int i = 0; i < 6; i++, previous = partition) {
		MUST(weir_producer_send(producer, "x", 1));
		MUST(weir_producer_send_sync(producer, MESSAGE(), -1, NULL, &partition));
		CHECK_EQ((previous + 2) % 3, partition);
	}

	chosen->partition = 4;
	CHECK_EQ(-ENXIO, weir_producer_send_message(producer, chosen));
	topic_alter(&self->topic, SETTINGS(.partitions = 5));
	CHECK_EQ(0, weir_producer_send_sync(producer, chosen, -1, &offset, NULL));
	CHECK_EQ(0, offset);
	CHECK_EQ(5, weir_producer_topic(producer, 0)->partitions);
}

TEST_F(way, size_limit_is_exact_and_can_rise)
{
	struct weir_producer *producer;
	void *value;

	topic_create(&self->topic,
		     SETTINGS(.flags = variant->flags, .max_record = 64 * KIB, .budget = 32 * MIB));
	producer = PRODUCER(&self->topic, .staging_bytes = 4 * KIB);
	CHECK_EQ(0, send_numbered(producer, 0, 8));
	CHECK_EQ(0, send_numbered(producer, 1, 64 * KIB));
	CHECK_EQ(-EMSGSIZE, send_numbered(producer, 2, 64 * KIB + 1));
	CHECK_EQ(-EMSGSIZE, weir_producer_reserve(producer, NULL, SIZE_MAX, &value));
	CHECK_EQ(-EMSGSIZE, weir_producer_reserve(producer, MESSAGE(.key = ""), 64 * KIB, &value));
	CHECK_EQ(-EMSGSIZE,
		 weir_producer_send_message(producer, MESSAGE(.key = "", .key_length = SIZE_MAX)));
	topic_alter(&self->topic, SETTINGS(.max_record = 3 * MIB));
	CHECK_EQ(0, send_numbered(producer, 2, 3 * MIB));
	CHECK_EQ(0, send_numbered(producer, 3, 8));
	CHECK_EQ(0, weir_producer_close(producer));
	expect_numbers(CONSUMER(&self->topic), 0, 4);
}

static void create_blocking(struct topic *topic, uint32_t flags)
{
	topic_create(topic, SETTINGS(.flags = flags | WEIR_TOPIC_HOLD_READERS, .budget = 256 * KIB,
				     .when_full = WEIR_FULL_BLOCK));
}

/* Send until even the partition is full. Returns how many were accepted. */
static uint64_t fill(const struct topic *topic, struct weir_producer *producer, int refusal)
{
	uint64_t sent = 0, before;
	int error;

	do {
		before = sent;
		while (!(error = send_numbered(producer, sent, KIB)))
			CHECK(++sent < 1000);
		CHECK_EQ(refusal, error);
		weir_producer_flush(producer, 300);
		/* A refusal also comes while the next segment is being prepared. */
	} while (sent != before || partition_status(topic, 0).error != EAGAIN);
	return sent;
}

TEST_F(way, full_topic_times_out)
{
	struct weir_message *large = MESSAGE(.value = receipts, .value_length = KIB);
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t sent, start;

	create_blocking(&self->topic, variant->flags);
	consumer = CONSUMER(&self->topic);
	producer = PRODUCER(&self->topic, .staging_bytes = 16 * KIB, .timeout_ms = 50);
	sent = fill(&self->topic, producer, -ETIMEDOUT);
	start = now_ns();
	CHECK_EQ(-ETIMEDOUT, weir_producer_send_sync(producer, large, 200, NULL, NULL));
	CHECK(now_ns() - start >= 200 * MS);
	CHECK_EQ(variant->flags ? 0 : -EAGAIN, weir_producer_flush(producer, 0));
	CHECK_EQ(variant->flags ? 0 : -ETIMEDOUT, weir_producer_close(producer));
	expect_numbers(consumer, 0, sent);
}

TEST_F(way, nonblocking_send_waits_by_poll)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t sent;

	create_blocking(&self->topic, variant->flags);
	consumer = CONSUMER(&self->topic);
	producer = PRODUCER(&self->topic, .staging_bytes = 16 * KIB,
			    .flags = WEIR_PRODUCER_NONBLOCK);
	sent = fill(&self->topic, producer, -EAGAIN);
	CHECK(!is_ready(weir_producer_fd(producer), POLLOUT | POLLIN, 0));
	expect_numbers(consumer, 0, sent);
	CHECK(is_ready(weir_producer_fd(producer), POLLOUT, TIMEOUT_MS));
	CHECK_EQ(0, send_numbered(producer, sent, KIB));
	expect_numbers(consumer, sent, 1);
}

static int is_no_notice(const struct weir_record *record, void *unused)
{
	(void)unused;
	return !record->header_count;
}

TEST_F(way, logger_drops_and_counts)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t sent = 0;

	create_blocking(&self->topic, variant->flags | WEIR_TOPIC_DROP);
	consumer = CONSUMER(&self->topic, .accept = is_no_notice);
	producer = PRODUCER(&self->topic, .staging_bytes = 16 * KIB);
	for (int i = 0; i < 1000; i++) {
		int error = send_numbered(producer, sent, KIB);

		CHECK(!error || error == -ENOBUFS);
		sent += !error;
	}
	CHECK(sent < 1000);
	expect_numbers(consumer, 0, sent);
	CHECK_EQ(0, weir_producer_close(producer));
	WAIT_UNTIL(partition_status(&self->topic, 0).dropped == 1000 - sent);
}

TEST_F(way, rejection_is_reported)
{
	struct weir_producer *producer;
	int error = 0;

	create_blocking(&self->topic, variant->flags);
	topic_alter(&self->topic, SETTINGS(.when_full = WEIR_FULL_REJECT));
	CONSUMER(&self->topic);
	producer = PRODUCER(&self->topic, .acks = WEIR_ACKS_APPENDED, .on_receipt = keep_receipt);
	/* No two of these records share a batch, so none fits where another was refused. */
	for (int i = 0; !error && i < 100; i++)
		error = send_numbered(producer, i, 4 * KIB);
	if (!variant->flags) {
		CHECK_EQ(0, error);
		error = weir_producer_flush(producer, TIMEOUT_MS);
		CHECK_EQ(100, receipt_count);
		for (uint64_t i = 0, end = partition_status(&self->topic, 0).end; i < 100; i++)
			CHECK_EQ(i < end ? 0 : -ENOBUFS, receipts[i].error);
	}
	CHECK_EQ(-ENOBUFS, error);
	CHECK_EQ(0, receipts[0].error);
	CHECK_EQ(0, weir_producer_close(producer));
}

TEST_F(way, deleted_topic_refuses)
{
	struct weir_producer *producer;
	void *value;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags));
	producer = PRODUCER(&self->topic);
	send_numbers(producer, 0, 0, 1, 8);
	MUST(weir_producer_reserve(producer, NULL, 8, &value));
	topic_delete(&self->topic);
	memset(value, 1, 8);
	CHECK_EQ(-ENODEV, weir_producer_commit(producer, 8));
	CHECK_EQ(-ENODEV, send_numbered(producer, 1, 8));
	CHECK_EQ(0, weir_producer_close(producer));
}

TEST_F(way, child_is_refused_and_harms_nothing)
{
	struct weir_producer *producer;
	uint64_t *value;
	pid_t child;

	topic_create(&self->topic, SETTINGS(.flags = variant->flags, .stall_ms = TIMEOUT_MS));
	producer = PRODUCER(&self->topic);
	MUST(weir_producer_reserve(producer, NULL, 8, (void **)&value));
	*value = 0;
	CHILD(child) {
		size_t page = getpagesize();
		char *mine = mmap((char *)value - (uintptr_t)value % page, page, PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		CHECK(mine != MAP_FAILED);
		CHECK_EQ(-EPERM, send_numbered(producer, 9, 8));
		CHECK_EQ(-EPERM, weir_producer_commit(producer, 8));
		CHECK_EQ(-EPERM, weir_producer_flush(producer, 0));
		CHECK(!weir_producer_topic(producer, 0));
		CHECK_EQ(0, weir_producer_close(producer));
		CHECK_EQ(0, ERRNO(mprotect(mine, page, PROT_READ)));
	}
	join_child(child);
	CHECK_EQ(0, weir_producer_commit(producer, 8));
	send_numbers(producer, 0, 1, 1, 8);
	expect_numbers(CONSUMER(&self->topic), 0, 2);
}

TEST_F(way, rivals_each_keep_their_order)
{
	enum {
		RIVALS = 3,
		EACH = 10000
	};
	uint64_t next[RIVALS] = { 0 };
	struct weir_consumer *consumer;
	pid_t children[RIVALS];

	create_blocking(&self->topic, variant->flags);
	consumer = CONSUMER(&self->topic);
	for (int i = 0; i < RIVALS; i++) {
		CHILD(children[i]) {
			struct weir_producer *producer = PRODUCER(&self->topic);

			for (int n = 0; n < EACH; n++)
				CHECK_EQ(0, send_numbered(producer, n * RIVALS + i, 8 + n % 100));
		}
	}
	for (int seen = 0; seen < RIVALS * EACH;) {
		int count = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++, seen++) {
			uint64_t number = number_in(weir_consumer_record(consumer, i));

			CHECK_EQ(next[number % RIVALS]++, number / RIVALS);
		}
	}
	for (int i = 0; i < RIVALS; i++)
		join_child(children[i]);
}

TOPIC_FIXTURE(producer)

TEST_F(producer, open_says_what_is_wrong)
{
	struct weir_producer *producer;
	struct topic missing;
	int fd;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY, .mode = 0600));
	topic_name(&missing, 0);
	CHECK_EQ(-ENOENT, weir_producer_open(&producer, missing.name, NULL));
	CHECK(!producer);
	CHECK_EQ(ENOENT, ERRNO(access(missing.path, F_OK)));
	close(MUST(creat(missing.path, 0600)));
	CHECK_EQ(-ENOTTY, weir_producer_open(&producer, missing.name, NULL));
	MUST(unlink(missing.path));
	CHECK_EQ(-ENOTTY, weir_producer_open(&producer, "/dev/null", NULL));
	CHECK_EQ(-EINVAL, weir_producer_open(&producer, "..", NULL));
	fd = topic_open(&self->topic, O_RDONLY);
	CHECK_EQ(-EBADF, weir_producer_open_fd(&producer, fd, NULL));
	close(fd);
	CHECK_EQ(-EOPNOTSUPP,
		 weir_producer_open(&producer, self->topic.path,
				    &WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_SYNCED)));
	AS_USER(ALICE)
		CHECK_EQ(-EACCES, weir_producer_open(&producer, self->topic.name, NULL));

	admin_forget();
	module_unload();
	CHECK_EQ(-ENOPKG, weir_producer_open(&producer, self->topic.name, NULL));
	CHECK(strstr(weir_strerror(-ENOPKG), "not loaded"));
	CHECK(!strcmp(weir_strerror(-EIO), strerror(EIO)) && *weir_strerror(INT32_MIN));
	CHECK(!strcmp(weir_version(), WEIR_VERSION));
}

TEST_F(producer, structs_are_checked_and_may_grow)
{
	struct {
		struct weir_message message;
		uint64_t later;
	} grown[2] = { { .message.size = sizeof(grown[0]) }, { .message.size = sizeof(grown[0]) } };
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS));
	CHECK_EQ(-EINVAL, weir_producer_open(&producer, self->topic.name,
					     &(struct weir_producer_options){ 0 }));
	CHECK_EQ(-EINVAL, weir_producer_open(&producer, self->topic.name,
					     &WEIR_INIT(weir_producer_options, .flags = 1U << 30)));
	producer = PRODUCER(&self->topic);
	CHECK_EQ(2, weir_producer_send_batch(producer, &grown[0].message, 2));
	grown[0].later = 1;
	CHECK_EQ(-E2BIG, weir_producer_send_message(producer, &grown[0].message));
	CHECK_EQ(-EINVAL, weir_producer_send_message(producer, NULL));
	CHECK_EQ(-EINVAL, weir_producer_send_message(producer, MESSAGE(.flags = 1)));
	CHECK_EQ(-EINVAL, weir_producer_send_message(producer, MESSAGE(.header_count = 1)));
	CHECK_EQ(-EINVAL, weir_producer_send(producer, NULL, 1));
	CHECK_EQ(-EINVAL, weir_producer_send(NULL, "", 0));
	CHECK_EQ(0, weir_producer_close(NULL));
	CHECK_EQ(2, partition_status(&self->topic, 0).end);
}

TEST_F(producer, stages_unless_it_may_write_in_place)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS, .mode = 0622));
	CHECK_EQ(0,
		 weir_producer_is_direct(PRODUCER(&self->topic, .flags = WEIR_PRODUCER_STAGED), 0));
	MUST(weir_producer_open_fd(&producer, topic_open(&self->topic, O_RDWR), NULL));
	CHECK_EQ(1, weir_producer_is_direct(producer, 0));
	CHECK_EQ(-EBADF, weir_producer_is_direct(producer, 1));
	send_numbers(producer, 0, 0, 5, 8);
	AS_USER(ALICE) {
		producer = PRODUCER(&self->topic);
		CHECK_EQ(0, weir_producer_is_direct(producer, 0));
		send_numbers(producer, 0, 5, 5, 8);
	}
	expect_numbers(CONSUMER(&self->topic), 0, 10);
}

TEST_F(producer, stages_once_its_leases_are_spent)
{
	struct weir_producer *producer;
	uint64_t sent = 0;

	topic_create(&self->topic, SETTINGS(.flags = IPC_FLAGS, .mode = 0666, .budget = 256 * KIB));
	become(ALICE);
	/* Each producer keeps the lease of the segment that it filled. */
	do {
		producer = PRODUCER(&self->topic);
		send_numbers(producer, 0, sent++, 1, 30 * KIB);
		CHECK(sent < 100);
	} while (weir_producer_is_direct(producer, 0));
	expect_numbers(CONSUMER(&self->topic, .whence = WEIR_SEEK_OFFSET, .from = sent - 2),
		       sent - 2, 2);
}

TEST_F(producer, fenced_reservation_moves_on)
{
	const struct weir_record *record;
	struct weir_consumer *consumer;
	struct weir_producer *slow;
	void *value;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT, .stall_ms = 20));
	slow = PRODUCER(&self->topic, .on_receipt = keep_receipt);
	consumer = CONSUMER(&self->topic);
	MUST(weir_producer_reserve(slow, MESSAGE(.key = "key", .key_length = 3), 64, &value));
	send_numbers(PRODUCER(&self->topic), 0, 0, 3, 8);
	expect_numbers(consumer, 0, 3);
	memcpy(value, "late", 5);
	CHECK_EQ(0, weir_producer_commit(slow, 4));
	record = only_record(consumer);
	CHECK(holds(record->value, record->value_length, "late"));
	CHECK(holds(record->key, record->key_length, "key"));
	CHECK(receipt_count == 1 && receipts[0].offset == 3);
}

TEST_F(producer, linger_holds_back_until_flush)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;

	topic_create(&self->topic, NULL);
	consumer = CONSUMER(&self->topic);
	producer = PRODUCER(&self->topic, .linger_us = 60000000, .on_receipt = keep_receipt);
	CHECK_EQ(0, weir_producer_poll(producer, -1));
	MUST(send_numbered(producer, 0, 8));
	CHECK_EQ(-EAGAIN, weir_producer_poll(producer, 0));
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, 100));
	CHECK_EQ(1, weir_producer_poll(producer, TIMEOUT_MS));
	expect_numbers(consumer, 0, 1);

	producer = PRODUCER(&self->topic, .linger_us = 60000000, .batch_bytes = 1);
	MUST(send_numbered(producer, 1, 8));
	CHECK_EQ(1, weir_consumer_poll(consumer, 1, 30000));
	producer = PRODUCER(&self->topic, .linger_us = 60000000, .batch_bytes = KIB);
	MUST(send_numbered(producer, 2, KIB));
	CHECK_EQ(1, weir_consumer_poll(consumer, 1, 30000));
}

TEST_F(producer, receipts_keep_their_order_across_topics)
{
	struct weir_producer *producer;
	struct topic staged;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT));
	topic_create(&staged, NULL);
	producer = PRODUCER(&self->topic, .acks = WEIR_ACKS_SYNCED, .on_receipt = keep_receipt,
			    .context = &producer);
	CHECK_EQ(1, weir_producer_join(producer, staged.name));
	CHECK_EQ(-EEXIST, weir_producer_join_fd(producer, topic_open(&staged, O_WRONLY)));
	CHECK(!strcmp(staged.name, weir_producer_topic(producer, 1)->name));
	CHECK(!weir_producer_topic(producer, 2));
	for (int i = 0; i < 12000; i++)
		MUST(weir_producer_send_message(producer,
						MESSAGE(.topic = i % 2, .cookie = &receipts[i])));
	CHECK_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
	CHECK_EQ(12000, receipt_count);
	for (int i = 0; i < receipt_count; i++) {
		CHECK(receipts[i].cookie == &receipts[i] && !receipts[i].error);
		CHECK_EQ(i % 2, receipts[i].topic);
		CHECK_EQ(i / 2, receipts[i].offset);
	}
}

TEST_F(producer, synced_means_flushed)
{
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT, .flush_ms = TIMEOUT_MS));
	producer = PRODUCER(&self->topic, .acks = WEIR_ACKS_SYNCED, .on_receipt = keep_receipt);
	MUST(weir_producer_send_sync(producer, MESSAGE(), TIMEOUT_MS, NULL, NULL));
	CHECK_EQ(1, partition_status(&self->topic, 0).flushed);
	MUST(send_numbered(producer, 1, 8));
	CHECK_EQ(1, receipt_count);
	CHECK_EQ(1, weir_producer_poll(producer, TIMEOUT_MS));
	CHECK_EQ(2, partition_status(&self->topic, 0).flushed);

	CHECK(!is_ready(MUST(weir_producer_fd(producer)), POLLIN, 0));
	MUST(send_numbered(producer, 2, 8));
	while (receipt_count < 3) {
		CHECK(is_ready(weir_producer_fd(producer), POLLIN, TIMEOUT_MS));
		CHECK_EQ(1, weir_producer_poll(producer, 0));
	}
	CHECK_EQ(3, partition_status(&self->topic, 0).flushed);
	CHECK(!is_ready(weir_producer_fd(producer), POLLIN, 0));
}

TEST_HARNESS_MAIN
