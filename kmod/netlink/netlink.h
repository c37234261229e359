/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_NETLINK_H
#define WEIR_NETLINK_H

#include <linux/weir_netlink.h>
#include <net/genetlink.h>

struct weir_group_offsets;
struct weir_partition;
struct weir_store_status;
struct weir_sender_stats;
struct weir_topic;

int weir_netlink_init(void);
void weir_netlink_exit(void);

/* In report.c: a message's attributes. Each gives -EMSGSIZE if they do not fit. */

int weir_report_store(struct sk_buff *skb, const struct weir_store_status *status);
int weir_report_topic(struct sk_buff *skb, struct weir_topic *topic);
int weir_report_partition(struct sk_buff *skb, struct weir_partition *part);
int weir_report_sender(struct sk_buff *skb, const struct weir_topic *topic,
		       const struct weir_sender_stats *stats);
int weir_report_gpart(struct sk_buff *skb, struct weir_group_offsets *offsets,
		      struct weir_partition *part);
/* The first member from @id on, which then names it; -ENOENT if there is none. */
int weir_report_member(struct sk_buff *skb, struct weir_group_offsets *offsets, u64 *id);

#endif /* WEIR_NETLINK_H */
