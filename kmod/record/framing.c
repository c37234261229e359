// SPDX-License-Identifier: GPL-2.0
/* Cutting text into records, which are measured first and later encoded straight into a chunk. */

#include <linux/kernel.h>
#include <asm/word-at-a-time.h>
#include <weir/pieces.h>

#include "cut.h"

/* memchr() goes byte by byte on most architectures. */
const u8 *weir_find_newline(const u8 *text, u32 size)
{
	const struct word_at_a_time constants = WORD_AT_A_TIME_CONSTANTS;
	unsigned long word, bits;

	for (; size >= sizeof(word); text += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		word ^= REPEAT_BYTE('\n');
		if (has_zero(word, &bits, &constants))
			return text +
			       find_zero(create_zero_mask(prep_zero_mask(word, bits, &constants)));
	}
	return memchr(text, '\n', size);
}

static u32 record_length(const struct weir_cut *cut, u32 value_length)
{
	return sizeof(struct weir_record_header) + cut->extras.left + weir_pad(value_length);
}

/* Returns where the value goes, with its padding already cleared. */
static u8 *start_record(const struct weir_cut *cut, void *to, u32 length, u32 flags)
{
	struct weir_record_header *header = to;

	*(u64 *)(to + record_length(cut, length) - 8) = 0;
	if (cut->extras.left) {
		flags |= WEIR_RECORD_HEADERS | cut->extras.left / 8 << WEIR_RECORD_EXTRAS_SHIFT;
		memcpy(to + sizeof(*header), cut->extras.at, cut->extras.left);
	}
	header->value_length = cpu_to_le32(length);
	header->info = cpu_to_le32(flags);
	return to + sizeof(*header) + cut->extras.left;
}

/* Of the line at @at, which has its newline within what was taken. */
static u32 line_length(const struct weir_cut *cut, u32 at)
{
	return weir_find_newline(cut->text + at, cut->taken - at) - (cut->text + at);
}

static void encode_lines(const struct weir_fill *fill, void *to)
{
	const struct weir_cut *cut = container_of(fill, struct weir_cut, fill);
	u32 held = cut->head.left;
	u8 *value = start_record(cut, to, held + cut->first, cut->flags);

	if (held)
		memcpy(value, cut->head.at, held);
	if (cut->first)
		memcpy(value + held, cut->text, cut->first);
	to += record_length(cut, held + cut->first);

	for (u32 at = cut->first + 1; at < cut->taken;) {
		u32 length = line_length(cut, at);

		memcpy(start_record(cut, to, length, 0), cut->text + at, length);
		to += record_length(cut, length);
		at += length + 1;
	}
}

struct weir_cut weir_cut_one(struct weir_span extras, struct weir_span head, const u8 *text,
			     u32 length, u32 flags)
{
	struct weir_cut cut = {
		.extras = extras,
		.head = head,
		.text = text,
		.first = length,
		.flags = flags,
		.taken = length,
	};

	cut.fill = (struct weir_fill){ record_length(&cut, head.left + length), 1, encode_lines };
	return cut;
}

struct weir_cut weir_cut_piece(struct weir_span extras, struct weir_span head, const u8 *text,
			       u32 length)
{
	u32 total = head.left + length, count = min_t(u32, total, WEIR_UTF8_TAIL_MAX);
	u8 last[WEIR_UTF8_TAIL_MAX];

	for (u32 i = 0, at = total - count; i < count; i++, at++)
		last[i] = at < head.left ? head.at[at] : text[at - head.left];
	/* A record too small for one character must still take something. */
	total = total - weir_utf8_unfinished(last, count) ?: total;
	head.left = min_t(u32, head.left, total);
	return weir_cut_one(extras, head, text, total - head.left, WEIR_RECORD_CONTINUED);
}

void weir_cut_add_lines(struct weir_cut *cut, u32 size, u32 max_line, u32 batch_limit)
{
	for (cut->taken++; cut->taken < size;) {
		const u8 *line = cut->text + cut->taken;
		const u8 *newline = weir_find_newline(line, size - cut->taken);

		if (!newline || newline - line > max_line ||
		    cut->fill.length + record_length(cut, newline - line) > batch_limit)
			return;
		cut->fill.length += record_length(cut, newline - line);
		cut->fill.count++;
		cut->taken += newline - line + 1;
	}
}

void weir_cut_trim(struct weir_cut *cut, u32 count)
{
	u32 at = cut->first + 1;

	if (count >= cut->fill.count)
		return;
	cut->fill.length = record_length(cut, cut->head.left + cut->first);
	for (cut->fill.count = 1; cut->fill.count < count; cut->fill.count++) {
		u32 length = line_length(cut, at);

		cut->fill.length += record_length(cut, length);
		at += length + 1;
	}
	cut->taken = at;
}

static void copy_record(const struct weir_fill *fill, void *to)
{
	memcpy(to, container_of(fill, struct weir_cut, fill)->text, fill->length);
}

struct weir_cut weir_cut_encoded(const u8 *record, u32 length)
{
	return (struct weir_cut){ .fill = { length, 1, copy_record }, .text = record };
}
