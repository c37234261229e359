// SPDX-License-Identifier: MIT
/*
 * Reading a producer's batch. The checks come in the order in which Kafka makes them, so a batch
 * with two faults gets the same error. One pass checks each record and writes it in weir's format.
 *
 * No flag of a weir record comes from the client's bytes: each follows from the fields that are
 * there. The kernel then checks the result as it does any producer's.
 */
#include <endian.h>
#include <sys/param.h>
#include <time.h>

#include <linux/weir_format.h>

#include "read.h"
#include "scratch.h"
#include "unpack.h"

/* The least that a batch's length may be, in any of Kafka's formats. */
#define SHORTEST_LENGTH 14
#define FIRST_ZSTD_VERSION 7
/* Of any codec: four bytes of zstd can stand for 128 KiB. */
#define HIGHEST_RATIO 32768
/* A record's varints are at most this long. */
#define VARINT_BYTES 5
#define VARLONG_BYTES 10
/* More than weir's format adds to a record, and to each of its headers. */
#define RECORD_GROWTH 40
#define HEADER_GROWTH 8
/* A few compressed bytes can hold many bad records, so only so many are listed. */
#define RECORD_ERRORS_MAX 1000
#define RECORD_ERRORS_ARENA_MAX (8 << 20)

#define unlikely(condition) __builtin_expect(!!(condition), 0)

static struct scratch unpacked, output;

struct input {
	const uint8_t *at, *end;
};

struct conversion {
	const struct batch_header *header;
	const struct batch_rules *rules;
	int64_t earliest, latest; /* the timestamps that are taken */
	struct arena *arena;
	struct produced_partition *response;
	struct record_error
		*record_errors; /* RECORD_ERRORS_MAX of them, or NULL before the first */
	size_t bad_records;
	bool has_bad_timestamp;
};

/* The size of the batch that @bytes start with; 0 if it is not all there, or -1 if it is none. */
static int64_t measure_batch(struct bytes bytes)
{
	const struct batch_header *header = (const void *)bytes.data;
	int64_t length;

	if (bytes.length < BATCH_PREFIX)
		return 0;
	length = (int32_t)be32toh(header->length);
	if (length < SHORTEST_LENGTH)
		return -1;
	if (bytes.length > offsetof(struct batch_header, magic) && header->magic > BATCH_MAGIC)
		return -1;
	return BATCH_PREFIX + length <= bytes.length ? (int64_t)BATCH_PREFIX + length : 0;
}

static enum codec codec_of(const struct batch_header *header)
{
	return be16toh(header->attributes) & BATCH_CODEC;
}

bool batch_is_transactional(struct bytes records)
{
	const struct batch_header *header = (const void *)records.data;

	return measure_batch(records) > 0 && header->magic == BATCH_MAGIC &&
	       (be16toh(header->attributes) & BATCH_TRANSACTIONAL);
}

int batch_find(struct bytes *records, int version)
{
	const struct batch_header *header = (const void *)records->data;
	int64_t size = measure_batch(*records), next;

	if (size < 0)
		return KAFKA_CORRUPT_MESSAGE;
	if (!size || header->magic != BATCH_MAGIC)
		return KAFKA_INVALID_RECORD;
	if (codec_of(header) >= CODEC_COUNT)
		return KAFKA_UNKNOWN_SERVER_ERROR;
	if (codec_of(header) == CODEC_ZSTD && version < FIRST_ZSTD_VERSION)
		return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
	next = measure_batch((struct bytes){ records->data + size, records->length - size });
	if (next > 0)
		return KAFKA_INVALID_RECORD;
	if (next < 0 || (size_t)size < sizeof(*header))
		return KAFKA_CORRUPT_MESSAGE;
	records->length = size;
	return 0;
}

/* Returns false, for the caller to pass on. */
static bool refuse(struct conversion *conversion, int error, const char *message)
{
	conversion->response->error_code = (int16_t)error;
	conversion->response->error_message = bytes_of(message);
	return false;
}

static bool check_header(struct conversion *conversion, struct bytes batch)
{
	const struct batch_header *header = conversion->header;
	int64_t offsets = (int32_t)be32toh(header->last_offset_delta) + 1LL;
	int32_t count = (int32_t)be32toh(header->count);

	if (header->base_offset)
		return refuse(conversion, KAFKA_INVALID_RECORD, "a batch's base offset must be 0");
	if ((int64_t)batch.length > conversion->rules->max_bytes)
		return refuse(conversion, KAFKA_MESSAGE_TOO_LARGE,
			      "the batch is over the topic's max.message.bytes");
	if (be32toh(header->crc) != batch_crc(batch.data, batch.length))
		return refuse(conversion, KAFKA_CORRUPT_MESSAGE, "the batch's CRC is wrong");
	if (count <= 0 || count != offsets)
		return refuse(conversion, KAFKA_INVALID_RECORD,
			      "a batch needs records, and an offset for each");
	if (be16toh(header->attributes) & BATCH_CONTROL)
		return refuse(conversion, KAFKA_INVALID_RECORD,
			      "a client may not write control records");
	if ((int64_t)be64toh(header->producer_id) >= 0 &&
	    (int32_t)be32toh(header->base_sequence) < 0)
		return refuse(conversion, KAFKA_INVALID_RECORD,
			      "a batch with a producer id needs a sequence number");
	return true;
}

/* An event time is in nanoseconds, which reach from 1678 to 2262. */
static void limit_timestamps(struct conversion *conversion)
{
	const int64_t reach = INT64_MAX / NS_PER_MS;
	struct timespec time;
	int64_t now;

	clock_gettime(CLOCK_REALTIME, &time);
	now = time.tv_sec * 1000LL + time.tv_nsec / NS_PER_MS;
	conversion->earliest = now - MIN(conversion->rules->before_max_ms, now + reach);
	conversion->latest = now + MIN(conversion->rules->after_max_ms, reach - now);
}

static __attribute__((cold)) void add_record_error(struct conversion *conversion, uint32_t index,
						   const char *message)
{
	if (!conversion->record_errors)
		conversion->record_errors =
			must(calloc(RECORD_ERRORS_MAX, sizeof(*conversion->record_errors)));
	if (conversion->bad_records < RECORD_ERRORS_MAX)
		conversion->record_errors[conversion->bad_records] = (struct record_error){
			.batch_index = (int32_t)index,
			.batch_index_error_message = bytes_of(message),
		};
	conversion->bad_records++;
}

/* For a record that may break one of the topic's rules. */
static __attribute__((noinline)) void check_record(struct conversion *conversion, uint32_t index,
						   bool has_key, int64_t timestamp)
{
	const struct batch_header *header = conversion->header;
	bool claims_append_time = be16toh(header->attributes) & BATCH_LOG_APPEND_TIME;
	const char *fault = NULL;

	if (conversion->rules->needs_keys && !has_key) {
		add_record_error(conversion, index, "a compacted topic needs a key in each record");
		return;
	}
	/* Kafka lets that claim pass wherever it checks the timestamp itself. */
	if (conversion->rules->log_append_time ||
	    (claims_append_time && (int64_t)be64toh(header->max_timestamp) == NO_TIMESTAMP))
		fault = claims_append_time ? "a producer may not set LogAppendTime" : NULL;
	else if (timestamp != NO_TIMESTAMP &&
		 (timestamp < conversion->earliest || timestamp > conversion->latest))
		fault = "the timestamp is out of range: see message.timestamp.before.max.ms and "
			"message.timestamp.after.max.ms, within the years 1678 to 2261";
	if (fault) {
		add_record_error(conversion, index, fault);
		conversion->has_bad_timestamp = true;
	}
}

static bool refuse_bad_records(struct conversion *conversion)
{
	struct produced_partition *response = conversion->response;
	size_t count = MIN(conversion->bad_records, RECORD_ERRORS_MAX);

	if (conversion->arena->bytes < RECORD_ERRORS_ARENA_MAX)
		memcpy(ALLOC_ITEMS(conversion->arena, response->record_errors, count),
		       conversion->record_errors, count * sizeof(*conversion->record_errors));
	return refuse(conversion,
		      conversion->has_bad_timestamp ? KAFKA_INVALID_TIMESTAMP :
						      KAFKA_INVALID_RECORD,
		      conversion->record_errors->batch_index_error_message.data);
}

static __always_inline bool take_unsigned(struct input *in, unsigned int most, uint64_t *value)
{
	if (unlikely(in->at == in->end))
		return false;
	*value = *in->at++;
	if (*value < 0x80)
		return true;
	*value &= 0x7f;
	for (unsigned int shift = 7; shift < 7 * most && in->at < in->end; shift += 7) {
		uint64_t byte = *in->at++;

		*value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

/* A varint that counts something. Any negative one becomes WEIR_ABSENT. */
static __always_inline bool take_count(struct input *in, uint32_t *count)
{
	uint64_t zigzag;

	if (!take_unsigned(in, VARINT_BYTES, &zigzag))
		return false;
	*count = zigzag & 1 ? WEIR_ABSENT : (uint32_t)zigzag >> 1;
	return true;
}

/* A length and its bytes, which may be null. */
static __always_inline bool take_bytes(struct input *in, struct bytes *bytes)
{
	uint32_t length;

	if (!take_count(in, &length))
		return false;
	*bytes = (struct bytes){};
	if (length == WEIR_ABSENT)
		return true;
	if (unlikely(length > (size_t)(in->end - in->at)))
		return false;
	*bytes = (struct bytes){ (const char *)in->at, length };
	in->at += length;
	return true;
}

static __always_inline char *put_u32(char *to, uint32_t value)
{
	value = htole32(value);
	return mempcpy(to, &value, sizeof(value));
}

/* Zero the bytes from @to up to the next multiple of eight, and perhaps some after those. */
static __always_inline char *put_padding(char *to)
{
	memset(to, 0, 8);
	return to + (-(uintptr_t)to & 7);
}

/* Returns their end, or NULL if they are malformed. */
static char *convert_headers(struct input in, uint32_t count, char *to)
{
	to = put_u32(to, count);
	while (count--) {
		struct bytes name, value;

		if (!take_bytes(&in, &name) || !name.data || !take_bytes(&in, &value))
			return NULL;
		to = put_u32(to, name.length);
		to = put_u32(to, value.data ? value.length : WEIR_ABSENT);
		to = mempcpy(to, name.data, name.length);
		if (value.data)
			to = mempcpy(to, value.data, value.length);
	}
	return in.at == in.end ? to : NULL;
}

struct kafka_record {
	int64_t timestamp;
	struct bytes key, value;
	uint32_t header_count;
	struct input headers;
	size_t length;
};

/* Kafka ignores a record's attributes and its offset too. */
static __always_inline bool take_record(struct input *records, uint64_t base_timestamp,
					struct kafka_record *record)
{
	uint64_t delta, offset;
	struct bytes body;
	struct input in;

	if (!take_bytes(records, &body) || !body.length)
		return false;
	in = (struct input){ (const uint8_t *)body.data + 1, records->at };
	if (!take_unsigned(&in, VARLONG_BYTES, &delta) ||
	    !take_unsigned(&in, VARINT_BYTES, &offset) || !take_bytes(&in, &record->key) ||
	    !take_bytes(&in, &record->value) || !take_count(&in, &record->header_count))
		return false;
	record->timestamp = (int64_t)(base_timestamp + ((delta >> 1) ^ -(delta & 1)));
	record->headers = in;
	record->length = body.length;
	return record->header_count ? record->header_count <= (size_t)(in.end - in.at) :
				      in.at == in.end;
}

/* Returns its end, or NULL if its headers are malformed. */
static __always_inline char *put_record(char *start, const struct kafka_record *record,
					bool with_time)
{
	char *extras = start + sizeof(struct weir_record_header), *to = extras;
	uint32_t info = 0;

	if (with_time) {
		uint64_t time = htole64((uint64_t)record->timestamp * NS_PER_MS);

		to = mempcpy(to, &time, sizeof(time));
		info |= WEIR_RECORD_EVENT_TIME;
	}
	if (record->key.data) {
		to = mempcpy(put_u32(to, record->key.length), record->key.data, record->key.length);
		info |= WEIR_RECORD_KEY;
	}
	if (record->header_count) {
		to = convert_headers(record->headers, record->header_count, to);
		if (!to)
			return NULL;
		info |= WEIR_RECORD_HEADERS;
	}
	to = put_padding(to);
	info |= (uint32_t)(to - extras) / 8 << WEIR_RECORD_EXTRAS_SHIFT;
	if (record->value.data)
		to = put_padding(mempcpy(to, record->value.data, record->value.length));
	else
		info |= WEIR_RECORD_NO_VALUE;
	put_u32(put_u32(start, record->value.length), info);
	return to;
}

static bool convert_records(struct conversion *conversion, struct bytes records,
			    struct converted *converted)
{
	const struct batch_header *header = conversion->header;
	const bool with_time = !conversion->rules->log_append_time;
	const bool needs_keys = conversion->rules->needs_keys;
	const bool claims_append_time = be16toh(header->attributes) & BATCH_LOG_APPEND_TIME;
	const uint64_t base_timestamp = be64toh(header->base_timestamp);
	const uint64_t earliest = conversion->earliest, span = conversion->latest - earliest;
	const uint32_t count = be32toh(header->count);
	struct input in = { (const uint8_t *)records.data,
			    (const uint8_t *)records.data + records.length };
	char *const start = scratch_get(&output), *to = start;
	uint32_t index;

	/* Until it is known, so that a refusal gives back all that may have been written. */
	converted->length = SCRATCH_SIZE;
	for (index = 0; index < count; index++) {
		struct kafka_record record;

		if (unlikely(!take_record(&in, base_timestamp, &record)))
			break;
		if (unlikely(claims_append_time || record.timestamp - earliest > span ||
			     (needs_keys && !record.key.data)))
			check_record(conversion, index, record.key.data, record.timestamp);
		if (unlikely(record.length + RECORD_GROWTH +
				     (uint64_t)record.header_count * HEADER_GROWTH >
			     (size_t)(start + SCRATCH_SIZE - to)))
			return refuse(conversion, KAFKA_MESSAGE_TOO_LARGE,
				      "the batch's records take over 64 MiB in weir's format");
		to = put_record(to, &record, with_time);
		if (unlikely(!to))
			break;
	}
	if (index < count)
		return refuse(conversion, KAFKA_INVALID_RECORD, "a record is malformed or missing");
	if (in.at != in.end)
		return refuse(conversion, KAFKA_INVALID_RECORD,
			      "the batch goes on after its last record");
	*converted = (struct converted){ .records = start, .length = to - start, .count = count };
	return !conversion->bad_records || refuse_bad_records(conversion);
}

static struct batch_digest digest_of(const char *records, size_t length)
{
	struct input in = { (const uint8_t *)records, (const uint8_t *)records + length };
	struct kafka_record first = {};

	take_record(&in, 0, &first);
	return (struct batch_digest){
		.length = length,
		.first_value_crc = weir_checksum(0, first.value.data ?: "", first.value.length),
	};
}

/* Not every codec tells how far it got with damaged input, so assume the worst. */
static size_t count_unpacked(struct bytes packed, ssize_t result)
{
	if (result == -EBADMSG)
		return MIN((uint64_t)packed.length * HIGHEST_RATIO, SCRATCH_SIZE);
	return result == -EFBIG ? SCRATCH_SIZE + 1 : (size_t)result;
}

static bool convert_packed(struct conversion *conversion, struct bytes packed,
			   struct converted *converted)
{
	char *bytes = scratch_get(&unpacked);
	ssize_t length = unpack(codec_of(conversion->header), packed, bytes, SCRATCH_SIZE);
	bool is_good = length >= 0 &&
		       convert_records(conversion, (struct bytes){ bytes, length }, converted);

	if (is_good)
		converted->digest = digest_of(bytes, length);
	scratch_put(&unpacked, length < 0 ? SCRATCH_SIZE : (size_t)length);
	converted->unpacked = count_unpacked(packed, length);
	if (length == -EFBIG)
		return refuse(conversion, KAFKA_MESSAGE_TOO_LARGE,
			      "the batch unpacks to over 64 MiB");
	/* As from Kafka. A client would send the same bytes again after CORRUPT_MESSAGE. */
	if (length < 0)
		return refuse(conversion, KAFKA_UNKNOWN_SERVER_ERROR,
			      "the batch's records cannot be unpacked");
	return is_good;
}

bool batch_convert(struct bytes batch, const struct batch_rules *rules, struct converted *converted,
		   struct arena *arena, struct produced_partition *response)
{
	const struct batch_header *header = (const void *)batch.data;
	struct bytes records = { batch.data + sizeof(*header), batch.length - sizeof(*header) };
	struct conversion conversion = {
		.header = header,
		.rules = rules,
		.arena = arena,
		.response = response,
	};
	bool is_good;

	*converted = (struct converted){};
	if (!check_header(&conversion, batch))
		return false;
	limit_timestamps(&conversion);
	is_good = codec_of(header) ? convert_packed(&conversion, records, converted) :
				     convert_records(&conversion, records, converted);
	free(conversion.record_errors);
	return is_good;
}

void batch_release(struct converted *converted)
{
	scratch_put(&output, converted->length);
	converted->records = NULL;
}
