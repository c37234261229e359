// SPDX-License-Identifier: GPL-2.0
/*
 * A partition's key file: its entries in the order of their hashes, in blocks that each have a CRC.
 *
 *	| header | bucket 0 | bucket 1 | ... | last bucket | spill |
 *
 * An entry lies in its bucket's block, or if that is full in the next. So a lookup reads about one
 * block, however many keys there are, and the file can also be read from end to end in order.
 *
 * The file holds nothing that the log does not, and is made again if it is missing or damaged. So
 * it is in the machine's own byte order and is never synced. It is trusted only in the epoch in
 * which it was written, since after a power cut it might name offsets that were given out again.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "base/memcg.h"
#include "base/workqueue.h"
#include "keys/file.h"

#define BLOCK_SIZE_BYTES sizeof(struct weir_key_block)
/* How many entries a bucket gets on average. Few then spill. */
#define BUCKET_LOAD 145

struct header {
	u32 crc;
	u32 version;
	u32 epoch;
	u32 buckets;
	u64 id;
	u64 unused;
	struct weir_key_summary summary;
};

/* Both kinds of block start with their CRC. */
static u32 crc_of(const void *block, size_t size, u64 id, u32 number)
{
	return ~weir_crc32c(weir_batch_seed(id, number), block + sizeof(u32), size - sizeof(u32));
}

static loff_t position_of(u32 number)
{
	return (loff_t)(number + 1ULL) * BLOCK_SIZE_BYTES;
}

u64 weir_key_file_size(const struct weir_key_file *file)
{
	return file ? position_of(file->buckets + 1) : 0;
}

static void destroy(struct weir_key_file *file)
{
	weir_file_close(file->file);
	kfree(file);
}

static void reap(struct work_struct *work)
{
	destroy(container_of(work, struct weir_key_file, reap));
}

void weir_key_file_put(struct weir_key_file *file)
{
	if (file && refcount_dec_and_test(&file->refs))
		queue_work(file->on_disk ? weir_disk_wq : weir_memory_wq, &file->reap);
}

void weir_key_file_put_now(struct weir_key_file *file)
{
	if (file && refcount_dec_and_test(&file->refs))
		destroy(file);
}

static struct weir_key_file *allocate(const struct weir_partition *part)
{
	struct weir_key_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);

	if (!file)
		return NULL;
	refcount_set(&file->refs, 1);
	INIT_WORK(&file->reap, reap);
	file->on_disk = weir_topic_on_disk(part->topic);
	return file;
}

static struct file *open_in_store(const struct weir_partition *part, bool create)
{
	char name[WEIR_FILE_NAME_SIZE];

	snprintf(name, sizeof(name), WEIR_KEY_FILE_PREFIX "%u", part->index);
	return weir_file_open(&part->topic->dir, name, create);
}

int weir_key_file_remove(struct weir_partition *part)
{
	char name[WEIR_FILE_NAME_SIZE];

	snprintf(name, sizeof(name), WEIR_KEY_FILE_PREFIX "%u", part->index);
	return weir_topic_on_disk(part->topic) ? weir_dir_remove(&part->topic->dir, name) : 0;
}

/* Does the disk have all before @end? After a failed flush, a file may name records that it lacks. */
static bool is_stored(const struct weir_partition *part, u64 end)
{
	lockdep_assert_held(&part->lock);
	return end <= (part->flusher.bad_end ? part->flusher.bad_start : part->tail.end);
}

static bool read_header(struct weir_partition *part, struct weir_key_file *file)
{
	struct header header;

	if (weir_file_read_all(file->file, &header, sizeof(header), 0) ||
	    header.crc != crc_of(&header, sizeof(header), part->topic->id, part->index) ||
	    header.version != WEIR_FORMAT_VERSION || header.epoch != weir_partition_epoch(part))
		return false;
	file->id = header.id;
	file->buckets = header.buckets;
	file->summary = header.summary;
	return header.buckets < U32_MAX &&
	       weir_key_file_size(file) == i_size_read(file_inode(file->file)) &&
	       header.summary.entries <= (u64)header.buckets * BUCKET_LOAD &&
	       weir_locked(&part->lock, is_stored(part, header.summary.end));
}

struct weir_key_file *weir_key_file_load(struct weir_partition *part)
{
	struct weir_key_file *file = weir_topic_on_disk(part->topic) ? allocate(part) : NULL;

	if (!file)
		return NULL;
	file->file = open_in_store(part, false);
	if (!IS_ERR(file->file) && read_header(part, file))
		return file;
	destroy(file);
	return NULL;
}

struct weir_key_file *weir_key_file_create(struct weir_partition *part, u64 entries)
{
	struct weir_key_file *file = allocate(part);
	int err = file ? weir_key_file_remove(part) : -ENOMEM;

	if (err) {
		kfree(file);
		return ERR_PTR(err);
	}
	file->id = get_random_u64();
	file->buckets = div_u64(entries, BUCKET_LOAD) + 1;
	file->file = file->on_disk ?
			     open_in_store(part, true) :
			     shmem_file_setup("weir", weir_key_file_size(file), EMPTY_VMA_FLAGS);
	err = PTR_ERR_OR_ZERO(file->file);
	if (!err && !file->on_disk)
		err = weir_memcg_allocate(file->file, weir_key_file_size(file), &part->topic->dead);
	if (!err)
		return file;
	destroy(file);
	return ERR_PTR(err);
}

static int write_block(struct weir_key_stream *stream)
{
	struct weir_key_block *block = stream->block;
	const struct weir_key_file *file = stream->file;
	int err;

	if (stream->number > file->buckets)
		return -EFBIG;
	block->crc = crc_of(block, sizeof(*block), file->id, stream->number);
	err = weir_file_write(file->file, block, sizeof(*block), position_of(stream->number++));
	memset(block, 0, sizeof(*block));
	cond_resched();
	return err;
}

int weir_key_stream_write(struct weir_key_stream *stream, const struct weir_key_entry *entry)
{
	u32 bucket = weir_key_bucket(entry, stream->file->buckets);
	struct weir_key_block *block = stream->block;

	while (stream->number < bucket || block->nr == WEIR_KEY_BLOCK_ENTRIES) {
		int err = write_block(stream);

		if (err)
			return err;
	}
	block->entries[block->nr++] = *entry;
	return 0;
}

int weir_key_stream_finish(struct weir_key_stream *stream, struct weir_partition *part)
{
	const struct weir_key_file *file = stream->file;
	struct header header = {
		.version = WEIR_FORMAT_VERSION,
		.epoch = weir_partition_epoch(part),
		.buckets = file->buckets,
		.id = file->id,
		.summary = file->summary,
	};
	int err;

	do
		err = write_block(stream);
	while (!err && stream->number <= file->buckets);
	header.crc = crc_of(&header, sizeof(header), part->topic->id, part->index);
	return err ?: weir_file_write(file->file, &header, sizeof(header), 0);
}

static int read_block(struct weir_key_stream *stream)
{
	struct weir_key_block *block = stream->block;
	const struct weir_key_file *file = stream->file;
	int err = weir_file_read_all(file->file, block, sizeof(*block),
				     position_of(stream->number));

	cond_resched();
	if (!err && (block->crc != crc_of(block, sizeof(*block), file->id, stream->number) ||
		     block->nr > WEIR_KEY_BLOCK_ENTRIES))
		err = -EBADMSG;
	stream->number++;
	stream->place = 0;
	return err;
}

const struct weir_key_entry *weir_key_stream_read(struct weir_key_stream *stream)
{
	while (!stream->number || stream->place == stream->block->nr) {
		int err;

		if (!stream->file || stream->number > stream->file->buckets)
			return NULL;
		err = read_block(stream);
		if (err)
			return ERR_PTR(err);
	}
	return &stream->block->entries[stream->place++];
}

/* 1 if @entry may have spilt into the next block. */
static int search_block(const struct weir_key_block *block, struct weir_key_entry *entry)
{
	for (u32 i = 0; i < block->nr; i++) {
		int order = weir_key_compare(&block->entries[i], entry);

		if (order > 0)
			return -ENOENT;
		if (!order) {
			*entry = block->entries[i];
			return 0;
		}
	}
	return block->nr == WEIR_KEY_BLOCK_ENTRIES ? 1 : -ENOENT;
}

int weir_key_file_find(struct weir_key_file *file, struct weir_key_entry *entry)
{
	struct weir_key_stream stream = {
		.file = file,
		.block = kmalloc(BLOCK_SIZE_BYTES, GFP_KERNEL_ACCOUNT),
		.number = weir_key_bucket(entry, file->buckets),
	};
	int result = stream.block ? 1 : -ENOMEM;

	while (result == 1 && stream.number <= file->buckets)
		result = read_block(&stream) ?: search_block(stream.block, entry);
	kfree(stream.block);
	return result == 1 ? -ENOENT : result;
}
