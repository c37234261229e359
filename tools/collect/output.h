/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a collector's lines go. Each transaction has some lines, and the positions after them as
 * records of a compacted state topic. So a line is stored exactly once, whenever the collector dies.
 */
#ifndef WEIR_COLLECT_OUTPUT_H
#define WEIR_COLLECT_OUTPUT_H

#include "../weir/admin/service_metrics.h"

/* From output_commit(): nothing was stored, and the lines must be read and sent again. */
#define OUTPUT_AGAIN 1

/* Set the first four, and zero the rest. */
struct output {
	const char *topic;
	const char *state_topic; /* NULL for the user's own */
	/* What is collected. A second collector of it replaces the first. */
	const char *source;
	bool follow;

	struct service_metrics *metrics;
	struct weir_producer *producer;
	struct weir_topic_info info;
	char *own_state_topic;
	char name[64]; /* the producer's */
	/* Rises when the store comes back. A state topic in memory is then empty. */
	unsigned int restarts;

	bool begun;
	int error; /* of the first send that failed */
	size_t limit; /* the bytes at which a transaction is full */
	size_t bytes;
	uint64_t lines;
	uint64_t line_bytes;
};

/* These two return an exit status. */
int output_open(struct output *output, enum service_kind kind);
/* Call @each for every position that was saved under a key which starts with @kind. */
int output_load(struct output *output, const char *kind,
		void (*each)(const char *key, const void *position, size_t length, void *context),
		void *context);

/* A failure of these four shows at the commit. */
void output_relay(struct output *output, const struct weir_sender *sender);
void output_line(struct output *output, const struct weir_message *message);
/* A drop notice, so that readers hear of the gap too. @count may be 0, and @path NULL. */
void output_loss(struct output *output, const char *text, uint64_t count, const char *path);
/* A NULL @position forgets the key. */
void output_position(struct output *output, const char *key, const void *position, size_t length);
/* 0, OUTPUT_AGAIN, or a negative errno that has been reported. -EINTR: a signal asked to stop. */
int output_commit(struct output *output);
void output_abort(struct output *output);
/* There is no such limit until a transaction has been too large for the topic. */
size_t output_longest_line(const struct output *output);
void output_close(struct output *output);

static inline bool output_is_full(const struct output *output)
{
	return output->bytes >= output->limit;
}

#endif /* WEIR_COLLECT_OUTPUT_H */
