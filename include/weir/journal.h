/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for a journal's transactions. Their sections are in <weir/meta.h>. */
#ifndef WEIR_JOURNAL_FORMAT_H
#define WEIR_JOURNAL_FORMAT_H

#include <weir/meta.h>

/* A journal file's first stamp and its key, which is 0 in format 1. False for any other name. */
static inline bool weir_journal_name_parse(const char *text, __u64 *first, __u64 *key)
{
	for (const char *prefix = WEIR_JOURNAL_PREFIX; *prefix; prefix++)
		if (*text++ != *prefix)
			return false;
	*key = 0;
	text = weir_id_parse(text, first);
	if (text && *text == '-') {
		text = weir_id_parse(text + 1, key);
		if (!*key)
			return false;
	}
	return text && !*text && *first < 3 * WEIR_OFFSET_MAX;
}

/* How a transaction starts. Format 1 has only @header. */
struct weir_journal_start {
	struct weir_meta_header header;
	struct weir_section section;
	struct weir_disk_synced synced;
};

/* Is @start, which was found by searching, that of a transaction after the one with @stamp? */
static inline bool weir_journal_starts_later(const struct weir_journal_start *start, __u64 key,
					     __u64 stamp)
{
	__u64 ahead = weir_le64(start->header.generation) - stamp;

	return weir_le64(start->header.magic) == WEIR_META_MAGIC && ahead &&
	       ahead < WEIR_JOURNAL_STAMPS && (!key || weir_le64(start->synced.key) == key);
}

/* Had the byte at @position been synced before that one was written? Format 1 does not say. */
static inline bool weir_journal_vouches_for(const struct weir_journal_start *start, __u64 key,
					    __u64 position)
{
	return !key || weir_le64(start->synced.length) > position;
}

/* The size of @header with its sections, or 0 if it cannot start the transaction with @stamp. */
static inline __u32 weir_journal_head_size(const struct weir_meta_header *header, __u64 stamp)
{
	__u32 length = weir_le32(header->length);

	if (length > WEIR_META_MAX || length % 8 || weir_le64(header->generation) != stamp)
		return 0;
	return sizeof(*header) + length;
}

/* The next valid commit section, and its row of CRCs, or NULL. */
static inline const struct weir_disk_commit *weir_commit_parse(struct weir_span *payload,
							       const struct weir_disk_crc **crcs)
{
	const struct weir_disk_commit *disk;
	struct weir_span body;

	if (!weir_section_next(payload, WEIR_SECTION_COMMIT, &body))
		return NULL;
	disk = weir_take(&body, sizeof(*disk));
	*crcs = (const void *)body.at;
	return disk && weir_le32(disk->batches) <= body.left / sizeof(**crcs) ? disk : NULL;
}

/* Is this private copy the whole batch with @stamp and @count records, of transaction @id? */
static inline bool weir_journal_batch_valid(struct weir_span copy, __u32 count, __u64 id,
					    __u64 stamp)
{
	struct weir_batch_parts parts;
	struct weir_batch_view batch;

	return weir_batch_parse(copy.at, copy.left, &batch) && batch.length == copy.left &&
	       batch.count == count && batch.crc == weir_batch_crc(copy.at, batch.length, id, 0) &&
	       weir_batch_open(copy.at, &batch, &parts) && parts.transaction &&
	       weir_le64(parts.transaction->stamp) == stamp &&
	       weir_records_valid(parts.records, batch.count);
}

#endif /* WEIR_JOURNAL_FORMAT_H */
