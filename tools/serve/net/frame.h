/* SPDX-License-Identifier: MIT */
/* Cutting a socket's bytes into frames. Between frames a reader has no buffer. */
#ifndef WEIR_SERVE_FRAME_H
#define WEIR_SERVE_FRAME_H

#include "../base/bytes.h"

/* Kafka's own limit, which only Produce needs. */
#define PRODUCE_FRAME_MAX (100 << 20)
#define OTHER_FRAME_MAX (8 << 20)

/* A zeroed one is at the start of a frame. */
struct frame_reader {
	uint8_t start[6]; /* the next frame's length and API key, which decide if it is read */
	uint8_t start_filled;
	char *frame; /* from malloc(), without the length; NULL until @start is whole */
	uint32_t length, filled;
};

enum frame_status {
	FRAME_WHOLE, /* take it with frame_take() */
	FRAME_WAITING, /* for the socket */
	FRAME_END, /* of the input */
	FRAME_REFUSED,
};

/* @fault is set with FRAME_REFUSED. */
enum frame_status frame_read(struct frame_reader *reader, int fd, const char **fault);
/* The API key of a whole frame. */
int frame_api_key(const struct frame_reader *reader);
/* The caller frees it. It is null if no frame was begun. */
struct bytes frame_take(struct frame_reader *reader);

static inline bool frame_is_whole(const struct frame_reader *reader)
{
	return reader->frame && reader->filled == reader->length;
}

static inline bool frame_is_begun(const struct frame_reader *reader)
{
	return reader->frame || reader->start_filled;
}

#endif /* WEIR_SERVE_FRAME_H */
