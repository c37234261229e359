// SPDX-License-Identifier: GPL-2.0
/* Named producers: who has each name, and how far it has come. */

#include <linux/hashtable.h>
#include <linux/slab.h>
#include <linux/stringhash.h>
#include <linux/wait_bit.h>

#include "base/metafile.h"
#include "base/user.h"
#include "base/workqueue.h"
#include "txn/producer_names.h"

/* All names must fit in one file. Some of that room is kept for privileged users. */
#define MAX_NAMES 32768
#define MAX_NAMES_PRIVILEGED 49152

struct progress {
	u64 transactions;
	u64 sequence;
	u8 note[WEIR_NOTE_SIZE];
};

/* It lasts while it is referred to, or has progress for the store to keep. */
struct weir_producer_name {
	struct hlist_node link; /* unhashed once its store is detached */
	struct weir_user *user;
	char text[WEIR_NAME_MAX + 1];
	u32 refs;
	const void *holder;
	struct progress committed;
	struct progress pending;
	bool committing;
};

static DEFINE_MUTEX(names_lock); /* covers all that follows, and the names */
static DEFINE_HASHTABLE(names, 8);
static u32 nr_names;
static u64 loaded_stamp; /* the loaded file covers all transactions below this stamp */
static int unloaded = -ESHUTDOWN; /* the error while no names are loaded, or 0 */
static bool dirty;

/* The checkpoint's own. */
static struct weir_metafile metafile;

static struct weir_producer_name *find_or_add(struct weir_user *user, const char *text)
{
	u32 hash = full_name_hash(user, text, strlen(text));
	struct weir_producer_name *name;
	int err;

	hash_for_each_possible(names, name, link, hash)
		if (name->user == user && weir_producer_name_is(name, text))
			return name;
	if (nr_names >= MAX_NAMES_PRIVILEGED ||
	    (nr_names >= MAX_NAMES && !ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE)))
		return ERR_PTR(-ENOSPC);
	/* Not charged to a cgroup, which could hold us up here under everybody's lock. */
	name = kzalloc(sizeof(*name), GFP_KERNEL);
	err = name ? weir_user_charge(user, WEIR_NAMES, 1) : -ENOMEM;
	if (err) {
		kfree(name);
		return ERR_PTR(err);
	}
	name->user = weir_user_get(user);
	strscpy(name->text, text, sizeof(name->text));
	hash_add(names, &name->link, hash);
	nr_names++;
	return name;
}

static void unlist(struct weir_producer_name *name)
{
	nr_names -= hash_hashed(&name->link);
	hash_del(&name->link);
}

static void free_if_unused(struct weir_producer_name *name)
{
	if (name->refs || (name->committed.transactions && hash_hashed(&name->link)))
		return;
	unlist(name);
	weir_user_uncharge(name->user, WEIR_NAMES, 1);
	weir_user_put(name->user);
	kfree(name);
}

struct weir_producer_name *weir_producer_name_take(struct weir_user *user, const char *text,
						   const void *holder)
{
	struct weir_producer_name *name;

	mutex_lock(&names_lock);
	name = unloaded ? ERR_PTR(unloaded) : find_or_add(user, text);
	if (!IS_ERR(name)) {
		name->refs++;
		name->holder = holder;
	}
	mutex_unlock(&names_lock);
	return name;
}

void weir_producer_name_drop(struct weir_producer_name *name, const void *holder)
{
	if (!name)
		return;
	mutex_lock(&names_lock);
	if (name->holder == holder)
		name->holder = NULL;
	name->refs--;
	free_if_unused(name);
	mutex_unlock(&names_lock);
}

bool weir_producer_name_is(const struct weir_producer_name *name, const char *text)
{
	return !strcmp(name->text, text);
}

static int check_holder(struct weir_producer_name *name, const void *holder)
{
	if (!hash_hashed(&name->link))
		return -ESHUTDOWN;
	if (name->holder != holder)
		return -EKEYREVOKED;
	return name->committing ? -EBUSY : 0;
}

int weir_producer_name_progress(struct weir_producer_name *name, const void *holder,
				struct weir_name_args *args, bool forget)
{
	int err;

	do {
		if (___wait_var_event(name, !READ_ONCE(name->committing), WEIR_TASK_KILLABLE, 0, 0,
				      schedule()))
			return -EINTR;
		mutex_lock(&names_lock);
		err = check_holder(name, holder);
		if (!err && forget) {
			name->committed = (struct progress){};
			name->holder = NULL;
			dirty = true;
		}
		args->transactions = name->committed.transactions;
		args->sequence = name->committed.sequence;
		memcpy(args->note, name->committed.note, sizeof(args->note));
		mutex_unlock(&names_lock);
	} while (err == -EBUSY);
	return err;
}

int weir_producer_name_check(struct weir_producer_name *name, const void *holder,
			     const struct weir_transact *args, bool begin)
{
	const struct progress *committed = &name->committed;
	int err;

	mutex_lock(&names_lock);
	err = check_holder(name, holder);
	if (!err && args->number && args->number <= committed->transactions)
		err = -EALREADY;
	if (!err && (!args->number || args->number != committed->transactions + 1 ||
		     args->sequence < committed->sequence))
		err = -EINVAL;
	if (!err && begin) {
		name->pending = (struct progress){ args->number, args->sequence };
		memcpy(name->pending.note, args->note, sizeof(args->note));
		WRITE_ONCE(name->committing, true);
		name->refs++;
	}
	mutex_unlock(&names_lock);
	return err;
}

static void encode(const struct weir_producer_name *name, const struct progress *progress,
		   struct weir_disk_name *disk)
{
	disk->transactions = cpu_to_le64(progress->transactions);
	disk->sequence = cpu_to_le64(progress->sequence);
	disk->uid = cpu_to_le32(from_kuid(&init_user_ns, weir_user_uid(name->user)));
	strscpy(disk->name, name->text, sizeof(disk->name));
	disk->note_length = cpu_to_le32(sizeof(disk->note));
	memcpy(disk->note, progress->note, sizeof(disk->note));
}

void weir_producer_name_encode(const struct weir_producer_name *name, struct weir_disk_name *disk)
{
	encode(name, &name->pending, disk);
}

void weir_producer_name_end(struct weir_producer_name *name, bool committed)
{
	mutex_lock(&names_lock);
	if (committed)
		name->committed = name->pending;
	dirty |= committed;
	WRITE_ONCE(name->committing, false);
	/* wake_up_var() looks for waiters with no barrier of its own. */
	smp_mb();
	wake_up_var(name);
	name->refs--;
	free_if_unused(name);
	mutex_unlock(&names_lock);
}

static int restore(const struct weir_disk_name *disk)
{
	struct weir_user *user = weir_user_find(make_kuid(&init_user_ns, le32_to_cpu(disk->uid)));
	struct weir_producer_name *name;
	int err;

	if (!user)
		return -ENOMEM;
	mutex_lock(&names_lock);
	name = find_or_add(user, disk->name);
	err = PTR_ERR_OR_ZERO(name);
	if (!err && name->committed.transactions < le64_to_cpu(disk->transactions)) {
		name->committed = (struct progress){ le64_to_cpu(disk->transactions),
						     le64_to_cpu(disk->sequence) };
		if (disk->note_length)
			memcpy(name->committed.note, disk->note, sizeof(disk->note));
		dirty = true;
	}
	if (!err)
		free_if_unused(name);
	mutex_unlock(&names_lock);
	weir_user_put(user);
	if (err == -ENOSPC)
		pr_err_ratelimited("too many producers' names; %s starts over\n", disk->name);
	return err == -ENOSPC ? 0 : err;
}

int weir_producer_names_replay(const struct weir_disk_name *disk, u64 stamp)
{
	/* The file is newer than this transaction, so a name that it lacks was forgotten since. */
	return stamp < loaded_stamp ? 0 : restore(disk);
}

int weir_producer_names_load(const struct path *root, bool accept_loss, u64 *next_stamp)
{
	const struct weir_disk_stamp *stamp;
	const struct weir_disk_name *disk;
	struct weir_span payload = {};
	struct weir_metabuf buf = {};
	int err;

	metafile = (struct weir_metafile){ root, "names", WEIR_META_NAMES };
	err = weir_metafile_load(&metafile, &buf, &payload);
	if (accept_loss && weir_metafile_is_lost(err))
		err = weir_metafile_set_aside(&metafile);
	else if (err == -ENOENT)
		err = 0;
	stamp = weir_section_take(&payload, WEIR_SECTION_STAMP, sizeof(*stamp));
	*next_stamp = stamp ? le64_to_cpu(stamp->next) : 0;
	loaded_stamp = *next_stamp;
	while (!err && (disk = weir_name_parse(&payload)))
		err = restore(disk);
	weir_metabuf_free(&buf);

	mutex_lock(&names_lock);
	unloaded = err;
	dirty = false;
	mutex_unlock(&names_lock);
	return err;
}

static int add_names(struct weir_metabuf *buf, u64 next_stamp)
{
	struct weir_disk_stamp *stamp = weir_metabuf_add(buf, WEIR_SECTION_STAMP, sizeof(*stamp));
	struct weir_disk_name *disk;
	struct weir_producer_name *name;
	int bucket;

	if (!stamp)
		return -ENOMEM;
	stamp->next = cpu_to_le64(next_stamp);
	hash_for_each(names, bucket, name, link) {
		if (!name->committed.transactions)
			continue;
		disk = weir_metabuf_add(buf, WEIR_SECTION_NAME, sizeof(*disk));
		if (!disk)
			return -ENOMEM;
		encode(name, &name->committed, disk);
	}
	return 0;
}

int weir_producer_names_save(u64 next_stamp, bool always)
{
	struct weir_metabuf buf = {};
	bool needed;
	int err;

	mutex_lock(&names_lock);
	needed = !unloaded && (dirty || always);
	err = needed ? add_names(&buf, next_stamp) : 0;
	dirty = false;
	mutex_unlock(&names_lock);
	if (needed && !err)
		err = weir_metafile_save(&metafile, &buf);
	weir_metabuf_free(&buf);
	mutex_lock(&names_lock);
	dirty |= !!err;
	mutex_unlock(&names_lock);
	return err;
}

void weir_producer_names_unload(int reason)
{
	struct hlist_node *next;
	struct weir_producer_name *name;
	int bucket;

	mutex_lock(&names_lock);
	unloaded = reason;
	hash_for_each_safe(names, bucket, next, name, link) {
		unlist(name);
		free_if_unused(name);
	}
	mutex_unlock(&names_lock);
}
