/* SPDX-License-Identifier: GPL-2.0 */
/* A syslog datagram as a message. This does no I/O, allocates nothing, and cannot fail. */
#ifndef WEIR_SYSLOG_PARSE_H
#define WEIR_SYSLOG_PARSE_H

#include <weir.h>

/* severity and facility, which every message has, and which come first. */
#define SYSLOG_PRIORITY_HEADERS 2
#define SYSLOG_HEADERS_MAX 8

struct syslog_entry {
	/* Points into @headers and the datagram. Its value is the tail, less a terminator. */
	struct weir_message message;
	struct weir_header headers[SYSLOG_HEADERS_MAX];
};

/* What the relay knows of a datagram, against which its words are checked. */
struct syslog_arrival {
	int64_t time; /* in seconds since 1970 */
	long east; /* the seconds by which the relay's zone is ahead of UTC */
	uint32_t pid;
	const char *host; /* the relay's own, or NULL */
};

void syslog_parse(struct syslog_entry *entry, const char *datagram, size_t length,
		  const struct syslog_arrival *arrival);
/* Its name, or NULL if there is no such facility. */
const char *syslog_facility(uint64_t number);

#endif /* WEIR_SYSLOG_PARSE_H */
