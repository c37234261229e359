/* SPDX-License-Identifier: GPL-2.0 */
/* A topic that a command keeps for its user, and makes when it first needs it. */
#ifndef WEIR_ADMIN_OWN_TOPIC_H
#define WEIR_ADMIN_OWN_TOPIC_H

#include "../../common/util.h"

/*
 * The name of the caller's topic for @purpose, which is made with @settings if it is missing. The
 * caller frees it. NULL after a message, which offers @option as another way.
 */
char *find_own_topic(const char *purpose, struct weir_settings settings, const char *option);

#endif /* WEIR_ADMIN_OWN_TOPIC_H */
