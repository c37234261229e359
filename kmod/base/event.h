/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_EVENT_H
#define WEIR_EVENT_H

#include <linux/types.h>
#include <linux/uidgid.h>
#include <linux/weir_netlink.h>

struct genl_family;

struct weir_event {
	enum weir_event_type type;
	const char *topic;
	bool has_partition; /* so @partition and @offset count */
	u32 partition;
	const char *group;
	kuid_t uid; /* the group's */
	u64 offset;
	u64 count;
	pid_t pid;
	int error;
};

/* Set the netlink family that events are sent through. NULL stops them. */
void weir_events_through(struct genl_family *registered);
/* Never sleeps. */
void weir_event_send(const struct weir_event *event);

/* The fields of an event that concerns the partition @part. */
#define WEIR_EVENT_AT(part) \
	.topic = (part)->topic->name, .has_partition = true, .partition = (part)->index

#define weir_event(what, ...) \
	weir_event_send(&(struct weir_event){ .type = WEIR_EVENT_##what, __VA_ARGS__ })

#endif /* WEIR_EVENT_H */
