/* SPDX-License-Identifier: MIT */
/* Forgetting all of a listed group's offsets, for the rest of offsets/. */
#ifndef WEIR_SERVE_OFFSETS_LIST_H
#define WEIR_SERVE_OFFSETS_LIST_H

#include "commit.h"
#include "offsets.h"

/* As offsets_delete_group(), with CHANGE_FORGET or CHANGE_EXPIRE. */
void forget_group(const struct stored_group *group, enum change_type type,
		  void (*done)(int16_t error, void *context), void *context);

#endif /* WEIR_SERVE_OFFSETS_LIST_H */
