// SPDX-License-Identifier: GPL-2.0
/* A topic's own file: its settings, and what each partition must remember. */

#include <linux/magic.h>

#include "log/partition.h"
#include "log/topic_file.h"

void weir_topic_set_dir(struct weir_topic *topic, const struct path *dir)
{
	unsigned long magic = dir->dentry->d_sb->s_magic;

	topic->durable = weir_topic_on_disk(topic) && magic != TMPFS_MAGIC && magic != RAMFS_MAGIC;
	topic->dir = *dir;
	path_get(&topic->dir);
	topic->dir_link = weir_link_of(dir->dentry);
	topic->metafile.dir = &topic->dir;
	topic->metafile.name = "topic";
	topic->metafile.kind = WEIR_META_TOPIC;
}

static int add_settings(struct weir_metabuf *buf, const struct weir_topic *topic,
			const struct weir_config *config, enum weir_disk_state state)
{
	struct weir_disk_topic *disk;

	disk = weir_metabuf_add(buf, WEIR_SECTION_TOPIC, weir_config_disk_length());
	if (!disk)
		return -ENOMEM;
	disk->id = cpu_to_le64(topic->id);
	disk->minor = cpu_to_le32(topic->minor);
	disk->state = cpu_to_le32(state);
	weir_config_write(disk, config);
	strscpy(disk->name, topic->name, sizeof(disk->name));
	return 0;
}

static int add_partition(struct weir_metabuf *buf, struct weir_partition *part)
{
	struct weir_disk_partition *disk;
	struct weir_disk_epoch *epochs;

	disk = weir_metabuf_add(buf, WEIR_SECTION_PARTITION,
				sizeof(*disk) + part->ring.nr_epochs * sizeof(*epochs));
	if (!disk)
		return -ENOMEM;
	spin_lock(&part->lock);
	disk->floor = cpu_to_le64(part->ring.floor);
	disk->floor_stamp = cpu_to_le64(part->ring.floor_stamp);
	disk->dropped = cpu_to_le64(part->counters.dropped);
	spin_unlock(&part->lock);
	disk->epochs = cpu_to_le32(part->ring.nr_epochs);
	epochs = (void *)(disk + 1);
	for (u32 i = 0; i < part->ring.nr_epochs; i++) {
		epochs[i].start = cpu_to_le64(part->ring.epochs[i].start);
		epochs[i].epoch = cpu_to_le32(part->ring.epochs[i].epoch);
	}
	return 0;
}

static int add_recovery(struct weir_metabuf *buf, struct weir_topic *topic, u32 partitions)
{
	struct weir_disk_recovery *disk;
	__le64 *floors;

	disk = weir_metabuf_add(buf, WEIR_SECTION_RECOVERY,
				sizeof(*disk) + partitions * sizeof(*floors));
	if (!disk)
		return -ENOMEM;
	disk->directory = cpu_to_le64(topic->restored ? 0 : weir_directory_identity(&topic->dir));
	disk->flags = cpu_to_le32(topic->journaled ? WEIR_RECOVERY_JOURNALED : 0);
	floors = (void *)(disk + 1);
	for (u32 i = 0; i < partitions; i++) {
		const struct weir_partition *part = xa_load(&topic->partitions, i);

		floors[i] = cpu_to_le64(part->input_floor);
	}
	return 0;
}

static int add_unclaimed(struct weir_metabuf *buf, struct weir_partition *part)
{
	struct weir_disk_unclaimed *disk;
	u64 offset;

	offset = weir_locked(&part->lock, part->retention.unclaimed);
	if (offset == WEIR_NO_OFFSET)
		return 0;
	disk = weir_metabuf_add(buf, WEIR_SECTION_UNCLAIMED, sizeof(*disk));
	if (!disk)
		return -ENOMEM;
	disk->partition = cpu_to_le32(part->index);
	disk->offset = cpu_to_le64(offset);
	return 0;
}

static int add_trim(struct weir_metabuf *buf, const struct weir_partition *part)
{
	struct weir_disk_trim *disk;

	if (!part->ring.saved_trim.end)
		return 0;
	disk = weir_metabuf_add(buf, WEIR_SECTION_TRIM, sizeof(*disk));
	if (!disk)
		return -ENOMEM;
	disk->partition = cpu_to_le32(part->index);
	disk->first = cpu_to_le64(part->ring.saved_trim.first);
	disk->end = cpu_to_le64(part->ring.saved_trim.end);
	return 0;
}

static int add_annotation(struct weir_metabuf *buf, const char *text)
{
	char *disk;

	if (!text || !text[0])
		return 0;
	disk = weir_metabuf_add(buf, WEIR_SECTION_ANNOTATION, strlen(text) + 1);
	if (!disk)
		return -ENOMEM;
	memcpy(disk, text, strlen(text));
	return 0;
}

/* The journal's workers, which serve every user, wait for @save_lock. */
static int write_file(struct weir_topic *topic, struct weir_metabuf *buf)
{
	struct weir_scope scope;
	int err;

	if (!topic->config.creator)
		return weir_metafile_save(&topic->metafile, buf);
	scope = weir_topic_enter_unthrottled(topic);
	err = weir_metafile_save(&topic->metafile, buf);
	weir_topic_leave(scope);
	return err;
}

static int save_as(struct weir_topic *topic, const struct weir_config *config,
		   enum weir_disk_state state)
{
	struct weir_metabuf buf = {};
	int err = add_settings(&buf, topic, config, state);

	lockdep_assert_held(&topic->save_lock);
	for (u32 i = 0; i < config->partitions && !err; i++)
		err = add_partition(&buf, xa_load(&topic->partitions, i));
	err = err ?: add_recovery(&buf, topic, config->partitions);
	err = err ?: add_annotation(&buf, config->annotation);
	for (u32 i = 0; i < config->partitions && !err; i++)
		err = add_trim(&buf, xa_load(&topic->partitions, i));
	for (u32 i = 0; config->holds && i < config->holds->nr && !err; i++)
		err = weir_metabuf_add_group(&buf, weir_duty_section(config->holds->groups[i].duty),
					     config->holds->groups[i].uid,
					     config->holds->groups[i].name, WEIR_SHARE_DEFAULT);
	for (u32 i = 0; i < config->partitions && !err; i++)
		err = add_unclaimed(&buf, xa_load(&topic->partitions, i));
	err = err ?: write_file(topic, &buf);
	weir_metabuf_free(&buf);
	return err;
}

int weir_topic_save(struct weir_topic *topic)
{
	int err;

	mutex_lock(&topic->save_lock);
	err = save_as(topic, &topic->config, topic->disk_state);
	mutex_unlock(&topic->save_lock);
	return err;
}

/* Needs @save_lock. */
static int save_unless_gone(struct weir_topic *topic)
{
	if (READ_ONCE(topic->dead) || topic->disk_state == WEIR_DISK_DELETED)
		return 0;
	return save_as(topic, &topic->config, topic->disk_state);
}

int weir_topic_mark_journaled(struct weir_topic *topic)
{
	int err;

	/* Only one worker at a time changes it. */
	if (topic->journaled)
		return 0;
	mutex_lock(&topic->save_lock);
	topic->journaled = true;
	err = save_unless_gone(topic);
	topic->journaled = !err;
	mutex_unlock(&topic->save_lock);
	return err;
}

int weir_topic_raise_input_floor(struct weir_topic *topic, u64 stamp)
{
	struct weir_partition *part;
	int err;

	mutex_lock(&topic->save_lock);
	weir_for_each(part, &topic->partitions)
		if (!part->unread)
			part->input_floor = max(part->input_floor, stamp);
	err = save_unless_gone(topic);
	mutex_unlock(&topic->save_lock);
	return err;
}

static void swap_trims(struct weir_topic *topic, u32 first, u32 count, struct weir_trim *trims)
{
	for (u32 i = 0; i < count; i++) {
		struct weir_partition *part = weir_topic_partition(topic, first + i);

		swap(part->ring.saved_trim, trims[i]);
	}
}

int weir_topic_save_trims(struct weir_topic *topic, u32 first, u32 count, struct weir_trim *trims)
{
	int err;

	mutex_lock(&topic->save_lock);
	swap_trims(topic, first, count, trims);
	err = save_as(topic, &topic->config, topic->disk_state);
	if (err) {
		/* One copy may have reached the disk, and would win at the next load. */
		swap_trims(topic, first, count, trims);
		save_as(topic, &topic->config, topic->disk_state);
	}
	mutex_unlock(&topic->save_lock);
	return err;
}

int weir_topic_commit(struct weir_topic *topic, const struct weir_config *config,
		      enum weir_disk_state state)
{
	int err;

	mutex_lock(&topic->save_lock);
	err = save_as(topic, config, state);
	if (!err) {
		weir_topic_configure(topic, config);
		topic->disk_state = state;
	} else if (topic->disk_state) {
		/* One copy may have reached the disk, and would win at the next load. */
		save_as(topic, &topic->config, topic->disk_state);
	}
	mutex_unlock(&topic->save_lock);
	return err;
}
