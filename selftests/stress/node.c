// SPDX-License-Identifier: GPL-2.0
/* Moves on an open node. */
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <weir/format.h>

#include "actor.h"

static void note_result(struct actor *actor, enum operation operation, long result)
{
	if (tally(operation, result) < 0 && rarely(actor, errno == EAGAIN ? 16 : 3))
		actor->kit->usable[NODE] = false;
}

static size_t some_length(struct actor *actor)
{
	return below(actor, 1U << below(actor, 17));
}

/* Lines of any length, the last of them seldom finished. */
static size_t make_text(struct actor *actor)
{
	size_t length = some_length(actor), longest = 64U << below(actor, 9);

	memset(actor->buffer, 'a' + below(actor, 26), length);
	for (size_t at = below(actor, longest); at < length; at += 1 + below(actor, longest))
		actor->buffer[at] = '\n';
	return length;
}

void move_read(struct actor *actor)
{
	struct weir_gap gap = {};
	long result = read(actor->kit->fds[NODE], some_pointer(actor, actor->buffer),
			   some_length(actor));

	note_result(actor, OP_READ, result);
	if (result < 0)
		call(actor, NODE, OP_GAP, &gap);
}

void move_write(struct actor *actor)
{
	size_t length = rarely(actor, 32) ? odd_number(actor, 0) : make_text(actor);

	note_result(actor, OP_WRITE,
		    write(actor->kit->fds[NODE], some_pointer(actor, actor->buffer), length));
}

void move_writev(struct actor *actor)
{
	size_t length = make_text(actor);
	struct iovec pieces[4];

	for (size_t i = 0; i < COUNT_OF(pieces); i++)
		pieces[i] = (struct iovec){ some_pointer(actor, actor->buffer),
					    below(actor, length + 1) };
	note_result(actor, OP_WRITEV,
		    pwritev2(actor->kit->fds[NODE], pieces, below(actor, COUNT_OF(pieces) + 1), -1,
			     rarely(actor, 4) ? 1 << below(actor, 5) : 0));
}

void move_splice(struct actor *actor)
{
	int ends[2], sockets[2];

	if (pipe2(ends, O_NONBLOCK))
		return;
	if (write(ends[1], actor->buffer, make_text(actor)) > 0)
		note_result(actor, OP_SPLICE,
			    splice(ends[0], NULL, actor->kit->fds[NODE], NULL, BUFFER_SIZE, 0));
	note_result(actor, OP_SPLICE,
		    splice(actor->kit->fds[NODE], NULL, ends[1], NULL, below(actor, BUFFER_SIZE),
			   0));
	/* An output that takes little or nothing makes the node take its bytes back. */
	if (!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets)) {
		setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){ 1 }, sizeof(int));
		if (fcntl(actor->kit->fds[NODE], F_GETFL) & O_NONBLOCK)
			note_result(actor, OP_SPLICE,
				    sendfile(sockets[0], actor->kit->fds[NODE], NULL, BUFFER_SIZE));
		close(sockets[0]);
		close(sockets[1]);
	}
	close(ends[0]);
	close(ends[1]);
}

void move_fsync(struct actor *actor)
{
	tally(OP_FSYNC, fsync(rarely(actor, 8) ? some_descriptor(actor) : actor->kit->fds[NODE]));
}

void move_stream(struct actor *actor)
{
	const __le32 one_header[] = { weir_to_le32(1), weir_to_le32(4), weir_to_le32(4) };
	struct weir_stream_args args = {
		.framing = below(actor, 3),
		.partition = rarely(actor, 2) ? WEIR_ALL_PARTITIONS : some_partition(actor),
		.acks = rarely(actor, 2) ? below(actor, 4) : WEIR_ACKS_NONE,
		.timeout_ms = below(actor, 50),
		.headers_length = rarely(actor, 3) ? sizeof(one_header) + 8 : 0,
	};

	memcpy(args.headers, one_header, sizeof(one_header));
	call(actor, NODE, OP_STREAM, &args);
}

void move_relay(struct actor *actor)
{
	struct weir_relay args = {
		.pid = below(actor, 4),
		.uid = below(actor, 4),
		.length = some_record(actor, actor->buffer),
		.record = some_address(actor, actor->buffer),
		.cgroup = some_address(actor, actor->buffer),
		.cgroup_length = below(actor, 2 * WEIR_CGROUP_MAX),
		.comm = "relayed",
	};

	call_on(actor, actor->kit->fds[NODE], OP_RELAY, &args);
}

static uint64_t some_place(struct actor *actor, enum weir_whence whence)
{
	if (whence == WEIR_SEEK_TIME)
		return (time(NULL) * 1000ULL - below(actor, 4000)) * MS;
	return whence == WEIR_SEEK_EARLIEST ? 0 : below(actor, 1U << below(actor, 12));
}

void move_seek_node(struct actor *actor)
{
	struct weir_seek args = {
		.cursor = rarely(actor, 2) ? WEIR_ALL_PARTITIONS : some_partition(actor),
		.whence = below(actor, 4),
		.flags = below(actor, 2),
	};

	args.value = some_place(actor, args.whence);
	call(actor, NODE, OP_SEEK, &args);
}

void move_reset(struct actor *actor)
{
	struct weir_reset args = {
		.uid = rarely(actor, 8) ? HONEST_USER + below(actor, 4) : ~0U,
		.partition = WEIR_ALL_PARTITIONS,
	};

	if (rarely(actor, 3)) {
		args.flags = WEIR_RESET_DELETE;
	} else {
		args.partition = rarely(actor, 2) ? WEIR_ALL_PARTITIONS : some_partition(actor);
		args.whence = below(actor, 4);
		args.value = some_place(actor, args.whence);
	}
	some_group(actor, args.group, 1 + below(actor, WEIR_SHARE_QUEUE));
	call(actor, NODE, OP_RESET, &args);
}

void move_jobs(struct actor *actor)
{
	struct weir_jobs args = {
		.action = below(actor, WEIR_JOBS_DISCARD + 1),
		.states = rarely(actor, 2) ? WEIR_JOB_WAITING | WEIR_JOB_FAILED : below(actor, 32),
		.uid = rarely(actor, 8) ? HONEST_USER + below(actor, 4) : ~0U,
		.partition = some_partition(actor),
		.first = rarely(actor, 2) ? 0 : below(actor, 1000),
		.end = rarely(actor, 4) ? below(actor, 2000) : WEIR_NO_OFFSET,
	};

	if (args.action == WEIR_JOBS_LIST) {
		args.buffer = some_address(actor, actor->buffer);
		args.buffer_size = below(actor, BUFFER_SIZE);
	}
	some_group(actor, args.group, WEIR_SHARE_QUEUE);
	call(actor, NODE, OP_JOBS, &args);
}

/* The keys are those that some_record() makes. */
void move_by_key(struct actor *actor)
{
	char key[16];
	struct weir_get get = {
		.partition = some_partition(actor),
		.key_length = below(actor, sizeof(key)),
		.key = some_address(actor, memset(key, 'a' + below(actor, 26), sizeof(key))),
		.buffer = some_address(actor, actor->buffer),
		.buffer_size = below(actor, 2 * RECORD_ROOM),
	};

	call(actor, NODE, OP_GET, &get);
	if (rarely(actor, 2))
		call(actor, NODE, OP_COMPACT,
		     &(struct weir_compact){ .deadline = some_deadline(actor) });
}
