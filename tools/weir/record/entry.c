// SPDX-License-Identifier: GPL-2.0
/* Copying a line, with its headers and its sender. */
#include "../../common/report.h"
#include "entry.h"
#include "json.h"
#include "log_fields.h"
#include "message.h"

static size_t headers_size(const struct record_view *view)
{
	struct weir_header header;
	size_t size = 0, place = 0;

	while (view_next_header(view, &place, &header))
		size += header.name_length + header.value_length;
	return size;
}

struct log_entry *entry_copy(const struct record_view *view, uint64_t last_offset)
{
	const struct weir_record *record = view->record;
	const struct weir_sender *sender = view->sender;
	size_t room = record->header_count ? headers_size(view) : 0, place = 0, count = 0;
	size_t size = sizeof(struct log_entry) + record->header_count * sizeof(struct weir_header) +
		      room + record->value_length + record->key_length + sender->comm_length +
		      sender->cgroup_length;
	struct log_entry *entry = must(malloc(size));
	char *to = (char *)(entry->headers + record->header_count);
	struct weir_header header;

	entry->record = *record;
	entry->sender = *sender;
	entry->last_offset = last_offset;
	entry->size = size;
	entry->record.flags |= view->level_prefix ? WEIR_LEVEL_PREFIX : 0;
	entry->record.value = keep_bytes(&to, record->value, record->value_length);
	entry->record.key = keep_bytes(&to, record->key, record->key_length);
	entry->sender.comm = keep_bytes(&to, sender->comm, sender->comm_length);
	entry->sender.cgroup = keep_bytes(&to, sender->cgroup, sender->cgroup_length);
	entry->sender.boot_id = NULL;
	/* A direct producer may have made the headers longer since they were measured. */
	while (count < record->header_count && view_next_header(view, &place, &header) &&
	       header.name_length + header.value_length <= room) {
		room -= header.name_length + header.value_length;
		header.name = keep_bytes(&to, header.name, header.name_length);
		header.value = keep_bytes(&to, header.value, header.value_length);
		entry->headers[count++] = header;
	}
	entry->record.header_count = count;
	return entry;
}

json_t *entry_json(const struct record_view *view, const char *topic)
{
	int severity = log_fields_of(view).severity;
	json_t *object = record_json(view, topic);

	if (severity >= 0)
		json_put_number(object, "severity", severity);
	return object;
}
