/* SPDX-License-Identifier: GPL-2.0 */
/* What the suites for quotas share. */
#ifndef QUOTA_QUOTAS_H
#define QUOTA_QUOTAS_H

#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>

#include "common/harness.h"

/* Each test has two users of its own, and ends with no quota left. */
#define QUOTA_FIXTURE(name)                   \
	FIXTURE(name)                         \
	{                                     \
		struct topic topic, other;    \
		uid_t alice, bob;             \
	};                                    \
	FIXTURE_SETUP(name)                   \
	{                                     \
		scratch_begin();              \
		self->alice = FRESH_USER;     \
		self->bob = 10 * self->alice; \
		topic_name(&self->topic, 0);  \
		topic_name(&self->other, 0);  \
	}                                     \
	FIXTURE_TEARDOWN_PARENT(name)         \
	{                                     \
		scratch_end();                \
		remove_quotas();              \
	}

/* Fields that are not zero count as set. */
#define GRANT(uid, ...) grant(uid, WEIR_INIT(weir_quota_settings, __VA_ARGS__))
#define CREATE(topic, ...) weir_admin_create(admin(), (topic)->name, SETTINGS(__VA_ARGS__))
#define ALTER(topic, ...) weir_admin_alter(admin(), (topic)->name, SETTINGS(__VA_ARGS__))
#define DELETE(topic) weir_admin_delete(admin(), (topic)->name)
#define TRIM(topic) \
	weir_admin_trim(admin(), (topic)->name, WEIR_ALL_PARTITIONS, WEIR_SEEK_LATEST, 0)

/* The call gives -@error, with @words in its reason. */
#define REFUSED(error, words, call)                                                       \
	do {                                                                              \
		int result = (call);                                                      \
                                                                                          \
		if (result != -(error) || !strstr(weir_admin_error(admin()), words))      \
			FAIL("%s gave %d: %s", #call, result, weir_admin_error(admin())); \
	} while (0)

static inline void grant(uid_t uid, struct weir_quota_settings settings)
{
	settings.set |= (settings.budget ? WEIR_QUOTA_SET_BUDGET : 0) |
			(settings.prefix ? WEIR_QUOTA_SET_PREFIX : 0) |
			(settings.topics ? WEIR_QUOTA_SET_TOPICS : 0) |
			(settings.partitions ? WEIR_QUOTA_SET_PARTITIONS : 0) |
			(settings.creations ? WEIR_QUOTA_SET_CREATIONS : 0);
	MUST(weir_admin_set_quota(admin(), uid, &settings));
}

static inline int keep_quota(const struct weir_quota_status *status, void *context)
{
	struct weir_quota_status *kept = context;

	if (kept->uid && kept->uid != status->uid)
		return 0;
	*kept = *status;
	kept->prefix = strdup(status->prefix);
	return 1;
}

/* With a @uid of 0, the first. The result has no prefix if the caller sees no such quota. */
static inline struct weir_quota_status quota_of(uid_t uid)
{
	struct weir_quota_status status = { .uid = uid };

	MUST(weir_admin_quotas(admin(), keep_quota, &status));
	return status;
}

static inline void remove_quotas(void)
{
	for (uid_t uid; (uid = quota_of(0).uid);)
		MUST(weir_admin_remove_quota(admin(), uid));
}

static inline void reattach(void)
{
	MUST(weir_admin_detach(admin()));
	MUST(weir_admin_attach(admin(), NULL));
}

/* Append about @bytes in lines of a KiB, and wait until they are in the log. */
static inline void fill(const struct topic *topic, size_t bytes)
{
	static char lines[16 * KIB];
	int fd = topic_open(topic, O_WRONLY);

	for (size_t i = 0; i < sizeof(lines); i++)
		lines[i] = i % KIB == KIB - 1 ? '\n' : 'x';
	for (size_t done = 0; done < bytes; done += sizeof(lines))
		CHECK_EQ(sizeof(lines), write(fd, lines, sizeof(lines)));
	/* There is nothing to sync in memory, but a report waits for them. */
	if (fsync(fd))
		partition_status(topic, 0);
	close(fd);
}

static inline struct nl_sock *open_socket(int *family)
{
	struct nl_sock *socket = nl_socket_alloc();

	MUST(genl_connect(socket));
	*family = MUST(genl_ctrl_resolve(socket, WEIR_FAMILY_NAME));
	return socket;
}

/* Write a request, as any program can be made to, and do not wait for its answer. Only a failure gets one. */
static inline void send_request(struct nl_sock *socket, int family, int command,
				const struct topic *topic)
{
	struct nl_msg *message = nlmsg_alloc();

	nl_socket_disable_auto_ack(socket);
	CHECK(genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, family, 0, 0, command, 1));
	MUST(nla_put_string(message, WEIR_A_TOPIC_NAME, topic->name));
	if (command == WEIR_CMD_TOPIC_NEW)
		MUST(nla_put_u64(message, WEIR_A_TOPIC_SIZE, MIB));
	nl_complete_msg(socket, message);
	MUST(write(nl_socket_get_fd(socket), nlmsg_hdr(message), nlmsg_hdr(message)->nlmsg_len));
	nlmsg_free(message);
}

/* The errno of an answer that has come, or 0. */
static inline int next_refusal(struct nl_sock *socket)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr verdict;
	} answer;

	if (recv(nl_socket_get_fd(socket), &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return 0;
	return -answer.verdict.error;
}

#endif /* QUOTA_QUOTAS_H */
