// SPDX-License-Identifier: MIT
/* Binding or adopting the listening sockets, and choosing what each advertises. */
#include <limits.h>
#include <netinet/tcp.h>

#include "../../common/system.h"
#include "listener.h"
#include "settings.h"

#define DEFAULT_LISTEN "localhost:9092"

static int set_option(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value));
}

static void add_listener(struct listeners *listeners, int fd, const char *name)
{
	struct listener *listener = APPEND(listeners->all, listeners->count);

	*listener = (struct listener){ .fd = fd };
	getsockname(fd, &listener->address.any, &(socklen_t){ sizeof(listener->address) });
	listener->local = address_is_loopback(&listener->address);
	/* A certificate is for the name, not for its address. */
	listener->advertised_host = name;
	/* Accepted sockets inherit this, also those of the authenticator. */
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
}

static int check_is_protected(const union address *address)
{
	if (address_is_loopback(address) || auth_is_configured(&settings.auth))
		return EXIT_SUCCESS;
	return fail("%s is not a loopback address, so its clients need TLS: %s",
		    address_text(address).text,
		    "give -F a file with a [TLS] section and users, as weir-serve(1) shows");
}

int listeners_check(void)
{
	for (size_t i = 0; i < settings.listen_count; i++)
		if (check_is_protected(&settings.listen[i].address))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int adopt_listener(struct listeners *listeners, int fd)
{
	if (!socket_has_option(fd, SO_PROTOCOL, IPPROTO_TCP) ||
	    !socket_has_option(fd, SO_ACCEPTCONN, true))
		return fail("passed descriptor %d is no listening TCP socket; %s", fd,
			    "use ListenStream= with an address and a port, and Accept=no");
	add_listener(listeners, fd, NULL);
	return check_is_protected(&listeners->all[listeners->count - 1].address);
}

/* Returns the socket, or a negative errno. */
static int bind_address(const union address *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error;

	if (fd < 0)
		return -errno;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	/* [::] takes IPv4 clients too, whatever net.ipv6.bindv6only says. */
	if (address->any.sa_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false);
	/* The kernel lowers the backlog to net.core.somaxconn. */
	if (!bind(fd, &address->any, address_length(address)) && !listen(fd, INT_MAX))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

static int explain_bind(const union address *address, int error)
{
	const char *reason = strerror(-error);

	if (error == -EADDRINUSE)
		reason = "the port is already in use; stop the program that 'ss -ltnp' shows "
			 "there, or choose another with --listen";
	else if (error == -EADDRNOTAVAIL)
		reason = "this host has no such address";
	else if (error == -EACCES)
		reason = "a port this low needs CAP_NET_BIND_SERVICE";
	return fail("cannot listen on %s: %s", address_text(address).text, reason);
}

static int open_listener(struct listeners *listeners, const struct listen_setting *wanted)
{
	union address address = wanted->address;
	int fd;

	if (wanted->companion && !address_port(&address))
		address_set_port(&address,
				 address_port(&listeners->all[listeners->count - 1].address));
	fd = bind_address(&address);
	/* On a host without IPv6, no client can try ::1. */
	if (wanted->companion && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL))
		return EXIT_SUCCESS;
	if (fd < 0)
		return explain_bind(&address, fd);
	add_listener(listeners, fd, wanted->name);
	return EXIT_SUCCESS;
}

const struct listener *listeners_find(const struct listeners *listeners, bool local)
{
	for (size_t i = 0; i < listeners->count; i++)
		if (listeners->all[i].local == local)
			return &listeners->all[i];
	return NULL;
}

static bool is_localhost_over_ipv6(const struct listeners *listeners, const union address *address)
{
	union address v4 = { .v4 = { .sin_family = AF_INET,
				     .sin_addr = { htonl(INADDR_LOOPBACK) } } };

	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr))
		return false;
	address_set_port(&v4, address_port(address));
	for (size_t i = 0; i < listeners->count; i++)
		if (address_equal(&v4, &listeners->all[i].address))
			return true;
	return false;
}

static void choose_advertised(const struct listeners *listeners, struct listener *listener)
{
	/* A local client that was sent to the outside address would meet TLS there. */
	if (settings.advertised_host && (!listener->local || !listeners_find(listeners, false))) {
		listener->advertised_host = settings.advertised_host;
		listener->advertised_port = settings.advertised_port;
	} else if (is_localhost_over_ipv6(listeners, &listener->address)) {
		/* The broker then has one address, whichever of the two a client asks. */
		listener->advertised_host = "127.0.0.1";
	}
}

int listeners_open(struct listeners *listeners)
{
	int passed = count_passed_sockets();

	if (!passed && !settings.listen_count)
		settings_set("listen", "--listen", DEFAULT_LISTEN);
	for (int i = 0; i < passed; i++)
		if (adopt_listener(listeners, FIRST_PASSED_SOCKET + i))
			return EXIT_FAILURE;
	for (size_t i = 0; i < settings.listen_count; i++)
		if (open_listener(listeners, &settings.listen[i]))
			return EXIT_FAILURE;
	for (size_t i = 0; i < listeners->count; i++)
		choose_advertised(listeners, &listeners->all[i]);
	return EXIT_SUCCESS;
}
