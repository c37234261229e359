// SPDX-License-Identifier: GPL-2.0
/*
 * Replaying the journal after a crash. It may be cut short and run again at any point:
 * a batch or an input is applied only if its stamp is not where it would have gone.
 */

#include <linux/bitmap.h>
#include <linux/slab.h>
#include <weir/journal.h>

#include "log/topic_file.h"
#include "segment/walk.h"
#include "store/catalog.h"
#include "store/lifecycle.h"
#include "txn/journal.h"
#include "txn/producer_names.h"

/* The replay of one file. */
struct replay {
	const struct path *root;
	bool accept_loss;
	bool last; /* no later file follows */
	struct weir_journal_file *jfile;
	char name[WEIR_FILE_NAME_SIZE];
	struct file *file;
	loff_t at;
	loff_t size;
	u64 stamp; /* the next that is due */
	unsigned long *present; /* a bit for each of the file's stamps that a ring has */
	struct xarray committed; /* segments whose CRCs it has written, with references */
};

/* A transaction as it was read. */
struct entry {
	void *sections;
	struct weir_span payload;
	struct list_head chunks;
	u32 nr_parcels;
	u32 nr_inputs;
	u64 id;
	u64 inputs_stamp;
};

/* -EBADMSG, here and below, for what is torn or damaged, and -EIO for what is unreadable. */
static int read_at(struct replay *replay, loff_t at, void *to, u32 length)
{
	if (length > replay->size - at)
		return -EBADMSG;
	return weir_file_read_all(replay->file, to, length, at);
}

static int take_stamps(struct replay *replay, u32 count)
{
	replay->stamp += count;
	return replay->stamp - replay->jfile->first > WEIR_JOURNAL_STAMPS ? -EBADMSG : 0;
}

static int read_sections(struct replay *replay, struct entry *entry)
{
	struct weir_meta_header header;
	int err = read_at(replay, replay->at, &header, sizeof(header));
	u32 size;

	if (err)
		return err;
	size = weir_journal_head_size(&header, replay->stamp);
	if (!size)
		return -EBADMSG;
	entry->sections = kvmalloc(size, GFP_KERNEL);
	if (!entry->sections)
		return -ENOMEM;
	err = read_at(replay, replay->at, entry->sections, size);
	replay->at += size;
	return err   ?:
		       weir_meta_parse(entry->sections, size, WEIR_META_TRANSACTION,
				       &entry->payload);
}

static bool is_whole(const struct weir_chunk *chunk, u64 id)
{
	const struct weir_span copy = { chunk->data, chunk->length };

	return weir_journal_batch_valid(copy, chunk->count, id, chunk->stamp);
}

static int read_chunk(struct replay *replay, struct entry *entry)
{
	struct weir_batch_header header;
	struct weir_batch_view batch;
	struct weir_chunk *chunk;
	int err = read_at(replay, replay->at, &header, sizeof(header));

	if (err || !weir_batch_parse(&header, replay->size - replay->at, &batch))
		return err ?: -EBADMSG;
	chunk = weir_chunk_alloc(NULL, batch.length);
	if (!chunk)
		return -ENOMEM;
	list_add_tail(&chunk->link, &entry->chunks);
	chunk->length = batch.length;
	chunk->count = batch.count;
	chunk->stamp = replay->stamp;
	chunk->event_times = true;
	err = read_at(replay, replay->at, chunk->data, chunk->length);
	replay->at += chunk->length;
	cond_resched();
	return err ?: (is_whole(chunk, entry->id) ? take_stamps(replay, 1) : -EBADMSG);
}

static int read_entry(struct replay *replay, struct entry *entry)
{
	const struct weir_disk_parcel *parcel;
	int err = read_sections(replay, entry) ?: take_stamps(replay, 1);
	struct weir_span rest = entry->payload;

	while (!err && (parcel = weir_parcel_parse(&rest))) {
		entry->nr_parcels++;
		for (u32 i = 0; i < le32_to_cpu(parcel->batches) && !err; i++)
			err = read_chunk(replay, entry);
	}
	for (rest = entry->payload; !err && weir_claim_parse(&rest);)
		entry->nr_inputs++;
	entry->inputs_stamp = replay->stamp;
	return err ?: take_stamps(replay, entry->nr_inputs);
}

static void drop_chunk(struct weir_chunk *chunk)
{
	list_del(&chunk->link);
	weir_chunk_free(chunk);
}

static void free_entry(struct entry *entry)
{
	struct weir_chunk *chunk, *next;

	list_for_each_entry_safe(chunk, next, &entry->chunks, link)
		drop_chunk(chunk);
	kvfree(entry->sections);
}

/* NULL if it is gone, or out of service. Nothing deletes a topic during a replay. */
static struct weir_partition *find_partition(struct replay *replay, __le64 id, __le32 index)
{
	struct weir_topic *topic = weir_catalog_by_id(le64_to_cpu(id));
	struct weir_partition *part;

	if (!topic) {
		replay->jfile->keep |= weir_catalog_has_dir(replay->root, le64_to_cpu(id));
		return NULL;
	}
	part = weir_topic_on_disk(topic) ? weir_topic_partition(topic, le32_to_cpu(index)) : NULL;
	/*
	 * The mark matters only if the journal later becomes unreadable, so a failure is ignored.
	 */
	if (part)
		weir_topic_mark_journaled(topic);
	weir_topic_put(topic);
	replay->jfile->keep |= part && part->unread;
	return part && !part->unread ? part : NULL;
}

/* After a failed flush, a batch counts only if the disk has it. */
static int note_stamps(struct replay *replay, struct weir_partition *part, struct weir_walk *walk)
{
	bool cache_suspect = READ_ONCE(walk->segment->bad) &&
			     !weir_file_drop_cache(walk->segment->file);
	u64 stamp, highest = 0;
	int err = 0;

	while (!err && !weir_walk_done(walk)) {
		err = weir_walk_check(walk, true) ?: weir_walk_stamp(walk, &stamp);
		if (err) {
			err = err == -EBADMSG ? weir_walk_resync(walk) : err;
			continue;
		}
		if (stamp - replay->jfile->first < WEIR_JOURNAL_STAMPS)
			__set_bit(stamp - replay->jfile->first, replay->present);
		else if (walk->guessed)
			stamp = 0; /* a forged one would pass for every later transaction */
		highest = max(highest, stamp);
		weir_walk_advance(walk);
	}
	spin_lock(&part->lock);
	walk->segment->stamp = max(walk->segment->stamp, highest);
	walk->segment->cache_suspect |= cache_suspect;
	spin_unlock(&part->lock);
	replay->jfile->keep |= cache_suspect;
	/* A batch that cannot be read may be there, and must not be appended again. */
	return err ?: (replay->accept_loss ? 0 : walk->io_error);
}

/* Start at the first segment that has anything from @from on. False if none has. */
static bool begin_walk(struct weir_partition *part, u64 from, struct weir_walk *walk)
{
	struct weir_segment *segment = NULL;

	spin_lock(&part->lock);
	for (u32 i = max(weir_ring_find(part, from), 0); i < part->ring.nr && !segment; i++)
		if (weir_segment_end(part->ring.segments[i]) > from)
			segment = part->ring.segments[i];
	if (segment)
		weir_walk_begin_whole(walk, segment);
	spin_unlock(&part->lock);
	if (segment && from > segment->base)
		weir_walk_jump(walk, weir_index_by_count(&segment->index, from - segment->base));
	return segment;
}

static int note_stamps_from(struct replay *replay, struct weir_partition *part, u64 from)
{
	struct weir_walk walk;
	int err = 0;

	while (!err && begin_walk(part, from, &walk)) {
		err = note_stamps(replay, part, &walk);
		from = walk.end;
		weir_walk_end(&walk);
	}
	return err;
}

/*
 * Learn which stamps the ring has. Until then its works are paused, so that no batch retires
 * unseen.
 */
static int scan_stamps(struct replay *replay, struct weir_partition *part,
		       const struct weir_disk_parcel *parcel)
{
	u32 epoch = le32_to_cpu(parcel->epoch);
	u64 from;
	int err;

	if (part->scanned_for == replay->jfile->first + 1)
		return 0;
	/*
	 * The parcel says where the log ended at its commit. A power cut may have moved the end
	 * back, and an earlier replay appended there. So scan from the lower of the two.
	 */
	spin_lock(&part->lock);
	from = min_t(u64, le64_to_cpu(parcel->from), weir_ring_epoch_end(part, epoch));
	from = epoch < part->ring.epochs[0].epoch ? 0 : from;
	spin_unlock(&part->lock);
	err = note_stamps_from(replay, part, from);
	if (err)
		return err;
	part->scanned_for = replay->jfile->first + 1;
	weir_partition_pause(part, false);
	return 0;
}

/* The journal stays for the attach that can read it, and the other partitions go on. */
static void leave_out(struct replay *replay, struct weir_partition *part)
{
	struct weir_scope scope = weir_topic_enter(part->topic);

	weir_partition_stop(part, -EIO, false);
	weir_topic_leave(scope);
	weir_recover_set_aside(part);
	replay->jfile->keep = true;
}

static bool was_appended(struct replay *replay, struct weir_partition *part, u64 stamp)
{
	bool retired;

	retired = weir_locked(&part->lock, stamp <= part->ring.floor_stamp);
	return retired || test_bit(stamp - replay->jfile->first, replay->present);
}

static int add_parcel(struct replay *replay, struct entry *entry,
		      struct weir_transaction *transaction, const struct weir_disk_parcel *parcel)
{
	struct weir_partition *part = find_partition(replay, parcel->topic, parcel->partition);
	struct weir_output *output = NULL;
	int err = part ? scan_stamps(replay, part, parcel) : 0;

	if (err == -EIO) {
		leave_out(replay, part);
		err = 0;
	} else if (part && !err) {
		output = weir_transaction_add_output(transaction, part);
		/*
		 * Batches that the ring has already may be unsynced, so the sync must cover them
		 * too.
		 */
		output->end = READ_ONCE(part->tail.end);
	}
	for (u32 i = 0; i < le32_to_cpu(parcel->batches) && !err; i++) {
		struct weir_chunk *chunk = list_first_entry(&entry->chunks, struct weir_chunk,
							    link);

		if (!output || was_appended(replay, part, chunk->stamp)) {
			drop_chunk(chunk);
			continue;
		}
		list_del(&chunk->link);
		err = weir_output_add(output, chunk);
	}
	return err;
}

static int add_input(const struct replay *replay, struct weir_transaction *transaction,
		     struct weir_group_partition *gpart, const struct weir_disk_claim *claim,
		     const struct weir_disk_tag *tag, u64 stamp)
{
	u64 end = READ_ONCE(gpart->part->tail.end),
	    next = min_t(u64, le64_to_cpu(claim->next), end);
	u64 first = min_t(u64, le64_to_cpu(claim->first), end);
	u32 count = min_t(u64, le32_to_cpu(claim->count), end - first);
	struct weir_input *input;
	int err = 0;

	if (gpart->stamp >= stamp || (claim->count && !count))
		return 0;
	if (tag && weir_offsets_is_blank(gpart->offsets))
		WRITE_ONCE(gpart->offsets->coordinated, true);
	WRITE_ONCE(gpart->offsets->sharing, le32_to_cpu(claim->group.sharing));
	if (count)
		err = weir_queue_catch_up(gpart, next, first, count);
	else
		weir_queue_clear(gpart);
	/* One queue must not keep the store, or every topic with transactions, out for good. */
	if (err == -EOVERFLOW || err == -EDQUOT || (err == -EIO && replay->accept_loss)) {
		pr_err_ratelimited("%s: queue %s has %s; offset %llu may repeat\n",
				   gpart->part->topic->name, gpart->offsets->name,
				   err == -EIO ? "unreadable jobs" : "too much unfinished work",
				   first);
		return 0;
	}
	input = weir_transaction_add_input(transaction, gpart);
	*input = (struct weir_input){ gpart, next, first, count, .stamp = stamp };
	input->coordinated = tag;
	input->tag = tag ? le64_to_cpu(tag->tag) : 0;
	return err;
}

static int replay_input(struct replay *replay, struct weir_transaction *transaction,
			const struct weir_disk_claim *claim, const struct weir_disk_tag *tag,
			u64 stamp)
{
	struct weir_partition *part = find_partition(replay, claim->topic, claim->partition);
	struct weir_group_offsets *offsets;
	int err;

	if (!part || stamp < part->input_floor)
		return 0;
	err = weir_journal_file_note_input(replay->jfile, part->topic);
	if (err)
		return err;
	offsets = weir_offsets_open(part->topic,
				    make_kuid(&init_user_ns, le32_to_cpu(claim->group.uid)),
				    claim->group.name, part->index + 1);
	if (IS_ERR(offsets))
		return PTR_ERR(offsets);
	err = add_input(replay, transaction, xa_load(&offsets->gparts, part->index), claim, tag,
			stamp);
	weir_offsets_put(offsets);
	return err;
}

static int replay_inputs(struct replay *replay, const struct entry *entry,
			 struct weir_transaction *transaction)
{
	struct weir_span claims = entry->payload, tags = entry->payload;
	const struct weir_disk_tag *tag = weir_section_take(&tags, WEIR_SECTION_TAG, sizeof(*tag));
	int err = 0;

	for (u32 i = 0; i < entry->nr_inputs && !err; i++) {
		bool tagged = tag && le32_to_cpu(tag->partition) == i;

		err = replay_input(replay, transaction, weir_claim_parse(&claims),
				   tagged ? tag : NULL, entry->inputs_stamp + i);
		if (tagged)
			tag = weir_section_take(&tags, WEIR_SECTION_TAG, sizeof(*tag));
	}
	return err;
}

static int replay_commit(struct replay *replay, const struct weir_disk_commit *commit,
			 const struct weir_disk_crc *crcs)
{
	struct weir_partition *part = find_partition(replay, commit->topic, commit->partition);
	struct weir_segment *segment = NULL;
	int err;

	if (part)
		segment = weir_stable_segment(part, le64_to_cpu(commit->offset),
					      le64_to_cpu(commit->segment));
	if (!segment)
		return 0;
	if (weir_stable_write_crcs(segment, crcs, le32_to_cpu(commit->batches))) {
		weir_segment_put(segment);
		leave_out(replay, part);
		return 0;
	}
	err = xa_insert(&replay->committed, (unsigned long)segment / sizeof(*segment), segment,
			GFP_KERNEL);
	if (err)
		weir_segment_put(segment);
	return err == -EBUSY ? 0 : err;
}

static int replay_commits(struct replay *replay, struct weir_span rest)
{
	const struct weir_disk_commit *commit;
	const struct weir_disk_crc *crcs;
	int err = 0;

	while (!err && (commit = weir_commit_parse(&rest, &crcs))) {
		err = replay_commit(replay, commit, crcs);
		cond_resched();
	}
	return err;
}

/*
 * The flushers may still be paused, so sync here. Through the readers' file, since a flusher must
 * not miss the error.
 */
static void sync_commits(struct replay *replay)
{
	struct weir_segment *segment;

	weir_for_each(segment, &replay->committed) {
		if (vfs_fsync(segment->reader_file, 1)) {
			WRITE_ONCE(segment->commits_lost, true);
			replay->jfile->keep = true;
		}
		weir_segment_put(segment);
	}
	xa_destroy(&replay->committed);
}

static int apply(struct replay *replay, struct entry *entry)
{
	struct weir_transaction *transaction;
	struct weir_span rest = entry->payload;
	const struct weir_disk_name *name = weir_name_parse(&rest);
	int err = name ? weir_producer_names_replay(name, entry->id) : 0;

	transaction = weir_transaction_alloc(NULL, entry->nr_parcels, entry->nr_inputs);
	if (IS_ERR(transaction))
		return PTR_ERR(transaction);
	rest = entry->payload;
	for (u32 i = 0; i < entry->nr_parcels && !err; i++)
		err = add_parcel(replay, entry, transaction, weir_parcel_parse(&rest));
	err = err ?: replay_inputs(replay, entry, transaction);
	err = err ?: replay_commits(replay, entry->payload);
	weir_transaction_decide(transaction, err);
	list_add_tail(&transaction->link, &replay->jfile->transactions);
	return err;
}

/* Move to the next transaction after the one with @stamp, from @replay->at on. -ENOENT if none. */
static int search(struct replay *replay, u64 stamp, struct weir_journal_start *start)
{
	const u32 step = SZ_4K;
	__le64 *words = kmalloc(step, GFP_KERNEL);
	int err = -ENOENT;

	if (!words)
		return -ENOMEM;
	while (err == -ENOENT && replay->at + (loff_t)sizeof(*start) <= replay->size) {
		u32 length = min_t(loff_t, step - replay->at % step, replay->size - replay->at);
		loff_t base = replay->at;
		int failure = read_at(replay, base, words, length);

		for (u32 i = 0; !failure && err && i < length / 8; i++) {
			if (le64_to_cpu(words[i]) != WEIR_META_MAGIC)
				continue;
			replay->at = base + 8 * i;
			failure = read_at(replay, replay->at, start, sizeof(*start));
			if (!failure && weir_journal_starts_later(start, replay->jfile->key, stamp))
				err = 0;
		}
		if (failure == -ENOMEM || (failure == -EIO && !replay->accept_loss))
			err = failure;
		else if (err)
			replay->at = base + length;
		cond_resched();
	}
	kfree(words);
	return err;
}

/* Does @stamp, or a later one of this file, show in a group's offsets? */
static bool reached_group(struct replay *replay, struct weir_topic *topic, u64 stamp)
{
	struct weir_group_offsets *offsets;
	unsigned long serial = 0;
	bool reached = false;

	while (!reached && (offsets = weir_offsets_get_next(topic, serial))) {
		struct weir_group_partition *gpart;
		unsigned long index;

		xa_for_each(&offsets->gparts, index, gpart)
			reached |= gpart->stamp - stamp < WEIR_JOURNAL_STAMPS;
		serial = offsets->serial + 1;
		weir_offsets_put(offsets);
	}
	return reached;
}

/* -EBADMSG if @stamp shows in one of @topic's groups, or near the end of one of its partitions. */
static int check_unapplied(struct replay *replay, struct weir_topic *topic, u64 stamp)
{
	int err = reached_group(replay, topic, stamp) ? -EBADMSG : 0;

	/* No transaction writes to a direct topic, whose producers can forge a stamp. */
	for (u32 i = 0; i < topic->config.partitions && !topic->direct && !err; i++) {
		struct weir_partition *part = weir_topic_partition(topic, i);
		u64 from;

		from = weir_locked(&part->lock,
				   part->ring.nr > 2 ?
					   part->ring.segments[part->ring.nr - 2]->base :
					   0);
		err = note_stamps_from(replay, part, from);
	}
	if (!err && find_next_bit(replay->present, WEIR_JOURNAL_STAMPS,
				  stamp - replay->jfile->first) < WEIR_JOURNAL_STAMPS)
		err = -EBADMSG;
	return err;
}

/*
 * The transaction with @stamp at @position is invalid. 0 if that can be a torn write, and
 * -EBADMSG if anything shows that it had been synced, and so is damaged.
 */
static int check_torn(struct replay *replay, loff_t position, u64 stamp)
{
	struct weir_journal_start start;
	struct weir_topic *topic;
	unsigned long minor = 0;
	int err;

	/* A torn end is cut off before another file begins, which format 1 did not do. */
	if (!replay->last && replay->jfile->key)
		return -EBADMSG;
	for (replay->at = position + 8; !(err = search(replay, stamp, &start)); replay->at += 8)
		if (weir_journal_vouches_for(&start, replay->jfile->key, position))
			return -EBADMSG;
	if (err != -ENOENT)
		return err;
	/* Nothing is applied before it is synced. */
	for (err = 0; !err && (topic = weir_catalog_next(minor)); weir_topic_put(topic)) {
		minor = topic->minor + 1;
		if (topic->journaled)
			err = check_unapplied(replay, topic, stamp);
	}
	return err;
}

static int truncate_torn_end(struct replay *replay, loff_t position)
{
	pr_notice("%s: its last %lld bytes were never committed, and are dropped\n", replay->name,
		  replay->size - position);
	replay->size = position;
	return vfs_truncate(&replay->file->f_path, position) ?: vfs_fsync(replay->file, 0);
}

static int skip_damage(struct replay *replay, loff_t position, u64 stamp)
{
	struct weir_journal_start start;
	int err = -ENOENT;

	replay->jfile->damaged = true;
	replay->at = position + 8;
	/* With no key, what looks like a transaction may be a client's value. */
	if (replay->jfile->key)
		err = search(replay, stamp, &start);
	if (err && err != -ENOENT)
		return err;
	if (err)
		replay->at = replay->size;
	else
		replay->stamp = le64_to_cpu(start.header.generation);
	pr_err("%s: the transactions in bytes %lld to %lld are given up for lost\n", replay->name,
	       position, replay->at - 1);
	return 0;
}

/* Reading the transaction with @stamp at @position gave @err. 0 if the replay can go on. */
static int get_past(struct replay *replay, loff_t position, u64 stamp, int err)
{
	replay->stamp = stamp;
	if (err == -EBADMSG) {
		err = check_torn(replay, position, stamp);
		if (!err)
			return truncate_torn_end(replay, position);
	}
	if (replay->accept_loss && weir_metafile_is_lost(err))
		return skip_damage(replay, position, stamp);
	return err;
}

static int apply_all(struct replay *replay)
{
	int err = 0;

	while (!err && replay->at < replay->size) {
		struct entry entry = { .chunks = LIST_HEAD_INIT(entry.chunks),
				       .id = replay->stamp };
		loff_t start = replay->at;

		err = read_entry(replay, &entry);
		err = err ? get_past(replay, start, entry.id, err) : apply(replay, &entry);
		free_entry(&entry);
		cond_resched();
	}
	return err;
}

static int replay_file(struct replay *replay)
{
	int err = -ENOMEM;

	replay->file = weir_file_open(replay->root, replay->name, false);
	if (IS_ERR(replay->file))
		return replay->file == ERR_PTR(-EBADMSG) ? -ENOENT : PTR_ERR(replay->file);
	replay->size = min_t(loff_t, i_size_read(file_inode(replay->file)), WEIR_JOURNAL_MAX);
	replay->present = kvzalloc(WEIR_JOURNAL_STAMPS / BITS_PER_BYTE, GFP_KERNEL);
	xa_init(&replay->committed);
	weir_file_drop_cache(replay->file);
	/* After an unload with no crash, its end may be in the page cache alone. */
	if (replay->present)
		err = vfs_fsync(replay->file, 1) ?: apply_all(replay);
	sync_commits(replay);
	kvfree(replay->present);
	weir_file_close(replay->file);
	return err;
}

/* The first file of the journal from stamp @from on, and how many there are. */
struct files {
	u64 from;
	u64 first;
	u64 key;
	u32 count;
};

static int note_file(const char *name, void *context)
{
	struct files *files = context;
	u64 first, key;

	if (!weir_journal_name_parse(name, &first, &key) || first < files->from)
		return 0;
	if (!files->count++ || first < files->first) {
		files->first = first;
		files->key = key;
	}
	return 0;
}

static int list_files(const struct path *root, u64 from, struct files *files,
		      struct weir_reason *why)
{
	int err;

	*files = (struct files){ .from = from };
	err = weir_dir_each(root, note_file, files);
	return err ? weir_refuse(why, err, "cannot list the store") : 0;
}

int weir_replay_needed(const struct path *root, bool *needed, struct weir_reason *why)
{
	struct files files;
	int err = list_files(root, 0, &files, why);

	*needed = files.count;
	return err;
}

static int replay_next(struct replay *replay, const struct files *files)
{
	int err;

	replay->jfile = weir_journal_file_alloc(files->first, files->key);
	if (!replay->jfile)
		return -ENOMEM;
	replay->stamp = files->first + 1;
	replay->last = files->count == 1;
	weir_journal_file_name(replay->jfile, replay->name);
	err = replay_file(replay);
	if (!err)
		return weir_journal_adopt(replay->jfile, replay->stamp);
	weir_journal_file_free(replay->jfile);
	/* What is not a regular file is no journal. */
	return err == -ENOENT ? 0 : err;
}

int weir_replay(const struct path *root, bool accept_loss, struct weir_reason *why)
{
	struct files files;

	for (u64 from = 0;; from = files.first + 1) {
		struct replay replay = { .root = root, .accept_loss = accept_loss };
		int err = list_files(root, from, &files, why);

		if (err || !files.count)
			return err;
		err = replay_next(&replay, &files);
		if (err == -EPROTONOSUPPORT)
			return weir_refuse(why, err, "%s is from a later version of weir",
					   replay.name);
		if (weir_metafile_is_lost(err))
			return weir_refuse(why, err, "the journal %s (%s)",
					   err == -EIO ? "cannot be read" : "is damaged",
					   replay.name);
		if (err)
			return weir_refuse(why, err, "cannot replay %s", replay.name);
	}
}
