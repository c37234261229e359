// SPDX-License-Identifier: GPL-2.0
/* Telling netlink's listeners what has happened. */

#include "base/attributes.h"
#include "base/event.h"

#define EVENT_SIZE 768

/* At unload, topics outlast the netlink family, and must then send no events. */
static DEFINE_RWLOCK(family_lock);
static struct genl_family *family;

void weir_events_through(struct genl_family *registered)
{
	write_lock(&family_lock);
	family = registered;
	write_unlock(&family_lock);
}

static int describe(struct sk_buff *skb, const struct weir_event *event)
{
	if (put_u32(EVENT, TYPE, event->type) || put_u64(EVENT, TIME, ktime_get_real_ns()) ||
	    (event->topic && nla_put_string(skb, WEIR_A_EVENT_TOPIC, event->topic)) ||
	    (event->has_partition && put_u32(EVENT, PARTITION, event->partition)) ||
	    (event->has_partition && put_u64(EVENT, OFFSET, event->offset)) ||
	    (event->group && (nla_put_string(skb, WEIR_A_EVENT_GROUP, event->group) ||
			      put_u32(EVENT, UID, from_kuid(&init_user_ns, event->uid)))) ||
	    (event->count && put_u64(EVENT, COUNT, event->count)) ||
	    (event->pid && put_u32(EVENT, PID, event->pid)) ||
	    (event->error && put_u32(EVENT, ERROR, event->error)))
		return -EMSGSIZE;
	return 0;
}

void weir_event_send(const struct weir_event *event)
{
	struct sk_buff *skb = NULL;
	void *header = NULL;

	/* An anonymous topic has an empty name, and no events. */
	if (event->has_partition && !event->topic[0])
		return;
	read_lock(&family_lock);
	if (family && genl_has_listeners(family, &init_net, 0)) {
		skb = genlmsg_new(EVENT_SIZE, GFP_NOWAIT | __GFP_NOWARN);
		header = skb ? genlmsg_put(skb, 0, 0, family, 0, WEIR_CMD_EVENT) : NULL;
		if (header && !describe(skb, event)) {
			genlmsg_end(skb, header);
			genlmsg_multicast(family, skb, 0, 0, GFP_NOWAIT | __GFP_NOWARN);
		} else {
			nlmsg_free(skb);
			genl_set_err(family, &init_net, 0, 0, -ENOBUFS);
		}
	}
	read_unlock(&family_lock);
}
