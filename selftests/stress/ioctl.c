// SPDX-License-Identifier: GPL-2.0
/* Every ioctl goes through here, to be counted and now and then corrupted. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "actor.h"

/* Garble only this many bytes: past them, a struct holds only the rest of a name. */
#define HEAD_SIZE 56

static const unsigned int commands[IOCTLS] = {
	[OP_INFO] = WEIR_IOC_INFO,
	[OP_STREAM] = WEIR_IOC_STREAM,
	[OP_SEEK] = WEIR_IOC_SEEK,
	[OP_GAP] = WEIR_IOC_GAP,
	[OP_PRODUCER] = WEIR_IOC_PRODUCER,
	[OP_CONSUMER] = WEIR_IOC_CONSUMER,
	[OP_RESET] = WEIR_IOC_RESET,
	[OP_ANONYMOUS] = WEIR_IOC_ANONYMOUS,
	[OP_RELAY] = WEIR_IOC_RELAY,
	[OP_JOIN] = WEIR_IOC_JOIN,
	[OP_ATTACH] = WEIR_IOC_ATTACH,
	[OP_DETACH] = WEIR_IOC_DETACH,
	[OP_STAGE] = WEIR_IOC_STAGE,
	[OP_DRAIN] = WEIR_IOC_DRAIN,
	[OP_ROLL] = WEIR_IOC_ROLL,
	[OP_PUBLISH] = WEIR_IOC_PUBLISH,
	[OP_SYNC] = WEIR_IOC_SYNC,
	[OP_NAME] = WEIR_IOC_NAME,
	[OP_TRANSACT] = WEIR_IOC_TRANSACT,
	[OP_FETCH] = WEIR_IOC_FETCH,
	[OP_PIN] = WEIR_IOC_PIN,
	[OP_BOUNDS] = WEIR_IOC_BOUNDS,
	[OP_ZONE] = WEIR_IOC_ZONE,
	[OP_ASSIGNMENT] = WEIR_IOC_ASSIGNMENT,
	[OP_COMMIT] = WEIR_IOC_COMMIT,
	[OP_TAKE] = WEIR_IOC_TAKE,
	[OP_JOBS] = WEIR_IOC_JOBS,
	[OP_SKIP] = WEIR_IOC_SKIP,
	[OP_SET_OFFSET] = WEIR_IOC_SET_OFFSET,
	[OP_COMMITTED] = WEIR_IOC_COMMITTED,
	[OP_SETTLE] = WEIR_IOC_SETTLE,
	[OP_APPEND] = WEIR_IOC_APPEND,
	[OP_APPEND_RESULTS] = WEIR_IOC_APPEND_RESULTS,
	[OP_OPEN_TRANSACTION] = WEIR_IOC_OPEN_TRANSACTION,
	[OP_GET] = WEIR_IOC_GET,
	[OP_COMPACT] = WEIR_IOC_COMPACT,
};

/* Where a struct points to what the kernel writes; garbled, that could be anything of ours. */
static const size_t output_pointers[IOCTLS] = {
	[OP_ANONYMOUS] = offsetof(struct weir_anonymous, fds),
	[OP_TRANSACT] = offsetof(struct weir_transact, parcels),
	[OP_FETCH] = offsetof(struct weir_fetch, buffer),
	[OP_JOBS] = offsetof(struct weir_jobs, buffer),
	[OP_GET] = offsetof(struct weir_get, buffer),
};

static void garble_arguments(struct actor *actor, enum operation operation, const char *args)
{
	size_t size = _IOC_SIZE(commands[operation]), pointer = output_pointers[operation];

	if (rarely(actor, 16))
		memset(actor->arguments + size / 2, 'x', size - size / 2);
	else
		garble(actor, actor->arguments, size < HEAD_SIZE ? size : HEAD_SIZE);
	/* Its pointer comes first, which the table cannot say. */
	if (pointer || operation == OP_APPEND_RESULTS)
		memcpy(actor->arguments + pointer, args + pointer, sizeof(uint64_t));
}

int call_on(struct actor *actor, int fd, enum operation operation, void *args)
{
	unsigned int command = commands[operation], size = _IOC_SIZE(command);
	int result;

	memcpy(actor->arguments, args, size);
	if (rarely(actor, 8))
		garble_arguments(actor, operation, args);
	if (rarely(actor, 48))
		command = _IOC(_IOC_DIR(command), WEIR_IOC_MAGIC, _IOC_NR(command),
			       odd_number(actor, size) & _IOC_SIZEMASK);
	result = tally(operation, ioctl(fd, command, some_pointer(actor, actor->arguments)));
	memcpy(args, actor->arguments, size);
	return result;
}

int call(struct actor *actor, enum role role, enum operation operation, void *args)
{
	int result = call_on(actor, actor->kit->fds[role], operation, args);
	bool ended = errno == ENODEV || errno == ESHUTDOWN || errno == EPIPE || errno == EPROTO ||
		     errno == EPERM || errno == EKEYREVOKED;

	/*
	 * Give up on the descriptor only sometimes, since calls on one that has ended are worth
	 * making too.
	 */
	if (result < 0 && rarely(actor, ended ? 2 : 16))
		actor->kit->usable[role] = false;
	return result;
}

void move_stray_ioctl(struct actor *actor)
{
	enum operation operation = below(actor, IOCTLS);
	char args[512] = {};
	int result;

	CHECK(_IOC_SIZE(commands[operation]) <= sizeof(args));
	result = call_on(actor, some_descriptor(actor), operation, args);
	if (result >= 0 && (operation == OP_PRODUCER || operation == OP_CONSUMER))
		close(result);
}
