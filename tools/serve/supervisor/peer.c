// SPDX-License-Identifier: MIT
/* The owner of a peer's socket, from sock_diag(7). */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "../../common/report.h"
#include "peer.h"

/* The same in every network namespace. Naming it also finds a socket that is bound to "lo". */
#define LOOPBACK_INDEX 1

static int diag_socket = -1;

static void put_address(const union address *address, __be32 *host, __be16 *port)
{
	if (address->any.sa_family == AF_INET)
		*host = address->v4.sin_addr.s_addr;
	else
		memcpy(host, &address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
	*port = htons(address_port(address));
}

static bool is_address(const union address *wanted, int family, const __be32 *host, __be16 port)
{
	union address found = { .v6.sin6_family = family };

	if (family == AF_INET)
		found.v4.sin_addr.s_addr = *host;
	else
		memcpy(&found.v6.sin6_addr, host, sizeof(found.v6.sin6_addr));
	address_set_port(&found, ntohs(port));
	return address_equal(wanted, &found);
}

/* The kernel has answered by the time that send() returns, so this never waits. */
static int receive_answer(uint32_t sequence, struct inet_diag_msg *found)
{
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_msg socket;
			int error;
		};
	} answer;
	struct sockaddr_nl sender = { 0 };
	ssize_t length;

	do {
		length = recvfrom(diag_socket, &answer, sizeof(answer), MSG_DONTWAIT,
				  (struct sockaddr *)&sender, &(socklen_t){ sizeof(sender) });
		if (length < 0)
			return -errno;
	} while (sender.nl_pid || answer.header.nlmsg_seq != sequence);

	if (answer.header.nlmsg_type == NLMSG_ERROR)
		return answer.error ?: -EPROTO;
	if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || length != sizeof(answer))
		return -EPROTO;
	*found = answer.socket;
	return 0;
}

/* Find the socket at @source that would get a packet from @destination. It may be a listener. */
static int find_socket(const union address *source, const union address *destination,
		       struct inet_diag_msg *found)
{
	static uint32_t sequence;
	/* An IPv4 lookup also finds the IPv6 sockets that have mapped addresses. */
	union address from = address_unmapped(source), to = address_unmapped(destination);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 request;
	} question = {
		.header.nlmsg_len = sizeof(question),
		.header.nlmsg_type = SOCK_DIAG_BY_FAMILY,
		.header.nlmsg_flags = NLM_F_REQUEST,
		.header.nlmsg_seq = ++sequence,
		.request.sdiag_family = from.any.sa_family,
		.request.sdiag_protocol = IPPROTO_TCP,
		.request.idiag_states = ~0U,
		.request.id.idiag_if = LOOPBACK_INDEX,
		.request.id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE },
	};
	struct inet_diag_sockid *id = &question.request.id;

	put_address(&from, id->idiag_src, &id->idiag_sport);
	put_address(&to, id->idiag_dst, &id->idiag_dport);
	if (send(diag_socket, &question, sizeof(question), 0) < 0)
		return -errno;
	return receive_answer(sequence, found);
}

int peer_lookup_start(const union address *listening)
{
	struct inet_diag_msg found;
	int error;

	diag_socket = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	/* A kernel without tcp_diag finds no socket at all, which would look like closed peers. */
	error = diag_socket < 0 ? -errno : find_socket(listening, listening, &found);
	if (error)
		return fail("cannot ask the kernel who owns a socket: %s; %s", strerror(-error),
			    "it needs CONFIG_INET_DIAG, or 'sudo modprobe tcp_diag'");
	return EXIT_SUCCESS;
}

static bool is_established(int fd)
{
	struct tcp_info info;

	return !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) &&
	       info.tcpi_state == TCP_ESTABLISHED;
}

int peer_user(int fd, const union address *own, const union address *peer, uid_t *uid)
{
	struct inet_diag_msg found = { 0 };
	int error = find_socket(peer, own, &found);

	if (error)
		return error == -ENOENT ? -ENOTCONN : error;
	/* A socket that its process has closed has no inode, and reports uid 0. */
	if (found.idiag_state != TCP_ESTABLISHED || !found.idiag_inode)
		return -ENOTCONN;
	if (!is_address(peer, found.idiag_family, found.id.idiag_src, found.id.idiag_sport) ||
	    !is_address(own, found.idiag_family, found.id.idiag_dst, found.id.idiag_dport))
		return -ENOTCONN;
	/*
	 * After a reset, another user's connection can have the same addresses, while the first
	 * user's bytes can still be read from @fd. So this check must come after the lookup.
	 */
	if (!is_established(fd))
		return -ENOTCONN;
	*uid = found.idiag_uid;
	return 0;
}
