// SPDX-License-Identifier: MIT
/* Subscriptions and saved groups, to and from bytes. */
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

bool saved_group_decode(struct arena *arena, struct bytes value, struct saved_group *saved)
{
	return value.data && !wire_decode(arena, &value, saved_group_layout(), version_0, saved);
}

struct bytes saved_group_encode(struct arena *arena, const struct saved_group *saved)
{
	struct wire_output output = wire_encode(arena, 0, saved_group_layout(), version_0, saved);

	return (struct bytes){ output.pieces->iov_base, output.length };
}
