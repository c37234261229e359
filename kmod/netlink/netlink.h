/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_NETLINK_H
#define WEIR_NETLINK_H

#include <linux/weir_netlink.h>
#include <net/genetlink.h>

struct weir_group_offsets;
struct weir_partition;
struct weir_quota;
struct weir_reason;
struct weir_request;
struct weir_store_status;
struct weir_sender_stats;
struct weir_topic;

int weir_netlink_init(void);
void weir_netlink_exit(void);

/* In requester.c. @skb and @header are a request's. */

/*
 * A set-user-id program can be made to write to another's socket, or to read from it and so
 * continue its dump. So whoever opened the socket must pass each check too.
 */
bool weir_both_pass(const struct sk_buff *skb, bool (*check)(void *what), void *what);
/* Note in @request which user without CAP_SYS_ADMIN is asking. */
int weir_requester_identify(const struct sk_buff *skb, struct weir_request *request);
/* Unless this fails, a worker carries out @request and acknowledges it. */
int weir_requester_submit(const struct sk_buff *skb, const struct nlmsghdr *header,
			  struct weir_request *request);
/* Acknowledge a request. A worded reason is too long for the buffer in netlink's own extack. */
void weir_requester_ack(struct sk_buff *skb, const struct nlmsghdr *header, int err,
			const struct weir_reason *why);

/* In report.c: a message's attributes. Each gives -EMSGSIZE if they do not fit. */

int weir_report_store(struct sk_buff *skb, const struct weir_store_status *status);
int weir_report_settings(struct sk_buff *skb, struct weir_topic *topic);
/* The settings, and the counts of its records. */
int weir_report_topic(struct sk_buff *skb, struct weir_topic *topic);
/* May also give -ENOMEM. */
int weir_report_quota(struct sk_buff *skb, const struct weir_quota *quota);
int weir_report_partition(struct sk_buff *skb, struct weir_partition *part);
int weir_report_sender(struct sk_buff *skb, const struct weir_topic *topic,
		       const struct weir_sender_stats *stats);
int weir_report_gpart(struct sk_buff *skb, struct weir_group_offsets *offsets,
		      struct weir_partition *part);
/* The first member from @id on, which then names it; -ENOENT if there is none. */
int weir_report_member(struct sk_buff *skb, struct weir_group_offsets *offsets, u64 *id);

#endif /* WEIR_NETLINK_H */
