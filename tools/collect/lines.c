// SPDX-License-Identifier: GPL-2.0
/*
 * Nothing is held between two reads. What cannot be sent yet, such as an unfinished line or a stack
 * trace that may go on, stays beyond the position and is read again.
 */
#include <sys/param.h>

#include <weir/pieces.h>

#include "../common/system.h"
#include "../weir/record/log_fields.h"
#include "lines.h"

#define CHUNK_MAX (1 << 20)
/* A stack trace is taken as whole once its file has been quiet for this long. */
#define TRACE_WAIT_NS NS_PER_SECOND
/* So many NULs at the start of a line are a hole, as a writer without O_APPEND leaves. */
#define HOLE_MIN 16

struct chunk {
	struct line_reader *reader;
	struct log_file *file;
	struct weir_message message;
	const char *start;
	const char *end;
	bool is_full; /* the file has more than there was room for */
};

static bool starts_with(const char *text, const char *end, const char *prefix, size_t length)
{
	return (size_t)(end - text) >= length && !memcmp(text, prefix, length);
}

#define STARTS_WITH(text, end, literal) starts_with(text, end, literal, sizeof(literal) - 1)

/* Why a file that starts so has no lines to collect, or NULL. */
static const char *find_fault(const char *text, const char *end)
{
	if (STARTS_WITH(text, end, "\xff\xfe") || STARTS_WITH(text, end, "\xfe\xff"))
		return "it is UTF-16; convert it with iconv";
	if (STARTS_WITH(text, end, "\x1f\x8b\x08") || STARTS_WITH(text, end, "\x28\xb5\x2f\xfd") ||
	    STARTS_WITH(text, end, "\xfd\x37zXZ") || STARTS_WITH(text, end, "\x04\x22\x4d\x18") ||
	    (STARTS_WITH(text, end, "BZh") && STARTS_WITH(text + 4, MAX(end, text + 4), "1AY&SY")))
		return "it is compressed";
	return NULL;
}

static void send_line(struct chunk *chunk, const char *text, size_t length, uint32_t flags)
{
	chunk->message.value = text;
	chunk->message.value_length = length;
	chunk->message.flags = WEIR_TO_PARTITION | flags;
	output_line(chunk->reader->output, &chunk->message);
	chunk->file->position.mid_line = flags & WEIR_CONTINUED;
}

/* The length of the line at @text, without the CR before its @newline. */
static size_t line_length(const char *text, const char *newline)
{
	return newline - text - (newline > text && newline[-1] == '\r');
}

/* Send the whole lines from @text to before @end as one record. */
static void send_joined(struct chunk *chunk, const char *text, const char *end)
{
	char *to = chunk->reader->joined;

	while (text < end) {
		const char *newline = memchr(text, '\n', end - text);

		to = mempcpy(to, text, line_length(text, newline));
		*to++ = '\n';
		text = newline + 1;
	}
	send_line(chunk, chunk->reader->joined, to - 1 - chunk->reader->joined, 0);
}

static bool goes_on(const struct line_reader *reader, const char *text, const char *newline)
{
	if (reader->first_line)
		return !regex_matches(reader->first_line, text, line_length(text, newline));
	return *text == ' ' || *text == '\t' || STARTS_WITH(text, newline, "Caused by: ");
}

/* Is what lies at the end of the file all that there will be of its record? */
static bool trace_has_ended(const struct chunk *chunk)
{
	return !chunk->reader->output->follow ||
	       llabs(wall_time() - chunk->file->status.modified) > TRACE_WAIT_NS;
}

/* Where the record ends whose first line ends before @next; NULL if that is not known yet. */
static const char *find_trace_end(const struct chunk *chunk, const char *first, const char *next)
{
	const char *newline;

	while ((newline = memchr(next, '\n', chunk->end - next))) {
		if (!goes_on(chunk->reader, next, newline))
			return next;
		next = newline + 1;
	}
	if (chunk->is_full)
		return first == chunk->start ? next : NULL;
	return trace_has_ended(chunk) ? next : NULL;
}

static const char *skip_hole(const struct chunk *chunk, const char *text)
{
	const char *after = text;

	while (after < chunk->end && !*after)
		after++;
	/* Leave enough of it that the next read knows the rest for a hole. */
	if (after == chunk->end)
		return MAX(text, after - MIN(after - text, HOLE_MIN));
	return after - text >= HOLE_MIN || (text == chunk->start && !chunk->file->position.offset) ?
		       after :
		       text;
}

/* The bytes from @text on have no newline. Returns how far they were sent. */
static const char *send_unfinished(struct chunk *chunk, const char *text)
{
	size_t length = chunk->end - text;

	if (text != chunk->start)
		return text;
	if (chunk->is_full) {
		length -= text[length - 1] == '\r' ?
				  1 :
				  weir_utf8_unfinished((const __u8 *)text, length);
		send_line(chunk, text, length, WEIR_CONTINUED);
		return text + length;
	}
	if (!length || !log_file_is_complete(chunk->file))
		return text;
	send_line(chunk, text, length, WEIR_UNTERMINATED);
	return chunk->end;
}

/* Returns how far it came. */
static const char *send_lines(struct chunk *chunk)
{
	const struct line_reader *reader = chunk->reader;
	bool joins = reader->joins_indented || reader->first_line;
	const char *text = chunk->start;

	if (!chunk->file->position.offset && STARTS_WITH(text, chunk->end, "\xef\xbb\xbf"))
		return text + 3;
	while (text < chunk->end && !output_is_full(reader->output)) {
		const char *newline, *end;

		if (!*text && !chunk->file->position.mid_line)
			text = skip_hole(chunk, text);
		newline = memchr(text, '\n', chunk->end - text);
		if (!newline)
			return send_unfinished(chunk, text);
		end = joins ? find_trace_end(chunk, text, newline + 1) : newline + 1;
		if (!end)
			break;
		if (end == newline + 1)
			send_line(chunk, text, line_length(text, newline), 0);
		else
			send_joined(chunk, text, end);
		text = end;
	}
	return text;
}

static ssize_t refuse(struct log_file *file, const char *why, int error)
{
	if (!file->unreadable)
		note("passing over %s: %s", file->path, why);
	file->unreadable = true;
	return error;
}

/* A sparse file may be far larger than its disk, so its holes are not even read. */
static bool leap_over_hole(struct log_file *file)
{
	uint64_t from = file->position.offset;
	off_t data = lseek(file->fd, (off_t)from, SEEK_DATA);
	uint64_t to = data >= 0 ? (uint64_t)data : errno == ENXIO ? UINT64_MAX : from;
	struct position after = file->position;

	to = MIN(to, file->status.size);
	if (to - from < CHUNK_MAX || !position_take(&after, file->fd, to - HOLE_MIN) ||
	    !position_fits(&file->position, file->fd))
		return false;
	if (!file->advanced)
		file->committed = file->position;
	file->position = after;
	file->advanced = file->dirty = true;
	return true;
}

ssize_t read_lines(struct line_reader *reader, struct log_file *file)
{
	const struct weir_header path = { HEADER_PATH, strlen(HEADER_PATH), file->origin,
					  strlen(file->origin) };
	size_t tail = position_tail_length(&file->position), passed;
	size_t room = MIN(reader->output->limit, CHUNK_MAX);
	uint64_t left = file->status.size - file->position.offset;
	struct chunk chunk = {
		.reader = reader,
		.file = file,
		.message =
			WEIR_INIT(weir_message, .headers = &path, .header_count = 1,
				  .partition = weir_key_partition(path.value, path.value_length,
								  reader->output->info.partitions)),
		.is_full = left > room,
	};
	ssize_t length;

	if (left > CHUNK_MAX && leap_over_hole(file))
		return 1;
	reader->buffer = reader->buffer ?: must(malloc(TAIL_MAX + CHUNK_MAX));
	reader->joined = reader->joined ?: must(malloc(CHUNK_MAX));
	length = pread(file->fd, reader->buffer, tail + MIN(left, room),
		       (off_t)(file->position.offset - tail));
	if (length < 0)
		return refuse(file, strerror(errno), -EIO);
	/* One read has the old bytes and the new, so a truncation since the scan shows here. */
	if ((size_t)length < tail + MIN(left, room) ||
	    weir_checksum(0, reader->buffer, tail) != file->position.tail_crc) {
		file->checked = false;
		return 0;
	}
	chunk.start = reader->buffer + tail;
	chunk.end = reader->buffer + length;
	if (!file->position.offset && find_fault(chunk.start, chunk.end))
		return refuse(file, find_fault(chunk.start, chunk.end),
			      *chunk.start == '\xff' || *chunk.start == '\xfe' ? -EILSEQ :
										 -ENOEXEC);

	if (!file->advanced)
		file->committed = file->position;
	passed = send_lines(&chunk) - chunk.start;
	position_advance(&file->position, chunk.start, passed);
	file->advanced |= passed > 0;
	file->dirty |= passed > 0;
	return (ssize_t)passed;
}

void line_reader_free(struct line_reader *reader)
{
	free(reader->buffer);
	free(reader->joined);
	regex_free(reader->first_line);
}
