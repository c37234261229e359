/* SPDX-License-Identifier: MIT */
/* An IP address with a port. */
#ifndef WEIR_SERVE_ADDRESS_H
#define WEIR_SERVE_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Returned by value, so that several can be arguments of one call. */
struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

socklen_t address_length(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
/* ::ffff:127.0.0.1 becomes 127.0.0.1, and other addresses stay as they are. */
union address address_unmapped(const union address *address);

/* These four take a mapped address for the IPv4 address that it stands for. */
bool address_is_loopback(const union address *address);
bool address_equal(const union address *a, const union address *b);
/* ::1, with no brackets and no port. */
struct address_text address_host(const union address *address);
/* [::1]:9092 */
struct address_text address_text(const union address *address);

/* Split HOST:PORT or [HOST]:PORT, or call usage_error(). The caller frees the host. */
char *parse_host_and_port(const char *option, const char *text, uint16_t least_port,
			  uint16_t *port);

#endif /* WEIR_SERVE_ADDRESS_H */
