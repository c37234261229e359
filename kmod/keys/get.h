/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEY_GET_H
#define WEIR_KEY_GET_H

#include "topic/topic.h"

/* WEIR_IOC_GET. Its buffers are charged to @user. */
int weir_key_get(struct weir_topic *topic, struct weir_user *user, struct weir_get *get);

#endif /* WEIR_KEY_GET_H */
