// SPDX-License-Identifier: GPL-2.0
/* The defaults for, and changes to, a topic's settings. */

#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <weir/format.h>

#include "codec.h"
#include "config.h"

#define DEFAULT_SIZE SZ_256M
#define DEFAULT_MAX_RECORD SZ_1M

#define given(change, attribute) ((change)->given & BIT(WEIR_A_TOPIC_##attribute))

int weir_refuse(struct weir_reason *why, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vscnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	return err;
}

bool weir_holds_include(const struct weir_holds *holds, u32 uid, const char *name)
{
	for (u32 i = 0; i < holds->nr; i++)
		if (holds->groups[i].uid == uid && !strcmp(holds->groups[i].name, name))
			return true;
	return false;
}

u64 weir_config_budget(const struct weir_config *config)
{
	return div_u64(config->size, config->partitions);
}

u32 weir_config_segment_size(const struct weir_config *config)
{
	/* A roll is a direct producer's only system call, so its segments are longer. */
	u64 share = weir_config_budget(config) >> (config->flags & WEIR_TOPIC_DIRECT ? 3 : 4);

	return clamp_t(u64, round_down(share, SZ_4K), weir_config_record_room(config),
		       WEIR_SEGMENT_MAX);
}

int weir_config_check(const struct weir_config *config, struct weir_reason *why)
{
	return weir_config_valid(config, why->text, sizeof(why->text)) ? 0 : -EINVAL;
}

static void apply(struct weir_config *config, const struct weir_change *change)
{
	const struct weir_config *to = &change->to;

	config->flags = (config->flags & ~change->flags_mask) | (to->flags & change->flags_mask);
	if (given(change, SIZE))
		config->size = to->size;
	if (given(change, RETAIN_MS))
		config->retain_ms = to->retain_ms;
	if (given(change, WHEN_FULL))
		config->when_full = to->when_full;
	if (given(change, PARTITIONS))
		config->partitions = to->partitions;
	if (given(change, MAX_RECORD))
		config->max_record = to->max_record;
	if (given(change, FLUSH_MS))
		config->flush_ms = to->flush_ms;
	if (given(change, STALL_MS))
		config->stall_ms = to->stall_ms;
	if (given(change, UID))
		config->uid = to->uid;
	if (given(change, GID))
		config->gid = to->gid;
	if (given(change, MODE))
		config->mode = to->mode;
	if (given(change, RATE))
		config->rate = to->rate;
	if (given(change, BURST))
		config->burst = to->burst;
	if (given(change, GRANT))
		memcpy(config->grants, to->grants, sizeof(config->grants));
	if (!given(change, HOLD))
		return;
	config->holds = to->holds;
	for (u32 i = 0; i < config->holds->nr; i++)
		if (config->holds->groups[i].uid == U32_MAX)
			config->holds->groups[i].uid = config->uid;
}

/* Not a rule for a stored topic, which must load on a smaller machine too. */
static int check_memory(const struct weir_config *config, struct weir_reason *why)
{
	u64 ram = (u64)totalram_pages() << PAGE_SHIFT;

	if ((config->flags & WEIR_TOPIC_MEMORY) && config->size > ram)
		return weir_refuse(why, -EINVAL, "size is over this machine's %llu bytes of memory",
				   ram);
	return 0;
}

static int check_codec(const struct weir_change *change, struct weir_reason *why)
{
	int err = change->to.flags & change->flags_mask & WEIR_TOPIC_COMPRESS ? weir_codec_check() :
										0;

	return err ? weir_refuse(why, err, "compression needs the kernel's zstd crypto module") : 0;
}

static int check_request(const struct weir_config *config, u64 old_size,
			 const struct weir_change *change, struct weir_reason *why)
{
	int err = weir_config_check(config, why);

	if (!err && config->size > old_size)
		err = check_memory(config, why);
	return err ?: check_codec(change, why);
}

int weir_config_new(struct weir_config *config, const struct weir_change *change,
		    struct weir_reason *why)
{
	*config = (struct weir_config){
		.size = DEFAULT_SIZE,
		.partitions = 1,
		.max_record = DEFAULT_MAX_RECORD,
		.flush_ms = 1000,
		.stall_ms = 250,
		.mode = 0660,
	};
	apply(config, change);

	/* Whichever of the two was left out makes room for the other. */
	if (!given(change, MAX_RECORD) && config->partitions)
		config->max_record = clamp_t(u64, weir_config_budget(config) / 8,
					     WEIR_BUDGET_MIN / 8, DEFAULT_MAX_RECORD);
	if (!given(change, SIZE))
		config->size = max(config->size,
				   4 * weir_config_record_room(config) * config->partitions);
	return check_request(config, 0, change, why);
}

int weir_config_alter(struct weir_config *config, const struct weir_change *change,
		      struct weir_reason *why)
{
	const struct weir_config old = *config;

	apply(config, change);
	if ((config->flags ^ old.flags) & WEIR_TOPIC_FIXED)
		return weir_refuse(
			why, -EINVAL,
			"storage, direct and checksums are fixed when a topic is created");
	if (config->partitions < old.partitions)
		return weir_refuse(why, -EINVAL, "partitions can only grow, and there are %u",
				   old.partitions);
	return check_request(config, old.size, change, why);
}
