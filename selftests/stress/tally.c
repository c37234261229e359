// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "common/process.h"
#include "stress.h"

static const char *const names[OPERATIONS] = {
	[OP_INFO] = "ioctl INFO",
	[OP_STREAM] = "ioctl STREAM",
	[OP_SEEK] = "ioctl SEEK",
	[OP_GAP] = "ioctl GAP",
	[OP_PRODUCER] = "ioctl PRODUCER",
	[OP_CONSUMER] = "ioctl CONSUMER",
	[OP_RESET] = "ioctl RESET",
	[OP_ANONYMOUS] = "ioctl ANONYMOUS",
	[OP_RELAY] = "ioctl RELAY",
	[OP_JOIN] = "ioctl JOIN",
	[OP_ATTACH] = "ioctl ATTACH",
	[OP_DETACH] = "ioctl DETACH",
	[OP_STAGE] = "ioctl STAGE",
	[OP_DRAIN] = "ioctl DRAIN",
	[OP_ROLL] = "ioctl ROLL",
	[OP_PUBLISH] = "ioctl PUBLISH",
	[OP_SYNC] = "ioctl SYNC",
	[OP_NAME] = "ioctl NAME",
	[OP_TRANSACT] = "ioctl TRANSACT",
	[OP_APPEND] = "ioctl APPEND",
	[OP_APPEND_RESULTS] = "ioctl APPEND_RESULTS",
	[OP_OPEN_TRANSACTION] = "ioctl OPEN_TRANSACTION",
	[OP_GET] = "ioctl GET",
	[OP_COMPACT] = "ioctl COMPACT",
	[OP_FETCH] = "ioctl FETCH",
	[OP_PIN] = "ioctl PIN",
	[OP_BOUNDS] = "ioctl BOUNDS",
	[OP_ZONE] = "ioctl ZONE",
	[OP_ASSIGNMENT] = "ioctl ASSIGNMENT",
	[OP_COMMIT] = "ioctl COMMIT",
	[OP_TAKE] = "ioctl TAKE",
	[OP_JOBS] = "ioctl JOBS",
	[OP_SKIP] = "ioctl SKIP",
	[OP_SET_OFFSET] = "ioctl SET_OFFSET",
	[OP_COMMITTED] = "ioctl COMMITTED",
	[OP_SETTLE] = "ioctl SETTLE",
	[OP_STORE_GET] = "netlink STORE_GET",
	[OP_STORE_ATTACH] = "netlink STORE_ATTACH",
	[OP_STORE_DETACH] = "netlink STORE_DETACH",
	[OP_TOPIC_GET] = "netlink TOPIC_GET",
	[OP_SETTINGS_GET] = "netlink SETTINGS_GET",
	[OP_TOPIC_NEW] = "netlink TOPIC_NEW",
	[OP_TOPIC_SET] = "netlink TOPIC_SET",
	[OP_TOPIC_DEL] = "netlink TOPIC_DEL",
	[OP_TOPIC_TRIM] = "netlink TOPIC_TRIM",
	[OP_PARTITION_GET] = "netlink PARTITION_GET",
	[OP_EVENT] = "netlink EVENT",
	[OP_GROUP_GET] = "netlink GROUP_GET",
	[OP_MEMBER_GET] = "netlink MEMBER_GET",
	[OP_SENDER_GET] = "netlink SENDER_GET",
	[OP_QUOTA_GET] = "netlink QUOTA_GET",
	[OP_QUOTA_SET] = "netlink QUOTA_SET",
	[OP_QUOTA_DEL] = "netlink QUOTA_DEL",
	[OP_USER_NEW] = "create under a quota",
	[OP_USER_SET] = "alter under a quota",
	[OP_USER_TRIM] = "trim under a quota",
	[OP_USER_DEL] = "delete under a quota",
	[OP_OPEN] = "open",
	[OP_READ] = "read",
	[OP_WRITE] = "write",
	[OP_WRITEV] = "writev",
	[OP_SPLICE] = "splice",
	[OP_FSYNC] = "fsync",
	[OP_POLL] = "poll",
	[OP_EPOLL] = "epoll",
	[OP_DUP] = "dup",
	[OP_CLOSE] = "close",
	[OP_SEND_FD] = "send a descriptor",
	[OP_RECEIVE_FD] = "receive a descriptor",
	[OP_FORK] = "fork",
	[OP_MAP_CONTROL] = "mmap control",
	[OP_MAP_STAGING] = "mmap staging",
	[OP_MAP_POSITIONS] = "mmap positions",
	[OP_MAP_TAIL] = "mmap tail",
	[OP_MAP_SEGMENT] = "mmap segment",
	[OP_REWRITE_CONTROL] = "rewrite control",
	[OP_REWRITE_STAGING] = "rewrite staging",
	[OP_REWRITE_POSITIONS] = "rewrite positions",
	[OP_REWRITE_TAIL] = "rewrite tail",
	[OP_REWRITE_SEGMENT] = "rewrite segment",
	[OP_MREMAP] = "mremap",
	[OP_MPROTECT] = "mprotect",
	[OP_MADVISE] = "madvise",
	[OP_MUNMAP] = "munmap",
	[OP_CLAIM_INPUT] = "transact with input",
	[OP_OPEN_APPEND] = "append while open",
	[OP_OPEN_COMMIT] = "commit an open transaction",
	[OP_STOP] = "stop a client",
	[OP_KILL] = "kill a client",
	[OP_RELOAD] = "reload the module",
	[OP_HONEST_ALTER] = "honest alter",
	[OP_HONEST_SEND] = "honest send",
	[OP_HONEST_OVERRUN] = "honest overrun",
	[OP_CLIENT_FAULT] = "fail a client's allocation",
	[OP_WORKER_FAULT] = "fail a worker's allocation",
};

static struct {
	atomic_ulong succeeded;
	atomic_ulong failed;
} * counts;

static int operations_planned(void)
{
	return plan.faults ? OPERATIONS : OP_CLIENT_FAULT;
}

void tally_init(void)
{
	counts = shared_memory(OPERATIONS * sizeof(*counts));
}

long tally(enum operation operation, long result)
{
	if (result < 0)
		counts[operation].failed++;
	else
		counts[operation].succeeded++;
	return result;
}

/* A store on tmpfs refuses to sync. */
static bool is_possible(int operation)
{
	return !plan.on_tmpfs || (operation != OP_FSYNC && operation != OP_SYNC);
}

const char *tally_missing(void)
{
	for (int i = 0; i < operations_planned(); i++)
		if (!counts[i].succeeded && is_possible(i))
			return names[i];
	return NULL;
}

void tally_print(void)
{
	printf("%-28s %10s %10s\n", "operation", "succeeded", "failed");
	for (int i = 0; i < operations_planned(); i++)
		printf("%-28s %10lu %10lu\n", names[i], counts[i].succeeded, counts[i].failed);
}
