// SPDX-License-Identifier: GPL-2.0
/*
 * What a partition remembers of each producer id, and Kafka's rules for epochs and sequences.
 *
 * The appender checks a chunk just before it would write it, and notes it just after. So only what
 * is in the log counts: a repeat that waits behind its original finds it there, and an append that
 * follows a failed one finds a gap. snapshot.c and store/recover_ids.c bring it back after a load.
 */

#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "base/user.h"
#include "idempotence/producer_ids.h"
#include "record/chunk.h"

/* A sequence number that is further back than this is taken to be ahead. */
#define STORED_MAX (WEIR_SEQUENCE_MAX / 2)
/* Long waits are taken in steps, since timers stop in a suspend and grow coarse with distance. */
#define LONGEST_SLEEP_S 600U

static unsigned int expiry = 24 * 60 * 60;
module_param_named(producer_id_expiry, expiry, uint, 0644);
MODULE_PARM_DESC(producer_id_expiry, "Seconds for which a partition remembers an idle producer id");

void weir_producer_ids_init(struct weir_producer_ids *ids)
{
	mutex_init(&ids->lock);
	INIT_LIST_HEAD(&ids->by_age);
}

static int compare_users(const void *user, const struct rb_node *node)
{
	const void *other = rb_entry(node, struct weir_producer_id, node)->user;

	return (user > other) - (user < other);
}

static int compare(const void *key, const struct rb_node *node)
{
	const struct weir_producer_id *a = key, *b = rb_entry(node, struct weir_producer_id, node);

	return compare_users(a->user, node) ?: (a->id > b->id) - (a->id < b->id);
}

static int compare_nodes(struct rb_node *left, const struct rb_node *right)
{
	return compare(rb_entry(left, struct weir_producer_id, node), right);
}

static void destroy(struct weir_producer_id *producer)
{
	weir_user_uncharge(producer->user, WEIR_PRODUCER_IDS, 1);
	weir_user_put(producer->user);
	kfree(producer);
}

static void free_if_unused(struct weir_producer_ids *ids, struct weir_producer_id *producer)
{
	lockdep_assert_held(&ids->lock);
	if (producer->pins || producer->nr)
		return;
	rb_erase(&producer->node, &ids->tree);
	WRITE_ONCE(ids->nr, ids->nr - 1);
	destroy(producer);
}

static void forget(struct weir_producer_ids *ids, struct weir_producer_id *producer)
{
	list_del_init(&producer->link);
	producer->nr = 0;
	free_if_unused(ids, producer);
	cond_resched();
}

void weir_producer_ids_clear(struct weir_producer_ids *ids)
{
	struct weir_producer_id *producer, *next;

	mutex_lock(&ids->lock);
	list_for_each_entry_safe(producer, next, &ids->by_age, link)
		forget(ids, producer);
	mutex_unlock(&ids->lock);
}

u32 weir_producer_id_idle(const struct weir_producer_id *producer)
{
	return max_t(s64, ktime_get_boottime_seconds() - producer->last_append, 0);
}

unsigned long weir_producer_ids_expire(struct weir_producer_ids *ids)
{
	struct weir_producer_id *producer, *next;
	u32 limit = READ_ONCE(expiry), wait = 0;

	mutex_lock(&ids->lock);
	list_for_each_entry_safe(producer, next, &ids->by_age, link) {
		u32 idle = weir_producer_id_idle(producer);

		if (idle < limit) {
			wait = min(limit - idle, LONGEST_SLEEP_S);
			break;
		}
		if (producer->pins)
			wait = LONGEST_SLEEP_S;
		else
			forget(ids, producer);
	}
	mutex_unlock(&ids->lock);
	return wait * HZ;
}

static struct weir_producer_id *pin_known(struct weir_producer_ids *ids, struct weir_user *user,
					  u64 id)
{
	struct weir_producer_id key, *producer;
	struct rb_node *node;

	key.user = user;
	key.id = id;
	mutex_lock(&ids->lock);
	node = rb_find(&key, &ids->tree, compare);
	producer = rb_entry_safe(node, struct weir_producer_id, node);
	if (producer)
		producer->pins++;
	mutex_unlock(&ids->lock);
	return producer;
}

/* The last of the room is for users with few ids here, so that no one user can shut out the others. */
static bool has_room(const struct weir_producer_ids *ids, const struct weir_user *user)
{
	struct rb_node *node;
	u32 own = 0;

	lockdep_assert_held(&ids->lock);
	if (ids->nr < WEIR_PRODUCER_IDS_CROWDED)
		return true;
	rb_for_each(node, user, &ids->tree, compare_users)
		if (++own == WEIR_PRODUCER_IDS_FEW)
			return false;
	return ids->nr < WEIR_PRODUCER_IDS_MAX;
}

/* Add @fresh, unless another caller has just added the same id. */
static struct weir_producer_id *pin_new(struct weir_producer_ids *ids,
					struct weir_producer_id *fresh, bool loading)
{
	struct weir_producer_id *producer = ERR_PTR(-EUSERS);
	struct rb_node *other;

	mutex_lock(&ids->lock);
	/* The log can show more ids than fit only if the longest idle had expired by then. */
	if (loading && ids->nr >= WEIR_PRODUCER_IDS_MAX)
		forget(ids, list_first_entry(&ids->by_age, struct weir_producer_id, link));
	if (loading || has_room(ids, fresh->user)) {
		other = rb_find_add(&fresh->node, &ids->tree, compare_nodes);
		producer = other ? rb_entry(other, struct weir_producer_id, node) : fresh;
		producer->pins++;
		WRITE_ONCE(ids->nr, ids->nr + !other);
	}
	mutex_unlock(&ids->lock);
	if (producer != fresh)
		destroy(fresh);
	return producer;
}

static struct weir_producer_id *create(struct weir_user *user, u64 id)
{
	struct weir_producer_id *producer = kzalloc(sizeof(*producer), GFP_KERNEL_ACCOUNT);

	if (!producer)
		return ERR_PTR(-ENOMEM);
	if (weir_user_charge(user, WEIR_PRODUCER_IDS, 1)) {
		kfree(producer);
		return ERR_PTR(-EUSERS);
	}
	INIT_LIST_HEAD(&producer->link);
	producer->user = weir_user_get(user);
	producer->id = id;
	return producer;
}

struct weir_producer_id *weir_producer_id_pin(struct weir_producer_ids *ids, u32 uid, u64 id,
					      bool loading)
{
	struct weir_user *user = weir_user_find(make_kuid(&init_user_ns, uid));
	struct weir_producer_id *producer;

	if (!user)
		return ERR_PTR(-ENOMEM);
	producer = pin_known(ids, user, id);
	if (!producer) {
		producer = create(user, id);
		if (!IS_ERR(producer))
			producer = pin_new(ids, producer, loading);
	}
	weir_user_put(user);
	return producer;
}

void weir_producer_id_unpin(struct weir_producer_ids *ids, struct weir_producer_id *producer)
{
	mutex_lock(&ids->lock);
	producer->pins--;
	free_if_unused(ids, producer);
	mutex_unlock(&ids->lock);
}

static u32 next_sequence(const struct weir_producer_id *producer)
{
	const struct weir_appended *last = &producer->recent[producer->nr - 1];

	return (last->sequence + last->count) & WEIR_SEQUENCE_MAX;
}

static int check(struct weir_sequenced *sequenced, struct weir_chunk *chunk)
{
	const struct weir_producer_id *producer = sequenced->producer;
	u32 behind;

	/* The append at 0 may have failed, and this one must not overtake it. */
	if (!producer->nr)
		return !sequenced->sequence || sequenced->any_start ? 0 : -EIDRM;
	if (sequenced->epoch < producer->epoch)
		return -EKEYREVOKED;
	if (sequenced->epoch > producer->epoch)
		return sequenced->sequence ? -EILSEQ : 0;
	for (u32 i = 0; i < producer->nr; i++) {
		const struct weir_appended *first = &producer->recent[i];

		if (first->sequence != sequenced->sequence || first->count != chunk->count)
			continue;
		chunk->offset = first->offset;
		chunk->time = first->time;
		sequenced->duplicate = true;
		return 1;
	}
	behind = (next_sequence(producer) - sequenced->sequence) & WEIR_SEQUENCE_MAX;
	if (!behind)
		return 0;
	return behind >= chunk->count && behind <= producer->stored ? -EALREADY : -EILSEQ;
}

int weir_producer_id_check(struct weir_producer_ids *ids, struct weir_chunk *chunk)
{
	int verdict;

	mutex_lock(&ids->lock);
	verdict = check(chunk->sequenced, chunk);
	if (verdict > 0)
		WRITE_ONCE(ids->duplicates, ids->duplicates + 1);
	mutex_unlock(&ids->lock);
	return verdict;
}

void weir_producer_id_note(struct weir_producer_ids *ids, struct weir_producer_id *producer,
			   u16 epoch, const struct weir_appended *append, u32 idle)
{
	mutex_lock(&ids->lock);
	/* A load also meets an id that had expired and began again, or lost appends to damage. */
	if (!producer->nr || epoch != producer->epoch ||
	    append->sequence != next_sequence(producer)) {
		producer->nr = 0;
		producer->stored = 0;
	}
	if (producer->nr == WEIR_APPENDS_KEPT)
		memmove(producer->recent, producer->recent + 1, --producer->nr * sizeof(*append));
	producer->recent[producer->nr++] = *append;
	producer->epoch = epoch;
	producer->stored = min_t(u64, (u64)producer->stored + append->count, STORED_MAX);
	/* Rounded up, so that it is never forgotten early. */
	producer->last_append = ktime_get_boottime_seconds() + 1 - min_t(u32, idle, S32_MAX);
	list_move_tail(&producer->link, &ids->by_age);
	ids->end = max(ids->end, append->offset + append->count);
	mutex_unlock(&ids->lock);
}
