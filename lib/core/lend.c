// SPDX-License-Identifier: MIT
/*
 * Checking the batches of a cursor's extent, and lending their records.
 *
 * A direct producer can change any byte that is read here at any time. So each length is read once,
 * and checked before it is used.
 */
#include "cursor.h"

/*
 * Prefetch this many bytes ahead. Each batch's header says where the next is, so their cache misses
 * would otherwise come one after another. The prefetch stops at the published length, since the
 * producer is writing beyond it.
 */
#define READ_AHEAD 2048

static __always_inline uint32_t bytes_left(const struct weir_walk *walk)
{
	return walk->length - walk->position;
}

static __always_inline void read_ahead(const uint8_t *at, size_t left)
{
	if (left >= READ_AHEAD + WEIR_PREFETCH_BYTES)
		weir_prefetch_batch(at + READ_AHEAD, false);
}

void weir_cursor_read_ahead(const struct weir_cursor *cursor)
{
	const struct weir_walk *walk = &cursor->walk;
	const uint8_t *end = walk->at + weir_min(bytes_left(walk), READ_AHEAD);

	for (const uint8_t *at = walk->at; at < end; at += WEIR_CACHE_LINE)
		weir_prefetch(at, false);
	if (end > walk->at)
		weir_prefetch(end - 1, false);
}

static __always_inline void step_into(struct weir_walk *walk, uint32_t length, uint32_t count)
{
	walk->left = count;
	walk->at += length;
	walk->position += length;
}

/* Check the parsed full @batch, and step into it. */
static __always_inline bool open_full(struct weir_cursor *cursor,
				      const struct weir_batch_view *batch)
{
	struct weir_walk *walk = &cursor->walk;
	struct weir_batch_parts parts;

	read_ahead(walk->at, bytes_left(walk));
	if (cursor->checksummed && batch->crc != weir_batch_crc(walk->at, batch->length,
								cursor->segment_id, walk->position))
		return false;
	if (unlikely(!weir_batch_open(walk->at, batch, &parts)))
		return false;
	/* A batch is delivered whole or not at all. A lone record is checked as it is lent. */
	if (batch->count > 1 && !weir_records_valid(parts.records, batch->count))
		return false;
	walk->records = parts.records;
	walk->batch = walk->at;
	walk->batch_length = batch->length;
	walk->time = (int64_t)batch->time;
	walk->is_short = false;
	walk->due = batch->offset + batch->count;
	step_into(walk, batch->length, batch->count);
	return true;
}

static __attribute__((noinline)) bool find_reference(struct weir_cursor *cursor, uint32_t distance)
{
	struct weir_reference *reference = &cursor->reference;
	const uint8_t *at = cursor->walk.at - distance;

	if (!weir_reference_parse(at, cursor->walk.position - distance, distance, reference))
		return false;
	if (cursor->checksummed)
		reference->seed = weir_reference_seed(at, reference->prefix_length,
						      cursor->segment_id, reference->position);
	return true;
}

/* Check the CRC of the short batch at @at, and find its *@time. */
static __always_inline bool check_trailer(const struct weir_reference *reference, const uint8_t *at,
					  uint32_t length, uint64_t offset, int64_t *time)
{
	const struct weir_short_trailer *trailer =
		(const struct weir_short_trailer *)(at + length) - 1;

	*time = (int64_t)(reference->time + weir_le32(weir_once(trailer->delay)));
	return weir_le32(weir_once(trailer->crc)) ==
	       weir_short_crc(at, length, reference->seed, offset);
}

/* Step into the next batch, if it is a sound short one. */
static __always_inline bool open_short(struct weir_cursor *cursor)
{
	const struct weir_reference *reference = &cursor->reference;
	struct weir_walk *walk = &cursor->walk;
	struct weir_short_view batch;
	int64_t time;

	if (!cursor->allows_short || !weir_short_parse(walk->at, bytes_left(walk), walk->position,
						       cursor->checksummed, &batch))
		return false;
	if (!weir_reference_matches(reference, &batch, walk->position) &&
	    !find_reference(cursor, batch.distance))
		return false;
	read_ahead(walk->at, bytes_left(walk));
	time = (int64_t)reference->time;
	if (cursor->checksummed &&
	    !check_trailer(reference, walk->at, batch.length, walk->due, &time))
		return false;
	walk->records.at = walk->at;
	walk->records.left = batch.length - weir_short_trailer_length(cursor->checksummed);
	walk->batch = walk->at - batch.distance;
	walk->batch_length = reference->length;
	walk->time = time;
	walk->is_short = true;
	walk->due++;
	step_into(walk, batch.length, 1);
	return true;
}

/* Step into the next batch, if it is sound and starts with the wanted record. */
static __always_inline bool open_next(struct weir_cursor *cursor)
{
	struct weir_walk *walk = &cursor->walk;
	struct weir_batch_view batch;

	if (weir_header_word(walk->at) & weir_short_header_word(0, 0, 0))
		return walk->due == walk->next && open_short(cursor);
	return weir_batch_parse(walk->at, bytes_left(walk), &batch) && batch.offset == walk->next &&
	       open_full(cursor, &batch);
}

static __always_inline bool next_record(struct weir_walk *walk, struct weir_record_view *record)
{
	const void *header = weir_take(&walk->records, sizeof(struct weir_record_header));
	uint32_t value_length, info;
	uint64_t word;

	if (unlikely(!header))
		return false;
	word = weir_header_word(header);
	value_length = walk->is_short ? (uint16_t)word : (uint32_t)word;
	info = (word >> 32) ^ (walk->is_short ? WEIR_SHORT_BATCH : 0);
	if (unlikely(!weir_record_body(&walk->records, value_length, info, record) ||
		     (walk->left == 1 && walk->records.left)))
		return false;
	walk->left--;
	return true;
}

void weir_cursor_skip_records(struct weir_cursor *cursor)
{
	struct weir_walk *walk = &cursor->walk;
	struct weir_record_view skipped;

	if (walk->next >= walk->due)
		walk->left = 0;
	while (walk->left && walk->due - walk->left < walk->next) {
		if (!next_record(walk, &skipped)) {
			weir_cursor_note_gap(cursor, WEIR_LOSS_DAMAGE, walk->due - walk->next);
			break;
		}
	}
}

bool weir_cursor_enter_batch(struct weir_cursor *cursor)
{
	struct weir_walk *walk = &cursor->walk;
	struct weir_batch_view batch;
	bool follows;
	uint64_t lost = 1;

	if (open_short(cursor)) {
		weir_cursor_skip_records(cursor);
		return true;
	}
	follows = weir_batch_parse(walk->at, bytes_left(walk), &batch) &&
		  weir_batch_follows(&batch, walk->due);
	if (follows && open_full(cursor, &batch)) {
		walk->next = weir_max(walk->next, batch.offset);
		weir_cursor_skip_records(cursor);
		return true;
	}
	if (walk->position != cursor->checked_at)
		return false;
	/* The kernel saw nothing wrong, so the fault is in the records, or is new. */
	if (follows && batch.offset + batch.count > walk->next)
		lost = batch.offset + batch.count - walk->next;
	weir_cursor_note_gap(cursor, WEIR_LOSS_DAMAGE, lost);
	return true;
}

static __always_inline void fill_slot(struct weir_slot *slot, const struct weir_cursor *cursor,
				      const struct weir_record_view *record)
{
	const struct weir_walk *walk = &cursor->walk;

	slot->record.value = record->value;
	slot->record.value_length = record->value_length;
	slot->record.key = record->key;
	slot->record.key_length = record->key_length;
	slot->record.offset = walk->next;
	slot->record.time = walk->time;
	slot->record.event_time = record->event_time;
	slot->record.topic = cursor->topic;
	slot->record.partition = cursor->partition;
	slot->record.epoch = cursor->epoch;
	slot->record.flags = record->flags & WEIR_LENT_FLAGS;
	slot->record.header_count = record->header_count;
	slot->headers = record->headers.at;
	slot->headers_length = record->headers.left;
	slot->batch = walk->batch;
	slot->batch_length = walk->batch_length;
}

/* Two words, which the compiler keeps in one register and stores at once. */
typedef uint64_t word_pair __attribute__((vector_size(16)));

/* The fields of a slot that stay the same through a run, and its offset and time. */
struct pattern {
	word_pair key;
	word_pair offset;
	word_pair event_time;
	word_pair epoch;
	word_pair batch;
};

static __always_inline word_pair load_pair(const struct weir_slot *slot, size_t at)
{
	word_pair pair;

	memcpy(&pair, (const uint8_t *)slot + at, sizeof(pair));
	return pair;
}

static __always_inline void store_pair(struct weir_slot *slot, size_t at, word_pair pair)
{
	memcpy((uint8_t *)slot + at, &pair, sizeof(pair));
}

/*
 * Where each pair lies. With 32-bit pointers the key's pair also covers the offset, which is stored
 * after it, and the batch's covers @headers, which a record with none does not use.
 */
#define KEY_AT offsetof(struct weir_slot, record.key)
#define BATCH_AT (offsetof(struct weir_slot, cursors) - sizeof(word_pair))
#define OFFSET_AT offsetof(struct weir_slot, record.offset)
#define EVENT_TIME_AT offsetof(struct weir_slot, record.event_time)
#define EPOCH_AT offsetof(struct weir_slot, record.epoch)

static __always_inline struct pattern pattern_of(const struct weir_slot *slot)
{
	return (struct pattern){ load_pair(slot, KEY_AT), load_pair(slot, OFFSET_AT),
				 load_pair(slot, EVENT_TIME_AT), load_pair(slot, EPOCH_AT),
				 load_pair(slot, BATCH_AT) };
}

/* Fill @slot with the run's next record. */
static __always_inline void fill_from(struct weir_slot *slot, struct pattern *pattern,
				      const uint8_t *value, size_t length)
{
	pattern->offset += (word_pair){ 1, 0 };
	slot->record.value = value;
	slot->record.value_length = length;
	store_pair(slot, KEY_AT, pattern->key);
	store_pair(slot, OFFSET_AT, pattern->offset);
	store_pair(slot, EVENT_TIME_AT, pattern->event_time);
	store_pair(slot, EPOCH_AT, pattern->epoch);
	store_pair(slot, BATCH_AT, pattern->batch);
}

/* The header that comes before a record's @value. */
static __always_inline uint64_t header_of(const uint8_t *value)
{
	return weir_header_word(value - sizeof(struct weir_record_header));
}

/* Where the last of up to @room values may start, if they lie @size apart, and none past @limit. */
static __always_inline const uint8_t *last_in_run(const uint8_t *value, const uint8_t *limit,
						  uint64_t room, size_t size)
{
	return value + weir_min(limit - value, (room - 1) * size);
}

/*
 * The next two are the hot loops of a poll. Each lends a run of records that have only a value, as
 * has the one in the slot before @first. It fills slots up to @end, and stops at anything else.
 * An inner loop takes records of one length, where the processor need not wait for a header to know
 * where the next one is.
 */

/* The run is within the open full batch. Its last record is left to next_record(), to check the end. */
static __attribute__((noinline)) struct weir_slot *lend_values(struct weir_cursor *cursor,
							       struct weir_slot *first,
							       struct weir_slot *end)
{
	struct pattern pattern = pattern_of(first - 1);
	struct weir_walk *walk = &cursor->walk;
	const uint8_t *value = walk->records.at + sizeof(struct weir_record_header);
	const uint8_t *limit = walk->records.at + walk->records.left;
	struct weir_slot *slot = first;

	end = first + weir_min(end - first, walk->left - 1);
	while (slot < end && value <= limit) {
		/* The info is the word's upper half, so a record that has any fails the next test. */
		const uint64_t length = header_of(value);
		const size_t size = sizeof(struct weir_record_header) + weir_pad(length);
		const uint8_t *last;

		if (unlikely(length > (size_t)(limit - value)))
			break;
		last = last_in_run(value, limit - length, end - slot, size);
		do {
			fill_from(slot++, &pattern, value, length);
			value += size;
		} while (value <= last && header_of(value) == length);
	}
	walk->records.at = value - sizeof(struct weir_record_header);
	walk->records.left = limit - walk->records.at;
	walk->left -= slot - first;
	walk->next += slot - first;
	return slot;
}

/* The run is of short batches that have the last one's reference. */
static __always_inline struct weir_slot *lend_shorts_as(struct weir_cursor *cursor,
							struct weir_slot *first,
							struct weir_slot *end, int64_t until,
							bool checksummed)
{
	const size_t before = sizeof(struct weir_short_header);
	const size_t after = weir_short_trailer_length(checksummed);
	struct pattern pattern = pattern_of(first - 1);
	struct weir_walk *walk = &cursor->walk;
	const uint8_t *reference = walk->batch, *value = walk->at + before;
	const uint8_t *limit = reference - after +
			       weir_min(walk->at + bytes_left(walk) - reference, WEIR_SHORT_REACH);
	struct weir_slot *slot = first;

	while (slot < end && value <= limit) {
		uint64_t header = header_of(value);
		/* Another distance, or any info, leaves high bits here and fails the next test. */
		const uint64_t length = header ^
					weir_short_header_word(0, value - before - reference, 0);
		const size_t size = before + weir_pad(length) + after;
		const uint8_t *last;

		if (unlikely(length > (size_t)(limit - value)))
			break;
		last = last_in_run(value, limit - length, end - slot, size);
		do {
			int64_t time;

			if (checksummed) {
				if (unlikely(!check_trailer(&cursor->reference, value - before,
							    size, pattern.offset[0] + 1, &time) ||
					     time > until))
					goto out;
				pattern.offset[1] = time;
			}
			fill_from(slot++, &pattern, value, length);
			value += size;
			header += size << WEIR_SHORT_DISTANCE_SHIFT;
		} while (value <= last && header_of(value) == header);
		/* Or that loop keeps the previous value too, for the code below. */
		weir_hide(value);
	}
out:
	step_into(walk, value - before - walk->at, 0);
	walk->next += slot - first;
	walk->due = walk->next;
	return slot;
}

static __attribute__((noinline)) struct weir_slot *lend_shorts(struct weir_cursor *cursor,
							       struct weir_slot *slot,
							       struct weir_slot *end, int64_t until)
{
	if (cursor->checksummed)
		return lend_shorts_as(cursor, slot, end, until, true);
	return lend_shorts_as(cursor, slot, end, until, false);
}

/* Lend the run that follows the record which was just lent, if that one had only a value. */
static __always_inline struct weir_slot *lend_run(struct weir_cursor *cursor,
						  struct weir_slot *slot, struct weir_slot *end,
						  int64_t until)
{
	const struct weir_walk *walk = &cursor->walk;

	if (walk->left > 1)
		return lend_values(cursor, slot, end);
	if (walk->is_short && bytes_left(walk))
		return lend_shorts(cursor, slot, end, until);
	return slot;
}

/* It stops at anything unusual, and leaves that to weir_cursor_advance(). */
static __always_inline uint32_t lend(struct weir_cursors *cursors, struct weir_cursor *cursor,
				     struct weir_slot *slots, uint32_t room, int64_t until,
				     struct weir_admission *admission)
{
	struct weir_walk *walk = &cursor->walk;
	uint64_t stop = weir_max(weir_min(cursor->end, weir_cursor_limit(cursor)), walk->next);
	struct weir_slot *end = slots + weir_min(room, stop - walk->next);
	struct weir_slot *slot = slots;
	uint32_t from = walk->position, span;

	if (cursor->pinned && cursor->mapping_lent != cursors->poll)
		cursor->lent_from = walk->position - (walk->left ? walk->batch_length : 0);
	while (slot < end) {
		struct weir_record_view record;

		if (admission && (admission->stopped || walk->next >= stop))
			break;
		if (!walk->left &&
		    (bytes_left(walk) < sizeof(struct weir_short_header) || !open_next(cursor)))
			break;
		if (walk->time > until)
			break;
		if (!next_record(walk, &record)) {
			weir_cursor_note_gap(cursor, WEIR_LOSS_DAMAGE, walk->left);
			break;
		}
		if (unlikely(weir_record_removed(&record))) {
			walk->next++;
			end = slot + weir_min(end - slot, stop - walk->next);
			continue;
		}
		fill_slot(slot, cursor, &record);
		walk->next++;
		if (admission) {
			slot->record.generation = cursor->generation;
			slot->record.deliveries = admission->deliveries;
			slot += admission->admit(admission, &slot->record);
		} else if (++slot < end && !record.flags) {
			slot = lend_run(cursor, slot, end, until);
		}
	}
	if (admission)
		weir_cursor_publish(cursor);
	if (slot == slots)
		return 0;
	if (cursor->mapping.bytes)
		cursor->mapping_lent = cursors->poll;
	else
		cursor->buffer_lent = cursors->poll;
	span = walk->position - from;
	cursors->next_poll_ahead = bytes_left(walk) >= span + WEIR_PREFETCH_BYTES ? span : 0;
	weir_cursor_publish(cursor);
	return slot - slots;
}

static __attribute__((noinline)) uint32_t lend_admitted(struct weir_cursors *cursors,
							struct weir_cursor *cursor,
							struct weir_slot *slots, uint32_t room,
							int64_t until)
{
	return lend(cursors, cursor, slots, room, until, cursors->admission);
}

uint32_t weir_cursor_lend(struct weir_cursors *cursors, struct weir_cursor *cursor,
			  struct weir_slot *slots, uint32_t room, int64_t until)
{
	if (unlikely(cursors->admission))
		return lend_admitted(cursors, cursor, slots, room, until);
	return lend(cursors, cursor, slots, room, until, NULL);
}
