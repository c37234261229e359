// SPDX-License-Identifier: MIT
/* From weir's records to Kafka's batches. Each byte is copied once, from the log to the response. */
#include <sys/param.h>

#include "unpack.h"
#include "writer.h"

/* A batch of this size is still in the processor's cache when its CRC is computed. */
#define BATCH_SIZE (64 << 10)

static inline uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline size_t varint_size(int64_t value)
{
	return (70 - __builtin_clzll(zigzag(value) | 1)) / 7;
}

static inline char *put_varint(char *at, int64_t value)
{
	uint64_t rest = zigzag(value);

	for (; rest >= 0x80; rest >>= 7)
		*at++ = (char)(rest | 0x80);
	*at++ = (char)rest;
	return at;
}

static inline size_t field_size(const void *bytes, size_t length)
{
	return bytes ? varint_size(length) + length : 1;
}

static inline char *put_field(char *at, const void *bytes, size_t length)
{
	return bytes ? mempcpy(put_varint(at, length), bytes, length) : put_varint(at, -1);
}

static size_t header_size(const struct weir_header *header)
{
	return field_size(header->name, header->name_length) +
	       field_size(header->value, header->value_length);
}

static size_t headers_size(const struct weir_record *record)
{
	struct weir_header header;
	size_t place = 0, size = varint_size(record->header_count);

	while (weir_record_header(record, &place, &header) > 0)
		size += header_size(&header);
	return size;
}

/* False unless they end at @end: a direct producer can change them after they were measured. */
static bool put_headers(char *at, const char *end, const struct weir_record *record)
{
	struct weir_header header;
	size_t place = 0;

	for (uint32_t i = 0; i < record->header_count; i++) {
		if (weir_record_header(record, &place, &header) <= 0 ||
		    header_size(&header) > (size_t)(end - at))
			return false;
		at = put_field(at, header.name, header.name_length);
		at = put_field(at, header.value, header.value_length);
	}
	return at == end;
}

/* Of its key, value and headers. */
static inline size_t contents_size(const struct weir_record *record)
{
	return field_size(record->key, record->key_length) +
	       field_size(record->value, record->value_length) +
	       (record->header_count ? headers_size(record) : 1);
}

size_t record_size(const struct weir_record *record)
{
	return contents_size(record) + 4;
}

static void close_batch(struct batch_writer *writer)
{
	struct batch_header *header = (void *)(writer->data + writer->start);
	size_t size = writer->length - writer->start;

	*header = (struct batch_header){
		.base_offset = htobe64(writer->base_offset),
		.length = htobe32(size - BATCH_PREFIX),
		.leader_epoch = htobe32(writer->epoch),
		.magic = BATCH_MAGIC,
		.attributes = htobe16(writer->has_event_time ? 0 : BATCH_LOG_APPEND_TIME),
		.last_offset_delta = htobe32(writer->last_offset - writer->base_offset),
		.base_timestamp = htobe64(writer->base_timestamp),
		.max_timestamp = htobe64(writer->max_timestamp),
		.producer_id = UINT64_MAX,
		.producer_epoch = UINT16_MAX,
		.base_sequence = UINT32_MAX,
		.count = htobe32(writer->count),
	};
	header->crc = htobe32(batch_crc(header, size));
	writer->records += writer->count;
	writer->count = 0;
}

static void open_batch(struct batch_writer *writer, const struct weir_record *record,
		       int64_t timestamp)
{
	if (writer->count)
		close_batch(writer);
	writer->start = writer->length;
	writer->length += sizeof(struct batch_header);
	writer->epoch = record->epoch;
	writer->has_event_time = record->flags & WEIR_HAS_EVENT_TIME;
	writer->base_offset = record->offset;
	writer->base_timestamp = timestamp;
	writer->max_timestamp = timestamp;
}

/* A batch with LogAppendTime has one timestamp for all its records. */
static inline bool may_join(const struct batch_writer *writer, const struct weir_record *record,
			    int64_t timestamp)
{
	return writer->count && (writer->length - writer->start < BATCH_SIZE || writer->is_uncut) &&
	       record->epoch == writer->epoch &&
	       record->offset - writer->base_offset <= INT32_MAX &&
	       (record->flags & WEIR_HAS_EVENT_TIME) == writer->has_event_time &&
	       (writer->has_event_time || timestamp == writer->base_timestamp);
}

/* Growing may copy, so allow for all the records to come being a little larger than this one. */
static void grow(struct batch_writer *writer, size_t needed, size_t size, uint64_t offset)
{
	uint64_t expected = needed +
			    MIN(writer->end - offset - 1, writer->limit) * (size + size / 4 + 4);

	writer->capacity = MAX(needed, MIN(MAX(expected, 2 * writer->capacity), writer->limit));
	writer->data = must(realloc(writer->data, writer->capacity));
}

static inline bool add_record(struct batch_writer *writer, const struct weir_record *record)
{
	int64_t timestamp = record_timestamp(record);
	bool joins = may_join(writer, record, timestamp);
	int64_t time_delta = joins ? timestamp - writer->base_timestamp : 0;
	int64_t offset_delta = joins ? record->offset - writer->base_offset : 0;
	size_t body = 1 + varint_size(time_delta) + varint_size(offset_delta) +
		      contents_size(record);
	size_t start = writer->length + (joins ? 0 : sizeof(struct batch_header));
	size_t end = start + varint_size(body) + body;
	char *at;

	if (end > (writer->length ? writer->limit : writer->first_limit))
		return false;
	if (end > writer->capacity)
		grow(writer, end, body, record->offset);
	at = put_varint(writer->data + start, body);
	*at++ = 0;
	at = put_varint(put_varint(at, time_delta), offset_delta);
	at = put_field(at, record->key, record->key_length);
	at = put_field(at, record->value, record->value_length);
	at = put_varint(at, record->header_count);
	if (record->header_count && !put_headers(at, writer->data + end, record))
		return false;
	if (!joins)
		open_batch(writer, record, timestamp);
	writer->length = end;
	writer->count++;
	writer->last_offset = record->offset;
	writer->max_timestamp = MAX(writer->max_timestamp, timestamp);
	return true;
}

int writer_add(struct batch_writer *writer, struct weir_consumer *consumer, int count)
{
	int added = 0;

	while (added < count && add_record(writer, weir_consumer_record(consumer, added)))
		added++;
	return added;
}

bool writer_has_room(const struct batch_writer *writer, size_t size)
{
	return writer->length + size <= (writer->length ? writer->limit : writer->first_limit);
}

/* Byte by byte, since another writer of the topic could forge a checksum. */
static bool unpacks_to(const struct batch_header *batch, size_t size, struct bytes records)
{
	struct bytes packed = { (const char *)(batch + 1), size - sizeof(*batch) };
	char *unpacked = must(malloc(records.length));
	ssize_t length = unpack(be16toh(batch->attributes) & BATCH_CODEC, packed, unpacked,
				records.length);
	bool is_same = (size_t)length == records.length && !memcmp(unpacked, records.data, length);

	free(unpacked);
	return is_same;
}

static bool has_same_records(const struct batch_writer *plain, const struct batch_header *batch,
			     size_t size)
{
	return !plain->start && plain->has_event_time && plain->count == be32toh(batch->count) &&
	       plain->last_offset - plain->base_offset == plain->count - 1 &&
	       (uint64_t)plain->base_timestamp == be64toh(batch->base_timestamp) &&
	       (uint64_t)plain->max_timestamp == be64toh(batch->max_timestamp) &&
	       unpacks_to(batch, size,
			  (struct bytes){ plain->data + sizeof(*batch),
					  plain->length - sizeof(*batch) });
}

bool writer_add_compressed(struct batch_writer *writer, struct batch_writer *plain,
			   const struct batch_header *batch, size_t size)
{
	bool is_same = has_same_records(plain, batch, size);
	struct batch_header *copy;

	free(plain->data);
	if (!is_same)
		return false;
	if (writer->length + size > writer->capacity) {
		writer->capacity = MAX(writer->length + size, 2 * writer->capacity);
		writer->data = must(realloc(writer->data, writer->capacity));
	}
	/* The CRC does not cover these two. */
	copy = memcpy(writer->data + writer->length, batch, size);
	copy->base_offset = htobe64(plain->base_offset);
	copy->leader_epoch = htobe32(plain->epoch);
	writer->length += size;
	writer->records += plain->count;
	writer->saved += plain->length - size;
	writer->limit -= MIN(plain->length - size, writer->limit);
	return true;
}

/* The batch is at the gap's last offset, since some clients step only past an empty batch's first. */
void writer_add_gap(struct batch_writer *writer, uint64_t next, uint32_t epoch)
{
	struct weir_record last = { .offset = next - 1,
				    .epoch = epoch,
				    .flags = WEIR_HAS_EVENT_TIME };

	if (writer->first_limit < sizeof(struct batch_header))
		return;
	writer->capacity = sizeof(struct batch_header);
	writer->data = must(realloc(writer->data, writer->capacity));
	open_batch(writer, &last, NO_TIMESTAMP);
	writer->last_offset = last.offset;
	close_batch(writer);
}

struct bytes writer_finish(struct batch_writer *writer, struct arena *arena)
{
	if (!writer->length) {
		free(writer->data);
		return bytes_of("");
	}
	if (writer->count)
		close_batch(writer);
	if (writer->capacity > 2 * writer->length) {
		writer->capacity = writer->length;
		writer->data = must(realloc(writer->data, writer->capacity));
	}
	arena_adopt(arena, writer->data, writer->capacity);
	return (struct bytes){ writer->data, writer->length };
}
