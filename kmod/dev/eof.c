// SPDX-License-Identifier: GPL-2.0
/*
 * The end of file on a topic with WEIR_TOPIC_EOF: when a reader has reached it, and how one that
 * follows the node learns that there is more.
 *
 * GNU tail uses neither inotify nor poll() on a device. With -F or several files, it reads again
 * only once the node's mtime has changed. So the wake-up that a reader arms at the end changes it,
 * and producers pay nothing while nobody is there.
 */

#include "dev/eof.h"
#include "read/cursor.h"

/* A reader that waits for the appender is slower than a busy writer, and so might never finish. */
#define OUTRUNS_MAX 16
#define TOUCH_DELAY_FIRST (HZ / 4)
#define TOUCH_DELAY_LAST (3600 * HZ)

static u64 accepted(struct weir_partition *part)
{
	return weir_locked(&part->lock, part->pending.accepted);
}

/*
 * Records that were written before the read may lie behind an open transaction. On a busy topic one
 * is always open, so the reader waits only for those that were there when it first met one.
 */
static bool is_held(struct weir_eof *eof, struct xarray *cursors)
{
	struct weir_cursor *cursor;
	bool held = false;

	weir_for_each(cursor, cursors) {
		struct weir_partition *part = cursor->part;

		if (!eof->held)
			cursor->eof_offset = 0;
		if (list_empty_careful(&part->stable.appends))
			continue;
		spin_lock(&part->lock);
		if (!eof->held)
			cursor->eof_offset = part->tail.end;
		held |= max(cursor->next, weir_partition_stable(part)) < cursor->eof_offset;
		spin_unlock(&part->lock);
	}
	eof->held |= held;
	return held;
}

int weir_eof_catch_up(struct weir_eof *eof, struct weir_topic *topic, struct xarray *cursors)
{
	bool outrun = false;

	for (u32 i = 0; i < weir_topic_partitions(topic); i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);
		u64 before;
		int err;

		if (list_empty_careful(&part->pending.chunks))
			continue;
		before = accepted(part);
		err = weir_pending_barrier(part, false);
		if (err)
			return err;
		outrun |= accepted(part) != before;
	}
	if (is_held(eof, cursors))
		return -EBUSY;
	eof->outruns = outrun ? eof->outruns + 1 : 0;
	return eof->outruns > OUTRUNS_MAX ? -EAGAIN : 0;
}

/*
 * tail takes its first mtime after it has read to the end, and so can miss a change in between.
 * The change is therefore repeated, ever more rarely, until the reader is at the end again.
 */
static void touch(struct timer_list *timer)
{
	struct weir_eof *eof = container_of(timer, struct weir_eof, touch_timer);
	unsigned long delay = READ_ONCE(eof->touch_delay);
	struct timespec64 now;

	ktime_get_real_ts64(&now);
	inode_set_mtime_to_ts(eof->node, now);
	WRITE_ONCE(eof->touch_delay, min_t(unsigned long, 2 * delay, TOUCH_DELAY_LAST));
	timer_reduce(timer, jiffies + delay);
}

static int on_news(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct weir_eof *eof = container_of(entry, struct weir_eof, news);

	WRITE_ONCE(eof->touch_delay, TOUCH_DELAY_FIRST);
	timer_reduce(&eof->touch_timer, jiffies);
	return 0;
}

void weir_eof_init(struct weir_eof *eof, struct inode *node)
{
	eof->node = node;
	init_waitqueue_func_entry(&eof->news, on_news);
	INIT_LIST_HEAD(&eof->news.entry);
	timer_setup(&eof->touch_timer, touch, 0);
}

void weir_eof_reach(struct weir_eof *eof, wait_queue_head_t *wait)
{
	if (list_empty_careful(&eof->news.entry))
		add_wait_queue(wait, &eof->news);
	timer_delete_sync(&eof->touch_timer);
	eof->outruns = 0;
	eof->held = false;
	WRITE_ONCE(eof->reached, true);
}

void weir_eof_release(struct weir_eof *eof, wait_queue_head_t *wait)
{
	remove_wait_queue(wait, &eof->news);
	timer_delete_sync(&eof->touch_timer);
}
