// SPDX-License-Identifier: GPL-2.0
/* The netlink family: create, alter, delete, dumps and events. */
#include <sys/sysmacros.h>
#include <time.h>

#include "common/kernel.h"

#define MANY_TOPICS 100
#define MANY_PARTITIONS 1000

TOPIC_FIXTURE(control)

/* The call failed with @error, and the kernel's words name @subject. */
static bool refused(int result, int error, const char *subject)
{
	if (result == -error && strcasestr(weir_admin_error(admin()), subject))
		return true;
	fprintf(stderr, "# gave %d: %s\n", result, weir_admin_error(admin()));
	return false;
}

static bool create_refused(const struct weir_settings *settings, const char *subject)
{
	struct topic topic;

	topic_name(&topic, 0);
	return refused(weir_admin_create(admin(), topic.name, settings), EINVAL, subject) &&
	       ERRNO(access(topic.path, F_OK)) == ENOENT;
}

TEST_F(control, the_defaults_are_as_documented)
{
	const struct weir_settings *settings;

	topic_name(&self->topic, 0);
	ASSERT_EQ(0, weir_admin_create(admin(), self->topic.name, NULL));
	settings = topic_status(&self->topic).settings;
	EXPECT_EQ(1, settings->partitions);
	EXPECT_EQ(256 * MIB, settings->budget);
	EXPECT_EQ(0, settings->flags);
	EXPECT_EQ(0, settings->retain_ms);
	EXPECT_EQ(WEIR_FULL_OVERWRITE, settings->when_full);
	EXPECT_EQ(MIB, settings->max_record);
	EXPECT_EQ(1000, settings->flush_ms);
	EXPECT_EQ(250, settings->stall_ms);
	EXPECT_EQ(0660, settings->mode);
	EXPECT_EQ(16 * MIB, topic_status(&self->topic).segment_size);
}

TEST_F(control, bad_settings_are_refused_by_name)
{
	EXPECT_TRUE(create_refused(SETTINGS(.set = WEIR_SET_PARTITIONS), "partition"));
	EXPECT_TRUE(create_refused(SETTINGS(.partitions = WEIR_PARTITIONS_MAX + 1), "partition"));
	EXPECT_TRUE(create_refused(SETTINGS(.budget = 64 * KIB - 1), "size"));
	EXPECT_TRUE(create_refused(SETTINGS(.budget = MIB, .max_record = MIB), "size"));
	EXPECT_TRUE(create_refused(SETTINGS(.max_record = WEIR_RECORD_MAX + 1), "record"));
	EXPECT_TRUE(create_refused(SETTINGS(.budget = (2ULL << 40) + 1), "size"));
	EXPECT_TRUE(create_refused(SETTINGS(.flags = WEIR_TOPIC_MEMORY, .budget = 1ULL << 40),
				   "machine"));
	EXPECT_TRUE(create_refused(SETTINGS(.transaction_ms = 3600001), "transaction"));
	EXPECT_TRUE(create_refused(SETTINGS(.when_full = 3), "full"));
	EXPECT_TRUE(create_refused(SETTINGS(.mode = 04777), "mode"));
	EXPECT_TRUE(create_refused(SETTINGS(.uid = UINT32_MAX), "owner"));
	EXPECT_TRUE(create_refused(SETTINGS(.flags = 1U << 31), "flag"));
	EXPECT_TRUE(create_refused(SETTINGS(.flags = WEIR_TOPIC_NO_CHECKSUM), "checksum"));
	EXPECT_TRUE(create_refused(SETTINGS(.flags = WEIR_TOPIC_MEMORY | WEIR_TOPIC_COMPRESS),
				   "compress"));
}

static int is_annotated(const struct weir_topic_status *status, void *text)
{
	return !strcmp(status->settings->annotation, text);
}

TEST_F(control, a_writer_sees_the_annotation_which_stays_until_it_is_replaced)
{
	char text[WEIR_ANNOTATION_SIZE + 1] = "";
	const char *name = self->topic.name;

	memset(text, 'x', WEIR_ANNOTATION_SIZE);
	EXPECT_TRUE(create_refused(SETTINGS(.set = WEIR_SET_ANNOTATION, .annotation = text),
				   "annotation"));
	text[WEIR_ANNOTATION_SIZE - 1] = '\0';
	topic_create(&self->topic, SETTINGS(.set = WEIR_SET_ANNOTATION, .annotation = text));
	AS_USER(1001)
		ASSERT_EQ(-EACCES, weir_admin_settings(admin(), name, is_annotated, text));
	topic_alter(&self->topic, SETTINGS(.mode = 0602));
	AS_USER(1001) {
		ASSERT_EQ(1, weir_admin_settings(admin(), name, is_annotated, text));
		ASSERT_EQ(-EACCES, weir_admin_topics(admin(), name, is_annotated, text));
	}
	topic_alter(&self->topic, SETTINGS(.set = WEIR_SET_ANNOTATION));
	EXPECT_EQ(1, weir_admin_topics(admin(), name, is_annotated, ""));
}

TEST_F(control, too_many_declared_groups_are_refused_however_they_come)
{
	struct weir_hold holds[WEIR_HOLDS_MAX + 1], follower = { "mirror", WEIR_TOPIC_OWNER };
	char names[ARRAY_SIZE(holds)][8];

	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		snprintf(names[i], sizeof(names[i]), "g%zu", i);
		holds[i] = (struct weir_hold){ names[i], WEIR_TOPIC_OWNER };
	}
	EXPECT_TRUE(
		create_refused(SETTINGS(.holds = holds, .hold_count = WEIR_HOLDS_MAX + 1), "16"));
	topic_create(&self->topic, SETTINGS(.holds = holds, .hold_count = WEIR_HOLDS_MAX));
	EXPECT_TRUE(refused(weir_admin_alter(admin(), self->topic.name,
					     SETTINGS(.followers = &follower, .follower_count = 1)),
			    EINVAL, "16"));
	holds[0].group = "a/b";
	EXPECT_TRUE(create_refused(SETTINGS(.holds = holds, .hold_count = 1), "name"));
}

TEST_F(control, names_follow_kafkas_rule)
{
	static const char *const bad[] = { "", ".", "..", "a/b", "../a", "a b", "caf\xc3\xa9" };
	char longer[WEIR_NAME_MAX + 2];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_TRUE(refused(weir_admin_create(admin(), bad[i], NULL), EINVAL, "name"));
	topic_name(&self->topic, WEIR_NAME_MAX);
	sprintf(longer, "%sx", self->topic.name);
	EXPECT_TRUE(refused(weir_admin_create(admin(), longer, NULL), EINVAL, "name"));
	EXPECT_TRUE(refused(weir_admin_delete(admin(), self->topic.name), ENOENT, "topic"));
	ASSERT_EQ(0, weir_admin_create(admin(), self->topic.name, SETTINGS(SMALL_RING)));
	EXPECT_TRUE(refused(weir_admin_create(admin(), self->topic.name, NULL), EEXIST, "exist"));
	topic_append(&self->topic, 1);
	module_reload();
	ASSERT_EQ(0, numbered_consume(OPEN_CONSUMER(&self->topic), 0, 1));
}

TEST_F(control, a_stray_file_is_named_and_kept)
{
	topic_name(&self->topic, 0);
	mkdir("/dev/weir", 0755);
	file_set(self->topic.path, "early words");
	EXPECT_TRUE(refused(weir_admin_create(admin(), self->topic.name, NULL), EEXIST,
			    self->topic.path));
	EXPECT_STREQ("early words", file_text(self->topic.path));
	ASSERT_EQ(0, unlink(self->topic.path));
	ASSERT_EQ(0, weir_admin_create(admin(), self->topic.name, NULL));
}

TEST_F(control, a_stale_node_never_reaches_another_topic)
{
	struct topic kept = { .path = "/tmp/kept-node" }, other;
	struct stat node;

	topic_create(&self->topic, NULL);
	ASSERT_EQ(0, stat(self->topic.path, &node));
	ASSERT_EQ(0, mknod(kept.path, node.st_mode, node.st_rdev));
	close(topic_open(&kept, O_WRONLY));
	topic_delete(&self->topic);
	for (int reloaded = 0; reloaded < 2; reloaded++) {
		if (reloaded)
			module_reload();
		else
			ASSERT_EQ(0, weir_admin_create(admin(), self->topic.name, NULL));
		topic_create(&other, NULL);
		EXPECT_GT(topic_status(&other).minor, minor(node.st_rdev));
		EXPECT_TRUE(open(kept.path, O_WRONLY) < 0 && (errno == ENXIO || errno == ENODEV));
		topic_delete(&other);
	}
	ASSERT_EQ(0, unlink(kept.path));
}

static bool alter_refused(const struct topic *topic, struct weir_settings *settings,
			  const char *subject)
{
	struct weir_settings before = *topic_status(topic).settings;
	const struct weir_settings *after;
	struct stat node;

	/* Good changes in the same request must not apply either. */
	settings->mode = 0600;
	settings->retain_ms = 5000;
	if (!refused(weir_admin_alter(admin(), topic->name, settings_complete(settings)), EINVAL,
		     subject))
		return false;
	after = topic_status(topic).settings;
	MUST(stat(topic->path, &node));
	return (node.st_mode & 0777) == before.mode && after->mode == before.mode &&
	       after->retain_ms == before.retain_ms && after->partitions == before.partitions &&
	       after->budget == before.budget && after->flags == before.flags;
}

TEST_F(control, a_refused_alter_changes_nothing)
{
	topic_create(&self->topic, SETTINGS(.partitions = 2));
	EXPECT_TRUE(alter_refused(&self->topic, SETTINGS(.partitions = 1), "partition"));
	EXPECT_TRUE(alter_refused(&self->topic, SETTINGS(.partitions = 1000), "size"));
	EXPECT_TRUE(alter_refused(&self->topic, SETTINGS(.budget = KIB), "size"));
	EXPECT_TRUE(alter_refused(&self->topic, SETTINGS(.flags = WEIR_TOPIC_MEMORY), "creat"));
	EXPECT_TRUE(alter_refused(&self->topic, SETTINGS(.flags = WEIR_TOPIC_DIRECT), "creat"));
}

TEST_F(control, an_alter_changes_only_what_it_names_and_reaches_open_files)
{
	static char large[100 * KIB];
	const struct weir_settings *settings;
	int fd;

	topic_create(&self->topic, SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_DROP, .mode = 0604));
	fd = topic_open(&self->topic, O_WRONLY);
	write_text(fd, "a line\n");
	topic_alter(&self->topic, SETTINGS(.budget = 4 * MIB, .max_record = sizeof(large),
					   .flags = WEIR_TOPIC_WHOLE_WRITES));
	settings = topic_status(&self->topic).settings;
	ASSERT_EQ(WEIR_TOPIC_DROP | WEIR_TOPIC_WHOLE_WRITES, settings->flags);
	ASSERT_EQ(0604, settings->mode);
	ASSERT_EQ(sizeof(large), write(fd, large, sizeof(large)));
	ASSERT_EQ(sizeof(large), topic_record(&self->topic, 1)->value_length);
}

TEST_F(control, partitions_are_added_under_load)
{
	uint64_t *total = shared_memory(sizeof(*total)), seen[8] = {};
	uint64_t *count = shared_memory(sizeof(*count));
	struct weir_consumer *consumer;
	pid_t pid;

	topic_create(&self->topic,
		     SETTINGS(.budget = 8 * MIB, .max_record = 2 * KIB,
			      .when_full = WEIR_FULL_BLOCK, .flags = WEIR_TOPIC_HOLD_READERS));
	consumer = OPEN_CONSUMER(&self->topic);
	CHILD(pid) {
		struct weir_producer *producer = OPEN_PRODUCER(&self->topic);
		uint64_t sent = 0;

		for (bool last = false; !last; sent += 100) {
			last = weir_producer_topic(producer, 0)->partitions == ARRAY_SIZE(seen) &&
			       topic_end(&self->topic, ARRAY_SIZE(seen) - 1);
			/* Nothing holds a new partition until the consumer has attached to it. */
			WAIT_UNTIL(sent < *count + LAP);
			numbered_send(producer, 0, sent, 100);
		}
		*total = sent;
		numbered_send(producer, 0, sent, 1);
	}
	for (uint32_t partitions = 1; !*total || *count <= *total;) {
		int polled = MUST(weir_consumer_poll(consumer, 1, TIMEOUT_MS));

		for (int i = 0; i < polled; i++, ++*count) {
			const struct weir_record *record = weir_consumer_record(consumer, i);

			ASSERT_EQ(seen[record->partition]++, record->offset);
		}
		if (partitions < ARRAY_SIZE(seen) && seen[partitions - 1])
			topic_alter(&self->topic, SETTINGS(.partitions = ++partitions));
	}
	join_child(pid);
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		ASSERT_EQ(seen[i], topic_end(&self->topic, i));
}

TEST_F(control, delete_wakes_every_waiter)
{
	struct weir_consumer *consumer;
	struct topic full;
	pid_t pids[5];
	uint64_t id;
	char byte;

	topic_create(&self->topic, NULL);
	topic_create(&full, SETTINGS(SMALL_RING, .when_full = WEIR_FULL_BLOCK,
				     .flags = WEIR_TOPIC_DIRECT | WEIR_TOPIC_HOLD_READERS));
	id = topic_status(&full).id;
	topic_append(&full, 1);
	consumer = OPEN_CONSUMER(&full);
	ASSERT_EQ(1, weir_consumer_poll(consumer, 1, TIMEOUT_MS));
	CHILD(pids[0])
		ASSERT_EQ(ENODEV, ERRNO(read(topic_open(&self->topic, O_RDONLY), &byte, 1)));
	CHILD(pids[1])
		ASSERT_EQ(-ENODEV, weir_consumer_poll(OPEN_CONSUMER(&self->topic), 1, -1));
	for (int i = 2; i < 5; i++) {
		CHILD(pids[i]) {
			struct weir_producer *producer =
				OPEN_PRODUCER(&full, .flags = i == 3 ? WEIR_PRODUCER_STAGED : 0);
			int fd = topic_open(&full, O_WRONLY), error;
			static char line[KIB] = { [KIB - 1] = '\n' };

			do
				error = i == 2 ? ERRNO(write(fd, line, KIB)) :
						 -weir_producer_send(producer, line, KIB);
			while (!error);
			ASSERT_EQ(ENODEV, error);
		}
		wait_blocked(pids[i], i == 2 ? SYS_write : SYS_ioctl);
	}
	wait_blocked(pids[0], SYS_read);
	wait_blocked(pids[1], SYS_ppoll);
	ASSERT_EQ(2, partition_status(&self->topic, 0).readers);
	topic_delete(&self->topic);
	topic_delete(&full);
	for (int i = 0; i < 5; i++)
		join_child(pids[i]);
	ASSERT_EQ(ENOENT, ERRNO(access(full.path, F_OK)));
	WAIT_UNTIL(!topic_files(id, ""));
	order_accept(&(struct order){}, weir_consumer_record(consumer, 0));
}

static int count_topic(const struct weir_topic_status *status, void *context)
{
	uint32_t *seen = context;

	CHECK(status->settings->stall_ms <= MANY_TOPICS);
	seen[status->settings->stall_ms - 1]++;
	return 0;
}

TEST_F(control, a_dump_of_many_topics_resumes)
{
	uint32_t seen[MANY_TOPICS] = {};

	/* Long names spread the dump over several messages. The stall limit tells topics apart. */
	for (uint32_t i = 0; i < MANY_TOPICS; i++) {
		topic_name(&self->topic, WEIR_NAME_MAX);
		MUST(weir_admin_create(admin(), self->topic.name,
				       SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_MEMORY,
						.stall_ms = i + 1)));
	}
	ASSERT_EQ(0, weir_admin_topics(admin(), NULL, count_topic, seen));
	for (int i = 0; i < MANY_TOPICS; i++)
		ASSERT_EQ(1, seen[i]);
}

static int follow_partition(const struct weir_partition_status *status, void *next)
{
	CHECK_EQ((*(uint32_t *)next)++, status->index);
	CHECK_EQ(status->index == MANY_PARTITIONS - 1, status->end);
	return 0;
}

TEST_F(control, a_dump_of_many_partitions_resumes)
{
	struct weir_stream_args last = { .partition = MANY_PARTITIONS - 1 };
	uint32_t next = 0;
	int fd;

	topic_create(&self->topic,
		     SETTINGS(.partitions = MANY_PARTITIONS, .budget = MANY_PARTITIONS * 64 * KIB));
	fd = topic_open(&self->topic, O_WRONLY);
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_STREAM, &last));
	write_text(fd, "far\n");
	ASSERT_STREQ("far\n", topic_text(&self->topic));
	ASSERT_EQ(0, weir_admin_partitions(admin(), self->topic.name, follow_partition, &next));
	ASSERT_EQ(MANY_PARTITIONS, next);
}

static struct weir_admin *subscribe(void)
{
	struct weir_admin *events;

	MUST(weir_admin_open(&events));
	MUST(weir_admin_subscribe(events));
	return events;
}

/* Wait for an event of @type, about @topic or else the store. */
static const struct weir_event *next_event(struct weir_admin *events, uint32_t type,
					   const struct topic *topic)
{
	const struct weir_event *event;

	do
		MUST(weir_admin_next_event(events, TIMEOUT_MS, &event));
	while (event->type != type);
	CHECK(topic ? event->topic && !strcmp(event->topic, topic->name) : !event->topic);
	return event;
}

TEST_F(control, events_follow_every_change)
{
	struct weir_admin *events = subscribe();
	time_t before = time(NULL);

	topic_create(&self->topic, NULL);
	topic_alter(&self->topic, SETTINGS(.mode = 0600));
	topic_delete(&self->topic);
	ASSERT_EQ(0, weir_admin_detach(admin()));
	ASSERT_EQ(0, weir_admin_attach(admin(), NULL));
	ASSERT_GE(next_event(events, WEIR_EVENT_CREATED, &self->topic)->time / (1000 * MS), before);
	next_event(events, WEIR_EVENT_ALTERED, &self->topic);
	next_event(events, WEIR_EVENT_DELETED, &self->topic);
	next_event(events, WEIR_EVENT_DETACHED, NULL);
	next_event(events, WEIR_EVENT_ATTACHED, NULL);
}

TEST_F(control, events_name_a_fenced_writer_and_an_overrun)
{
	struct weir_admin *events = subscribe();
	const struct weir_event *event;
	struct weir_gap gap;
	void *value;
	char byte;
	int fd;

	topic_create(&self->topic,
		     SETTINGS(SMALL_RING, .flags = WEIR_TOPIC_DIRECT, .stall_ms = 10));
	fd = topic_open(&self->topic, O_RDONLY);
	node_seek(fd, WEIR_SEEK_EARLIEST, 0);
	ASSERT_EQ(0, weir_producer_reserve(OPEN_PRODUCER(&self->topic), NULL, 8, &value));
	topic_append(&self->topic, LAP);
	ASSERT_EQ(getpid(), next_event(events, WEIR_EVENT_FENCED, &self->topic)->pid);

	ASSERT_EQ(EPIPE, ERRNO(read(fd, &byte, 1)));
	ASSERT_EQ(0, ioctl(fd, WEIR_IOC_GAP, &gap));
	event = next_event(events, WEIR_EVENT_OVERRUN, &self->topic);
	ASSERT_EQ(0, event->partition);
	ASSERT_EQ(0, event->offset);
	ASSERT_EQ(gap.count, event->count);
}

TEST_HARNESS_MAIN
