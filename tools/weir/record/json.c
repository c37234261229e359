// SPDX-License-Identifier: GPL-2.0
/* What consume --json prints and produce --json reads. */
#include <resolv.h>

#include <weir/sender.h>

#include "../../common/parse.h"
#include "../../common/report.h"
#include "json.h"

static json_t *header_pairs(const struct record_view *view)
{
	json_t *pairs = must(json_array());
	struct weir_header header;
	size_t place = 0;

	while (view_next_header(view, &place, &header))
		json_push(pairs, json_pack("[oo]", json_bytes(header.name, header.name_length),
					   json_bytes(header.value, header.value_length)));
	return pairs;
}

/*
 * The headers as an object, or as pairs if a name is repeated, is not UTF-8, or has a NUL, which
 * many parsers refuse.
 */
static json_t *headers_json(const struct record_view *view)
{
	json_t *object = must(json_object());
	struct weir_header header;
	size_t place = 0;

	while (view_next_header(view, &place, &header)) {
		if (memchr(header.name, 0, header.name_length) ||
		    json_object_getn(object, header.name, header.name_length) ||
		    json_object_setn_new(object, header.name, header.name_length,
					 json_bytes(header.value, header.value_length))) {
			json_decref(object);
			return header_pairs(view);
		}
	}
	return object;
}

static json_t *sender_json(const struct weir_sender *sender)
{
	json_t *object = must(json_object());
	size_t unit_length;
	const char *unit = weir_sender_unit(sender, &unit_length);

	json_put_number(object, "pid", sender->pid);
	json_put_number(object, "uid", sender->uid);
	json_put_number(object, "gid", sender->gid);
	json_put(object, "comm", json_bytes(sender->comm, sender->comm_length));
	json_put(object, "cgroup", json_bytes(sender->cgroup, sender->cgroup_length));
	json_put(object, "unit", json_bytes(unit, unit_length));
	json_put(object, "attested", json_boolean(sender->attested));
	json_put(object, "relayed", json_boolean(sender->relayed));
	return object;
}

/* The id is a string, since many parsers would round so large a number. */
static json_t *producer_json(const struct weir_batch_producer *producer)
{
	return json_pack("{sosisI}", "id",
			 json_sprintf("%" PRIu64, (uint64_t)weir_le64(producer->id)), "epoch",
			 weir_le16(producer->epoch), "first_sequence",
			 (json_int_t)weir_le32(producer->sequence));
}

json_t *record_json(const struct record_view *view, const char *topic)
{
	const struct weir_record *record = view->record;
	json_t *object = must(json_object());

	json_put(object, "topic", json_string(topic));
	json_put_number(object, "partition", record->partition);
	json_put_number(object, "offset", record->offset);
	json_put(object, "timestamp", json_string(time_words(record->time).text));
	if (record->flags & WEIR_HAS_EVENT_TIME)
		json_put(object, "event_time", json_string(time_words(record->event_time).text));
	json_put(object, "key", json_bytes(record->key, record->key_length));
	json_put(object, "value", json_bytes(record->value, record->value_length));
	json_put(object, "headers", headers_json(view));
	if (record->flags & WEIR_CONTINUED)
		json_put(object, "continued", json_true());
	if (record->flags & WEIR_UNTERMINATED)
		json_put(object, "unterminated", json_true());
	json_put(object, "sender", sender_json(view->sender));
	if (view->producer && view->producer->id)
		json_put(object, "producer", producer_json(view->producer));
	return object;
}

static bool refuse(struct parsed_message *parsed, const char *field, const char *problem)
{
	snprintf(parsed->problem, sizeof(parsed->problem), "\"%.64s\" %s", field, problem);
	return false;
}

/* The decoded bytes replace the text in @string, and so live as long as the object. */
static bool decode_base64(json_t *string)
{
	size_t length = json_string_length(string);
	unsigned char *bytes = must(malloc(length + 1));
	const char *text = json_string_value(string);
	int decoded = strlen(text) == length ? b64_pton(text, bytes, length + 1) : -1;
	bool done = decoded >= 0 && !json_string_setn_nocheck(string, (char *)bytes, decoded);

	free(bytes);
	return done;
}

static bool read_bytes(struct parsed_message *parsed, const char *field, json_t *value,
		       const void **bytes, size_t *length)
{
	json_t *encoded = json_object_size(value) == 1 ? json_object_get(value, "base64") : NULL;

	if (json_is_string(encoded)) {
		if (!decode_base64(encoded))
			return refuse(parsed, field, "is not valid base64");
		value = encoded;
	} else if (!json_is_string(value) && !json_is_null(value)) {
		return refuse(parsed, field, "must be a string, null or {\"base64\": \"...\"}");
	}
	*bytes = json_string_value(value);
	*length = json_string_length(value);
	return true;
}

void add_parsed_header(struct parsed_message *parsed, const struct weir_header *header)
{
	size_t count = parsed->message.header_count++;

	/* The array doubles at each power of two. */
	if (!(count & (count - 1)))
		parsed->headers =
			must(reallocarray(parsed->headers, 2 * count + 1, sizeof(*header)));
	parsed->headers[count] = *header;
	parsed->message.headers = parsed->headers;
}

static bool read_header(struct parsed_message *parsed, const char *name, size_t name_length,
			json_t *value)
{
	struct weir_header header = { .name = name, .name_length = name_length };

	if (!read_bytes(parsed, name, value, &header.value, &header.value_length))
		return false;
	add_parsed_header(parsed, &header);
	return true;
}

static bool read_headers(struct parsed_message *parsed, json_t *headers)
{
	static const char shape[] = "must be an object, or a list of [name, value] pairs";

	if (!json_is_object(headers) && !json_is_array(headers))
		return refuse(parsed, "headers", shape);
	for (void *at = json_object_iter(headers); at; at = json_object_iter_next(headers, at))
		if (!read_header(parsed, json_object_iter_key(at), json_object_iter_key_len(at),
				 json_object_iter_value(at)))
			return false;

	for (size_t i = 0; i < json_array_size(headers); i++) {
		json_t *pair = json_array_get(headers, i);
		const void *name;
		size_t length;

		if (json_array_size(pair) != 2 || json_is_null(json_array_get(pair, 0)))
			return refuse(parsed, "headers", shape);
		if (!read_bytes(parsed, "headers", json_array_get(pair, 0), &name, &length) ||
		    !read_header(parsed, name, length, json_array_get(pair, 1)))
			return false;
	}
	return true;
}

static bool read_flag(struct parsed_message *parsed, const char *field, json_t *value,
		      uint32_t flag)
{
	if (json_is_true(value))
		parsed->message.flags |= flag;
	return json_is_boolean(value) || refuse(parsed, field, "must be true or false");
}

static bool read_partition(struct parsed_message *parsed, json_t *value)
{
	json_int_t partition = json_integer_value(value);

	if (!json_is_integer(value) || partition < 0)
		return refuse(parsed, "partition", "must be a whole number, 0 or more");
	parsed->message.partition = partition < UINT32_MAX ? partition : UINT32_MAX;
	parsed->message.flags |= WEIR_TO_PARTITION;
	return true;
}

static bool set_event_time(struct weir_message *message, json_t *value)
{
	const char *text = json_string_value(value);
	int64_t time;

	if (!text || strlen(text) != json_string_length(value) || !read_date(text, &time))
		return false;
	message->event_time = time;
	message->flags |= WEIR_HAS_EVENT_TIME;
	return true;
}

static bool read_event_time(struct parsed_message *parsed, json_t *value)
{
	return set_event_time(&parsed->message, value) ||
	       refuse(parsed, "event_time", "must be a time like \"2025-03-01T14:00:00Z\"");
}

/* A copy is appended at a new time, so the original's lives on as its event time. */
static void keep_timestamp(struct parsed_message *parsed, json_t *value)
{
	if (!value || json_is_null(value) || parsed->message.flags & WEIR_HAS_EVENT_TIME)
		return;
	parsed->kept_timestamp = set_event_time(&parsed->message, value);
	parsed->unread_timestamp = !parsed->kept_timestamp;
}

static bool read_field(struct parsed_message *parsed, const char *field, json_t *value)
{
	/* The topic assigns these fields itself. */
	static const char *const ignored[] = { "topic", "offset", "timestamp", "sender",
					       "producer" };
	struct weir_message *message = &parsed->message;
	bool is_null = json_is_null(value);

	if (!strcmp(field, "value"))
		return read_bytes(parsed, field, value, &message->value, &message->value_length);
	if (!strcmp(field, "key"))
		return read_bytes(parsed, field, value, &message->key, &message->key_length);
	if (!strcmp(field, "headers"))
		return is_null || read_headers(parsed, value);
	if (!strcmp(field, "partition"))
		return is_null || read_partition(parsed, value);
	if (!strcmp(field, "event_time"))
		return is_null || read_event_time(parsed, value);
	if (!strcmp(field, "continued"))
		return is_null || read_flag(parsed, field, value, WEIR_CONTINUED);
	if (!strcmp(field, "unterminated"))
		return is_null || read_flag(parsed, field, value, WEIR_UNTERMINATED);
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		if (!strcmp(field, ignored[i]))
			return true;
	return refuse(parsed, field,
		      "is no field of a record; to store whole lines of JSON, leave out --json");
}

bool message_from_json(struct parsed_message *parsed, const char *text, size_t length)
{
	json_error_t error;
	json_t *object = json_loadb(text, length,
				    JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY,
				    &error);

	*parsed = (struct parsed_message){ .message = WEIR_INIT(weir_message), .object = object };
	if (!object) {
		snprintf(parsed->problem, sizeof(parsed->problem),
			 "bad JSON at column %d: %s (one object a line is expected)", error.column,
			 error.text);
		return false;
	}
	if (!json_is_object(object)) {
		snprintf(parsed->problem, sizeof(parsed->problem), "%s",
			 "expected an object, such as {\"value\": \"...\"}");
		return false;
	}
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		if (!read_field(parsed, json_object_iter_key(at), json_object_iter_value(at)))
			return false;
	keep_timestamp(parsed, json_object_get(object, "timestamp"));
	return true;
}

void release_parsed(struct parsed_message *parsed)
{
	json_decref(parsed->object);
	free(parsed->headers);
}
