// SPDX-License-Identifier: GPL-2.0
/* The numbers are those of opentelemetry-proto 1.x, and the names its semantic conventions'. */
#include <sys/param.h>
#include <sys/utsname.h>

#include <weir/sender.h>
#include <weir/severity.h>

#include "../common/report.h"
#include "otlp_logs.h"

/* clang-format off */
enum { REQUEST_RESOURCE_LOGS = 1 };
enum { RESOURCE_LOGS_RESOURCE = 1, RESOURCE_LOGS_SCOPE_LOGS };
enum { RESOURCE_ATTRIBUTES = 1 };
enum { SCOPE_LOGS_SCOPE = 1, SCOPE_LOGS_RECORDS };
enum { SCOPE_NAME = 1, SCOPE_VERSION };
enum { LOG_TIME = 1, LOG_SEVERITY_NUMBER, LOG_SEVERITY_TEXT, LOG_BODY = 5, LOG_ATTRIBUTES,
       LOG_OBSERVED_TIME = 11 };
enum { PAIR_KEY = 1, PAIR_VALUE };
enum { VALUE_STRING = 1, VALUE_BOOL, VALUE_INT, VALUE_BYTES = 7 };
enum { RESPONSE_PARTIAL_SUCCESS = 1 };
enum { PARTIAL_REJECTED = 1, PARTIAL_MESSAGE };
enum { STATUS_MESSAGE = 2 };
/* clang-format on */

#define WARNING 4
/* Further headers are left out, since each is compared with all that follow it. */
#define HEADERS_MAX 1024

/* By syslog's severity, as in appendix B of the logs' data model. */
static const uint8_t severity_numbers[SEVERITIES] = { 21, 19, 18, 17, 13, 10, 9, 5 };

/* The attributes that no header may pass for. */
static const char *const own_attributes[] = { "weir.topic",	"weir.partition", "weir.offset",
					      "log.record.uid", "log.file.path",  "log.iostream" };

/* A receiver refuses the whole request for one string that is not UTF-8. */
static void put_value(struct protobuf *out, unsigned int field, struct text text)
{
	size_t value = protobuf_begin(out, field);

	if (text.bytes)
		protobuf_put_bytes(out,
				   is_utf8(text.bytes, text.length) ? VALUE_STRING : VALUE_BYTES,
				   text);
	protobuf_end(out, value);
}

static void put_text(struct protobuf *out, unsigned int field, struct text key, struct text text)
{
	size_t pair = protobuf_begin(out, field);

	protobuf_put_bytes(out, PAIR_KEY, key);
	put_value(out, PAIR_VALUE, text);
	protobuf_end(out, pair);
}

static void put_if_any(struct protobuf *out, unsigned int field, const char *key, struct text text)
{
	if (text.length)
		put_text(out, field, text_of(key), text);
}

static void put_number(struct protobuf *out, unsigned int field, const char *key, unsigned int type,
		       uint64_t number)
{
	size_t pair = protobuf_begin(out, field), value;

	protobuf_put_bytes(out, PAIR_KEY, text_of(key));
	value = protobuf_begin(out, PAIR_VALUE);
	protobuf_put_varint(out, type, number);
	protobuf_end(out, value);
	protobuf_end(out, pair);
}

/* A collected file's service is the file, and not the collector that sent its lines. */
static struct text service_of(const struct log_entry *entry)
{
	const struct record_view view = entry_view(entry);
	const struct log_fields fields = log_fields_of(&view);
	struct text unit;

	unit.bytes = weir_sender_unit(&entry->sender, &unit.length);
	if (!unit.bytes || !weir_unit_has_type(unit.bytes, unit.length, ".service") ||
	    (fields.path.bytes &&
	     text_is((struct text){ entry->sender.comm, entry->sender.comm_length },
		     "weir-collect")))
		return log_program(&fields, &entry->sender);
	return (struct text){ unit.bytes, unit.length - strlen(".service") };
}

static void put_resource(struct protobuf *out, const struct log_entry *entry, const char *host)
{
	const unsigned int field = RESOURCE_ATTRIBUTES;
	const struct weir_sender *sender = &entry->sender;
	size_t resource = protobuf_begin(out, RESOURCE_LOGS_RESOURCE);
	struct text unit, service = service_of(entry);

	unit.bytes = weir_sender_unit(sender, &unit.length);
	put_if_any(out, field, "service.name",
		   service.length ? service : text_of("unknown_service"));
	put_if_any(out, field, "host.name", text_of(host));
	put_if_any(out, field, "systemd.unit", unit);
	put_if_any(out, field, "process.executable.name",
		   (struct text){ sender->comm, sender->comm_length });
	put_if_any(out, field, "process.linux.cgroup",
		   (struct text){ sender->cgroup, sender->cgroup_length });
	if (sender->pid)
		put_number(out, field, "process.pid", VALUE_INT, sender->pid);
	if (sender->uid != UINT32_MAX) {
		put_number(out, field, "process.real_user.id", VALUE_INT, sender->uid);
		put_number(out, field, "weir.sender.gid", VALUE_INT, sender->gid);
	}
	put_number(out, field, "weir.sender.attested", VALUE_BOOL, sender->attested);
	put_number(out, field, "weir.sender.relayed", VALUE_BOOL, sender->relayed);
	protobuf_end(out, resource);
}

static struct text name_of(const struct weir_header *header)
{
	return (struct text){ header->name, header->name_length };
}

/* A key must be text, and appear once. As in a filter, the last of several counts. */
static void put_header(struct protobuf *out, const struct weir_header *header,
		       const struct weir_header *end)
{
	struct text name = name_of(header), value = { header->value, header->value_length };
	bool is_taken = !name.length || text_is(name, "weir.key");
	char *escaped, *key;

	for (const struct weir_header *later = header + 1; later < end; later++)
		if (weir_same_text(name.bytes, name.length, later->name, later->name_length))
			return;
	for (size_t i = 0; i < ARRAY_SIZE(own_attributes); i++)
		is_taken |= text_is(name, own_attributes[i]);
	if (!is_taken && is_utf8(name.bytes, name.length)) {
		put_text(out, LOG_ATTRIBUTES, name, value);
		return;
	}
	escaped = escape_text(name.bytes, name.length);
	key = format_text("header.%s", escaped);
	put_text(out, LOG_ATTRIBUTES, text_of(key), value);
	free(key);
	free(escaped);
}

static void put_attributes(struct protobuf *out, const struct item *item,
			   const struct log_fields *fields)
{
	const struct weir_record *record = &item->entry->record;
	const struct weir_header *header = item->entry->headers,
				 *end = header + record->header_count;
	char id[80];

	put_if_any(out, LOG_ATTRIBUTES, "weir.topic", text_of(item->topic));
	put_number(out, LOG_ATTRIBUTES, "weir.partition", VALUE_INT, record->partition);
	put_number(out, LOG_ATTRIBUTES, "weir.offset", VALUE_INT, record->offset);
	snprintf(id, sizeof(id), "%016" PRIx64 "-%u-%u-%" PRIu64 "%s", item->topic_id,
		 record->partition, record->epoch, record->offset, item->is_notice ? "-lost" : "");
	put_if_any(out, LOG_ATTRIBUTES, "log.record.uid", text_of(id));
	put_if_any(out, LOG_ATTRIBUTES, "log.file.path", fields->path);
	put_if_any(out, LOG_ATTRIBUTES, "log.iostream", fields->stream);
	put_if_any(out, LOG_ATTRIBUTES, "weir.key",
		   (struct text){ record->key, record->key_length });
	for (header = end - MIN(end - header, HEADERS_MAX); header < end; header++)
		if (!text_is(name_of(header), HEADER_PATH) && !text_is(name_of(header), "stream") &&
		    !(text_is(name_of(header), WEIR_HEADER_SEVERITY) && fields->severity >= 0))
			put_header(out, header, end);
}

static void put_record(struct protobuf *out, const struct item *item)
{
	const struct record_view view = entry_view(item->entry);
	const struct log_fields fields = log_fields_of(&view);
	int severity = fields.is_drop_notice && fields.severity < 0 ? WARNING : fields.severity;
	size_t record = protobuf_begin(out, SCOPE_LOGS_RECORDS);

	protobuf_put_fixed64(out, LOG_TIME, MAX(log_time(view.record), 0));
	protobuf_put_fixed64(out, LOG_OBSERVED_TIME, MAX(view.record->time, 0));
	if (severity >= 0) {
		protobuf_put_varint(out, LOG_SEVERITY_NUMBER, severity_numbers[severity]);
		protobuf_put_bytes(out, LOG_SEVERITY_TEXT, text_of(severity_names[severity]));
	}
	put_value(out, LOG_BODY, fields.message);
	put_attributes(out, item, &fields);
	protobuf_end(out, record);
}

static bool same_resource(const struct log_entry *a, const struct log_entry *b)
{
	struct text x = service_of(a), y = service_of(b);

	return weir_sender_equal(&a->sender, &b->sender) &&
	       weir_same_text(x.bytes, x.length, y.bytes, y.length);
}

void otlp_encode(struct protobuf *out, const struct item *items, size_t count)
{
	struct utsname system = { 0 };

	uname(&system);
	out->length = 0;
	for (size_t first = 0, next = 0; first < count; first = next) {
		size_t resource_logs = protobuf_begin(out, REQUEST_RESOURCE_LOGS), scope_logs,
		       scope;

		put_resource(out, items[first].entry, system.nodename);
		scope_logs = protobuf_begin(out, RESOURCE_LOGS_SCOPE_LOGS);
		scope = protobuf_begin(out, SCOPE_LOGS_SCOPE);
		protobuf_put_bytes(out, SCOPE_NAME, text_of("weir"));
		protobuf_put_bytes(out, SCOPE_VERSION, text_of(WEIR_VERSION));
		protobuf_end(out, scope);
		do
			put_record(out, &items[next++]);
		while (next < count && same_resource(items[first].entry, items[next].entry));
		protobuf_end(out, scope_logs);
		protobuf_end(out, resource_logs);
	}
}

uint64_t otlp_rejected(struct text response, struct text *message)
{
	struct text partial = protobuf_get_bytes(response, RESPONSE_PARTIAL_SUCCESS);

	*message = protobuf_get_bytes(partial, PARTIAL_MESSAGE);
	return MAX((int64_t)protobuf_get_varint(partial, PARTIAL_REJECTED), 0);
}

struct text otlp_status_message(struct text status)
{
	return protobuf_get_bytes(status, STATUS_MESSAGE);
}
