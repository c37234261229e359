// SPDX-License-Identifier: GPL-2.0
/*
 * Storing blocks of jobs, so that any number of waiting and failed jobs takes little memory.
 *
 * The group's own file lists every block. A small or busy one lies in that list. Any
 * other lies in the job file, where a changed block is written to a new place and synced
 * before the list names it. So a power cut leaves the old list or the new, with all of its blocks.
 */

#include <linux/bitmap.h>
#include <linux/blkdev.h>
#include <linux/falloc.h>
#include <linux/file.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <weir/jobs.h>

#include "base/event.h"
#include "base/user.h"
#include "group/offsets.h"

/* A block of so few jobs stays in the group's own file, which saves a second file and its sync. */
#define SMALL_BLOCK 32
/* The most bytes of such blocks that the group's own file takes. */
#define INLINE_BYTES SZ_256K
#define SPARE_BYTES SZ_256K
#define PLACES_MAX (1U << 26)
#define UNREADABLE_RETRY_MS (30 * MSEC_PER_SEC)

static u32 encoded_length(const struct weir_job_block *block)
{
	return block->live * sizeof(struct weir_disk_job) + block->reason_bytes;
}

/* When @job would be due after a load, which ends every lease. */
static ktime_t due_at_load(const struct weir_job_table *table, const struct weir_job *job,
			   ktime_t now)
{
	bool waits = job->state == JOB_WAITING || job->state == JOB_DELAYED;

	return waits ? max(weir_job_due(table, job), now) : now;
}

static void *encode_job(struct weir_job job, void *to, ktime_t delay)
{
	struct weir_disk_job *disk = to;

	if (job.state == JOB_RUNNING)
		weir_job_interrupt(&job);
	disk->offset = cpu_to_le64(job.offset);
	disk->delay = cpu_to_le64(job.by_wall ? job.due : clamp_t(s64, delay, 0, WEIR_DELAY_MAX));
	disk->deliveries = cpu_to_le32(job.deliveries);
	disk->flags = cpu_to_le16((job.alone ? WEIR_TAKE_ALONE : 0) |
				  (job.abandoned ? WEIR_TAKE_ABANDONED : 0) |
				  (job.released ? WEIR_DISK_JOB_RELEASED : 0) |
				  (job.by_wall ? WEIR_DISK_JOB_BY_WALL : 0) |
				  (job.state == JOB_DELAYED ? WEIR_DISK_JOB_DELAYED : 0) |
				  (job.state == JOB_NEW ? WEIR_DISK_JOB_NEW : 0) |
				  (job.state == JOB_FAILED ? WEIR_DISK_JOB_FAILED : 0));
	disk->reason_length = cpu_to_le16(job.reason_length);
	if (job.reason_length)
		memcpy(disk + 1, job.reason, job.reason_length);
	return (void *)(disk + 1) + weir_pad(job.reason_length);
}

/* Fill encoded_length() zeroed bytes at @to, and describe them in the block's @stored. */
static void encode(struct weir_job_table *table, struct weir_job_block *block, void *to)
{
	ktime_t now = weir_table_now(table), due = KTIME_MAX;
	const struct weir_job *job;
	void *at = to;

	block->wall_due = KTIME_MAX;
	weir_for_each_job(job, block) {
		if (job->state < JOB_FAILED && job->state != JOB_NEW)
			due = min(due, due_at_load(table, job, now));
		if (job->by_wall)
			block->wall_due = min(block->wall_due, job->due);
	}
	block->stored_due = due == KTIME_MAX ? now : due;
	weir_for_each_job(job, block)
		if (job->state != JOB_FINISHED)
			at = encode_job(*job, at, due_at_load(table, job, now) - block->stored_due);
	block->stored = (struct weir_disk_block){
		.count = cpu_to_le16(block->live),
		.failed = cpu_to_le16(block->count[JOB_FAILED]),
		.first = cpu_to_le64(block->first),
		.last = cpu_to_le64(block->last),
		.length = cpu_to_le32(at - to),
		.crc = cpu_to_le32(~weir_crc32c(~0U, to, at - to)),
		.delayed = cpu_to_le16(block->count[JOB_DELAYED]),
		.new_jobs = cpu_to_le16(block->count[JOB_NEW]),
		.wall_due = cpu_to_le64(block->wall_due == KTIME_MAX ? 0 : block->wall_due),
	};
}

static struct weir_job decode_job(const struct weir_disk_job *disk, ktime_t block_due)
{
	u32 flags = le16_to_cpu(disk->flags);
	struct weir_job job = {
		.offset = le64_to_cpu(disk->offset),
		.due = KTIME_MAX,
		.deliveries = le32_to_cpu(disk->deliveries),
		.alone = !!(flags & WEIR_TAKE_ALONE),
		.abandoned = !!(flags & WEIR_TAKE_ABANDONED),
		.released = !!(flags & WEIR_DISK_JOB_RELEASED),
		.by_wall = !!(flags & WEIR_DISK_JOB_BY_WALL),
	};

	if (flags & WEIR_DISK_JOB_FAILED) {
		job.state = JOB_FAILED;
	} else if (flags & WEIR_DISK_JOB_NEW) {
		job.state = JOB_NEW;
	} else {
		job.state = flags & WEIR_DISK_JOB_DELAYED ? JOB_DELAYED : JOB_WAITING;
		job.due = (job.by_wall ? 0 : block_due) + le64_to_cpu(disk->delay);
	}
	return job;
}

static int decode(struct weir_job_table *table, struct weir_job_block *block,
		  struct weir_span encoded)
{
	int err = weir_jobs_valid(&block->stored, encoded) ? 0 : -EBADMSG;

	err = err ?: weir_block_allocate(table, block, block->live);
	for (u32 i = 0; i < block->live && !err; i++) {
		const struct weir_disk_job *disk = weir_job_next(&encoded);

		block->jobs[i] = decode_job(disk, block->stored_due);
		err = weir_job_load_reason(table, &block->jobs[i], (const char *)(disk + 1),
					   le16_to_cpu(disk->reason_length));
	}
	if (err)
		weir_block_unload(table, block);
	return err;
}

static loff_t position_of(u32 place)
{
	return (loff_t)(place - 1) * WEIR_BLOCK_ALIGN;
}

/* Takes the reference to @file. The result is for kvfree(). */
static void *read_jobs(struct file *file, const struct weir_disk_block *stored)
{
	u32 length = le32_to_cpu(stored->length);
	void *encoded = kvmalloc(length, GFP_KERNEL);
	int got = -ENOMEM;

	if (encoded)
		got = weir_file_read(file, encoded, length,
				     position_of(le32_to_cpu(stored->place)));
	fput(file);
	if (got == length)
		return encoded;
	kvfree(encoded);
	return ERR_PTR(got == -ENOMEM || got == -EINTR ? got : -EBADMSG);
}

/* The fault may pass, so the jobs are neither lost nor given up on. */
static void note_unreadable(struct weir_group_partition *gpart, struct weir_job_block *block)
{
	ktime_t retry = ktime_add_ms(ktime_get_boottime(), UNREADABLE_RETRY_MS);
	const struct weir_group_offsets *offsets = gpart->offsets;

	if (!block->count[JOB_NEW] && block->wall_due == KTIME_MAX)
		retry = max(retry, block->stored_due);
	if (!block->unreadable) {
		pr_err_ratelimited(
			"%s: group %s: cannot read the states of %u jobs from offset %llu\n",
			offsets->topic->name, offsets->name, block->live, block->first);
		weir_event(DAMAGE, WEIR_EVENT_AT(gpart->part), .offset = block->first,
			   .count = block->live, .group = offsets->name,
			   .uid = weir_user_uid(offsets->user));
	}
	weir_block_set_unreadable(&gpart->queue.table, block, true);
	weir_block_set_due(block, block->live > block->count[JOB_FAILED] ? retry : KTIME_MAX);
}

/* @jobs is what read_jobs() gave. */
static int load(struct weir_group_partition *gpart, struct weir_job_block *block,
		const void *encoded)
{
	struct weir_job_table *table = &gpart->queue.table;
	int err = PTR_ERR_OR_ZERO(encoded);

	if (!err)
		err = decode(table, block,
			     (struct weir_span){ encoded, le32_to_cpu(block->stored.length) });
	if (err == -EBADMSG) {
		note_unreadable(gpart, block);
		return 0;
	}
	if (!err && block->unreadable) {
		weir_block_set_unreadable(table, block, false);
		weir_block_restore_due(table, block);
	}
	return err;
}

struct weir_job_block *weir_block_open(struct weir_group_partition *gpart, u64 offset)
{
	struct weir_queue *queue = &gpart->queue;
	struct weir_job_block *block = weir_table_find(&queue->table, offset);

	lockdep_assert_held(&queue->lock);
	while (block && !block->jobs) {
		struct file *file = READ_ONCE(gpart->offsets->job_file.file);
		const struct weir_disk_block stored = block->stored;
		bool same;
		void *encoded;
		int err;

		if (!file)
			return ERR_PTR(-ESHUTDOWN);
		get_file(file);
		mutex_unlock(&queue->lock);
		encoded = read_jobs(file, &stored);
		mutex_lock(&queue->lock);
		block = weir_table_find(&queue->table, offset);
		same = block && !block->jobs && !memcmp(&stored, &block->stored, sizeof(stored));
		err = same ? load(gpart, block, encoded) : 0;
		if (!IS_ERR(encoded))
			kvfree(encoded);
		if (same)
			return err ? ERR_PTR(err) : block;
	}
	return block;
}

static bool should_merge(const struct weir_job_block *block, const struct weir_job_block *next)
{
	return (block->progress == WEIR_BLOCK_CHANGED || next->progress == WEIR_BLOCK_CHANGED) &&
	       block->live + next->live <= WEIR_BLOCK_TASKS && !block->unreadable &&
	       !next->unreadable;
}

/* Finished jobs thin blocks out. Merging keeps them half full on average. */
static void merge_blocks(struct weir_group_partition *gpart)
{
	struct weir_job_table *table = &gpart->queue.table;
	struct weir_job_block *block = weir_table_find(table, 0), *next;

	while (block && (next = weir_block_next(block))) {
		u64 first = block->first;

		if (!should_merge(block, next)) {
			block = next;
		} else if (block->jobs && next->jobs) {
			if (weir_block_merge(table, block, next))
				return;
		} else {
			if (IS_ERR(weir_block_open(gpart, block->jobs ? next->first : first)))
				return;
			block = weir_table_find(table, first);
		}
	}
}

static void file_name(const struct weir_group_offsets *offsets, char *name)
{
	snprintf(name, WEIR_FILE_NAME_SIZE, WEIR_JOB_FILE_PREFIX "%016llx", offsets->id);
}

static int open_file(struct weir_group_offsets *offsets)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	int err;

	if (offsets->job_file.file)
		return 0;
	file_name(offsets, name);
	file = weir_file_open(&offsets->topic->dir, name, true);
	err = IS_ERR(file) ? PTR_ERR(file) : weir_dir_sync(&offsets->topic->dir);
	if (err)
		weir_file_close(file);
	else
		WRITE_ONCE(offsets->job_file.file, file);
	return err;
}

static int grow_bitmap(struct weir_job_file *file, u64 places)
{
	unsigned long *used;

	if (places <= file->places)
		return 0;
	if (places > PLACES_MAX)
		return -EFBIG;
	places = round_up(2 * places, BITS_PER_LONG);
	used = kvzalloc(places / BITS_PER_BYTE, GFP_KERNEL);
	if (!used)
		return -ENOMEM;
	if (file->used)
		bitmap_copy(used, file->used, file->places);
	kvfree(file->used);
	file->used = used;
	file->places = places;
	return 0;
}

/*
 * Write a block to free space in the job file. Returns its place: where it starts, in units of
 * WEIR_BLOCK_ALIGN and counted from 1.
 */
static int write_jobs(struct weir_group_offsets *offsets, const void *encoded, u32 length)
{
	struct weir_job_file *file = &offsets->job_file;
	u32 count = DIV_ROUND_UP(length, WEIR_BLOCK_ALIGN), free = 0;
	int err = open_file(offsets) ?: grow_bitmap(file, count);

	while (!err) {
		free = bitmap_find_next_zero_area(file->used, file->places, 0, count, 0);
		if (free < file->places && count <= file->places - free)
			break;
		err = grow_bitmap(file, file->places + count);
	}
	err = err ?: weir_file_write(file->file, encoded, length, position_of(free + 1));
	if (err)
		return err;
	bitmap_set(file->used, free, count);
	return free + 1;
}

/* Drops the queue's lock to write. */
static int write_block(struct weir_group_partition *gpart, struct weir_job_block *block)
{
	u32 length = encoded_length(block);
	void *encoded = kvzalloc(length, GFP_KERNEL);
	u64 first = block->first;
	int place;

	if (!encoded)
		return -ENOMEM;
	encode(&gpart->queue.table, block, encoded);
	block->progress = WEIR_BLOCK_ENCODED;
	mutex_unlock(&gpart->queue.lock);
	place = write_jobs(gpart->offsets, encoded, length);
	kvfree(encoded);
	mutex_lock(&gpart->queue.lock);
	block = weir_table_find(&gpart->queue.table, first);
	if (block && block->progress == WEIR_BLOCK_ENCODED) {
		block->progress = place < 0 ? WEIR_BLOCK_CHANGED : WEIR_BLOCK_WRITTEN;
		block->stored.place = cpu_to_le32(place);
	}
	return min(place, 0);
}

/* Returns how many blocks it wrote. *@inline_left is what the group's own file can still take. */
static int write_gpart(struct weir_group_partition *gpart, u32 *inline_left)
{
	struct weir_job_block *block = weir_table_find(&gpart->queue.table, 0);
	int written = 0;

	while (block) {
		bool small = weir_block_is_leased(block) || block->live <= SMALL_BLOCK;
		u64 after = block->last + 1;
		int err;

		if (block->progress != WEIR_BLOCK_CHANGED) {
			block = weir_block_next(block);
		} else if (small && encoded_length(block) <= *inline_left) {
			*inline_left -= encoded_length(block);
			block = weir_block_next(block);
		} else {
			err = write_block(gpart, block);
			if (err)
				return err;
			written++;
			block = weir_table_find(&gpart->queue.table, after);
		}
	}
	return written;
}

static void note_sync(struct weir_group_partition *gpart, bool synced)
{
	struct weir_job_block *block = weir_table_find(&gpart->queue.table, 0);

	for (; block; block = weir_block_next(block))
		if (block->progress == WEIR_BLOCK_WRITTEN)
			block->progress = synced ? WEIR_BLOCK_STORED : WEIR_BLOCK_CHANGED;
}

void weir_job_file_write(struct weir_group_offsets *offsets)
{
	u32 inline_left = INLINE_BYTES;
	struct weir_group_partition *gpart;
	bool any = false, synced;

	weir_for_each(gpart, &offsets->gparts) {
		mutex_lock(&gpart->queue.lock);
		merge_blocks(gpart);
		any |= write_gpart(gpart, &inline_left) != 0;
		mutex_unlock(&gpart->queue.lock);
		cond_resched();
	}
	if (!any || !offsets->job_file.file)
		return;
	synced = !vfs_fsync(offsets->job_file.file, 1);
	/* The failed pages are clean now, and would be read back as if the disk had them. */
	if (!synced)
		weir_file_drop_cache(offsets->job_file.file);
	weir_for_each(gpart, &offsets->gparts) {
		mutex_lock(&gpart->queue.lock);
		note_sync(gpart, synced);
		mutex_unlock(&gpart->queue.lock);
	}
}

int weir_job_file_describe(struct weir_group_partition *gpart, struct weir_metabuf *buf,
			   ktime_t now)
{
	struct weir_job_table *table = &gpart->queue.table;
	struct weir_job_block *block = weir_table_find(table, 0);

	lockdep_assert_held(&gpart->queue.lock);
	for (; block; block = weir_block_next(block)) {
		bool stored = block->progress == WEIR_BLOCK_STORED;
		struct weir_disk_block *disk =
			weir_metabuf_add(buf, WEIR_SECTION_TASKS,
					 sizeof(*disk) + (stored ? 0 : encoded_length(block)));

		if (!disk)
			return -ENOMEM;
		if (!stored)
			encode(table, block, disk + 1);
		*disk = block->stored;
		disk->partition = cpu_to_le32(gpart->part->index);
		disk->due = cpu_to_le64(
			clamp_t(s64, block->stored_due - now, -WEIR_DELAY_MAX, WEIR_DELAY_MAX));
		weir_block_tidy(table, block);
	}
	return 0;
}

void weir_job_file_close(struct weir_group_offsets *offsets)
{
	struct file *file = offsets->job_file.file;
	struct weir_group_partition *gpart;

	if (file) {
		WRITE_ONCE(offsets->job_file.file, NULL);
		/*
		 * Wait out each queue's lock: whoever saw the file under it has its own reference
		 * by then.
		 */
		weir_for_each(gpart, &offsets->gparts) {
			mutex_lock(&gpart->queue.lock);
			mutex_unlock(&gpart->queue.lock);
		}
		weir_file_close(file);
	}
	kvfree(offsets->job_file.used);
	offsets->job_file.used = NULL;
	offsets->job_file.places = 0;
}

static bool names_a_place(struct weir_span payload)
{
	const struct weir_disk_block *disk;
	struct weir_span encoded;

	while ((disk = weir_block_parse(&payload, &encoded)))
		if (disk->place)
			return true;
	return false;
}

/*
 * Mark as used exactly the places that the list in @payload names. A save has grown the bitmap
 * already, so this can fail only during a load.
 */
static int mark_places(struct weir_job_file *file, struct weir_span payload)
{
	const struct weir_disk_block *disk;
	struct weir_span encoded;

	if (file->used)
		bitmap_zero(file->used, file->places);
	while ((disk = weir_block_parse(&payload, &encoded))) {
		u32 count = DIV_ROUND_UP(le32_to_cpu(disk->length), WEIR_BLOCK_ALIGN);
		u32 place = le32_to_cpu(disk->place);
		int err = place ? grow_bitmap(file, (u64)place + count - 1) : 0;

		if (err)
			return err == -EFBIG ? -EBADMSG : err;
		if (place)
			bitmap_set(file->used, place - 1, count);
	}
	return 0;
}

/* A user is charged only for the blocks in use, so the others must not keep much of the disk. */
static void free_unused_places(const struct weir_job_file *file)
{
	const struct inode *inode = file_inode(file->file);
	u64 used = (u64)bitmap_weight(file->used, file->places) * WEIR_BLOCK_ALIGN;
	unsigned int first, end;

	if ((u64)inode->i_blocks * SECTOR_SIZE <= 2 * used + SPARE_BYTES)
		return;
	for_each_clear_bitrange(first, end, file->used, file->places) {
		if (vfs_fallocate(file->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  position_of(first + 1), (loff_t)(end - first) * WEIR_BLOCK_ALIGN))
			return;
		cond_resched();
	}
}

int weir_job_file_commit(struct weir_group_offsets *offsets, struct weir_span payload)
{
	char name[WEIR_FILE_NAME_SIZE];

	if (names_a_place(payload)) {
		int err = open_file(offsets) ?: mark_places(&offsets->job_file, payload);

		/*
		 * Free nothing during a load. It may have read only the older copy of the list, and
		 * a later load may need the places that the newer copy names.
		 */
		if (!err && offsets->in_store)
			free_unused_places(&offsets->job_file);
		return err;
	}
	if (offsets->job_file.file) {
		weir_job_file_close(offsets);
		file_name(offsets, name);
		/* One that stays is removed at the next load. */
		weir_dir_remove(&offsets->topic->dir, name);
	}
	return 0;
}

static int load_block(struct weir_group_partition *gpart, const struct weir_disk_block *disk,
		      struct weir_span encoded, ktime_t then)
{
	struct weir_job_table *table = &gpart->queue.table;
	struct weir_job_block *block;

	if (!weir_block_valid(disk) || weir_table_find(table, le64_to_cpu(disk->first)) ||
	    le64_to_cpu(disk->last) >= gpart->queue.next_undelivered)
		return -EBADMSG;
	block = weir_table_add_stored(table, disk, then + (s64)le64_to_cpu(disk->due));
	if (IS_ERR(block) || disk->place)
		return PTR_ERR_OR_ZERO(block);
	block->progress = WEIR_BLOCK_CHANGED;
	return decode(table, block, encoded);
}

int weir_job_file_load(struct weir_group_offsets *offsets, struct weir_span payload, ktime_t then)
{
	const struct weir_disk_block *disk;
	struct weir_span rest = payload, encoded;
	int err = 0;

	while (!err && (disk = weir_block_parse(&rest, &encoded))) {
		struct weir_group_partition *gpart = xa_load(&offsets->gparts,
							     le32_to_cpu(disk->partition));

		if (!gpart)
			return -EBADMSG;
		mutex_lock(&gpart->queue.lock);
		err = load_block(gpart, disk, encoded, then);
		mutex_unlock(&gpart->queue.lock);
	}
	return err ?: weir_job_file_commit(offsets, payload);
}
