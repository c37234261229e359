// SPDX-License-Identifier: GPL-2.0
/* Senders on a shared host: their rates and drops, relays, a stream's headers, and grants. */
#include "common/kernel.h"

#include <linux/capability.h>

#include "common/faulty_disk.h"
#include "common/transactions.h"

#define FLOOD 100000

TOPIC_FIXTURE(rate_limit)

struct survey {
	uint64_t stored[2]; /* of root's records, and of other users' */
	uint64_t dropped;
};

static bool header_is(const struct weir_record *record, int index, const char *name,
		      const char *value)
{
	struct weir_header header = {};
	size_t place = 0;

	while (index-- >= 0)
		if (weir_record_header(record, &place, &header) != 1)
			return false;
	return header.name_length == strlen(name) && !memcmp(header.name, name, strlen(name)) &&
	       header.value_length == strlen(value) && !memcmp(header.value, value, strlen(value));
}

static uint64_t dropped_in(const struct weir_record *notice, const char *cause)
{
	uint64_t count = strtoull((const char *)notice->value + strlen("weir: dropped "), NULL, 10);
	char text[24];

	snprintf(text, sizeof(text), "%llu", (unsigned long long)count);
	CHECK(header_is(notice, 0, WEIR_HEADER_DROPPED, text));
	CHECK(header_is(notice, 1, WEIR_HEADER_CAUSE, cause));
	CHECK_EQ(0, weir_record_sender(notice)->uid);
	return count;
}

/* Read until each of root's @sent records is stored or told of, with no further write. */
static struct survey account_for(const struct topic *topic, uint64_t sent, const char *cause)
{
	struct weir_consumer *consumer = CONSUMER(topic);
	struct survey survey = {};

	while (survey.stored[0] + survey.dropped < sent) {
		int count = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			if (record->header_count)
				survey.dropped += dropped_in(record, cause);
			else
				survey.stored[!!weir_record_sender(record)->uid]++;
		}
	}
	weir_consumer_close(consumer);
	CHECK_EQ(sent, survey.stored[0] + survey.dropped);
	CHECK_EQ(survey.dropped, topic_status(topic).dropped);
	return survey;
}

static void flood(int fd, uint64_t lines, size_t length)
{
	static char text[64 * KIB];
	size_t each = sizeof(text) / length;

	memset(text, 'x', sizeof(text));
	for (size_t i = 1; i <= each; i++)
		text[i * length - 1] = '\n';
	for (; lines; lines -= each) {
		each = lines < each ? lines : each;
		CHECK_EQ(each * length, write(fd, text, each * length));
	}
}

struct search {
	const struct topic *topic;
	struct weir_sender_status found;
	int senders;
};

static int note_sender(const struct weir_sender_status *status, void *context)
{
	struct search *search = context;

	if (strcmp(status->topic, search->topic->name) != 0)
		return 0;
	search->senders++;
	if (status->dropped >= search->found.dropped)
		search->found = *status;
	return 0;
}

static struct search noisiest(const struct topic *topic)
{
	struct search search = { .topic = topic };

	CHECK_EQ(0, weir_admin_senders(admin(), note_sender, &search));
	return search;
}

TEST_F(rate_limit, a_flood_is_stored_or_told_of_and_spares_other_senders)
{
	struct survey survey;
	int fd;

	topic_create(&self->topic, SETTINGS(.rate = 1, .burst = 500, .mode = 0666,
					    .flags = WEIR_TOPIC_RATE_BY_UID));
	fd = topic_open(&self->topic, O_WRONLY);
	flood(fd, FLOOD / 2, 8);
	AS_USER(ALICE)
		flood(fd, 400, 8);
	flood(fd, FLOOD / 2, 8);
	survey = account_for(&self->topic, FLOOD, "rate");
	CHECK(survey.stored[0] >= 500 && survey.stored[0] < 500 + TEST_SECONDS);
	CHECK_EQ(400, survey.stored[1]);
	CHECK_EQ(2, noisiest(&self->topic).senders);
	CHECK_EQ(survey.dropped, noisiest(&self->topic).found.dropped);
	CHECK_EQ(0, noisiest(&self->topic).found.uid);
}

TEST_F(rate_limit, a_stop_tells_of_the_last_drops)
{
	int fd;

	topic_create(&self->topic, SETTINGS(.rate = 1));
	fd = topic_open(&self->topic, O_WRONLY);
	flood(fd, 1000, 8);
	close(fd);
	module_reload();
	account_for(&self->topic, 1000, "rate");
	CHECK_EQ(1, topic_status(&self->topic).settings->rate);
}

TEST_F(rate_limit, every_way_in_is_limited)
{
	struct weir_producer *producer;
	struct topic direct;

	topic_create(&self->topic, SETTINGS(.rate = 1, .burst = 10));
	producer = PRODUCER(&self->topic);
	/* A transaction is taken whole, and leaves its sender in debt for the rest of the test. */
	commit_numbers(producer, 0, 1000, 8);
	begin_numbers(producer, 0, 1, 8);
	CHECK_EQ(-ENOSR, weir_transaction_commit(producer, TIMEOUT_MS));
	CHECK_EQ(ENOSR, ERRNO(write(topic_open(&self->topic, O_WRONLY | O_SYNC), "x\n", 2)));
	for (int i = 0; i < 50; i++)
		CHECK_EQ(0, send_numbered(producer, i, 8));
	CHECK_EQ(-ENOSR, weir_producer_close(producer));
	CHECK_EQ(50, account_for(&self->topic, 1050, "rate").dropped);

	topic_alter(&self->topic, SETTINGS(.rate = 2));
	commit_numbers(PRODUCER(&self->topic), 0, 1, 8);
	topic_name(&direct, 0);
	CHECK_EQ(-EINVAL,
		 weir_admin_create(admin(), direct.name, SETTINGS(.rate = 1, .flags = IPC_FLAGS)));
}

TEST_F(rate_limit, drops_on_a_frozen_disk_are_told_of_after_the_thaw)
{
	struct weir_producer *producer;
	int fd;

	topic_create(&self->topic, SETTINGS(.budget = 64 * MIB, .flags = WEIR_TOPIC_DROP));
	fd = topic_open(&self->topic, O_WRONLY);
	producer = PRODUCER(&self->topic, .staging_bytes = 16 * KIB);
	store_freeze();
	flood(fd, 1000, 16 * KIB);
	for (int i = 0; i < 100; i++)
		send_numbered(producer, i, KIB);
	store_thaw();
	CHECK(account_for(&self->topic, 1100, "full").dropped > 100);
}

static int relay_for(int fd, uint32_t number)
{
	char cgroup[32];
	struct weir_sender sender = {
		.pid = 7, .uid = 8, .gid = 9, .comm = "far", .comm_length = 3, .cgroup = cgroup
	};

	sender.cgroup_length = snprintf(cgroup, sizeof(cgroup), "/unit%u", number);
	return weir_stream_relay(fd, MESSAGE(.value = "a\nb", .value_length = 3), &sender);
}

TEST_F(rate_limit, only_the_privileged_relay_and_it_shows)
{
	const struct weir_sender *sender;
	uint64_t bad = ~0ULL;
	pid_t pid;
	int fd;

	topic_create(&self->topic, SETTINGS(.rate = 1, .mode = 0666));
	fd = MUST(weir_stream_open(self->topic.name, NULL));
	CHILD(pid) {
		keep_capabilities(~(1ULL << CAP_SYS_ADMIN));
		CHECK_EQ(-EPERM, relay_for(fd, 0));
	}
	join_child(pid);
	REFUSED(EBADMSG, fd, WEIR_IOC_RELAY, weir_relay, .length = 8, .record = (uintptr_t)&bad);
	REFUSED(EMSGSIZE, fd, WEIR_IOC_RELAY, weir_relay, .length = ~0U);
	REFUSED(EFAULT, fd, WEIR_IOC_RELAY, weir_relay, .length = 8);
	CHECK_EQ(-EBADF, relay_for(topic_open(&self->topic, O_RDONLY), 0));

	/* Each cgroup has a rate of its own. */
	for (int i = 0; i < 20; i++)
		CHECK_EQ(0, relay_for(fd, i));
	CHECK_EQ(20, topic_end(&self->topic, 0));
	CHECK(value_is(topic_record(&self->topic, 3), "a\nb"));
	sender = weir_record_sender(topic_record(&self->topic, 3));
	CHECK(sender->relayed && !sender->attested);
	CHECK(sender->pid == 7 && sender->uid == 8 && sender->gid == 9 && sender->comm_length == 3);
	CHECK(sender->cgroup_length == 6 && !memcmp(sender->cgroup, "/unit3", 6));
}

TEST_F(rate_limit, senders_are_forgotten_past_the_limit)
{
	int fd;

	topic_create(&self->topic, NULL);
	fd = MUST(weir_stream_open(self->topic.name, NULL));
	for (int i = 0; i < 1100; i++)
		CHECK_EQ(0, relay_for(fd, i));
	CHECK_EQ(1100, topic_end(&self->topic, 0));
	CHECK_EQ(1024, noisiest(&self->topic).senders);
}

TEST_F(rate_limit, a_streams_headers_mark_every_record_and_count_toward_its_size)
{
	struct weir_header mark = { "stream", 6, "stderr", 6 };
	int fd;

	topic_create(&self->topic, SETTINGS(.max_record = 32));
	fd = MUST(
		weir_stream_open(self->topic.name, &WEIR_INIT(weir_stream_options, .headers = &mark,
							      .header_count = 1)));
	REFUSED(EBADMSG, fd, WEIR_IOC_STREAM, weir_stream_args, .headers_length = 4,
		.headers = { 1 });
	REFUSED(EINVAL, fd, WEIR_IOC_STREAM, weir_stream_args, .headers_length = 257);
	write_text(fd, "one\n\n123456789\nlast");
	REFUSED(EBUSY, fd, WEIR_IOC_STREAM, weir_stream_args, .headers_length = 4);
	close(fd);
	EXPECT_STREQ("one\n\n123456789\nlast\n", topic_text(&self->topic));
	CHECK(topic_record(&self->topic, 2)->flags & WEIR_CONTINUED);
	for (int i = 0; i < 5; i++)
		CHECK(header_is(topic_record(&self->topic, i), 0, "stream", "stderr"));
}

static void expect_access(const struct topic *topic, uid_t id, bool read, bool write)
{
	AS_USER(id) {
		CHECK_EQ(read ? 0 : EACCES, ERRNO(open(topic->path, O_RDONLY)));
		CHECK_EQ(write ? 0 : EACCES, ERRNO(open(topic->path, O_WRONLY)));
	}
}

TEST_F(rate_limit, grants_give_just_their_access_across_reloads)
{
	struct weir_grant grants[] = { { ALICE, 0, WEIR_ACCESS_READ },
				       { BOB, 1, WEIR_ACCESS_WRITE } };
	struct weir_settings settings = *SETTINGS(.mode = 0600, .gid = 4003);

	settings.set |= WEIR_SET_GRANTS;
	settings.grants = grants;
	settings.grant_count = 2;
	topic_create(&self->topic, &settings);
	shell("setfacl -m u:4004:rw %s", self->topic.path);
	for (int reloads = 0; reloads < 2; reloads++) {
		expect_access(&self->topic, ALICE, true, false);
		expect_access(&self->topic, BOB, false, true);
		expect_access(&self->topic, 4003, false, false);
		expect_access(&self->topic, 4004, true, true);
		CHECK_EQ(0600, topic_status(&self->topic).settings->mode);
		CHECK_EQ(3, topic_status(&self->topic).settings->grant_count);
		topic_alter(&self->topic, SETTINGS(.retain_ms = 3600000));
		module_reload();
	}
	grants[1] = grants[0];
	CHECK_EQ(-EINVAL, weir_admin_alter(admin(), self->topic.name, &settings));
	settings.grant_count = 0;
	topic_alter(&self->topic, &settings);
	expect_access(&self->topic, ALICE, false, false);
	expect_access(&self->topic, 4003, false, false);

	shell("chmod 666 %s && setfacl -m u:4004:- %s", self->topic.path, self->topic.path);
	module_reload();
	expect_access(&self->topic, 4004, false, false);
	expect_access(&self->topic, ALICE, true, true);
}

TEST_F(rate_limit, tracepoints_tell_of_appends_rolls_flushes_and_rebalances)
{
	topic_create(&self->topic, NULL);
	trace_events("weir", true);
	CHECK_EQ(4, write(topic_open(&self->topic, O_WRONLY | O_SYNC), "a\nb\n", 4));
	MEMBER(&self->topic);
	trace_events("weir", false);
	shell("cat " TRACING "/trace >/tmp/trace && "
	      "test $(grep -cE 'weir_(roll|append|flush): topic=%s partition=0 offset=0 (size|count=2)"
	      "|weir_rebalance: group=" GROUP " uid=0 members=1' /tmp/trace) = 4",
	      self->topic.name);
}

TEST_HARNESS_MAIN
