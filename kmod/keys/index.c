// SPDX-License-Identifier: GPL-2.0
/* Keeping a partition's key index up to date, and looking keys up in it. index.h draws it. */

#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "keys/index.h"
#include "keys/scan.h"

#define TABLE_MIN SZ_16K
#define TABLE_MAX SZ_8M
#define TOPIC_TABLES_MAX SZ_256M

static void forget_entries(struct weir_key_summary *summary)
{
	*summary = (struct weir_key_summary){
		.secrets = { summary->secrets[0], summary->secrets[1] },
		.first_tombstone = WEIR_NO_OFFSET,
	};
}

struct weir_keys *weir_keys_open(struct weir_partition *part)
{
	struct weir_keys *keys = part->compaction.keys;

	if (keys)
		return keys;
	keys = kzalloc(sizeof(*keys), GFP_KERNEL_ACCOUNT);
	if (!keys)
		return NULL;
	spin_lock_init(&keys->lock);
	keys->file = weir_key_file_load(part);
	if (keys->file) {
		keys->summary = keys->file->summary;
	} else {
		get_random_bytes(keys->summary.secrets, sizeof(keys->summary.secrets));
		forget_entries(&keys->summary);
	}
	weir_with_lock(&part->lock, WRITE_ONCE(part->compaction.keys, keys));
	return keys;
}

/* Put @file, which may be NULL, in the place of the table and the old file. */
static void replace(struct weir_keys *keys, struct weir_key_file *file)
{
	struct weir_key_table *table = NULL;

	spin_lock(&keys->lock);
	if (file)
		keys->summary = file->summary;
	else
		forget_entries(&keys->summary);
	swap(file, keys->file);
	swap(table, keys->table);
	keys->broken = false;
	spin_unlock(&keys->lock);
	keys->unmerged = 0;
	weir_key_file_put_now(file);
	kvfree(table);
}

void weir_keys_clear(struct weir_keys *keys)
{
	replace(keys, NULL);
}

static struct weir_key_entry entry_of_key(const struct weir_key_summary *summary,
					  struct weir_span key)
{
	return (struct weir_key_entry){
		.hash = siphash(key.at, key.left, &summary->secrets[0]),
		.more_hash = siphash(key.at, key.left, &summary->secrets[1]),
	};
}

/* An entry that no other replaces. The secrets change places, so that no key can hash to it. */
static struct weir_key_entry entry_of_offset(const struct weir_key_summary *summary, u64 offset)
{
	return (struct weir_key_entry){
		.hash = siphash_1u64(offset, &summary->secrets[1]),
		.more_hash = siphash_1u64(offset, &summary->secrets[0]),
	};
}

/* The entry for what @scan found. A record from before the topic was compacted may have no key. */
static struct weir_key_entry entry_of(const struct weir_key_summary *summary,
				      const struct weir_scan *scan, bool damaged)
{
	const struct weir_record_view *record = &scan->record;
	struct weir_key_entry entry;

	if (damaged || !record->key)
		entry = entry_of_offset(summary, scan->offset);
	else
		entry = entry_of_key(summary,
				     (struct weir_span){ record->key, record->key_length });
	entry.offset = scan->offset;
	entry.info = damaged ? WEIR_KEY_DAMAGE : scan->bytes.left;
	if (!damaged && record->key && !record->value)
		entry.info |= WEIR_KEY_TOMBSTONE;
	return entry;
}

static size_t table_limit(struct weir_topic *topic)
{
	u64 most = min_t(u64, TABLE_MAX, TOPIC_TABLES_MAX / weir_topic_partitions(topic));

	return clamp_t(u64, round_down(READ_ONCE(topic->budget) / 32, TABLE_MIN), TABLE_MIN, most);
}

static int grow_table(struct weir_partition *part, struct weir_keys *keys)
{
	size_t size = keys->table ? min(4 * keys->table_size, table_limit(part->topic)) : TABLE_MIN;
	struct weir_key_table *table = NULL;

	if (!keys->table || size > keys->table_size)
		table = weir_key_table_make(size, keys->table);
	if (!table)
		return keys->table ? -ENOSPC : -ENOMEM;
	weir_with_lock(&keys->lock, swap(table, keys->table));
	keys->table_size = size;
	kvfree(table);
	return 0;
}

static bool try_add(struct weir_keys *keys, const struct weir_key_entry *entry, u64 end)
{
	struct weir_key_summary *summary = &keys->summary;
	bool added;

	spin_lock(&keys->lock);
	added = keys->table && weir_key_table_put(keys->table, entry);
	if (added) {
		summary->end = end;
		if (entry->info & WEIR_KEY_TOMBSTONE)
			summary->first_tombstone = min(summary->first_tombstone, entry->offset);
		if (entry->info & WEIR_KEY_DAMAGE) {
			summary->damage_first = entry->offset;
			summary->damage_end = end;
		}
	}
	spin_unlock(&keys->lock);
	return added;
}

int weir_keys_read(struct weir_partition *part, u64 end, struct weir_pace *pace)
{
	struct weir_keys *keys = part->compaction.keys;
	struct weir_scan scan = { part, keys->summary.end, end };
	int found, err = 0;

	while (!err && (found = weir_scan_next(&scan))) {
		struct weir_key_entry entry;

		if (found < 0 && found != -EBADMSG) {
			err = found;
			break;
		}
		entry = entry_of(&keys->summary, &scan, found < 0);
		while (!err && !try_add(keys, &entry, scan.next))
			err = grow_table(part, keys);
		keys->unmerged += entry.info & WEIR_KEY_SIZE_MASK;
		err = err ?: weir_pace(part, pace);
	}
	if (!err)
		weir_with_lock(&keys->lock, keys->summary.end = max(keys->summary.end, end));
	weir_scan_end(&scan);
	return err;
}

/* A file that cannot be read must be made again. Its error must not pass for a segment's. */
static const struct weir_key_entry *read_entry(struct weir_keys *keys,
					       struct weir_key_stream *stream)
{
	const struct weir_key_entry *entry = weir_key_stream_read(stream);

	if (entry != ERR_PTR(-EBADMSG) && entry != ERR_PTR(-EIO))
		return entry;
	weir_with_lock(&keys->lock, keys->broken = true);
	return ERR_PTR(-ESTALE);
}

struct merge {
	struct weir_key_stream out;
	u64 start;
	u64 tombstones_from;
	weir_key_visitor *visit;
	void *context;
};

static int merge_entry(struct merge *merge, const struct weir_key_entry *entry)
{
	struct weir_key_summary *summary = &merge->out.file->summary;
	bool tombstone = entry->info & WEIR_KEY_TOMBSTONE;

	/* Damage that straddles the start must go on being reported. */
	if (entry->offset < merge->start && !(entry->info & WEIR_KEY_DAMAGE))
		return 0;
	if (tombstone && entry->offset < merge->tombstones_from)
		return 0;
	if (tombstone)
		summary->first_tombstone = min(summary->first_tombstone, entry->offset);
	summary->entries++;
	summary->keys += !(entry->info & ~WEIR_KEY_SIZE_MASK);
	return weir_key_stream_write(&merge->out, entry) ?: merge->visit(merge->context, entry);
}

static int merge_all(struct weir_keys *keys, struct merge *merge, struct weir_key_block *buffer)
{
	struct weir_key_stream in = { keys->file, buffer };
	u32 place = 0;
	const struct weir_key_entry *recent = weir_key_table_next(keys->table, &place);
	const struct weir_key_entry *old = read_entry(keys, &in);

	while (!IS_ERR(old) && (old || recent)) {
		int order = old && recent ? weir_key_compare(old, recent) : (old ? -1 : 1);
		int err = merge_entry(merge, order < 0 ? old : recent);

		if (err)
			return err;
		if (order <= 0)
			old = read_entry(keys, &in);
		if (order >= 0)
			recent = weir_key_table_next(keys->table, &place);
	}
	return PTR_ERR_OR_ZERO(old);
}

int weir_keys_merge(struct weir_partition *part, u64 start, u64 tombstones_from,
		    weir_key_visitor *visit, void *context)
{
	struct weir_keys *keys = part->compaction.keys;
	struct weir_key_block *blocks = kcalloc(2, sizeof(*blocks), GFP_KERNEL_ACCOUNT);
	struct merge merge = { { .block = blocks }, start, tombstones_from, visit, context };
	u64 most = keys->summary.entries + (keys->table ? keys->table->nr : 0);
	struct weir_key_file *file = blocks ? weir_key_file_create(part, most) : ERR_PTR(-ENOMEM);
	int err;

	if (IS_ERR(file)) {
		kfree(blocks);
		return PTR_ERR(file);
	}
	file->summary = keys->summary;
	file->summary.first_tombstone = WEIR_NO_OFFSET;
	file->summary.entries = 0;
	file->summary.keys = 0;
	merge.out.file = file;
	err = merge_all(keys, &merge, blocks + 1) ?: weir_key_stream_finish(&merge.out, part);
	kfree(blocks);
	if (err) {
		weir_key_file_remove(part);
		weir_key_file_put_now(file);
		return err;
	}
	replace(keys, file);
	return 0;
}

int weir_keys_each(struct weir_keys *keys, weir_key_visitor *visit, void *context)
{
	struct weir_key_stream in = { keys->file, kmalloc(sizeof(*in.block), GFP_KERNEL_ACCOUNT) };
	const struct weir_key_entry *entry;
	int err = in.block ? 0 : -ENOMEM;

	while (!err && (entry = read_entry(keys, &in)))
		err = IS_ERR(entry) ? PTR_ERR(entry) : visit(context, entry);
	kfree(in.block);
	return err;
}

int weir_keys_find(struct weir_partition *part, struct weir_span key,
		   struct weir_key_summary *summary, u64 *offset)
{
	struct weir_keys *keys = weir_locked(&part->lock, part->compaction.keys);
	struct weir_key_file *file = NULL;
	struct weir_key_entry entry;
	int err = -ENOENT;

	*offset = WEIR_NO_OFFSET;
	*summary = (struct weir_key_summary){};
	if (!keys)
		return 0;
	/* A long key takes a while to hash, so that is done outside the lock. */
	weir_with_lock(&keys->lock, *summary = keys->summary);
	entry = entry_of_key(summary, key);

	spin_lock(&keys->lock);
	*summary = keys->summary;
	if (keys->table && weir_key_table_find(keys->table, &entry))
		err = 0;
	else if (keys->file)
		file = keys->file;
	if (file)
		refcount_inc(&file->refs);
	spin_unlock(&keys->lock);

	if (file)
		err = weir_key_file_find(file, &entry);
	if (err == -EBADMSG || err == -EIO) {
		weir_with_lock(&keys->lock, keys->broken |= keys->file == file);
		weir_with_lock(&part->lock, weir_work_kick(&part->cleaner.work));
		*summary = (struct weir_key_summary){};
		err = -ENOENT;
	}
	weir_key_file_put(file);
	if (!err)
		*offset = entry.offset;
	return err == -ENOENT ? 0 : err;
}
