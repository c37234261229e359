/* SPDX-License-Identifier: GPL-2.0 */
/* A syslog datagram as a message. This does no I/O, allocates nothing, and cannot fail. */
#ifndef WEIR_SYSLOG_PARSE_H
#define WEIR_SYSLOG_PARSE_H

#include <weir.h>

/* severity and facility, which every message has, and which come first. */
#define SYSLOG_PRIORITY_HEADERS 2
#define SYSLOG_HEADERS_MAX 7

struct syslog_entry {
	/* Points into @headers and the datagram. Its value is always the datagram's tail. */
	struct weir_message message;
	struct weir_header headers[SYSLOG_HEADERS_MAX];
};

/*
 * RFC 3164 times have neither year nor zone. They are taken to be near @now, in seconds since
 * 1970, and @east seconds ahead of UTC.
 */
void syslog_parse(struct syslog_entry *entry, const char *datagram, size_t length, int64_t now,
		  long east);

#endif /* WEIR_SYSLOG_PARSE_H */
