/* SPDX-License-Identifier: MIT */
/* The kernel membership of groups that have Kafka members, for the rest of offsets/. */
#ifndef WEIR_SERVE_OFFSETS_MEMBER_H
#define WEIR_SERVE_OFFSETS_MEMBER_H

#include "../topic/topic.h"

bool group_has_joined(const char *group);
/* If the group subscribes to @topic and lost it, as when the store stopped, subscribe again. */
void group_resubscribe(const char *group, struct topic *topic);

#endif /* WEIR_SERVE_OFFSETS_MEMBER_H */
