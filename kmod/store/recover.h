/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_RECOVER_H
#define WEIR_RECOVER_H

struct weir_partition;
struct weir_topic;

/*
 * Rebuild the rings of a topic whose settings have been read, before any client
 * can see it. Every segment ends up sealed, and every partition paused. Without
 * @clean, or if the topic was restored from a copy, epochs rise.
 */
int weir_recover(struct weir_topic *topic, bool clean);
/*
 * Keep a partition out of service, once its ring is released. Its files stay as
 * they are, and the next load takes the stop for unclean and tries again.
 */
void weir_recover_set_aside(struct weir_partition *part);
/* Before clients get in: wait until no later restore can take the same epoch from the clock. */
void weir_recover_finish(void);

#endif /* WEIR_RECOVER_H */
