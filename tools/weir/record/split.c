// SPDX-License-Identifier: GPL-2.0
/* Cutting a line between its UTF-8 characters, as the module does for write(). */
#include <errno.h>

#include <weir/pieces.h>

#include "message.h"
#include "split.h"

int send_in_pieces(struct weir_producer *producer, const struct weir_message *message,
		   uint32_t max_record)
{
	uint64_t extras = message_extras_length(message);
	size_t room = max_record - extras, left = message->value_length;
	struct weir_message piece;

	if (extras + left <= max_record)
		return weir_producer_send_message(producer, message);
	if (extras >= max_record)
		return -EMSGSIZE;
	piece = *message;
	piece.flags = (piece.flags & ~WEIR_UNTERMINATED) | WEIR_CONTINUED;
	while (left > room) {
		int error;

		piece.value_length = room - weir_utf8_unfinished(piece.value, room) ?: room;
		error = weir_producer_send_message(producer, &piece);
		if (error)
			return error;
		piece.value = (const char *)piece.value + piece.value_length;
		left -= piece.value_length;
	}
	piece.flags = message->flags;
	piece.value_length = left;
	return weir_producer_send_message(producer, &piece);
}
