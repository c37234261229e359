// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping memory topics within their memory cgroup.
 *
 * A topic is charged to its creator, but any producer makes it grow, and its pages cannot be
 * reclaimed. So it must stop short of the limit, or the next process in that cgroup to need a
 * page would be killed for it.
 */

#include <linux/falloc.h>
#include <linux/memcontrol.h>
#include <linux/pagemap.h>
#include <linux/sizes.h>
#include <linux/swap.h>

#include "base/memcg.h"

/* A throttled cgroup has a task sleep for up to two seconds for each 512 KiB. */
#define ALLOCATION_STEP SZ_512K

#ifdef CONFIG_MEMCG
/* An eighth is left for the cgroup's processes to grow into. */
static unsigned long usable_pages(struct mem_cgroup *memcg)
{
	unsigned long limit = READ_ONCE(memcg->memory.max);

	return limit - limit / 8;
}

u64 weir_memcg_capacity(struct mem_cgroup *memcg)
{
	unsigned long pages = PAGE_COUNTER_MAX;

	for (; memcg; memcg = parent_mem_cgroup(memcg))
		pages = min(pages, usable_pages(memcg));
	return (u64)pages << PAGE_SHIFT;
}

/* Anonymous pages, which include shmem, and locked ones. No module can read memory.stat. */
static long own_resident_pages(struct mem_cgroup *memcg)
{
	long pages = 0;
	int node;

	for_each_node(node) {
		struct lruvec *lruvec = &memcg->nodeinfo[node]->lruvec;

		for (int zone = 0; zone < MAX_NR_ZONES; zone++) {
			pages += mem_cgroup_get_zone_lru_size(lruvec, LRU_INACTIVE_ANON, zone) +
				 mem_cgroup_get_zone_lru_size(lruvec, LRU_ACTIVE_ANON, zone) +
				 mem_cgroup_get_zone_lru_size(lruvec, LRU_UNEVICTABLE, zone);
#ifdef CONFIG_LRU_GEN
			for (int gen = 0; gen < MAX_NR_GENS; gen++)
				pages +=
					READ_ONCE(lruvec->lrugen.nr_pages[gen][LRU_GEN_ANON][zone]);
#endif
		}
	}
	return pages;
}

static unsigned long resident_pages(struct mem_cgroup *memcg)
{
	struct cgroup_subsys_state *css;
	long pages = 0;

	rcu_read_lock();
	css_for_each_descendant_pre(css, &memcg->css)
		pages += own_resident_pages(mem_cgroup_from_css(css));
	rcu_read_unlock();
	return max(pages, 0L);
}

static bool can_swap(struct mem_cgroup *memcg, unsigned long pages)
{
	for (; memcg; memcg = parent_mem_cgroup(memcg))
		if (page_counter_read(&memcg->swap) + pages > READ_ONCE(memcg->swap.max))
			return false;
	return get_nr_swap_pages() > (long)pages;
}

static bool has_room(unsigned long pages)
{
	struct mem_cgroup *active = get_mem_cgroup_from_mm(NULL);
	bool room = true;

	/* Most of what a cgroup uses may be cache, which makes way. */
	for (struct mem_cgroup *at = active; at && room; at = parent_mem_cgroup(at))
		room = page_counter_read(&at->memory) + pages <= usable_pages(at) ||
		       resident_pages(at) + pages <= usable_pages(at) ||
		       can_swap(active, pages + READ_ONCE(at->memory.max) / 8);
	mem_cgroup_put(active);
	return room;
}
#else
u64 weir_memcg_capacity(struct mem_cgroup *memcg)
{
	return U64_MAX;
}

static bool has_room(unsigned long pages)
{
	return true;
}
#endif

int weir_memcg_allocate(struct file *file, u64 size, const int *cancel)
{
	gfp_t usual = mapping_gfp_mask(file->f_mapping);
	int err = 0;

	if (!has_room(DIV_ROUND_UP_ULL(size, PAGE_SIZE)))
		return -ENOMEM;
	/*
	 * Only this allocation may fail softly. A reader's later fault on a swapped-out page must
	 * not.
	 */
	mapping_set_gfp_mask(file->f_mapping, usual | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	for (u64 at = 0; at < size && !err; at += ALLOCATION_STEP)
		err = (cancel ? READ_ONCE(*cancel) : 0) ?:
			      vfs_fallocate(file, 0, at, min_t(u64, size - at, ALLOCATION_STEP));
	mapping_set_gfp_mask(file->f_mapping, usual);
	return err;
}
