// SPDX-License-Identifier: GPL-2.0
/*
 * Finding a key's latest record: in the key index, and among the records that the index has yet to
 * take. The caller reads those itself, so that a lookup never waits for the cleaner.
 */

#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <weir/damage.h>

#include "base/user.h"
#include "keys/get.h"
#include "keys/index.h"
#include "keys/scan.h"

struct lookup {
	struct weir_partition *part;
	struct weir_user *user;
	struct weir_span key;
	struct weir_get *get;
	u64 latest; /* the offset of the key's latest record so far, or WEIR_NO_OFFSET */
	u32 length; /* of the batch for the caller, once the record is read */
	u8 *batch;
	bool index_loaded; /* when this try began */
};

static void note_damage(struct lookup *lookup, u64 first, u64 end)
{
	if (first < end && (lookup->latest == WEIR_NO_OFFSET || lookup->latest < end))
		lookup->get->gap = (struct weir_gap){ WEIR_LOSS_DAMAGE, lookup->part->index, first,
						      end - first };
}

static bool has_key(const struct weir_record_view *record, struct weir_span key)
{
	return record->key && record->key_length == key.left &&
	       !memcmp(record->key, key.at, key.left);
}

static void forget_record(struct lookup *lookup)
{
	weir_user_free(lookup->user, lookup->batch, lookup->length);
	lookup->batch = NULL;
	lookup->length = 0;
}

/* Keep the record that @scan has found, as a batch of its own. */
static int keep_record(struct lookup *lookup, const struct weir_scan *scan)
{
	u32 prefix = weir_batch_buffer_prefix(&scan->buffer), length = prefix + scan->bytes.left;
	struct weir_batch_header *header;

	forget_record(lookup);
	header = weir_user_alloc(lookup->user, length, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (IS_ERR(header))
		return PTR_ERR(header);
	lookup->batch = (u8 *)header;
	lookup->length = length;
	memcpy(lookup->batch, scan->buffer.bytes, prefix);
	memcpy(lookup->batch + prefix, scan->bytes.at, scan->bytes.left);
	header->crc = 0;
	header->length = cpu_to_le32(length);
	header->offset = cpu_to_le64(scan->offset);
	header->count = cpu_to_le16(1);
	if (scan->walk.guessed)
		header->flags &= ~cpu_to_le16(WEIR_BATCH_VOUCHED);
	lookup->latest = scan->offset;
	lookup->get->epoch = scan->walk.segment->epoch;
	if (scan->offset >= lookup->get->gap.first)
		lookup->get->gap = (struct weir_gap){};
	return 0;
}

static int search(struct lookup *lookup, u64 first, u64 end)
{
	struct weir_scan scan = { lookup->part, first, end, .buffer.user = lookup->user };
	int found, err = 0;

	while (!err && (found = weir_scan_next(&scan))) {
		if (found == -EBADMSG)
			note_damage(lookup, scan.offset, scan.next);
		else if (found < 0)
			err = found;
		else if (has_key(&scan.record, lookup->key))
			err = keep_record(lookup, &scan);
		/* Just after a load, the index may arrive at any moment and save the rest. */
		if (!err && !lookup->index_loaded && READ_ONCE(lookup->part->compaction.keys))
			err = -EAGAIN;
	}
	weir_scan_end(&scan);
	return err;
}

/* -EAGAIN if the cleaner has loaded the index meanwhile, or may have removed the record. */
static int look_once(struct lookup *lookup)
{
	struct weir_partition *part = lookup->part;
	u64 rewrites = weir_locked(&part->lock, part->cleaner.rewrites), start, end;
	struct weir_key_summary indexed;
	int err = weir_keys_find(part, lookup->key, &indexed, &lookup->latest);
	u64 offset = lookup->latest;

	forget_record(lookup);
	lookup->get->gap = (struct weir_gap){};
	spin_lock(&part->lock);
	err = err ?: part->dead;
	start = weir_partition_start(part);
	end = part->tail.end;
	spin_unlock(&part->lock);
	if (err)
		return err;
	note_damage(lookup, max(indexed.damage_first, start), indexed.damage_end);
	err = search(lookup, indexed.end, end);
	if (!err && !lookup->batch && offset != WEIR_NO_OFFSET)
		err = search(lookup, offset, offset + 1);
	return err ?: (weir_locked(&part->lock, part->cleaner.rewrites) == rewrites ? 0 : -EAGAIN);
}

static int look(struct lookup *lookup)
{
	struct weir_get *get = lookup->get;
	u32 room = get->buffer_size;
	int err;

	do {
		lookup->index_loaded = READ_ONCE(lookup->part->compaction.keys);
		err = signal_pending(current) ? -EINTR : look_once(lookup);
	} while (err == -EAGAIN);
	if (err)
		return err;
	get->buffer_size = lookup->length;
	if (lookup->length > room)
		return -EMSGSIZE;
	/* No segment is held by now, so a fault that never ends keeps none alive. */
	return copy_to_user(u64_to_user_ptr(get->buffer), lookup->batch, lookup->length) ? -EFAULT :
											   0;
}

int weir_key_get(struct weir_topic *topic, struct weir_user *user, struct weir_get *get)
{
	struct lookup lookup = { weir_topic_partition(topic, get->partition), user, .get = get };
	u32 length = get->key_length;
	u8 *key;
	int err;

	if (!weir_topic_has(topic, WEIR_TOPIC_COMPACT))
		return -EOPNOTSUPP;
	if (!lookup.part)
		return -ENXIO;
	if (length > WEIR_RECORD_MAX)
		return -EINVAL;
	key = weir_user_alloc(user, length + 1, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (IS_ERR(key))
		return PTR_ERR(key);
	lookup.key = (struct weir_span){ key, length };
	get->epoch = 0;
	err = copy_from_user(key, u64_to_user_ptr(get->key), length) ? -EFAULT : look(&lookup);
	forget_record(&lookup);
	weir_user_free(user, key, length + 1);
	return err;
}
