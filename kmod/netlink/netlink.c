// SPDX-License-Identifier: GPL-2.0
/* The generic netlink family, which include/uapi/weir.yaml describes. */

#include <linux/module.h>

#include "base/attributes.h"
#include "base/event.h"
#include "base/user.h"
#include "group/offsets.h"
#include "netlink/netlink.h"
#include "store/catalog.h"
#include "store/node.h"
#include "store/store.h"

/* With every declared group and grant, and the longest annotation. */
#define TOPIC_SIZE (7168 + WEIR_ANNOTATION_SIZE)

static struct genl_family family;

/* The ynl suite holds these policies to the spec's types, lengths and ranges. */
static const struct nla_policy store_policy[] = {
	[WEIR_A_STORE_PATH] = { .type = NLA_NUL_STRING, .len = PATH_MAX - 1 },
	[WEIR_A_STORE_ACCEPT_LOSS] = { .type = NLA_FLAG },
	[WEIR_A_STORE_RESTORED] = { .type = NLA_FLAG },
};

static const struct nla_policy hold_policy[] = {
	[WEIR_A_HOLD_GROUP] = { .type = NLA_NUL_STRING },
	[WEIR_A_HOLD_UID] = { .type = NLA_U32 },
};

static const struct nla_policy grant_policy[] = {
	[WEIR_A_GRANT_UID] = { .type = NLA_U32 },
	[WEIR_A_GRANT_GID] = { .type = NLA_U32 },
	[WEIR_A_GRANT_ACCESS] = NLA_POLICY_RANGE(NLA_U32, 1, WEIR_ACCESS_UNSET),
};

#define NUMBER_POLICY(ctype, field, attribute, ...) \
	[attribute] = { .type = sizeof(ctype) == sizeof(u64) ? NLA_U64 : NLA_U32 },

/* Names and ranges are checked later, where the refusal can say what would do. */
static const struct nla_policy topic_policy[WEIR_A_TOPIC_MAX + 1] = {
	[WEIR_A_TOPIC_NAME] = { .type = NLA_NUL_STRING },
	[WEIR_A_TOPIC_FLAGS] = { .type = NLA_U32 },
	[WEIR_A_TOPIC_FLAGS_MASK] = { .type = NLA_U32 },
	[WEIR_A_TOPIC_HOLD] = NLA_POLICY_NESTED(hold_policy),
	[WEIR_A_TOPIC_GRANT] = NLA_POLICY_NESTED(grant_policy),
	[WEIR_A_TOPIC_FOLLOWER] = NLA_POLICY_NESTED(hold_policy),
	[WEIR_A_TOPIC_DISCARD] = { .type = NLA_FLAG },
	[WEIR_A_TOPIC_ANNOTATION] = { .type = NLA_NUL_STRING, .len = WEIR_ANNOTATION_SIZE - 1 },
	WEIR_NUMBERS(NUMBER_POLICY)
};

static const struct nla_policy partition_policy[] = {
	[WEIR_A_PARTITION_TOPIC] = { .type = NLA_NUL_STRING },
};

static const struct nla_policy trim_policy[] = {
	[WEIR_A_TRIM_TOPIC] = { .type = NLA_NUL_STRING },
	[WEIR_A_TRIM_PARTITION] = { .type = NLA_U32 },
	[WEIR_A_TRIM_WHENCE] = { .type = NLA_U32 },
	[WEIR_A_TRIM_VALUE] = { .type = NLA_U64 },
};

/* Every request that changes a topic has its name in the same place. */
static_assert((int)WEIR_A_TRIM_TOPIC == (int)WEIR_A_TOPIC_NAME);

static const struct nla_policy quota_policy[] = {
	[WEIR_A_QUOTA_UID] = { .type = NLA_U32 },
	[WEIR_A_QUOTA_PREFIX] = { .type = NLA_NUL_STRING },
	[WEIR_A_QUOTA_SIZE] = { .type = NLA_U64 },
	[WEIR_A_QUOTA_TOPICS] = { .type = NLA_U32 },
	[WEIR_A_QUOTA_PARTITIONS] = { .type = NLA_U32 },
	[WEIR_A_QUOTA_CREATIONS] = { .type = NLA_U32 },
	[WEIR_A_QUOTA_RENEW] = { .type = NLA_FLAG },
};

static int check_name(const struct nlattr *name, struct netlink_ext_ack *extack)
{
	if (name && weir_name_valid(nla_data(name), nla_len(name)))
		return 0;
	if (name)
		NL_SET_ERR_MSG_ATTR(
			extack, name,
			"a topic's name is 1 to 249 of A-Z a-z 0-9 . _ -, and not . or ..");
	else
		NL_SET_ERR_MSG(extack, "the request names no topic");
	return -EINVAL;
}

static bool may_read(void *what)
{
	const struct weir_topic *topic = what;

	return weir_node_permits(topic->name, topic->minor, MAY_READ);
}

static bool may_use(void *what)
{
	const struct weir_topic *topic = what;

	return may_read(what) || weir_node_permits(topic->name, topic->minor, MAY_WRITE);
}

static struct weir_topic *find_topic(const struct sk_buff *request, const struct nlattr *name,
				     bool (*permitted)(void *what), struct netlink_ext_ack *extack)
{
	struct weir_topic *topic;
	int err = check_name(name, extack);

	if (err)
		return ERR_PTR(err);
	topic = weir_catalog_by_name(nla_data(name));
	if (!topic) {
		NL_SET_ERR_MSG(extack, "no such topic");
		return ERR_PTR(-ENOENT);
	}
	if (weir_both_pass(request, permitted, topic))
		return topic;
	weir_topic_put(topic);
	NL_SET_ERR_MSG(extack, "no permission to read the topic");
	return ERR_PTR(-EACCES);
}

static u64 take_number(struct nlattr **attrs, int type, struct weir_change *change)
{
	if (!attrs[type])
		return 0;
	change->given |= BIT_ULL(type);
	return topic_policy[type].type == NLA_U64 ? nla_get_u64(attrs[type]) :
						    nla_get_u32(attrs[type]);
}

static void parse_change(struct nlattr **attrs, struct weir_change *change)
{
	struct weir_config *to = &change->to;

	weir_for_each_number(number)
		weir_number_set(number, to, take_number(attrs, number->attribute, change));
	to->flags = take_number(attrs, WEIR_A_TOPIC_FLAGS, change);
	change->discard = nla_get_flag(attrs[WEIR_A_TOPIC_DISCARD]);
	change->flags_mask = attrs[WEIR_A_TOPIC_FLAGS_MASK] ?
				     nla_get_u32(attrs[WEIR_A_TOPIC_FLAGS_MASK]) :
				     to->flags;
}

static int parse_holds(struct genl_info *info, struct weir_request *request)
{
	struct weir_holds *holds = &request->holds;
	struct nlattr *nest;
	int left;

	nlmsg_for_each_attr(nest, info->nlhdr, GENL_HDRLEN, left) {
		bool follower = nla_type(nest) == WEIR_A_TOPIC_FOLLOWER;
		struct nlattr *name, *uid;

		if (!follower && nla_type(nest) != WEIR_A_TOPIC_HOLD)
			continue;
		request->change.given |= BIT_ULL(nla_type(nest));
		request->change.to.holds = holds;
		if (!nla_len(nest))
			continue;
		name = nla_find_nested(nest, WEIR_A_HOLD_GROUP);
		uid = nla_find_nested(nest, WEIR_A_HOLD_UID);
		if (!name || !weir_name_valid(nla_data(name), nla_len(name)))
			return weir_refuse(
				&request->why, -EINVAL,
				"a group's name is 1 to 249 of A-Z a-z 0-9 . _ -, and not . or ..");
		if (holds->nr == WEIR_HOLDS_MAX)
			return weir_refuse(&request->why, -EINVAL,
					   "a topic declares at most %u groups", WEIR_HOLDS_MAX);
		holds->groups[holds->nr].duty = follower ? WEIR_DUTY_FOLLOW : WEIR_DUTY_HOLD;
		holds->groups[holds->nr].uid = uid ? nla_get_u32(uid) : U32_MAX;
		strscpy(holds->groups[holds->nr++].name, nla_data(name), WEIR_NAME_MAX + 1);
	}
	return 0;
}

static int parse_grants(struct genl_info *info, struct weir_request *request)
{
	struct nlattr *nest;
	int left, nr = 0;

	nlmsg_for_each_attr(nest, info->nlhdr, GENL_HDRLEN, left) {
		struct nlattr *uid, *gid, *access;

		if (nla_type(nest) != WEIR_A_TOPIC_GRANT)
			continue;
		request->change.given |= BIT_ULL(WEIR_A_TOPIC_GRANT);
		if (!nla_len(nest))
			continue;
		uid = nla_find_nested(nest, WEIR_A_GRANT_UID);
		gid = nla_find_nested(nest, WEIR_A_GRANT_GID);
		access = nla_find_nested(nest, WEIR_A_GRANT_ACCESS);
		if (!uid == !gid || !access)
			return weir_refuse(&request->why, -EINVAL,
					   "a grant names one user or one group, and its access");
		if (nr == WEIR_GRANTS_MAX)
			return weir_refuse(&request->why, -EINVAL, "a topic has at most %u grants",
					   WEIR_GRANTS_MAX);
		request->change.to.grants[nr++] = (struct weir_node_grant){ nla_get_u32(uid ?: gid),
									    !uid,
									    nla_get_u32(access) };
	}
	return 0;
}

static int parse_attach(struct nlattr **attrs, struct weir_request *request)
{
	const struct nlattr *path = attrs[WEIR_A_STORE_PATH];

	request->accept_loss = nla_get_flag(attrs[WEIR_A_STORE_ACCEPT_LOSS]);
	request->restored = nla_get_flag(attrs[WEIR_A_STORE_RESTORED]);
	return weir_request_set_path(request, path ? nla_data(path) : NULL);
}

static int parse_trim(struct nlattr **attrs, struct weir_request *request)
{
	struct weir_seek *place = &request->trim_before;

	if (!attrs[WEIR_A_TRIM_WHENCE])
		return weir_refuse(&request->why, -EINVAL,
				   "the request does not say how far to trim");
	place->whence = nla_get_u32(attrs[WEIR_A_TRIM_WHENCE]);
	place->value = attrs[WEIR_A_TRIM_VALUE] ? nla_get_u64(attrs[WEIR_A_TRIM_VALUE]) : 0;
	place->cursor = attrs[WEIR_A_TRIM_PARTITION] ? nla_get_u32(attrs[WEIR_A_TRIM_PARTITION]) :
						       WEIR_ALL_PARTITIONS;
	return 0;
}

static u32 u32_or_zero(const struct nlattr *attr)
{
	return attr ? nla_get_u32(attr) : 0;
}

static int parse_quota(struct nlattr **attrs, struct weir_request *request)
{
	struct weir_quota *to = &request->quota.to;
	const struct nlattr *prefix;

	to->uid = u32_or_zero(attrs[WEIR_A_QUOTA_UID]);
	if (!to->uid || to->uid == U32_MAX)
		return weir_refuse(&request->why, -EINVAL, "a quota is for a user other than root");
	if (request->operation == WEIR_OP_REMOVE_QUOTA)
		return 0;
	for (int type = 0; type < ARRAY_SIZE(quota_policy); type++)
		request->quota.given |= attrs[type] ? BIT(type) : 0;
	prefix = attrs[WEIR_A_QUOTA_PREFIX];
	if (prefix && !weir_prefix_valid(nla_data(prefix), nla_len(prefix)))
		return weir_refuse(&request->why, -EINVAL,
				   "a prefix is up to 249 of A-Z a-z 0-9 . _ -");
	if (prefix)
		nla_strscpy(to->prefix, prefix, sizeof(to->prefix));
	to->size = attrs[WEIR_A_QUOTA_SIZE] ? nla_get_u64(attrs[WEIR_A_QUOTA_SIZE]) : 0;
	to->topics = u32_or_zero(attrs[WEIR_A_QUOTA_TOPICS]);
	to->partitions = u32_or_zero(attrs[WEIR_A_QUOTA_PARTITIONS]);
	to->creations = u32_or_zero(attrs[WEIR_A_QUOTA_CREATIONS]);
	return 0;
}

static int parse_request(struct genl_info *info, struct weir_request *request)
{
	struct nlattr **attrs = info->attrs;
	int err;

	if (request->operation == WEIR_OP_DETACH)
		return 0;
	if (request->operation == WEIR_OP_ATTACH)
		return parse_attach(attrs, request);
	if (request->operation == WEIR_OP_SET_QUOTA || request->operation == WEIR_OP_REMOVE_QUOTA)
		return parse_quota(attrs, request);
	err = check_name(attrs[WEIR_A_TOPIC_NAME], info->extack);
	if (err)
		return err;
	strscpy(request->name, nla_data(attrs[WEIR_A_TOPIC_NAME]), sizeof(request->name));
	if (request->operation == WEIR_OP_DELETE)
		return 0;
	if (request->operation == WEIR_OP_TRIM)
		return parse_trim(attrs, request);
	parse_change(attrs, &request->change);
	if (attrs[WEIR_A_TOPIC_ANNOTATION]) {
		nla_strscpy(request->annotation, attrs[WEIR_A_TOPIC_ANNOTATION],
			    WEIR_ANNOTATION_SIZE);
		request->change.to.annotation = request->annotation;
		request->change.given |= BIT_ULL(WEIR_A_TOPIC_ANNOTATION);
	}
	return parse_holds(info, request) ?: parse_grants(info, request);
}

/* -EINTR if a worker has the request, and so acknowledges it. */
static int start_change(struct sk_buff *skb, struct genl_info *info, struct weir_request *request)
{
	int err = 0;

	/* GENL_ADMIN_PERM would ask for CAP_NET_ADMIN. */
	if (!netlink_capable(skb, CAP_SYS_ADMIN)) {
		if (request->operation < WEIR_OP_CREATE)
			return weir_refuse(&request->why, -EPERM,
					   "that change needs CAP_SYS_ADMIN");
		err = weir_requester_identify(skb, request);
	}
	err = err ?: parse_request(info, request);
	err = err ?: weir_requester_submit(skb, info->nlhdr, request);
	return err ?: -EINTR;
}

static int change(struct sk_buff *skb, struct genl_info *info)
{
	static const enum weir_operation operations[] = {
		[WEIR_CMD_STORE_ATTACH] = WEIR_OP_ATTACH,
		[WEIR_CMD_STORE_DETACH] = WEIR_OP_DETACH,
		[WEIR_CMD_TOPIC_NEW] = WEIR_OP_CREATE,
		[WEIR_CMD_TOPIC_SET] = WEIR_OP_ALTER,
		[WEIR_CMD_TOPIC_DEL] = WEIR_OP_DELETE,
		[WEIR_CMD_QUOTA_SET] = WEIR_OP_SET_QUOTA,
		[WEIR_CMD_QUOTA_DEL] = WEIR_OP_REMOVE_QUOTA,
		[WEIR_CMD_TOPIC_TRIM] = WEIR_OP_TRIM,
	};
	struct weir_request *request = weir_request_alloc(operations[info->genlhdr->cmd]);
	int err = request ? start_change(skb, info, request) : -ENOMEM;

	if (err && err != -EINTR && request && request->why.text[0]) {
		/* The reason is gone once we return. -EINTR tells netlink not to answer again. */
		weir_requester_ack(skb, info->nlhdr, err, &request->why);
		err = -EINTR;
	} else if (err == -ENOMEM && !info->extack->_msg) {
		GENL_SET_ERR_MSG(info, "the kernel is short of memory");
	}
	weir_request_put(request);
	return err;
}

static int reply(struct genl_info *info, size_t size, int (*fill)(struct sk_buff *skb, void *what),
		 void *what)
{
	struct sk_buff *skb = genlmsg_new(size, GFP_KERNEL);
	void *header = skb ? genlmsg_put_reply(skb, info, &family, 0, info->genlhdr->cmd) : NULL;
	int err = header ? fill(skb, what) : -ENOMEM;

	if (err) {
		nlmsg_free(skb);
		return err;
	}
	genlmsg_end(skb, header);
	return genlmsg_reply(skb, info);
}

/* One message of a dump. */
static int emit(struct sk_buff *skb, struct netlink_callback *cb, u8 cmd,
		int (*fill)(struct sk_buff *skb, void *what), void *what)
{
	void *header = genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq, &family,
				   NLM_F_MULTI, cmd);
	int err = header ? fill(skb, what) : -EMSGSIZE;

	if (err)
		genlmsg_cancel(skb, header);
	else
		genlmsg_end(skb, header);
	return err;
}

static int fill_store(struct sk_buff *skb, void *what)
{
	const struct weir_store_status *status = what;

	if (status->fault.text[0] && nla_put_string(skb, WEIR_A_STORE_FAULT, status->fault.text))
		return -EMSGSIZE;
	return weir_report_store(skb, status);
}

static int fill_topic(struct sk_buff *skb, void *topic)
{
	return weir_report_topic(skb, topic);
}

static int fill_settings(struct sk_buff *skb, void *topic)
{
	return weir_report_settings(skb, topic);
}

static int fill_partition(struct sk_buff *skb, void *part)
{
	return weir_report_partition(skb, part);
}

static int store_get(struct sk_buff *skb, struct genl_info *info)
{
	struct weir_store_status *status = kmalloc(sizeof(*status), GFP_KERNEL);
	int err;

	if (!status)
		return -ENOMEM;
	weir_store_describe(status);
	err = reply(info, strlen(status->path) + SZ_1K, fill_store, status);
	kfree(status);
	return err;
}

static int topic_get(struct sk_buff *skb, struct genl_info *info)
{
	bool whole = info->genlhdr->cmd == WEIR_CMD_TOPIC_GET;
	struct weir_topic *topic = find_topic(skb, info->attrs[WEIR_A_TOPIC_NAME],
					      whole ? may_read : may_use, info->extack);
	int err;

	if (IS_ERR(topic))
		return PTR_ERR(topic);
	err = reply(info, TOPIC_SIZE, whole ? fill_topic : fill_settings, topic);
	weir_topic_put(topic);
	return err;
}

static int topic_dump_start(struct netlink_callback *cb)
{
	if (nlmsg_attrlen(cb->nlh, GENL_HDRLEN)) {
		NL_SET_ERR_MSG(cb->extack, "a dump of topics takes no name");
		return -EINVAL;
	}
	cb->min_dump_alloc = TOPIC_SIZE;
	return 0;
}

/* Resumes by minor number, so a topic that lasts through the dump is given exactly once. */
static int topic_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct weir_topic *topic;
	int err = 0;

	while (!err && (topic = weir_catalog_next(cb->args[0]))) {
		if (weir_both_pass(cb->skb, may_read, topic))
			err = emit(skb, cb, WEIR_CMD_TOPIC_GET, fill_topic, topic);
		if (!err)
			cb->args[0] = topic->minor + 1;
		weir_topic_put(topic);
		cond_resched();
	}
	return skb->len ?: err;
}

static int fill_broken(struct sk_buff *skb, void *what)
{
	const struct weir_broken *broken = what;

	if (nla_put_string(skb, WEIR_A_BROKEN_NAME, broken->name) ||
	    put_u64(BROKEN, ID, broken->id) || put_u32(BROKEN, ERROR, -broken->err) ||
	    nla_put_string(skb, WEIR_A_BROKEN_REASON, broken->why.text))
		return -EMSGSIZE;
	return 0;
}

/* Anyone may ask: a topic's name is no secret, since its node shows it. */
static int broken_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct weir_broken *broken = kmalloc(sizeof(*broken), GFP_KERNEL);
	unsigned long index = cb->args[0];
	int err = broken ? 0 : -ENOMEM;

	while (!err && weir_broken_next(&index, broken)) {
		err = emit(skb, cb, WEIR_CMD_BROKEN_GET, fill_broken, broken);
		if (!err)
			cb->args[0] = ++index;
	}
	kfree(broken);
	return skb->len ?: err;
}

static int fill_quota(struct sk_buff *skb, void *quota)
{
	return weir_report_quota(skb, quota);
}

static bool may_see_quota(void *what)
{
	const struct weir_quota *quota = what;

	return from_kuid(&init_user_ns, current_euid()) == quota->uid ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

static int quota_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct weir_quota quota;
	int err = 0;

	while (!err && weir_quota_next(cb->args[0], &quota)) {
		if (weir_both_pass(cb->skb, may_see_quota, &quota))
			err = emit(skb, cb, WEIR_CMD_QUOTA_GET, fill_quota, &quota);
		if (!err)
			cb->args[0] = quota.uid + 1;
		cond_resched();
	}
	return skb->len ?: err;
}

/*
 * Count what write() has accepted, as a reader would. A user can throttle the appenders of its own
 * topics, and must not hold up root's dumps with that. So after one long wait, the reports on that
 * user's topics show only what has been appended, for a while.
 */
static int await_pending(struct weir_partition *part)
{
	struct weir_user *user = part->topic->user;
	int err;

	if (!user)
		return weir_pending_barrier(part, false);
	if (weir_user_is_slow(user))
		return 0;
	err = weir_pending_barrier_within(part, false, HZ / 2);
	if (err != -ETIMEDOUT)
		return err;
	weir_user_mark_slow(user);
	return 0;
}

static int partition_dump_start(struct netlink_callback *cb)
{
	struct nlattr *attrs[ARRAY_SIZE(partition_policy)];
	struct weir_topic *topic;
	int err = genlmsg_parse(cb->nlh, &family, attrs, ARRAY_SIZE(attrs) - 1, partition_policy,
				cb->extack);

	if (err)
		return err;
	topic = find_topic(cb->skb, attrs[WEIR_A_PARTITION_TOPIC], may_read, cb->extack);
	if (IS_ERR(topic))
		return PTR_ERR(topic);
	cb->args[0] = topic->minor;
	weir_topic_put(topic);
	return 0;
}

static int partition_dump(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct weir_topic *topic = weir_catalog_by_minor(cb->args[0]);
	struct weir_partition *part;
	int err = 0;

	if (!topic)
		return 0;
	while (!err && (part = weir_topic_partition(topic, cb->args[1]))) {
		err = await_pending(part);
		if (!err)
			err = emit(skb, cb, WEIR_CMD_PARTITION_GET, fill_partition, part);
		cb->args[1] += !err;
	}
	weir_topic_put(topic);
	return skb->len ?: err;
}

/* Where a dump of groups, members or senders has got to. */
struct topics_walk {
	struct weir_topic *topic; /* both while a message is filled */
	struct weir_group_offsets *offsets;
	unsigned long serial;
	u64 item; /* a partition, or a member's or a sender's id */
	u32 minor;
};

static int fill_gpart(struct sk_buff *skb, void *context)
{
	struct topics_walk *dump = context;
	struct weir_partition *part = weir_topic_partition(dump->offsets->topic, dump->item);

	if (!part)
		return -ENOENT;
	return await_pending(part) ?: weir_report_gpart(skb, dump->offsets, part);
}

static int fill_member(struct sk_buff *skb, void *context)
{
	struct topics_walk *dump = context;
	u64 id = dump->item;
	int err = weir_report_member(skb, dump->offsets, &id);

	dump->item = id;
	return err;
}

static bool may_see(void *what)
{
	struct weir_group_offsets *offsets = what;

	if (READ_ONCE(offsets->duties))
		return true;
	if (list_empty_careful(&offsets->subscriptions) && weir_offsets_is_blank(offsets))
		return false;
	return uid_eq(weir_user_uid(offsets->user), current_euid()) ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

static int fill_sender(struct sk_buff *skb, void *context)
{
	struct topics_walk *dump = context;
	struct weir_sender_stats stats;
	int err;

	if (!weir_rate_limit_next(dump->topic, dump->item, &stats))
		return -ENOENT;
	dump->item = stats.id;
	err = weir_report_sender(skb, dump->topic, &stats);
	weir_sender_put(stats.sender);
	return err;
}

static int dump_senders(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct topics_walk *dump = (void *)cb->ctx;
	int err;

	while (!(err = emit(skb, cb, WEIR_CMD_SENDER_GET, fill_sender, dump)))
		dump->item++;
	return err == -ENOENT ? 0 : err;
}

static int dump_groups(struct sk_buff *skb, struct netlink_callback *cb, u8 cmd)
{
	struct topics_walk *dump = (void *)cb->ctx;

	while ((dump->offsets = weir_offsets_get_next(dump->topic, dump->serial))) {
		int err = weir_both_pass(cb->skb, may_see, dump->offsets) ? 0 : -ENOENT;

		if (dump->serial != dump->offsets->serial)
			dump->item = 0;
		dump->serial = dump->offsets->serial;
		while (!err) {
			err = emit(skb, cb, cmd,
				   cmd == WEIR_CMD_GROUP_GET ? fill_gpart : fill_member, dump);
			dump->item += !err;
		}
		weir_offsets_put(dump->offsets);
		if (err != -ENOENT)
			return err;
		dump->serial++;
		dump->item = 0;
	}
	return 0;
}

static int walk_topics(struct sk_buff *skb, struct netlink_callback *cb)
{
	u8 cmd = ((struct genlmsghdr *)nlmsg_data(cb->nlh))->cmd;
	struct topics_walk *dump = (void *)cb->ctx;
	struct weir_topic *topic;
	int err = 0;

	BUILD_BUG_ON(sizeof(*dump) > sizeof(cb->ctx));
	while (!err && (topic = weir_catalog_next(dump->minor))) {
		if (dump->minor != topic->minor)
			*dump = (struct topics_walk){ .minor = topic->minor };
		dump->topic = topic;
		if (weir_both_pass(cb->skb, may_read, topic))
			err = cmd == WEIR_CMD_SENDER_GET ? dump_senders(skb, cb) :
							   dump_groups(skb, cb, cmd);
		if (!err)
			*dump = (struct topics_walk){ .minor = topic->minor + 1 };
		weir_topic_put(topic);
		cond_resched();
	}
	return skb->len ?: err;
}

#define POLICY(table, last) .policy = table, .maxattr = last

static const struct genl_ops ops[] = {
	{ .cmd = WEIR_CMD_STORE_GET, .doit = store_get },
	{ .cmd = WEIR_CMD_STORE_ATTACH,
	  .doit = change,
	  POLICY(store_policy, WEIR_A_STORE_RESTORED) },
	{ .cmd = WEIR_CMD_STORE_DETACH, .doit = change },
	{ .cmd = WEIR_CMD_TOPIC_GET,
	  .doit = topic_get,
	  .start = topic_dump_start,
	  .dumpit = topic_dump,
	  POLICY(topic_policy, WEIR_A_TOPIC_NAME) },
	{ .cmd = WEIR_CMD_SETTINGS_GET,
	  .doit = topic_get,
	  POLICY(topic_policy, WEIR_A_TOPIC_NAME) },
	{ .cmd = WEIR_CMD_TOPIC_NEW, .doit = change, POLICY(topic_policy, WEIR_A_TOPIC_MAX) },
	{ .cmd = WEIR_CMD_TOPIC_SET, .doit = change, POLICY(topic_policy, WEIR_A_TOPIC_MAX) },
	{ .cmd = WEIR_CMD_TOPIC_DEL, .doit = change, POLICY(topic_policy, WEIR_A_TOPIC_NAME) },
	{ .cmd = WEIR_CMD_TOPIC_TRIM, .doit = change, POLICY(trim_policy, WEIR_A_TRIM_VALUE) },
	{ .cmd = WEIR_CMD_PARTITION_GET,
	  .start = partition_dump_start,
	  .dumpit = partition_dump,
	  POLICY(partition_policy, WEIR_A_PARTITION_TOPIC) },
	{ .cmd = WEIR_CMD_GROUP_GET, .dumpit = walk_topics },
	{ .cmd = WEIR_CMD_MEMBER_GET, .dumpit = walk_topics },
	{ .cmd = WEIR_CMD_SENDER_GET, .dumpit = walk_topics },
	{ .cmd = WEIR_CMD_BROKEN_GET, .dumpit = broken_dump },
	{ .cmd = WEIR_CMD_QUOTA_GET, .dumpit = quota_dump },
	{ .cmd = WEIR_CMD_QUOTA_SET, .doit = change, POLICY(quota_policy, WEIR_A_QUOTA_RENEW) },
	{ .cmd = WEIR_CMD_QUOTA_DEL, .doit = change, POLICY(quota_policy, WEIR_A_QUOTA_UID) },
};

/* Events name topics and processes, whoever may read them. */
static const struct genl_multicast_group groups[] = {
	{ .name = WEIR_MCGRP_EVENTS, .flags = GENL_MCAST_CAP_SYS_ADMIN },
};

static struct genl_family family __ro_after_init = {
	.name = WEIR_FAMILY_NAME,
	.version = WEIR_FAMILY_VERSION,
	.module = THIS_MODULE,
	/* Root's request may wait a little for a disk, and must not keep others out meanwhile. */
	.parallel_ops = true,
	.ops = ops,
	.n_ops = ARRAY_SIZE(ops),
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
};

int __init weir_netlink_init(void)
{
	int err = genl_register_family(&family);

	weir_events_through(err ? NULL : &family);
	return err;
}

void weir_netlink_exit(void)
{
	weir_events_through(NULL);
	genl_unregister_family(&family);
}
