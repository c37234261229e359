/* SPDX-License-Identifier: GPL-2.0 */
/* What a record says of itself as a line of a log: its time, severity, program and message. */
#ifndef WEIR_RECORD_LOG_FIELDS_H
#define WEIR_RECORD_LOG_FIELDS_H

#include "../../common/util.h"
#include "view.h"

#define HEADER_PATH "path"
/* As under systemd, a line that states no severity is "info". */
#define USUAL_SEVERITY 6
#define SEVERITIES 8
/* How much later than its stated time a record may be shown: see log_time(). */
#define LOG_TIME_SLACK_NS (2 * NS_PER_SECOND)

struct text {
	const char *bytes; /* NULL if there is none */
	size_t length;
};

struct log_fields {
	int severity; /* or -1 */
	bool has_severity_header;
	bool is_drop_notice;
	struct text message; /* the value, without a prefix that gave the severity */
	struct text application;
	struct text path;
	struct text stream;
};

extern const char *const severity_names[SEVERITIES];

/* Of several headers with one name the last counts, as in a filter. */
struct log_fields log_fields_of(const struct record_view *view);
struct text view_header(const struct record_view *view, const char *name);
/* The header "application", or else the name of the file that it came from, or else the comm. */
struct text log_program(const struct log_fields *fields, const struct weir_sender *sender);
/* A digit or a name; otherwise -1. */
int severity_of_text(const char *text, size_t length);

static inline struct text text_of(const char *string)
{
	return (struct text){ string, strlen(string) };
}

static inline bool text_is(struct text text, const char *string)
{
	return text.bytes && text.length == strlen(string) &&
	       !memcmp(text.bytes, string, text.length);
}

/*
 * When it happened: its event time, or else its append. syslog() states whole seconds, so an append
 * just after such a time says more.
 */
static inline int64_t log_time(const struct weir_record *record)
{
	uint64_t later = (uint64_t)record->time - (uint64_t)record->event_time;

	if (!(record->flags & WEIR_HAS_EVENT_TIME) ||
	    (later < LOG_TIME_SLACK_NS && !(record->event_time % NS_PER_SECOND)))
		return record->time;
	return record->event_time;
}

#endif /* WEIR_RECORD_LOG_FIELDS_H */
