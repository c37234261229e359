// SPDX-License-Identifier: GPL-2.0
/*
 * Requests for a change: who is asking, and answering them later.
 *
 * Generic netlink holds a lock that all families share while it hands over a message. If a user or
 * a frozen disk could make that last, the next family to register would wait, and every other
 * request behind it. So the worker acknowledges a request. A user's is only queued under that lock.
 * Root waits a little for its own, which is therefore usually done when the send returns.
 */

#include <linux/file.h>
#include <net/sock.h>

#include "base/user.h"
#include "netlink/netlink.h"
#include "store/store.h"

/* What netlink_ack() needs of a request. */
struct answer {
	struct sk_buff *skb; /* with the request's header alone */
	struct file *socket; /* held, so that no other gets its port, and with it the answer */
};

static struct file *socket_file(const struct sk_buff *skb)
{
	return NETLINK_CB(skb).sk->sk_socket->file;
}

bool weir_both_pass(const struct sk_buff *skb, bool (*check)(void *what), void *what)
{
	struct file *file = socket_file(skb);
	const struct cred *old = override_creds(file ? file->f_cred : current_cred());
	bool opener = check(what);

	revert_creds(old);
	return opener && check(what);
}

static bool has_ids_of(void *what)
{
	const struct cred *cred = what;

	return uid_eq(current_euid(), cred->euid) && gid_eq(current_egid(), cred->egid);
}

int weir_requester_identify(const struct sk_buff *skb, struct weir_request *request)
{
	struct weir_requester *who = &request->who;

	if (!socket_file(skb) || !weir_both_pass(skb, has_ids_of, (void *)request->cred))
		return weir_refuse(
			&request->why, -EPERM,
			"without CAP_SYS_ADMIN, a change needs a socket that the same user and group opened");
	who->uid = from_kuid(&init_user_ns, current_euid());
	who->gid = from_kgid(&init_user_ns, current_egid());
	who->user = weir_user_current();
	return who->user ? 0 : -ENOMEM;
}

static bool is_member(void *what)
{
	return in_egroup_p(make_kgid(&init_user_ns, *(u32 *)what));
}

void weir_requester_ack(struct sk_buff *skb, const struct nlmsghdr *header, int err,
			const struct weir_reason *why)
{
	struct netlink_ext_ack extack = {};

	if (err && why->text[0])
		extack._msg = why->text;
	else if (err == -ENOMEM)
		extack._msg = "the kernel is short of memory";
	if (err || (header->nlmsg_flags & NLM_F_ACK))
		netlink_ack(skb, (struct nlmsghdr *)header, err, &extack);
}

static void free_answer(struct answer *answer)
{
	answer->skb->sk = NULL;
	consume_skb(answer->skb);
	fput(answer->socket);
	kfree(answer);
}

static void send_answer(struct weir_request *request)
{
	struct answer *answer = request->context;

	weir_requester_ack(answer->skb, nlmsg_hdr(answer->skb), request->err, &request->why);
	free_answer(answer);
}

/* Not charged to a cgroup, for the reason that weir_request_alloc() gives. */
static struct answer *prepare_answer(const struct sk_buff *skb, const struct nlmsghdr *header)
{
	struct answer *answer = kmalloc(sizeof(*answer), GFP_KERNEL);
	struct sk_buff *copy = alloc_skb(NLMSG_HDRLEN, GFP_KERNEL);

	if (!answer || !copy) {
		kfree_skb(copy);
		kfree(answer);
		return NULL;
	}
	skb_put_data(copy, header, NLMSG_HDRLEN);
	nlmsg_hdr(copy)->nlmsg_len = NLMSG_HDRLEN;
	NETLINK_CB(copy) = NETLINK_CB(skb);
	/* The kernel's own socket in the initial namespace, which is never freed. */
	copy->sk = skb->sk;
	*answer = (struct answer){ copy, get_file(socket_file(skb)) };
	return answer;
}

int weir_requester_submit(const struct sk_buff *skb, const struct nlmsghdr *header,
			  struct weir_request *request)
{
	struct answer *answer;
	int err;

	/* A socket of the kernel's own has no file to hold. */
	if (!socket_file(skb))
		return -EOPNOTSUPP;
	answer = prepare_answer(skb, header);
	if (!answer)
		return -ENOMEM;
	if (request->change.given & BIT_ULL(WEIR_A_TOPIC_GID))
		request->who.in_group = weir_both_pass(skb, is_member, &request->change.to.gid);
	err = weir_request_submit(request, send_answer, answer);
	if (err)
		free_answer(answer);
	return err;
}
