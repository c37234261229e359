// SPDX-License-Identifier: GPL-2.0
/* A .log file, read by the validator alone and by the library's cursor, which must agree. */
#include <weir/sender.h>

#include "fuzz/poll_batch.h"

SEALS_ITS_INPUT;

static void check_sender(const struct weir_record *record, struct weir_span batch)
{
	const struct weir_sender *sender = weir_record_sender(record);
	size_t length;
	const char *unit = weir_sender_unit(sender, &length);

	CHECK(lies_in(batch, sender->comm, sender->comm_length));
	CHECK(lies_in(batch, sender->cgroup, sender->cgroup_length));
	CHECK(lies_in(batch, unit, length));
	CHECK(sender->cgroup_length <= WEIR_CGROUP_MAX);
}

static void check_records(struct poll_batch *polled, struct weir_span batch,
			  struct weir_span records, uint64_t offset)
{
	struct weir_record_view view;

	for (; weir_record_next(&records, &view); offset++) {
		const struct weir_record *record;

		if (weir_record_removed(&view))
			continue;
		record = poll_batch_next(polled);
		CHECK(lies_in(batch, view.value, view.value_length));
		CHECK(lies_in(batch, view.key, view.key_length));
		CHECK(lies_in(batch, view.headers.at, view.headers.left));
		CHECK(record && record->offset == offset);
		CHECK(record->value == view.value && record->key == view.key);
		CHECK_EQ(0, (uintptr_t)record->value % 8);
		check_sender(record, batch);
		check_printing(record);
	}
}

static bool parse(const char *name, struct weir_span file)
{
	struct weir_segment_name segment;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;
	struct weir_span rest = file;
	struct poll_batch polled;
	uint64_t due;

	if (!weir_segment_name_parse(name, &segment) ||
	    !weir_batch_parse(file.at, file.left, &batch))
		return false;
	CHECK(!strcmp(name, path_of(WEIR_SEGMENT_NAME, segment.partition, segment.sequence,
				    segment.id, segment.suffix)
				    .text));
	due = batch.offset;
	poll_batch_begin(&polled, file, segment.id, due);
	while (weir_batch_parse(rest.at, rest.left, &batch) && weir_batch_follows(&batch, due) &&
	       batch.crc == weir_batch_crc(rest.at, batch.length, segment.id, rest.at - file.at) &&
	       weir_batch_open(rest.at, &batch, &parts) &&
	       weir_records_valid(parts.records, batch.count)) {
		const struct weir_span bytes = { weir_take(&rest, batch.length), batch.length };

		CHECK(bytes.at && lies_in(bytes, parts.records.at, parts.records.left));
		check_records(&polled, bytes, parts.records, batch.offset);
		due = batch.offset + batch.count;
	}
	CHECK(!poll_batch_next(&polled));
	return all_zeros(rest.at, rest.left);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return parse_each_file(data, size, parse);
}
