// SPDX-License-Identifier: MIT
/*
 * When a group's offsets expire. The state's entry is that time, and then the group's id if its
 * name is a digest.
 */
#include <endian.h>
#include <sys/param.h>

#include "../../common/system.h"
#include "../base/config.h"
#include "../state/state.h"
#include "expiry.h"
#include "names.h"

/* The time is set later than need be by this part of the period, so that it seldom needs a put. */
#define SLACK_DIVISOR 100
#define KEEP_MAX_MS (INT64_MAX / 4)

static int64_t now_ms(void)
{
	return wall_time() / NS_PER_MS;
}

/* In milliseconds since 1970, or 0 if none is set. */
static int64_t expiry_of(const char *group)
{
	struct bytes value = state_get(STATE_EXPIRY, bytes_of(group));
	uint64_t time = 0;

	if (value.length >= sizeof(time))
		memcpy(&time, value.data, sizeof(time));
	return (int64_t)le64toh(time);
}

bool expiry_is_set(const char *group)
{
	return expiry_of(group);
}

bool expiry_is_due(const char *group)
{
	return expiry_is_set(group) && expiry_of(group) <= now_ms();
}

struct bytes expiry_group_id(const char *group)
{
	struct bytes value = state_get(STATE_EXPIRY, bytes_of(group));

	if (value.length <= sizeof(uint64_t))
		return (struct bytes){};
	return (struct bytes){ value.data + sizeof(uint64_t), value.length - sizeof(uint64_t) };
}

bool expiry_postpone(struct bytes group_id, int64_t keep_ms, void (*done)(int error, void *context),
		     void *context)
{
	int64_t keep = MIN(MAX(keep_ms, config.offsets_retention_ms), KEEP_MAX_MS);
	uint64_t time = htole64(now_ms() + keep + keep / SLACK_DIVISOR);
	struct group_name name = group_name_of(group_id);
	size_t id_length = name.is_digest ? group_id.length : 0;
	char *value;

	if (expiry_of(name.text) >= now_ms() + keep)
		return false;
	value = must(malloc(sizeof(time) + id_length));
	memcpy(mempcpy(value, &time, sizeof(time)), group_id.data ?: "", id_length);
	state_put(STATE_EXPIRY, bytes_of(name.text),
		  (struct bytes){ value, sizeof(time) + id_length }, done, context);
	free(value);
	return true;
}
