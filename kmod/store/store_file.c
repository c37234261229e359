// SPDX-License-Identifier: GPL-2.0
/*
 * The store's own file: its id, the next minor number, and the quotas.
 *
 * One write takes a minor number and counts it against a quota, before the topic has any file. So
 * neither a failure nor a power cut gives a user a number for free.
 */

#include <linux/mutex.h>
#include <linux/random.h>

#include "store/node.h"
#include "store/store_file.h"

/* Covers the rest, and changes to the quotas. It is held for one write, which no user can slow. */
static DEFINE_MUTEX(store_file_lock);
static struct weir_metafile metafile;
static u64 store_id;
/* It never falls, so that no stale node reaches a topic of a later store. */
static u32 next_minor = WEIR_CONTROL_MINOR + 1;

/* Save with @minor as the next number, and without the quota of the user @except. */
static int save(u32 minor, u32 except, struct weir_reason *why)
{
	struct weir_metabuf buf = {};
	struct weir_disk_store *disk = weir_metabuf_add(&buf, WEIR_SECTION_STORE, sizeof(*disk));
	int err = -ENOMEM;

	if (disk) {
		disk->id = cpu_to_le64(store_id);
		disk->next_minor = cpu_to_le32(minor);
		disk->major = cpu_to_le32(weir_nodes_major());
		err = weir_quotas_write(&buf, except) ?: weir_metafile_save(&metafile, &buf);
	}
	weir_metabuf_free(&buf);
	return err ? weir_refuse(why, err, "cannot write to the store") : 0;
}

int weir_store_file_load(const struct path *root, bool accept_loss, u64 *id,
			 struct weir_reason *why)
{
	const struct weir_disk_store *disk = NULL;
	struct weir_metabuf buf = {};
	struct weir_span payload;
	int err;

	metafile = (struct weir_metafile){ root, "store", WEIR_META_STORE };
	err = weir_metafile_load(&metafile, &buf, &payload);
	if (!err)
		disk = weir_section_take(&payload, WEIR_SECTION_STORE, sizeof(*disk));
	if (disk && le32_to_cpu(disk->next_minor) <= MINORMASK + 1) {
		store_id = le64_to_cpu(disk->id);
		WRITE_ONCE(next_minor, max(next_minor, le32_to_cpu(disk->next_minor)));
		/* A container's copy of a node must not come to reach another driver. */
		weir_nodes_prefer_major(le32_to_cpu(disk->major));
		err = weir_quotas_read(payload);
	} else if (!err || err == -ENOENT || err == -EBADMSG || (err == -EIO && accept_loss)) {
		/* Nothing in this file is worth keeping the topics from loading. */
		if (err != -ENOENT)
			pr_warn("the store's own files are damaged, and are made anew, with no quotas\n");
		store_id = get_random_u64();
		err = 0;
	}
	weir_metabuf_free(&buf);
	if (err)
		return weir_refuse(why, err, "the store's own files %s",
				   weir_metafile_strerror(err));
	*id = store_id;
	/* Before any other file, so that an older module refuses a store that this one has used. */
	return save(next_minor, 0, why);
}

void weir_store_file_note_minor(u32 minor)
{
	WRITE_ONCE(next_minor, max(next_minor, minor + 1));
}

u32 weir_store_file_next_minor(void)
{
	return READ_ONCE(next_minor);
}

/* A write has failed, but one copy may have reached the disk, and would win at the next load. */
static void save_again(void)
{
	struct weir_reason ignored;

	save(next_minor, 0, &ignored);
}

static int save_with_quota(const struct weir_quota *quota, u32 minor, struct weir_reason *why)
{
	struct weir_quota old;
	bool existed = weir_quota_find(quota->uid, &old);
	int err = weir_quota_store(quota) ?: save(minor, 0, why);

	if (!err)
		return 0;
	if (existed)
		weir_quota_store(&old);
	else
		weir_quota_remove(quota->uid);
	save_again();
	return err;
}

static int count_creation(u32 creator, struct weir_reason *why)
{
	struct weir_quota quota;

	if (!weir_quota_find(creator, &quota))
		return weir_refuse(why, -EPERM, "the quota was just removed; see 'weir quota'");
	if (quota.used_creations >= quota.creations)
		return weir_refuse(
			why, -EDQUOT,
			"the quota's allowance of %u creations is used up; root renews it with 'weir quota %u --renew'",
			quota.creations, creator);
	if (next_minor >= WEIR_ROOT_MINOR_MIN)
		return weir_refuse(why, -ENOSPC,
				   "the minor numbers that the store has left are kept for root");
	quota.used_creations++;
	return save_with_quota(&quota, next_minor + 1, why);
}

int weir_store_file_take_minor(u32 creator, struct weir_reason *why)
{
	int minor, err;

	mutex_lock(&store_file_lock);
	minor = next_minor;
	if (creator)
		err = count_creation(creator, why);
	else if (minor > MINORMASK)
		err = weir_refuse(why, -ENOSPC, "the store has used up its minor numbers");
	else
		err = save(minor + 1, 0, why);
	if (!err)
		WRITE_ONCE(next_minor, minor + 1);
	mutex_unlock(&store_file_lock);
	return err ?: minor;
}

int weir_store_file_set_quota(const struct weir_quota_change *change, struct weir_reason *why)
{
	struct weir_quota quota;
	int err;

	mutex_lock(&store_file_lock);
	err = weir_quota_apply(&quota, change, why) ?: save_with_quota(&quota, next_minor, why);
	mutex_unlock(&store_file_lock);
	return err;
}

int weir_store_file_remove_quota(u32 uid, struct weir_reason *why)
{
	struct weir_quota quota;
	int err;

	if (!weir_quota_find(uid, &quota))
		return weir_refuse(why, -ENOENT, "user %u has no quota", uid);
	mutex_lock(&store_file_lock);
	err = save(next_minor, uid, why);
	if (err)
		save_again();
	else
		weir_quota_remove(uid);
	mutex_unlock(&store_file_lock);
	return err;
}
