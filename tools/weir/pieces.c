// SPDX-License-Identifier: GPL-2.0
#include <sys/param.h>

#include <weir/pieces.h>

#include "pieces.h"

/* A writer need never end its line. Past either limit, the oldest is given as far as it got. */
#define MEMORY_MAX (64 << 20)
#define LINES_MAX 256
#define BOOT_ID_SIZE 16

static uint64_t pid_bit(const struct weir_sender *sender)
{
	return 1ULL << sender->pid % 64;
}

bool pieces_may_include(struct pieces *pieces, const struct weir_record *record)
{
	if (record->flags & WEIR_CONTINUED)
		pieces->pids |= pid_bit(weir_record_sender(record));
	return pieces->pids && pieces->pids & pid_bit(weir_record_sender(record));
}

void pieces_end_batch(struct pieces *pieces)
{
	pieces->pids = 0;
	for (size_t i = 0; i < pieces->count; i++)
		pieces->pids |= pid_bit(&pieces->lines[i]->sender);
}

static bool same_bytes(const void *a, size_t a_length, const void *b, size_t b_length)
{
	return a_length == b_length && !a == !b && (!a || !memcmp(a, b, a_length));
}

/* Attestation counts, or a claim could add text to a line that the kernel vouches for. */
static bool same_sender(const struct weir_sender *a, const struct weir_sender *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->attested == b->attested &&
	       a->relayed == b->relayed &&
	       same_bytes(a->boot_id, BOOT_ID_SIZE, b->boot_id, BOOT_ID_SIZE);
}

static bool next_mark(const struct weir_record *record, size_t *place, struct weir_header *header)
{
	while (weir_record_header(record, place, header) > 0)
		if (weir_header_marks_line(header->name, header->name_length))
			return true;
	return false;
}

static bool same_headers(const struct weir_record *a, const struct weir_record *b)
{
	size_t a_place = 0, b_place = 0;
	struct weir_header x, y;

	while (next_mark(a, &a_place, &x))
		if (!next_mark(b, &b_place, &y) ||
		    !same_bytes(x.name, x.name_length, y.name, y.name_length) ||
		    !same_bytes(x.value, x.value_length, y.value, y.value_length))
			return false;
	return !next_mark(b, &b_place, &y);
}

static bool is_in(const struct split_line *line, uint32_t topic, uint32_t partition)
{
	return line->whole.record.topic == topic && line->whole.record.partition == partition;
}

/* Also marks the partition's other lines as overtaken. */
static struct split_line *find_line(const struct pieces *pieces, const struct weir_record *record,
				    const struct weir_sender *sender)
{
	struct split_line *found = NULL;

	for (size_t i = 0; i < pieces->count; i++) {
		struct split_line *line = pieces->lines[i];

		if (line->ended || !is_in(line, record->topic, record->partition))
			continue;
		line->reached = record->offset;
		if (same_sender(&line->sender, sender) && same_headers(&line->whole.record, record))
			found = line;
		else
			line->overtaken = true;
	}
	return found;
}

static void charge(struct pieces *pieces, struct split_line *line, size_t bytes)
{
	line->memory += bytes;
	pieces->memory += bytes;
}

/* The sender is read from the batch, here and by a filter, so that is kept too. */
static struct split_line *begin_line(struct pieces *pieces, const struct weir_slot *slot,
				     const struct weir_sender *sender)
{
	struct split_line *line = must(calloc(1, sizeof(*line)));

	line->batch = memcpy(must(malloc(slot->batch_length)), slot->batch, slot->batch_length);
	line->reached = slot->record.offset;
	line->whole = *slot;
	line->whole.batch = line->batch;
	line->whole.record.value_length = 0;
	weir_slot_sender(&line->whole, !sender->attested && !sender->relayed, &line->sender);
	charge(pieces, line, slot->batch_length);
	*APPEND(pieces->lines, pieces->count) = line;
	return line;
}

static void keep_piece(struct pieces *pieces, struct split_line *line, const struct weir_slot *slot)
{
	size_t size = slot->headers_length + slot->record.key_length;
	struct piece *piece;

	/* Doubles at each power of two. */
	if (!(line->count & (line->count - 1)))
		line->pieces =
			must(reallocarray(line->pieces, 2 * line->count + 1, sizeof(*piece)));
	piece = &line->pieces[line->count++];
	*piece = (struct piece){ *slot, must(malloc(size + 1)) };
	piece->slot.headers = piece->extras;
	if (slot->headers_length)
		memcpy(piece->extras, slot->headers, slot->headers_length);
	if (slot->record.key)
		piece->slot.record.key = memcpy(piece->extras + slot->headers_length,
						slot->record.key, slot->record.key_length);
	line->whole.headers = line->pieces->slot.headers;
	line->whole.record.key = line->pieces->slot.record.key;
	charge(pieces, line, sizeof(*piece) + size + slot->record.value_length);
}

static void extend_value(struct split_line *line, const struct weir_record *record)
{
	const uint32_t ending = WEIR_CONTINUED | WEIR_UNTERMINATED;
	struct weir_record *whole = &line->whole.record;
	size_t length = whole->value_length + record->value_length;

	if (length >= line->capacity) {
		line->capacity = 2 * length + 1;
		line->value = must(realloc(line->value, line->capacity));
	}
	if (record->value_length)
		memcpy(line->value + whole->value_length, record->value, record->value_length);
	whole->value = line->value;
	whole->value_length = length;
	whole->flags &= ~ending;
	whole->flags |= marks_a_hole(record) ? WEIR_CONTINUED : record->flags & ending;
}

bool pieces_add(struct pieces *pieces, const struct weir_record *record,
		const struct weir_sender *sender)
{
	const struct weir_slot *slot = (const struct weir_slot *)record;
	struct split_line *line = find_line(pieces, record, sender);

	if (!line && !(record->flags & WEIR_CONTINUED))
		return false;
	line = line ?: begin_line(pieces, slot, sender);
	keep_piece(pieces, line, slot);
	extend_value(line, record);
	line->grew_at = steady_time();
	line->ended = !(record->flags & WEIR_CONTINUED);
	if (!line->ended && (pieces->memory > MEMORY_MAX || pieces->count > LINES_MAX))
		pieces->lines[0]->ended = true;
	return true;
}

void pieces_give_up(struct pieces *pieces, uint32_t topic, uint32_t partition)
{
	for (size_t i = 0; i < pieces->count; i++)
		if (partition == WEIR_ALL_PARTITIONS || is_in(pieces->lines[i], topic, partition))
			pieces->lines[i]->ended = true;
}

void pieces_give_up_stale(struct pieces *pieces, int64_t since)
{
	for (size_t i = 0; i < pieces->count; i++)
		if (pieces->lines[i]->grew_at <= since)
			pieces->lines[i]->ended = true;
}

struct split_line *pieces_take(struct pieces *pieces)
{
	for (size_t i = 0; i < pieces->count; i++) {
		struct split_line *line = pieces->lines[i];

		if (!line->ended)
			continue;
		memmove(pieces->lines + i, pieces->lines + i + 1,
			(--pieces->count - i) * sizeof(void *));
		pieces->memory -= line->memory;
		return line;
	}
	return NULL;
}

uint64_t pieces_first_held(const struct pieces *pieces, const struct weir_record *record)
{
	for (size_t i = 0; i < pieces->count; i++)
		if (is_in(pieces->lines[i], record->topic, record->partition))
			return pieces->lines[i]->whole.record.offset;
	return UINT64_MAX;
}

void pieces_free(struct pieces *pieces)
{
	while (pieces->count)
		split_line_free(pieces->lines[--pieces->count]);
	free(pieces->lines);
	*pieces = (struct pieces){ 0 };
}

/* A copy has one sender for all lines, so the next would be joined to one that has no end. */
static void print_hole(const struct split_line *line, const struct record_style *style,
		       const char *topic)
{
	struct weir_slot slot = line->pieces[line->count - 1].slot;

	slot.record.value = "";
	slot.record.value_length = 0;
	slot.record.flags = (slot.record.flags & ~WEIR_CONTINUED) | WEIR_UNTERMINATED;
	print_record(style, &slot.record, topic, &line->sender);
}

void split_line_print(const struct split_line *line, const struct record_style *style,
		      const char *topic)
{
	const char *value = line->value;

	if (!style->json) {
		print_record(style, &line->whole.record, topic, &line->sender);
		/* Its newline may have gone with the rest, and the next line is not its end. */
		if (style->raw && marks_a_hole(split_line_last(line)))
			putchar(style->separator);
		return;
	}
	for (size_t i = 0; i < line->count; i++) {
		struct weir_slot slot = line->pieces[i].slot;

		if (slot.record.value)
			slot.record.value = value;
		value += slot.record.value_length;
		print_record(style, &slot.record, topic, &line->sender);
	}
	if (split_line_last(line)->flags & WEIR_CONTINUED)
		print_hole(line, style, topic);
}

void split_line_free(struct split_line *line)
{
	while (line->count)
		free(line->pieces[--line->count].extras);
	free(line->pieces);
	free(line->batch);
	free(line->value);
	free(line);
}
