/* SPDX-License-Identifier: MIT */
/* How a state topic is recognized, and what it can hold. Inline, for "weir doctor" too. */
#ifndef WEIR_SERVE_STATE_NAME_H
#define WEIR_SERVE_STATE_NAME_H

#include "../../common/util.h"

/* A name is a quota's prefix, this mark, the uid, and perhaps a dot and a random number. */
#define STATE_MARK "__weir_serve."

/* False if @name is not that of any user's state topic. */
static inline bool state_topic_user(const char *name, uint32_t *uid)
{
	const char *at = strstr(name, STATE_MARK);
	char digits[sizeof("4294967295")];
	size_t length;

	if (!at)
		return false;
	at += strlen(STATE_MARK);
	*uid = strtoul(at, NULL, 10);
	length = snprintf(digits, sizeof(digits), "%u", *uid);
	return !strncmp(at, digits, length) && (!at[length] || at[length] == '.');
}

/* Only root can forge an owner or a creator. */
static inline bool state_topic_belongs_to(uint32_t uid, const struct weir_settings *settings,
					  uint32_t creator)
{
	return settings->uid == uid && (!creator || creator == uid);
}

static inline bool state_topic_is_as_made(const struct weir_settings *settings)
{
	uint32_t kind = settings->flags & (WEIR_TOPIC_COMPACT | WEIR_TOPIC_MEMORY);

	return settings->mode == 0600 && !settings->grant_count && kind == WEIR_TOPIC_COMPACT &&
	       !settings->retain_ms;
}

/* Compaction needs half of the budget. With that kept free, a full map still takes replacements. */
static inline uint64_t state_room(uint64_t budget)
{
	return budget / 2;
}

#endif /* WEIR_SERVE_STATE_NAME_H */
