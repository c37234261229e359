// SPDX-License-Identifier: GPL-2.0
/*
 * The redo journal. A transaction is committed once it is synced here.
 *
 * The commit work writes whatever is waiting, syncs once, and applies it in that order.
 * A checkpoint closes the commit work's file, waits until the partitions, group offsets and
 * names have all that is in it, and removes it. So an idle store has no journal.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "log/topic_file.h"
#include "txn/journal.h"
#include "txn/producer_names.h"

#define CHECKPOINT_DELAY (2 * HZ)
/* No transaction starts past this size, and a checkpoint is asked for at half of it. */
#define FILE_FULL SZ_64M
/* One file is being written, and one checkpointed. */
#define MAX_FILES 2

static void commit_waiting(struct work_struct *work);
static void checkpoint(struct work_struct *work);

static DECLARE_DELAYED_WORK(commit_work, commit_waiting);
static DECLARE_DELAYED_WORK(checkpoint_work, checkpoint);
static DECLARE_WAIT_QUEUE_HEAD(checkpoint_wait);

static DEFINE_SPINLOCK(journal_lock); /* covers the variables down to @answer */
static LIST_HEAD(waiting);
static bool serving;
static bool faulty; /* the store is attached, but its journal could not be replayed */
static u32 session; /* counts attaches */
static u64 asked; /* counts requests for a checkpoint */
static u64 answered;
static int answer;

static DEFINE_MUTEX(active_lock); /* only workers take it */
static struct {
	struct weir_journal_file *jfile;
	struct file *file;
	loff_t size; /* the bytes of the file that are committed */
	bool torn; /* a failed write may have left bytes past @size */
	u64 next_stamp;
	u64 key; /* for the next file */
} active;

/* The checkpoint's own. */
static LIST_HEAD(closed);

/* Fixed while the journal is open. */
static const struct path *root;
static const struct cred *cred;

struct weir_journal_file *weir_journal_file_alloc(u64 first, u64 key)
{
	struct weir_journal_file *jfile = kzalloc(sizeof(*jfile), GFP_KERNEL);

	if (jfile) {
		jfile->first = first;
		jfile->key = key;
		xa_init(&jfile->input_topics);
		INIT_LIST_HEAD(&jfile->link);
		INIT_LIST_HEAD(&jfile->transactions);
	}
	return jfile;
}

void weir_journal_file_name(const struct weir_journal_file *jfile, char *name)
{
	int length = snprintf(name, WEIR_FILE_NAME_SIZE, WEIR_JOURNAL_PREFIX "%016llx",
			      jfile->first);

	if (jfile->key)
		snprintf(name + length, WEIR_FILE_NAME_SIZE - length, "-%016llx", jfile->key);
}

int weir_journal_file_note_input(struct weir_journal_file *jfile, struct weir_topic *topic)
{
	int err = xa_insert(&jfile->input_topics, topic->minor, topic, GFP_KERNEL);

	if (!err)
		weir_topic_get(topic);
	return err == -EBUSY ? 0 : err;
}

void weir_journal_file_free(struct weir_journal_file *jfile)
{
	struct weir_transaction *transaction, *next;
	struct weir_topic *topic;

	weir_for_each(topic, &jfile->input_topics)
		weir_topic_put(topic);
	xa_destroy(&jfile->input_topics);
	list_for_each_entry_safe(transaction, next, &jfile->transactions, link)
		weir_transaction_put(transaction);
	list_del(&jfile->link);
	kfree(jfile);
}

static void checkpoint_in(unsigned long delay)
{
	lockdep_assert_held(&journal_lock);
	if (serving)
		weir_run_in(weir_disk_wq, &checkpoint_work, delay);
}

static void schedule_commit(void)
{
	lockdep_assert_held(&journal_lock);
	if (serving && !list_empty(&waiting))
		queue_delayed_work(weir_disk_wq, &commit_work, 0);
}

static bool begin_or_retry(enum weir_io_kind kind, struct delayed_work *work)
{
	if (weir_io_begin(kind))
		return true;
	spin_lock(&journal_lock);
	if (serving)
		mod_delayed_work(weir_disk_wq, work, WEIR_SLEEP_RETRY);
	spin_unlock(&journal_lock);
	return false;
}

void weir_journal_soon(void)
{
	weir_with_lock(&journal_lock, checkpoint_in(CHECKPOINT_DELAY));
}

u32 weir_journal_session(void)
{
	return READ_ONCE(session);
}

void weir_journal_submit(struct weir_transaction *transaction)
{
	int err = 0;

	spin_lock(&journal_lock);
	/* Its topics may be those of a store that has been detached since. */
	if (!serving || transaction->session != session)
		err = faulty ? -EIO : -ESHUTDOWN;
	else
		list_add_tail(&weir_transaction_get(transaction)->link, &waiting);
	schedule_commit();
	spin_unlock(&journal_lock);
	if (err)
		weir_transaction_decide(transaction, err);
}

static struct weir_transaction *next_waiting(void)
{
	struct weir_transaction *transaction;

	spin_lock(&journal_lock);
	transaction = list_first_entry_or_null(&waiting, struct weir_transaction, link);
	if (transaction)
		list_del(&transaction->link);
	spin_unlock(&journal_lock);
	return transaction;
}

/*
 * Mark the topics in their own files, so that an unreadable journal keeps out only those that used
 * it.
 */
static int mark_topics(const struct weir_transaction *transaction)
{
	struct weir_open_part *open_part;
	int err = 0;

	if (transaction->open)
		weir_for_each_open_part(open_part, transaction->open)
			err = err ?: weir_topic_mark_journaled(open_part->part->topic);
	for (u32 i = 0; i < transaction->nr_outputs && !err; i++)
		err = weir_topic_mark_journaled(transaction->outputs[i].part->topic);
	for (u32 i = 0; i < transaction->nr_inputs && !err; i++)
		err = weir_topic_mark_journaled(transaction->inputs[i].gpart->part->topic);
	return err == -EDQUOT ? -ENOSPC : err;
}

/* One whose topics cannot be marked fails alone. */
static struct weir_transaction *next_to_write(void)
{
	struct weir_transaction *transaction;
	int err;

	while ((transaction = next_waiting()) && (err = mark_topics(transaction))) {
		weir_transaction_decide(transaction, err);
		weir_transaction_put(transaction);
		/* After -EIO its open transaction holds readers until settle_doubts(). */
		weir_journal_soon();
	}
	return transaction;
}

static int add_parcel(struct weir_metabuf *buf, const struct weir_output *output)
{
	struct weir_disk_parcel *disk = weir_metabuf_add(buf, WEIR_SECTION_PARCEL, sizeof(*disk));
	struct weir_partition *part = output->part;

	if (!disk)
		return -ENOMEM;
	disk->topic = cpu_to_le64(part->topic->id);
	disk->partition = cpu_to_le32(part->index);
	disk->batches = cpu_to_le32(output->nr_chunks);
	spin_lock(&part->lock);
	disk->from = cpu_to_le64(part->tail.end);
	disk->epoch = cpu_to_le32(weir_partition_epoch(part));
	spin_unlock(&part->lock);
	return 0;
}

static int add_input(struct weir_metabuf *buf, const struct weir_input *input)
{
	struct weir_disk_claim *disk = weir_metabuf_add(buf, WEIR_SECTION_CLAIM, sizeof(*disk));
	struct weir_group_offsets *offsets = input->gpart->offsets;

	if (!disk)
		return -ENOMEM;
	disk->topic = cpu_to_le64(offsets->topic->id);
	disk->next = cpu_to_le64(input->next);
	disk->first = cpu_to_le64(input->first);
	disk->partition = cpu_to_le32(input->gpart->part->index);
	disk->count = cpu_to_le32(input->count);
	disk->group.uid = cpu_to_le32(from_kuid(&init_user_ns, weir_user_uid(offsets->user)));
	disk->group.sharing = cpu_to_le32(READ_ONCE(offsets->sharing));
	strscpy(disk->group.name, offsets->name, sizeof(disk->group.name));
	return 0;
}

static int add_tag(struct weir_metabuf *buf, const struct weir_input *input, u32 place)
{
	struct weir_disk_tag *disk = weir_metabuf_add(buf, WEIR_SECTION_TAG, sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	disk->partition = cpu_to_le32(place);
	disk->tag = cpu_to_le64(input->tag);
	return 0;
}

/* The list needs no lock, since nothing changes it while its transaction is being committed. */
static int add_commits(struct weir_metabuf *buf, const struct weir_open_part *open_part)
{
	const struct weir_open_append *append;

	list_for_each_entry(append, &open_part->appends, sibling) {
		size_t length = append->nr * sizeof(*append->crcs);
		struct weir_disk_commit *disk = weir_metabuf_add(buf, WEIR_SECTION_COMMIT,
								 sizeof(*disk) + length);

		if (!disk)
			return -ENOMEM;
		disk->topic = cpu_to_le64(open_part->part->topic->id);
		disk->segment = cpu_to_le64(append->segment_id);
		disk->offset = cpu_to_le64(append->offset);
		disk->partition = cpu_to_le32(open_part->part->index);
		disk->batches = cpu_to_le32(append->nr);
		memcpy(disk + 1, append->crcs, length);
	}
	return 0;
}

static int add_synced(struct weir_metabuf *buf)
{
	struct weir_disk_synced *disk = weir_metabuf_add(buf, WEIR_SECTION_SYNCED, sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	disk->key = cpu_to_le64(active.jfile->key);
	disk->length = cpu_to_le64(active.size);
	return 0;
}

static int add_name(struct weir_metabuf *buf, const struct weir_producer_name *name)
{
	struct weir_disk_name *disk = weir_metabuf_add(buf, WEIR_SECTION_NAME, sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	weir_producer_name_encode(name, disk);
	return 0;
}

static int write_sections(const struct weir_transaction *transaction, u64 id, loff_t *at)
{
	struct weir_open_part *open_part;
	struct weir_metabuf buf = {};
	int err = add_synced(&buf);

	if (!err && transaction->name)
		err = add_name(&buf, transaction->name);
	for (u32 i = 0; i < transaction->nr_outputs && !err; i++)
		err = add_parcel(&buf, &transaction->outputs[i]);
	for (u32 i = 0; i < transaction->nr_inputs && !err; i++) {
		err = add_input(&buf, &transaction->inputs[i]);
		if (!err && transaction->inputs[i].coordinated)
			err = add_tag(&buf, &transaction->inputs[i], i);
	}
	if (transaction->open)
		weir_for_each_open_part(open_part, transaction->open)
			err = err ?: add_commits(&buf, open_part);
	if (!err) {
		weir_meta_finish(buf.data, WEIR_META_TRANSACTION,
				 buf.length - sizeof(struct weir_meta_header), id);
		err = weir_file_write(active.file, buf.data, buf.length, *at);
		*at += buf.length;
	}
	weir_metabuf_free(&buf);
	return err;
}

static int write_chunk(struct weir_chunk *chunk, u64 id, loff_t *at)
{
	struct weir_batch_header *header = (void *)chunk->data;
	struct weir_batch_transaction *mark = (void *)(header + 1);

	chunk->stamp = active.next_stamp++;
	mark->id = cpu_to_le64(id);
	mark->stamp = cpu_to_le64(chunk->stamp);
	header->length = cpu_to_le32(chunk->length);
	header->count = cpu_to_le16(chunk->count);
	header->crc = cpu_to_le32(weir_batch_crc(header, chunk->length, id, 0));
	*at += chunk->length;
	cond_resched();
	return weir_file_write(active.file, header, chunk->length, *at - chunk->length);
}

static int write_transaction(struct weir_transaction *transaction, loff_t *at)
{
	u64 id = active.next_stamp++;
	int err = write_sections(transaction, id, at);
	struct weir_chunk *chunk;

	for (u32 i = 0; i < transaction->nr_outputs; i++)
		list_for_each_entry(chunk, &transaction->outputs[i].chunks, link)
			err = err ?: write_chunk(chunk, id, at);
	for (u32 i = 0; i < transaction->nr_inputs; i++)
		transaction->inputs[i].stamp = active.next_stamp++;
	return err;
}

/* Until a failed write is surely gone, a crash could bring it back; so nothing may follow it. */
static int fix_torn_end(void)
{
	int err = 0;

	if (active.torn)
		err = vfs_truncate(&active.file->f_path, active.size) ?: vfs_fsync(active.file, 0);
	active.torn = err;
	return err;
}

static int open_active(void)
{
	char name[WEIR_FILE_NAME_SIZE];
	struct weir_journal_file *jfile;
	struct file *file;
	int err;

	if (active.jfile)
		return fix_torn_end();
	/* Kept over failures, so that each try finds the same file. */
	active.key = active.key ?: get_random_u64() | 1;
	jfile = weir_journal_file_alloc(active.next_stamp, active.key);
	if (!jfile)
		return -ENOMEM;
	weir_journal_file_name(jfile, name);
	file = weir_file_open(root, name, true);
	err = IS_ERR(file) ? PTR_ERR(file) : weir_dir_sync(root);
	if (err) {
		weir_file_close(file);
		weir_journal_file_free(jfile);
		return err;
	}
	active.jfile = jfile;
	active.key = 0;
	active.file = file;
	active.size = 0;
	/* No later file may have its name, even if it stays empty. */
	active.next_stamp++;
	return 0;
}

/* Write and sync @first, and as many more as are waiting, moving them to @group. */
static int write_group(struct weir_transaction *first, struct list_head *group)
{
	struct weir_transaction *transaction = first;
	int err = open_active();
	u64 stamp = active.next_stamp;
	loff_t at = active.size;

	if (err) {
		list_add_tail(&first->link, group);
		return err;
	}
	do {
		list_add_tail(&transaction->link, group);
		err = write_transaction(transaction, &at);
	} while (!err && at < FILE_FULL && (transaction = next_to_write()));
	err = err ?: vfs_fsync(active.file, 1);
	if (!err) {
		active.size = at;
		return 0;
	}
	pr_err_ratelimited("cannot write to the journal: %d\n", err);
	active.next_stamp = stamp;
	active.torn = true;
	return fix_torn_end() ? -EIO : err;
}

static bool write_waiting(void)
{
	bool full = active.jfile && active.size >= FILE_FULL;
	struct weir_transaction *transaction, *next;
	LIST_HEAD(group);
	int err;

	/* The next checkpoint calls us again. If the last one failed, nobody should wait for it. */
	transaction = full && !READ_ONCE(answer) ? NULL : next_to_write();
	if (!transaction)
		return false;
	if (full)
		list_add_tail(&transaction->link, &group);
	err = full ? -ENOSPC : write_group(transaction, &group);
	/* The file system's errno for a quota would read as weir's own limit. */
	if (err == -EDQUOT)
		err = -ENOSPC;
	list_for_each_entry_safe(transaction, next, &group, link) {
		weir_transaction_decide(transaction, err);
		if (err)
			weir_transaction_put(transaction);
		else
			list_move_tail(&transaction->link, &active.jfile->transactions);
	}
	spin_lock(&journal_lock);
	checkpoint_in(!err && !answer && active.size >= FILE_FULL / 2 ? 0 : CHECKPOINT_DELAY);
	spin_unlock(&journal_lock);
	return true;
}

static void commit_waiting(struct work_struct *work)
{
	const struct cred *old = override_creds(cred);
	bool more = true;

	while (more && begin_or_retry(WEIR_IO_WRITER, &commit_work)) {
		mutex_lock(&active_lock);
		more = write_waiting();
		mutex_unlock(&active_lock);
		weir_io_end(WEIR_IO_WRITER);
		cond_resched();
	}
	revert_creds(old);
}

/* Hand the active file to the checkpoint. */
static void close_active(void)
{
	lockdep_assert_held(&active_lock);
	weir_file_close(active.file);
	active.jfile->end = active.next_stamp;
	list_add_tail(&active.jfile->link, &closed);
	active.jfile = NULL;
	active.file = NULL;
	active.torn = false;
}

static int roll(void)
{
	int err;

	mutex_lock(&active_lock);
	err = fix_torn_end();
	if (!err && active.jfile)
		close_active();
	mutex_unlock(&active_lock);

	weir_with_lock(&journal_lock, schedule_commit());
	return err;
}

static int save_names(bool always)
{
	u64 next_stamp;

	mutex_lock(&active_lock);
	next_stamp = active.next_stamp;
	mutex_unlock(&active_lock);
	return weir_producer_names_save(next_stamp, always);
}

static int sync_transactions(struct weir_journal_file *jfile)
{
	struct weir_transaction *transaction, *next;

	list_for_each_entry_safe(transaction, next, &jfile->transactions, link) {
		int err = weir_transaction_sync(transaction);

		for (u32 i = 0; i < transaction->nr_inputs && !err; i++)
			err = weir_journal_file_note_input(
				jfile, transaction->inputs[i].gpart->part->topic);
		if (err)
			return err;
		jfile->keep |= transaction->unapplied;
		list_del(&transaction->link);
		weir_transaction_put(transaction);
		cond_resched();
	}
	return 0;
}

/*
 * A file that stays will be replayed again. Have each topic record that the file's inputs are
 * applied, so that the replay cannot bring back a deleted group.
 */
static int raise_input_floors(struct weir_journal_file *jfile)
{
	struct weir_topic *topic;
	unsigned long minor;

	xa_for_each(&jfile->input_topics, minor, topic) {
		int err = weir_topic_raise_input_floor(topic, jfile->end);

		if (err)
			return err;
		weir_topic_put(xa_erase(&jfile->input_topics, minor));
	}
	return 0;
}

static int remove_file(const struct weir_journal_file *jfile)
{
	char name[WEIR_FILE_NAME_SIZE];
	int err;

	weir_journal_file_name(jfile, name);
	err = jfile->damaged ? weir_dir_set_aside(root, name) : weir_dir_remove(root, name);
	return err ?: weir_dir_sync(root);
}

static int clear_file(struct weir_journal_file *jfile)
{
	int err = sync_transactions(jfile);

	if (err)
		return err;
	err = save_names(true);
	if (!err && !jfile->keep)
		err = remove_file(jfile);
	if (err || jfile->keep)
		err = raise_input_floors(jfile) ?: err;
	if (!err)
		weir_journal_file_free(jfile);
	return err;
}

static int clear_closed(void)
{
	struct weir_journal_file *jfile, *next;
	int err = 0;

	list_for_each_entry_safe(jfile, next, &closed, link)
		err = err ?: clear_file(jfile);
	return err;
}

/* Readers wait for this, so it must not depend on an older file, which may be stuck. */
static void settle_doubts(void)
{
	mutex_lock(&active_lock);
	if (!fix_torn_end())
		weir_open_abort_doubtful();
	mutex_unlock(&active_lock);
}

/* It closes no further file while one is stuck, which bounds the journal. */
static int run_checkpoint(void)
{
	int err;

	settle_doubts();
	err = clear_closed() ?: roll();
	if (err)
		return err;
	return list_empty(&closed) ? save_names(false) : clear_closed();
}

static void checkpoint(struct work_struct *work)
{
	const struct cred *old;
	u64 ticket;
	int err;

	if (!begin_or_retry(WEIR_IO_WAITER, &checkpoint_work))
		return;
	ticket = weir_locked(&journal_lock, asked);
	old = override_creds(cred);
	err = run_checkpoint();
	revert_creds(old);
	weir_io_end(WEIR_IO_WAITER);

	spin_lock(&journal_lock);
	answered = ticket;
	WRITE_ONCE(answer, err == -EAGAIN ? -ENOSPC : err);
	schedule_commit();
	if (err)
		checkpoint_in(CHECKPOINT_DELAY);
	spin_unlock(&journal_lock);
	wake_up_all(&checkpoint_wait);
}

/* 1 while there is still something to wait for. */
static int checkpoint_verdict(u64 ticket)
{
	return weir_locked(&journal_lock, answered >= ticket ? answer : 1);
}

int weir_journal_checkpoint(void)
{
	int verdict, err;
	u64 ticket;

	spin_lock(&journal_lock);
	ticket = serving ? ++asked : 0;
	checkpoint_in(0);
	spin_unlock(&journal_lock);
	/* A journal that could not be replayed touches no topic that is loaded. */
	if (!ticket)
		return READ_ONCE(faulty) ? 0 : -ESHUTDOWN;
	err = weir_wait_killable(checkpoint_wait, (verdict = checkpoint_verdict(ticket)) != 1);
	return err ? -EINTR : verdict;
}

int weir_journal_open(const struct path *store, bool accept_loss, struct weir_reason *why)
{
	int err = weir_producer_names_load(store, accept_loss, &active.next_stamp);

	root = store;
	cred = get_current_cred();
	if (err)
		weir_refuse(why, err, "the producers' names %s", weir_metafile_strerror(err));
	return err;
}

int weir_journal_adopt(struct weir_journal_file *jfile, u64 next)
{
	u32 stuck = 0;

	active.next_stamp = max(active.next_stamp, next);
	jfile->end = next;
	list_add_tail(&jfile->link, &closed);
	clear_closed();
	list_for_each_entry(jfile, &closed, link)
		stuck++;
	return stuck > MAX_FILES ? -ENOSPC : 0;
}

void weir_journal_serve(void)
{
	/*
	 * Stamps rise more slowly than nanoseconds, so the clock is above any in a file that was
	 * lost.
	 */
	active.next_stamp = clamp_t(u64, active.next_stamp, ktime_get_real_ns(), S64_MAX);
	weir_open_serve();
	spin_lock(&journal_lock);
	serving = true;
	WRITE_ONCE(session, session + 1);
	if (!list_empty(&closed))
		checkpoint_in(CHECKPOINT_DELAY);
	spin_unlock(&journal_lock);
}

void weir_journal_refuse(void)
{
	weir_producer_names_unload(-EIO);
	weir_with_lock(&journal_lock, WRITE_ONCE(faulty, true));
}

void weir_journal_close(void)
{
	struct weir_transaction *transaction;
	struct weir_journal_file *jfile, *next;
	int err;

	spin_lock(&journal_lock);
	serving = false;
	WRITE_ONCE(faulty, false);
	spin_unlock(&journal_lock);
	/* It was closed already, for a fault. */
	if (!cred) {
		weir_producer_names_unload(-ESHUTDOWN);
		return;
	}
	cancel_delayed_work_sync(&commit_work);
	cancel_delayed_work_sync(&checkpoint_work);
	while ((transaction = next_waiting())) {
		weir_transaction_decide(transaction, -ESHUTDOWN);
		weir_transaction_put(transaction);
	}

	err = run_checkpoint();
	if (err)
		pr_warn("the journal is left for the next attach: %d\n", err);
	mutex_lock(&active_lock);
	if (active.jfile)
		close_active();
	mutex_unlock(&active_lock);
	list_for_each_entry_safe(jfile, next, &closed, link)
		weir_journal_file_free(jfile);
	weir_producer_names_unload(-ESHUTDOWN);
	put_cred(cred);
	cred = NULL;

	spin_lock(&journal_lock);
	answered = asked;
	answer = err ? -ESHUTDOWN : 0;
	spin_unlock(&journal_lock);
	wake_up_all(&checkpoint_wait);
}
