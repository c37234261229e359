/* SPDX-License-Identifier: GPL-2.0 */
/* One interface to every way of writing to a topic. The records are those of send_numbered(). */
#ifndef STORAGE_WRITER_H
#define STORAGE_WRITER_H

#include "common/client.h"

#define WRITER_RECORD 1000

enum write_path {
	BY_STAGING,
	BY_WRITE,
	BY_O_SYNC,
	BY_DIRECT,
	WRITE_PATHS
};

struct writer {
	struct weir_producer *producer;
	int fd;
	enum write_path way;
	uint32_t acks;
};

struct writer writer_open(const struct topic *topic, enum write_path way, enum weir_acks acks);
void writer_close(struct writer *writer);
/* These return 0 or a negative errno. Hand a record over, wait for the acks level, or both. */
int writer_send(struct writer *writer, uint64_t number);
int writer_wait(struct writer *writer);
int writer_put(struct writer *writer, uint64_t number);

/* Partition 0 ends at @end, and each record in it is numbered by its offset. */
void expect_ring(const struct topic *topic, uint64_t end);

#endif /* STORAGE_WRITER_H */
