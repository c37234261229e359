// SPDX-License-Identifier: GPL-2.0
/*
 * Copying batches out of a segment. A copy may lack a short batch's reference, so short batches
 * become full ones, and only readers that map the segment need to know of them.
 */

#include <linux/slab.h>
#include <linux/uaccess.h>
#include <weir/damage.h>

#include "segment/copy.h"

static int put(struct iov_iter *to, const void *bytes, size_t length)
{
	size_t copied;

	pagefault_disable();
	copied = copy_to_iter(bytes, length, to);
	pagefault_enable();
	return copied == length ? 0 : -EFAULT;
}

/* Returns how many bytes it copied, which are fewer than @length if it met damage. */
static ssize_t copy_bytes(struct weir_walk *walk, u32 at, u32 length, struct iov_iter *to)
{
	u32 done = 0;

	while (done < length) {
		struct weir_span bytes;
		int err = weir_walk_look(walk, at + done, &bytes);

		/* The reader's next fetch starts at the damage, and reports it. */
		if (err == -EBADMSG)
			break;
		if (err)
			return err;
		bytes.left = min_t(size_t, bytes.left, length - done);
		err = put(to, bytes.at, bytes.left);
		if (err)
			return err;
		done += bytes.left;
	}
	return done;
}

/* A full batch in two pieces: new bytes that start with its header, and bytes of the segment. */
struct pieces {
	struct weir_batch_header *header;
	u32 head_length;
	u32 rest_at;
	u32 rest_length;
};

/* Give the batch the CRC that it would have at @position. */
static int set_crc(struct weir_walk *walk, const struct pieces *batch, u32 position)
{
	const u32 skip = offsetof(struct weir_batch_header, length);
	u32 crc = weir_crc32c(weir_batch_seed(walk->segment->id, position),
			      (u8 *)batch->header + skip, batch->head_length - skip);
	int err = weir_walk_gather(walk, batch->rest_at, batch->rest_length, &crc, NULL);

	batch->header->crc = cpu_to_le32(~crc);
	return err;
}

static int split_full(struct weir_walk *walk, struct weir_batch_header *header,
		      struct pieces *batch)
{
	*batch = (struct pieces){ header, sizeof(*header), walk->position + sizeof(*header),
				  walk->batch.length - sizeof(*header) };
	return weir_walk_gather(walk, walk->position, sizeof(*header), NULL, header);
}

/* The new header overwrites the walk's copy of the reference, whose seed is computed already. */
static void split_short(struct weir_walk *walk, struct pieces *batch)
{
	struct weir_record_header *record = (void *)(walk->prefix + walk->reference.prefix_length);
	struct weir_batch_header *header = (void *)walk->prefix;
	u32 head_length = walk->reference.prefix_length + sizeof(*record);

	header->length = cpu_to_le32(walk->full_length);
	header->offset = cpu_to_le64(walk->batch.offset);
	header->time = cpu_to_le64(walk->batch.time);
	header->count = cpu_to_le16(1);
	record->value_length = cpu_to_le32(walk->short_batch.value_length);
	record->info = cpu_to_le32(walk->short_batch.info);
	*batch = (struct pieces){ header, head_length,
				  walk->position + sizeof(struct weir_short_header),
				  walk->full_length - head_length };
}

/*
 * Without checksums, short batches with one reference have one time too. So add to @batch the bare
 * values that follow it in the window, up to @room bytes, by turning their headers into records'.
 */
static void add_run(struct weir_walk *walk, struct pieces *batch, u32 room)
{
	u32 first = batch->rest_at + batch->rest_length, at = first, count = 1;
	u32 most = min_t(u64, walk->end - walk->offset, WEIR_BATCH_COUNT_MAX);
	u32 end = min3(walk->window_at + walk->window_length, walk->length, first + room);
	struct weir_short_view next;

	/*
	 * The copy starts at @rest_at, and would reload the window if that lay before it. A first record
	 * with extras may be malformed, and must not take the others with it.
	 */
	if (batch->rest_at < walk->window_at || walk->short_batch.info)
		return;
	for (; at < end && count < most; at += next.length, count++) {
		struct weir_record_header *record = (void *)(walk->window + (at - walk->window_at));

		if (!weir_short_parse(record, end - at, at, false, &next) || next.info ||
		    !weir_reference_matches(&walk->reference, &next, at))
			break;
		*record = (struct weir_record_header){ cpu_to_le32(next.value_length) };
	}
	batch->rest_length += at - first;
	walk->batch.length += at - first;
	walk->full_length += at - first;
	walk->batch.count = count;
	batch->header->length = cpu_to_le32(walk->full_length);
	batch->header->count = cpu_to_le16(count);
}

/* Copy the batch that was just found as a full one that lies at @position. */
static int copy_as_full(struct weir_walk *walk, u32 position, bool needs_crc, struct iov_iter *to)
{
	struct pieces batch = { .rest_at = walk->position, .rest_length = walk->batch.length };
	bool is_short = walk->short_batch.length;
	struct weir_batch_header header;
	ssize_t copied;
	int err = 0;

	if (is_short)
		split_short(walk, &batch);
	if (walk->segment->checksums && needs_crc) {
		err = is_short ? 0 : split_full(walk, &header, &batch);
		err = err ?: set_crc(walk, &batch, position);
	} else if (!walk->segment->checksums && is_short) {
		add_run(walk, &batch, iov_iter_count(to) - walk->full_length);
	}
	if (!err && batch.header)
		err = put(to, batch.header, batch.head_length);
	copied = err ?: copy_bytes(walk, batch.rest_at, batch.rest_length, to);
	if (copied < 0)
		return copied;
	return copied == batch.rest_length ? 0 : -EBADMSG;
}

ssize_t weir_walk_copy_each(struct weir_walk *walk, bool needs_crc, struct iov_iter *to)
{
	const struct weir_walk start = *walk;
	u32 copied = 0;
	int err = 0;

	while (!err && !weir_walk_done(walk) && iov_iter_count(to)) {
		err = weir_walk_check(walk, true);
		if (err || walk->full_length > iov_iter_count(to))
			break;
		err = copy_as_full(walk, start.position + copied, needs_crc, to);
		if (err)
			break;
		copied += walk->full_length;
		weir_walk_advance(walk);
	}
	walk->copied_to = weir_walk_mark(walk);
	/* As a precaution, drop a window whose bytes add_run() may have changed. */
	if (err || walk->offset > start.offset + start.batch.count)
		walk->window_length = 0;
	walk->position = start.position;
	walk->offset = start.offset;
	walk->batch = start.batch;
	walk->short_batch = start.short_batch;
	walk->full_length = start.full_length;
	return err && err != -EBADMSG ? err : (ssize_t)copied;
}

ssize_t weir_walk_copy(struct weir_walk *walk, struct iov_iter *to)
{
	iov_iter_truncate(to, WEIR_SEGMENT_MAX);
	if (weir_segment_allows_short(walk->segment))
		return weir_walk_copy_each(walk, true, to);
	return copy_bytes(walk, walk->position,
			  min_t(size_t, iov_iter_count(to), walk->length - walk->position), to);
}

/* Measure the record at the start of @batch's rest, reading only its header. */
static int measure_record(struct weir_walk *walk, const struct pieces *batch, bool *removed)
{
	struct weir_record_header record;
	u64 size = sizeof(record);
	int err = batch->rest_length < size ? -EBADMSG : 0;

	err = err ?: weir_walk_gather(walk, batch->rest_at, size, NULL, &record);
	if (err)
		return err;
	*removed = le32_to_cpu(record.info) == WEIR_PLACEHOLDER_INFO;
	size += (le32_to_cpu(record.info) >> WEIR_RECORD_EXTRAS_SHIFT) * 8ULL +
		round_up((u64)le32_to_cpu(record.value_length), 8);
	return size > batch->rest_length ? -EBADMSG : size;
}

/*
 * Step the start of @batch's rest over @count records, and then over the placeholders that follow
 * if @placeholders, or else over the records up to the next one. Returns how many it passed.
 */
static int skip_records(struct weir_walk *walk, struct pieces *batch, u32 count, bool placeholders)
{
	u32 passed = 0;

	for (; passed < count || batch->rest_length; passed++) {
		bool removed;
		int size = measure_record(walk, batch, &removed);

		if (size < 0)
			return size;
		if (passed >= count && removed != placeholders)
			break;
		batch->rest_at += size;
		batch->rest_length -= size;
	}
	return passed;
}

/* Make @batch, whose header has room for any prefix, the found batch's run from *@offset on. */
static int split_from(struct weir_walk *walk, u64 *offset, struct pieces *batch)
{
	struct weir_batch_view start = walk->batch;
	struct weir_batch_parts parts;
	struct pieces after;
	int skipped, count, err;

	start.length = min(start.length, WEIR_BATCH_OVERHEAD);
	err = weir_walk_gather(walk, walk->position, start.length, NULL, batch->header);
	if (err || !weir_batch_open(batch->header, &start, &parts))
		return err ?: -EBADMSG;
	batch->head_length = parts.records.at - (u8 *)batch->header;
	batch->rest_at = walk->position + batch->head_length;
	batch->rest_length = walk->batch.length - batch->head_length;
	skipped = skip_records(walk, batch, *offset - start.offset, true);
	after = *batch;
	count = skipped < 0 ? skipped : skip_records(walk, &after, 0, false);
	if (count <= 0 || count > start.count - skipped)
		return count < 0 ? count : -EBADMSG;
	batch->rest_length -= after.rest_length;
	*offset = start.offset + skipped;
	batch->header->length = cpu_to_le32(batch->head_length + batch->rest_length);
	batch->header->offset = cpu_to_le64(*offset);
	batch->header->count = cpu_to_le16(count);
	if (walk->guessed)
		batch->header->flags &= ~cpu_to_le16(WEIR_BATCH_VOUCHED);
	return 0;
}

ssize_t weir_walk_copy_from(struct weir_walk *walk, u64 *offset, struct iov_iter *to)
{
	struct pieces batch = { kmalloc(WEIR_BATCH_OVERHEAD, GFP_KERNEL_ACCOUNT) };
	int err = batch.header ? split_from(walk, offset, &batch) : -ENOMEM;
	ssize_t copied;

	if (!err && walk->segment->checksums)
		err = set_crc(walk, &batch, walk->position);
	err = err ?: put(to, batch.header, batch.head_length);
	kfree(batch.header);
	copied = err ?: copy_bytes(walk, batch.rest_at, batch.rest_length, to);
	if (copied < 0)
		return copied;
	return copied == batch.rest_length ? batch.head_length + copied : -EBADMSG;
}

int weir_walk_unattested_header(struct weir_walk *walk, struct weir_batch_header *header)
{
	struct pieces batch;
	int err = split_full(walk, header, &batch);

	if (err)
		return err;
	header->flags &= ~cpu_to_le16(WEIR_BATCH_VOUCHED);
	return set_crc(walk, &batch, walk->position);
}
