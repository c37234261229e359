// SPDX-License-Identifier: GPL-2.0
/* Transactions and named producers, while the module runs. */
#include "common/kernel.h"

#include "common/transactions.h"

#define CREATE(topic, ...) topic_create(topic, SETTINGS(.flags = variant->storage, __VA_ARGS__))
#define COMMIT(producer) weir_transaction_commit(producer, TIMEOUT_MS)

STORAGE_FIXTURE(transaction);
TOPIC_FIXTURE(disk)

struct receipts {
	struct weir_receipt all[8];
	int count;
};

static void keep_receipt(const struct weir_receipt *receipt, void *context)
{
	struct receipts *receipts = context;

	receipts->all[receipts->count++] = *receipt;
}

static void send_to(struct weir_producer *producer, uint32_t topic, uint32_t partition)
{
	CHECK_EQ(0, weir_producer_send_message(
			    producer, MESSAGE(.value = "v", .value_length = 1, .topic = topic,
					      .partition = partition, .flags = WEIR_TO_PARTITION)));
}

TEST_F(transaction, commits_or_aborts_across_topics_and_partitions)
{
	struct receipts receipts = {};
	struct weir_producer *producer;
	struct topic other;

	CREATE(&self->topic, .partitions = 2);
	CREATE(&other);
	producer = PRODUCER(&self->topic, .on_receipt = keep_receipt, .context = &receipts);
	CHECK_EQ(1, weir_producer_join(producer, other.name));
	CHECK_EQ(-EINVAL, COMMIT(producer));
	send_to(producer, 0, 1);

	CHECK_EQ(0, weir_transaction_begin(producer));
	CHECK_EQ(-EBUSY, weir_transaction_begin(producer));
	send_to(producer, 1, 0);
	CHECK_EQ(0, weir_transaction_abort(producer));
	CHECK_EQ(-ECANCELED, receipts.all[1].error);

	CHECK_EQ(0, weir_transaction_begin(producer));
	send_to(producer, 1, 0);
	send_to(producer, 0, 1);
	send_to(producer, 0, 0);
	send_to(producer, 0, 1);
	CHECK_EQ(0, weir_producer_flush(producer, TIMEOUT_MS));
	CHECK_EQ(0, topic_end(&other, 0));
	CHECK_EQ(0, COMMIT(producer));
	CHECK_EQ(1, topic_end(&other, 0));
	CHECK_EQ(1, topic_end(&self->topic, 0));
	CHECK_EQ(3, topic_end(&self->topic, 1));
	CHECK_EQ(6, receipts.count);
	for (int i = 2; i < 6; i++) {
		CHECK_EQ(0, receipts.all[i].error);
		CHECK_EQ(i == 2, receipts.all[i].topic);
		CHECK_EQ(i % 2 ? i / 2 : 0, receipts.all[i].offset);
	}
	CHECK_EQ(getpid(), weir_record_sender(topic_record(&other, 0))->pid);
	CHECK(weir_record_sender(topic_record(&other, 0))->attested);
}

TEST_F(transaction, a_value_can_be_built_in_place)
{
	struct weir_producer *producer;
	void *value;

	CREATE(&self->topic);
	producer = PRODUCER(&self->topic);
	CHECK_EQ(0, weir_transaction_begin(producer));
	CHECK_EQ(0,
		 weir_producer_reserve(producer, MESSAGE(.key = "k", .key_length = 1), 99, &value));
	memcpy(value, "short", 5);
	CHECK_EQ(-EBUSY, COMMIT(producer));
	CHECK_EQ(0, weir_producer_commit(producer, 5));
	CHECK_EQ(0, COMMIT(producer));
	CHECK(value_is(topic_record(&self->topic, 0), "short"));
	CHECK_EQ('k', *(const char *)topic_record(&self->topic, 0)->key);
}

TEST_F(transaction, an_open_stalled_or_killed_one_delays_nobody)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	pid_t pid;

	CREATE(&self->topic);
	consumer = CONSUMER(&self->topic);
	producer = PRODUCER(&self->topic);
	begin_numbers(PRODUCER(&self->topic), 900, 5, 8);
	CHILD(pid) {
		begin_numbers(PRODUCER(&self->topic, .name = "stalls"), 800, 5, 8);
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	send_numbers(producer, 0, 0, 2, 8);
	commit_numbers(producer, 2, 2, 8);
	expect_numbers(consumer, 0, 4);
	kill_child(pid);
	commit_numbers(producer, 4, 1, 8);
	expect_numbers(consumer, 4, 1);
	CHECK_EQ(5, topic_end(&self->topic, 0));
}

TEST_F(transaction, offsets_move_with_the_commit_and_an_abort_reads_again)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input);
	add_numbers(&input, 0, 4);
	consumer = STEPPER(&input, .max_records = 1);
	producer = PRODUCER(&self->topic);
	CHECK_EQ(0, next_record(consumer).offset);
	CHECK_EQ(0, weir_consumer_commit(consumer));
	commit_numbers(producer, 0, 1, 8);

	CHECK_EQ(1, begin_step(producer, consumer));
	CHECK_EQ(0, weir_transaction_abort(producer));
	CHECK_EQ(1, group_place(&input, GROUP, 0).offset);
	CHECK_EQ(1, begin_step(producer, consumer));
	CHECK_EQ(0, COMMIT(producer));
	/* The plain commit that came before must not come back. */
	CHECK_EQ(0, weir_consumer_close(consumer));
	CHECK_EQ(2, group_place(&input, GROUP, 0).offset);
	expect_log(&self->topic, 0, 2);
}

TEST_F(transaction, an_abort_rewinds_what_the_caller_had_not_come_to)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input, .partitions = 2);
	add_numbers(&input, 0, 2);
	add_numbers(&input, 1, 2);
	consumer = STEPPER(&input);
	producer = PRODUCER(&self->topic);
	CHECK_EQ(4, weir_consumer_poll(consumer, 4, TIMEOUT_MS));
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(0, weir_transaction_begin(producer));
		CHECK_EQ(0, weir_transaction_consume(producer, consumer,
						     weir_consumer_record(consumer, i)));
		CHECK_EQ(0, i ? weir_transaction_abort(producer) : COMMIT(producer));
	}
	CHECK_EQ(3, weir_consumer_poll(consumer, 3, TIMEOUT_MS));
}

TEST_F(transaction, a_close_rewinds_as_an_abort_does)
{
	struct topic input;

	CREATE(&self->topic);
	for (int queue = 0; queue < 2; queue++) {
		struct weir_producer *producer = PRODUCER(&self->topic);
		struct weir_consumer *consumer;

		CREATE(&input);
		add_numbers(&input, 0, 2);
		consumer = queue ? WORKER(&input, .lease_ms = LONG_MS) :
				   STEPPER(&input, .max_records = 1);
		CHECK_EQ(0, begin_step(producer, consumer));
		CHECK_EQ(0, weir_producer_close(producer));
		CHECK_EQ(0, next_record(consumer).offset);
		CHECK_EQ(0, weir_consumer_close(consumer));
	}
}

TEST_F(transaction, its_consumer_may_be_closed_first)
{
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input);
	add_numbers(&input, 0, 1);
	for (int commit = 0; commit < 2; commit++) {
		struct weir_producer *producer = PRODUCER(&self->topic);
		struct weir_consumer *consumer = STEPPER(&input);

		CHECK_EQ(0, begin_step(producer, consumer));
		CHECK_EQ(0, weir_consumer_close(consumer));
		if (commit)
			CHECK_EQ(-ESTALE, COMMIT(producer));
		CHECK_EQ(0, weir_producer_close(producer));
	}
	CHECK_EQ(0, next_record(STEPPER(&input)).offset);
	CHECK_EQ(0, topic_end(&self->topic, 0));
}

TEST_F(transaction, a_send_that_fails_fails_the_commit)
{
	static const char large[2 * KIB];
	const struct weir_message batch[] = { *MESSAGE(.value = large, .value_length = 1),
					      *MESSAGE(.value = large,
						       .value_length = sizeof(large)) };
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	struct topic input;
	void *value;

	CREATE(&self->topic, .max_record = KIB);
	CREATE(&input);
	add_numbers(&input, 0, 1);
	consumer = STEPPER(&input);
	producer = PRODUCER(&self->topic);

	CHECK_EQ(0, begin_step(producer, consumer));
	CHECK_EQ(-EMSGSIZE, weir_producer_send(producer, large, sizeof(large)));
	CHECK_EQ(-EMSGSIZE, COMMIT(producer));
	CHECK_EQ(0, begin_step(producer, consumer));
	CHECK_EQ(1, weir_producer_send_batch(producer, batch, 2));
	CHECK_EQ(-EMSGSIZE, COMMIT(producer));
	CHECK_EQ(0, begin_step(producer, consumer));
	CHECK_EQ(-EMSGSIZE, weir_producer_reserve(producer, NULL, sizeof(large), &value));
	CHECK_EQ(-EMSGSIZE, COMMIT(producer));
	CHECK_EQ(0, begin_step(producer, consumer));
	CHECK_EQ(-EBUSY, weir_producer_send_sync(producer, batch, TIMEOUT_MS, NULL, NULL));
	CHECK_EQ(-EBUSY, COMMIT(producer));
	CHECK_EQ(0, topic_end(&self->topic, 0));

	/* A send that is refused as a repeat is stored already, so the commit may go ahead. */
	producer = PRODUCER(&self->topic, .name = self->topic.name);
	CHECK_EQ(0, begin_step(producer, consumer));
	CHECK_EQ(-EALREADY, weir_producer_send_message(producer, MESSAGE(.sequence = 1)));
	CHECK_EQ(0, COMMIT(producer));
	expect_log(&self->topic, 0, 1);
	CHECK_EQ(0, weir_producer_forget(producer));
}

TEST_F(transaction, a_lost_partition_fails_all_of_it)
{
	struct weir_consumer *slow, *next;
	struct weir_producer *producer;
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input);
	add_numbers(&input, 0, 2);
	slow = STEPPER(&input, .max_records = 1, .poll_interval_ms = 200);
	producer = PRODUCER(&self->topic);
	begin_step(producer, slow);
	next = STEPPER(&input, .max_records = 1);
	CHECK_EQ(0, next_record(next).offset);
	CHECK_EQ(-ESTALE, COMMIT(producer));
	CHECK_EQ(-EINVAL, weir_transaction_abort(producer));
	CHECK_EQ(0, topic_end(&self->topic, 0));
	CHECK_EQ(0, group_place(&input, GROUP, 0).offset);
}

TEST_F(transaction, acks_join_and_a_lost_lease_fails_all_of_it)
{
	struct weir_consumer *slow, *other;
	struct weir_producer *producer;
	struct weir_record record;
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input);
	add_numbers(&input, 0, 1);
	slow = WORKER(&input, .lease_ms = 1);
	other = WORKER(&input, .lease_ms = LONG_MS);
	producer = PRODUCER(&self->topic);
	begin_step(producer, slow);
	record = next_record(other);
	CHECK_EQ(-ESTALE, COMMIT(producer));
	CHECK_EQ(0, topic_end(&self->topic, 0));

	begin_numbers(producer, 0, 1, 8);
	CHECK_EQ(0, weir_transaction_consume(producer, other, &record));
	CHECK_EQ(0, weir_transaction_abort(producer));
	CHECK_EQ(0, begin_step(producer, other));
	CHECK_EQ(3, weir_consumer_record(other, 0)->deliveries);
	CHECK_EQ(0, COMMIT(producer));
	CHECK_EQ(0, group_place(&input, GROUP, 0).lag);
	CHECK_EQ(-EAGAIN, weir_consumer_poll(slow, 1, 0));
	expect_log(&self->topic, 0, 1);
}

TEST_F(transaction, a_record_that_comes_back_within_one_fails_it)
{
	struct weir_consumer *worker;
	struct weir_producer *producer;
	struct topic input;

	CREATE(&self->topic);
	CREATE(&input);
	add_numbers(&input, 0, 1);
	worker = WORKER(&input, .lease_ms = 1);
	producer = PRODUCER(&self->topic);
	begin_step(producer, worker);
	CHECK_EQ(0, next_record(worker).offset);
	CHECK_EQ(-ESTALE, weir_transaction_consume(producer, worker, NULL));
	CHECK_EQ(-ESTALE, COMMIT(producer));
}

TEST_F(transaction, room_is_taken_in_all_partitions_or_none)
{
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t sent = 0, commits = 0;
	struct topic roomy;
	int error;

	CREATE(&self->topic, SMALL_RING, DECLARED, .when_full = WEIR_FULL_REJECT);
	CREATE(&roomy);
	producer = PRODUCER(&self->topic);
	CHECK_EQ(1, weir_producer_join(producer, roomy.name));
	for (error = 0; !error; sent += error ? 0 : 50, commits += !error) {
		begin_numbers(producer, sent, 50, KIB);
		send_to(producer, 1, 0);
		error = COMMIT(producer);
		CHECK(sent <= 300);
	}
	CHECK_EQ(-ENOBUFS, error);
	CHECK(commits >= 3);
	topic_alter(&self->topic, SETTINGS(.when_full = WEIR_FULL_BLOCK));
	CHECK_EQ(-ETIMEDOUT, weir_transaction_commit(producer, A_WHILE_MS));
	CHECK_EQ(commits, topic_end(&roomy, 0));
	CHECK_EQ(sent, topic_end(&self->topic, 0));

	consumer = MEMBER(&self->topic);
	expect_numbers(consumer, 0, sent);
	CHECK_EQ(0, weir_consumer_commit(consumer));
	CHECK_EQ(0, COMMIT(producer));
	expect_numbers(consumer, sent, 50);
	CHECK_EQ(commits + 1, topic_end(&roomy, 0));
}

TEST_F(transaction, a_name_fences_remembers_and_refuses_a_resend)
{
	struct weir_message resend = WEIR_INIT(weir_message, .value = "", .sequence = 10);
	struct weir_producer *old, *young;
	uint64_t offset;

	CREATE(&self->topic, .mode = 0666);
	old = PRODUCER(&self->topic, .name = self->topic.name);
	commit_numbers(old, 0, 2, 8);
	CHECK_EQ(0, weir_producer_send_sync(old, &resend, TIMEOUT_MS, &offset, NULL));
	CHECK_EQ(2, offset);
	begin_numbers(old, 900, 1, 8);
	AS_USER(ALICE) {
		young = PRODUCER(&self->topic, .name = self->topic.name);
		CHECK_EQ(0, weir_producer_progress(young)->transactions);
	}
	CHECK_EQ(0, COMMIT(old));

	begin_numbers(old, 901, 1, 8);
	young = PRODUCER(&self->topic, .name = self->topic.name);
	CHECK_EQ(-EKEYREVOKED, COMMIT(old));
	CHECK_EQ(-EKEYREVOKED, send_numbered(old, 902, 8));
	CHECK_EQ(3, weir_producer_progress(young)->transactions);
	CHECK_EQ(11, weir_producer_progress(young)->sequence);
	CHECK_EQ(-EALREADY, weir_producer_send_message(young, &resend));
	REFUSED(EALREADY, weir_producer_fd(young), WEIR_IOC_TRANSACT, weir_transact, .number = 3);
	REFUSED(EINVAL, weir_producer_fd(young), WEIR_IOC_TRANSACT, weir_transact, .number = 5,
		.sequence = 11);
	REFUSED(EINVAL, weir_producer_fd(young), WEIR_IOC_TRANSACT, weir_transact, .number = 4);
	REFUSED(EBUSY, weir_producer_fd(young), WEIR_IOC_NAME, weir_name_args, .name = "other");
	CHECK_EQ(0, weir_transaction_begin(young));
	CHECK_EQ(-EINVAL, weir_transaction_mark(young, 20, "", WEIR_NOTE_SIZE + 1));
	CHECK_EQ(0, weir_transaction_mark(young, 20, "note", 4));
	CHECK_EQ(0, COMMIT(young));
	CHECK_EQ(4, topic_end(&self->topic, 0));
	commit_numbers(young, 903, 1, 8);
	weir_producer_close(old);
	weir_producer_close(young);

	module_reload();
	young = PRODUCER(&self->topic, .name = self->topic.name);
	CHECK_EQ(21, weir_producer_progress(young)->sequence);
	CHECK_EQ(0, memcmp("note", weir_producer_progress(young)->note, sizeof("note")));
	CHECK_EQ(0, weir_producer_forget(young));
	module_reload();
	CHECK_EQ(
		0,
		weir_producer_progress(PRODUCER(&self->topic, .name = self->topic.name))->sequence);
}

TEST_F(disk, what_cannot_be_in_one_is_refused)
{
	struct topic memory, direct;
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(SMALL_RING));
	topic_create(&memory, SETTINGS(.flags = WEIR_TOPIC_MEMORY));
	topic_create(&direct, SETTINGS(.flags = IPC_FLAGS));
	producer = PRODUCER(&direct);
	CHECK_EQ(0, weir_transaction_begin(producer));
	CHECK_EQ(-EOPNOTSUPP, weir_producer_send(producer, "x", 1));
	CHECK_EQ(-EOPNOTSUPP, COMMIT(producer));
	CHECK_EQ(0, topic_end(&direct, 0));

	producer = PRODUCER(&self->topic);
	CHECK_EQ(1, weir_producer_join(producer, memory.name));
	begin_numbers(producer, 0, 1, 8);
	send_to(producer, 1, 0);
	CHECK_EQ(-EXDEV, COMMIT(producer));
	begin_numbers(producer, 0, 130, KIB);
	CHECK_EQ(-EFBIG, COMMIT(producer));
	begin_numbers(producer, 0, 1, 8);
	CHECK_EQ(-EINVAL, weir_transaction_consume(producer, MEMBER(&self->topic), NULL));
	CHECK_EQ(-EINVAL, COMMIT(producer));
	begin_numbers(producer, 0, 1, 8);
	topic_delete(&memory);
	CHECK_EQ(0, weir_producer_close(producer));
	CHECK_EQ(0, topic_end(&self->topic, 0));
}

TEST_F(disk, it_takes_64_mib_and_no_more_than_the_limit)
{
	static uint64_t value[MIB / 8];
	struct weir_producer *producer;
	int sent = 0;

	topic_create(&self->topic, SETTINGS(.budget = 160 * MIB));
	producer = PRODUCER(&self->topic);
	CHECK_EQ(0, weir_transaction_begin(producer));
	while (!weir_producer_send(producer, value, MIB - 8))
		sent++;
	CHECK_EQ(WEIR_TRANSACTION_MAX / MIB, sent);
	CHECK_EQ(-EFBIG, weir_producer_send(producer, "", 0));
	CHECK_EQ(0, weir_transaction_abort(producer));

	CHECK_EQ(0, weir_transaction_begin(producer));
	for (value[0] = 0; value[0] < 64; value[0]++)
		CHECK_EQ(0, weir_producer_send(producer, value, MIB));
	CHECK_EQ(0, COMMIT(producer));
	/* Behind a full journal file, this waits for the checkpoint. */
	commit_numbers(producer, 64, 1, 8);
	expect_log(&self->topic, 64, 65);
	CHECK_EQ(63, *(const uint64_t *)topic_record(&self->topic, 63)->value);
}

/* The frozen disk keeps a dead producer's commit undecided for as long as we like. */
TEST_F(disk, successors_wait_for_a_dead_producers_commit)
{
	struct weir_consumer *consumer;
	struct weir_producer *producer;
	pid_t dying, successor;
	struct topic input;

	topic_create(&self->topic, NULL);
	topic_create(&input, NULL);
	add_numbers(&input, 0, 3);
	CHILD(dying) {
		consumer = STEPPER(&input, .max_records = 1);
		producer = PRODUCER(&self->topic, .name = input.name);
		begin_step(producer, consumer);
		CHECK_EQ(0, COMMIT(producer));
		begin_step(producer, consumer);
		raise(SIGSTOP);
		COMMIT(producer);
	}
	wait_stopped(dying);
	store_freeze();
	kill(dying, SIGCONT);
	wait_blocked(dying, SYS_ioctl);
	kill_child(dying);

	consumer = STEPPER(&input, .max_records = 1);
	CHECK_EQ(-ETIMEDOUT, weir_consumer_poll(consumer, 1, A_WHILE_MS));
	CHILD(successor)
		CHECK_EQ(2, weir_producer_progress(PRODUCER(&self->topic, .name = input.name))
				    ->transactions);
	wait_blocked(successor, SYS_ioctl);
	store_thaw();
	join_child(successor);
	CHECK_EQ(2, next_record(consumer).offset);
	expect_log(&self->topic, 0, 2);
}

static int transact(int fd, struct weir_parcel *parcels, uint32_t count, struct weir_claim *claim)
{
	struct weir_transact arguments = {
		.nr_parcels = count,
		.parcels = (uintptr_t)parcels,
		.nr_claims = !!claim,
		.claims = (uintptr_t)claim,
		.deadline = WEIR_FOREVER,
	};

	return ERRNO(ioctl(fd, WEIR_IOC_TRANSACT, &arguments));
}

#define PARCEL(fd, ...) transact(fd, &(struct weir_parcel){ __VA_ARGS__ }, 1, NULL)
#define CLAIM(handle, ...) transact(handle, NULL, 0, &(struct weir_claim){ __VA_ARGS__ })

TEST_F(disk, a_client_that_lies_is_refused)
{
	struct weir_record_header records[] = { {},
						{ .value_length = 8 },
						{ .value_length = ~0U } };
	struct weir_parcel twice[] = { { .length = 8, .records = (uintptr_t)records },
				       { .length = 8, .records = (uintptr_t)records } };
	struct weir_consumer *member;
	int fd, consumer;
	pid_t pid;

	topic_create(&self->topic, NULL);
	add_numbers(&self->topic, 0, 1);
	fd = raw_producer(&self->topic, O_WRONLY);
	REFUSED(EINVAL, fd, WEIR_IOC_TRANSACT, weir_transact, .flags = 1);
	REFUSED(EINVAL, fd, WEIR_IOC_TRANSACT, weir_transact, .number = 1);
	REFUSED(EFBIG, fd, WEIR_IOC_TRANSACT, weir_transact, .nr_claims = ~0U);
	REFUSED(EFBIG, fd, WEIR_IOC_TRANSACT, weir_transact,
		.nr_parcels = WEIR_TRANSACTION_PARTS + 1);
	REFUSED(EFAULT, fd, WEIR_IOC_TRANSACT, weir_transact, .nr_parcels = 1);
	REFUSED(EINVAL, fd, WEIR_IOC_NAME, weir_name_args, .name = "a/b");
	CHECK_EQ(EINVAL, PARCEL(fd, .length = 0));
	CHECK_EQ(EFAULT, PARCEL(fd, .length = 8));
	CHECK_EQ(EFBIG, PARCEL(fd, .length = ~0U));
	CHECK_EQ(EBADF, PARCEL(fd, .length = 8, .topic = 1));
	CHECK_EQ(ENXIO, PARCEL(fd, .length = 8, .partition = 1));
	CHECK_EQ(EBADMSG, PARCEL(fd, .length = 12, .records = (uintptr_t)records));
	CHECK_EQ(EBADMSG, PARCEL(fd, .length = 16, .records = (uintptr_t)records));
	CHECK_EQ(EMSGSIZE, PARCEL(fd, .length = 8, .records = (uintptr_t)&records[2]));
	CHECK_EQ(EINVAL, transact(fd, twice, 2, NULL));

	member = STEPPER(&self->topic);
	next_record(member);
	consumer = weir_consumer_fd(member);
	CHECK_EQ(EBADF, CLAIM(fd, .fd = STDOUT_FILENO));
	CHECK_EQ(EINVAL, CLAIM(fd, .fd = fd));
	CHECK_EQ(ESTALE, CLAIM(fd, .fd = consumer, .cursor = 7));
	CHECK_EQ(ERANGE, CLAIM(fd, .fd = consumer, .offset = 2));
	CHECK_EQ(EINVAL, CLAIM(fd, .fd = consumer, .count = 1));
	CHILD(pid)
		CHECK_EQ(EPERM, CLAIM(raw_producer(&self->topic, O_WRONLY), .fd = consumer));
	join_child(pid);
	CHECK_EQ(1, topic_end(&self->topic, 0));
	CHECK_EQ(0, transact(fd, twice, 1, &(struct weir_claim){ .fd = consumer, .offset = 1 }));
	CHECK_EQ(1, twice[0].offset);
}

/* Zeros are empty records, more of them than a batch can count. */
TEST_F(disk, records_that_change_under_the_commit_corrupt_no_batch)
{
	volatile struct weir_record_header *first = shared_memory(MIB);
	struct weir_consumer *consumer;
	uint64_t end;
	pid_t pid;
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB));
	fd = raw_producer(&self->topic, O_WRONLY);
	CHILD(pid)
		for (;;)
			first->value_length ^= MIB - 8;
	for (int i = 0; i < 8; i++) {
		int error = PARCEL(fd, .length = MIB, .records = (uintptr_t)first);

		CHECK(!error || error == EBADMSG);
	}
	kill_child(pid);
	end = topic_end(&self->topic, 0);
	consumer = CONSUMER(&self->topic, .max_records = 4096);
	while (end)
		end -= MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));
}

TEST_F(disk, all_records_are_relayed_or_none_and_only_by_root)
{
	struct weir_sender claimed = { .pid = 7, .uid = 33 }, stored;
	struct weir_consumer *consumer;
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.mode = 0666));
	AS_USER(BOB) {
		producer = OPEN_PRODUCER(&self->topic);
		CHECK_EQ(0, weir_transaction_begin(producer));
		CHECK_EQ(0, weir_transaction_relay(producer, &claimed));
		send_to(producer, 0, 0);
		CHECK_EQ(-EPERM, COMMIT(producer));
	}
	producer = OPEN_PRODUCER(&self->topic);
	CHECK_EQ(-EINVAL, weir_transaction_relay(producer, &claimed));
	CHECK_EQ(0, weir_transaction_begin(producer));
	send_to(producer, 0, 0);
	CHECK_EQ(-EINVAL, weir_transaction_relay(producer, &claimed));
	CHECK_EQ(-EINVAL, COMMIT(producer));
	weir_transaction_abort(producer);
	CHECK_EQ(0, topic_end(&self->topic, 0));

	CHECK_EQ(0, weir_transaction_begin(producer));
	for (; claimed.pid < 9; claimed.pid++) {
		CHECK_EQ(0, weir_transaction_relay(producer, &claimed));
		send_to(producer, 0, 0);
	}
	CHECK_EQ(0, COMMIT(producer));
	consumer = CONSUMER(&self->topic, .max_records = 1);
	for (uint32_t pid = 7; pid < 9; pid++) {
		CHECK_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
		stored = *weir_record_sender(weir_consumer_record(consumer, 0));
		CHECK_EQ(pid, stored.pid);
		CHECK_EQ(33, stored.uid);
	}
}

TEST_F(disk, names_and_memory_are_limited_for_each_user)
{
	unsigned long names = module_set("user_names", 1), memory = module_set("user_memory", MIB);
	struct weir_producer *producer;

	topic_create(&self->topic, SETTINGS(.mode = 0666));
	AS_USER(BOB) {
		producer = PRODUCER(&self->topic, .name = "first");
		begin_numbers(producer, 0, 20, 64 * KIB);
		CHECK_EQ(-EDQUOT, COMMIT(producer));
		commit_numbers(producer, 0, 1, 8);
		CHECK_EQ(-EDQUOT,
			 weir_producer_open(&producer, self->topic.name,
					    &WEIR_INIT(weir_producer_options, .name = "b")));
		CHECK_EQ(0, weir_producer_forget(PRODUCER(&self->topic, .name = "first")));
	}
	module_set("user_names", names);
	module_set("user_memory", memory);
}

TEST_HARNESS_MAIN
