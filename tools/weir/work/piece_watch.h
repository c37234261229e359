/* SPDX-License-Identifier: GPL-2.0 */
/* Telling a worker which of its jobs are pieces of a split line. */
#ifndef WEIR_WORK_PIECE_WATCH_H
#define WEIR_WORK_PIECE_WATCH_H

#include "../record/pieces.h"

/* A partition has been read up to @next, and has no piece from @whole_from up to there. */
struct watched_partition {
	uint64_t whole_from;
	uint64_t next;
};

/* Start with zeros. */
struct piece_watch {
	struct pieces pieces;
	struct watched_partition *partitions;
	size_t count;
};

/* 1 if the lent @job is a piece, 0 if it is whole, or an error. @node is its topic's. */
int piece_watch_check(struct piece_watch *watch, int node, const struct weir_record *job);
void piece_watch_free(struct piece_watch *watch);

#endif /* WEIR_WORK_PIECE_WATCH_H */
