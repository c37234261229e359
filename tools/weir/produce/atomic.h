/* SPDX-License-Identifier: GPL-2.0 */
/* weir produce --atomic: all of the input as one append. */
#ifndef WEIR_PRODUCE_ATOMIC_H
#define WEIR_PRODUCE_ATOMIC_H

#include <weir.h>

/* Start with zeros. */
struct atomic {
	struct weir_message *messages; /* copies, each with an allocation of its own */
	size_t count;
	size_t length; /* of their records */
	uint64_t producer_id;
	uint32_t sequence;
	uint32_t partition;
};

/* These three return an exit status, and have said what went wrong. */

/* @common is what the options give every record. */
int atomic_begin(struct atomic *atomic, const struct weir_topic_info *info,
		 const struct weir_message *common);
int atomic_add(struct atomic *atomic, const struct weir_message *message);
/* Append all that was added, unless @status is a failure, and free it. */
int atomic_end(struct atomic *atomic, struct weir_producer *producer, const char *topic,
	       int status);

#endif /* WEIR_PRODUCE_ATOMIC_H */
