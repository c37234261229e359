// SPDX-License-Identifier: GPL-2.0
/* A syslog datagram. Nothing of it may be made up, and what comes out can be sent. */
#include "../../../tools/weir/syslog/parse.h"
#include "fuzz/poll_batch.h"

/* 2025-03-01T14:00:00Z */
#define NOW 1740837600

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct syslog_entry entry;
	const struct weir_message *message = &entry.message;
	struct weir_span head;
	struct poll_batch polled;

	syslog_parse(&entry, (const char *)data, size,
		     &(struct syslog_arrival){ NOW, 3600, 12, "here" });
	CHECK(message->value_length <= size);
	head = (struct weir_span){ data, (const uint8_t *)message->value - data };
	CHECK(head.left <= size - message->value_length);
	/* Only a terminator can be missing after it. */
	CHECK(size - message->value_length - head.left <= sizeof("\r\n"));
	CHECK(message->header_count >= SYSLOG_PRIORITY_HEADERS);
	CHECK(message->header_count <= SYSLOG_HEADERS_MAX);

	/* The other headers come before the value, in order and with no byte shared. */
	for (size_t i = SYSLOG_PRIORITY_HEADERS; i < message->header_count; i++) {
		const struct weir_header *header = &message->headers[i];

		CHECK(header->value_length && lies_in(head, header->value, header->value_length));
		weir_take(&head, (const uint8_t *)header->value + header->value_length - head.at);
	}
	poll_batch_message(&polled, message, "");
	poll_batch_end(&polled);
	return message->header_count > SYSLOG_PRIORITY_HEADERS;
}
