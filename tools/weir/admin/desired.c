// SPDX-License-Identifier: GPL-2.0
/* A topic's settings as a whole: presets, defaults and the module's rules. */
#include <sys/param.h>

#include <weir/settings.h>

#include "settings.h"

void draft_init(struct draft *draft)
{
	*draft = (struct draft){
		.settings = WEIR_INIT(weir_settings, .holds = draft->holds.groups,
				      .followers = draft->followers.groups,
				      .grants = draft->grants),
	};
}

static void name_owner(struct group_list *list, uint32_t owner)
{
	for (uint32_t i = 0; i < WEIR_HOLDS_MAX; i++)
		if (list->groups[i].uid == WEIR_TOPIC_OWNER)
			list->groups[i].uid = owner;
}

void draft_copy(struct draft *draft, const struct topic *topic)
{
	draft->settings = topic->settings;
	draft->settings.holds = draft->holds.groups;
	draft->settings.followers = draft->followers.groups;
	draft->settings.grants = draft->grants;
	draft->settings.hold_count = 0;
	for (uint32_t i = 0; i < topic->settings.hold_count; i++)
		draft_add_hold(draft, topic->holds[i].group, topic->holds[i].uid);
	draft->settings.follower_count = 0;
	for (uint32_t i = 0; i < topic->settings.follower_count; i++)
		draft_add_follower(draft, topic->followers[i].group, topic->followers[i].uid);
	memcpy(draft->grants, topic->grants, sizeof(draft->grants));
}

void draft_add_preset(struct draft *draft)
{
	/* What a preset does not turn on it turns off, or alter would mix two presets. */
	const uint32_t governed = WEIR_TOPIC_MEMORY | WEIR_TOPIC_COMPRESS | WEIR_TOPIC_DROP |
				  WEIR_TOPIC_HOLD_READERS | WEIR_TOPIC_FREE_FINISHED;
	struct weir_settings *settings = &draft->settings;
	struct weir_settings preset = WEIR_INIT(weir_settings, .set = settings->set,
						.partitions = settings->partitions,
						.max_record = settings->max_record);
	uint32_t open = ~(settings->flags | settings->clear_flags);

	if (!draft->preset || weir_settings_preset(&preset, draft->preset))
		return;
	if (!(settings->set & WEIR_SET_WHEN_FULL))
		settings->when_full = preset.when_full;
	settings->set |= WEIR_SET_WHEN_FULL;
	if (preset.set & ~settings->set & WEIR_SET_BUDGET) {
		settings->budget = preset.budget;
		settings->set |= WEIR_SET_BUDGET;
	}

	if (settings->clear_flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_NO_CHECKSUM;
	if (settings->flags & WEIR_TOPIC_MEMORY)
		preset.flags &= ~WEIR_TOPIC_COMPRESS;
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

/* As weir_config_new() does in the module. The apply suite holds the two together. */
void draft_add_defaults(struct draft *draft)
{
	struct weir_settings *settings = &draft->settings;
	uint32_t given = settings->set;
	struct weir_config config;

	for (const struct setting *setting = all_settings; setting->name; setting++)
		setting_default(setting, draft);
	if (!(given & WEIR_SET_MAX_RECORD)) {
		uint64_t eighth = MAX(settings->budget / settings->partitions, WEIR_BUDGET_MIN) / 8;

		settings->max_record = MIN(settings->max_record, eighth);
	}
	config = config_of(settings);
	if (!(given & WEIR_SET_BUDGET))
		settings->budget = MAX(settings->budget,
				       4 * weir_config_record_room(&config) * config.partitions);
	name_owner(&draft->holds, settings->uid);
	name_owner(&draft->followers, settings->uid);
}

bool draft_is_valid(const struct draft *draft, char *why, size_t size)
{
	struct weir_config config = config_of(&draft->settings);

	return weir_config_valid(&config, why, size);
}
