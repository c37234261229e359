// SPDX-License-Identifier: MIT
/* Subscriptions, assignments and saved groups, to and from bytes. */
#include "layouts.h"

#define TABLE "../group/layouts.def"
#include "../wire/layouts.def"

static const struct wire_version version_0;

bool subscription_decode(struct arena *arena, struct bytes protocol_type, struct bytes metadata,
			 struct subscription *subscription)
{
	if (bytes_are(protocol_type, "consumer") &&
	    !wire_decode(arena, &metadata, subscription_layout(), version_0, subscription))
		return true;
	*subscription = (struct subscription){};
	return false;
}

struct bytes assignment_encode(struct arena *arena, const struct assignment *assignment)
{
	return wire_encode_bytes(arena, assignment_layout(), assignment);
}

bool saved_group_decode(struct arena *arena, struct bytes value, struct saved_group *saved)
{
	return value.data && !wire_decode(arena, &value, saved_group_layout(), version_0, saved);
}

struct bytes saved_group_encode(struct arena *arena, const struct saved_group *saved)
{
	return wire_encode_bytes(arena, saved_group_layout(), saved);
}
