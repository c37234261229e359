// SPDX-License-Identifier: GPL-2.0
/* Netlink requests, built by hand so that they can be malformed. */
#include <linux/genetlink.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/settings.h>

#include "actor.h"
#include "common/process.h"

#define ANSWER_WAIT_MS 1000

struct request {
	struct nlmsghdr header;
	struct genlmsghdr generic;
	char attributes[4 * KIB + WEIR_ANNOTATION_SIZE];
};

/*
 * Valid values are small, since an administrator may rightly fill the disk or the memory, and the
 * honest clients need both.
 */
static const struct setting {
	uint16_t type;
	uint16_t size;
	uint64_t least;
	uint32_t choices;
	uint64_t invalid;
} settings[] = {
	{ WEIR_A_TOPIC_SIZE, 8, 256 * KIB, 512 * KIB, ~0ULL },
	{ WEIR_A_TOPIC_PARTITIONS, 4, 2, 3, WEIR_PARTITIONS_MAX + 1 },
	{ WEIR_A_TOPIC_MODE, 4, 0666, 1, 07777 },
	{ WEIR_A_TOPIC_MAX_RECORD, 4, 512, 16 * KIB, WEIR_RECORD_MAX + 1 },
	{ WEIR_A_TOPIC_RETAIN_MS, 8, 0, 20000, ~0ULL },
	{ WEIR_A_TOPIC_WHEN_FULL, 4, 0, 3, 3 },
	{ WEIR_A_TOPIC_FLUSH_MS, 4, 1, 2000, 0 },
	{ WEIR_A_TOPIC_STALL_MS, 4, 1, 100, 0 },
	{ WEIR_A_TOPIC_UID, 4, HONEST_USER + 1, 3, ~0U },
	{ WEIR_A_TOPIC_GID, 4, HONEST_USER + 1, 3, ~0U },
	{ WEIR_A_TOPIC_RATE, 4, 0, 2000, ~0U },
	{ WEIR_A_TOPIC_BURST, 4, 0, 200, ~0U },
	{ WEIR_A_TOPIC_MIN_IN_SYNC, 4, 1, 2, 0 },
	{ WEIR_A_TOPIC_LAG_MS, 4, 1, 2000, 0 },
	{ WEIR_A_TOPIC_COMPACT_AFTER_MS, 8, 0, 500, ~0ULL },
	{ WEIR_A_TOPIC_COMPACT_WITHIN_MS, 8, 0, 2000, ~0ULL },
};

/*
 * A new topic always gets this many of the settings, from the first on: their defaults are large,
 * and shut other users out.
 */
#define ESSENTIAL_SETTINGS 3

uint32_t wild_kind(unsigned int topic)
{
	static const uint32_t kinds[WILD_TOPICS] = {
		0,
		0,
		WEIR_TOPIC_MEMORY,
		WEIR_TOPIC_DIRECT,
		WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT,
		WEIR_TOPIC_FIXED,
	};

	return kinds[topic];
}

static struct request new_request(uint8_t command, uint16_t flags)
{
	return (struct request){
		.header = { .nlmsg_len = offsetof(struct request, attributes),
			    .nlmsg_type = board->family,
			    .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags },
		.generic = { .cmd = command, .version = WEIR_FAMILY_VERSION },
	};
}

static struct nlattr *put(struct request *request, uint16_t type, const void *data, size_t size)
{
	struct nlattr *attribute = (void *)((char *)request + request->header.nlmsg_len);

	*attribute = (struct nlattr){ .nla_len = NLA_HDRLEN + size, .nla_type = type };
	memcpy(attribute + 1, data, size);
	request->header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
	CHECK(request->header.nlmsg_len <= sizeof(*request));
	return attribute;
}

static void put_u32(struct request *request, uint16_t type, uint32_t value)
{
	put(request, type, &value, sizeof(value));
}

static void put_string(struct actor *actor, struct request *request, uint16_t type,
		       const char *text)
{
	put(request, type, text, strlen(text) + !rarely(actor, 32));
}

static void put_topic(struct actor *actor, struct request *request, unsigned int topic)
{
	char name[WEIR_NAME_MAX + 2] = "../weir-control";

	if (rarely(actor, 32))
		memset(name, 'x', sizeof(name) - 1);
	else if (!rarely(actor, 32))
		sprintf(name, WILD_NAME, topic);
	put_string(actor, request, WEIR_A_TOPIC_NAME, name);
}

static void put_list(struct actor *actor, struct request *request, uint16_t type)
{
	for (int left = rarely(actor, 16) ? WEIR_HOLDS_MAX + 1 : 1 + below(actor, 2); left;
	     left--) {
		struct nlattr *nest = put(request, type | NLA_F_NESTED, "", 0);
		uint32_t user = HONEST_USER + 1 + below(actor, 3);
		char group[16];

		if (rarely(actor, 3))
			continue;
		if (type == WEIR_A_TOPIC_GRANT) {
			put_u32(request, WEIR_A_GRANT_UID + below(actor, 2), user);
			put_u32(request, WEIR_A_GRANT_ACCESS,
				rarely(actor, 4) ? below(actor, 6) : 3);
		} else {
			some_group(actor, group, 1 + below(actor, WEIR_SHARE_QUEUE));
			put_string(actor, request, WEIR_A_HOLD_GROUP, group);
			put_u32(request, WEIR_A_HOLD_UID, user);
		}
		nest->nla_len = (char *)request + request->header.nlmsg_len - (char *)nest;
	}
}

/* It may be empty, the longest that is allowed, or a byte longer. */
static void put_annotation(struct actor *actor, struct request *request)
{
	char text[WEIR_ANNOTATION_SIZE + 1] = {};

	memset(text, 'a',
	       rarely(actor, 4) ? WEIR_ANNOTATION_SIZE - below(actor, 4) : below(actor, 4));
	put_string(actor, request, WEIR_A_TOPIC_ANNOTATION, text);
}

static void put_settings(struct actor *actor, struct request *request, unsigned int topic)
{
	static const uint16_t lists[] = { WEIR_A_TOPIC_HOLD, WEIR_A_TOPIC_FOLLOWER,
					  WEIR_A_TOPIC_GRANT };
	bool is_new = request->generic.cmd == WEIR_CMD_TOPIC_NEW;
	uint32_t half = below(actor, 1024), flags = half & below(actor, 1024) & WEIR_TOPIC_KNOWN;

	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		const struct setting *setting = &settings[i];
		uint64_t value = rarely(actor, 48) ?
					 setting->invalid :
					 setting->least + below(actor, setting->choices);

		if (!(is_new && i < ESSENTIAL_SETTINGS) && !rarely(actor, 5))
			continue;
		if (setting->size == sizeof(value))
			put(request, setting->type, &value, sizeof(value));
		else
			put_u32(request, setting->type, value);
	}
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		if (rarely(actor, 4))
			put_list(actor, request, lists[i]);
	if (rarely(actor, 3))
		put_annotation(actor, request);
	/* Only a disk topic that is not direct takes this. */
	if (wild_kind(topic) ? rarely(actor, 48) : !rarely(actor, 4))
		put_u32(request, WEIR_A_TOPIC_TRANSACTION_MS,
			rarely(actor, 48) ? odd_number(actor, 0) : below(actor, 2000));
	if (rarely(actor, 3))
		flags |= WEIR_TOPIC_EOF;
	if (rarely(actor, 6)) {
		flags = (flags | WEIR_TOPIC_KEEP) & ~WEIR_TOPIC_FREE_FINISHED;
		put_u32(request, WEIR_A_TOPIC_WHEN_FULL, WEIR_FULL_BLOCK + below(actor, 2));
	}
	if (!(wild_kind(topic) & WEIR_TOPIC_DIRECT) && rarely(actor, 2)) {
		uint64_t tombstone_ms = below(actor, 500);

		flags = (flags | WEIR_TOPIC_COMPACT) &
			~(WEIR_TOPIC_DROP | WEIR_TOPIC_FREE_FINISHED);
		put(request, WEIR_A_TOPIC_TOMBSTONE_MS, &tombstone_ms, sizeof(tombstone_ms));
	}
	put_u32(request, WEIR_A_TOPIC_FLAGS, (flags & ~WEIR_TOPIC_FIXED) | wild_kind(topic));
	if (rarely(actor, 2))
		put_u32(request, WEIR_A_TOPIC_FLAGS_MASK, WEIR_TOPIC_KNOWN);
}

static void put_trim(struct actor *actor, struct request *request)
{
	uint64_t value = rarely(actor, 8) ? ~0ULL >> below(actor, 64) : below(actor, 200);

	if (rarely(actor, 2))
		put_u32(request, WEIR_A_TRIM_PARTITION, below(actor, 4));
	if (!rarely(actor, 32))
		put_u32(request, WEIR_A_TRIM_WHENCE,
			rarely(actor, 2) ? WEIR_SEEK_LATEST : below(actor, WEIR_SEEK_TIME + 2));
	put(request, WEIR_A_TRIM_VALUE, &value, sizeof(value));
}

static void corrupt_request(struct actor *actor, struct request *request)
{
	size_t attributes = request->header.nlmsg_len - offsetof(struct request, attributes);

	switch (below(actor, 32)) {
	case 0:
		/* Never cut off all the attributes: an attach that names no path is valid. */
		request->header.nlmsg_len -= below(actor, attributes ?: 1);
		break;
	case 1:
		put(request, 2 + below(actor, WEIR_A_TOPIC_MAX + 8), "odd", 3);
		break;
	case 2:
		request->header.nlmsg_flags ^= NLM_F_DUMP;
		break;
	case 3:
		request->generic.cmd = WEIR_CMD_MAX + 1 + below(actor, 200);
		break;
	}
}

static void wait_for_answer(int socket)
{
	uint64_t deadline = deadline_in(ANSWER_WAIT_MS);
	struct pollfd answer = { .fd = socket, .events = POLLIN };

	while (poll(&answer, 1, ANSWER_WAIT_MS) < 0 && now_ns() < deadline)
		;
}

/*
 * The kernel answers within the send, and goes on with a dump within each receive. But it answers a
 * change under a quota later, and by then the client may have given up and closed its socket.
 */
static int read_answer(struct actor *actor, int socket)
{
	static const char secret[] = HONEST_PREFIX;

	if (!rarely(actor, 8))
		wait_for_answer(socket);
	do {
		struct nlmsghdr *reply = (void *)actor->buffer;
		long left = recv(socket, reply, BUFFER_SIZE, MSG_DONTWAIT);

		if (left < 0)
			return -1;
		if (!actor->privileged && memmem(reply, left, secret, strlen(secret)))
			FAIL("a hostile client was told of an honest topic");
		for (; NLMSG_OK(reply, left); reply = NLMSG_NEXT(reply, left))
			if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE)
				return *(int *)NLMSG_DATA(reply);
	} while (!rarely(actor, 8));
	return -1;
}

static int exchange(struct actor *actor, struct request *request)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC), result;

	corrupt_request(actor, request);
	result = send(fd, request, request->header.nlmsg_len, 0) < 0 ? -1 : read_answer(actor, fd);
	close(fd);
	return result;
}

void move_ask(struct actor *actor)
{
	static const struct {
		enum operation operation;
		uint8_t command;
		uint16_t flags;
		bool names_topic;
	} questions[] = {
		{ OP_STORE_GET, WEIR_CMD_STORE_GET, 0, false },
		{ OP_TOPIC_GET, WEIR_CMD_TOPIC_GET, 0, true },
		{ OP_TOPIC_GET, WEIR_CMD_TOPIC_GET, NLM_F_DUMP, false },
		{ OP_SETTINGS_GET, WEIR_CMD_SETTINGS_GET, 0, true },
		{ OP_PARTITION_GET, WEIR_CMD_PARTITION_GET, NLM_F_DUMP, true },
		{ OP_GROUP_GET, WEIR_CMD_GROUP_GET, NLM_F_DUMP, false },
		{ OP_MEMBER_GET, WEIR_CMD_MEMBER_GET, NLM_F_DUMP, false },
		{ OP_SENDER_GET, WEIR_CMD_SENDER_GET, NLM_F_DUMP, false },
		{ OP_QUOTA_GET, WEIR_CMD_QUOTA_GET, NLM_F_DUMP, false },
	};
	unsigned int which = below(actor, COUNT_OF(questions));
	struct request request = new_request(questions[which].command, questions[which].flags);

	if (questions[which].names_topic)
		put_topic(actor, &request, below(actor, WILD_TOPICS));
	tally(questions[which].operation, exchange(actor, &request));
}

static void request_change(struct actor *actor, enum operation operation, struct request *request)
{
	if (tally(operation, exchange(actor, request)) >= 0 && !actor->privileged)
		FAIL("command %u succeeded without CAP_SYS_ADMIN", request->generic.cmd);
}

static void change_topic(struct actor *actor, enum operation operation, uint8_t command,
			 unsigned int topic)
{
	struct request request = new_request(command, 0);

	if (command == WEIR_CMD_TOPIC_TRIM)
		put_trim(actor, &request);
	else if (command != WEIR_CMD_TOPIC_DEL)
		put_settings(actor, &request, topic);
	/* The topic comes last, so that a request which is cut short names none. */
	put_topic(actor, &request, topic);
	request_change(actor, operation, &request);
}

/* Only the director may succeed in these, or honest clients would lose the store unannounced. */
static void change_store(struct actor *actor)
{
	static const char *const paths[] = { "", "relative", "/dev/null", "/dev/weir/none/none" };
	bool detach = !actor->privileged && rarely(actor, 2);
	struct request request = new_request(detach ? WEIR_CMD_STORE_DETACH : WEIR_CMD_STORE_ATTACH,
					     0);

	if (!detach)
		put_string(actor, &request, WEIR_A_STORE_PATH,
			   paths[below(actor, COUNT_OF(paths))]);
	request_change(actor, detach ? OP_STORE_DETACH : OP_STORE_ATTACH, &request);
}

static bool exists(unsigned int topic)
{
	char path[64];

	sprintf(path, "/dev/weir/" WILD_NAME, topic);
	return !access(path, F_OK);
}

void move_change(struct actor *actor)
{
	unsigned int topic = below(actor, WILD_TOPICS);

	if (rarely(actor, 12))
		change_store(actor);
	else if (rarely(actor, 8))
		change_topic(actor, OP_TOPIC_DEL, WEIR_CMD_TOPIC_DEL, topic);
	else if (rarely(actor, 3))
		change_topic(actor, OP_TOPIC_TRIM, WEIR_CMD_TOPIC_TRIM, topic);
	else if (exists(topic))
		change_topic(actor, OP_TOPIC_SET, WEIR_CMD_TOPIC_SET, topic);
	for (topic = 0; topic < WILD_TOPICS; topic++)
		if (!exists(topic) && (actor->privileged || rarely(actor, 4)))
			change_topic(actor, OP_TOPIC_NEW, WEIR_CMD_TOPIC_NEW, topic);
}

/* The director's two quotas must stay sound, so one who may change quotas names other users. */
static void change_quota(struct actor *actor)
{
	bool removes = rarely(actor, 3);
	struct request request = new_request(removes ? WEIR_CMD_QUOTA_DEL : WEIR_CMD_QUOTA_SET, 0);
	uint64_t size = rarely(actor, 4) ? ~0ULL >> below(actor, 64) : MIB;

	if (!removes) {
		put(&request, WEIR_A_QUOTA_SIZE, &size, sizeof(size));
		put_string(actor, &request, WEIR_A_QUOTA_PREFIX,
			   rarely(actor, 4) ? "../" : "other");
		put_u32(&request, WEIR_A_QUOTA_TOPICS + below(actor, 3), below(actor, ~0U));
	}
	put_u32(&request, WEIR_A_QUOTA_UID,
		actor->privileged ? PRIVILEGED_USER + below(actor, 3) : geteuid());
	request_change(actor, removes ? OP_QUOTA_DEL : OP_QUOTA_SET, &request);
}

void move_change_under_quota(struct actor *actor)
{
	static const struct {
		enum operation operation;
		uint8_t command;
	} changes[] = {
		{ OP_USER_NEW, WEIR_CMD_TOPIC_NEW }, { OP_USER_SET, WEIR_CMD_TOPIC_SET },
		{ OP_USER_SET, WEIR_CMD_TOPIC_SET }, { OP_USER_TRIM, WEIR_CMD_TOPIC_TRIM },
		{ OP_USER_DEL, WEIR_CMD_TOPIC_DEL },
	};
	bool own = !actor->privileged && !rarely(actor, 4);
	uid_t user = own ? geteuid() : ALICE + below(actor, 2);
	unsigned int topic = below(actor, USER_NAMES), which = below(actor, COUNT_OF(changes));
	struct request request;
	char path[64], *name = stpcpy(path, "/dev/weir/");
	int result;

	sprintf(name, USER_NAME, user, topic);
	if (access(path, F_OK))
		which = 0;
	/* These names are for their users alone, so that a success shows who created the topic. */
	if (rarely(actor, 12) || (actor->privileged && !which)) {
		change_quota(actor);
		return;
	}
	request = new_request(changes[which].command, 0);
	if (request.generic.cmd == WEIR_CMD_TOPIC_TRIM)
		put_trim(actor, &request);
	else if (request.generic.cmd != WEIR_CMD_TOPIC_DEL)
		put_settings(actor, &request, (user % 2 * USER_NAMES + topic) % WILD_TOPICS);
	put_string(actor, &request, WEIR_A_TOPIC_NAME, name);
	result = exchange(actor, &request);
	if (actor->privileged)
		return;
	if (tally(changes[which].operation, result) >= 0 && user != geteuid())
		FAIL("command %u succeeded on another user's topic", request.generic.cmd);
	/* The node's owner can also make work with no request. */
	chmod(path, rarely(actor, 2) ? 0666 : 0667);
}
