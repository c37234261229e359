/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_REPLAY_H
#define WEIR_REPLAY_H

#include <linux/path.h>

#include "config.h"

/* Sets @needed if the store has a journal. */
int weir_replay_needed(const struct path *root, bool *needed, struct weir_reason *why);
/*
 * Apply what the journal holds to the topics, which are loaded and have no client yet.
 * -EIO or -EBADMSG if some of it is unreadable or damaged, unless @accept_loss.
 */
int weir_replay(const struct path *root, bool accept_loss, struct weir_reason *why);

#endif /* WEIR_REPLAY_H */
