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
void weir_frame_encode_one(const struct weir_fill *fill, void *to);

static inline u32 weir_frame_record_length(struct weir_span extras, u32 value_length)
{
	return sizeof(struct weir_record_header) + extras.left + weir_pad(value_length);
}

static inline struct weir_framed weir_frame_one(struct weir_span extras, struct weir_span head,
						const u8 *text, u32 length, u32 flags)
{
	struct weir_framed framed;

	/* With an initializer, gcc would first clear the whole with a slow string instruction. */
	framed.fill = (struct weir_fill){ weir_frame_record_length(extras, head.left + length), 1,
					  weir_frame_encode_one };
	framed.extras = extras;
	framed.head = head;
	framed.text = text;
	framed.first = length;
	framed.flags = flags;
	framed.taken = length;
	return framed;
}

/* Frame a piece of a longer line. It may stop short of the end, to keep a UTF-8 character whole. */
struct weir_framed weir_frame_piece(struct weir_span extras, struct weir_span head, const u8 *text,
				    u32 length);
/* Take the whole lines that follow the first one's newline, while they fit the batch. */
void weir_frame_add_lines(struct weir_framed *framed, u32 size, u32 max_line, u32 batch_limit);
/* Keep only the first @count records, which is at least one. */
void weir_frame_trim(struct weir_framed *framed, u32 count);
/* A record that needs no more encoding. */
struct weir_framed weir_frame_encoded(const u8 *record, u32 length);

#endif /* WEIR_FRAMING_H */
