// SPDX-License-Identifier: GPL-2.0
/* Holding readers at an open transaction, and letting them on once it has ended. */

#include "base/user.h"
#include "log/partition.h"

struct weir_open_append *weir_open_append_alloc(struct weir_open_part *open_part, u32 batches)
{
	struct weir_user *user = open_part->owner->user;
	struct weir_open_append *append;

	append = weir_user_alloc(user, struct_size(append, crcs, batches), GFP_KERNEL_ACCOUNT);
	if (!IS_ERR(append))
		*append = (struct weir_open_append){ .open_part = open_part,
						     .user = weir_user_get(user),
						     .capacity = batches };
	return append;
}

void weir_open_append_free(struct weir_open_append *append)
{
	struct weir_user *user = append ? append->user : NULL;

	if (!user)
		return;
	weir_user_free(user, append, struct_size(append, crcs, append->capacity));
	weir_user_put(user);
}

void weir_stable_hold(struct weir_open_append **taken, u64 end)
{
	struct weir_open_append *append = *taken;
	struct weir_open_part *open_part = append->open_part;
	struct weir_stable *stable = &open_part->part->stable;

	lockdep_assert_held(&open_part->part->lock);
	if (open_part->aborted) {
		WRITE_ONCE(stable->aborted_end, end);
		return;
	}
	if (!open_part->end)
		open_part->first = append->offset;
	open_part->end = end;
	list_add_tail(&append->link, &stable->appends);
	list_add_tail(&append->sibling, &open_part->appends);
	*taken = NULL;
}

const struct weir_open_owner *weir_stable_holder(struct weir_partition *part)
{
	const struct weir_open_append *first =
		list_first_entry_or_null(&part->stable.appends, struct weir_open_append, link);

	lockdep_assert_held(&part->lock);
	return first && first->open_part ? first->open_part->owner : NULL;
}

/* The stable offset may have risen. */
static void let_readers_on(struct weir_partition *part)
{
	weir_partition_wake(part);
	weir_compaction_soon(part);
	weir_compress_soon(part);
	weir_reclaim_progress(part);
	/* A full ring may be waiting for the cleaner, and the followers' lag counts from now. */
	if (part->appender.state != WEIR_APPEND_OK || !list_empty(&part->replication.followers))
		weir_work_kick_in(&part->appender.work, 1);
}

static struct weir_open_append *first_of(struct weir_partition *part, struct list_head *siblings)
{
	return weir_locked(&part->lock,
			   list_first_entry_or_null(siblings, struct weir_open_append, sibling));
}

static void unlink_append(struct weir_open_append *append)
{
	list_del(&append->link);
	list_del(&append->sibling);
}

static void drop_all(struct weir_partition *part, struct list_head *siblings)
{
	struct weir_open_append *append;

	while ((append = first_of(part, siblings))) {
		weir_with_lock(&part->lock, unlink_append(append));
		weir_open_append_free(append);
		cond_resched();
	}
}

void weir_stable_abort(struct weir_open_part *open_part)
{
	struct weir_partition *part = open_part->part;

	spin_lock(&part->lock);
	open_part->aborted = true;
	WRITE_ONCE(part->stable.aborted_end, max(part->stable.aborted_end, open_part->end));
	spin_unlock(&part->lock);
	drop_all(part, &open_part->appends);
	weir_with_lock(&part->lock, let_readers_on(part));
}

void weir_stable_commit(struct weir_open_part *open_part)
{
	struct weir_partition *part = open_part->part;
	struct weir_stable *stable = &part->stable;
	struct weir_open_append *append;
	u32 nr = 0;
	bool dead;

	/* There may be very many, and nothing else changes the list by now. */
	list_for_each_entry(append, &open_part->appends, sibling) {
		weir_with_lock(&part->lock, append->open_part = NULL);
		nr++;
		cond_resched();
	}
	spin_lock(&part->lock);
	dead = part->dead;
	stable->queued += nr;
	open_part->ticket = nr ? stable->queued : 0;
	if (!dead) {
		list_splice_tail_init(&open_part->appends, &stable->committed);
		weir_work_kick(&part->appender.work);
	}
	spin_unlock(&part->lock);
	if (dead)
		drop_all(part, &open_part->appends);
}

struct weir_segment *weir_stable_segment(struct weir_partition *part, u64 offset, u64 id)
{
	struct weir_segment *segment = NULL;
	int index;

	spin_lock(&part->lock);
	index = weir_ring_find(part, offset);
	if (index >= 0 && part->ring.segments[index]->id == id &&
	    !part->ring.segments[index]->compressed)
		segment = weir_segment_get(part->ring.segments[index]);
	spin_unlock(&part->lock);
	return segment;
}

/* The two CRCs differ in one byte, so neither a reader nor a power cut can see half of the change. */
int weir_stable_write_crcs(struct weir_segment *segment, const struct weir_disk_crc *crcs, u32 nr)
{
	int err = 0;

	for (u32 i = 0; i < nr && !err; i++) {
		u32 position = le32_to_cpu(crcs[i].position);

		/* Damage may have cut the segment short before a replay. */
		if (position < READ_ONCE(segment->length))
			err = weir_file_write(segment->file, &crcs[i].crc, sizeof(crcs[i].crc),
					      position);
	}
	return err;
}

static int write_append(struct weir_partition *part, struct weir_open_append *append)
{
	struct weir_segment *segment = weir_stable_segment(part, append->offset,
							   append->segment_id);
	int err = segment ? weir_stable_write_crcs(segment, append->crcs, append->nr) : 0;
	struct weir_stable *stable = &part->stable;

	spin_lock(&part->lock);
	if (err) {
		weir_work_kick_in(&part->appender.work, WEIR_RETRY_DELAY);
	} else {
		if (segment)
			WRITE_ONCE(segment->commits_unsynced, true);
		stable->unsynced_from = min(stable->unsynced_from, append->offset);
		stable->written++;
		unlink_append(append);
	}
	spin_unlock(&part->lock);
	weir_segment_put(segment);
	return err;
}

void weir_stable_write(struct weir_partition *part)
{
	struct weir_stable *stable = &part->stable;
	/* No further, so that a stream of commits cannot keep the appender from its other work. */
	u64 goal = READ_ONCE(stable->queued);
	struct weir_open_append *append;

	if (stable->written == goal)
		return;
	while (stable->written < goal && (append = first_of(part, &stable->committed))) {
		int err = write_append(part, append);

		if (err) {
			pr_err_ratelimited("%s: partition %u: error %d committing offset %llu\n",
					   part->topic->name, part->index, err, append->offset);
			break;
		}
		weir_open_append_free(append);
		cond_resched();
	}
	weir_with_lock(&part->lock, let_readers_on(part));
	wake_up_all(&part->wait);
}

void weir_stable_abandon(struct weir_partition *part)
{
	drop_all(part, &part->stable.committed);
}

int weir_stable_is_written(struct weir_partition *part, u64 unused, u64 ticket)
{
	return weir_locked(&part->lock, part->stable.written >= ticket ? 0 : part->dead ?: 1);
}

int weir_stable_is_synced(struct weir_partition *part, u64 unused, u64 ticket)
{
	struct weir_stable *stable = &part->stable;
	int verdict;

	spin_lock(&part->lock);
	if (stable->synced >= ticket)
		verdict = ticket && ticket <= stable->failed ? -EIO : 0;
	else
		verdict = part->dead ?: 1;
	if (verdict == 1 && stable->written >= ticket && !stable->sync_wanted) {
		stable->sync_wanted = true;
		weir_work_kick(&part->flusher.work);
	}
	spin_unlock(&part->lock);
	return verdict;
}
