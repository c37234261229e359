/* SPDX-License-Identifier: GPL-2.0 */
/* How often each operation succeeded and failed, over all processes. */
#ifndef STRESS_TALLY_H
#define STRESS_TALLY_H

#include <stdbool.h>

enum operation {
	OP_INFO,
	OP_STREAM,
	OP_SEEK,
	OP_GAP,
	OP_PRODUCER,
	OP_CONSUMER,
	OP_RESET,
	OP_ANONYMOUS,
	OP_RELAY,
	OP_JOIN,
	OP_ATTACH,
	OP_DETACH,
	OP_STAGE,
	OP_DRAIN,
	OP_ROLL,
	OP_PUBLISH,
	OP_SYNC,
	OP_NAME,
	OP_TRANSACT,
	OP_APPEND,
	OP_APPEND_RESULTS,
	OP_FETCH,
	OP_PIN,
	OP_ASSIGNMENT,
	OP_COMMIT,
	OP_TAKE,
	OP_JOBS,
	OP_SKIP,
	OP_SETTLE,

	OP_STORE_GET,
	OP_STORE_ATTACH,
	OP_STORE_DETACH,
	OP_TOPIC_GET,
	OP_TOPIC_NEW,
	OP_TOPIC_SET,
	OP_TOPIC_DEL,
	OP_TOPIC_TRIM,
	OP_PARTITION_GET,
	OP_EVENT,
	OP_GROUP_GET,
	OP_MEMBER_GET,
	OP_SENDER_GET,

	OP_OPEN,
	OP_READ,
	OP_WRITE,
	OP_WRITEV,
	OP_SPLICE,
	OP_FSYNC,
	OP_POLL,
	OP_EPOLL,
	OP_DUP,
	OP_CLOSE,
	OP_SEND_FD,
	OP_RECEIVE_FD,
	OP_FORK,

	OP_MAP_CONTROL,
	OP_MAP_STAGING,
	OP_MAP_POSITIONS,
	OP_MAP_TAIL,
	OP_MAP_SEGMENT,
	OP_REWRITE_CONTROL,
	OP_REWRITE_STAGING,
	OP_REWRITE_POSITIONS,
	OP_REWRITE_TAIL,
	OP_REWRITE_SEGMENT,
	OP_MREMAP,
	OP_MPROTECT,
	OP_MADVISE,
	OP_MUNMAP,

	OP_CLAIM_INPUT,
	OP_STOP,
	OP_KILL,
	OP_RELOAD,
	OP_HONEST_ALTER,
	OP_HONEST_SEND,
	OP_HONEST_OVERRUN,

	OP_CLIENT_FAULT,
	OP_WORKER_FAULT,
	OPERATIONS
};

#define IOCTLS (OP_SETTLE + 1)

void tally_init(void);
/* A negative @result is a failure. Returns it, and leaves errno alone. */
long tally(enum operation operation, long result);
/* The name of an operation that should have succeeded by now and has not, or NULL. */
const char *tally_missing(void);
void tally_print(void);

#endif /* STRESS_TALLY_H */
