/* SPDX-License-Identifier: GPL-2.0 */
/* The sockets that loggers write to, and what comes from them. */
#ifndef WEIR_SYSLOG_SOCKET_H
#define WEIR_SYSLOG_SOCKET_H

#include <sys/socket.h>
#include <sys/stat.h>

#include "../../common/system.h"

struct bound_socket {
	const char *path;
	int fd;
	struct stat file;
};

/* Start with zeros, use it again and again, and free @bytes at last. */
struct datagram {
	char *bytes;
	size_t length;
	size_t capacity;
	struct ucred peer;
	int pidfd; /* or negative; the caller closes it */
	int64_t sent; /* by wall_time() */
};

/* How many systemd has passed. Ends the program if one is of the wrong kind. */
int adopt_passed_sockets(void);
/* Binds @bound->path, unless another serves it. Says what went wrong; returns an exit status. */
int bind_socket(struct bound_socket *bound);
/* Takes no more datagrams. Those that wait can still be received. */
void unbind_socket(const struct bound_socket *bound);
/* False if none is waiting. */
bool receive_datagram(int fd, struct datagram *datagram);

#endif /* WEIR_SYSLOG_SOCKET_H */
