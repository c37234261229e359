// SPDX-License-Identifier: GPL-2.0
/*
 * A partition's producer ids as a file, so that they outlive their batches, and a load has only the
 * log's end to scan.
 *
 * The file says how long each id had been idle, and nothing of the wall clock. The time until the
 * next load does not count, so no step of that clock can make an id expire early.
 */

#include <linux/sizes.h>
#include <weir/producer_ids.h>

#include "base/user.h"
#include "idempotence/snapshot.h"

#define ID_LENGTH(appends) \
	(sizeof(struct weir_disk_producer) + (appends) * sizeof(struct weir_disk_append))

static_assert(WEIR_PRODUCER_IDS_MAX * ID_LENGTH(WEIR_APPENDS_KEPT) + PAGE_SIZE < WEIR_META_MAX);

void weir_snapshot_init(struct weir_snapshot *snapshot, const struct path *dir, u32 partition)
{
	snprintf(snapshot->name, sizeof(snapshot->name), WEIR_PRODUCERS_PREFIX "%u", partition);
	snapshot->metafile = (struct weir_metafile){ dir, snapshot->name, WEIR_META_PRODUCERS,
						     .shrinks = true };
}

static size_t measure(struct weir_producer_ids *ids)
{
	size_t length = sizeof(struct weir_disk_producers);
	struct weir_producer_id *producer;

	lockdep_assert_held(&ids->lock);
	list_for_each_entry(producer, &ids->by_age, link)
		length += ID_LENGTH(producer->nr);
	return length;
}

/* Returns the end of what it wrote. */
static void *encode_id(struct weir_disk_producer *disk, const struct weir_producer_id *producer)
{
	struct weir_disk_append *append = (void *)(disk + 1);

	*disk = (struct weir_disk_producer){
		.id = cpu_to_le64(producer->id),
		.uid = cpu_to_le32(from_kuid(&init_user_ns, weir_user_uid(producer->user))),
		.idle = cpu_to_le32(weir_producer_id_idle(producer)),
		.stored = cpu_to_le32(producer->stored),
		.epoch = cpu_to_le16(producer->epoch),
		.appends = cpu_to_le16(producer->nr),
	};
	for (u32 i = 0; i < producer->nr; i++)
		*append++ = (struct weir_disk_append){
			.offset = cpu_to_le64(producer->recent[i].offset),
			.time = cpu_to_le64(producer->recent[i].time),
			.sequence = cpu_to_le32(producer->recent[i].sequence),
			.count = cpu_to_le32(producer->recent[i].count),
		};
	return append;
}

int weir_snapshot_encode(struct weir_producer_ids *ids, u32 epoch, struct weir_metabuf *buf,
			 u64 *end)
{
	const size_t most = sizeof(struct weir_disk_producers) +
			    WEIR_PRODUCER_IDS_MAX * ID_LENGTH(WEIR_APPENDS_KEPT);
	struct weir_disk_producers *disk = NULL;
	struct weir_producer_id *producer;
	size_t room = 0, length;
	void *at;

	/* Appends go on during the allocation, so it is made larger than they have needed so far. */
	mutex_lock(&ids->lock);
	while ((length = measure(ids)) > room) {
		mutex_unlock(&ids->lock);
		room = max(min(length + length / 8 + SZ_4K, most), length);
		weir_metabuf_free(buf);
		disk = weir_metabuf_add(buf, WEIR_SECTION_PRODUCERS, room);
		if (!disk)
			return -ENOMEM;
		mutex_lock(&ids->lock);
	}
	*end = ids->end;
	at = disk + 1;
	list_for_each_entry(producer, &ids->by_age, link)
		at = encode_id(at, producer);
	mutex_unlock(&ids->lock);

	disk->end = cpu_to_le64(*end);
	disk->epoch = cpu_to_le32(epoch);
	((struct weir_section *)disk)[-1].length = cpu_to_le32(length);
	buf->length = at - buf->data;
	return 0;
}

static int decode_id(struct weir_producer_ids *ids, const struct weir_disk_producer *disk,
		     const struct weir_disk_append *appends, u64 valid_end)
{
	u32 stored = le32_to_cpu(disk->stored);
	struct weir_producer_id *producer;

	producer = weir_producer_id_pin(ids, le32_to_cpu(disk->uid), le64_to_cpu(disk->id), true);
	if (IS_ERR(producer))
		return PTR_ERR(producer);
	for (u32 i = 0; i < le16_to_cpu(disk->appends); i++) {
		const struct weir_appended append = {
			.offset = le64_to_cpu(appends[i].offset),
			.time = le64_to_cpu(appends[i].time),
			.sequence = le32_to_cpu(appends[i].sequence),
			.count = le32_to_cpu(appends[i].count),
		};

		if (append.offset + append.count <= valid_end)
			weir_producer_id_note(ids, producer, le16_to_cpu(disk->epoch), &append,
					      le32_to_cpu(disk->idle));
		else
			stored -= min(stored, append.count);
	}
	producer->stored = stored;
	weir_producer_id_unpin(ids, producer);
	return 0;
}

int weir_snapshot_decode(struct weir_producer_ids *ids, struct weir_span row, u64 valid_end)
{
	int err = 0;

	while (row.left && !err) {
		const struct weir_disk_append *appends;
		const struct weir_disk_producer *disk = weir_producer_parse(&row, &appends);

		err = disk ? decode_id(ids, disk, appends, valid_end) : -EBADMSG;
		cond_resched();
	}
	return err;
}
