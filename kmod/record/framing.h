/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_FRAMING_H
#define WEIR_FRAMING_H

#include <weir/format.h>

#include "record/chunk.h"

/*
 * Text that is measured as records but not yet encoded. The first record is @head followed by
 * @first bytes of @text. Each further line of @text, up to @taken, is another.
 */
struct weir_framed {
	struct weir_fill fill;
	struct weir_span extras; /* headers, which each of them gets */
	struct weir_span head;
	const u8 *text;
	u32 first;
	u32 flags; /* of the first */
	u32 taken; /* of @text, with newlines */
};

const u8 *weir_find_newline(const u8 *text, u32 size);
struct weir_framed weir_frame_one(struct weir_span extras, struct weir_span head, const u8 *text,
				  u32 length, u32 flags);
/* Frame a piece of a longer line. It may stop short of the end, to keep a UTF-8 character whole. */
struct weir_framed weir_frame_piece(struct weir_span extras, struct weir_span head, const u8 *text,
				    u32 length);
/* Take the first record's newline, and the whole lines that follow while they fit the batch. */
void weir_frame_add_lines(struct weir_framed *framed, u32 size, u32 max_line, u32 batch_limit);
/* Keep only the first @count records, which is at least one. */
void weir_frame_trim(struct weir_framed *framed, u32 count);
/* A record that needs no more encoding. */
struct weir_framed weir_frame_encoded(const u8 *record, u32 length);

#endif /* WEIR_FRAMING_H */
