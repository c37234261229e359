// SPDX-License-Identifier: GPL-2.0
/* The attached store's quotas, in memory and as sections of its file. */

#include <linux/slab.h>

#include "base/idioms.h"
#include "store/quota.h"

#define given(change, attribute) ((change)->given & BIT(WEIR_A_QUOTA_##attribute))

/* By uid. Its lock covers the entries' contents too. */
static DEFINE_XARRAY(quotas);
static u32 nr_quotas;

bool weir_quota_next(unsigned long uid, struct weir_quota *copy)
{
	const struct weir_quota *quota;

	xa_lock(&quotas);
	quota = xa_find(&quotas, &uid, U32_MAX, XA_PRESENT);
	if (quota)
		*copy = *quota;
	xa_unlock(&quotas);
	return quota;
}

bool weir_quota_find(u32 uid, struct weir_quota *copy)
{
	return weir_quota_next(uid, copy) && copy->uid == uid;
}

u32 weir_quota_longer_prefix(const char *name, size_t length)
{
	const struct weir_quota *quota;
	u32 uid = 0;

	xa_lock(&quotas);
	weir_for_each(quota, &quotas) {
		if (str_has_prefix(name, quota->prefix) > length) {
			length = strlen(quota->prefix);
			uid = quota->uid;
		}
	}
	xa_unlock(&quotas);
	return uid;
}

int weir_quota_apply(struct weir_quota *quota, const struct weir_quota_change *change,
		     struct weir_reason *why)
{
	const struct weir_quota *to = &change->to;

	if (!weir_quota_find(to->uid, quota)) {
		if (!given(change, SIZE))
			return weir_refuse(why, -EINVAL, "a new quota needs a size");
		if (nr_quotas >= WEIR_QUOTAS_MAX)
			return weir_refuse(why, -ENOSPC, "a store holds at most %u quotas",
					   WEIR_QUOTAS_MAX);
		*quota = (struct weir_quota){ .uid = to->uid,
					      .topics = WEIR_QUOTA_DEFAULT_TOPICS,
					      .partitions = WEIR_QUOTA_DEFAULT_PARTITIONS,
					      .creations = WEIR_QUOTA_DEFAULT_CREATIONS };
	}
	if (to->size > WEIR_QUOTA_SIZE_MAX)
		return weir_refuse(why, -EINVAL, "a quota's size is at most 1 EiB");
	if (given(change, PREFIX))
		strscpy(quota->prefix, to->prefix, sizeof(quota->prefix));
	if (given(change, SIZE))
		quota->size = to->size;
	if (given(change, TOPICS))
		quota->topics = to->topics;
	if (given(change, PARTITIONS))
		quota->partitions = to->partitions;
	if (given(change, CREATIONS))
		quota->creations = to->creations;
	if (given(change, RENEW))
		quota->used_creations = 0;
	return 0;
}

int weir_quota_store(const struct weir_quota *quota)
{
	struct weir_quota *kept = xa_load(&quotas, quota->uid);

	if (kept) {
		weir_with_lock(&quotas.xa_lock, *kept = *quota);
		return 0;
	}
	kept = kmemdup(quota, sizeof(*quota), GFP_KERNEL);
	if (!kept || xa_insert(&quotas, quota->uid, kept, GFP_KERNEL)) {
		kfree(kept);
		return -ENOMEM;
	}
	nr_quotas++;
	return 0;
}

void weir_quota_remove(u32 uid)
{
	struct weir_quota *quota = xa_erase(&quotas, uid);

	nr_quotas -= !!quota;
	kfree(quota);
}

int weir_quotas_write(struct weir_metabuf *buf, u32 except)
{
	const struct weir_quota *quota;

	weir_for_each(quota, &quotas) {
		size_t length = strlen(quota->prefix) + 1;
		struct weir_disk_quota *disk;

		if (quota->uid == except)
			continue;
		disk = weir_metabuf_add(buf, WEIR_SECTION_QUOTA, struct_size(disk, prefix, length));
		if (!disk)
			return -ENOMEM;
		disk->size = cpu_to_le64(quota->size);
		disk->uid = cpu_to_le32(quota->uid);
		disk->topics = cpu_to_le32(quota->topics);
		disk->partitions = cpu_to_le32(quota->partitions);
		disk->creations = cpu_to_le32(quota->creations);
		disk->used_creations = cpu_to_le32(quota->used_creations);
		memcpy(disk->prefix, quota->prefix, length);
	}
	return 0;
}

int weir_quotas_read(struct weir_span payload)
{
	struct weir_span body;
	int err = 0;

	while (!err && weir_section_next(&payload, WEIR_SECTION_QUOTA, &body)) {
		const struct weir_disk_quota *disk = weir_quota_parse(body);
		struct weir_quota quota = {};

		if (!disk || nr_quotas >= WEIR_QUOTAS_MAX) {
			pr_warn_ratelimited(
				"a quota in the store makes no sense, and is removed\n");
			continue;
		}
		quota.size = le64_to_cpu(disk->size);
		quota.uid = le32_to_cpu(disk->uid);
		quota.topics = le32_to_cpu(disk->topics);
		quota.partitions = le32_to_cpu(disk->partitions);
		quota.creations = le32_to_cpu(disk->creations);
		quota.used_creations = le32_to_cpu(disk->used_creations);
		memcpy(quota.prefix, disk->prefix, strlen(disk->prefix));
		err = weir_quota_store(&quota);
	}
	return err;
}

void weir_quotas_clear(void)
{
	const struct weir_quota *quota;

	weir_for_each(quota, &quotas)
		weir_quota_remove(quota->uid);
}
