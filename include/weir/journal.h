/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for a journal's transactions. Their sections are in <weir/meta.h>. */
#ifndef WEIR_JOURNAL_FORMAT_H
#define WEIR_JOURNAL_FORMAT_H

#include <weir/meta.h>

/* The size of @header with its sections, or 0 if it cannot start the transaction with @stamp. */
static inline __u32 weir_journal_head_size(const struct weir_meta_header *header, __u64 stamp)
{
	__u32 length = weir_le32(header->length);

	if (length > WEIR_META_MAX || length % 8 || weir_le64(header->generation) != stamp)
		return 0;
	return sizeof(*header) + length;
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
