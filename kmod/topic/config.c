// SPDX-License-Identifier: GPL-2.0
/* The defaults for, and changes to, a topic's settings. */

#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <weir/format.h>

#include "base/codec.h"
#include "base/idioms.h"
#include "topic/topic.h"

#define given(change, attribute) ((change)->given & BIT_ULL(WEIR_A_TOPIC_##attribute))

/* struct weir_change has a bit for each attribute. */
static_assert(WEIR_A_TOPIC_MAX < 64);

int weir_refuse(struct weir_reason *why, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vscnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	return err;
}

unsigned int weir_holds_duties(const struct weir_holds *holds, u32 uid, const char *name)
{
	unsigned int duties = 0;

	for (u32 i = 0; i < holds->nr; i++)
		if (holds->groups[i].uid == uid && !strcmp(holds->groups[i].name, name))
			duties |= holds->groups[i].duty;
	return duties;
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

/* A request's list replaces only the groups with the duties that it names. */
static int apply_holds(struct weir_config *config, const struct weir_change *change,
		       struct weir_reason *why)
{
	unsigned int replaced = (given(change, HOLD) ? WEIR_DUTY_HOLD : 0) |
				(given(change, FOLLOWER) ? WEIR_DUTY_FOLLOW : 0);
	struct weir_holds *old = config->holds, *holds = change->to.holds;

	if (!replaced)
		return 0;
	for (u32 i = 0; i < holds->nr; i++)
		if (holds->groups[i].uid == U32_MAX)
			holds->groups[i].uid = config->uid;
	for (u32 i = 0; old && i < old->nr; i++) {
		if (old->groups[i].duty & replaced)
			continue;
		if (holds->nr == WEIR_HOLDS_MAX)
			return weir_refuse(why, -EINVAL, "a topic declares at most %u groups",
					   WEIR_HOLDS_MAX);
		holds->groups[holds->nr++] = old->groups[i];
	}
	config->holds = holds;
	return 0;
}

/* A request's list replaces the grants, but a denial goes only if the list names its subject. */
static int apply_grants(struct weir_config *config, const struct weir_change *change,
			struct weir_reason *why)
{
	const struct weir_node_grant *named = change->to.grants;
	u32 mode = config->mode & (given(change, MODE) ? change->to.mode : 0777);
	struct weir_node_grant grants[WEIR_GRANTS_MAX] = {};
	int nr = 0;

	for (int i = 0; i < WEIR_GRANTS_MAX && named[i].access; i++)
		if (named[i].access != WEIR_ACCESS_UNSET)
			grants[nr++] = named[i];
	for (int i = 0; i < WEIR_GRANTS_MAX && config->grants[i].access; i++) {
		struct weir_node_grant old = config->grants[i];

		old.access = weir_access_remnant(old.access, mode);
		if (!old.access || weir_grants_access(named, &old))
			continue;
		if (nr == WEIR_GRANTS_MAX)
			return weir_refuse(
				why, -EINVAL,
				"a topic has at most %u grants, and the denial of %s %u stays until it is unset",
				WEIR_GRANTS_MAX, old.is_group ? "group" : "user", old.id);
		grants[nr++] = old;
	}
	memcpy(config->grants, grants, sizeof(grants));
	return 0;
}

static int apply(struct weir_config *config, const struct weir_change *change,
		 struct weir_reason *why)
{
	const struct weir_config *to = &change->to;

	if (given(change, GRANT) && apply_grants(config, change, why))
		return -EINVAL;
	config->flags = (config->flags & ~change->flags_mask) | (to->flags & change->flags_mask);
	weir_for_each_number(number)
		if (change->given & BIT_ULL(number->attribute))
			weir_number_set(number, config, weir_number_get(number, to));
	if (given(change, ANNOTATION))
		config->annotation = to->annotation;
	return apply_holds(config, change, why);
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
	*config = weir_config_defaults();
	if (apply(config, change, why))
		return -EINVAL;

	/* Whichever of the two was left out makes room for the other. */
	if (!given(change, MAX_RECORD) && config->partitions)
		config->max_record = clamp_t(u64, weir_config_budget(config) / 8,
					     WEIR_BUDGET_MIN / 8, config->max_record);
	if (!given(change, SIZE))
		config->size = max(config->size,
				   4 * weir_config_record_room(config) * config->partitions);
	return check_request(config, 0, change, why);
}

int weir_config_alter(struct weir_config *config, const struct weir_change *change,
		      struct weir_reason *why)
{
	const struct weir_config old = *config;

	if (apply(config, change, why))
		return -EINVAL;
	if ((config->flags ^ old.flags) & WEIR_TOPIC_FIXED)
		return weir_refuse(
			why, -EINVAL,
			"storage, direct and checksums are fixed when a topic is created");
	if (config->partitions < old.partitions)
		return weir_refuse(why, -EINVAL, "partitions can only grow, and there are %u",
				   old.partitions);
	return check_request(config, old.size, change, why);
}

void weir_topic_configure(struct weir_topic *topic, const struct weir_config *config)
{
	struct weir_config *live = &topic->config;

	/* The flags go first, so that a smaller budget overwrites no key of a compacted topic. */
	WRITE_ONCE(live->flags, config->flags);
	WRITE_ONCE(topic->checks_writes, config->rate || (config->flags & WEIR_TOPIC_COMPACT));
	WRITE_ONCE(topic->budget, weir_config_budget(config));
	WRITE_ONCE(topic->segment_size, weir_config_segment_size(config));
	weir_for_each_number(number) {
		void *field = (void *)live + number->offset;

		if (field == &live->partitions)
			continue;
		if (number->width == sizeof(u64))
			WRITE_ONCE(*(u64 *)field, weir_number_get(number, config));
		else
			WRITE_ONCE(*(u32 *)field, weir_number_get(number, config));
	}
	memmove(live->grants, config->grants, sizeof(live->grants));
	if (config->holds && config->holds != &topic->holds)
		topic->holds = *config->holds;
	if (config->annotation && config->annotation != topic->annotation)
		weir_with_lock(&topic->annotation_lock,
			       strscpy(topic->annotation, config->annotation,
				       WEIR_ANNOTATION_SIZE));
	/* Pairs with the acquire in weir_topic_partitions(). */
	smp_store_release(&live->partitions, config->partitions);
}
