// SPDX-License-Identifier: GPL-2.0
/*
 * A group's file in a topic: its offsets, and the list of a queue's blocks of tasks.
 *
 * An offset may be saved before the records below it are synced. It is saved with
 * its epoch, so that a load can tell what a power cut has taken from under it.
 */

#include <weir/tasks.h>

#include "books.h"
#include "dir.h"
#include "group_file.h"
#include "ledger.h"
#include "ring.h"
#include "sender.h"
#include "user.h"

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

static int add_group(struct weir_image *image, struct weir_ledger *ledger, ktime_t now)
{
	struct weir_disk_group_state *disk;
	int err = weir_image_add_group(image, WEIR_SECTION_GROUP,
				       from_kuid(&init_user_ns, weir_user_uid(ledger->user)),
				       ledger->name, READ_ONCE(ledger->sharing));

	disk = err ? NULL : weir_image_add(image, WEIR_SECTION_GROUP_STATE, sizeof(*disk));
	if (!disk)
		return -ENOMEM;
	disk->wall = cpu_to_le64(ktime_mono_to_real(now));
	disk->monotonic = cpu_to_le64(now);
	export_uuid(disk->boot_id, &weir_boot_id);
	mutex_lock(&ledger->topic->ledgers_lock);
	disk->partitions = cpu_to_le32(ledger->partitions);
	disk->flags = cpu_to_le32(ledger->has_filter ? WEIR_GROUP_HAS_FILTER : 0);
	strscpy(disk->filter, ledger->filter, sizeof(disk->filter));
	mutex_unlock(&ledger->topic->ledgers_lock);
	return 0;
}

static int add_section(struct weir_image *image, enum weir_section_type type, const void *body,
		       size_t length)
{
	void *to = weir_image_add(image, type, length);

	if (!to)
		return -ENOMEM;
	memcpy(to, body, length);
	return 0;
}

/* Needs the tasks' lock. */
static int add_share(struct weir_image *image, struct weir_share *share, ktime_t now)
{
	struct weir_disk_share_state state = {
		.partition = cpu_to_le32(share->part->index),
		.untold_first = cpu_to_le64(share->tasks.untold_first),
		.untold = cpu_to_le64(share->tasks.untold),
	};
	struct weir_disk_share disk = { .partition = state.partition };
	u64 committed;
	int err;

	spin_lock(&share->part->lock);
	committed = share->committed;
	share->saving = committed == WEIR_NO_OFFSET ? 0 : committed;
	disk.epoch = cpu_to_le32(weir_partition_epoch(share->part));
	disk.next = cpu_to_le64(max(share->tasks.frontier, committed));
	disk.lost = cpu_to_le64(share->lost);
	disk.rewound = cpu_to_le64(share->rewound);
	disk.stamp = cpu_to_le64(share->stamp);
	state.reset_end = cpu_to_le64(share->reset_end);
	state.lost_end = cpu_to_le64(share->lost_end > committed ? share->lost_end : 0);
	spin_unlock(&share->part->lock);
	if (committed == WEIR_NO_OFFSET)
		return 0;
	err = add_section(image, WEIR_SECTION_SHARE, &disk, sizeof(disk));
	if (!err && (state.reset_end || state.untold || state.lost_end))
		err = add_section(image, WEIR_SECTION_SHARE_STATE, &state, sizeof(state));
	return err ?: weir_task_file_describe(share, image, now);
}

static int remove_files(struct weir_ledger *ledger)
{
	int err;

	if (!ledger->in_store)
		return 0;
	err = weir_twin_remove(twin_of(ledger)) ?: weir_dir_sync(&ledger->topic->dir);
	if (!err) {
		ledger->twin.generation = 0;
		weir_task_file_commit(ledger, (struct weir_span){});
	}
	set_in_store(ledger, err);
	return err;
}

static void note_saved(struct weir_ledger *ledger, const struct weir_image *image)
{
	const size_t header = sizeof(struct weir_meta_header);
	struct weir_share *share;
	unsigned long index;

	weir_task_file_commit(ledger,
			      (struct weir_span){ image->data + header, image->length - header });
	xa_for_each(&ledger->shares, index, share) {
		spin_lock(&share->part->lock);
		share->saved = share->saving;
		spin_unlock(&share->part->lock);
	}
}

int weir_group_file_save(struct weir_ledger *ledger)
{
	struct weir_image image = {};
	struct weir_share *share;
	unsigned long index;
	ktime_t now;
	int err;

	if (weir_topic_is_anonymous(ledger->topic))
		return 0;
	if (weir_ledger_is_blank(ledger))
		return remove_files(ledger);
	set_in_store(ledger, true);
	weir_task_file_write(ledger);
	now = ktime_get();
	err = add_group(&image, ledger, now);
	xa_for_each(&ledger->shares, index, share) {
		mutex_lock(&share->tasks.lock);
		err = err ?: add_share(&image, share, now);
		mutex_unlock(&share->tasks.lock);
	}
	err = err ?: weir_twin_save(twin_of(ledger), &image);
	if (!err)
		note_saved(ledger, &image);
	weir_image_free(&image);
	return err;
}

/* When the file was written, by this boot's clock. Across boots only the wall clock can tell. */
static ktime_t time_of_save(const struct weir_disk_group_state *disk)
{
	u64 wall = ktime_get_real_ns(), then = le64_to_cpu(disk->wall);
	ktime_t now = ktime_get();

	if (!uuid_is_null(&weir_boot_id) && !memcmp(disk->boot_id, &weir_boot_id, UUID_SIZE))
		return min_t(u64, le64_to_cpu(disk->monotonic), now);
	return now - min_t(u64, wall - min(then, wall), WEIR_DELAY_MAX);
}

/* Format 1 kept a queue's tasks in its share's section, with no times. */
static int load_listed_tasks(struct weir_tasks *tasks, const struct weir_disk_task *disk, u32 nr)
{
	u64 least = 0;

	for (u32 i = 0; i < nr; i++) {
		u64 offset = le64_to_cpu(disk[i].offset);
		struct weir_task_block *block;
		u32 count = 1;

		if (offset < least || offset >= tasks->frontier)
			continue;
		block = weir_table_append(&tasks->table, offset, &count);
		if (IS_ERR(block))
			return PTR_ERR(block);
		block->tasks[block->nr - 1].deliveries = le32_to_cpu(disk[i].deliveries);
		weir_block_set_due(block, 0);
		least = offset + 1;
	}
	return 0;
}

static int load_share(struct weir_share *share, const struct weir_disk_share *disk,
		      const struct weir_disk_task *tasks)
{
	int err;

	mutex_lock(&share->tasks.lock);
	spin_lock(&share->part->lock);
	share->committed = le64_to_cpu(disk->next);
	share->lost = le64_to_cpu(disk->lost);
	share->stamp = le64_to_cpu(disk->stamp);
	share->rewound = le64_to_cpu(disk->rewound);
	spin_unlock(&share->part->lock);
	share->tasks.frontier = le64_to_cpu(disk->next);
	err = load_listed_tasks(&share->tasks, tasks, le32_to_cpu(disk->tasks));
	mutex_unlock(&share->tasks.lock);
	return err;
}

/* Pull the share back from records that a power cut took. An unfinished job among them is lost. */
static int rewind_share(struct weir_share *share, const struct weir_disk_share *disk)
{
	struct weir_partition *part = share->part;
	struct weir_tasks *tasks = &share->tasks;
	const struct weir_task_block *oldest;
	u64 next = tasks->frontier, end, most;
	s64 unfinished;

	spin_lock(&part->lock);
	end = weir_ring_epoch_end(part, le32_to_cpu(disk->epoch));
	most = min(next, end);
	spin_unlock(&part->lock);
	unfinished = weir_tasks_remove(share, most, next);
	/* Its block cannot be read, so all of that block's jobs are given up. */
	if (unfinished == -EIO && part->topic->accept_loss) {
		oldest = weir_table_find(&tasks->table, most);
		unfinished = weir_tasks_remove(share, oldest->first, next);
	}
	if (unfinished < 0)
		return unfinished;
	if (unfinished && share->ledger->sharing == WEIR_SHARE_QUEUE) {
		tasks->untold_first = tasks->untold ? min(tasks->untold_first, most) : most;
		tasks->untold += unfinished;
		share->lost += unfinished;
	}
	oldest = weir_table_find(&tasks->table, 0);
	tasks->frontier = share->ledger->sharing == WEIR_SHARE_QUEUE ? most : 0;
	spin_lock(&part->lock);
	share->rewound += next - most - min_t(u64, unfinished, next - most);
	share->rewound_to = most;
	share->committed = oldest ? oldest->first : most;
	share->saved = share->committed;
	share->reset_end = min(share->reset_end, end);
	share->lost_end = min(share->lost_end, end);
	spin_unlock(&part->lock);
	if (le32_to_cpu(disk->epoch) != weir_partition_epoch(part))
		weir_books_changed(share->ledger);
	/* Format 1 could leave tasks in a group that was no longer a queue. */
	if (!tasks->frontier)
		weir_table_clear(&tasks->table);
	return 0;
}

/* Sets the ledger's @partitions to the count that its shares show. */
static int load_shares(struct weir_ledger *ledger, struct weir_span payload)
{
	const struct weir_disk_share_state *state;
	const struct weir_disk_share *disk;
	const struct weir_disk_task *tasks;
	struct weir_span rest = payload;
	struct weir_share *share;
	int err = 0;

	while (!err && (disk = weir_share_parse(&rest, &tasks))) {
		share = xa_load(&ledger->shares, le32_to_cpu(disk->partition));
		if (!share)
			continue;
		if (share->committed != WEIR_NO_OFFSET)
			return -EBADMSG;
		err = load_share(share, disk, tasks);
		ledger->partitions = max(ledger->partitions, share->part->index + 1);
	}
	while ((state = weir_section_take(&payload, WEIR_SECTION_SHARE_STATE, sizeof(*state)))) {
		share = xa_load(&ledger->shares, le32_to_cpu(state->partition));
		if (!share)
			continue;
		share->reset_end = le64_to_cpu(state->reset_end);
		share->lost_end = le64_to_cpu(state->lost_end);
		share->tasks.untold_first = le64_to_cpu(state->untold_first);
		share->tasks.untold = le64_to_cpu(state->untold);
	}
	return err;
}

static int rewind_shares(struct weir_ledger *ledger, struct weir_span payload)
{
	const struct weir_disk_share *disk;
	const struct weir_disk_task *tasks;
	int err = 0;

	while (!err && (disk = weir_share_parse(&payload, &tasks))) {
		struct weir_share *share = xa_load(&ledger->shares, le32_to_cpu(disk->partition));

		if (!share)
			continue;
		mutex_lock(&share->tasks.lock);
		err = rewind_share(share, disk);
		mutex_unlock(&share->tasks.lock);
	}
	return err;
}

static int load_state(struct weir_ledger *ledger, struct weir_span payload)
{
	const struct weir_disk_group_state *disk;
	struct weir_span rest = payload;

	disk = weir_section_take(&rest, WEIR_SECTION_GROUP_STATE, sizeof(*disk));
	if (!disk)
		return 0;
	ledger->partitions = le32_to_cpu(disk->partitions);
	ledger->has_filter = le32_to_cpu(disk->flags) & WEIR_GROUP_HAS_FILTER;
	strscpy(ledger->filter, disk->filter, sizeof(ledger->filter));
	return weir_task_file_load(ledger, payload, time_of_save(disk));
}

/* With @forget, undo a load that failed half way. */
static void finish_load(struct weir_ledger *ledger, bool forget)
{
	struct weir_share *share;
	unsigned long index;

	if (forget) {
		weir_task_file_close(ledger);
		ledger->partitions = 0;
		ledger->sharing = WEIR_SHARE_DEFAULT;
		ledger->twin.generation = 0;
	}
	xa_for_each(&ledger->shares, index, share) {
		if (forget)
			weir_tasks_reset(share, WEIR_NO_OFFSET);
		else if (share->committed == WEIR_NO_OFFSET && ledger->partitions &&
			 index >= ledger->partitions)
			share->committed = 0;
	}
	set_in_store(ledger, !forget);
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
		err = load_shares(ledger, payload) ?: load_state(ledger, payload);
		err = err ?: rewind_shares(ledger, payload);
		finish_load(ledger, err);
	}
	weir_ledger_unpin(ledger);
	return err;
}

static bool parse_name(const char *text, const char *prefix, u64 *id)
{
	return str_has_prefix(text, prefix) && weir_id_parse(text + strlen(prefix), id);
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

	if (!parse_name(text, WEIR_GROUP_PREFIX, &id))
		return 0;
	snprintf(name, sizeof(name), WEIR_GROUP_PREFIX "%016llx", id);
	twin.accept_loss = topic->accept_loss;
	err = weir_twin_load(&twin, &image, &payload) ?: load_ledger(topic, id, &twin, payload);
	weir_image_free(&image);
	if (err == -ENOENT) {
		weir_twin_remove(&twin);
		return 0;
	}
	if (err)
		pr_err("%s: %s cannot be loaded: %d\n", topic->name, text, err);
	return topic->accept_loss && weir_twin_is_lost(err) ? weir_twin_set_aside(&twin) : err;
}

/* A power cut can come between a group's last use of its tasks file and that file's removal. */
static int remove_if_unused(const char *text, void *context)
{
	struct weir_topic *topic = context;
	const struct weir_ledger *ledger;
	bool used = false;
	u64 id;

	if (!parse_name(text, WEIR_TASKS_PREFIX, &id))
		return 0;
	mutex_lock(&topic->ledgers_lock);
	list_for_each_entry(ledger, &topic->ledgers, link)
		used |= ledger->id == id && ledger->task_file.file;
	mutex_unlock(&topic->ledgers_lock);
	if (!used)
		weir_dir_remove(&topic->dir, text);
	return 0;
}

int weir_group_files_load(struct weir_topic *topic)
{
	return weir_dir_each(&topic->dir, load_file, topic) ?:
		       weir_dir_each(&topic->dir, remove_if_unused, topic);
}
