/* SPDX-License-Identifier: GPL-2.0 */
/* What a transport gives end.c, and gets from it. Whatever fails ends the program. */
#ifndef END_H
#define END_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "workload.h"

struct sender;
struct receiver;

struct sender *open_sender(const char *address);
/* Send @count records, with one call of the transport for each. */
void send_records(struct sender *sender, struct progress *progress, uint64_t count);
/* Wait until all that was sent is acknowledged. */
void flush_sender(struct sender *sender);

struct receiver *open_receiver(const char *address);
/* Receive until @sink->owed is 0. */
void receive_records(struct receiver *receiver, struct sink *sink);

/* From NAME=VALUE on the command line. */
const char *text_option(const char *name, const char *otherwise);
long number_option(const char *name, long otherwise);

/* For a result that is -1 with errno set, or else a negative errno. */
#define MUST(call) must(call, #call)
_Noreturn void failed(long result, const char *call);
void *need(void *memory);

static inline long must(long result, const char *call)
{
	if (result < 0)
		failed(result, call);
	return result;
}

#endif /* END_H */
