/* SPDX-License-Identifier: GPL-2.0 */
/* For produce --name: how much of the input the name has committed, and whether it is the same. */
#ifndef WEIR_PRODUCE_RESUME_H
#define WEIR_PRODUCE_RESUME_H

#include "lines.h"

struct resume {
	/* The name's sequence number when this run began. */
	uint64_t committed;
	/* Of a name whose sequence number is a plain count: the records still to skip. */
	uint64_t counted;
	/* The input so far. */
	uint64_t length;
	uint32_t crc;
};

void resume_start(struct resume *resume, uint64_t topic_id, uint64_t sequence);
/*
 * Take in the next line. Returns how many of its bytes, with its separator, were committed
 * before. -ESTALE if this is other input, and -EFBIG past 1 TiB.
 */
int64_t resume_take(struct resume *resume, const struct line *line);
/* Call it for each record. True if a plain count says that it was committed. */
bool resume_skips(struct resume *resume);
/* For the record that ends the input so far. */
uint64_t resume_sequence(const struct resume *resume);
/* False if the name has committed more input than has come. */
bool resume_has_caught_up(const struct resume *resume);

#endif /* WEIR_PRODUCE_RESUME_H */
