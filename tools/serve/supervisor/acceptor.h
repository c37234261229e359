/* SPDX-License-Identifier: MIT */
/* Accepting connections without spinning and without starving the event loop. */
#ifndef WEIR_SERVE_ACCEPTOR_H
#define WEIR_SERVE_ACCEPTOR_H

#include "../base/loop.h"
#include "address.h"

struct acceptor;

/* Takes over @fd, which listens. @accepted takes over each new socket, which does not block. */
struct acceptor *acceptor_new(int fd,
			      void (*accepted)(int fd, const union address *peer, void *context),
			      void *context);
void acceptor_free(struct acceptor *acceptor);

#endif /* WEIR_SERVE_ACCEPTOR_H */
