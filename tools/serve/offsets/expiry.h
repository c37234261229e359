/* SPDX-License-Identifier: MIT */
/* When a group's offsets expire, as the user's state has it. Groups go by the kernel's names. */
#ifndef WEIR_SERVE_EXPIRY_H
#define WEIR_SERVE_EXPIRY_H

#include "../base/bytes.h"

bool expiry_is_set(const char *group);
bool expiry_is_due(const char *group);
/* The id of a group whose name is a digest, or null. It lasts as bytes from state_get() do. */
struct bytes expiry_group_id(const char *group);
/*
 * Keep the offsets for the configured time from now, or for @keep_ms if that is longer. Returns
 * whether that took a state_put(), which then calls @done.
 */
bool expiry_postpone(struct bytes group_id, int64_t keep_ms, void (*done)(int error, void *context),
		     void *context);

#endif /* WEIR_SERVE_EXPIRY_H */
