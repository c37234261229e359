/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_REPLAY_H
#define WEIR_REPLAY_H

#include <linux/path.h>

#include "config.h"

/* Apply what the journal holds to the topics, which are loaded and have no client yet. */
int weir_replay(const struct path *root, struct weir_reason *why);

#endif /* WEIR_REPLAY_H */
