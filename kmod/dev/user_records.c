// SPDX-License-Identifier: GPL-2.0
/* Cutting the records in a caller's memory into batches, for a transaction or an atomic append. */

#include <linux/uaccess.h>
#include <weir/format.h>

#include "dev/user_records.h"
#include "topic/delay.h"

int weir_user_records_room(const struct weir_topic *topic, const void __user *from, u32 left,
			   u32 limit)
{
	struct weir_record_header first;
	u64 room;

	if (left < sizeof(first))
		return -EBADMSG;
	/* Only to size the batch. The copy in it is what gets checked. */
	if (copy_from_user(&first, from, sizeof(first)))
		return -EFAULT;
	room = weir_pad(le32_to_cpu(first.value_length)) +
	       (le32_to_cpu(first.info) >> WEIR_RECORD_EXTRAS_SHIFT) * 8;
	if (room > weir_pad(READ_ONCE(topic->config.max_record)))
		return -EMSGSIZE;
	return min_t(u64, left, max_t(u64, room + sizeof(first), limit));
}

int weir_user_records_take(const struct weir_topic *topic, const void __user *from, u32 room,
			   struct weir_chunk *chunk)
{
	struct weir_span copy = { chunk->data + chunk->length, room };
	u32 max_record = READ_ONCE(topic->config.max_record);
	struct weir_record_view record;
	u32 length = 0, count = 0, flags = 0;

	if (copy_from_user(chunk->data + chunk->length, from, room))
		return -EFAULT;
	/* The caller may have changed the first record since it was measured, hence the count. */
	while (count < WEIR_BATCH_COUNT_MAX && weir_record_next(&copy, &record)) {
		int err = record.header_count ? weir_delay_admit(topic, record.headers, chunk) : 0;

		if (record.value_length + record.extras_length > max_record)
			return -EMSGSIZE;
		if (err || weir_record_removed(&record))
			return err ?: -EBADMSG;
		length = room - copy.left;
		flags |= record.flags;
		count++;
	}
	chunk->event_times |= !!(flags & WEIR_RECORD_EVENT_TIME);
	chunk->length += length;
	chunk->count += count;
	return length ?: -EBADMSG;
}
