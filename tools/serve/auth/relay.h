/* SPDX-License-Identifier: MIT */
/* Carrying a client's bytes between TLS and its worker, once it has logged in. */
#ifndef WEIR_SERVE_RELAY_H
#define WEIR_SERVE_RELAY_H

#include "tls.h"

/* @most is how many clients there is room for. */
void relays_init(size_t most);
/* False once @uid has as many clients as there are free places, so that it cannot take all. */
bool relays_have_room(uid_t uid);

/*
 * Takes over @ssl, its socket, and @worker, which is a nonblocking socket. @early is what has been
 * read from @ssl already, and is for the worker.
 */
void relay_start(SSL *ssl, int worker, uid_t uid, const char *early, size_t length);

#endif /* WEIR_SERVE_RELAY_H */
