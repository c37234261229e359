/* SPDX-License-Identifier: GPL-2.0 */
/* A quota's settings as they are typed: options of quota, and keys for apply. */
#ifndef WEIR_ADMIN_QUOTA_SETTINGS_H
#define WEIR_ADMIN_QUOTA_SETTINGS_H

#include "../../common/util.h"

enum quota_key {
	QUOTA_SIZE,
	QUOTA_PREFIX,
	QUOTA_TOPICS,
	QUOTA_PARTITIONS,
	QUOTA_CREATIONS,
	QUOTA_KEYS
};

/* The options' names, and then NULL. */
extern const char *const quota_keys[];

/* It points into itself, so it must not move. */
struct desired_quota {
	struct weir_quota_settings settings;
	char prefix[WEIR_NAME_MAX + 1];
};

/* Start with the defaults of a new quota, and none of them set. */
void desired_quota_init(struct desired_quota *desired);
/* A bad value is a usage_error() that names @option. */
void quota_take(struct desired_quota *desired, enum quota_key key, const char *option,
		const char *text);
/* Likewise. Root needs no quota, and can have none. */
uint32_t parse_quota_user(const char *option, const char *text);
/* As it would be typed, and equal for equal values. The caller frees it. */
char *quota_text(const struct weir_quota_settings *settings, enum quota_key key);

#endif /* WEIR_ADMIN_QUOTA_SETTINGS_H */
