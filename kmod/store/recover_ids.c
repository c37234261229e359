// SPDX-License-Identifier: GPL-2.0
/*
 * Bringing back a partition's producer ids at a load: its snapshot, and then the batches that came
 * after that. What the log has lost is thereby forgotten too, so a repeat of it is stored anew.
 */

#include <weir/producer_ids.h>

#include "log/partition.h"
#include "segment/walk.h"
#include "store/lifecycle.h"

/* An append, as far as its batches have been read. */
struct partial {
	struct weir_appended append;
	u32 batches; /* so far */
};

static int load_snapshot(struct weir_partition *part)
{
	struct weir_snapshot *snapshot = &part->snapshot;
	const struct weir_disk_producers *disk;
	struct weir_metabuf buf = {};
	struct weir_span payload, row;
	u64 valid_end;
	int err = weir_metafile_load(&snapshot->metafile, &buf, &payload);

	if (err)
		return err == -ENOENT ? 0 : err;
	disk = weir_producers_parse(payload, &row);
	if (!disk) {
		weir_metabuf_free(&buf);
		return -EBADMSG;
	}
	/* The file is ahead of the log only after a failed flush, damage, or a restore. */
	valid_end = weir_locked(&part->lock, weir_ring_epoch_end(part, le32_to_cpu(disk->epoch)));
	snapshot->covered = min(valid_end, le64_to_cpu(disk->end));
	snapshot->wanted = valid_end < le64_to_cpu(disk->end);
	err = weir_snapshot_decode(&part->producer_ids, row, valid_end);
	snapshot->nr = part->producer_ids.nr;
	weir_metabuf_free(&buf);
	return err;
}

/* Take in the batch that @walk has just found, which has a producer id. */
static int replay_batch(struct weir_partition *part, struct weir_walk *walk,
			struct partial *partial)
{
	const struct weir_batch_view *batch = &walk->batch;
	struct weir_appended *append = &partial->append;
	struct weir_producer_id *producer;
	struct {
		struct weir_batch_header header;
		struct weir_batch_producer mark;
	} start;
	int err = weir_walk_gather(walk, walk->position, sizeof(start), NULL, &start);

	if (err)
		return err;
	if (!start.mark.batch)
		*partial = (struct partial){ { batch->offset, batch->time,
					       le32_to_cpu(start.mark.sequence) } };
	/* Damage has taken one of the append's earlier batches. */
	if (le16_to_cpu(start.mark.batch) != partial->batches ||
	    batch->offset != append->offset + append->count)
		return 0;
	partial->batches++;
	append->count += batch->count;
	if (batch->flags & WEIR_BATCH_CONTINUES)
		return 0;
	/* A snapshot with any of these would be refused at the next load. */
	if (!start.mark.id || le32_to_cpu(start.header.uid) == U32_MAX ||
	    le16_to_cpu(start.mark.epoch) > WEIR_PRODUCER_EPOCH_MAX ||
	    append->sequence > WEIR_SEQUENCE_MAX || append->count > WEIR_APPEND_COUNT_MAX)
		return 0;

	producer = weir_producer_id_pin(&part->producer_ids, le32_to_cpu(start.header.uid),
					le64_to_cpu(start.mark.id), true);
	if (IS_ERR(producer))
		return PTR_ERR(producer);
	weir_producer_id_note(&part->producer_ids, producer, le16_to_cpu(start.mark.epoch), append,
			      0);
	weir_producer_id_unpin(&part->producer_ids, producer);
	return 0;
}

static int replay_segment(struct weir_partition *part, struct weir_segment *segment, u64 from)
{
	struct partial partial = {};
	struct weir_walk walk;
	int err = 0;

	weir_walk_begin_whole(&walk, segment);
	if (from > segment->base)
		weir_walk_jump(&walk, weir_index_by_count(&segment->index, from - segment->base));
	while (!err && !weir_walk_done(&walk)) {
		err = weir_walk_check(&walk, true);
		/* A batch at a guessed place may be bytes in a value, and name any user. */
		if (!err && weir_batch_has_producer(&walk.batch) && !walk.guessed &&
		    walk.batch.offset >= from)
			err = replay_batch(part, &walk, &partial);
		if (!err)
			weir_walk_advance(&walk);
		else if (err == -EBADMSG)
			err = weir_walk_resync(&walk);
	}
	/* What cannot be read now may be read later, and a repeat of it would then be there twice. */
	if (!err && walk.io_error && !part->topic->accept_loss)
		err = -EIO;
	weir_walk_end(&walk);
	return err;
}

int weir_recover_producer_ids(struct weir_partition *part)
{
	struct weir_snapshot *snapshot = &part->snapshot;
	int err;

	if (!weir_topic_on_disk(part->topic) || part->topic->direct)
		return 0;
	err = load_snapshot(part);
	if (weir_metafile_is_lost(err)) {
		pr_err("%s: partition %u: its producer ids %s\n", part->topic->name, part->index,
		       weir_metafile_strerror(err));
		weir_producer_ids_clear(&part->producer_ids);
		snapshot->covered = 0;
		part->producer_ids.end = 0;
		err = part->topic->accept_loss ? weir_metafile_set_aside(&snapshot->metafile) :
						 -EIO;
	}
	/* A rewritten segment, which may have only parts of appends, never has the flag. */
	for (u32 i = 0; i < part->ring.nr && !err; i++) {
		struct weir_segment *segment = part->ring.segments[i];

		if (!segment->has_producer_ids || weir_segment_end(segment) <= snapshot->covered)
			continue;
		err = replay_segment(part, segment, snapshot->covered);
	}
	if (err) {
		/* The file must stay as it is, for the next load. */
		weir_producer_ids_clear(&part->producer_ids);
		snapshot->nr = 0;
		snapshot->wanted = false;
		return err;
	}
	snapshot->end = max(snapshot->covered, part->producer_ids.end);
	part->producer_ids.end = snapshot->end;
	snapshot->wanted |= snapshot->end > snapshot->covered;
	return 0;
}
