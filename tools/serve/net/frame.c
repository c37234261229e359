// SPDX-License-Identifier: MIT
/*
 * Cutting a socket's bytes into frames. Each is read straight into a buffer of its own, which
 * libevent's buffers would not do: they read 4 KiB at a time.
 */
#include <sys/socket.h>

#include "../wire/messages.h"
#include "frame.h"

#define LENGTH_SIZE 4
/* An API key, a version, a correlation id and a null client id. */
#define SHORTEST_FRAME 10

static int read_key(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

int frame_api_key(const struct frame_reader *reader)
{
	return read_key((const uint8_t *)reader->frame);
}

/* Judge as much of the start as has come, and begin the frame once that is whole. */
static const char *begin_frame(struct frame_reader *reader)
{
	const uint8_t *key = reader->start + LENGTH_SIZE;
	uint32_t length;

	if (reader->start_filled < LENGTH_SIZE)
		return NULL;
	memcpy(&length, reader->start, LENGTH_SIZE);
	length = be32toh(length);
	if (reader->start[0] == 0x16 && reader->start[1] == 0x03)
		return "it speaks TLS, and this address takes plain text";
	if (length < SHORTEST_FRAME)
		return "a request is shorter than its header";
	if (length > PRODUCE_FRAME_MAX)
		return "a request is longer than 100 MiB, or this is not Kafka's protocol";
	if (reader->start_filled < sizeof(reader->start))
		return NULL;
	if (length > OTHER_FRAME_MAX && read_key(key) != API_produce)
		return "a request other than Produce is longer than 8 MiB";
	/* Pages are only used as they are filled, so a length alone costs no memory. */
	reader->frame = malloc(length);
	if (!reader->frame)
		return "there is no memory for its request";
	reader->length = length;
	reader->filled = sizeof(reader->start) - LENGTH_SIZE;
	memcpy(reader->frame, key, reader->filled);
	reader->start_filled = 0;
	return NULL;
}

enum frame_status frame_read(struct frame_reader *reader, int fd, const char **fault)
{
	bool drained = false;

	while (!frame_is_whole(reader)) {
		struct iovec parts[2] = {};
		size_t rest;
		ssize_t got;

		*fault = reader->frame ? NULL : begin_frame(reader);
		if (*fault)
			return FRAME_REFUSED;
		if (drained)
			return FRAME_WAITING;
		/* The start of the next frame comes with the end of this one. */
		rest = reader->length - reader->filled;
		if (reader->frame)
			parts[0] = (struct iovec){ reader->frame + reader->filled, rest };
		parts[1] = (struct iovec){ reader->start + reader->start_filled,
					   sizeof(reader->start) - reader->start_filled };
		got = recvmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
			      MSG_DONTWAIT);
		if (got <= 0)
			return got && errno == EAGAIN ? FRAME_WAITING : FRAME_END;
		drained = (size_t)got < rest + parts[1].iov_len;
		if ((size_t)got > rest) {
			reader->start_filled += got - rest;
			got = rest;
		}
		reader->filled += got;
	}
	return FRAME_WHOLE;
}

struct bytes frame_take(struct frame_reader *reader)
{
	struct bytes frame = { reader->frame, reader->length };

	reader->frame = NULL;
	reader->length = reader->filled = 0;
	return frame;
}
