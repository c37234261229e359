// SPDX-License-Identifier: GPL-2.0
/* mmap() on a handle: its own pages, and the segments that it has leased. */

#include <linux/file.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "dev/handle.h"
#include "dev/ticker.h"

struct weir_position *weir_handle_position(struct weir_handle *handle, u32 number, bool create)
{
	struct weir_position *page = xa_load(&handle->positions, number / WEIR_POSITIONS_PER_PAGE);

	if (!page && create) {
		page = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
		if (page && xa_insert(&handle->positions, number / WEIR_POSITIONS_PER_PAGE, page,
				      GFP_KERNEL_ACCOUNT)) {
			free_page((unsigned long)page);
			page = NULL;
		}
	}
	return page ? page + number % WEIR_POSITIONS_PER_PAGE : NULL;
}

void weir_handle_free_pages(struct weir_handle *handle)
{
	void *page;

	weir_for_each(page, &handle->positions)
		free_page((unsigned long)page);
	xa_destroy(&handle->positions);
	free_page((unsigned long)handle->control);
}

/* A writable mapping is not inherited, since a child would not be fenced by its parent's death. */
static int set_rights(struct vm_area_struct *vma, bool writable)
{
	if (!writable && (vma->vm_flags & VM_WRITE))
		return -EACCES;
	if (writable)
		vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND, 0);
	else
		vm_flags_mod(vma, VM_DONTEXPAND, VM_MAYWRITE | VM_SHARED);
	return 0;
}

/* The mapping takes its own reference to the page, and so may outlive its use here. */
static int map_page(struct vm_area_struct *vma, void *address, bool writable)
{
	int err;

	if (!address)
		return -ENXIO;
	if (vma_pages(vma) != 1)
		return -EINVAL;
	err = set_rights(vma, writable);
	return err ?: vm_insert_page(vma, vma->vm_start, virt_to_page(address));
}

static int map_staging(struct vm_area_struct *vma, const struct weir_staging *staging)
{
	unsigned long length = vma->vm_end - vma->vm_start;
	int err = set_rights(vma, true);

	if (!staging->ring)
		return -ENXIO;
	if (length != staging->size && length != 2UL * staging->size)
		return -EINVAL;
	for (unsigned long at = 0; at < length && !err; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at,
				     vmalloc_to_page(staging->ring + at % staging->size));
	return err;
}

/* Hand the mapping to the segment's file. From then on we see nothing of it. */
static int map_segment(struct vm_area_struct *vma, struct weir_segment *segment, bool writable)
{
	struct file *file = writable ? segment->writer_file : segment->reader_file;
	int err = set_rights(vma, writable);

	if (err)
		return err;
	vma->vm_pgoff = 0;
	vma_set_file(vma, file);
	return vfs_mmap(file, vma);
}

static int map_lease(struct weir_handle *handle, struct vm_area_struct *vma, u64 number, bool tail)
{
	struct weir_segment *segment = NULL;
	struct weir_cursor *cursor;
	bool writable = false;
	int err;

	mutex_lock(&handle->map_lock);
	cursor = number < WEIR_HANDLE_CURSORS_MAX ? xa_load(&handle->cursors, number) : NULL;
	if (cursor) {
		writable = cursor->holder;
		spin_lock(&cursor->part->lock);
		if (cursor->lease)
			segment = weir_segment_get(cursor->lease);
		spin_unlock(&cursor->part->lock);
	}
	mutex_unlock(&handle->map_lock);
	if (!segment)
		return -ENXIO;
	if (tail)
		err = map_page(vma, segment->tail_page ? weir_segment_tail(segment) : NULL,
			       writable);
	else
		err = map_segment(vma, segment, writable);
	weir_segment_put(segment);
	return err;
}

static int map_own(struct weir_handle *handle, struct vm_area_struct *vma, u64 offset, u64 number)
{
	if (offset == WEIR_MAP_CONTROL)
		return map_page(vma, handle->control, true);
	if (offset == WEIR_MAP_TICK)
		return map_page(vma, weir_ticker_page(), false);
	if (offset == WEIR_MAP_STAGING)
		return map_staging(vma, &handle->staging);
	if (offset == WEIR_MAP_POSITIONS(number) && number < WEIR_HANDLE_CURSORS_MAX)
		return map_page(vma, xa_load(&handle->positions, number), true);
	return -EINVAL;
}

int weir_handle_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct weir_handle *handle = file->private_data;
	u64 offset = (u64)vma->vm_pgoff << PAGE_SHIFT;
	u64 number = div_u64(offset, WEIR_MAP(0, 1));
	int err;

	if (task_tgid(current) != handle->owner)
		return -EPERM;
	/* A private copy of a page would stop following the log. */
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (offset == WEIR_MAP_SEGMENT(number) || offset == WEIR_MAP_TAIL(number))
		return map_lease(handle, vma, number, offset == WEIR_MAP_TAIL(number));
	mutex_lock(&handle->map_lock);
	err = handle->closed ? -EBADF : map_own(handle, vma, offset, number);
	mutex_unlock(&handle->map_lock);
	return err;
}
