/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Finding the way on after a damaged batch, for the module and the offline tools.
 *
 * A value can hold bytes that look like a batch, with the right CRC. So a batch is known to be
 * real only if good batches lead to it from the segment's start or from an index entry. One damaged
 * batch does not break that chain if its header and its records agree on its length.
 */
#ifndef WEIR_DAMAGE_H
#define WEIR_DAMAGE_H

#include <weir/format.h>

/* The flags to clear in a batch that is not known to be real. */
#define WEIR_BATCH_VOUCHED (WEIR_BATCH_ATTESTED | WEIR_BATCH_RELAYED)

struct weir_batch_ends {
	__u32 lengths[2]; /* by its records, and by its header; 0 where they cannot tell */
	__u32 count;
	bool sure; /* they agree */
};

/* Copy @length bytes from @at bytes into the batch. False if they cannot be read. */
typedef bool weir_batch_copier(void *context, __u32 at, void *to, __u32 length);

/* The sum of the parts of the batch that has @header, or 0 if that is more than @room. */
static inline __u32 weir_batch_add_up(weir_batch_copier *copy, void *context, __u32 room,
				      const struct weir_batch_header *header)
{
	struct weir_record_header record;
	struct weir_batch_origin origin;
	__u64 at = sizeof(*header);

	if (weir_le16(header->flags) & WEIR_BATCH_TRANSACTION)
		at += sizeof(struct weir_batch_transaction);
	if (weir_le16(header->flags) & WEIR_BATCH_ORIGIN) {
		if (at + sizeof(origin) > room || !copy(context, at, &origin, sizeof(origin)))
			return 0;
		at += sizeof(origin) + weir_pad(weir_le32(origin.cgroup_length));
	}
	for (__u32 left = weir_le16(header->count); left; left--) {
		if (at + sizeof(record) > room || !copy(context, at, &record, sizeof(record)))
			return 0;
		at += sizeof(record) + weir_pad(weir_le32(record.value_length)) +
		      8ULL * (weir_le32(record.info) >> WEIR_RECORD_EXTRAS_SHIFT);
	}
	return at <= room ? at : 0;
}

/*
 * Measure a batch that failed its check. It should start with the record at @offset, and be at
 * most @room bytes long. False if too little is left of its header.
 */
static inline bool weir_batch_measure(weir_batch_copier *copy, void *context, __u32 room,
				      __u64 offset, struct weir_batch_ends *ends)
{
	struct weir_batch_header header;
	__u32 length;

	if (room < sizeof(header) || !copy(context, 0, &header, sizeof(header)) ||
	    weir_le64(header.offset) != offset || !header.count)
		return false;
	length = weir_le32(header.length);
	ends->lengths[0] = weir_batch_add_up(copy, context, room, &header);
	ends->lengths[1] = length > sizeof(header) && length <= room && !(length % 8) ? length : 0;
	ends->count = weir_le16(header.count);
	ends->sure = ends->lengths[0] == length;
	return true;
}

/* Move *@position on to the first batch with the right CRC, there or later. False if none. */
typedef bool weir_batch_finder(void *context, __u32 *position, struct weir_batch_view *batch);

/*
 * Search from *@position for the batch to go on with. A run of batches is passed over if the next
 * one after it claims some of the same offsets: it lay in a value, and would hide real records.
 */
static inline bool weir_batch_search(weir_batch_finder *find, void *context, __u32 *position)
{
	struct weir_batch_view batch;
	__u32 at;

	if (!find(context, position, &batch))
		return false;
	for (at = *position;;) {
		const __u64 due = batch.offset + batch.count;
		const __u32 end = at + batch.length;

		at = end;
		if (!find(context, &at, &batch))
			return true;
		if (at == end && weir_batch_follows(&batch, due))
			continue;
		/* If more damage lies in between, it took at least one offset. */
		if (batch.offset > due)
			return true;
		*position = at;
	}
}

#endif /* WEIR_DAMAGE_H */
