/* SPDX-License-Identifier: GPL-2.0 */
/* One interface to every way of writing to a topic. The records are those of send_numbered(). */
#ifndef COMMON_INLET_H
#define COMMON_INLET_H

#include "client.h"

#define INLET_RECORD 1000

enum inlet_way {
	BY_STAGING,
	BY_WRITE,
	BY_O_SYNC,
	BY_DIRECT,
	INLET_WAYS
};

struct inlet {
	struct weir_producer *producer;
	int fd;
	enum inlet_way way;
	uint32_t acks;
};

struct inlet inlet_open(const struct topic *topic, enum inlet_way way, enum weir_acks acks);
void inlet_close(struct inlet *inlet);
/* These return 0 or a negative errno. Hand a record over, wait for the acks level, or both. */
int inlet_send(struct inlet *inlet, uint64_t number);
int inlet_wait(struct inlet *inlet);
int inlet_put(struct inlet *inlet, uint64_t number);

/* Partition 0 ends at @end, and each record in it is numbered by its offset. */
void expect_ring(const struct topic *topic, uint64_t end);

#endif /* COMMON_INLET_H */
