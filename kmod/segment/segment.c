// SPDX-License-Identifier: GPL-2.0
/* A segment's files: made with their space, opened at load, and emptied when the last user goes. */

#include <linux/falloc.h>
#include <linux/file.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "base/idioms.h"
#include "base/memcg.h"
#include "base/workqueue.h"
#include "record/sender.h"
#include "segment/segment.h"

struct index_contents {
	struct weir_meta_header header;
	struct weir_disk_segment segment;
	struct weir_disk_rewrite rewrite;
	struct weir_disk_zone zones[WEIR_ZONES_MAX];
	struct weir_index_entry entries[];
};

static atomic64_t last_file_id;

/*
 * Segments that were leased when their store was detached. A new attach must not shrink their
 * files.
 */
static LIST_HEAD(detached);
static DEFINE_SPINLOCK(detached_lock);

void weir_segment_detach(struct weir_segment *segment)
{
	weir_with_lock(&detached_lock, list_add(&segment->detached_link, &detached));
}

int weir_segment_truncate(struct weir_segment *segment, u32 length)
{
	struct weir_segment *other;
	const struct cred *old;
	int err = 0;

	spin_lock(&detached_lock);
	list_for_each_entry(other, &detached, detached_link)
		if (other != segment && file_inode(other->file) == file_inode(segment->file))
			err = -EBUSY;
	spin_unlock(&detached_lock);
	if (err)
		return err;
	old = override_creds(segment->file->f_cred);
	err = vfs_truncate(&segment->file->f_path, length);
	revert_creds(old);
	return err;
}

static void destroy(struct weir_segment *segment)
{
	weir_with_lock(&detached_lock, list_del(&segment->detached_link));

	/*
	 * Truncate it, so that a mapping that a client kept pins no pages. Another link is a
	 * backup.
	 */
	if (segment->retired && !file_inode(segment->file)->i_nlink)
		weir_segment_truncate(segment, 0);
	weir_file_close(segment->index_file);
	weir_file_close(segment->writer_file);
	weir_file_close(segment->reader_file);
	weir_file_close(segment->file);
	if (segment->tail_page)
		put_page(segment->tail_page);
	if (segment->last_page)
		folio_put(segment->last_page);
	weir_index_free(&segment->index);
	kfree(segment->pack);
	kfree(segment);
}

static void reap(struct work_struct *work)
{
	destroy(container_of(work, struct weir_segment, reap));
}

void weir_segment_put(struct weir_segment *segment)
{
	if (segment && refcount_dec_and_test(&segment->refs))
		queue_work(segment->on_disk ? weir_disk_wq : weir_memory_wq, &segment->reap);
}

void weir_segment_put_now(struct weir_segment *segment)
{
	if (segment && refcount_dec_and_test(&segment->refs))
		destroy(segment);
}

static struct weir_segment *allocate(const struct weir_segment_name *name)
{
	struct weir_segment *segment = kzalloc(sizeof(*segment), GFP_KERNEL_ACCOUNT);

	if (!segment)
		return NULL;
	refcount_set(&segment->refs, 1);
	segment->id = name->id;
	segment->sequence = name->sequence;
	segment->partition = name->partition;
	segment->file_id = atomic64_inc_return(&last_file_id);
	spin_lock_init(&segment->zones.lock);
	INIT_LIST_HEAD(&segment->detached_link);
	INIT_WORK(&segment->reap, reap);
	return segment;
}

struct weir_segment_name weir_segment_name(const struct weir_segment *segment)
{
	return (struct weir_segment_name){
		.sequence = segment->sequence,
		.id = segment->id,
		.partition = segment->partition,
	};
}

static void format_name(char *text, const struct weir_segment_name *name, const char *suffix)
{
	snprintf(text, WEIR_FILE_NAME_SIZE, WEIR_SEGMENT_NAME, name->partition, name->sequence,
		 name->id, suffix);
}

int weir_segment_remove_file(const struct path *dir, const struct weir_segment_name *name,
			     const char *suffix)
{
	char text[WEIR_FILE_NAME_SIZE];
	int err;

	format_name(text, name, suffix);
	err = weir_dir_remove(dir, text);
	/* A directory in the file's place is somebody else's, and does no harm. */
	return err == -ENOTEMPTY ? 0 : err;
}

int weir_segment_unlink(const struct path *dir, const struct weir_segment_name *name)
{
	/* The index goes last, because a load recognises a lone index as a leftover. */
	static const char *const suffixes[] = { "pack", "log", "idx" };
	int err = 0;

	for (int i = 0; i < ARRAY_SIZE(suffixes) && !err; i++)
		err = weir_segment_remove_file(dir, name, suffixes[i]);
	return err;
}

static int keep(struct file **slot, struct file *file)
{
	if (IS_ERR(file))
		return PTR_ERR(file);
	*slot = file;
	return 0;
}

struct file *weir_segment_file(const struct path *dir, const struct weir_segment_name *name,
			       const char *suffix, bool create)
{
	char text[WEIR_FILE_NAME_SIZE];

	format_name(text, name, suffix);
	return weir_file_open(dir, text, create);
}

/* remap_file_pages() goes by the mapped file's own mode, so a reader's must be read-only. */
static struct file *reopen(const struct weir_segment *segment, int mode)
{
	return dentry_open(&segment->file->f_path, mode | O_LARGEFILE | O_NOATIME, current_cred());
}

static int reserve_space(struct file *file, u32 from, u32 to, bool must)
{
	int err = vfs_fallocate(file, 0, from, to - from);

	/*
	 * Without fallocate(), a full disk is still a clean error, as long as no client writes to a
	 * mapping.
	 */
	if (err == -EOPNOTSUPP && !must)
		err = vfs_truncate(&file->f_path, to);
	return err;
}

int weir_segment_extend(struct weir_segment *segment, u32 from, u32 to)
{
	return reserve_space(segment->file, from, to, segment->writer_file);
}

static int create_files(struct weir_segment *segment, const struct path *dir, bool direct,
			const int *cancel)
{
	const struct weir_segment_name name = weir_segment_name(segment);
	struct index_contents *contents;
	int err;

	if (dir)
		err = keep(&segment->file, weir_segment_file(dir, &name, "log", true));
	else
		err = keep(&segment->file,
			   shmem_file_setup("weir", segment->size, EMPTY_VMA_FLAGS));
	if (!err)
		err = dir ? reserve_space(segment->file, 0, segment->size, direct) :
			    weir_memcg_allocate(segment->file, segment->size, cancel);
	err = err ?: keep(&segment->reader_file, reopen(segment, O_RDONLY));
	if (!err && direct)
		err = keep(&segment->writer_file, reopen(segment, O_RDWR));
	if (err || !dir)
		return err;
	segment->link = weir_link_of(segment->file->f_path.dentry);
	err = keep(&segment->index_file, weir_segment_file(dir, &name, "idx", true));
	if (err)
		return err;
	return reserve_space(segment->index_file, 0,
			     struct_size(contents, entries, segment->index.capacity), false);
}

struct weir_segment *weir_segment_create_partial(const struct path *dir, u32 flags, u32 partition,
						 u64 sequence, u32 size, u32 max_size,
						 const int *cancel)
{
	const struct weir_segment_name name = {
		.sequence = sequence,
		.id = get_random_u64(),
		.partition = partition,
	};
	struct weir_segment *segment = allocate(&name);
	int err = -ENOMEM;

	if (!segment)
		return ERR_PTR(err);
	segment->on_disk = dir;
	segment->checksums = !(flags & WEIR_TOPIC_NO_CHECKSUM);
	segment->size = size;
	segment->max_size = max_size;
	segment->tail_page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (segment->tail_page && !weir_index_init(&segment->index, max_size))
		err = create_files(segment, dir, flags & WEIR_TOPIC_DIRECT, cancel);
	if (!err)
		return segment;
	if (dir)
		weir_segment_unlink(dir, &name);
	destroy(segment);
	return ERR_PTR(err);
}

/* Zeros stand in for a file that is missing or not regular, so that it reads as damage. */
static struct file *or_zeros(struct file *file, size_t size)
{
	if (file != ERR_PTR(-ENOENT) && file != ERR_PTR(-EBADMSG))
		return file;
	return shmem_file_setup("weir", size, EMPTY_VMA_FLAGS);
}

struct weir_segment *weir_segment_open(const struct path *dir, const struct weir_segment_name *name,
				       bool compressed)
{
	const size_t index_size = sizeof(struct index_contents) +
				  WEIR_INDEX_MAX * sizeof(struct weir_index_entry);
	struct weir_segment *segment = allocate(name);
	struct file *file;
	int err;

	if (!segment)
		return ERR_PTR(-ENOMEM);
	segment->on_disk = true;
	segment->checksums = true;
	segment->compressed = compressed;
	file = weir_segment_file(dir, name, compressed ? "pack" : "log", false);
	err = keep(&segment->file, compressed ? or_zeros(file, 0) : file);
	if (!err) {
		segment->link = weir_link_of(segment->file->f_path.dentry);
		segment->size = min_t(loff_t, i_size_read(file_inode(segment->file)),
				      WEIR_SEGMENT_MAX);
		err = compressed ? weir_decompress_open(segment) :
				   keep(&segment->reader_file, reopen(segment, O_RDONLY));
		segment->max_size = segment->size;
	}
	if (!err)
		err = keep(&segment->index_file,
			   or_zeros(weir_segment_file(dir, name, "idx", true), index_size));
	if (err) {
		destroy(segment);
		return ERR_PTR(err);
	}
	return segment;
}

void weir_segment_recycle(struct weir_segment *segment, u64 sequence)
{
	if (!segment->reused)
		segment->oldest_leftover = segment->base;
	segment->reused = true;
	segment->scrub_wanted = false;
	segment->id = get_random_u64();
	segment->sequence = sequence;
	segment->length = 0;
	segment->count = 0;
	segment->max_time = 0;
	segment->time_ceiling = 0;
	segment->sealed = false;
	segment->retired = false;
	segment->damaged = false;
	segment->delayed = false;
	segment->overflow_jobs = 0;
	segment->kernel_writing = false;
	segment->zones.nr = 0;
	weir_index_reset(&segment->index);
}

int weir_segment_save_index(struct weir_segment *segment, struct weir_mark upto, bool sealed)
{
	const struct weir_index *index = &segment->index;
	ktime_t last_grew = READ_ONCE(segment->last_grew);
	/* Pairs with the release in weir_index_note(). */
	u32 nr = smp_load_acquire(&index->nr);
	struct index_contents *contents;
	int err;

	while (nr && le32_to_cpu(index->entries[nr - 1].position) >= upto.position)
		nr--;
	contents = kzalloc(struct_size(contents, entries, nr), GFP_KERNEL);
	if (!contents)
		return -ENOMEM;
	memcpy(contents->entries, index->entries, flex_array_size(contents, entries, nr));
	contents->segment = (struct weir_disk_segment){
		.id = cpu_to_le64(segment->id),
		.base_offset = cpu_to_le64(segment->base),
		.bad_offset = cpu_to_le64(segment->bad ? segment->base + segment->synced_count : 0),
		.max_time = cpu_to_le64(max(READ_ONCE(segment->max_time), index->max_time)),
		.grew_wall = cpu_to_le64(ktime_get_real() - (ktime_get_boottime() - last_grew)),
		.grew_boot = cpu_to_le64(last_grew),
		.flags = cpu_to_le32(
			(sealed ? WEIR_SEGMENT_SEALED : 0) | (segment->bad ? WEIR_SEGMENT_BAD : 0) |
			(READ_ONCE(segment->has_producer_ids) ? WEIR_SEGMENT_PRODUCERS : 0) |
			(READ_ONCE(segment->has_open_batches) ? WEIR_SEGMENT_OPEN_BATCHES : 0) |
			(READ_ONCE(segment->delayed) ? WEIR_SEGMENT_DELAYED : 0) |
			(segment->rewrite.compacted ? WEIR_SEGMENT_COMPACTED : 0) |
			(segment->rewrite.generation ? WEIR_SEGMENT_REWRITTEN : 0)),
		.epoch = cpu_to_le32(segment->epoch),
		.length = cpu_to_le32(upto.position),
		.count = cpu_to_le32(upto.count),
		.entries = cpu_to_le32(nr),
		.entries_crc = cpu_to_le32(~weir_crc32c(~0U, contents->entries,
							flex_array_size(contents, entries, nr))),
	};
	export_uuid(contents->segment.boot_id, &weir_boot_id);
	contents->rewrite = (struct weir_disk_rewrite){
		.last_sequence = cpu_to_le64(segment->rewrite.last_sequence),
		.generation = cpu_to_le64(segment->rewrite.generation),
		.records = cpu_to_le32(segment->rewrite.records),
		.needed = cpu_to_le32(segment->rewrite.needed),
	};
	weir_zones_save(&segment->zones, contents->zones);
	weir_meta_finish(&contents->header, WEIR_META_INDEX,
			 sizeof(*contents) - sizeof(contents->header), 0);
	err = weir_file_save(segment->index_file, contents, struct_size(contents, entries, nr));
	kfree(contents);
	if (!err)
		segment->noted_length = upto.position;
	return err;
}

/* When the segment last grew. The wall clock can jump, so it counts only across a reboot. */
static ktime_t load_age(const struct weir_disk_segment *disk)
{
	u64 wall = ktime_get_real_ns(), then = le64_to_cpu(disk->grew_wall);
	ktime_t now = ktime_get_boottime();

	if (!uuid_is_null(&weir_boot_id) && !memcmp(disk->boot_id, &weir_boot_id, UUID_SIZE))
		return clamp_t(s64, le64_to_cpu(disk->grew_boot), -KTIME_MAX / 2, now);
	return now - (wall > then ? wall - then : 0);
}

static void adopt_index(struct weir_segment *segment, const struct weir_disk_segment *disk,
			const struct weir_index_entry *entries)
{
	const struct weir_disk_rewrite *rewrite = weir_index_rewrite(disk);
	struct weir_index *index = &segment->index;
	u32 nr = le32_to_cpu(disk->entries);

	if (rewrite)
		segment->rewrite = (struct weir_rewrite_info){
			.last_sequence = le64_to_cpu(rewrite->last_sequence),
			.generation = le64_to_cpu(rewrite->generation),
			.records = le32_to_cpu(rewrite->records),
			.needed = le32_to_cpu(rewrite->needed),
			.serial = 1,
			.compacted = le32_to_cpu(disk->flags) & WEIR_SEGMENT_COMPACTED,
		};
	segment->base = le64_to_cpu(disk->base_offset);
	segment->epoch = le32_to_cpu(disk->epoch);
	segment->length = le32_to_cpu(disk->length);
	segment->count = le32_to_cpu(disk->count);
	segment->max_time = le64_to_cpu(disk->max_time);
	segment->last_grew = load_age(disk);
	segment->sealed = le32_to_cpu(disk->flags) & WEIR_SEGMENT_SEALED;
	segment->finalized = segment->sealed;
	segment->bad = le32_to_cpu(disk->flags) & WEIR_SEGMENT_BAD;
	segment->has_producer_ids = le32_to_cpu(disk->flags) & WEIR_SEGMENT_PRODUCERS;
	segment->has_open_batches = le32_to_cpu(disk->flags) & WEIR_SEGMENT_OPEN_BATCHES;
	segment->delayed = le32_to_cpu(disk->flags) & WEIR_SEGMENT_DELAYED;
	segment->name_synced = true;
	segment->noted_length = segment->length;
	segment->synced_length = segment->length;
	segment->synced_count = segment->count;
	if (segment->bad)
		segment->synced_count = min_t(u64, le64_to_cpu(disk->bad_offset) - segment->base,
					      segment->count);

	/* Without the entries, the first seek rebuilds them. */
	if (!entries || nr > index->capacity)
		return;
	memcpy(index->entries, entries, nr * sizeof(*entries));
	index->nr = nr;
	index->length = segment->length;
	index->count = segment->count;
	index->max_time = segment->max_time;
}

int weir_segment_load_index(struct weir_segment *segment)
{
	const struct weir_index_entry *entries;
	const struct weir_disk_segment *disk;
	struct index_contents *contents;
	size_t size;
	int err;

	contents = weir_file_slurp(segment->index_file,
				   struct_size(contents, entries, WEIR_INDEX_MAX), &size);
	/* The caller may be able to rebuild it. */
	if (contents == ERR_PTR(-EIO))
		return weir_index_init(&segment->index, segment->size) ?: -EIO;
	if (IS_ERR(contents))
		return PTR_ERR(contents);
	err = weir_index_parse(contents, size, segment->id, &disk, &entries);
	if (weir_index_init(&segment->index,
			    max(segment->size, err ? 0 : le32_to_cpu(disk->length))))
		err = -ENOMEM;
	if (!err)
		adopt_index(segment, disk, entries);
	if (!err && weir_index_zones(&contents->header))
		weir_zones_load(&segment->zones, contents->zones, weir_segment_mark(segment));
	kvfree(contents);
	return err;
}
