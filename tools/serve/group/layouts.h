/* SPDX-License-Identifier: MIT */
/* The C structs of layouts.def. */
#ifndef WEIR_SERVE_GROUP_LAYOUTS_H
#define WEIR_SERVE_GROUP_LAYOUTS_H

#include "../wire/messages.h"

#define TABLE "../group/layouts.def"
#include "../wire/structs.def"

/* False, with no topics, unless @metadata is a consumer's subscription. They point into it. */
bool subscription_decode(struct arena *arena, struct bytes protocol_type, struct bytes metadata,
			 struct subscription *subscription);
struct bytes assignment_encode(struct arena *arena, const struct assignment *assignment);

bool saved_group_decode(struct arena *arena, struct bytes value, struct saved_group *saved);
struct bytes saved_group_encode(struct arena *arena, const struct saved_group *saved);

#endif /* WEIR_SERVE_GROUP_LAYOUTS_H */
