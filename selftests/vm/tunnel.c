// SPDX-License-Identifier: GPL-2.0
/*
 * Both ends of --publish.
 *
 *   tunnel FROM_GUEST TO_GUEST PORT...   on the host, with a FIFO for each direction
 *   tunnel DEVICE                        in the guest
 *
 * The host's end listens on each PORT of its loopback, and the guest's end connects to the same
 * port of its own. All connections share one virtio port, so the guest needs no network. QEMU's own
 * forwarding would arrive from another address, and listens with a backlog of one.
 *
 * An end sends at most WINDOW bytes of a connection that the other has not yet passed on. So the
 * virtio port is always read, and a connection that stalls holds up no other.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define WINDOW (256 * 1024)
#define CHUNK (32 * 1024)
#define EVENTS 256

enum frame_type {
	FRAME_OPEN, /* value is the port */
	FRAME_DATA, /* value bytes follow */
	FRAME_CREDIT, /* value more bytes may be sent */
	FRAME_SHUTDOWN, /* no more data will follow */
	FRAME_CLOSE, /* nor will any be accepted */
};

struct frame {
	uint32_t id, type, value;
};

struct buffer {
	char *data;
	size_t start, end, size;
};

/* A connection, or on the host a listener. */
struct stream {
	uint32_t id;
	int fd;
	uint16_t listens_on;
	uint32_t credit; /* how much the peer will still take */
	uint32_t delivered; /* how much the peer has not been given credit for */
	struct buffer unsent;
	bool readable, writable, hung_up; /* as epoll last said */
	bool read_ended, write_ended, failed;
	bool peer_shut_down, peer_closed;
};

/* The ids that epoll reports for the virtio port. Streams have the later ones. */
enum {
	ID_FROM_PEER,
	ID_TO_PEER,
	ID_FIRST_STREAM
};

static struct buffer incoming, outgoing;
static void *streams;
static uint32_t next_id = ID_FIRST_STREAM;
static int epoll_fd;

static size_t length(const struct buffer *buffer)
{
	return buffer->end - buffer->start;
}

/* Returns room for @size more bytes. The caller advances the end. */
static char *reserve(struct buffer *buffer, size_t size)
{
	size_t used = length(buffer);

	if (buffer->start && buffer->start >= used) {
		memcpy(buffer->data, buffer->data + buffer->start, used);
		buffer->start = 0;
		buffer->end = used;
	}
	if (buffer->end + size > buffer->size) {
		buffer->size = 2 * (buffer->end + size);
		buffer->data = realloc(buffer->data, buffer->size);
		if (!buffer->data)
			err(1, "cannot grow a buffer");
	}
	return buffer->data + buffer->end;
}

static void append(struct buffer *buffer, const void *data, size_t size)
{
	memcpy(reserve(buffer, size), data, size);
	buffer->end += size;
}

static void send_frame(uint32_t id, enum frame_type type, uint32_t value)
{
	append(&outgoing, &(struct frame){ id, type, value }, sizeof(struct frame));
}

static int compare_ids(const void *a, const void *b)
{
	const struct stream *left = a, *right = b;

	return (left->id > right->id) - (left->id < right->id);
}

static struct stream *find_stream(uint32_t id)
{
	struct stream **found = tfind(&(struct stream){ .id = id }, &streams, compare_ids);

	return found ? *found : NULL;
}

static void watch(int fd, uint32_t id, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.u32 = id };

	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		err(1, "cannot add a descriptor to the poll set");
}

static struct stream *add_stream(uint32_t id, int fd)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		err(1, "cannot add a connection");
	*stream = (struct stream){ .id = id, .fd = fd, .credit = WINDOW };
	if (!tsearch(stream, &streams, compare_ids))
		err(1, "cannot add a connection");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	watch(fd, id, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
	return stream;
}

static void remove_stream(struct stream *stream)
{
	tdelete(stream, &streams, compare_ids);
	close(stream->fd);
	free(stream->unsent.data);
	free(stream);
}

static void write_socket(struct stream *stream)
{
	struct buffer *unsent = &stream->unsent;

	while (length(unsent) && stream->writable && !stream->failed) {
		ssize_t sent = send(stream->fd, unsent->data + unsent->start, length(unsent),
				    MSG_NOSIGNAL);

		if (sent >= 0) {
			unsent->start += sent;
			stream->delivered += sent;
		} else if (errno == EAGAIN) {
			stream->writable = false;
		} else {
			stream->failed = true;
		}
	}
	if (stream->delivered >= WINDOW / 4) {
		send_frame(stream->id, FRAME_CREDIT, stream->delivered);
		stream->delivered = 0;
	}
	/* A socket that is still connecting is not writable, and shutdown() would abort it. */
	if (stream->peer_shut_down && !length(unsent) && stream->writable && !stream->write_ended) {
		shutdown(stream->fd, SHUT_WR);
		stream->write_ended = true;
	}
}

static void read_socket(struct stream *stream)
{
	while (stream->readable && stream->credit && !stream->read_ended) {
		size_t wanted = stream->credit < CHUNK ? stream->credit : CHUNK;
		char *room = reserve(&outgoing, sizeof(struct frame) + wanted);
		ssize_t got = read(stream->fd, room + sizeof(struct frame), wanted);

		if (got > 0) {
			memcpy(room, &(struct frame){ stream->id, FRAME_DATA, got },
			       sizeof(struct frame));
			outgoing.end += sizeof(struct frame) + got;
			stream->credit -= got;
			/* After a short read, epoll reports whatever comes next. */
			stream->readable = (size_t)got == wanted || stream->hung_up;
		} else if (got < 0 && errno == EAGAIN) {
			stream->readable = false;
		} else {
			stream->read_ended = true;
			stream->failed |= got < 0;
			send_frame(stream->id, FRAME_SHUTDOWN, 0);
		}
	}
}

/* What a socket received before it failed is still passed on. */
static void advance(struct stream *stream)
{
	write_socket(stream);
	read_socket(stream);
	if (!stream->read_ended || !(stream->write_ended || stream->failed))
		return;
	if (!stream->peer_closed)
		send_frame(stream->id, FRAME_CLOSE, 0);
	remove_stream(stream);
}

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static void connect_stream(uint32_t id, uint16_t port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd >= 0 &&
	    (!connect(fd, (struct sockaddr *)&address, sizeof(address)) || errno == EINPROGRESS)) {
		add_stream(id, fd);
		return;
	}
	if (fd >= 0)
		close(fd);
	send_frame(id, FRAME_CLOSE, 0);
}

static void listen_on(uint16_t port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN))
		err(1, "cannot listen on the host's 127.0.0.1:%u", port);
	add_stream(next_id++, fd)->listens_on = port;
}

static void accept_streams(const struct stream *listener)
{
	int fd;

	while ((fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0)
		send_frame(add_stream(next_id++, fd)->id, FRAME_OPEN, listener->listens_on);
}

static void receive_frame(const struct frame *frame, const char *data, bool in_guest)
{
	struct stream *stream = find_stream(frame->id);

	/* A guest must not be able to open connections on the host. */
	if (frame->type == FRAME_OPEN && in_guest)
		connect_stream(frame->id, frame->value);
	if (!stream || stream->listens_on)
		return;
	switch (frame->type) {
	case FRAME_DATA:
		if (length(&stream->unsent) + frame->value > WINDOW)
			errx(1, "the other end sent more than its window");
		append(&stream->unsent, data, frame->value);
		break;
	case FRAME_CREDIT:
		stream->credit += frame->value;
		break;
	case FRAME_CLOSE:
		stream->peer_closed = true;
		stream->read_ended = true;
		stream->peer_shut_down = true;
		break;
	case FRAME_SHUTDOWN:
		stream->peer_shut_down = true;
		break;
	default:
		errx(1, "the other end sent a frame of type %u", frame->type);
	}
	advance(stream);
}

static void read_peer(int fd, bool in_guest)
{
	struct frame frame;
	ssize_t got;

	/* A virtio port gives a page for each read(), so a shorter one has emptied it. */
	do {
		got = read(fd, reserve(&incoming, CHUNK), CHUNK);
		if (got < 0 && errno != EAGAIN)
			err(1, "cannot read from the other end");
		if (got > 0)
			incoming.end += got;
	} while (got >= 4096 && length(&incoming) < WINDOW);

	while (length(&incoming) >= sizeof(frame)) {
		const char *start = incoming.data + incoming.start;
		size_t size;

		memcpy(&frame, start, sizeof(frame));
		size = frame.type == FRAME_DATA ? frame.value : 0;
		if (size > CHUNK)
			errx(1, "the other end sent a frame of %zu bytes", size);
		if (length(&incoming) < sizeof(frame) + size)
			break;
		incoming.start += sizeof(frame) + size;
		receive_frame(&frame, start + sizeof(frame), in_guest);
	}
}

static void write_peer(int fd)
{
	while (length(&outgoing)) {
		ssize_t sent = write(fd, outgoing.data + outgoing.start, length(&outgoing));

		if (sent < 0 && errno == EAGAIN)
			return;
		if (sent < 0)
			err(1, "cannot write to the other end");
		outgoing.start += sent;
	}
}

static void handle_socket(struct stream *stream, uint32_t events)
{
	if (stream->listens_on) {
		accept_streams(stream);
		return;
	}
	stream->hung_up |= !!(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
	stream->readable |= stream->hung_up || (events & EPOLLIN);
	stream->writable |= !!(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
	stream->failed |= !!(events & EPOLLERR);
	advance(stream);
}

int main(int argc, char **argv)
{
	bool in_guest = argc == 2;
	int from_peer, to_peer;

	if (argc < 2)
		errx(2, "name the virtio port");
	from_peer = open(argv[1], O_RDWR | O_NONBLOCK);
	to_peer = in_guest ? dup(from_peer) : open(argv[2], O_RDWR | O_NONBLOCK);
	epoll_fd = epoll_create1(0);
	if (from_peer < 0 || to_peer < 0 || epoll_fd < 0)
		err(1, "cannot open the virtio port");
	/* With larger FIFOs, this process and QEMU need fewer turns on a busy host. */
	if (!in_guest) {
		fcntl(from_peer, F_SETPIPE_SZ, WINDOW);
		fcntl(to_peer, F_SETPIPE_SZ, WINDOW);
	}
	watch(from_peer, ID_FROM_PEER, EPOLLIN);
	watch(to_peer, ID_TO_PEER, EPOLLOUT | EPOLLET);
	for (int i = 3; i < argc; i++)
		listen_on(strtoul(argv[i], NULL, 10));
	puts("ready");
	fflush(stdout);

	for (;;) {
		struct epoll_event events[EVENTS];
		int count = epoll_wait(epoll_fd, events, EVENTS, -1);

		for (int i = 0; i < count; i++) {
			struct stream *stream = find_stream(events[i].data.u32);

			/*
			 * Polling a virtio port for output also takes in its next buffer, and then no
			 * interrupt announces that. So either of the port's events leads to a read.
			 */
			if (stream)
				handle_socket(stream, events[i].events);
			else if (events[i].data.u32 < ID_FIRST_STREAM)
				read_peer(from_peer, in_guest);
		}
		write_peer(to_peer);
	}
}
