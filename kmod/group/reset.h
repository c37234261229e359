/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RESET_H
#define WEIR_RESET_H

#include "topic.h"

/* WEIR_IOC_RESET. */
int weir_reset(struct weir_topic *topic, const struct weir_reset *reset);

#endif /* WEIR_RESET_H */
