/* SPDX-License-Identifier: GPL-2.0 */
/* A group's commits, each held back until the record's bytes on standard output are safe. */
#ifndef WEIR_CONSUME_OUTPUT_COMMIT_H
#define WEIR_CONSUME_OUTPUT_COMMIT_H

#include "../../common/util.h"

enum output_kind {
	OUTPUT_FILE, /* safe once synced; so is a block device, or a topic's node */
	OUTPUT_PIPE, /* safe once read */
	OUTPUT_SOCKET, /* safe once read, or over a network once acknowledged */
	OUTPUT_OTHER, /* safe once written, as to a terminal */
};

struct printed_record {
	/* The output's length once the record had been printed. */
	uint64_t end;
	struct weir_record record;
};

struct output_commits {
	enum output_kind kind;
	/* The uncommitted ones, oldest first, are those from @first up to @count. */
	struct printed_record *records;
	size_t first, count, capacity;
	/* How much of the output is known to be safe. */
	uint64_t safe;
	/*
	 * A record that a poll gave will never be printed, so the consumer's whole position must
	 * not be committed, only single records.
	 */
	bool incomplete;
	bool failed;

	int64_t next_sync;
	bool name_synced;

	/*
	 * How many records to print before waiting for the reader, or 0 never to wait; and how many
	 * have been printed since the last wait.
	 */
	uint32_t burst, in_burst;
	int burst_wait_ms;
	int check_ms;
};

/* Replaces stdout with a stream that counts its bytes, so call it before any output. */
void output_commits_start(struct output_commits *commits, uint32_t poll_interval_ms);
/* After @record has been printed. */
void output_commits_add(struct output_commits *commits, const struct weir_record *record);
/*
 * Commit what is safe by now. @all_added says that the consumer has given nothing else, so
 * that what it filtered out or lost is committed too. False if there is no point in going on.
 */
bool output_commits_advance(struct output_commits *commits, struct weir_consumer *consumer,
			    bool all_added);
/* Milliseconds until the next advance is due, or -1 if all is committed. */
int output_commits_timeout(const struct output_commits *commits);
/* Advance until all is committed, or cannot be. @on_progress, or NULL, runs as the reader reads. */
void output_commits_drain(struct output_commits *commits, struct weir_consumer *consumer,
			  bool all_added, void (*on_progress)(void *context), void *context);
/* Forget the records of a partition that the consumer has lost. */
void output_commits_forget(struct output_commits *commits, struct weir_consumer *consumer,
			   uint32_t topic, uint32_t partition);
/* Nothing is committed afterwards. Returns an exit status. */
int output_commits_end(struct output_commits *commits);

#endif /* WEIR_CONSUME_OUTPUT_COMMIT_H */
