// SPDX-License-Identifier: GPL-2.0
/* Reading and printing a quota's settings. */
#include <weir/quota.h>

#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/text.h"
#include "../../common/usage.h"
#include "quota_settings.h"

const char *const quota_keys[] = { "size", "prefix", "topics", "partitions", "creations", NULL };

void desired_quota_init(struct desired_quota *desired)
{
	*desired = (struct desired_quota){
		.settings = WEIR_INIT(weir_quota_settings, .prefix = desired->prefix,
				      .topics = WEIR_QUOTA_DEFAULT_TOPICS,
				      .partitions = WEIR_QUOTA_DEFAULT_PARTITIONS,
				      .creations = WEIR_QUOTA_DEFAULT_CREATIONS),
	};
}

void quota_take(struct desired_quota *desired, enum quota_key key, const char *option,
		const char *text)
{
	struct weir_quota_settings *settings = &desired->settings;

	if (key == QUOTA_SIZE) {
		settings->budget = parse_size(option, text, WEIR_QUOTA_SIZE_MAX);
		settings->set |= WEIR_QUOTA_SET_BUDGET;
	} else if (key == QUOTA_PREFIX) {
		if (!weir_prefix_valid(text, strlen(text) + 1))
			usage_error("%s takes up to %u %s, not '%s'", option, WEIR_NAME_MAX,
				    "letters, digits, dots, underscores and hyphens", text);
		strcpy(desired->prefix, text);
		settings->set |= WEIR_QUOTA_SET_PREFIX;
	} else if (key == QUOTA_TOPICS) {
		settings->topics = parse_number(option, text, 0, UINT32_MAX);
		settings->set |= WEIR_QUOTA_SET_TOPICS;
	} else if (key == QUOTA_PARTITIONS) {
		settings->partitions = parse_number(option, text, 0, UINT32_MAX);
		settings->set |= WEIR_QUOTA_SET_PARTITIONS;
	} else {
		settings->creations = parse_number(option, text, 0, UINT32_MAX);
		settings->set |= WEIR_QUOTA_SET_CREATIONS;
	}
}

uint32_t parse_quota_user(const char *option, const char *text)
{
	uint32_t uid = parse_user(option, text);

	if (!uid)
		usage_error("root needs no quota");
	return uid;
}

static char *exact_size(uint64_t bytes)
{
	for (const struct unit *unit = size_units; bytes && unit->name; unit++)
		if (unit->scale > 1 && bytes % unit->scale == 0)
			return format_text("%" PRIu64 "%s", bytes / unit->scale, unit->name);
	return format_text("%" PRIu64, bytes);
}

char *quota_text(const struct weir_quota_settings *settings, enum quota_key key)
{
	if (key == QUOTA_SIZE)
		return exact_size(settings->budget);
	if (key == QUOTA_PREFIX)
		return must(strdup(settings->prefix));
	if (key == QUOTA_TOPICS)
		return format_text("%u", settings->topics);
	return format_text("%u",
			   key == QUOTA_PARTITIONS ? settings->partitions : settings->creations);
}
