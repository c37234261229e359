/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_ATTRIBUTES_H
#define WEIR_ATTRIBUTES_H

#include <linux/weir_netlink.h>
#include <net/genetlink.h>

/* Add WEIR_A_@set_@name to the message in skb. */
#define put_u32(set, name, value) nla_put_u32(skb, WEIR_A_##set##_##name, value)
#define put_u64(set, name, value) \
	nla_put_u64_64bit(skb, WEIR_A_##set##_##name, value, WEIR_A_##set##_PAD)

#endif /* WEIR_ATTRIBUTES_H */
