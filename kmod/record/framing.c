// SPDX-License-Identifier: GPL-2.0
/* Framing text as records, which are measured first and later encoded straight into a chunk. */

#include <linux/kernel.h>
#include <asm/word-at-a-time.h>
#include <weir/pieces.h>

#include "record/framing.h"

/* In the result, the top bit is set in each byte that was a newline, and perhaps in others. */
static __always_inline unsigned long newline_hint(const u8 *text)
{
	unsigned long word;

	memcpy(&word, text, sizeof(word));
	return (word ^ REPEAT_BYTE('\n')) - REPEAT_BYTE(1);
}

/* memchr() goes byte by byte on most architectures. */
const u8 *weir_find_newline(const u8 *text, u32 size)
{
	const struct word_at_a_time constants = WORD_AT_A_TIME_CONSTANTS;
	const u8 *end = text + size;
	unsigned long word, bits;

	/* Skip ASCII that has no newline, four words at a time. */
	for (u32 steps = size / (4 * sizeof(word)); steps; steps--, text += 4 * sizeof(word)) {
		bits = newline_hint(text) | newline_hint(text + sizeof(word)) |
		       newline_hint(text + 2 * sizeof(word)) |
		       newline_hint(text + 3 * sizeof(word));
		if (bits & REPEAT_BYTE(0x80))
			break;
	}
	for (; end - text >= sizeof(word); text += sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		word ^= REPEAT_BYTE('\n');
		if (has_zero(word, &bits, &constants))
			return text +
			       find_zero(create_zero_mask(prep_zero_mask(word, bits, &constants)));
	}
	for (; text < end; text++)
		if (*text == '\n')
			return text;
	return NULL;
}

static u32 record_length(const struct weir_framed *framed, u32 value_length)
{
	return weir_frame_record_length(framed->extras, value_length);
}

/* Returns where the value goes, with its padding already cleared. */
static __always_inline u8 *start_record(const struct weir_framed *framed, void *to, u32 length,
					u32 flags)
{
	struct weir_record_header *header = to;

	*(u64 *)(to + record_length(framed, length) - 8) = 0;
	if (framed->extras.left) {
		flags |= WEIR_RECORD_HEADERS | framed->extras.left / 8 << WEIR_RECORD_EXTRAS_SHIFT;
		memcpy(to + sizeof(*header), framed->extras.at, framed->extras.left);
	}
	header->value_length = cpu_to_le32(length);
	header->info = cpu_to_le32(flags);
	return to + sizeof(*header) + framed->extras.left;
}

/* The length of the line at @at, whose newline is within what was taken. */
static u32 line_length(const struct weir_framed *framed, u32 at)
{
	return weir_find_newline(framed->text + at, framed->taken - at) - (framed->text + at);
}

void weir_frame_encode_one(const struct weir_fill *fill, void *to)
{
	const struct weir_framed *framed = container_of(fill, struct weir_framed, fill);
	u32 held = framed->head.left;
	u8 *value = start_record(framed, to, held + framed->first, framed->flags);

	if (held)
		memcpy(value, framed->head.at, held);
	if (framed->first)
		memcpy(value + held, framed->text, framed->first);
}

static void encode_lines(const struct weir_fill *fill, void *to)
{
	const struct weir_framed *framed = container_of(fill, struct weir_framed, fill);

	weir_frame_encode_one(fill, to);
	to += record_length(framed, framed->head.left + framed->first);
	for (u32 at = framed->first + 1; at < framed->taken;) {
		u32 length = line_length(framed, at);

		memcpy(start_record(framed, to, length, 0), framed->text + at, length);
		to += record_length(framed, length);
		at += length + 1;
	}
}

struct weir_framed weir_frame_piece(struct weir_span extras, struct weir_span head, const u8 *text,
				    u32 length)
{
	u32 total = head.left + length, count = min_t(u32, total, WEIR_UTF8_TAIL_MAX);
	u8 last[WEIR_UTF8_TAIL_MAX];

	for (u32 i = 0, at = total - count; i < count; i++, at++)
		last[i] = at < head.left ? head.at[at] : text[at - head.left];
	/* A record too small for one character must still take something. */
	total = total - weir_utf8_unfinished(last, count) ?: total;
	head.left = min_t(u32, head.left, total);
	return weir_frame_one(extras, head, text, total - head.left, WEIR_RECORD_CONTINUED);
}

void weir_frame_add_lines(struct weir_framed *framed, u32 size, u32 max_line, u32 batch_limit)
{
	framed->fill.encode = encode_lines;
	while (framed->taken < size) {
		const u8 *line = framed->text + framed->taken;
		const u8 *newline = weir_find_newline(line, size - framed->taken);

		if (!newline || newline - line > max_line ||
		    framed->fill.length + record_length(framed, newline - line) > batch_limit)
			return;
		framed->fill.length += record_length(framed, newline - line);
		framed->fill.count++;
		framed->taken += newline - line + 1;
	}
}

void weir_frame_trim(struct weir_framed *framed, u32 count)
{
	u32 at = framed->first + 1;

	if (count >= framed->fill.count)
		return;
	framed->fill.length = record_length(framed, framed->head.left + framed->first);
	for (framed->fill.count = 1; framed->fill.count < count; framed->fill.count++) {
		u32 length = line_length(framed, at);

		framed->fill.length += record_length(framed, length);
		at += length + 1;
	}
	framed->taken = at;
}

static void copy_record(const struct weir_fill *fill, void *to)
{
	memcpy(to, container_of(fill, struct weir_framed, fill)->text, fill->length);
}

struct weir_framed weir_frame_encoded(const u8 *record, u32 length)
{
	return (struct weir_framed){ .fill = { length, 1, copy_record }, .text = record };
}
