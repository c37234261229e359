// SPDX-License-Identifier: GPL-2.0
/*
 * A group's file in a topic: its offsets, and the list of a queue's blocks of jobs.
 *
 * An offset may be saved before the records below it are synced. It is saved with
 * its epoch, so that a load can tell what a power cut has taken from under it.
 */

#include <weir/jobs.h>

#include "base/clock.h"
#include "base/user.h"
#include "group/checkpoint.h"
#include "group/offsets.h"

static struct weir_metafile *metafile_of(struct weir_group_offsets *offsets)
{
	snprintf(offsets->file_name, sizeof(offsets->file_name), WEIR_GROUP_PREFIX "%016llx",
		 offsets->id);
	offsets->metafile.dir = &offsets->topic->dir;
	offsets->metafile.name = offsets->file_name;
	offsets->metafile.kind = WEIR_META_GROUP;
	return &offsets->metafile;
}

static void set_in_store(struct weir_group_offsets *offsets, bool in_store)
{
	mutex_lock(&offsets->topic->offsets_lock);
	offsets->in_store = in_store;
	mutex_unlock(&offsets->topic->offsets_lock);
}

static int add_group(struct weir_metabuf *buf, struct weir_group_offsets *offsets, ktime_t now)
{
	struct weir_disk_group_state *disk;
	int err = weir_metabuf_add_group(buf, WEIR_SECTION_GROUP,
					 from_kuid(&init_user_ns, weir_user_uid(offsets->user)),
					 offsets->name, READ_ONCE(offsets->sharing));

	disk = err ? NULL : weir_metabuf_add(buf, WEIR_SECTION_GROUP_STATE, sizeof(*disk));
	if (!disk)
		return -ENOMEM;
	disk->wall = cpu_to_le64(now + weir_wall_offset());
	disk->boottime = cpu_to_le64(now);
	export_uuid(disk->boot_id, &weir_boot_id);
	mutex_lock(&offsets->topic->offsets_lock);
	disk->partitions = cpu_to_le32(offsets->partitions);
	disk->flags = cpu_to_le32((offsets->has_filter ? WEIR_GROUP_HAS_FILTER : 0) |
				  (offsets->coordinated ? WEIR_GROUP_COORDINATED : 0));
	strscpy(disk->filter, offsets->filter, sizeof(disk->filter));
	mutex_unlock(&offsets->topic->offsets_lock);
	return 0;
}

static int add_section(struct weir_metabuf *buf, enum weir_section_type type, const void *body,
		       size_t length)
{
	void *to = weir_metabuf_add(buf, type, length);

	if (!to)
		return -ENOMEM;
	memcpy(to, body, length);
	return 0;
}

/* Add the sections for one group partition. */
static int add_gpart(struct weir_metabuf *buf, struct weir_group_partition *gpart, ktime_t now)
{
	struct weir_disk_share_state state = {
		.partition = cpu_to_le32(gpart->part->index),
		.untold_first = cpu_to_le64(gpart->queue.unreported_first),
		.untold = cpu_to_le64(gpart->queue.unreported),
		.untold_trimmed_first = cpu_to_le64(gpart->queue.trimmed_first),
		.untold_trimmed = cpu_to_le64(gpart->queue.trimmed),
	};
	struct weir_disk_share disk = { .partition = state.partition };
	struct weir_disk_tag tag = { .partition = state.partition };
	u64 committed;
	int err;

	lockdep_assert_held(&gpart->queue.lock);
	spin_lock(&gpart->part->lock);
	committed = gpart->committed;
	gpart->saving = committed == WEIR_NO_OFFSET ? 0 : committed;
	disk.epoch = cpu_to_le32(weir_partition_epoch(gpart->part));
	disk.next = cpu_to_le64(max(gpart->queue.next_undelivered, committed));
	disk.lost = cpu_to_le64(gpart->lost);
	disk.rewound = cpu_to_le64(gpart->rewound);
	disk.stamp = cpu_to_le64(gpart->stamp);
	tag.tag = cpu_to_le64(gpart->tag);
	state.trimmed = cpu_to_le64(gpart->trimmed);
	state.reset_end = cpu_to_le64(gpart->pin.reset_end);
	state.lost_end = cpu_to_le64(gpart->lost_end > committed ? gpart->lost_end : 0);
	spin_unlock(&gpart->part->lock);
	if (committed == WEIR_NO_OFFSET)
		return 0;
	err = add_section(buf, WEIR_SECTION_SHARE, &disk, sizeof(disk));
	if (!err && (state.reset_end || state.untold || state.lost_end || state.trimmed))
		err = add_section(buf, WEIR_SECTION_SHARE_STATE, &state, sizeof(state));
	if (!err && tag.tag)
		err = add_section(buf, WEIR_SECTION_TAG, &tag, sizeof(tag));
	return err ?: weir_job_file_describe(gpart, buf, now);
}

static int remove_files(struct weir_group_offsets *offsets)
{
	int err;

	if (!offsets->in_store)
		return 0;
	err = weir_metafile_remove(metafile_of(offsets)) ?: weir_dir_sync(&offsets->topic->dir);
	if (!err) {
		offsets->metafile.generation = 0;
		weir_job_file_commit(offsets, (struct weir_span){});
	}
	set_in_store(offsets, err);
	return err;
}

static void note_saved(struct weir_group_offsets *offsets, const struct weir_metabuf *buf)
{
	const size_t header = sizeof(struct weir_meta_header);
	struct weir_group_partition *gpart;

	weir_job_file_commit(offsets,
			     (struct weir_span){ buf->data + header, buf->length - header });
	weir_for_each(gpart, &offsets->gparts) {
		weir_with_lock(&gpart->part->lock, gpart->saved = gpart->saving);
	}
}

int weir_offsets_file_save(struct weir_group_offsets *offsets)
{
	struct weir_metabuf buf = {};
	struct weir_group_partition *gpart;
	ktime_t now;
	int err;

	lockdep_assert_held(&offsets->topic->checkpoint.save_lock);
	if (weir_topic_is_anonymous(offsets->topic))
		return 0;
	if (weir_offsets_is_blank(offsets))
		return remove_files(offsets);
	set_in_store(offsets, true);
	weir_job_file_write(offsets);
	now = ktime_get_boottime();
	err = add_group(&buf, offsets, now);
	weir_for_each(gpart, &offsets->gparts) {
		mutex_lock(&gpart->queue.lock);
		err = err ?: add_gpart(&buf, gpart, now);
		mutex_unlock(&gpart->queue.lock);
	}
	err = err ?: weir_metafile_save(metafile_of(offsets), &buf);
	if (!err)
		note_saved(offsets, &buf);
	weir_metabuf_free(&buf);
	return err;
}

/* When the file was written, by this boot's clock. Across boots only the wall clock can tell. */
static ktime_t time_of_save(const struct weir_disk_group_state *disk)
{
	u64 wall = ktime_get_real_ns(), then = le64_to_cpu(disk->wall);
	ktime_t now = ktime_get_boottime();

	if (!uuid_is_null(&weir_boot_id) && !memcmp(disk->boot_id, &weir_boot_id, UUID_SIZE))
		return min_t(u64, le64_to_cpu(disk->boottime), now);
	return now - min_t(u64, wall - min(then, wall), WEIR_DELAY_MAX);
}

/* Format 1 kept a queue's jobs in its group partition's section, with no times. */
static int load_listed_jobs(struct weir_queue *queue, const struct weir_disk_task *disk, u32 nr)
{
	u64 least = 0;

	for (u32 i = 0; i < nr; i++) {
		u64 offset = le64_to_cpu(disk[i].offset);
		struct weir_job_block *block;
		u32 count = 1;

		if (offset < least || offset >= queue->next_undelivered)
			continue;
		block = weir_table_append(&queue->table, offset, &count);
		if (IS_ERR(block))
			return PTR_ERR(block);
		block->jobs[block->nr - 1].deliveries = le32_to_cpu(disk[i].deliveries);
		weir_block_set_due(block, 0);
		least = offset + 1;
	}
	return 0;
}

static int load_gpart(struct weir_group_partition *gpart, const struct weir_disk_share *disk,
		      const struct weir_disk_task *listed)
{
	int err;

	mutex_lock(&gpart->queue.lock);
	spin_lock(&gpart->part->lock);
	gpart->committed = le64_to_cpu(disk->next);
	gpart->lost = le64_to_cpu(disk->lost);
	gpart->stamp = le64_to_cpu(disk->stamp);
	gpart->rewound = le64_to_cpu(disk->rewound);
	spin_unlock(&gpart->part->lock);
	gpart->queue.next_undelivered = le64_to_cpu(disk->next);
	err = load_listed_jobs(&gpart->queue, listed, le32_to_cpu(disk->tasks));
	mutex_unlock(&gpart->queue.lock);
	return err;
}

/* Pull the offset back from records that a power cut took. An unfinished job among them is lost. */
static int rewind_gpart(struct weir_group_partition *gpart, const struct weir_disk_share *disk)
{
	struct weir_partition *part = gpart->part;
	struct weir_queue *queue = &gpart->queue;
	const struct weir_job_block *oldest;
	u64 next = queue->next_undelivered, end, most;
	/* The journal's replay will bring back the records of its transactions, as new jobs. */
	bool lost = !part->topic->journaled;
	s64 unfinished;

	spin_lock(&part->lock);
	end = weir_ring_epoch_end(part, le32_to_cpu(disk->epoch));
	most = min(next, end);
	spin_unlock(&part->lock);
	unfinished = weir_queue_remove(gpart, most, next);
	/* Its block cannot be read, so all of that block's jobs are given up. */
	if (unfinished == -EIO && part->topic->accept_loss) {
		oldest = weir_table_find(&queue->table, most);
		unfinished = weir_queue_remove(gpart, oldest->first, next);
		lost = true;
	}
	if (unfinished < 0)
		return unfinished;
	if (lost && unfinished && gpart->offsets->sharing == WEIR_SHARE_QUEUE) {
		queue->unreported_first = queue->unreported ? min(queue->unreported_first, most) :
							      most;
		queue->unreported += unfinished;
		gpart->lost += unfinished;
	}
	oldest = weir_table_find(&queue->table, 0);
	queue->next_undelivered = gpart->offsets->sharing == WEIR_SHARE_QUEUE ? most : 0;
	spin_lock(&part->lock);
	gpart->rewound += next - most - min_t(u64, unfinished, next - most);
	gpart->rewound_to = most;
	if (most != next)
		gpart->tag = 0;
	gpart->committed = oldest ? oldest->first : most;
	gpart->saved = gpart->committed;
	gpart->pin.reset_end = min(gpart->pin.reset_end, end);
	gpart->lost_end = min(gpart->lost_end, end);
	spin_unlock(&part->lock);
	if (le32_to_cpu(disk->epoch) != weir_partition_epoch(part))
		weir_offsets_changed(gpart->offsets);
	/* Format 1 could leave jobs in a group that was no longer a queue. */
	if (!queue->next_undelivered)
		weir_table_clear(&queue->table);
	return 0;
}

/* Load the group partitions, and set @offsets->partitions to the count that they show. */
static int load_gparts(struct weir_group_offsets *offsets, struct weir_span payload)
{
	const struct weir_disk_share_state *state;
	const struct weir_disk_share *disk;
	const struct weir_disk_task *listed;
	struct weir_span rest = payload;
	struct weir_group_partition *gpart;
	int err = 0;

	while (!err && (disk = weir_group_partition_parse(&rest, &listed))) {
		gpart = xa_load(&offsets->gparts, le32_to_cpu(disk->partition));
		if (!gpart)
			continue;
		if (gpart->committed != WEIR_NO_OFFSET)
			return -EBADMSG;
		err = load_gpart(gpart, disk, listed);
		offsets->partitions = max(offsets->partitions, gpart->part->index + 1);
	}
	while ((state = weir_section_take(&payload, WEIR_SECTION_SHARE_STATE, sizeof(*state)))) {
		gpart = xa_load(&offsets->gparts, le32_to_cpu(state->partition));
		if (!gpart)
			continue;
		gpart->pin.reset_end = le64_to_cpu(state->reset_end);
		gpart->lost_end = le64_to_cpu(state->lost_end);
		gpart->queue.unreported_first = le64_to_cpu(state->untold_first);
		gpart->queue.unreported = le64_to_cpu(state->untold);
		gpart->trimmed = le64_to_cpu(state->trimmed);
		gpart->queue.trimmed_first = le64_to_cpu(state->untold_trimmed_first);
		gpart->queue.trimmed = le64_to_cpu(state->untold_trimmed);
	}
	return err;
}

static void load_tags(struct weir_group_offsets *offsets, struct weir_span payload)
{
	const struct weir_disk_tag *disk;

	while ((disk = weir_section_take(&payload, WEIR_SECTION_TAG, sizeof(*disk)))) {
		struct weir_group_partition *gpart = xa_load(&offsets->gparts,
							     le32_to_cpu(disk->partition));

		if (gpart)
			gpart->tag = le64_to_cpu(disk->tag);
	}
}

static int rewind_gparts(struct weir_group_offsets *offsets, struct weir_span payload)
{
	const struct weir_disk_share *disk;
	const struct weir_disk_task *listed;
	int err = 0;

	while (!err && (disk = weir_group_partition_parse(&payload, &listed))) {
		struct weir_group_partition *gpart = xa_load(&offsets->gparts,
							     le32_to_cpu(disk->partition));

		if (!gpart)
			continue;
		mutex_lock(&gpart->queue.lock);
		err = rewind_gpart(gpart, disk);
		mutex_unlock(&gpart->queue.lock);
	}
	return err;
}

static int load_state(struct weir_group_offsets *offsets, struct weir_span payload)
{
	const struct weir_disk_group_state *disk;
	struct weir_span rest = payload;

	disk = weir_section_take(&rest, WEIR_SECTION_GROUP_STATE, sizeof(*disk));
	if (!disk)
		return 0;
	offsets->partitions = le32_to_cpu(disk->partitions);
	offsets->has_filter = le32_to_cpu(disk->flags) & WEIR_GROUP_HAS_FILTER;
	offsets->coordinated = le32_to_cpu(disk->flags) & WEIR_GROUP_COORDINATED;
	strscpy(offsets->filter, disk->filter, sizeof(offsets->filter));
	return weir_job_file_load(offsets, payload, time_of_save(disk));
}

/* With @forget, undo a load that failed half way. */
static void finish_load(struct weir_group_offsets *offsets, bool forget)
{
	struct weir_group_partition *gpart;
	unsigned long index;

	if (forget) {
		weir_job_file_close(offsets);
		offsets->partitions = 0;
		offsets->coordinated = false;
		offsets->sharing = WEIR_SHARE_DEFAULT;
		offsets->metafile.generation = 0;
	}
	xa_for_each(&offsets->gparts, index, gpart) {
		if (forget)
			weir_queue_reset(gpart, WEIR_NO_OFFSET);
		else if (gpart->committed == WEIR_NO_OFFSET && weir_offsets_read_added(offsets) &&
			 index >= offsets->partitions)
			gpart->committed = 0;
	}
	set_in_store(offsets, !forget);
}

static int load_offsets(struct weir_topic *topic, u64 id, struct weir_metafile *metafile,
			struct weir_span payload)
{
	const struct weir_disk_group *disk = weir_group_parse(&payload, WEIR_SECTION_GROUP);
	struct weir_group_offsets *offsets;
	int err = 0;

	if (!disk)
		return -EBADMSG;
	offsets = weir_offsets_open(topic, make_kuid(&init_user_ns, le32_to_cpu(disk->uid)),
				    disk->name, topic->config.partitions);
	if (IS_ERR(offsets))
		return PTR_ERR(offsets);
	/* The directory lists both copies of the file, so this is called twice. */
	if (!offsets->in_store) {
		offsets->id = id;
		offsets->metafile.generation = metafile->generation;
		offsets->sharing = le32_to_cpu(disk->sharing);
		load_tags(offsets, payload);
		err = load_gparts(offsets, payload) ?: load_state(offsets, payload);
		err = err ?: rewind_gparts(offsets, payload);
		finish_load(offsets, err);
	}
	weir_offsets_put(offsets);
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
	struct weir_metafile metafile = { &topic->dir, name, WEIR_META_GROUP };
	struct weir_metabuf buf = {};
	struct weir_span payload;
	u64 id;
	int err;

	if (!parse_name(text, WEIR_GROUP_PREFIX, &id))
		return 0;
	snprintf(name, sizeof(name), WEIR_GROUP_PREFIX "%016llx", id);
	metafile.accept_loss = topic->accept_loss;
	err = weir_metafile_load(&metafile, &buf, &payload) ?:
		      load_offsets(topic, id, &metafile, payload);
	weir_metabuf_free(&buf);
	if (err == -ENOENT) {
		weir_metafile_remove(&metafile);
		return 0;
	}
	if (err)
		pr_err("%s: %s cannot be loaded: %d\n", topic->name, text, err);
	return topic->accept_loss && weir_metafile_is_lost(err) ?
		       weir_metafile_set_aside(&metafile) :
		       err;
}

/* A power cut can come between a group's last use of its job file and that file's removal. */
static int remove_if_unused(const char *text, void *context)
{
	struct weir_topic *topic = context;
	const struct weir_group_offsets *offsets;
	bool used = false;
	u64 id;

	if (!parse_name(text, WEIR_JOB_FILE_PREFIX, &id))
		return 0;
	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link)
		used |= offsets->id == id && offsets->job_file.file;
	mutex_unlock(&topic->offsets_lock);
	if (!used)
		weir_dir_remove(&topic->dir, text);
	return 0;
}

int weir_offsets_files_load(struct weir_topic *topic)
{
	return weir_dir_each(&topic->dir, load_file, topic) ?:
		       weir_dir_each(&topic->dir, remove_if_unused, topic);
}
