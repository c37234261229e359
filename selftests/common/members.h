/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test groups and queues. */
#ifndef COMMON_MEMBERS_H
#define COMMON_MEMBERS_H

#include "check.h"
#include "client.h"

#define GROUP "team"
#define OWN_USER (~0U)
/* Settings that declare GROUP. */
#define DECLARED                                      \
	.hold_count = 1, .holds = &(struct weir_hold) \
	{                                             \
		GROUP, WEIR_TOPIC_OWNER               \
	}

#define REFUSED(error, fd, command, type, ...) \
	CHECK_EQ(error, ERRNO(ioctl(fd, command, &(struct type){ __VA_ARGS__ })))
#define MEMBER(topic, ...) CONSUMER(topic, .group = GROUP, __VA_ARGS__)
#define WORKER(topic, ...) MEMBER(topic, .sharing = WEIR_SHARE_QUEUE, __VA_ARGS__)
/* A lease that never runs out in a test. */
#define LONG_MS (10 * TIMEOUT_MS)

/* Where root's @group stands in a partition. Its name is NULL if there is no such group. */
struct weir_group_status group_place(const struct topic *topic, const char *group,
				     uint32_t partition);
/* Add @count records to a partition, each numbered by its offset. */
void add_numbers(const struct topic *topic, uint32_t partition, uint64_t count);
/* A copy of the one record that the next poll gives. */
struct weir_record next_record(struct weir_consumer *consumer);
/* The next poll gives @error for this loss. */
void expect_gap(struct weir_consumer *consumer, int error, uint64_t first, uint64_t count);

#endif /* COMMON_MEMBERS_H */
