// SPDX-License-Identifier: GPL-2.0
/*
 * Groups' offsets.
 *
 * They count against their user's limits, but not a cgroup's: that could stall an
 * allocation under a lock which other users' commits need.
 */

#include <linux/capability.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "base/user.h"
#include "group/offsets.h"

void weir_offsets_apply_duties(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	lockdep_assert_held(&offsets->topic->offsets_lock);
	weir_for_each(gpart, &offsets->gparts)
		weir_gpart_apply_duties(gpart);
}

static int add_gpart(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart = weir_user_alloc(offsets->user, sizeof(*gpart),
							     GFP_KERNEL | __GFP_ZERO);

	if (IS_ERR(gpart))
		return PTR_ERR(gpart);
	weir_gpart_init(gpart, offsets, xa_load(&offsets->topic->partitions, offsets->nr_gparts));
	if (xa_insert(&offsets->gparts, offsets->nr_gparts, gpart, GFP_KERNEL)) {
		weir_user_free(offsets->user, gpart, sizeof(*gpart));
		return -ENOMEM;
	}
	offsets->nr_gparts++;
	weir_gpart_apply_duties(gpart);
	return 0;
}

int weir_offsets_grow(struct weir_group_offsets *offsets, u32 partitions)
{
	int err = 0;

	mutex_lock(&offsets->topic->offsets_lock);
	while (!err && offsets->nr_gparts < partitions)
		err = add_gpart(offsets);
	mutex_unlock(&offsets->topic->offsets_lock);
	return err;
}

static void free_offsets(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	list_del(&offsets->link);
	weir_job_file_close(offsets);
	weir_for_each(gpart, &offsets->gparts) {
		weir_queue_clear(gpart);
		weir_user_free(offsets->user, gpart, sizeof(*gpart));
	}
	xa_destroy(&offsets->gparts);
	weir_user_uncharge(offsets->user, WEIR_GROUPS, 1);
	weir_user_put(offsets->user);
	kfree(offsets);
}

void weir_offsets_free_all(struct weir_topic *topic)
{
	struct weir_group_offsets *offsets, *next;

	list_for_each_entry_safe(offsets, next, &topic->offsets_list, link)
		free_offsets(offsets);
}

static struct weir_group_offsets *find(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_group_offsets *offsets;

	list_for_each_entry(offsets, &topic->offsets_list, link)
		if (uid_eq(weir_user_uid(offsets->user), uid) && !strcmp(offsets->name, name))
			return offsets;
	return NULL;
}

struct weir_group_offsets *weir_offsets_find(struct weir_topic *topic, kuid_t uid, const char *name)
{
	struct weir_group_offsets *offsets;

	mutex_lock(&topic->offsets_lock);
	offsets = find(topic, uid, name);
	if (offsets)
		offsets->refs++;
	mutex_unlock(&topic->offsets_lock);
	return offsets;
}

int weir_offsets_user(u32 number, kuid_t *uid)
{
	*uid = number == U32_MAX ? current_euid() : make_kuid(current_user_ns(), number);
	if (!uid_valid(*uid))
		return -EINVAL;
	return uid_eq(*uid, current_euid()) || capable(CAP_SYS_ADMIN) ? 0 : -EPERM;
}

static struct weir_group_offsets *find_or_add(struct weir_topic *topic, kuid_t uid,
					      const char *name)
{
	struct weir_group_offsets *offsets = find(topic, uid, name);
	struct weir_user *user;
	int err;

	if (offsets)
		return offsets;
	user = weir_user_find(uid);
	offsets = kzalloc(sizeof(*offsets), GFP_KERNEL);
	err = user && offsets ? weir_user_charge(user, WEIR_GROUPS, 1) : -ENOMEM;
	if (err) {
		kfree(offsets);
		weir_user_put(user);
		return ERR_PTR(err);
	}
	offsets->topic = topic;
	offsets->user = user;
	offsets->job_account.user = user;
	strscpy(offsets->name, name, sizeof(offsets->name));
	offsets->id = get_random_u64();
	offsets->serial = topic->next_offsets_serial++;
	xa_init(&offsets->gparts);
	INIT_LIST_HEAD(&offsets->subscriptions);
	list_add_tail(&offsets->link, &topic->offsets_list);
	return offsets;
}

struct weir_group_offsets *weir_offsets_open(struct weir_topic *topic, kuid_t uid, const char *name,
					     u32 partitions)
{
	struct weir_group_offsets *offsets;
	int err;

	mutex_lock(&topic->offsets_lock);
	offsets = find_or_add(topic, uid, name);
	if (!IS_ERR(offsets))
		offsets->refs++;
	mutex_unlock(&topic->offsets_lock);
	err = IS_ERR(offsets) ? 0 : weir_offsets_grow(offsets, partitions);
	if (!err)
		return offsets;
	weir_offsets_put(offsets);
	return ERR_PTR(err);
}

struct weir_group_offsets *weir_offsets_get_next(struct weir_topic *topic, unsigned long serial)
{
	struct weir_group_offsets *offsets, *found = NULL;

	mutex_lock(&topic->offsets_lock);
	list_for_each_entry(offsets, &topic->offsets_list, link) {
		if (offsets->serial >= serial) {
			found = offsets;
			found->refs++;
			break;
		}
	}
	mutex_unlock(&topic->offsets_lock);
	return found;
}

bool weir_offsets_is_blank(struct weir_group_offsets *offsets)
{
	struct weir_group_partition *gpart;

	weir_for_each(gpart, &offsets->gparts)
		if (READ_ONCE(gpart->committed) != WEIR_NO_OFFSET)
			return false;
	return true;
}

void weir_offsets_get(struct weir_group_offsets *offsets)
{
	mutex_lock(&offsets->topic->offsets_lock);
	offsets->refs++;
	mutex_unlock(&offsets->topic->offsets_lock);
}

void weir_offsets_put(struct weir_group_offsets *offsets)
{
	struct weir_topic *topic = offsets->topic;

	mutex_lock(&topic->offsets_lock);
	if (!--offsets->refs && !offsets->duties && !offsets->in_store &&
	    weir_offsets_is_blank(offsets)) {
		/* Remove its retention pins. */
		offsets->holds_by_default = false;
		weir_offsets_apply_duties(offsets);
		free_offsets(offsets);
	}
	mutex_unlock(&topic->offsets_lock);
}

int weir_offsets_committed(struct weir_topic *topic, struct weir_committed *query)
{
	struct weir_partition *part = weir_topic_partition(topic, query->partition);
	struct weir_group_partition *gpart;
	struct weir_group_offsets *offsets;

	if (!weir_name_valid(query->group, sizeof(query->group)))
		return -EINVAL;
	if (!part)
		return -ENXIO;
	mutex_lock(&topic->offsets_lock);
	offsets = find(topic, current_euid(), query->group);
	gpart = offsets ? xa_load(&offsets->gparts, part->index) : NULL;
	query->flags = offsets && offsets->coordinated ? WEIR_COMMITTED_COORDINATED : 0;
	query->offset = offsets && weir_offsets_read_added(offsets) ? 0 : WEIR_NO_OFFSET;
	spin_lock(&part->lock);
	weir_tail_observe(part);
	query->end = part->tail.end;
	if (gpart) {
		weir_gpart_collect(gpart);
		query->offset = gpart->committed;
	}
	query->tag = gpart ? gpart->tag : 0;
	spin_unlock(&part->lock);
	mutex_unlock(&topic->offsets_lock);
	return 0;
}
