// SPDX-License-Identifier: GPL-2.0
/*
 * Draining a producer's staging ring into its partitions' pending writes.
 *
 * A round takes some entries, reads each header once, and copies their records
 * into a chunk for each partition, where they are validated. Rounds hold the
 * handle, so they finish whatever becomes of its owner.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <weir/staged.h>

#include "base/user.h"
#include "base/workqueue.h"
#include "dev/handle.h"
#include "drops/drop_notice.h"
#include "topic/delay.h"

#define ROUND_SIZE_MIN SZ_16K
#define ROUND_SIZE_MAX SZ_64K
#define MAX_LINGER_US (60 * USEC_PER_SEC)

struct entry {
	u32 at; /* in the ring, but not wrapped, so that later entries have higher places */
	u32 length; /* of the record */
	u32 target; /* topic and partition */
	int error;
};

struct round {
	struct list_head link;
	struct weir_handle *handle;
	u64 end;
	size_t memory;
	atomic_t pending;
	bool finished;
	bool failed; /* some entry has an error */
	u32 nr;
	struct entry entries[];
};

static u32 ring_place(const struct weir_staging *staging, u64 position)
{
	return do_div(position, staging->size);
}

/* Schedule a drain, which holds a reference. A @delay of 0 brings a pending one forward. */
static void drain_later(struct weir_handle *handle, unsigned long delay)
{
	if (!weir_run_in(weir_memory_wq, &weir_handle_get(handle)->staging.work, delay))
		weir_handle_put(handle);
}

static struct weir_topic *topic_of(struct weir_handle *handle, u32 target)
{
	return weir_handle_topic_at(handle, target >> 16);
}

static struct weir_partition *partition_of(struct weir_handle *handle, u32 target)
{
	struct weir_topic *topic = topic_of(handle, target);

	return topic ? weir_topic_partition(topic, target & 0xffff) : NULL;
}

static void write_result(u8 *ring, u32 size, const struct entry *entry, s64 result)
{
	u32 at = weir_staged_wrap(size, entry->at + offsetof(struct weir_staged, result));

	WRITE_ONCE(*(s64 *)(ring + at), result);
}

static void fail_entry(struct round *round, struct entry *entry, int error)
{
	entry->error = error;
	/* The appenders of several partitions may be here at once. */
	WRITE_ONCE(round->failed, true);
}

static void write_errors(struct round *round)
{
	struct weir_staging *staging = &round->handle->staging;
	u32 failed = 0, latest = 0;
	int error = 0;

	for (u32 i = 0; i < round->nr; i++) {
		const struct entry *entry = &round->entries[i];

		if (!entry->error)
			continue;
		write_result(staging->ring, staging->size, entry, entry->error);
		failed++;
		/* The entries are grouped by partition, not in the order of the ring. */
		if (entry->at >= latest) {
			latest = entry->at;
			error = entry->error;
		}
	}
	spin_lock(&staging->done_lock);
	staging->failed += failed;
	WRITE_ONCE(round->handle->control->error, error);
	WRITE_ONCE(round->handle->control->failed, staging->failed);
	spin_unlock(&staging->done_lock);
}

static void round_put(struct round *round)
{
	struct weir_handle *handle = round->handle;
	struct weir_staging *staging = &handle->staging;
	struct round *next;
	LIST_HEAD(over);
	bool resume;

	if (!atomic_dec_and_test(&round->pending))
		return;
	if (round->failed)
		write_errors(round);

	spin_lock(&staging->done_lock);
	round->finished = true;
	list_for_each_entry_safe(round, next, &staging->rounds, link) {
		if (!round->finished)
			break;
		staging->done = round->end;
		staging->in_flight -= round->memory;
		list_move(&round->link, &over);
	}
	/* Pairs with the producer's acquire: the results below this are there. */
	smp_store_release(&handle->control->done, staging->done);
	resume = staging->throttled && !list_empty(&over);
	if (resume)
		staging->throttled = false;
	spin_unlock(&staging->done_lock);

	list_for_each_entry_safe(round, next, &over, link)
		kvfree(round);
	wake_up_all(&handle->wait);
	if (resume)
		drain_later(handle, 0);
	weir_handle_put(handle);
}

/* Nobody is left to read the error, so the records count as dropped, and fail a stop. */
static void orphan_failed(struct weir_partition *part, const struct weir_chunk *chunk, u32 count)
{
	weir_records_dropped(part, chunk->sender, count, WEIR_DROP_FULL);
	/* A chunk with no ticket was never accepted: it was staged after the stop had begun. */
	if (chunk->ticket && READ_ONCE(part->dead) == -ESHUTDOWN)
		WRITE_ONCE(part->abandoned, true);
}

static void write_offsets(struct round *round, const struct weir_chunk *chunk)
{
	const struct entry *entry = round->entries + chunk->owner_first;
	const struct entry *last = round->entries + chunk->owner_last;
	u8 *ring = round->handle->staging.ring;
	u32 size = round->handle->staging.size;

	for (u64 offset = chunk->offset; entry <= last; entry++)
		if (!entry->error)
			write_result(ring, size, entry, offset++);
}

static void fail_chunk(struct round *round, const struct weir_chunk *chunk, int err)
{
	struct weir_staging *staging = &round->handle->staging;
	/* A record that a follower could not store must not fail the others of its chunk. */
	bool singly = chunk->unconfirmed && err == -ENOLINK;
	u64 offset = chunk->offset;

	for (u32 i = chunk->owner_first; i <= chunk->owner_last; i++) {
		struct entry *entry = &round->entries[i];

		if (entry->error)
			continue;
		if (singly && weir_replication_have(chunk->owner_part, offset))
			write_result(staging->ring, staging->size, entry, offset);
		else
			fail_entry(round, entry, err);
		offset++;
	}
	if (err != -ENOLINK && chunk->count && READ_ONCE(staging->orphaned))
		orphan_failed(chunk->owner_part, chunk, chunk->count);
}

static void sift_chunk(struct weir_chunk *chunk, u32 kind, int err)
{
	struct weir_span records = weir_chunk_records(chunk, 0);
	u32 length = records.at - chunk->data, before = chunk->count;
	struct round *round = chunk->owner;

	for (u32 i = chunk->owner_first; i <= chunk->owner_last; i++) {
		struct entry *entry = &round->entries[i];
		const u8 *from = records.at;
		struct weir_record_view record;

		if (entry->error || !weir_record_next(&records, &record))
			continue;
		if (weir_record_kind(&record) == kind) {
			fail_entry(round, entry, err);
			chunk->count--;
		} else {
			memmove(chunk->data + length, from, entry->length);
			length += entry->length;
		}
	}
	chunk->length = length;
	if (READ_ONCE(round->handle->staging.orphaned))
		orphan_failed(chunk->owner_part, chunk, before - chunk->count);
}

static void chunk_done(struct weir_chunk *chunk, int err)
{
	struct round *round = chunk->owner;

	if (err)
		fail_chunk(round, chunk, err);
	else
		write_offsets(round, chunk);
	weir_chunk_cache_free(&round->handle->staging.cache, chunk);
	round_put(round);
}

/*
 * Read the headers, and set in @differing the bits that the sort of their targets needs. False if the ring
 * makes no sense from there on.
 */
static noinline bool gather(struct round *round, u32 capacity, u64 head, u32 *differing)
{
	const struct weir_staging *staging = &round->handle->staging;
	struct entry *entry = round->entries, *end = entry + capacity;
	u32 at = ring_place(staging, staging->drained), size = staging->size;
	u32 left = head - staging->drained, in_any = 0, in_all = U32_MAX;
	const u8 *ring = staging->ring;
	struct weir_staged header;

	for (; left && entry < end && weir_staged_parse(ring, size, at, left, &header); entry++) {
		u32 target = (u32)header.topic << 16 | header.partition;

		*entry = (struct entry){ at, header.length - sizeof(header), target };
		in_any |= target;
		in_all &= target;
		at += header.length;
		left -= header.length;
	}
	round->nr = entry - round->entries;
	round->end = head - left;
	*differing = in_any & ~in_all;
	return !left || entry == end;
}

/* Sort @nr entries into @to by one byte of their targets, and keep equal ones in order. */
static void sort_by_byte(const struct entry *from, struct entry *to, u32 nr, u32 shift)
{
	u16 places[256] = {};
	u32 sum = 0;

	BUILD_BUG_ON(ROUND_SIZE_MAX / sizeof(*from) > U16_MAX);
	for (u32 i = 0; i < nr; i++)
		places[(u8)(from[i].target >> shift)]++;
	for (u32 i = 0; i < ARRAY_SIZE(places); i++) {
		u32 count = places[i];

		places[i] = sum;
		sum += count;
	}
	for (u32 i = 0; i < nr; i++)
		to[places[(u8)(from[i].target >> shift)]++] = from[i];
}

/* A radix sort, whose cost does not depend on how many partitions there are. */
static noinline int group_by_partition(struct round *round, u32 differing)
{
	size_t size = flex_array_size(round, entries, round->nr);
	struct entry *sorted = kvmalloc(size, GFP_KERNEL_ACCOUNT);

	if (!sorted)
		return -ENOMEM;
	for (u32 shift = 0; shift < 32; shift += 8) {
		if (!(u8)(differing >> shift))
			continue;
		sort_by_byte(round->entries, sorted, round->nr, shift);
		memcpy(round->entries, sorted, size);
	}
	kvfree(sorted);
	return 0;
}

/* The partition of @entry, or why it can have none. */
static struct weir_partition *check_target(struct weir_handle *handle, const struct entry *entry)
{
	struct weir_topic *topic = topic_of(handle, entry->target);
	struct weir_partition *part;

	if (!topic)
		return ERR_PTR(-EBADF);
	part = weir_topic_partition(topic, entry->target & 0xffff);
	if (!part)
		return ERR_PTR(-ENXIO);
	if (entry->length - sizeof(struct weir_record_header) >
	    weir_pad(READ_ONCE(topic->config.max_record)))
		return ERR_PTR(-EMSGSIZE);
	return part;
}

/* Returns the end of the entries from @first on that can share a batch, and sets their @room. */
static struct entry *measure_batch(struct round *round, struct entry *first, u32 limit, u32 *room)
{
	struct entry *entry = first + 1, *end = round->entries + round->nr;
	u32 length = first->length;

	for (; entry < end && entry->target == first->target && length + entry->length <= limit;
	     entry++)
		length += entry->length;
	*room = length;
	return entry;
}

/* For the valid copy of @entry's record, which has a delay. */
static noinline int admit_delay(struct round *round, const struct entry *entry, const u8 *copy,
				struct weir_chunk *chunk)
{
	struct weir_span span = { copy, entry->length };
	struct weir_record_view record;

	if (!weir_record_next(&span, &record))
		return -EBADMSG;
	return weir_delay_admit(topic_of(round->handle, entry->target), record.headers, chunk);
}

static noinline void copy_records(struct round *round, struct entry *entry, u32 count,
				  struct weir_chunk *chunk, u32 max_record)
{
	const struct weir_staging *staging = &round->handle->staging;
	const struct entry *end = entry + count;
	u8 *to = chunk->data + chunk->length;

	chunk->count = count;
	for (; entry < end; entry++) {
		u32 length = entry->length;
		int err = weir_staged_take(staging->ring, staging->size, entry->at, to, length,
					   max_record, &chunk->event_times);

		if (unlikely(err > 0))
			err = admit_delay(round, entry, to, chunk);
		if (likely(!err)) {
			to += length;
		} else {
			fail_entry(round, entry, err);
			chunk->count--;
		}
	}
	chunk->length = to - chunk->data;
}

/* Put entries from @index on into one chunk. Returns the index of the first that is left over. */
static int build_chunk(struct round *round, u32 index, struct list_head *chunks)
{
	struct weir_staging *staging = &round->handle->staging;
	struct entry *first = &round->entries[index];
	struct weir_partition *part = check_target(round->handle, first);
	struct weir_chunk *chunk;
	u32 room, count, allowed;

	if (IS_ERR(part)) {
		fail_entry(round, first, PTR_ERR(part));
		return index + 1;
	}
	count = measure_batch(round, first, weir_pending_batch_limit(part), &room) - first;
	chunk = weir_chunk_cache_alloc(&staging->cache, staging->owner.sender, room);
	if (!chunk)
		return -ENOMEM;
	allowed = weir_rate_limit_take(part->topic, chunk->sender, count);
	copy_records(round, first, allowed, chunk, READ_ONCE(part->topic->config.max_record));
	for (u32 i = allowed; i < count; i++)
		fail_entry(round, first + i, -ENOSR);
	if (!chunk->count) {
		weir_chunk_cache_free(&staging->cache, chunk);
		return index + count;
	}
	chunk->acks = staging->acks;
	chunk->done = chunk_done;
	chunk->sift = sift_chunk;
	chunk->owner = round;
	chunk->owner_part = part;
	chunk->owner_first = index;
	chunk->owner_last = index + count - 1;
	round->memory += weir_chunk_memory(chunk);
	list_add_tail(&chunk->link, chunks);
	return index + count;
}

static void launch(struct round *round, struct list_head *chunks)
{
	struct weir_handle *handle = weir_handle_get(round->handle);
	struct weir_staging *staging = &handle->staging;
	struct weir_chunk *chunk, *next;

	staging->drained = round->end;
	atomic_set(&round->pending, 1);
	/* Count the drops only now, since a round that runs out of memory is made again. */
	for (u32 i = 0; round->failed && i < round->nr; i++)
		if (round->entries[i].error == -ENOSR)
			weir_records_dropped(partition_of(handle, round->entries[i].target),
					     staging->owner.sender, 1, WEIR_DROP_RATE);
	spin_lock(&staging->done_lock);
	list_add_tail(&round->link, &staging->rounds);
	staging->in_flight += round->memory;
	spin_unlock(&staging->done_lock);

	list_for_each_entry_safe(chunk, next, chunks, link) {
		atomic_inc(&round->pending);
		weir_pending_submit(chunk->owner_part, chunk);
	}
	round_put(round);
}

/*
 * How many entries a round should hold, with @bytes to drain. Only records of one round can share
 * a batch, but unused room costs time on a kernel that clears what it allocates. So a large drain
 * expects entries of a typical 128 bytes, and takes more rounds if they are smaller.
 */
static u32 round_capacity(u32 bytes)
{
	u32 size = clamp_t(u32, bytes / 128 * sizeof(struct entry), ROUND_SIZE_MIN, ROUND_SIZE_MAX);

	return clamp_t(u32, bytes / WEIR_STAGED_MIN, 1,
		       (roundup_pow_of_two(size) - sizeof(struct round)) / sizeof(struct entry));
}

/* Either takes some entries, or changes nothing. */
static int drain_round(struct weir_handle *handle, u64 head)
{
	struct weir_staging *staging = &handle->staging;
	u32 capacity = round_capacity(head - staging->drained);
	struct round *round = kvmalloc(struct_size(round, entries, capacity), GFP_KERNEL_ACCOUNT);
	struct weir_chunk *chunk, *next;
	LIST_HEAD(chunks);
	u32 differing;
	bool sane;
	int at;

	if (!round)
		return -ENOMEM;
	*round = (struct round){ .handle = handle,
				 .memory = struct_size(round, entries, capacity) };
	sane = gather(round, capacity, head, &differing);
	at = differing ? group_by_partition(round, differing) : 0;
	while (at >= 0 && at < round->nr)
		at = build_chunk(round, at, &chunks);
	if (at < 0) {
		list_for_each_entry_safe(chunk, next, &chunks, link)
			weir_chunk_free(chunk);
		kvfree(round);
		return at;
	}
	launch(round, &chunks);
	return sane ? 0 : -EPROTO;
}

/* Tiny entries cost more as chunks than in the ring, so bound the chunks too. */
static bool throttle(struct weir_staging *staging)
{
	/* The cache is no larger than the ring, so a throttled drain has a round to resume it. */
	size_t limit = 2 * (size_t)staging->size + SZ_256K -
		       weir_locked(&staging->cache.lock, staging->cache.memory);
	bool throttled;

	spin_lock(&staging->done_lock);
	throttled = !staging->stopping && staging->in_flight > limit;
	staging->throttled = throttled;
	spin_unlock(&staging->done_lock);
	return throttled;
}

u64 weir_staging_done(struct weir_handle *handle)
{
	return weir_locked(&handle->staging.done_lock, handle->staging.done);
}

static u64 read_head(struct weir_handle *handle)
{
	if (handle->staging.orphaned)
		return handle->staging.last_head;
	/* Pairs with the producer's release: the entries below this are complete. */
	return smp_load_acquire(&handle->control->head);
}

/* Call this after reading the head, so that the sender is no older than the records. */
static int refresh_owner(struct weir_handle *handle, bool calling)
{
	struct weir_staging *staging = &handle->staging;
	int err;

	lockdep_assert_held(&staging->lock);
	if (staging->owner_final)
		return 0;
	err = weir_owner_refresh(&staging->owner, handle->owner, calling);
	staging->owner_final = !err && staging->orphaned;
	return err;
}

struct weir_sender *weir_staging_sender(struct weir_handle *handle)
{
	struct weir_staging *staging = &handle->staging;
	struct weir_sender *sender;
	int err;

	if (mutex_lock_killable(&staging->lock))
		return ERR_PTR(-EINTR);
	err = refresh_owner(handle, true);
	sender = err ? ERR_PTR(err) : weir_sender_get(staging->owner.sender);
	mutex_unlock(&staging->lock);
	return sender;
}

static void collect_dropped(struct weir_handle *handle)
{
	struct weir_staging *staging = &handle->staging;
	struct weir_control *control = handle->control;
	/* Pairs with the producer's release: it has said where these belong. */
	u64 dropped = smp_load_acquire(&control->dropped);
	struct weir_partition *part;

	if (staging->orphaned || dropped <= staging->dropped)
		return;
	part = partition_of(handle, (u32)READ_ONCE(control->dropped_topic) << 16 |
					    READ_ONCE(control->dropped_partition));
	/* The count matters more than its sender, so it does not wait for memory. */
	refresh_owner(handle, false);
	weir_records_dropped(part ?: partition_of(handle, 0), staging->owner.sender,
			     min_t(u64, dropped - staging->dropped, U32_MAX), WEIR_DROP_FULL);
	staging->dropped = dropped;
}

/*
 * Submit what is staged. Whatever must wait for memory or earlier rounds is retried by the kernel.
 */
static int drain(struct weir_handle *handle, bool calling)
{
	struct weir_staging *staging = &handle->staging;
	u64 head = read_head(handle);
	int err = 0;

	lockdep_assert_held(&staging->lock);
	if (staging->broken || head < staging->drained ||
	    head - weir_staging_done(handle) > staging->size)
		err = -EPROTO;
	else if (staging->drained < head)
		err = refresh_owner(handle, calling);
	collect_dropped(handle);
	while (!err && staging->drained < head && !throttle(staging)) {
		err = drain_round(handle, head);
		cond_resched();
	}
	if (err == -ENOMEM) {
		drain_later(handle, HZ / 50);
		return 0;
	}
	if (err && !staging->broken) {
		WRITE_ONCE(staging->broken, true);
		weir_chunk_cache_limit(&staging->cache, 0);
		wake_up_all(&handle->wait);
	}
	if (staging->orphaned && (err || staging->drained == head))
		weir_handle_hang_up(handle);
	return err;
}

static void set_need_wakeup(struct weir_handle *handle, bool need)
{
	WRITE_ONCE(handle->control->flags, need ? WEIR_NEED_WAKEUP : 0);
	/* Chunks are kept only while the linger timer runs, so an idle producer holds none. */
	weir_chunk_cache_limit(&handle->staging.cache, need ? 0 : handle->staging.size);
}

/*
 * Drain, and come back while records keep coming, so that a busy producer need not notify the
 * kernel.
 */
static void linger(struct weir_handle *handle)
{
	struct weir_staging *staging = &handle->staging;
	struct mem_cgroup *old = set_active_memcg(handle->memcg);
	bool again;
	u64 before;

	mutex_lock(&staging->lock);
	before = staging->drained;
	drain(handle, false);
	again = staging->drained != before;
	if (!again) {
		set_need_wakeup(handle, true);
		/* Pairs with the producer's barrier: it sees the flag, or we see its head. */
		smp_mb();
		again = read_head(handle) != before && !READ_ONCE(staging->throttled);
		collect_dropped(handle);
	}
	if (again && !staging->orphaned && !staging->broken) {
		set_need_wakeup(handle, false);
		drain_later(handle, staging->linger);
	}
	mutex_unlock(&staging->lock);
	set_active_memcg(old);
}

static void linger_work(struct work_struct *work)
{
	struct weir_handle *handle = container_of(work, struct weir_handle, staging.work.work);

	if (weir_worker_slot_get(handle->user)) {
		linger(handle);
		weir_worker_slot_put(handle->user);
	} else {
		drain_later(handle, WEIR_WORKER_SLOT_RETRY);
	}
	weir_handle_put(handle);
}

/* 1 while there is still something to wait for. */
static int done_verdict(struct weir_handle *handle, u64 position)
{
	if (weir_staging_done(handle) >= position)
		return 0;
	if (READ_ONCE(handle->staging.broken))
		return -EPROTO;
	return READ_ONCE(handle->closed) ? -EBADF : 1;
}

int weir_staging_drain(struct weir_handle *handle, const struct weir_drain *args)
{
	struct weir_staging *staging = &handle->staging;
	int verdict = 0;
	long left;

	if ((args->flags & ~WEIR_DRAIN_LINGER) || args->reserved)
		return -EINVAL;
	if (mutex_lock_killable(&staging->lock))
		return -EINTR;
	if (staging->orphaned) {
		verdict = -EBADF;
	} else if (args->position > read_head(handle)) {
		verdict = -EINVAL;
	} else if (args->flags & WEIR_DRAIN_LINGER) {
		/* The worker looks again, so a failure here costs nothing. */
		refresh_owner(handle, true);
		set_need_wakeup(handle, false);
		drain_later(handle, staging->linger);
	} else {
		verdict = drain(handle, true);
	}
	mutex_unlock(&staging->lock);
	if (verdict)
		return verdict;

	do
		left = wait_event_interruptible_timeout(
			handle->wait, (verdict = done_verdict(handle, args->position)) != 1,
			weir_deadline_timeout(args->deadline));
	while (!left && weir_deadline_timeout(args->deadline));
	if (left <= 0)
		return left ?: weir_deadline_missed(args->deadline);
	return verdict;
}

/*
 * A stop could not drain everything, for lack of memory. Mark the topics, so that it counts as
 * unclean.
 */
static void abandon(struct weir_handle *handle)
{
	struct weir_handle_topic *htopic;

	weir_for_each(htopic, &handle->topics)
		WRITE_ONCE(weir_topic_partition(htopic->client.topic, 0)->abandoned, true);
}

void weir_staging_hand_over(struct weir_handle *handle, bool last)
{
	struct weir_staging *staging = &handle->staging;
	/* A stop is the control worker's, which no client's cgroup may throttle. */
	struct mem_cgroup *old = set_active_memcg(last ? handle->memcg : NULL);

	mutex_lock(&staging->lock);
	if (last && !staging->orphaned) {
		collect_dropped(handle);
		staging->last_head = read_head(handle);
		WRITE_ONCE(staging->orphaned, true);
		weir_chunk_cache_limit(&staging->cache, 0);
		/* The caller's reference keeps this from being the last. */
		if (cancel_delayed_work(&staging->work))
			weir_handle_put(handle);
	}
	staging->stopping = !last;
	drain(handle, false);
	if (!last && staging->orphaned && !staging->broken && staging->drained < staging->last_head)
		abandon(handle);
	staging->stopping = false;
	mutex_unlock(&staging->lock);
	set_active_memcg(old);
}

/* A ring's chunks can take twice its size again. */
static size_t charge_for(u32 size)
{
	return 3 * (size_t)size;
}

int weir_staging_resize(struct weir_handle *handle, const struct weir_stage *stage)
{
	struct weir_staging *staging = &handle->staging;
	u32 size = stage->size;
	u8 *ring;
	int err;

	if (stage->reserved || !size || !PAGE_ALIGNED(size) || size > WEIR_STAGING_MAX)
		return -EINVAL;
	err = weir_user_charge(handle->user, WEIR_MEMORY, charge_for(size));
	if (err)
		return err;
	ring = __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);

	mutex_lock(&staging->lock);
	if (!ring) {
		err = -ENOMEM;
	} else if (staging->broken) {
		err = -EPROTO;
	} else if (read_head(handle) != staging->drained ||
		   weir_staging_done(handle) != staging->drained) {
		err = -EBUSY;
	} else {
		mutex_lock(&handle->map_lock);
		swap(ring, staging->ring);
		swap(size, staging->size);
		mutex_unlock(&handle->map_lock);
		weir_chunk_cache_limit(&staging->cache, 0);
	}
	mutex_unlock(&staging->lock);
	vfree(ring);
	/* A mapping of the old ring keeps its pages, so they stay charged. */
	if (!err)
		staging->old_rings += size;
	weir_user_uncharge(handle->user, WEIR_MEMORY, charge_for(size) - (err ? 0 : size));
	return err;
}

int weir_staging_init(struct weir_handle *handle, const struct weir_producer_args *args)
{
	struct weir_staging *staging = &handle->staging;

	mutex_init(&staging->lock);
	spin_lock_init(&staging->done_lock);
	INIT_LIST_HEAD(&staging->rounds);
	INIT_DELAYED_WORK(&staging->work, linger_work);
	weir_chunk_cache_init(&staging->cache);
	if (args->flags || args->reserved || args->acks > WEIR_ACKS_REPLICATED ||
	    args->linger_us > MAX_LINGER_US)
		return -EINVAL;
	staging->linger = max(usecs_to_jiffies(args->linger_us), 1UL);
	staging->acks = args->acks;
	set_need_wakeup(handle, true);
	return weir_owner_refresh(&staging->owner, handle->owner, true);
}

void weir_staging_free(struct weir_handle *handle)
{
	weir_chunk_cache_limit(&handle->staging.cache, 0);
	vfree(handle->staging.ring);
	weir_user_uncharge(handle->user, WEIR_MEMORY,
			   charge_for(handle->staging.size) + handle->staging.old_rings);
	weir_owner_free(&handle->staging.owner);
}
