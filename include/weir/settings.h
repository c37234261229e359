/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A topic's settings: the one table that describes them, their form on disk, and their rules. */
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
	 WEIR_TOPIC_WHOLE_WRITES | WEIR_TOPIC_FREE_FINISHED | WEIR_TOPIC_RATE_BY_UID |        \
	 WEIR_TOPIC_COMPACT | WEIR_TOPIC_EOF | WEIR_TOPIC_KEEP | WEIR_TOPIC_LEVEL_PREFIX)

#define WEIR_QUOTE(text) #text
#define WEIR_QUOTE_VALUE(macro) WEIR_QUOTE(macro)
#define WEIR_RATE_REFUSAL "a rate or a burst is at most " WEIR_QUOTE_VALUE(WEIR_RATE_MAX) " records"
#define WEIR_SIZE_REFUSAL "size is over 2 TiB for each partition"

/* How the command reads and shows a number. */
enum weir_unit {
	WEIR_UNIT_COUNT,
	WEIR_UNIT_BYTES, /* 256M */
	WEIR_UNIT_MS, /* 250ms, 10s */
	WEIR_UNIT_AGE, /* likewise, but 0 is "forever" */
	WEIR_UNIT_RATE, /* 100/s, and 0 is "none" */
	WEIR_UNIT_MODE, /* 0660 */
	WEIR_UNIT_POLICY, /* the names of enum weir_when_full */
};

/* A setting that is a number. Its row gives the members from @unit on; any but @max may be 0. */
struct weir_number {
	const char *option;
	__u16 attribute;
	__u16 offset; /* of its field in struct weir_config */
	__u16 width; /* of that field, in bytes */
	enum weir_unit unit;
	__u64 initial; /* the default */
	__u64 min;
	__u64 max;
	const char *refusal; /* of a value out of range; by default "OPTION must be MIN to MAX" */
	const char *json; /* its key in a topic's JSON, where it is a plain number */
	const char *label; /* gives it a line of its own in "weir describe" */
	size_t disk; /* its offset in struct weir_disk_topic, if it has a field there */
};

#define WEIR_ON_DISK(field) .disk = offsetof(struct weir_disk_topic, field)
#define WEIR_SKIP(...)

/*
 * The table of settings, in the order of "weir create --help". The module, libweir-admin and the
 * command each expand it with their own NUM and OPT.
 *
 * NUM(type, field, attribute, bit, member, option, help, ...) is a number:
 *	type, field	in struct weir_config; the type is __u32 or __u64
 *	attribute	in netlink
 *	bit, member	in libweir-admin's struct weir_settings
 *	option, help	of the command; "max-lag" also makes MaxLag= in weir.conf
 *	...		members of struct weir_number: the default, the range and so on
 *
 * OPT(option, kind, help) is a flag or a list. Only the command expands these, and defines @kind.
 *
 * To add a number:
 * 1. In include/uapi/weir.yaml, add an attribute at the end of the set "topic", and to the two
 *    lists that are marked &topic-reply and &topic-request.
 * 2. In include/uapi/linux/weir_netlink.h, add its WEIR_A_TOPIC_* just before __WEIR_A_TOPIC_MAX.
 * 3. In lib/include/weir-admin.h, add a WEIR_SET_* bit, and a member of the same type as the field
 *    at the end of struct weir_settings.
 * 4. Add a row at the end of WEIR_SETTINGS, with a .max, a .json and a .label. Give it a
 *    .unit unless it is a plain count, and an .initial unless its default is 0. Leave out
 *    WEIR_ON_DISK(): weir_number_place() gives it a place on disk by its attribute's number.
 * 5. In the module, read it with READ_ONCE(topic->config.field), since an alter can change it.
 * 6. Describe it in docs/man/weir-create.1 and docs/man/weir.conf.5.
 * 7. Run "make abi-additions", which builds user space and pins the new names in
 *    selftests/released/abi.txt.
 */
/* clang-format off */
#define WEIR_SETTINGS(NUM, OPT) \
	NUM(__u32, partitions, WEIR_A_TOPIC_PARTITIONS, WEIR_SET_PARTITIONS, partitions, \
	    "partitions", \
	    "  -p, --partitions N    how many partitions (1); can only grow\n", \
	    .initial = 1, .min = 1, .max = WEIR_PARTITIONS_MAX, \
	    .json = "partitions", .label = "Partitions", WEIR_ON_DISK(partitions)) \
	NUM(__u64, size, WEIR_A_TOPIC_SIZE, WEIR_SET_BUDGET, budget, "size", \
	    "  --size SIZE           the whole topic's budget (256M)\n", \
	    .unit = WEIR_UNIT_BYTES, .initial = 256 << 20, .max = 1ULL << 60, \
	    .refusal = WEIR_SIZE_REFUSAL, \
	    .json = "size", WEIR_ON_DISK(size)) \
	NUM(__u64, retain_ms, WEIR_A_TOPIC_RETAIN_MS, WEIR_SET_RETAIN, retain_ms, "retain", \
	    "  --retain DURATION     remove older records, such as 7d (forever)\n", \
	    .unit = WEIR_UNIT_AGE, .max = WEIR_RETAIN_MS_MAX, \
	    .refusal = "retain is over 100 years", \
	    .json = "retain_ms", WEIR_ON_DISK(retain_ms)) \
	NUM(__u32, when_full, WEIR_A_TOPIC_WHEN_FULL, WEIR_SET_WHEN_FULL, when_full, "when-full", \
	    "  --when-full POLICY    overwrite (the default), block or reject\n", \
	    .unit = WEIR_UNIT_POLICY, .initial = WEIR_FULL_OVERWRITE, .max = WEIR_FULL_REJECT, \
	    .refusal = "when-full must be overwrite, block or reject", \
	    WEIR_ON_DISK(when_full)) \
	OPT("keep", SWITCH(WEIR_TOPIC_KEEP), \
	    "  --[no-]keep           remove no record to make room, whoever has read it\n") \
	OPT("compact", SWITCH(WEIR_TOPIC_COMPACT), \
	    "  --[no-]compact        keep each key's latest value, and remove the older ones\n") \
	NUM(__u64, tombstone_ms, WEIR_A_TOPIC_TOMBSTONE_MS, WEIR_SET_TOMBSTONES, tombstone_ms, \
	    "tombstones", \
	    "  --tombstones DURATION how long compaction keeps the deletion of a key (1d)\n", \
	    .unit = WEIR_UNIT_MS, .initial = 24 * 3600 * 1000, .max = WEIR_RETAIN_MS_MAX, \
	    .refusal = "tombstones is over 100 years", .json = "tombstone_ms") \
	NUM(__u64, compact_after_ms, WEIR_A_TOPIC_COMPACT_AFTER_MS, WEIR_SET_COMPACT_AFTER, \
	    compact_after_ms, "compact-after", \
	    "  --compact-after DURATION\n" \
	    "                        compaction leaves younger records alone (0)\n", \
	    .unit = WEIR_UNIT_MS, .max = WEIR_RETAIN_MS_MAX, \
	    .refusal = "compact-after is over 100 years", .json = "compact_after_ms") \
	NUM(__u64, compact_within_ms, WEIR_A_TOPIC_COMPACT_WITHIN_MS, WEIR_SET_COMPACT_WITHIN, \
	    compact_within_ms, "compact-within", \
	    "  --compact-within DURATION\n" \
	    "                        how long a record may wait for compaction (forever)\n", \
	    .unit = WEIR_UNIT_AGE, .max = WEIR_RETAIN_MS_MAX, \
	    .refusal = "compact-within is over 100 years", .json = "compact_within_ms") \
	OPT("hold-for", LIST(WEIR_SET_HOLDS, hold_count, take_hold, print_holds), \
	    "  --hold-for [USER:]GROUP\n" \
	    "                        declare a group, by default the owner's, that holds back a\n" \
	    "                        topic that blocks or rejects; repeat it to list them all\n" \
	    "  --no-hold-for         declare none\n") \
	OPT("follower", LIST(WEIR_SET_FOLLOWERS, follower_count, take_follower, print_followers), \
	    "  --follower [USER:]GROUP\n" \
	    "                        declare a group whose commits mean 'safe elsewhere';\n" \
	    "                        repeat it to list them all\n" \
	    "  --no-follower         declare none\n") \
	NUM(__u32, min_in_sync, WEIR_A_TOPIC_MIN_IN_SYNC, WEIR_SET_MIN_IN_SYNC, min_in_sync, \
	    "min-in-sync", \
	    "  --min-in-sync N       followers that must confirm a replicated record (1)\n", \
	    .initial = 1, .min = 1, .max = WEIR_HOLDS_MAX, \
	    .json = "min_in_sync", WEIR_ON_DISK(min_in_sync)) \
	NUM(__u32, lag_ms, WEIR_A_TOPIC_LAG_MS, WEIR_SET_LAG, lag_ms, "max-lag", \
	    "  --max-lag DURATION    a follower that lags for longer is out of sync (10s)\n", \
	    .unit = WEIR_UNIT_MS, .initial = 10000, .min = 1, .max = WEIR_TIMER_MS_MAX, \
	    .refusal = "a follower's greatest lag must be 1 ms to 1 hour", \
	    .json = "max_lag_ms", WEIR_ON_DISK(lag_ms)) \
	NUM(__u32, transaction_ms, WEIR_A_TOPIC_TRANSACTION_MS, WEIR_SET_TRANSACTIONS, \
	    transaction_ms, "open-transactions", \
	    "  --open-transactions DURATION\n" \
	    "                        how long a Kafka transaction may hold readers (0: none may)\n", \
	    .unit = WEIR_UNIT_MS, .max = WEIR_TIMER_MS_MAX, \
	    .refusal = "open-transactions is over 1 hour", .json = "open_transactions_ms") \
	OPT("free-finished", SWITCH(WEIR_TOPIC_FREE_FINISHED), \
	    "  --[no-]free-finished  " \
	    "remove records once every declared group has finished them\n") \
	OPT("hold-readers", SWITCH(WEIR_TOPIC_HOLD_READERS), \
	    "  --[no-]hold-readers   attached readers hold back a topic that blocks or rejects\n") \
	OPT("drop", SWITCH(WEIR_TOPIC_DROP), \
	    "  --[no-]drop           a logger drops and counts records rather than wait\n") \
	NUM(__u32, rate, WEIR_A_TOPIC_RATE, WEIR_SET_RATE, rate, "rate", \
	    "  --rate N/s            records a second from each sender, or none (the default)\n", \
	    .unit = WEIR_UNIT_RATE, .max = WEIR_RATE_MAX, .refusal = WEIR_RATE_REFUSAL, \
	    .json = "rate", WEIR_ON_DISK(rate)) \
	NUM(__u32, burst, WEIR_A_TOPIC_BURST, WEIR_SET_BURST, burst, "burst", \
	    "  --burst N             how many it may send at once (a second's worth)\n", \
	    .max = WEIR_RATE_MAX, .refusal = WEIR_RATE_REFUSAL, \
	    .json = "burst", WEIR_ON_DISK(burst)) \
	OPT("rate-by", CHOICE(WEIR_TOPIC_RATE_BY_UID, "cgroup", "uid"), \
	    "  --rate-by KIND        a sender is a cgroup (the default) or a uid\n") \
	NUM(__u32, max_record, WEIR_A_TOPIC_MAX_RECORD, WEIR_SET_MAX_RECORD, max_record, \
	    "max-record", \
	    "  --max-record SIZE     the largest record (1M)\n", \
	    .unit = WEIR_UNIT_BYTES, .initial = 1 << 20, .min = 1, .max = WEIR_RECORD_MAX, \
	    .refusal = "max-record must be 1 byte to 64 MiB", \
	    .json = "max_record", WEIR_ON_DISK(max_record)) \
	OPT("compress", SWITCH(WEIR_TOPIC_COMPRESS), \
	    "  --[no-]compress       compress sealed segments with zstd\n") \
	OPT("framing", CHOICE(WEIR_TOPIC_WHOLE_WRITES, "lines", "writes"), \
	    "  --framing KIND        write() makes records of lines (the default) or of writes\n") \
	OPT("at-end", CHOICE(WEIR_TOPIC_EOF, "wait", "eof"), \
	    "  --at-end ACTION       at the end, read() will wait (the default) or give eof\n") \
	OPT("level-prefix", SWITCH(WEIR_TOPIC_LEVEL_PREFIX), \
	    "  --[no-]level-prefix   a line that starts with <0> to <7> has that severity\n") \
	NUM(__u32, flush_ms, WEIR_A_TOPIC_FLUSH_MS, WEIR_SET_FLUSH, flush_ms, "flush", \
	    "  --flush DURATION      the longest that a record stays off the disk (1s)\n", \
	    .unit = WEIR_UNIT_MS, .initial = 1000, .min = 1, .max = WEIR_TIMER_MS_MAX, \
	    .refusal = "the flush interval must be 1 ms to 1 hour", \
	    .json = "flush_ms", WEIR_ON_DISK(flush_ms)) \
	NUM(__u32, stall_ms, WEIR_A_TOPIC_STALL_MS, WEIR_SET_STALL, stall_ms, "stall", \
	    "  --stall DURATION      the longest that a direct writer holds up others (250ms)\n", \
	    .unit = WEIR_UNIT_MS, .initial = 250, .min = 1, .max = WEIR_TIMER_MS_MAX, \
	    .refusal = "the stall limit must be 1 ms to 1 hour", \
	    .json = "stall_ms", WEIR_ON_DISK(stall_ms)) \
	OPT("owner", NAMES(WEIR_SET_UID | WEIR_SET_GID, take_owner, print_owner), \
	    "  --owner USER:GROUP    of the node (root:root)\n") \
	NUM(__u32, mode, WEIR_A_TOPIC_MODE, WEIR_SET_MODE, mode, "mode", \
	    "  --mode MODE           of the node (0660): r to consume, w to produce\n", \
	    .unit = WEIR_UNIT_MODE, .initial = 0660, .max = 0777, \
	    .refusal = "mode has bits beyond 0777", \
	    WEIR_ON_DISK(mode)) \
	OPT("allow", LIST(WEIR_SET_GRANTS, grant_count, take_grant, print_grants), \
	    "  --allow user|group:NAME:r|w|rw|none|unset\n" \
	    "                        further access to the node; repeat it to list them all.\n" \
	    "                        A denial stays until it is named\n" \
	    "  --no-allow            none beyond the owner and the mode, but denials stay\n")

/* The flags that are fixed for a topic's life. */
#define WEIR_FIXED_SETTINGS(OPT) \
	OPT("storage", CHOICE(WEIR_TOPIC_MEMORY, "disk", "memory"), \
	    "  --storage KIND        disk (the default) or memory\n") \
	OPT("direct", SWITCH(WEIR_TOPIC_DIRECT), \
	    "  --[no-]direct         producers who trust each other write in place\n") \
	OPT("checksum", SWITCH_OFF(WEIR_TOPIC_NO_CHECKSUM), \
	    "  --[no-]checksum       on by default; only memory topics can do without\n")

/* Every number: those of the table, and the two that --owner sets together. */
#define WEIR_NUMBERS(NUM) \
	WEIR_SETTINGS(NUM, WEIR_SKIP) \
	NUM(__u32, uid, WEIR_A_TOPIC_UID, WEIR_SET_UID, uid, "owner", "", \
	    .max = ~0U - 1, .refusal = "the owner is not a valid id", WEIR_ON_DISK(uid)) \
	NUM(__u32, gid, WEIR_A_TOPIC_GID, WEIR_SET_GID, gid, "owner", "", \
	    .max = ~0U - 1, .refusal = "the owner is not a valid id", WEIR_ON_DISK(gid))
/* clang-format on */

struct weir_node_grant {
	__u32 id;
	__u16 is_group;
	__u16 access; /* enum weir_access; 0 ends the list */
};

#define WEIR_CONFIG_FIELD(type, field, ...) type field;

/* A topic's settings, as weir.yaml describes them. */
struct weir_config {
	__u32 flags;
	__u32 creator; /* the user who made it under a quota, or 0; fixed for its life */
	WEIR_NUMBERS(WEIR_CONFIG_FIELD)
	struct weir_node_grant grants[WEIR_GRANTS_MAX];
	struct weir_holds *holds; /* in the module: the topic's own, a request's, or NULL */
	const char *annotation; /* likewise */
};

#define WEIR_NUMBER_ROW(type, field, attribute, bit, member, option, help, ...) \
	{ option, attribute, offsetof(struct weir_config, field), sizeof(type), __VA_ARGS__ },

static const struct weir_number weir_numbers[] = { WEIR_NUMBERS(WEIR_NUMBER_ROW) };

#define weir_for_each_number(number)                          \
	for (const struct weir_number *number = weir_numbers; \
	     number < weir_numbers + sizeof(weir_numbers) / sizeof(*number); number++)

static inline __u64 weir_number_get(const struct weir_number *number,
				    const struct weir_config *config)
{
	const void *field = (const char *)config + number->offset;

	return number->width == sizeof(__u64) ? *(const __u64 *)field : *(const __u32 *)field;
}

static inline void weir_number_set(const struct weir_number *number, struct weir_config *config,
				   __u64 value)
{
	void *field = (char *)config + number->offset;

	if (number->width == sizeof(__u64))
		*(__u64 *)field = value;
	else
		*(__u32 *)field = value;
}

static inline struct weir_config weir_config_defaults(void)
{
	struct weir_config config = {};

	weir_for_each_number(number)
		weir_number_set(number, &config, number->initial);
	return config;
}

/* Where @number lies in WEIR_SECTION_TOPIC: in struct weir_disk_topic, or in a slot after it. */
static inline size_t weir_number_place(const struct weir_number *number)
{
	size_t slot = number->attribute - (WEIR_A_TOPIC_DISCARD + 1);

	return number->disk ?: sizeof(struct weir_disk_topic) + slot * sizeof(__le64);
}

/* The length of a WEIR_SECTION_TOPIC that holds every setting. */
static inline size_t weir_config_disk_length(void)
{
	size_t length = sizeof(struct weir_disk_topic);

	weir_for_each_number(number)
		if (length <= weir_number_place(number))
			length = weir_number_place(number) + sizeof(__le64);
	return length;
}

/* @disk is from weir_topic_parse(). A setting that is newer than the file gets its default. */
static inline struct weir_config weir_config_read(const struct weir_disk_topic *disk)
{
	const struct weir_section *section = (const struct weir_section *)disk - 1;
	struct weir_config config = weir_config_defaults();

	config.flags = weir_le32(disk->flags);
	config.creator = weir_le32(disk->creator);
	weir_for_each_number(number) {
		const void *at = (const char *)disk + weir_number_place(number);

		if (weir_number_place(number) + number->width > weir_le32(section->length))
			continue;
		if (number->width == sizeof(__le64))
			weir_number_set(number, &config, weir_le64(*(const __le64 *)at));
		else
			weir_number_set(number, &config, weir_le32(*(const __le32 *)at));
	}
	for (int i = 0; i < WEIR_GRANTS_MAX && disk->grants[i].access; i++) {
		config.grants[i].id = weir_le32(disk->grants[i].id);
		config.grants[i].is_group = !!disk->grants[i].is_group;
		config.grants[i].access = weir_le16(disk->grants[i].access);
	}
	return config;
}

/* @disk starts weir_config_disk_length() bytes of zeros. */
static inline void weir_config_write(struct weir_disk_topic *disk, const struct weir_config *config)
{
	_Static_assert(sizeof(disk->grants) == WEIR_GRANTS_MAX * sizeof(*disk->grants), "grants");

	disk->flags = weir_to_le32(config->flags);
	disk->creator = weir_to_le32(config->creator);
	weir_for_each_number(number) {
		void *at = (char *)disk + weir_number_place(number);

		if (number->width == sizeof(__le64))
			*(__le64 *)at = weir_to_le64(weir_number_get(number, config));
		else
			*(__le32 *)at = weir_to_le32(weir_number_get(number, config));
	}
	for (int i = 0; i < WEIR_GRANTS_MAX; i++) {
		disk->grants[i].id = weir_to_le32(config->grants[i].id);
		disk->grants[i].is_group = weir_to_le16(config->grants[i].is_group);
		disk->grants[i].access = weir_to_le16(config->grants[i].access);
	}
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
		return weir_fault(WEIR_SIZE_REFUSAL);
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

static inline bool weir_compaction_valid(const struct weir_config *config, char *why, size_t size)
{
	if (!(config->flags & WEIR_TOPIC_COMPACT))
		return true;
	if (config->flags & WEIR_TOPIC_DIRECT)
		return weir_fault(
			"a direct topic cannot be compacted, since the kernel does not see its records' keys");
	if (config->flags & WEIR_TOPIC_DROP)
		return weir_fault("a compacted topic cannot drop records, which would lose keys");
	if (config->flags & WEIR_TOPIC_FREE_FINISHED)
		return weir_fault(
			"a compacted topic cannot free finished records, which would lose keys");
	return true;
}

static inline bool weir_keep_valid(const struct weir_config *config, char *why, size_t size)
{
	if (!(config->flags & WEIR_TOPIC_KEEP))
		return true;
	if (config->when_full == WEIR_FULL_OVERWRITE)
		return weir_fault("with keep, when-full must be block or reject");
	if (config->flags & WEIR_TOPIC_FREE_FINISHED)
		return weir_fault("a topic with keep cannot free finished records");
	return true;
}

/* False leaves the reason in @why, which holds @size bytes. */
static inline bool weir_config_valid(const struct weir_config *config, char *why, size_t size)
{
	bool memory = config->flags & WEIR_TOPIC_MEMORY;

	if (config->flags & ~WEIR_TOPIC_KNOWN)
		return weir_fault("unknown flags %#x", config->flags & ~WEIR_TOPIC_KNOWN);
	if (config->creator == ~0U)
		return weir_fault("its creator is not a valid id");
	if (!memory && (config->flags & WEIR_TOPIC_NO_CHECKSUM))
		return weir_fault("a disk topic needs checksums to recover");
	if (memory && (config->flags & WEIR_TOPIC_COMPRESS))
		return weir_fault("only a disk topic can be compressed");
	weir_for_each_number(number) {
		__u64 value = weir_number_get(number, config);

		if (value >= number->min && value <= number->max)
			continue;
		if (number->refusal)
			return weir_fault("%s", number->refusal);
		return weir_fault("%s must be %llu to %llu", number->option,
				  (unsigned long long)number->min, (unsigned long long)number->max);
	}
	if (config->rate && (config->flags & WEIR_TOPIC_DIRECT))
		return weir_fault("the kernel cannot limit the rate of a direct topic's producers");
	if (config->transaction_ms && (config->flags & (WEIR_TOPIC_MEMORY | WEIR_TOPIC_DIRECT)))
		return weir_fault(
			"only a disk topic that is not direct can take open transactions");
	return weir_compaction_valid(config, why, size) && weir_keep_valid(config, why, size) &&
	       weir_grants_valid(config->grants, why, size) && weir_size_valid(config, why, size);
}

#undef weir_fault

#endif /* WEIR_SETTINGS_H */
