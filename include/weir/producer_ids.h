/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for a partition's snapshot of its producer ids. */
#ifndef WEIR_PRODUCER_IDS_FORMAT_H
#define WEIR_PRODUCER_IDS_FORMAT_H

#include <weir/meta.h>

#define WEIR_PRODUCERS_PREFIX "producers-"

/* The snapshot's head, or NULL. @ids gets the row of producer ids that follows it. */
static inline const struct weir_disk_producers *weir_producers_parse(struct weir_span payload,
								     struct weir_span *ids)
{
	const struct weir_disk_producers *disk;

	if (!weir_section_next(&payload, WEIR_SECTION_PRODUCERS, ids))
		return NULL;
	disk = weir_take(ids, sizeof(*disk));
	return disk && weir_le64(disk->end) < WEIR_OFFSET_MAX ? disk : NULL;
}

/* The next producer id of @ids, or NULL if what comes next makes no sense. */
static inline const struct weir_disk_producer *weir_producer_parse(
	struct weir_span *ids, const struct weir_disk_append **appends)
{
	const struct weir_disk_producer *disk = weir_take(ids, sizeof(*disk));
	__u32 nr = disk ? weir_le16(disk->appends) : 0;

	if (!nr || nr > WEIR_APPENDS_KEPT || !disk->id || weir_le32(disk->uid) == ~0U ||
	    weir_le16(disk->epoch) > WEIR_PRODUCER_EPOCH_MAX)
		return NULL;
	*appends = weir_take(ids, nr * sizeof(**appends));
	for (__u32 i = 0; *appends && i < nr; i++) {
		const struct weir_disk_append *append = &(*appends)[i];

		if (weir_le64(append->offset) >= WEIR_OFFSET_MAX || !append->count ||
		    weir_le32(append->count) > WEIR_APPEND_COUNT_MAX ||
		    weir_le32(append->sequence) > WEIR_SEQUENCE_MAX)
			return NULL;
	}
	return *appends ? disk : NULL;
}

#endif /* WEIR_PRODUCER_IDS_FORMAT_H */
