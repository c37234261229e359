/* SPDX-License-Identifier: MIT */
/* A connection from its arrival until its user is known. */
#ifndef WEIR_SERVE_STRANGER_H
#define WEIR_SERVE_STRANGER_H

#include "../net/handover.h"
#include "passwords.h"
#include "tls.h"

/* What strangers are checked against, and where they go next. */
struct authenticator {
	const struct auth_settings *settings;
	/* Either is NULL if the operator has not set it up. */
	SSL_CTX *tls;
	const struct passwords *passwords;
	/* To the supervisor. */
	int channel;
};

/* Takes over @fd, which is nonblocking. */
void stranger_start(const struct authenticator *authenticator, int fd, const struct client *client);

#endif /* WEIR_SERVE_STRANGER_H */
