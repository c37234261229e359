/* SPDX-License-Identifier: GPL-2.0 */
/* A topic that the relay writes to. What it cannot take is counted, and never waited for long. */
#ifndef WEIR_SYSLOG_WRITER_H
#define WEIR_SYSLOG_WRITER_H

#include "../../common/util.h"
#include "parse.h"

/* The longest that a send or a close waits. A healthy disk catches up with a burst in this time. */
#define WRITER_TIMEOUT_MS 250

enum loss_cause {
	LOST_FULL,
	LOST_UNAVAILABLE,
	LOST_SIZE,
	LOSS_CAUSES
};

/* The empty record that ends a message whose later pieces were lost. It owns its bytes. */
struct line_end {
	struct weir_message message;
	struct weir_header headers[SYSLOG_HEADERS_MAX];
	struct weir_sender sender;
	uint64_t topic_id;
	char bytes[];
};

/* Set @topic, set @fd to -1, and zero the rest. It must not move once it is open. */
struct topic_writer {
	const char *topic;
	int fd; /* negative while the topic is away */
	uint32_t max_record;
	uint64_t topic_id;
	bool is_queue;
	/* If not NULL, this record is sent before any other message. */
	struct line_end *owed_end;
	/* The producer is used only if the relay lacks the privilege to name senders. */
	struct weir_producer *producer;
	uint64_t receipts_owed;
	uint64_t records_in_flight; /* the same, but a notice counts as the records it reports */

	/* Lost records that no notice in the topic has reported yet. */
	uint64_t lost[LOSS_CAUSES];
	int64_t next_notice;
};

int writer_open(struct topic_writer *writer);
void writer_close(struct topic_writer *writer);
/* @whole is stored instead if @message's headers are too large for the topic. */
void writer_send(struct topic_writer *writer, const struct weir_message *message,
		 const struct weir_message *whole, const struct weir_sender *sender);
/* Collect receipts, and tell of losses. True if it should be called again soon. */
bool writer_poll(struct topic_writer *writer);
/*
 * Closes it for good, once its receipts are in or at @deadline. Fails, and says so, if there are
 * losses that the topic does not show.
 */
int writer_finish(struct topic_writer *writer, int64_t deadline);

#endif /* WEIR_SYSLOG_WRITER_H */
