// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping the pages that a client maps in the page cache.
 *
 * A fault on a page that the disk cannot read is a SIGBUS. So the kernel reads pages in before it
 * lends them, where a failure can be reported, and holds a reference that keeps reclaim away.
 */

#include <linux/fadvise.h>
#include <linux/magic.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "base/memcg.h"
#include "base/user.h"
#include "segment/page_pins.h"
#include "topic/topic.h"

/* How far ahead of a reader cached pages are held, and how far the disk is waited for. */
#define AHEAD SZ_1M
#define READ_AHEAD SZ_256K
/* Once a user holds this much, as a reader of many partitions does, each cursor gets less. */
#define USER_PLENTY SZ_8M
#define AHEAD_SPARING SZ_64K
/* The most that a reader can keep behind its position, for records that it has lent out. */
#define BEHIND_MAX SZ_16M
#define BATCH_FOLIOS (sizeof_field(struct folio_batch, folios) / sizeof(struct folio *))

/* Pages of tmpfs and of persistent memory are never read from a disk, so they need no pin. */
static bool is_in_memory(const struct file *file)
{
	return file_inode(file)->i_sb->s_magic == TMPFS_MAGIC || IS_DAX(file_inode(file));
}

/* The folio with the byte at @position, up to date and with a reference; or NULL. */
static struct folio *read_in(struct file *file, u32 position)
{
	struct address_space *mapping = file->f_mapping;
	struct folio *folio;
	u8 byte;

	/* Unlike read_mapping_folio(), a read can be killed while it waits for the disk. */
	if (!mapping->a_ops->read_folio || weir_file_read(file, &byte, 1, position) != 1)
		return NULL;
	filemap_invalidate_lock_shared(mapping);
	folio = read_mapping_folio(mapping, position >> PAGE_SHIFT, file);
	filemap_invalidate_unlock_shared(mapping);
	return IS_ERR(folio) ? NULL : folio;
}

/* The pages count against the topic's cgroup, which must keep room for its own processes. */
static bool charge(struct weir_page_pins *pins, u32 bytes)
{
	u64 most = weir_memcg_capacity(pins->topic->memcg) / 8;

	if (atomic_long_add_return(bytes, &pins->topic->pinned) <= most &&
	    !weir_user_charge(pins->user, WEIR_PINNED, bytes))
		return true;
	atomic_long_sub(bytes, &pins->topic->pinned);
	return false;
}

static void uncharge(struct weir_page_pins *pins, u32 bytes)
{
	weir_user_uncharge(pins->user, WEIR_PINNED, bytes);
	atomic_long_sub(bytes, &pins->topic->pinned);
}

static void drop_before(struct weir_page_pins *pins, u32 position)
{
	u32 start = pins->start, dropped = 0;

	while (dropped < pins->nr && start + folio_size(pins->folios[dropped]) <= position) {
		start += folio_size(pins->folios[dropped]);
		folio_put(pins->folios[dropped++]);
	}
	if (!dropped)
		return;
	pins->nr -= dropped;
	memmove(pins->folios, pins->folios + dropped, pins->nr * sizeof(*pins->folios));
	if (!pins->nr)
		start = pins->end;
	uncharge(pins, start - pins->start);
	pins->start = start;
}

void weir_page_pins_release(struct weir_page_pins *pins)
{
	drop_before(pins, U32_MAX);
	kvfree(pins->folios);
	*pins = (struct weir_page_pins){ .user = pins->user, .topic = pins->topic };
}

/* Make room for another batch of folios. */
static bool reserve(struct weir_page_pins *pins)
{
	u32 capacity = max_t(u32, 2 * pins->capacity, 2 * BATCH_FOLIOS);
	struct folio **folios;

	if (pins->nr + BATCH_FOLIOS <= pins->capacity)
		return true;
	folios = kvmalloc_array(capacity, sizeof(*folios), GFP_KERNEL_ACCOUNT);
	if (!folios)
		return false;
	if (pins->nr)
		memcpy(folios, pins->folios, pins->nr * sizeof(*folios));
	kvfree(pins->folios);
	pins->folios = folios;
	pins->capacity = capacity;
	return true;
}

/* Add the folios of @batch that follow on and are up to date, and put the others. */
static bool add(struct weir_page_pins *pins, struct folio_batch *batch)
{
	u32 count = folio_batch_count(batch), taken = 0, from, end;

	if (!count)
		return false;
	/* The first may be a large one, which starts before the byte that was asked for. */
	from = pins->nr ? pins->end : min_t(loff_t, pins->end, folio_pos(batch->folios[0]));
	for (end = from; taken < count; taken++) {
		struct folio *folio = batch->folios[taken];

		if (folio_pos(folio) != end || !folio_test_uptodate(folio))
			break;
		pins->folios[pins->nr + taken] = folio;
		end += folio_size(folio);
	}
	if (taken && !charge(pins, end - from))
		taken = 0;
	for (u32 i = taken; i < count; i++)
		folio_put(batch->folios[i]);
	if (!taken)
		return false;
	if (!pins->nr)
		pins->start = from;
	pins->nr += taken;
	pins->end = end;
	return true;
}

static bool add_cached(struct weir_page_pins *pins, struct file *file, u32 end)
{
	pgoff_t index = pins->end >> PAGE_SHIFT;
	struct folio_batch batch;

	folio_batch_init(&batch);
	filemap_get_folios(file->f_mapping, &index, (end - 1) >> PAGE_SHIFT, &batch);
	return add(pins, &batch);
}

static bool add_from_disk(struct weir_page_pins *pins, struct file *file)
{
	struct folio *folio = read_in(file, pins->end);
	struct folio_batch batch;

	folio_batch_init(&batch);
	if (folio)
		folio_batch_add(&batch, folio);
	return add(pins, &batch);
}

u32 weir_page_pins_move(struct weir_page_pins *pins, struct weir_segment *segment,
			struct weir_pin_range range)
{
	u32 size = min_t(loff_t, i_size_read(file_inode(segment->file)), WEIR_SEGMENT_MAX);
	u32 ahead = weir_user_usage(pins->user, WEIR_PINNED) < USER_PLENTY ? AHEAD : AHEAD_SPARING;
	u32 want = min(size, max(range.needed, range.position + ahead));
	u32 wait = min(range.published,
		       max(range.needed, range.position + min_t(u32, ahead, READ_AHEAD)));
	struct file *file = segment->reader_file;
	bool cold = false;

	if (is_in_memory(file))
		return size;
	drop_before(pins, range.keep);
	if (!pins->nr) {
		pins->start = round_down(range.keep, PAGE_SIZE);
		pins->end = pins->start;
	}
	if (range.keep < pins->start)
		return 0;
	if (range.position - range.keep > BEHIND_MAX)
		want = 0;
	while (pins->end < want && reserve(pins)) {
		if (add_cached(pins, file, want))
			continue;
		if (pins->end >= wait)
			break;
		/* Twice what is waited for, so that the disk works while the reader does. */
		if (!cold)
			vfs_fadvise(file, pins->end,
				    min(range.published - pins->end, 2 * (wait - pins->end)),
				    POSIX_FADV_WILLNEED);
		cold = true;
		if (!add_from_disk(pins, file))
			break;
	}
	return min(pins->end, size);
}

int weir_pin_last_page(struct weir_segment *segment, spinlock_t *lock)
{
	struct folio *folio = NULL;
	u32 length;
	bool open;

	if (!segment->on_disk || !segment->writer_file || is_in_memory(segment->file))
		return 0;
	spin_lock(lock);
	length = segment->length;
	open = !segment->sealed;
	spin_unlock(lock);
	if (open && offset_in_page(length)) {
		folio = read_in(segment->reader_file, length);
		if (!folio)
			return fatal_signal_pending(current) ? -EINTR : -EIO;
	}
	spin_lock(lock);
	/* Another caller may have pinned a later page meanwhile. */
	if (segment->last_page_at <= length) {
		segment->last_page_at = length;
		swap(folio, segment->last_page);
	}
	spin_unlock(lock);
	if (folio)
		folio_put(folio);
	return 0;
}
