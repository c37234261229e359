/* SPDX-License-Identifier: MIT */
/* Paths of nodes, names of users and processes, clocks, sockets and systemd. */
#ifndef WEIR_COMMON_SYSTEM_H
#define WEIR_COMMON_SYSTEM_H

#include <sys/socket.h>
#include <sys/un.h>

#include "report.h"

#define NODE_DIRECTORY "/dev/weir"
#define FIRST_PASSED_SOCKET 3
#define PASSED_SOCKETS_MAX 16

/* The caller frees these two. */
char *node_path(const char *topic);
char *owner_name(uint32_t uid, uint32_t gid);
/* A number if there is no name. Each lasts until its next call. */
const char *user_name(uint32_t uid);
const char *unix_group_name(uint32_t gid);
/* Empty if the process is gone. Lasts until the next call. */
const char *process_name(uint32_t pid);
/* In nanoseconds, by CLOCK_REALTIME and CLOCK_MONOTONIC. */
int64_t wall_time(void);
int64_t steady_time(void);

/* Whether @option, of the level SOL_SOCKET, is @wanted. */
bool socket_has_option(int fd, int option, int wanted);
/* Returns the address's length, or 0 if @path does not fit. */
socklen_t make_unix_address(struct sockaddr_un *address, const char *path);
/*
 * Interrupt every system call that waits, from @ms later until stop_interrupting(). Another user can
 * send a TCP socket with SO_LINGER through a Unix socket. The read() or close() that discards it then
 * waits for as long as that user likes, even with O_NONBLOCK, and only a signal ends the wait.
 */
void start_interrupting(unsigned int ms);
void stop_interrupting(void);
/* Close a socket that another user may have sent something to. */
void close_untrusted(int fd);
/* Tell systemd, if it asked. */
void notify_ready(void);
/* How many descriptors systemd has passed, from FIRST_PASSED_SOCKET on. */
int count_passed_sockets(void);

#endif /* WEIR_COMMON_SYSTEM_H */
