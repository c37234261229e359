// SPDX-License-Identifier: MIT
/* Comparing, printing and splitting addresses. */
#include <arpa/inet.h>

#include "../../common/parse.h"
#include "../../common/usage.h"
#include "address.h"

static bool is_v4(const union address *address)
{
	return address->any.sa_family == AF_INET;
}

socklen_t address_length(const union address *address)
{
	return is_v4(address) ? sizeof(address->v4) : sizeof(address->v6);
}

uint16_t address_port(const union address *address)
{
	return ntohs(is_v4(address) ? address->v4.sin_port : address->v6.sin6_port);
}

void address_set_port(union address *address, uint16_t port)
{
	if (is_v4(address))
		address->v4.sin_port = htons(port);
	else
		address->v6.sin6_port = htons(port);
}

union address address_unmapped(const union address *address)
{
	if (is_v4(address) || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		return *address;
	return (union address){
		.v4.sin_family = AF_INET,
		.v4.sin_port = address->v6.sin6_port,
		.v4.sin_addr.s_addr = address->v6.sin6_addr.s6_addr32[3],
	};
}

bool address_is_loopback(const union address *address)
{
	union address plain = address_unmapped(address);

	if (is_v4(&plain))
		return ntohl(plain.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&plain.v6.sin6_addr);
}

bool address_equal(const union address *a, const union address *b)
{
	union address left = address_unmapped(a), right = address_unmapped(b);

	if (is_v4(&left) != is_v4(&right) || address_port(&left) != address_port(&right))
		return false;
	if (is_v4(&left))
		return left.v4.sin_addr.s_addr == right.v4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&left.v6.sin6_addr, &right.v6.sin6_addr);
}

struct address_text address_host(const union address *address)
{
	union address plain = address_unmapped(address);
	struct address_text host = { "" };

	if (is_v4(&plain))
		inet_ntop(AF_INET, &plain.v4.sin_addr, host.text, sizeof(host.text));
	else
		inet_ntop(AF_INET6, &plain.v6.sin6_addr, host.text, sizeof(host.text));
	return host;
}

struct address_text address_text(const union address *address)
{
	struct address_text host = address_host(address), whole;

	snprintf(whole.text, sizeof(whole.text), strchr(host.text, ':') ? "[%.*s]:%u" : "%.*s:%u",
		 INET6_ADDRSTRLEN - 1, host.text, address_port(address));
	return whole;
}

char *parse_host_and_port(const char *option, const char *text, uint16_t least_port, uint16_t *port)
{
	bool bracketed = *text == '[';
	const char *host = text + bracketed;
	size_t length = strcspn(host, bracketed ? "[]" : "[]:/, \t");
	const char *rest = host + length + (bracketed && host[length] == ']');
	char name[64];

	if (!length || *rest != ':' || strpbrk(rest + 1, ":/"))
		usage_error("%s takes a host and a port, such as %s, not '%s'", option,
			    "127.0.0.1:9092 or [::1]:9092", text);
	snprintf(name, sizeof(name), "the port of %s", option);
	*port = parse_number(name, rest + 1, least_port, UINT16_MAX);
	return must(strndup(host, length));
}
