/* SPDX-License-Identifier: GPL-2.0 */
/* Measuring and copying the parts of a message. */
#ifndef WEIR_RECORD_MESSAGE_H
#define WEIR_RECORD_MESSAGE_H

#include <weir.h>
#include <weir/format.h>

/* What the event time, key and headers of @message take of a topic's max_record. */
static inline uint64_t message_extras_length(const struct weir_message *message)
{
	uint64_t length = message->flags & WEIR_HAS_EVENT_TIME ? sizeof(__le64) : 0;

	length += message->key ? sizeof(__le32) + message->key_length : 0;
	length += message->header_count ? sizeof(__le32) : 0;
	for (size_t i = 0; i < message->header_count; i++)
		length += 2 * sizeof(__le32) + message->headers[i].name_length +
			  message->headers[i].value_length;
	return weir_pad(length);
}

/* Copy @bytes to *@to, and advance that. Returns the copy, or NULL for NULL. */
static inline const void *keep_bytes(char **to, const void *bytes, size_t length)
{
	char *kept = *to;

	if (!bytes)
		return NULL;
	*to = mempcpy(kept, bytes, length);
	return kept;
}

#endif /* WEIR_RECORD_MESSAGE_H */
