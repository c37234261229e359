/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The one validator of weir's format, for the module, the library and the tools.
 *
 * Its input may be shared with a hostile writer, so every length is fetched
 * once and then checked. What it hands back always lies within the input.
 */
#ifndef WEIR_FORMAT_H
#define WEIR_FORMAT_H

#include <weir/env.h>

#include <linux/weir.h>
#include <linux/weir_format.h>

#define WEIR_BATCH_KNOWN \
	(WEIR_BATCH_ATTESTED | WEIR_BATCH_TRANSACTION | WEIR_BATCH_ORIGIN | WEIR_BATCH_AFTER_GAP)
#define WEIR_RECORD_KNOWN                                                                        \
	(WEIR_RECORD_NO_VALUE | WEIR_RECORD_EVENT_TIME | WEIR_RECORD_KEY | WEIR_RECORD_HEADERS | \
	 WEIR_RECORD_CONTINUED | WEIR_RECORD_UNTERMINATED)
#define WEIR_PLACEHOLDER_INFO (WEIR_RECORD_REMOVED | WEIR_RECORD_NO_VALUE)
#define WEIR_BATCH_MAX (WEIR_RECORD_MAX + WEIR_BATCH_OVERHEAD)

/* What is left to parse. */
struct weir_span {
	const __u8 *at;
	size_t left;
};

struct weir_batch_view {
	__u64 offset;
	__u64 time;
	__u32 crc;
	__u32 length;
	__u32 count;
	__u32 flags;
};

/* NULL stands for a part that is absent. */
struct weir_batch_parts {
	const struct weir_batch_transaction *transaction;
	const struct weir_batch_producer *producer;
	const struct weir_batch_origin *origin;
	const char *cgroup;
	__u32 cgroup_length;
	struct weir_span records;
};

struct weir_record_view {
	const __u8 *value;
	const __u8 *key;
	struct weir_span headers;
	__s64 event_time;
	__u32 value_length;
	__u32 key_length;
	__u32 header_count;
	__u32 extras_length;
	__u32 flags;
};

struct weir_header_view {
	const __u8 *name;
	const __u8 *value;
	__u32 name_length;
	__u32 value_length;
};

static inline __u64 weir_pad(__u64 length)
{
	return (length + 7) & ~7ULL;
}

static inline const void *weir_take(struct weir_span *span, __u64 length)
{
	const __u8 *at = span->at;

	if (length > span->left)
		return NULL;
	span->at += length;
	span->left -= length;
	return at;
}

/* Copy the next @length bytes to where no other process can change them. */
static inline bool weir_take_copy(struct weir_span *span, void *copy, size_t length)
{
	const void *at = weir_take(span, length);

	if (!at)
		return false;
	memcpy(copy, at, length);
	weir_fetched(copy);
	return true;
}

static inline bool weir_take_u32(struct weir_span *span, __u32 *value)
{
	__le32 raw;

	if (!weir_take_copy(span, &raw, sizeof(raw)))
		return false;
	*value = weir_le32(raw);
	return true;
}

/* Decode the header at @at, of a batch that may be up to @room bytes long. */
static inline bool weir_batch_parse(const void *at, size_t room, struct weir_batch_view *batch)
{
	const struct weir_batch_header *header = at;

	if (room < sizeof(*header))
		return false;
	batch->crc = weir_le32(weir_once(header->crc));
	batch->length = weir_le32(weir_once(header->length));
	batch->offset = weir_le64(weir_once(header->offset));
	batch->time = weir_le64(weir_once(header->time));
	batch->count = weir_le16(weir_once(header->count));
	batch->flags = weir_le16(weir_once(header->flags));
	return batch->count && batch->length % 8 == 0 && batch->length <= room &&
	       batch->length <= WEIR_BATCH_MAX && batch->offset < WEIR_OFFSET_MAX &&
	       batch->length >=
		       sizeof(*header) + batch->count * sizeof(struct weir_record_header) &&
	       !(batch->flags & WEIR_BATCH_REQUIRED & ~WEIR_BATCH_KNOWN);
}

/* May @batch come where the record at @offset is due? */
static inline bool weir_batch_follows(const struct weir_batch_view *batch, __u64 offset)
{
	return batch->offset == offset ||
	       (batch->offset > offset && (batch->flags & WEIR_BATCH_AFTER_GAP));
}

/* The running CRC before a batch's own bytes: a copy elsewhere will not match. */
static inline __u32 weir_batch_seed(__u64 segment_id, __u32 position)
{
	const __le64 seed[] = { weir_to_le64(segment_id), weir_to_le64(position) };

	return weir_crc32c(~0U, seed, sizeof(seed));
}

static inline __u32 weir_batch_crc(const void *at, __u32 length, __u64 segment_id, __u32 position)
{
	const size_t skip = offsetof(struct weir_batch_header, length);

	return ~weir_crc32c(weir_batch_seed(segment_id, position), (const __u8 *)at + skip,
			    length - skip);
}

/* Is @batch, whose bytes have the CRC @crc, whole but not committed? */
static inline bool weir_batch_uncommitted(const struct weir_batch_view *batch, __u32 crc)
{
	return (batch->flags & WEIR_BATCH_OPEN) && batch->crc == (crc ^ WEIR_CRC_UNCOMMITTED);
}

static inline bool weir_batch_has_producer(const struct weir_batch_view *batch)
{
	const __u32 both = WEIR_BATCH_TRANSACTION | WEIR_BATCH_PRODUCER;

	_Static_assert(sizeof(struct weir_batch_producer) == sizeof(struct weir_batch_transaction),
		       "format 1 steps over one as the other");
	return (batch->flags & both) == both;
}

/* Find the optional parts and the records of the batch that was parsed at @at. */
static inline bool weir_batch_open(const void *at, const struct weir_batch_view *batch,
				   struct weir_batch_parts *parts)
{
	struct weir_span span = { at, batch->length };

	weir_take(&span, sizeof(struct weir_batch_header));
	parts->transaction = NULL;
	parts->producer = NULL;
	parts->origin = NULL;
	parts->cgroup = NULL;
	parts->cgroup_length = 0;
	if (batch->flags & WEIR_BATCH_TRANSACTION) {
		parts->transaction = weir_take(&span, sizeof(*parts->transaction));
		if (!parts->transaction)
			return false;
		if (weir_batch_has_producer(batch)) {
			parts->producer = (const void *)parts->transaction;
			parts->transaction = NULL;
		}
	}
	if (batch->flags & WEIR_BATCH_ORIGIN) {
		parts->origin = weir_take(&span, sizeof(*parts->origin));
		if (!parts->origin)
			return false;
		parts->cgroup_length = weir_le32(weir_once(parts->origin->cgroup_length));
		parts->cgroup = weir_take(&span, weir_pad(parts->cgroup_length));
		if (!parts->cgroup || parts->cgroup_length > WEIR_CGROUP_MAX)
			return false;
	}
	parts->records = span;
	return true;
}

static inline bool weir_header_next(struct weir_span *headers, struct weir_header_view *header)
{
	if (!weir_take_u32(headers, &header->name_length) ||
	    !weir_take_u32(headers, &header->value_length))
		return false;
	header->name = weir_take(headers, header->name_length);
	if (!header->name)
		return false;
	if (header->value_length == WEIR_ABSENT) {
		header->value = NULL;
		header->value_length = 0;
		return true;
	}
	header->value = weir_take(headers, header->value_length);
	return header->value;
}

static inline bool weir_extras_parse(struct weir_span extras, struct weir_record_view *record)
{
	struct weir_header_view header;
	__le64 time;

	if (record->flags & WEIR_RECORD_EVENT_TIME) {
		if (!weir_take_copy(&extras, &time, sizeof(time)))
			return false;
		record->event_time = (__s64)weir_le64(time);
	}
	if (record->flags & WEIR_RECORD_KEY) {
		if (!weir_take_u32(&extras, &record->key_length))
			return false;
		record->key = weir_take(&extras, record->key_length);
		if (!record->key)
			return false;
	}
	if (record->flags & WEIR_RECORD_HEADERS) {
		if (!weir_take_u32(&extras, &record->header_count))
			return false;
		record->headers = extras;
		for (__u32 i = 0; i < record->header_count; i++)
			if (!weir_header_next(&extras, &header))
				return false;
		record->headers.left -= extras.left;
	}
	return extras.left < 8;
}

/* Take the extras and the value of a record whose header has been taken. */
static inline bool weir_record_body(struct weir_span *records, __u32 value_length, __u32 info,
				    struct weir_record_view *record)
{
	struct weir_span extras;

	*record = (struct weir_record_view){
		.value_length = value_length,
		.extras_length = (info >> WEIR_RECORD_EXTRAS_SHIFT) * 8,
		.flags = info & WEIR_RECORD_FLAGS,
	};
	extras.left = record->extras_length;
	extras.at = weir_take(records, extras.left);
	record->value = weir_take(records, weir_pad(record->value_length));
	if (!extras.at || !record->value)
		return false;
	if (!info)
		return true;
	if (record->flags & WEIR_RECORD_NO_VALUE) {
		if (record->value_length)
			return false;
		record->value = NULL;
		if (info == WEIR_PLACEHOLDER_INFO)
			return true;
	}
	return !(record->flags & ~WEIR_RECORD_KNOWN) && weir_extras_parse(extras, record);
}

static inline bool weir_record_next(struct weir_span *records, struct weir_record_view *record)
{
	const struct weir_record_header *header = weir_take(records, sizeof(*header));

	return header && weir_record_body(records, weir_le32(weir_once(header->value_length)),
					  weir_le32(weir_once(header->info)), record);
}

/* Is it a placeholder? The first test lets the compiler skip the second for any other record. */
static inline bool weir_record_removed(const struct weir_record_view *record)
{
	return !record->value && (record->flags & WEIR_RECORD_REMOVED);
}

/* A header as one word, with its info in the upper half. @at must be aligned to 8 bytes. */
static inline __u64 weir_header_word(const void *at)
{
	const struct {
		__aligned_le64 word;
	} *header = at;

	return weir_le64(weir_once(header->word));
}

/* Is this the name of one of the headers in <linux/weir_delay.h>? */
static inline bool weir_names_delay(const void *name, size_t length)
{
	return (length == strlen(WEIR_HEADER_DELAY) && !memcmp(name, WEIR_HEADER_DELAY, length)) ||
	       (length == strlen(WEIR_HEADER_AT) && !memcmp(name, WEIR_HEADER_AT, length));
}

static inline bool weir_headers_name_delay(struct weir_span headers)
{
	struct weir_header_view header;

	while (headers.left && weir_header_next(&headers, &header))
		if (weir_names_delay(header.name, header.name_length))
			return true;
	return false;
}

/*
 * Is @copy one record, of a size that its topic takes? 0, -EBADMSG or -EMSGSIZE; or 1 if it is, and
 * has a delay that is still to be checked.
 */
static inline int weir_record_check(struct weir_span copy, __u32 max_record)
{
	struct weir_record_view record;

	if (!weir_record_next(&copy, &record) || copy.left || weir_record_removed(&record))
		return -EBADMSG;
	if (record.value_length + record.extras_length > max_record)
		return -EMSGSIZE;
	return weir_headers_name_delay(record.headers);
}

/* Does @records hold exactly @count well-formed records? */
static inline bool weir_records_valid(struct weir_span records, __u32 count)
{
	struct weir_record_view record;

	while (count && records.left >= sizeof(struct weir_record_header)) {
		/* The info is the word's upper half, so only a bare value can pass the next test. */
		const __u64 length = weir_header_word(records.at);
		const size_t size = sizeof(struct weir_record_header) + weir_pad(length);
		const __u8 *end, *last;

		if (length >= (records.left & ~7ULL) - 7) {
			if (!weir_record_next(&records, &record))
				return false;
			count--;
			continue;
		}
		/* Records of one length need no more than that their headers be the same. */
		end = records.at + records.left;
		last = end - size;
		do
			records.at += size;
		while (--count && records.at <= last && weir_header_word(records.at) == length);
		records.left = end - records.at;
	}
	return !count && !records.left;
}

/* Kafka's rule for a topic's name. @name need not end within @size bytes. */
static inline bool weir_name_valid(const char *name, size_t size)
{
	size_t length = strnlen(name, size);

	if (!length || length == size || length > WEIR_NAME_MAX)
		return false;
	for (size_t i = 0; i < length; i++) {
		char c = name[i];

		if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') &&
		    c != '.' && c != '_' && c != '-')
			return false;
	}
	return strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

#endif /* WEIR_FORMAT_H */
