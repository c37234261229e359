// SPDX-License-Identifier: GPL-2.0
/* A journal file, put to the validator in the order in which a replay reads it. */
#include <weir/journal.h>

#include "fuzz/fuzz.h"

SEALS_ITS_INPUT;

static bool take_batch(struct weir_span *file, uint64_t id, uint64_t stamp)
{
	struct weir_record_view record;
	struct weir_batch_parts parts;
	struct weir_batch_view batch;
	struct weir_span bytes;
	uint32_t count = 0;

	if (!weir_batch_parse(file->at, file->left, &batch))
		return false;
	bytes = (struct weir_span){ weir_take(file, batch.length), batch.length };
	CHECK(bytes.at);
	if (!weir_journal_batch_valid(bytes, batch.count, id, stamp))
		return false;
	/*
	 * Another stamp or id must fail, or a replay could apply the batch twice, or as part of
	 * another transaction.
	 */
	CHECK(!weir_journal_batch_valid(bytes, batch.count, id, stamp + 1));
	CHECK(!weir_journal_batch_valid(bytes, batch.count, id ^ 1, stamp));

	CHECK(weir_batch_open(bytes.at, &batch, &parts));
	CHECK(lies_in(bytes, parts.transaction, sizeof(*parts.transaction)));
	for (; weir_record_next(&parts.records, &record); count++)
		CHECK(lies_in(bytes, record.value, record.value_length));
	CHECK_EQ(batch.count, count);
	return true;
}

static uint32_t count_claims(struct weir_span payload)
{
	const struct weir_disk_claim *claim;
	uint32_t count = 0;

	for (struct weir_span rest = payload; (claim = weir_claim_parse(&rest)); count++) {
		CHECK(lies_in(payload, claim, sizeof(*claim)));
		CHECK(memchr(claim->group.name, 0, WEIR_NAME_MAX + 1));
		CHECK(weir_le64(claim->next) < WEIR_OFFSET_MAX);
		CHECK(weir_le64(claim->first) < WEIR_OFFSET_MAX);
	}
	return count;
}

static void check_commits(struct weir_span payload)
{
	const struct weir_disk_commit *commit;
	const struct weir_disk_crc *crcs;

	for (struct weir_span rest = payload; (commit = weir_commit_parse(&rest, &crcs));) {
		CHECK(lies_in(payload, commit, sizeof(*commit)));
		CHECK(lies_in(payload, crcs, weir_le32(commit->batches) * sizeof(*crcs)));
	}
}

static bool take_transaction(struct weir_span *file, uint64_t *stamp)
{
	const struct weir_disk_parcel *parcel;
	const struct weir_disk_name *name;
	struct weir_span payload, rest;
	uint64_t id = (*stamp)++;
	const void *head;
	uint32_t size;

	if (file->left < sizeof(struct weir_meta_header))
		return false;
	size = weir_journal_head_size((const void *)file->at, id);
	head = weir_take(file, size);
	if (!size || !head || weir_meta_parse(head, size, WEIR_META_TRANSACTION, &payload))
		return false;
	CHECK(payload.at + payload.left == file->at && size % 8 == 0);

	rest = payload;
	name = weir_name_parse(&rest);
	CHECK(!name ||
	      lies_in(payload, name,
		      name->note_length ? sizeof(*name) : offsetof(struct weir_disk_name, note)));
	for (rest = payload; (parcel = weir_parcel_parse(&rest));) {
		CHECK(lies_in(payload, parcel, sizeof(*parcel)));
		for (uint32_t i = 0; i < weir_le32(parcel->batches); i++)
			if (!take_batch(file, id, (*stamp)++))
				return false;
	}
	check_commits(payload);
	*stamp += count_claims(payload);
	return true;
}

static bool parse(const char *name, struct weir_span file)
{
	const size_t prefix = strlen(WEIR_JOURNAL_PREFIX);
	uint64_t stamp;
	__u64 first;

	if (strncmp(name, WEIR_JOURNAL_PREFIX, prefix) != 0 ||
	    !weir_id_parse(name + prefix, &first))
		return false;
	stamp = first + 1;
	do {
		if (!take_transaction(&file, &stamp))
			return false;
	} while (file.left);
	return true;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	return parse_each_file(data, size, parse);
}
