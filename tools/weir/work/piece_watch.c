// SPDX-License-Identifier: GPL-2.0
/*
 * Finding out whether a job is a piece of a split line. A line's last piece has no flag, and the
 * piece before it may have gone to another worker. So each worker reads the records that lie
 * between its own jobs.
 */
#include <sys/ioctl.h>
#include <sys/param.h>

#include "../../common/report.h"
#include "piece_watch.h"

/* How many records of other senders may lie between a line's last two pieces. */
#define LOOK_BACK 4096

static void drop_ended_lines(struct piece_watch *watch)
{
	struct split_line *line;

	while ((line = pieces_take(&watch->pieces)))
		split_line_free(line);
}

/* Returns whether it is a piece. */
static bool see(struct piece_watch *watch, const struct weir_record *record)
{
	struct watched_partition *partition = &watch->partitions[record->partition];
	bool piece = (pieces_concern(&watch->pieces, record) &&
		      pieces_add(&watch->pieces,
				 &(struct record_view){ .record = record,
							.sender = weir_record_sender(record) })) ||
		     marks_a_hole(record);

	drop_ended_lines(watch);
	partition->next = record->offset + 1;
	if (piece)
		partition->whole_from = MAX(partition->whole_from, partition->next);
	return piece;
}

static int see_until(struct piece_watch *watch, struct weir_consumer *reader, uint64_t end)
{
	for (;;) {
		int count = weir_consumer_poll(reader, 1, -1);

		for (int i = 0; i < count; i++) {
			const struct weir_record *record = weir_consumer_record(reader, i);

			if (record->offset >= end)
				return 0;
			see(watch, record);
		}
		/* Ignore losses here: the worker's own consumer reports them. */
		if (count < 0 && count != -EPIPE && count != -EBADMSG && count != -EINTR)
			return count == -ENODATA ? 0 : count;
	}
}

/* The reader is closed again at once, since an attached reader can hold back a full topic. */
static int read_up_to(struct piece_watch *watch, int node, const struct weir_record *job)
{
	struct weir_seek oldest = { .cursor = job->partition, .flags = WEIR_SEEK_QUERY };
	struct weir_consumer_options options =
		WEIR_INIT(weir_consumer_options,
			  .flags = WEIR_CONSUMER_ONE_PARTITION | WEIR_CONSUMER_TO_END,
			  .partition = job->partition, .whence = WEIR_SEEK_OFFSET);
	struct weir_consumer *reader;
	int error;

	if (ioctl(node, WEIR_IOC_SEEK, &oldest))
		return -errno;
	options.from = MAX(watch->partitions[job->partition].next, (uint64_t)oldest.start);
	if (options.from >= job->offset)
		return 0;
	error = weir_consumer_open_fd(&reader, node, &options);
	if (error)
		return error;
	error = see_until(watch, reader, job->offset);
	weir_consumer_close(reader);
	return error;
}

int piece_watch_check(struct piece_watch *watch, int node, const struct weir_record *job)
{
	uint64_t from = job->offset - MIN(job->offset, LOOK_BACK);
	struct watched_partition *partition;
	int error = 0;

	while (watch->count <= job->partition)
		*APPEND(watch->partitions, watch->count) = (struct watched_partition){ 0 };
	partition = &watch->partitions[job->partition];
	if (job->offset >= partition->whole_from && job->offset < partition->next)
		return 0;
	if (job->offset < partition->next || from > partition->next) {
		pieces_give_up(&watch->pieces, job->topic, job->partition);
		drop_ended_lines(watch);
		*partition = (struct watched_partition){ .whole_from = job->offset, .next = from };
	}
	if (partition->next < job->offset)
		error = read_up_to(watch, node, job);
	return error ?: see(watch, job);
}

void piece_watch_free(struct piece_watch *watch)
{
	pieces_free(&watch->pieces);
	free(watch->partitions);
}
