// SPDX-License-Identifier: GPL-2.0
/*
 * The bookkeeper: a topic's job that collects commits and saves each ledger to its own file.
 *
 * An offset may be saved before the records below it are synced. It is saved with
 * its epoch, so that a load can tell what a power cut has taken from under it.
 */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "books.h"
#include "dir.h"
#include "ledger.h"
#include "ring.h"
#include "user.h"
#include "work.h"

static void schedule_books(struct weir_topic *topic, unsigned long delay)
{
	struct workqueue_struct *wq = weir_topic_is_anonymous(topic) ? weir_memory_wq :
								       weir_disk_wq;

	lockdep_assert_held(&topic->books_lock);
	if (topic->books_stopped)
		return;
	if (delay)
		queue_delayed_work(wq, &topic->bookkeeper, delay);
	else
		mod_delayed_work(wq, &topic->bookkeeper, 0);
}

void weir_books_soon(struct weir_topic *topic)
{
	spin_lock(&topic->books_lock);
	schedule_books(topic, weir_topic_flush_delay(topic));
	spin_unlock(&topic->books_lock);
}

u64 weir_books_changed(struct weir_ledger *ledger)
{
	u64 changes;

	spin_lock(&ledger->topic->books_lock);
	changes = ++ledger->changes;
	schedule_books(ledger->topic, weir_topic_flush_delay(ledger->topic));
	spin_unlock(&ledger->topic->books_lock);
	return changes;
}

/* 1 while there is still something to wait for. */
static int sync_verdict(struct weir_ledger *ledger, u64 changes)
{
	struct weir_topic *topic = ledger->topic;
	int verdict = 1;

	spin_lock(&topic->books_lock);
	if (ledger->saved >= changes)
		verdict = 0;
	else if (ledger->attempted >= changes)
		verdict = ledger->error;
	else if (topic->books_closed)
		verdict = READ_ONCE(topic->dead);
	spin_unlock(&topic->books_lock);
	return verdict;
}

int weir_books_sync(struct weir_ledger *ledger, long timeout)
{
	struct weir_topic *topic = ledger->topic;
	u64 changes;
	int verdict;
	long left;

	spin_lock(&topic->books_lock);
	/* An earlier failure is no answer to this caller. */
	if (ledger->saved < ledger->attempted)
		ledger->changes++;
	changes = ledger->changes;
	if (ledger->saved < changes)
		schedule_books(topic, 0);
	spin_unlock(&topic->books_lock);

	left = wait_event_interruptible_timeout(topic->books_wait,
						(verdict = sync_verdict(ledger, changes)) != 1,
						timeout);
	if (left <= 0)
		return left ?: -ETIMEDOUT;
	return verdict;
}

static struct weir_twin *twin_of(struct weir_ledger *ledger)
{
	snprintf(ledger->file_name, sizeof(ledger->file_name), WEIR_GROUP_PREFIX "%016llx",
		 ledger->id);
	ledger->twin.dir = &ledger->topic->dir;
	ledger->twin.name = ledger->file_name;
	ledger->twin.kind = WEIR_META_GROUP;
	return &ledger->twin;
}

static void set_in_store(struct weir_ledger *ledger, bool in_store)
{
	mutex_lock(&ledger->topic->ledgers_lock);
	ledger->in_store = in_store;
	mutex_unlock(&ledger->topic->ledgers_lock);
}

static int add_share(struct weir_image *image, struct weir_share *share)
{
	struct weir_tasks *tasks = &share->tasks;
	struct weir_disk_share *disk;
	u32 nr;

	mutex_lock(&tasks->lock);
	/* Where they would not fit, all from the oldest unfinished record on is done again. */
	nr = image->length < WEIR_META_MAX / 2 ? tasks->live : 0;
	disk = weir_image_add(image, WEIR_SECTION_SHARE,
			      sizeof(*disk) + nr * sizeof(struct weir_disk_task));
	if (disk) {
		spin_lock(&share->part->lock);
		disk->partition = cpu_to_le32(share->part->index);
		disk->epoch = cpu_to_le32(weir_partition_epoch(share->part));
		disk->next = cpu_to_le64(nr ? tasks->frontier : share->committed);
		disk->lost = cpu_to_le64(share->lost);
		disk->rewound = cpu_to_le64(share->rewound);
		disk->stamp = cpu_to_le64(share->stamp);
		spin_unlock(&share->part->lock);
		disk->tasks = cpu_to_le32(nr);
		if (nr)
			weir_tasks_save(share, (void *)(disk + 1));
	}
	mutex_unlock(&tasks->lock);
	return disk ? 0 : -ENOMEM;
}

static int save(struct weir_ledger *ledger)
{
	struct weir_image image = {};
	struct weir_share *share;
	unsigned long index;
	int err;

	if (weir_topic_is_anonymous(ledger->topic))
		return 0;
	if (weir_ledger_is_blank(ledger)) {
		if (!ledger->in_store)
			return 0;
		err = weir_twin_remove(twin_of(ledger)) ?: weir_dir_sync(&ledger->topic->dir);
		if (!err)
			ledger->twin.generation = 0;
		set_in_store(ledger, err);
		return err;
	}

	set_in_store(ledger, true);
	err = weir_image_add_group(&image, WEIR_SECTION_GROUP,
				   from_kuid(&init_user_ns, weir_user_uid(ledger->user)),
				   ledger->name, READ_ONCE(ledger->sharing));
	xa_for_each(&ledger->shares, index, share)
		if (!err && READ_ONCE(share->committed) != WEIR_NO_OFFSET)
			err = add_share(&image, share);
	err = err ?: weir_twin_save_once(twin_of(ledger), &image);
	weir_image_free(&image);
	return err;
}

static void keep_ledger(struct weir_ledger *ledger)
{
	struct weir_topic *topic = ledger->topic;
	struct weir_share *share;
	unsigned long index;
	u64 changes;
	int err;

	/* From here on a commit rings, so an idle topic needs no timer. */
	xa_for_each(&ledger->shares, index, share) {
		spin_lock(&share->part->lock);
		weir_share_watch(share, 0);
		spin_unlock(&share->part->lock);
	}

	spin_lock(&topic->books_lock);
	changes = ledger->changes;
	spin_unlock(&topic->books_lock);
	if (changes == ledger->saved)
		return;
	err = save(ledger);
	if (err)
		pr_warn_ratelimited("%s: cannot save the offsets of group %s: %d\n", topic->name,
				    ledger->name, err);

	spin_lock(&topic->books_lock);
	ledger->attempted = changes;
	/* A disk's time-out would read as the caller's own. */
	ledger->error = err == -ETIMEDOUT ? -EIO : err;
	topic->books_failed |= !!err;
	if (err)
		schedule_books(topic, WEIR_RETRY_DELAY);
	else
		ledger->saved = changes;
	spin_unlock(&topic->books_lock);
	wake_up_all(&topic->books_wait);
}

/* After the save, so that a power cut seldom finds the offsets behind the ring. */
static void offer_finished(struct weir_topic *topic)
{
	for (u32 i = 0; i < weir_topic_partitions(topic); i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);

		spin_lock(&part->lock);
		if (part->nr && !list_empty(&part->holds))
			weir_job_kick(&part->keeper);
		spin_unlock(&part->lock);
	}
}

static void keep_books(struct work_struct *work)
{
	struct weir_topic *topic = container_of(work, struct weir_topic, bookkeeper.work);
	struct weir_scope scope = weir_topic_enter(topic);
	struct weir_ledger *ledger;
	unsigned long serial = 0;

	while ((ledger = weir_ledger_pin_next(topic, serial))) {
		keep_ledger(ledger);
		serial = ledger->serial + 1;
		weir_ledger_unpin(ledger);
		cond_resched();
	}
	if (READ_ONCE(topic->config.flags) & WEIR_TOPIC_FREE_FINISHED)
		offer_finished(topic);
	weir_topic_leave(scope);
}

void weir_books_init(struct weir_topic *topic)
{
	spin_lock_init(&topic->books_lock);
	init_waitqueue_head(&topic->books_wait);
	INIT_DELAYED_WORK(&topic->bookkeeper, keep_books);
}

void weir_books_close(struct weir_topic *topic, bool discard)
{
	spin_lock(&topic->books_lock);
	topic->books_stopped = true;
	spin_unlock(&topic->books_lock);
	cancel_delayed_work_sync(&topic->bookkeeper);
	if (!discard && !topic->books_closed) {
		topic->books_failed = false;
		keep_books(&topic->bookkeeper.work);
	}
	spin_lock(&topic->books_lock);
	topic->books_closed = true;
	spin_unlock(&topic->books_lock);
	wake_up_all(&topic->books_wait);
}

/* How many records from @first on had been finished. One that was only leased is no loss. */
static u64 finished_from(u64 first, const struct weir_disk_share *disk,
			 const struct weir_disk_task *tasks)
{
	u64 count = max(le64_to_cpu(disk->next), first) - first;

	for (u32 i = 0; i < le32_to_cpu(disk->tasks) && count; i++)
		count -= le64_to_cpu(tasks[i].offset) >= first;
	return count;
}

static int load_share(struct weir_share *share, const struct weir_disk_share *disk,
		      const struct weir_disk_task *tasks)
{
	struct weir_partition *part = share->part;
	bool crashed = le32_to_cpu(disk->epoch) != weir_partition_epoch(part);
	u64 most;

	spin_lock(&part->lock);
	most = weir_ring_epoch_end(part, le32_to_cpu(disk->epoch));
	share->lost = le64_to_cpu(disk->lost);
	share->stamp = le64_to_cpu(disk->stamp);
	share->rewound = le64_to_cpu(disk->rewound) + finished_from(most, disk, tasks);
	share->committed = min(le64_to_cpu(disk->next), most);
	share->rewound_to = share->committed;
	spin_unlock(&part->lock);
	if (crashed)
		weir_books_changed(share->ledger);
	return weir_tasks_load(share, tasks, le32_to_cpu(disk->tasks));
}

static int load_shares(struct weir_ledger *ledger, struct weir_span payload)
{
	const struct weir_disk_share *disk;
	const struct weir_disk_task *tasks;
	int err = 0;

	while (!err && (disk = weir_share_parse(&payload, &tasks))) {
		struct weir_share *share = xa_load(&ledger->shares, le32_to_cpu(disk->partition));

		if (share && share->committed == WEIR_NO_OFFSET)
			err = load_share(share, disk, tasks);
	}
	return err;
}

static int load_ledger(struct weir_topic *topic, u64 id, struct weir_twin *twin,
		       struct weir_span payload)
{
	const struct weir_disk_group *disk = weir_group_parse(&payload, WEIR_SECTION_GROUP);
	struct weir_ledger *ledger;
	int err = 0;

	if (!disk)
		return -EBADMSG;
	ledger = weir_ledger_pin(topic, make_kuid(&init_user_ns, le32_to_cpu(disk->uid)),
				 disk->name, topic->config.partitions);
	if (IS_ERR(ledger))
		return PTR_ERR(ledger);
	/* Both of its copies are listed. */
	if (!ledger->in_store) {
		ledger->id = id;
		ledger->twin.generation = twin->generation;
		ledger->sharing = le32_to_cpu(disk->sharing);
		set_in_store(ledger, true);
		err = load_shares(ledger, payload);
	}
	weir_ledger_unpin(ledger);
	return err;
}

static int load_file(const char *text, void *context)
{
	struct weir_topic *topic = context;
	char name[WEIR_FILE_NAME_SIZE];
	struct weir_twin twin = { &topic->dir, name, WEIR_META_GROUP };
	struct weir_image image = {};
	struct weir_span payload;
	u64 id;
	int err;

	if (!str_has_prefix(text, WEIR_GROUP_PREFIX) ||
	    !weir_id_parse(text + strlen(WEIR_GROUP_PREFIX), &id))
		return 0;
	snprintf(name, sizeof(name), WEIR_GROUP_PREFIX "%016llx", id);
	err = weir_twin_load(&twin, &image, &payload) ?: load_ledger(topic, id, &twin, payload);
	weir_image_free(&image);
	if (err == -ENOENT)
		weir_twin_remove(&twin);
	else if (err == -EBADMSG)
		pr_err("%s: %s is damaged; its group has no offsets here\n", topic->name, text);
	else if (err)
		pr_err("%s: %s cannot be loaded: %d\n", topic->name, text, err);
	/* A read error may pass, and the group must not have begun a second file by then. */
	return err == -ENOENT || err == -EBADMSG ? 0 : err;
}

int weir_books_load(struct weir_topic *topic)
{
	int err;

	/* The bookkeeper must not meet a ledger that is half loaded. */
	topic->books_stopped = true;
	err = weir_ledgers_declare(topic, &topic->config);
	if (!err)
		err = weir_dir_each(&topic->dir, load_file, topic);
	if (err)
		return err;
	topic->books_stopped = false;
	weir_books_soon(topic);
	return 0;
}
