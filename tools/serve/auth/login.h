/* SPDX-License-Identifier: MIT */
/* The requests by which a client logs in: ApiVersions, SaslHandshake and SaslAuthenticate. */
#ifndef WEIR_SERVE_LOGIN_H
#define WEIR_SERVE_LOGIN_H

#include <event2/buffer.h>

#include "auth.h"
#include "sasl.h"

#define LOGIN_REQUEST_MAX 8192

enum login_phase {
	LOGIN_START, /* before SaslHandshake */
	LOGIN_BARE_TOKENS, /* after its version 0 */
	LOGIN_AUTHENTICATE, /* after its version 1 */
	LOGIN_ACCEPTED,
	LOGIN_REFUSED,
};

/* This does no input or output of its own. */
struct login {
	enum login_phase phase;
	/* The client's user. In LOGIN_START, the one that it has if it uses no SASL, or 0. */
	uid_t uid;
	/* Why it was refused, for the log. */
	const char *failure;
	/* To be sent before anything else is done, even after a refusal. */
	struct evbuffer *reply;

	const struct identities *users;
	struct sasl sasl;
	bool has_versions;

	/* The request so far, with its size in front. Once accepted, this is for the worker. */
	size_t received;
	char input[4 + LOGIN_REQUEST_MAX];
};

/* @passwords is NULL if there is no SASL. */
struct login *login_new(const struct identities *users, const struct passwords *passwords,
			uid_t uid);
void login_free(struct login *login);

/* How many bytes may be put at input + received. It is 0 once the client is accepted or refused. */
size_t login_wants(const struct login *login);
void login_received(struct login *login, size_t count);

#endif /* WEIR_SERVE_LOGIN_H */
