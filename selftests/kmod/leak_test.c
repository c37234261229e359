// SPDX-License-Identifier: GPL-2.0
/*
 * Nothing that the kernel hands out holds bytes that were somebody else's. Each test first fills
 * freed pages and slabs with a secret. A kernel that zeroes what it allocates hides such faults, so
 * it is the debug kernel that counts here.
 */
#include <ftw.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/client.h"
#include "common/disk.h"
#include "common/kernel.h"

#define SECRET '\xa5'
#define PAGE ((size_t)getpagesize())

STORAGE_FIXTURE(leak);

static void scatter_secret(void)
{
	static char secret[64 * KIB];
	const size_t length = 16 * MIB;
	char *pages = mmap(NULL, length, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ends[2];

	CHECK(pages != MAP_FAILED);
	memset(pages, SECRET, length);
	MUST(munmap(pages, length));
	memset(secret, SECRET, sizeof(secret));
	/* A datagram lies in the slab of its size until it is read. */
	MUST(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
	for (size_t size = 16; size <= sizeof(secret); size += size / 2) {
		for (int i = 0; i < 16 && write(ends[0], secret, size) > 0; i++)
			continue;
		while (read(ends[1], secret, sizeof(secret)) > 0)
			continue;
	}
	close(ends[0]);
	close(ends[1]);
}

static bool is_zero(const void *from, const void *to)
{
	for (const char *at = from; at < (const char *)to; at++)
		if (*at)
			return false;
	return true;
}

TEST_F(leak, a_handles_pages_start_empty)
{
	const struct weir_position *positions;
	const struct weir_control *control;
	struct raw_ring ring;
	int consumer;

	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	scatter_secret();
	ring = raw_ring_open(&self->topic);
	ASSERT_TRUE(is_zero(ring.bytes, ring.bytes + ring.size));
	ASSERT_TRUE(is_zero(&ring.control->done, (char *)ring.control + PAGE));

	consumer = raw_consumer(&self->topic);
	raw_attach(consumer, 0);
	control = raw_map(consumer, WEIR_MAP_CONTROL, PAGE, PROT_READ);
	positions = raw_map(consumer, WEIR_MAP_POSITIONS(0), PAGE, PROT_READ);
	ASSERT_TRUE(is_zero(control, (char *)control + PAGE));
	ASSERT_TRUE(is_zero(positions + 1, (char *)positions + PAGE));
}

TEST_F(leak, a_name_is_followed_by_zeros)
{
	struct weir_topic_info info = {};
	int fd;

	scatter_secret();
	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	fd = topic_open(&self->topic, O_RDONLY);
	MUST(ioctl(fd, WEIR_IOC_INFO, &info));
	ASSERT_STREQ(self->topic.name, info.name);
	ASSERT_TRUE(is_zero(info.name + strlen(info.name), &info + 1));
}

/* Returns how many records it has. */
static uint32_t check_padding(const uint8_t *at, const struct weir_batch_view *batch)
{
	struct weir_record_view record;
	struct weir_batch_parts parts;
	const char *comm;

	CHECK(weir_batch_open(at, batch, &parts) && parts.origin);
	comm = parts.origin->comm;
	CHECK(is_zero(comm + strnlen(comm, sizeof(parts.origin->comm)),
		      comm + sizeof(parts.origin->comm)));
	CHECK(!parts.origin->reserved);
	CHECK(is_zero(parts.cgroup + parts.cgroup_length, parts.records.at));
	for (uint32_t i = 0; i < batch->count; i++) {
		CHECK(weir_record_next(&parts.records, &record));
		CHECK(is_zero(record.value + record.value_length, parts.records.at));
	}
	return batch->count;
}

/* Records of every short length, by write(), by staging, and in a transaction. */
static uint32_t fill_every_way(const struct topic *topic)
{
	static const char text[] = "abcdefghijklmnopqrstuvwxyz\n";
	struct weir_producer *producer = OPEN_PRODUCER(topic);
	int fd = topic_open(topic, O_WRONLY);

	for (size_t length = 1; length < sizeof(text); length++) {
		write_text(fd, text + length - 1);
		MUST(weir_producer_send(producer, text, length));
		MUST(weir_producer_flush(producer, TIMEOUT_MS));
		MUST(weir_transaction_begin(producer));
		MUST(weir_producer_send(producer, text, length));
		MUST(weir_transaction_commit(producer, TIMEOUT_MS));
	}
	CHECK_EQ(3 * strlen(text), topic_end(topic, 0));
	return 3 * strlen(text);
}

static uint32_t file_size(const struct topic *topic)
{
	struct stat status;

	MUST(stat(nth_file(topic_directory(STORE, topic_status(topic).id), "*.log", 0).text,
		  &status));
	return status.st_size;
}

TEST_F(leak, a_segment_has_its_records_and_zeros)
{
	struct weir_batch_view batch;
	struct weir_extent extent;
	const uint8_t *bytes;
	const uint64_t *tail;
	struct topic former;
	uint32_t records;
	int consumer;

	/* A deleted topic's pages and blocks are the likeliest to be used again. */
	topic_create(&former, SETTINGS(.flags = variant->storage));
	topic_append(&former, 2000);
	topic_delete(&former);
	scatter_secret();
	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	records = fill_every_way(&self->topic);

	consumer = raw_consumer(&self->topic);
	extent = raw_fetch(consumer, raw_attach(consumer, 0), 0);
	bytes = raw_map(consumer, WEIR_MAP_SEGMENT(0), extent.size, PROT_READ);
	tail = raw_map(consumer, WEIR_MAP_TAIL(0), PAGE, PROT_READ);
	ASSERT_TRUE(is_zero(tail + 1, (char *)tail + PAGE));
	/* The file may not have all of its space yet, and past its end there is nothing to see. */
	if (!variant->storage)
		extent.size = file_size(&self->topic);
	ASSERT_GT(extent.size, extent.length);
	ASSERT_TRUE(is_zero(bytes + extent.length, bytes + extent.size));
	for (uint32_t at = 0; at < extent.length; at += batch.length) {
		ASSERT_TRUE(weir_batch_parse(bytes + at, extent.length - at, &batch));
		records -= check_padding(bytes + at, &batch);
	}
	ASSERT_EQ(0, records);
}

static unsigned int files_read;

static int find_secret(const char *path, const struct stat *status, int type)
{
	static const char run[] = { SECRET, SECRET, SECRET, SECRET };
	int fd = type == FTW_F && status->st_size ? open(path, O_RDONLY) : -1;
	char *bytes;
	bool found;

	/* A journal file may go at any moment. */
	if (fd < 0)
		return 0;
	bytes = calloc(1, status->st_size);
	found = memmem(bytes, MUST(read(fd, bytes, status->st_size)), run, sizeof(run));
	if (found)
		FAIL("%s has the secret", path);
	files_read++;
	free(bytes);
	return close(fd);
}

TEST_F(leak, the_stores_files_have_no_secret)
{
	struct weir_consumer *member;

	scatter_secret();
	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	fill_every_way(&self->topic);
	member = OPEN_CONSUMER(&self->topic, .group = "readers");
	MUST(weir_consumer_poll(member, 1, TIMEOUT_MS));
	MUST(weir_consumer_commit(member));
	scatter_secret();
	MUST(weir_consumer_sync(member, TIMEOUT_MS));
	ASSERT_EQ(0, ftw(STORE, find_secret, 8));
	ASSERT_GE(files_read, 4);
}

static int search_reply(struct nl_msg *message, void *count)
{
	const char secret[] = { SECRET, SECRET, SECRET, SECRET };
	struct nlmsghdr *header = nlmsg_hdr(message);
	struct nlattr *attribute;
	int left;

	CHECK(!memmem(header, header->nlmsg_len, secret, sizeof(secret)));
	nlmsg_for_each_attr(attribute, header, GENL_HDRLEN, left)
		CHECK(is_zero((char *)attribute + attribute->nla_len,
			      (char *)attribute + NLA_ALIGN(attribute->nla_len)));
	++*(int *)count;
	return NL_OK;
}

/* Returns how many messages came. */
static int search_replies(uint8_t command, int flags, const char *topic)
{
	struct nl_sock *socket = nl_socket_alloc();
	struct nl_msg *request = nlmsg_alloc();
	int count = 0;

	CHECK(socket && request && !genl_connect(socket));
	CHECK(genlmsg_put(request, 0, 0, MUST(genl_ctrl_resolve(socket, WEIR_FAMILY_NAME)), 0,
			  flags, command, WEIR_FAMILY_VERSION));
	if (topic)
		MUST(nla_put_string(request, WEIR_A_PARTITION_TOPIC, topic));
	MUST(nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, search_reply, &count));
	scatter_secret();
	MUST(nl_send_sync(socket, request));
	nl_socket_free(socket);
	return count;
}

TEST_F(leak, netlinks_replies_have_no_secret)
{
	static const uint8_t dumps[] = { WEIR_CMD_TOPIC_GET, WEIR_CMD_GROUP_GET,
					 WEIR_CMD_MEMBER_GET, WEIR_CMD_SENDER_GET };

	scatter_secret();
	topic_create(&self->topic, SETTINGS(.flags = variant->storage));
	fill_every_way(&self->topic);
	MUST(weir_consumer_poll(OPEN_CONSUMER(&self->topic, .group = "readers"), 1, TIMEOUT_MS));
	ASSERT_EQ(1, search_replies(WEIR_CMD_STORE_GET, 0, NULL));
	ASSERT_EQ(1, search_replies(WEIR_CMD_PARTITION_GET, NLM_F_DUMP, self->topic.name));
	for (size_t i = 0; i < ARRAY_SIZE(dumps); i++)
		ASSERT_GE(search_replies(dumps[i], NLM_F_DUMP, NULL), 1);
}

TEST_HARNESS_MAIN
