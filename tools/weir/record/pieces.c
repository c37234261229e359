// SPDX-License-Identifier: GPL-2.0
/* Collecting the pieces of split lines, and printing each line once it has ended. */
#include <sys/param.h>

#include <weir/pieces.h>

#include "../../common/system.h"
#include "message.h"
#include "pieces.h"

/* A writer may never end its line. Past either limit, the oldest line is ended where it stands. */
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

/*
 * Attestation must match too, or a forged sender could add text to a line that the kernel vouches
 * for.
 */
static bool same_sender(const struct weir_sender *a, const struct weir_sender *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->attested == b->attested &&
	       a->relayed == b->relayed &&
	       same_bytes(a->boot_id, BOOT_ID_SIZE, b->boot_id, BOOT_ID_SIZE);
}

static bool next_mark(const struct record_view *view, size_t *place, struct weir_header *header)
{
	while (view_next_header(view, place, header))
		if (weir_header_marks_line(header->name, header->name_length))
			return true;
	return false;
}

static bool same_headers(const struct record_view *a, const struct record_view *b)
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
	return line->whole.topic == topic && line->whole.partition == partition;
}

/* Also marks the partition's other lines as overtaken. */
static struct split_line *find_line(const struct pieces *pieces, const struct record_view *view)
{
	const struct weir_record *record = view->record;
	struct split_line *found = NULL;

	for (size_t i = 0; i < pieces->count; i++) {
		struct split_line *line = pieces->lines[i];
		const struct record_view whole = split_line_view(line);

		if (line->ended || !is_in(line, record->topic, record->partition))
			continue;
		line->reached = record->offset;
		if (same_sender(whole.sender, view->sender) && same_headers(&whole, view))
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

static struct split_line *begin_line(struct pieces *pieces, const struct record_view *view)
{
	const struct weir_sender *sender = view->sender;
	size_t size = sizeof(struct split_line) + sender->comm_length + sender->cgroup_length +
		      BOOT_ID_SIZE;
	struct split_line *line = must(calloc(1, size));
	char *to = line->sender_bytes;

	line->reached = view->record->offset;
	line->whole = *view->record;
	line->whole.value_length = 0;
	line->whole.flags |= view->level_prefix ? WEIR_LEVEL_PREFIX : 0;
	line->sender = *sender;
	line->sender.comm = keep_bytes(&to, sender->comm, sender->comm_length);
	line->sender.cgroup = keep_bytes(&to, sender->cgroup, sender->cgroup_length);
	line->sender.boot_id = keep_bytes(&to, sender->boot_id, BOOT_ID_SIZE);
	charge(pieces, line, size);
	*APPEND(pieces->lines, pieces->count) = line;
	return line;
}

/* Each length is read once, since a direct producer can change it. Returns the memory taken. */
static size_t copy_extras(struct piece *piece, const struct record_view *view)
{
	struct weir_record *record = &piece->record;
	struct weir_header *headers = must(calloc(record->header_count + 1, sizeof(*headers)));
	size_t size = record->key_length, place = 0, count = 0;
	char *to;

	for (; count < record->header_count && view_next_header(view, &place, &headers[count]);
	     count++)
		size += headers[count].name_length + headers[count].value_length;
	to = piece->extras = must(malloc(size + 1));
	record->key = keep_bytes(&to, record->key, record->key_length);
	for (struct weir_header *header = headers; header < headers + count; header++) {
		header->name = keep_bytes(&to, header->name, header->name_length);
		header->value = keep_bytes(&to, header->value, header->value_length);
	}
	piece->headers = headers;
	record->header_count = count;
	return size + count * sizeof(*headers);
}

static void keep_piece(struct pieces *pieces, struct split_line *line,
		       const struct record_view *view)
{
	struct piece *piece;

	/* The array doubles at each power of two. */
	if (!(line->count & (line->count - 1)))
		line->pieces =
			must(reallocarray(line->pieces, 2 * line->count + 1, sizeof(*piece)));
	piece = &line->pieces[line->count++];
	piece->record = *view->record;
	charge(pieces, line,
	       sizeof(*piece) + copy_extras(piece, view) + view->record->value_length);
	line->whole.key = line->pieces->record.key;
	line->whole.header_count = line->pieces->record.header_count;
}

static void extend_value(struct split_line *line, const struct weir_record *record)
{
	const uint32_t ending = WEIR_CONTINUED | WEIR_UNTERMINATED;
	struct weir_record *whole = &line->whole;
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

bool pieces_add(struct pieces *pieces, const struct record_view *view)
{
	const struct weir_record *record = view->record;
	struct split_line *line = find_line(pieces, view);

	if (!line && !(record->flags & WEIR_CONTINUED))
		return false;
	line = line ?: begin_line(pieces, view);
	keep_piece(pieces, line, view);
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
			return pieces->lines[i]->whole.offset;
	return UINT64_MAX;
}

void pieces_free(struct pieces *pieces)
{
	while (pieces->count)
		split_line_free(pieces->lines[--pieces->count]);
	free(pieces->lines);
	*pieces = (struct pieces){ 0 };
}

void split_line_print(const struct split_line *line, const struct record_style *style,
		      const char *topic)
{
	struct record_view view = split_line_view(line);
	struct weir_record piece = { 0 };
	const char *value = line->value;

	if (!style->json) {
		print_record(style, &view, topic);
		/* The newline may have been dropped too, and the next line must start afresh. */
		if (style->raw && marks_a_hole(split_line_last(line)))
			putchar(style->separator);
		return;
	}
	view.record = &piece;
	for (size_t i = 0; i < line->count; i++) {
		piece = line->pieces[i].record;
		piece.value = piece.value ? value : NULL;
		value += piece.value_length;
		view.headers = line->pieces[i].headers;
		print_record(style, &view, topic);
	}
	if (!(piece.flags & WEIR_CONTINUED))
		return;
	/*
	 * End an unfinished line with an empty piece. A topic that is fed this JSON has one sender
	 * for all lines, so its readers would otherwise join the next line to this one.
	 */
	piece.value = "";
	piece.value_length = 0;
	piece.flags = (piece.flags & ~WEIR_CONTINUED) | WEIR_UNTERMINATED;
	print_record(style, &view, topic);
}

void split_line_free(struct split_line *line)
{
	while (line->count--) {
		free(line->pieces[line->count].headers);
		free(line->pieces[line->count].extras);
	}
	free(line->pieces);
	free(line->value);
	free(line);
}
