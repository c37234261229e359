// SPDX-License-Identifier: GPL-2.0
/* Every ioctl goes through here, to be counted and now and then spoilt. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "actor.h"

#define COMMAND(name) [OP_##name] = WEIR_IOC_##name
/* Past this, a struct holds only the rest of a name. */
#define HEAD_SIZE 56

static const unsigned int commands[IOCTLS] = {
	COMMAND(INFO),	   COMMAND(STREAM),	COMMAND(SEEK),	 COMMAND(GAP),
	COMMAND(PRODUCER), COMMAND(CONSUMER),	COMMAND(RESET),	 COMMAND(ANONYMOUS),
	COMMAND(RELAY),	   COMMAND(JOIN),	COMMAND(ATTACH), COMMAND(DETACH),
	COMMAND(STAGE),	   COMMAND(DRAIN),	COMMAND(ROLL),	 COMMAND(PUBLISH),
	COMMAND(SYNC),	   COMMAND(NAME),	COMMAND(TRANSACT), COMMAND(FETCH),
	COMMAND(ASSIGNMENT), COMMAND(COMMIT),	COMMAND(TAKE),	 COMMAND(SETTLE),
};

/* Where a struct points to what the kernel writes; garbled, that could be anything of ours. */
static const size_t output_pointers[IOCTLS] = {
	[OP_ANONYMOUS] = offsetof(struct weir_anonymous, fds),
	[OP_TRANSACT] = offsetof(struct weir_transact, parcels),
	[OP_FETCH] = offsetof(struct weir_fetch, buffer),
};

static void garble_arguments(struct actor *actor, enum operation operation, const char *args)
{
	size_t size = _IOC_SIZE(commands[operation]), pointer = output_pointers[operation];

	if (rarely(actor, 16))
		memset(actor->arguments + size / 2, 'x', size - size / 2);
	else
		garble(actor, actor->arguments, size < HEAD_SIZE ? size : HEAD_SIZE);
	if (pointer)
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

	/* Not at once, since calls on what has ended are worth making too. */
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
