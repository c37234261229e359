/* SPDX-License-Identifier: GPL-2.0 */
/* Where weir ship sends its batches. */
#ifndef WEIR_SHIP_SINK_H
#define WEIR_SHIP_SINK_H

#include "../common/util.h"
#include "../weir/record/entry.h"

/* A line, or the notice of a loss, on its way. */
struct item {
	struct log_entry *entry;
	const char *topic;
	uint64_t topic_id;
	/* Once it is settled, the group has finished its partition before this. */
	uint64_t commit_to;
	bool is_notice;
};

enum verdict {
	ACCEPTED, /* but perhaps with some @rejected */
	REFUSED, /* for something in the batch, so that a part of it may do */
	UNAVAILABLE, /* for now */
	FAILED, /* whatever is sent, until somebody changes something */
};

struct answer {
	enum verdict verdict;
	uint64_t rejected; /* nobody knows which */
	int64_t retry_after_ms; /* or 0 */
	char reason[512]; /* with ACCEPTED, a warning or empty */
};

struct sink {
	void (*send)(struct sink *sink, const struct item *items, size_t count,
		     struct answer *answer);
	void (*close)(struct sink *sink);
	int64_t timeout_ms;
};

struct otlp_options {
	const char *url;
	const char *header_file;
	const char *ca_file;
	const char *certificate_file;
	const char *key_file;
	bool plain; /* no gzip */
};

/* A bad option ends the program. */
struct sink *otlp_sink_open(const struct otlp_options *options, int64_t timeout_ms);
struct sink *command_sink_open(char **argv, int64_t timeout_ms);

#define set_answer(answer, verdict_, ...) \
	((answer)->verdict = (verdict_),  \
	 snprintf((answer)->reason, sizeof((answer)->reason), __VA_ARGS__))

#endif /* WEIR_SHIP_SINK_H */
