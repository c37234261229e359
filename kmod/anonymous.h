/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ANONYMOUS_H
#define WEIR_ANONYMOUS_H

#include "topic.h"

/* Fills in the two descriptors. */
int weir_anonymous_create(const struct weir_anonymous *args);

#endif /* WEIR_ANONYMOUS_H */
