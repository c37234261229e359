/* SPDX-License-Identifier: GPL-2.0 */
/* Who sent a datagram. */
#ifndef WEIR_SYSLOG_PEER_H
#define WEIR_SYSLOG_PEER_H

#include "socket.h"

/*
 * It has no comm or cgroup if the process is gone, and no pid either if it went before journald
 * forwarded its message. The strings last until the next call.
 */
struct weir_sender identify_peer(const struct datagram *datagram);

#endif /* WEIR_SYSLOG_PEER_H */
