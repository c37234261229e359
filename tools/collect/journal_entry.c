// SPDX-License-Identifier: GPL-2.0
/*
 * Fields whose names start with "_" are journald's own word, and the sender comes only from those.
 * syslog's fields get the headers that weir syslog gives them, and the rest keep their names.
 */
#include <sys/param.h>

#include <weir/severity.h>

#include "../common/report.h"
#include "../weir/record/log_fields.h"
#include "../weir/record/message.h"
#include "../weir/syslog/parse.h"
#include "journal_entry.h"

#define NOBODY UINT32_MAX
#define HEADER_OMITTED "weir.omitted"

static uint64_t number_of(struct text text, uint64_t otherwise)
{
	char digits[24] = "";

	if (!text.length || text.length >= sizeof(digits))
		return otherwise;
	memcpy(digits, text.bytes, text.length);
	return strspn(digits, "0123456789") == text.length ? strtoull(digits, NULL, 10) : otherwise;
}

/* A field lasts only until the next is asked for. Returns how many there are, or an errno. */
static int copy_fields(struct journal_entry *entry, sd_journal *journal)
{
	const void *field;
	size_t length;
	int result, count = 0;

	entry->length = 0;
	sd_journal_restart_data(journal);
	while ((result = sd_journal_enumerate_available_data(journal, &field, &length)) > 0) {
		size_t needed = entry->length + sizeof(length) + length;

		if (needed > entry->capacity) {
			entry->capacity = 2 * needed;
			entry->bytes = must(realloc(entry->bytes, entry->capacity));
		}
		memcpy(mempcpy(entry->bytes + entry->length, &length, sizeof(length)), field,
		       length);
		entry->length = needed;
		count++;
	}
	return result ?: count;
}

static void add_header(struct journal_entry *entry, struct text name, struct text value)
{
	entry->headers[entry->message.header_count++] =
		(struct weir_header){ name.bytes, name.length, value.bytes, value.length };
}

/* False if the field is none of the sender's. */
static bool take_of_sender(struct weir_sender *sender, struct text name, struct text value)
{
	if (text_is(name, "_PID")) {
		sender->pid = number_of(value, 0);
	} else if (text_is(name, "_UID")) {
		sender->uid = number_of(value, NOBODY);
	} else if (text_is(name, "_GID")) {
		sender->gid = number_of(value, NOBODY);
	} else if (text_is(name, "_COMM")) {
		sender->comm = value.bytes;
		sender->comm_length = value.length;
	} else if (text_is(name, "_SYSTEMD_CGROUP")) {
		sender->cgroup = value.bytes;
		sender->cgroup_length = value.length;
	} else {
		return false;
	}
	return true;
}

static void take_field(struct journal_entry *entry, struct text name, struct text value)
{
	if (take_of_sender(&entry->sender, name, value))
		return;
	if (text_is(name, "MESSAGE") && !entry->message.value) {
		entry->message.value = value.bytes;
		entry->message.value_length = value.length;
	} else if (text_is(name, "PRIORITY")) {
		add_header(entry, text_of(WEIR_HEADER_SEVERITY), value);
	} else if (text_is(name, "SYSLOG_IDENTIFIER")) {
		add_header(entry, text_of("application"), value);
	} else if (text_is(name, "SYSLOG_PID")) {
		add_header(entry, text_of("procid"), value);
	} else if (text_is(name, "SYSLOG_FACILITY") && syslog_facility(number_of(value, NOBODY))) {
		add_header(entry, text_of("facility"),
			   text_of(syslog_facility(number_of(value, 0))));
	} else {
		add_header(entry, name, value);
	}
}

/* journald cannot look up a process that has gone, but may still know its unit. */
static void complete_sender(struct journal_entry *entry)
{
	const struct weir_record record = { .header_count = entry->message.header_count };
	const struct record_view view = { .record = &record, .headers = entry->headers };
	struct text unit = view_header(&view, "_SYSTEMD_UNIT");
	struct weir_sender *sender = &entry->sender;

	if (text_is(view_header(&view, "_TRANSPORT"), "kernel"))
		*sender = (struct weir_sender){ .comm = "kernel", .comm_length = strlen("kernel") };
	if (sender->cgroup || !unit.bytes || unit.length >= sizeof(entry->cgroup))
		return;
	entry->cgroup[0] = '/';
	memcpy(entry->cgroup + 1, unit.bytes, unit.length);
	sender->cgroup = entry->cgroup;
	sender->cgroup_length = unit.length + 1;
}

/* A core dump is a field too. The largest go first, and a header says so. */
static void fit_headers(struct journal_entry *entry, uint32_t max_record)
{
	struct weir_message *message = &entry->message;
	bool omitted = false;

	while (message->header_count > omitted && message_extras_length(message) > max_record / 2) {
		struct weir_header *largest = entry->headers, *last;

		last = entry->headers + message->header_count - 1;
		for (struct weir_header *header = entry->headers; header <= last - omitted;
		     header++)
			if (header->value_length > largest->value_length)
				largest = header;
		memmove(largest, largest + 1, (last - largest) * sizeof(*last));
		message->header_count--;
		if (!omitted)
			add_header(entry, text_of(HEADER_OMITTED), text_of("headers"));
		omitted = true;
	}
}

int journal_entry_read(struct journal_entry *entry, sd_journal *journal, uint32_t max_record,
		       size_t longest)
{
	int count = copy_fields(entry, journal);
	uint64_t microseconds;
	int error = count < 0 ? count : sd_journal_get_realtime_usec(journal, &microseconds);

	if (error < 0)
		return error;
	if ((size_t)count + 2 > entry->header_capacity) {
		entry->header_capacity = 2 * count + 2;
		entry->headers = must(reallocarray(entry->headers, entry->header_capacity,
						   sizeof(*entry->headers)));
	}
	entry->sender = (struct weir_sender){ .uid = NOBODY, .gid = NOBODY };
	entry->message = WEIR_INIT(weir_message, .headers = entry->headers,
				   .flags = WEIR_HAS_EVENT_TIME | WEIR_TO_PARTITION,
				   .event_time = (int64_t)(microseconds * 1000));
	for (const char *at = entry->bytes; count--;) {
		const char *field = at + sizeof(size_t), *equals;
		size_t length;

		memcpy(&length, at, sizeof(length));
		at = field + length;
		equals = memchr(field, '=', length);
		if (equals)
			take_field(entry, (struct text){ field, equals - field },
				   (struct text){ equals + 1, at - equals - 1 });
	}
	entry->message.value = entry->message.value ?: "";
	complete_sender(entry);
	if (entry->message.value_length > longest) {
		entry->message.value_length = longest;
		add_header(entry, text_of(HEADER_OMITTED), text_of("message"));
	}
	fit_headers(entry, max_record);
	return 0;
}

void journal_entry_free(struct journal_entry *entry)
{
	free(entry->bytes);
	free(entry->headers);
}
