/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RECOVER_H
#define WEIR_RECOVER_H

struct weir_topic;

/*
 * Rebuild the rings of a topic whose settings have been read, before any client
 * can see it. Every segment ends up sealed, and every partition paused. Without
 * @clean, epochs rise.
 */
int weir_recover(struct weir_topic *topic, bool clean);

#endif /* WEIR_RECOVER_H */
