// SPDX-License-Identifier: GPL-2.0
/* A topic's settings as a whole: presets, defaults and the module's rules. */
#include <sys/param.h>

#include <weir/settings.h>

#include "settings.h"

void desired_init(struct desired *desired)
{
	*desired = (struct desired){
		.settings = WEIR_INIT(weir_settings, .holds = desired->holds.groups,
				      .followers = desired->followers.groups,
				      .grants = desired->grants),
	};
}

static void name_owner(struct group_list *list, uint32_t owner)
{
	for (uint32_t i = 0; i < WEIR_HOLDS_MAX; i++)
		if (list->groups[i].uid == WEIR_TOPIC_OWNER)
			list->groups[i].uid = owner;
}

void desired_copy(struct desired *desired, const struct topic *topic)
{
	desired->settings = topic->settings;
	desired->settings.holds = desired->holds.groups;
	desired->settings.followers = desired->followers.groups;
	desired->settings.grants = desired->grants;
	desired->settings.hold_count = 0;
	for (uint32_t i = 0; i < topic->settings.hold_count; i++)
		desired_add_hold(desired, topic->holds[i].group, topic->holds[i].uid);
	desired->settings.follower_count = 0;
	for (uint32_t i = 0; i < topic->settings.follower_count; i++)
		desired_add_follower(desired, topic->followers[i].group, topic->followers[i].uid);
	memcpy(desired->grants, topic->grants, sizeof(desired->grants));
}

void desired_add_preset(struct desired *desired)
{
	/* What a preset does not turn on it turns off, or alter would mix two presets. */
	const uint32_t governed = WEIR_TOPIC_MEMORY | WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP |
				  WEIR_TOPIC_HOLD_READERS | WEIR_TOPIC_FREE_FINISHED |
				  WEIR_TOPIC_KEEP | WEIR_TOPIC_LEVEL_PREFIX;
	struct weir_settings *settings = &desired->settings;
	struct weir_settings preset = WEIR_INIT(weir_settings, .set = settings->set,
						.partitions = settings->partitions,
						.max_record = settings->max_record);
	uint32_t open = ~(settings->flags | settings->clear_flags);

	if (!desired->preset || weir_settings_preset(&preset, desired->preset))
		return;
	if (!(settings->set & WEIR_SET_WHEN_FULL))
		settings->when_full = preset.when_full;
	settings->set |= WEIR_SET_WHEN_FULL | (preset.set & WEIR_SET_EOF_IF_NEW);
	if (preset.set & ~settings->set & WEIR_SET_BUDGET) {
		settings->budget = preset.budget;
		settings->set |= WEIR_SET_BUDGET;
	}

	if (settings->clear_flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_NO_CHECKSUM;
	if (settings->flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_COMPRESS;
	if (settings->flags & WEIR_TOPIC_COMPACT)
		preset.flags &= ~(WEIR_TOPIC_DIRECT | WEIR_TOPIC_DROP | WEIR_TOPIC_FREE_FINISHED);
	if (settings->flags & WEIR_TOPIC_KEEP)
		preset.flags &= ~WEIR_TOPIC_FREE_FINISHED;
	if (settings->when_full == WEIR_FULL_OVERWRITE)
		preset.flags &= ~WEIR_TOPIC_HOLD_READERS;
	settings->flags |= preset.flags & open;
	settings->clear_flags |= governed & ~preset.flags & open;
}

#define COPY_NUMBER(type, field, attribute, bit, member, ...) .field = settings->member,

static struct weir_config config_of(const struct weir_settings *settings)
{
	struct weir_config config = { .flags = settings->flags, WEIR_NUMBERS(COPY_NUMBER) };

	for (uint32_t i = 0; i < settings->grant_count; i++) {
		const struct weir_grant *grant = &settings->grants[i];

		config.grants[i] = (struct weir_node_grant){ grant->id, grant->is_group,
							     grant->access };
	}
	return config;
}

static void set_at_end(struct weir_settings *settings, uint32_t flags)
{
	settings->flags = (settings->flags & ~WEIR_TOPIC_EOF) | (flags & WEIR_TOPIC_EOF);
	settings->clear_flags = (settings->clear_flags | WEIR_TOPIC_EOF) &
				~(flags & WEIR_TOPIC_EOF);
}

void desired_keep_unnamed(struct desired *desired, const struct topic *topic)
{
	if (desired->at_end_unnamed)
		set_at_end(&desired->settings, topic->settings.flags);
}

/* As weir_config_new() does in the module. The apply suite holds the two together. */
void desired_add_defaults(struct desired *desired)
{
	struct weir_settings *settings = &desired->settings;
	uint32_t given = settings->set;
	uint32_t named = settings->flags | settings->clear_flags;
	struct weir_config config;

	for (const struct setting *setting = all_settings; setting->name; setting++)
		setting_default(setting, desired);
	desired->at_end_unnamed = !(named & WEIR_TOPIC_EOF);
	if (desired->at_end_unnamed && (given & WEIR_SET_EOF_IF_NEW))
		set_at_end(settings, WEIR_TOPIC_EOF);
	if (!(given & WEIR_SET_MAX_RECORD)) {
		uint64_t eighth = MAX(settings->budget / settings->partitions, WEIR_BUDGET_MIN) / 8;

		settings->max_record = MIN(settings->max_record, eighth);
	}
	config = config_of(settings);
	if (!(given & WEIR_SET_BUDGET))
		settings->budget = MAX(settings->budget,
				       4 * weir_config_record_room(&config) * config.partitions);
	name_owner(&desired->holds, settings->uid);
	name_owner(&desired->followers, settings->uid);
}

bool desired_is_valid(const struct desired *desired, char *why, size_t size)
{
	struct weir_config config = config_of(&desired->settings);

	return weir_config_valid(&config, why, size);
}
