/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for a topic's settings, whether they were asked for or found on disk. */
#ifndef WEIR_SETTINGS_H
#define WEIR_SETTINGS_H

#include <weir/format.h>

#include <linux/weir_netlink.h>

#define WEIR_MINOR_MAX 0xfffffU
#define WEIR_BUDGET_MIN (64ULL << 10)
#define WEIR_BUDGET_MAX (2ULL << 40)
#define WEIR_RETAIN_MS_MAX (100ULL * 366 * 24 * 3600 * 1000)
#define WEIR_TIMER_MS_MAX (3600U * 1000)

#define WEIR_TOPIC_FIXED (WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT | WEIR_TOPIC_NO_CHECKSUM)
#define WEIR_TOPIC_KNOWN                                                                      \
	(WEIR_TOPIC_FIXED | WEIR_TOPIC_COMPRESS | WEIR_TOPIC_HOLD_READERS | WEIR_TOPIC_DROP | \
	 WEIR_TOPIC_WHOLE_WRITES | WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_RATE_BY_UID)

struct weir_node_grant {
	__u32 id;
	__u16 is_group;
	__u16 access; /* enum weir_access; 0 ends the list */
};

/* A topic's settings, as weir.yaml describes them. */
struct weir_config {
	__u64 size;
	__u64 retain_ms;
	__u32 flags;
	__u32 when_full;
	__u32 partitions;
	__u32 max_record;
	__u32 flush_ms;
	__u32 stall_ms;
	__u32 uid;
	__u32 gid;
	__u32 mode;
	__u32 rate;
	__u32 burst;
	__u32 min_in_sync;
	__u32 lag_ms;
	struct weir_node_grant grants[WEIR_GRANTS_MAX];
	struct weir_holds *holds; /* in the module: the topic's own, a request's, or NULL */
};

static inline struct weir_config weir_config_read(const struct weir_disk_topic *disk)
{
	struct weir_config config = {
		.size = weir_le64(disk->size),
		.retain_ms = weir_le64(disk->retain_ms),
		.flags = weir_le32(disk->flags),
		.when_full = weir_le32(disk->when_full),
		.partitions = weir_le32(disk->partitions),
		.max_record = weir_le32(disk->max_record),
		.flush_ms = weir_le32(disk->flush_ms),
		.stall_ms = weir_le32(disk->stall_ms),
		.uid = weir_le32(disk->uid),
		.gid = weir_le32(disk->gid),
		.mode = weir_le32(disk->mode),
		.rate = weir_le32(disk->rate),
		.burst = weir_le32(disk->burst),
		.min_in_sync = weir_le32(disk->min_in_sync),
		.lag_ms = weir_le32(disk->lag_ms),
	};

	for (int i = 0; i < WEIR_GRANTS_MAX && disk->grants[i].access; i++) {
		config.grants[i].id = weir_le32(disk->grants[i].id);
		config.grants[i].is_group = !!disk->grants[i].is_group;
		config.grants[i].access = weir_le16(disk->grants[i].access);
	}
	return config;
}

/* The smallest segment that holds the largest record. */
static inline __u64 weir_config_record_room(const struct weir_config *config)
{
	return ((__u64)config->max_record + WEIR_BATCH_OVERHEAD + 4095) & ~4095ULL;
}

#define weir_fault(...) (snprintf(why, size, __VA_ARGS__), false)

static inline bool weir_size_valid(const struct weir_config *config, char *why, size_t size)
{
	unsigned long long least = 2 * weir_config_record_room(config);

	least = (least > WEIR_BUDGET_MIN ? least : WEIR_BUDGET_MIN) * config->partitions;
	if (config->size < least)
		return weir_fault(
			"size must be at least %llu with partitions %u and max-record %u; or lower those",
			least, config->partitions, config->max_record);
	if (config->size >= (WEIR_BUDGET_MAX + 1) * config->partitions)
		return weir_fault("size is over 2 TiB for each partition");
	return true;
}

static inline bool weir_grants_include(const struct weir_node_grant *grants, int count, __u32 id,
				       bool is_group)
{
	for (int i = 0; i < count; i++)
		if (grants[i].id == id && grants[i].is_group == is_group)
			return true;
	return false;
}

/* What the list @grants gives to the user or group of @grant, or 0 if it does not name them. */
static inline __u16 weir_grants_access(const struct weir_node_grant *grants,
				       const struct weir_node_grant *grant)
{
	for (int i = 0; i < WEIR_GRANTS_MAX && grants[i].access; i++)
		if (grants[i].id == grant->id && grants[i].is_group == grant->is_group)
			return grants[i].access;
	return 0;
}

/*
 * What stays of a grant of @access that a new list leaves out, or 0. It loses what it
 * gave, but goes on withholding what @mode gives to others.
 */
static inline __u16 weir_access_remnant(__u16 access, __u32 mode)
{
	__u16 others = (mode & 04 ? WEIR_ACCESS_READ : 0) | (mode & 02 ? WEIR_ACCESS_WRITE : 0);

	if (access != WEIR_ACCESS_NONE && !(others & ~access))
		return 0;
	return access & others ? access & others : WEIR_ACCESS_NONE;
}

static inline bool weir_grants_valid(const struct weir_node_grant *grants, char *why, size_t size)
{
	for (int i = 0; i < WEIR_GRANTS_MAX && grants[i].access; i++) {
		if (grants[i].id == ~0U || grants[i].access > WEIR_ACCESS_NONE)
			return weir_fault("a grant needs a valid id, and read or write access");
		if (weir_grants_include(grants, i, grants[i].id, grants[i].is_group))
			return weir_fault("%s %u is granted access twice",
					  grants[i].is_group ? "group" : "user", grants[i].id);
	}
	return true;
}

/* False leaves the reason in @why, which holds @size bytes. */
static inline bool weir_config_valid(const struct weir_config *config, char *why, size_t size)
{
	bool memory = config->flags & WEIR_TOPIC_MEMORY;

	if (config->flags & ~WEIR_TOPIC_KNOWN)
		return weir_fault("unknown flags %#x", config->flags & ~WEIR_TOPIC_KNOWN);
	if (!memory && (config->flags & WEIR_TOPIC_NO_CHECKSUM))
		return weir_fault("a disk topic needs checksums to recover");
	if (memory && (config->flags & WEIR_TOPIC_COMPRESS))
		return weir_fault("only a disk topic can be compressed");
	if (config->when_full > WEIR_FULL_REJECT)
		return weir_fault("when-full must be overwrite, block or reject");
	if (!config->partitions || config->partitions > WEIR_PARTITIONS_MAX)
		return weir_fault("partitions must be 1 to %u", WEIR_PARTITIONS_MAX);
	if (!config->max_record || config->max_record > WEIR_RECORD_MAX)
		return weir_fault("max-record must be 1 byte to 64 MiB");
	if (config->retain_ms > WEIR_RETAIN_MS_MAX)
		return weir_fault("retain is over 100 years");
	if (!config->flush_ms || config->flush_ms > WEIR_TIMER_MS_MAX)
		return weir_fault("the flush interval must be 1 ms to 1 hour");
	if (!config->stall_ms || config->stall_ms > WEIR_TIMER_MS_MAX)
		return weir_fault("the stall limit must be 1 ms to 1 hour");
	if (!config->min_in_sync || config->min_in_sync > WEIR_HOLDS_MAX)
		return weir_fault("min-in-sync must be 1 to %u", WEIR_HOLDS_MAX);
	if (!config->lag_ms || config->lag_ms > WEIR_TIMER_MS_MAX)
		return weir_fault("a follower's greatest lag must be 1 ms to 1 hour");
	if (config->mode & ~0777)
		return weir_fault("mode has bits beyond 0777");
	if (config->uid == ~0U || config->gid == ~0U)
		return weir_fault("the owner is not a valid id");
	if (config->rate > WEIR_RATE_MAX || config->burst > WEIR_RATE_MAX)
		return weir_fault("a rate or a burst is at most %u records", WEIR_RATE_MAX);
	if (config->rate && (config->flags & WEIR_TOPIC_DIRECT))
		return weir_fault("the kernel cannot limit the rate of a direct topic's producers");
	return weir_grants_valid(config->grants, why, size) && weir_size_valid(config, why, size);
}

#undef weir_fault

#endif /* WEIR_SETTINGS_H */
