/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of a drop notice like the module's, for the losses that only a program can know of. */
#ifndef WEIR_RECORD_DROP_NOTICE_H
#define WEIR_RECORD_DROP_NOTICE_H

#include "../../common/util.h"

#define DROP_HEADERS 2

/* Fill in DROP_HEADERS of @headers. @count is in decimal, and "0" if it is not known. */
static inline void drop_headers(struct weir_header *headers, const char *count, const char *cause)
{
	headers[0] = (struct weir_header){ WEIR_HEADER_DROPPED, strlen(WEIR_HEADER_DROPPED), count,
					   strlen(count) };
	headers[1] = (struct weir_header){ WEIR_HEADER_CAUSE, strlen(WEIR_HEADER_CAUSE), cause,
					   strlen(cause) };
}

/* This process, for a relay to name as the sender of its own records. */
static inline struct weir_sender own_sender(const char *comm)
{
	return (struct weir_sender){ getpid(), getuid(), getgid(), .comm = comm,
				     .comm_length = strlen(comm) };
}

#endif /* WEIR_RECORD_DROP_NOTICE_H */
