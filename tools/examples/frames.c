// SPDX-License-Identifier: GPL-2.0
/* frames: a child draws 4 MiB frames in place, and its parent reads them where they lie. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#define FRAME_SIZE (4 << 20)
#define FRAMES 24

static int check(int result)
{
	if (result < 0)
		errx(1, "%s", weir_strerror(result));
	return result;
}

static void draw(int fd)
{
	struct weir_producer *producer;
	void *pixels;

	check(weir_producer_open_fd(&producer, fd, NULL));
	for (int frame = 0; frame < FRAMES; frame++) {
		/* This waits while the ring is full of frames that the reader still needs. */
		check(weir_producer_reserve(producer, NULL, FRAME_SIZE, &pixels));
		memset(pixels, frame, FRAME_SIZE);
		check(weir_producer_commit(producer, FRAME_SIZE));
	}
	check(weir_producer_close(producer));
}

static void show(int fd)
{
	struct weir_consumer *consumer;
	int count, seen = 0;

	check(weir_consumer_open_fd(&consumer, fd, NULL));
	while ((count = weir_consumer_poll(consumer, 1, -1)) != -ENOTCONN) {
		for (int i = 0; i < check(count); i++, seen++) {
			const struct weir_record *frame = weir_consumer_record(consumer, i);
			const unsigned char *pixels = frame->value;

			if (frame->value_length != FRAME_SIZE || pixels[FRAME_SIZE - 1] != seen)
				errx(1, "frame %d is wrong", seen);
		}
	}
	weir_consumer_close(consumer);
	printf("%d frames of 4 MiB arrived whole\n", seen);
}

int main(void)
{
	struct weir_pair_options options = WEIR_INIT(weir_pair_options, .max_record = FRAME_SIZE);
	pid_t child;
	int fds[2];

	check(weir_pair(fds, &options));
	child = fork();
	if (child < 0)
		err(1, "fork");
	/* As with a pipe, each closes the end that it does not use. */
	close(fds[child ? 1 : 0]);
	if (child)
		show(fds[0]);
	else
		draw(fds[1]);
	return 0;
}
